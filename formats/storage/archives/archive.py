"""One zip or tar: lists it once for all builds, and reads its files by range."""

import gzip
import json
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import xxhash
from zlib_ng.zlib_ng import crc32

from shardwright.formats import storage
from shardwright.formats.errors import DataError, StorageError
from shardwright.formats.names import as_text
from shardwright.formats.storage.archives import tars, zips
from shardwright.formats.storage.archives.members import BROKEN, PLAIN, Allowance, Member, is_archive
from shardwright.formats.storage.archives.zips import ReadRange
from shardwright.formats.storage.temporary import RecentCopies, TemporaryCopy

_IN_MEMORY_BYTES = 4 << 20
_SHARED_BYTES = 1 << 30  # A zip's larger files are unpacked once for all workers, and not by each for itself.
_LISTING_VERSION = 1


@dataclass(frozen=True, slots=True)
class Archive:
    """A zip or tar as it was listed. Only a tar `is_compressed` as a whole."""

    path: str
    stamp: str
    is_compressed: bool = False

    @property
    def key(self) -> str:
        """What its listing and its copies are filed under."""
        return xxhash.xxh3_128_hexdigest(ascii((_LISTING_VERSION, self.path, self.stamp)).encode())

    def require_unchanged(self) -> None:
        if getattr(storage.stat(self.path), "stamp", None) != self.stamp:
            raise self.changed()

    def changed(self) -> StorageError:
        return StorageError(
            f"{as_text(self.path)} was changed, moved or removed during the build. Run the build again once it is "
            "at rest, which reuses the finished work."
        )


def list_archive(
    path: str, file: storage.File, allowance: Allowance, listings: str, copies: str
) -> tuple[Archive, dict[str, Member]]:
    """Returns an archive with its files by name, and raises `BadArchive` for one that is refused.

    The answer is kept in the folder `listings`. A compressed tar leaves its plain copy in `copies` on the way.
    """
    archive = Archive(path, file.stamp)
    kept = storage.join(listings, archive.key)
    with suppress(FileNotFoundError, EOFError, gzip.BadGzipFile, zlib.error, ValueError):
        is_compressed, listed = json.loads(gzip.decompress(storage.read(kept)))
        members = {name: Member(*row) for name, row in listed.items()}
        allowance.spend(sum(member.size for member in members.values()))  # It may be shared with other archives.
        return Archive(path, file.stamp, is_compressed), members
    with storage.open(path) as stored:
        start = stored.read(tars.START_BYTES)
        stored.seek(0)
        archive = Archive(path, file.stamp, tars.is_compressed(start))
        if start.startswith(zips.STARTS):
            members = zips.list_zip(stored, allowance)
        elif not archive.is_compressed:
            members = tars.list_tar(tars.plain_pieces(stored), allowance)
        else:
            with storage.create(storage.join(copies, archive.key), durable=True) as copy:
                members = tars.list_tar(_passing_through(copy.write, tars.plain_pieces(stored)), allowance)
    archive.require_unchanged()
    storage.write(kept, gzip.compress(json.dumps([archive.is_compressed, members]).encode(), compresslevel=1))
    return archive, members


