"""Lists a tar in one pass. A tar has no directory and no checksums of its files, so the pass makes both."""

import bz2
import lzma
import tarfile
from collections.abc import Callable, Iterator
from typing import BinaryIO, cast

from isal import igzip, isal_zlib
from zlib_ng.zlib_ng import crc32

from shardwright.formats.names import as_text
from shardwright.formats.storage.archives.members import (
    BROKEN,
    PLAIN,
    Allowance,
    BadArchive,
    Member,
    follow_links,
    safe_name,
)
from shardwright.formats.storage.temporary import STEP_BYTES


def _open_zstd(file: BinaryIO) -> object:
    import pyarrow as pa

    return pa.input_stream(file, compression="zstd")


_DECOMPRESSORS: dict[tuple[bytes, ...], Callable[[BinaryIO], object]] = {
    (b"\x1f\x8b",): igzip.open,
    tuple(b"BZh%d1AY&SY" % level for level in range(1, 10)): bz2.open,
    (b"\xfd7zXZ\0",): lzma.open,
    (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"): _open_zstd,  # `pzstd` starts with a frame to skip.
}
START_BYTES = 10
ISAL_ERROR = cast(type[Exception], isal_zlib.error)  # Its stubs take the class for an instance.
_DAMAGED = "is cut short or damaged ({}). Fetch it again"


def is_compressed(start: bytes) -> bool:
    return any(map(start.startswith, _DECOMPRESSORS))


def plain_pieces(file: BinaryIO) -> Iterator[bytes]:
    """Yields the bytes of a tar without its compression, which its first bytes tell better than its name."""
    start = file.read(START_BYTES)
    file.seek(0)
    opener = next((opener for starts, opener in _DECOMPRESSORS.items() if start.startswith(starts)), None)
    plain = cast(BinaryIO, opener(file)) if opener else file
    try:
        while piece := plain.read(STEP_BYTES):
            yield piece
    except (EOFError, OSError, lzma.LZMAError, ISAL_ERROR) as error:
        if isinstance(error, OSError) and error.errno:  # The disk has failed, and not the decompressor.
            raise
        raise BadArchive(_DAMAGED.format(error)) from None


def list_tar(pieces: Iterator[bytes], allowance: Allowance) -> dict[str, Member]:
    """Reads `plain_pieces` to their end. Of two files with one name the later counts, as it does for `tar`."""
    stream = _Stream(pieces, allowance)
    files: dict[str, Member] = {}
    links: dict[str, str] = {}
    for entry in _entries(stream):
        name = safe_name(entry.name)
        if entry.issparse():
            raise BadArchive(f"holds {as_text(name)!r} as a sparse file. Pack it again without --sparse")
        links.pop(name, None)
        if entry.issym():
            files.pop(name, None)
            links[name] = entry.linkname
        elif entry.islnk():
            files[name] = files.get(safe_name(entry.linkname), Member(0, 0, BROKEN, 0, 0))
            allowance.spend(files[name].size)
        elif entry.isreg() and name:
            files[name] = Member(entry.size, stream.checksum(entry.size), PLAIN, entry.offset_data, entry.size)
    return files | follow_links(files, links, allowance)


def _entries(stream: "_Stream") -> Iterator[tarfile.TarInfo]:
    """`tarfile` takes a missing or damaged header for the end, so this makes sure of the end itself."""
    try:
        tar = tarfile.TarFile(fileobj=cast(BinaryIO, stream), encoding="utf-8")
        while entry := tar.next():
            if entry.size < 0:
                raise tarfile.ReadError("a file has a negative size")
            yield entry
            tar.members.clear()  # type: ignore[attr-defined]
    except (tarfile.TarError, ValueError, IndexError, RecursionError) as error:
        if stream.tell() <= tarfile.BLOCKSIZE:
            raise BadArchive("is neither a zip nor a tar. Fetch it again, or give it its right name") from None
        raise BadArchive(_DAMAGED.format(error)) from None
    if stream.latest != bytes(tarfile.BLOCKSIZE):
        raise BadArchive(_DAMAGED.format(f"it has no header at byte {tar.offset:,}"))
    while rest := stream.read(STEP_BYTES):
        if rest.count(0) < len(rest):
            raise BadArchive("goes on after its end, as joined tars do. Give the tars one by one, in a folder")


class _Stream:
    """Lets `tarfile` read some pieces as a file that only goes forward.

    Attributes:
        latest: What the latest read gave.
    """

    def __init__(self, pieces: Iterator[bytes], allowance: Allowance) -> None:
        self._pieces, self._allowance = pieces, allowance
        self._ahead, self._position = memoryview(b""), 0
        self.latest = b""

    def tell(self) -> int:
        return self._position

    def seek(self, position: int) -> None:
        self.checksum(position - self._position)

    def read(self, length: int) -> bytes:
        if length > STEP_BYTES:
            raise tarfile.ReadError(f"a header claims {length:,} bytes")
        self._allowance.spend(max(0, length))
        self.latest = b"".join(self._take(length))
        return self.latest

    def checksum(self, length: int) -> int:
        """Passes over the next bytes. Too many are refused before any is decompressed."""
        self._allowance.spend(max(0, length))
        checksum = 0
        for piece in self._take(length):
            checksum = crc32(piece, checksum)
        return checksum

    def _take(self, length: int) -> Iterator[memoryview]:
        while length > 0:
            self._ahead = self._ahead or memoryview(next(self._pieces, b""))
            if not (piece := self._ahead[:length]):
                return
            self._ahead = self._ahead[len(piece) :]
            self._position += len(piece)
            length -= len(piece)
            yield piece