def _passing_through(write: Callable[[bytes], object], pieces: Iterator[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        write(piece)
        yield piece


class MemberReader:
    """Reads the files in archives.

    No range of a compressed tar, or of a file in a zip, can be decoded alone. A small file of a zip is unpacked into
    memory, and a larger one into TMPDIR. The largest, and compressed tars, have plain copies in the folder `copies`.

    Args:
        makes_copies: Whether this is the launcher. A worker that finds no copy makes a temporary one for itself.
    """

    def __init__(self, copies: str, *, makes_copies: bool) -> None:
        self.copies, self._makes_copies = copies, makes_copies
        self._recent = RecentCopies()
        self._copied: dict[str, ReadRange] = {}
        self._locks: dict[str, threading.Lock] = {}

    def contents(self, archive: Archive, name: str, member: Member) -> ReadRange:
        """Gives the function that reads a file by ranges, which must lie within its size."""
        if member.method != PLAIN:
            return self._of_zip(archive, name, member)
        read = self._plain_tar(archive) if archive.is_compressed else partial(_read_stored, archive)
        if member.size <= _IN_MEMORY_BYTES:
            data = read(member.offset, member.size)
            if crc32(data) != member.crc32:
                raise self._mismatch(archive)
            return lambda offset, length: data[offset : offset + length]

        def read_checked(offset: int, length: int) -> bytes:
            data = read(member.offset + offset, length)
            if len(data) != length:
                raise self._mismatch(archive)
            if not archive.is_compressed:  # A range has no checksum.
                archive.require_unchanged()
            return data

        return read_checked

    def start(self, archive: Archive, name: str, member: Member, length: int) -> bytes:
        """Reads a file's first bytes. Those tell its format, which is not worth unpacking a large one for."""
        if member.method == PLAIN or member.size <= _IN_MEMORY_BYTES or length > _IN_MEMORY_BYTES:
            return self.contents(archive, name, member)(0, length)
        data = b""
        for piece in _unzip(archive, name, member):
            data += piece
            if len(data) >= length:
                break
        return data[:length]

    def _of_zip(self, archive: Archive, name: str, member: Member) -> ReadRange:
        pieces = _unzip(archive, name, member)
        if key := copy_key(archive, name, member):
            return self._copy(key, pieces)
        if member.size > _IN_MEMORY_BYTES:
            place = archive, member.offset
            return (self._recent.get(place) or self._recent.keep(place, TemporaryCopy(pieces))).read
        data = b"".join(pieces)
        return lambda offset, length: data[offset : offset + length]

    def _plain_tar(self, archive: Archive) -> ReadRange:
        return self._copied.get(archive.key) or self._copy(archive.key, _decompress(archive))

    def _copy(self, key: str, pieces: Iterator[bytes]) -> ReadRange:
        path = storage.join(self.copies, key)
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._copied:
                is_there = storage.stat(path) is not None
                if self._makes_copies and not is_there:
                    with storage.create(path, durable=True) as file:
                        file.writelines(pieces)
                is_shared = is_there or self._makes_copies
                self._copied[key] = partial(_read_copy, path) if is_shared else TemporaryCopy(pieces).read
            return self._copied[key]

    def _mismatch(self, archive: Archive) -> StorageError:
        """A tar's checksums are of what it held when it was listed, so the data is not to blame."""
        if not archive.is_compressed:
            return archive.changed()
        storage.delete(storage.join(self.copies, archive.key))
        return StorageError(f"The cache's copy of {as_text(archive.path)} was damaged. Run the same command again.")


def copy_key(archive: Archive, name: str, member: Member) -> str | None:
    """Returns the name in `copies` of the copy that a file is read from, if it is read from one."""
    if member.method == PLAIN:
        return archive.key if archive.is_compressed else None
    is_copied = member.method != BROKEN and (member.size > _SHARED_BYTES or is_archive(name))
    return f"{archive.key}-{member.offset}" if is_copied else None


def _read_copy(path: str, offset: int, length: int) -> bytes:
    try:
        return storage.read(path, offset, length)
    except FileNotFoundError:
        raise StorageError(f"{path} was removed during the build. Run the same command again.") from None


def _read_stored(archive: Archive, offset: int, length: int) -> bytes:
    try:
        return storage.read(archive.path, offset, length)
    except FileNotFoundError:
        raise archive.changed() from None


def _unzip(archive: Archive, name: str, member: Member) -> Iterator[bytes]:
    with _blaming_a_change(archive):
        yield from zips.unpack_member(name, member, partial(_read_stored, archive))


def _decompress(archive: Archive) -> Iterator[bytes]:
    archive.require_unchanged()  # Its size was within the limit when it was listed.
    with _blaming_a_change(archive), storage.open(archive.path) as file:
        yield from tars.plain_pieces(file)
    archive.require_unchanged()


@contextmanager
def _blaming_a_change(archive: Archive) -> Iterator[None]:
    """An archive that was replaced looks damaged, and must make no rejects."""
    try:
        yield
    except DataError:
        archive.require_unchanged()
        raise
