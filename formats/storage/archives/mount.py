"""Shows the files in some archives as a folder that `storage` can list and read, so that no kind knows of archives.

A mount's paths are those of the archive, or of the folder of archives, under another scheme:

    /data/photos.zip      archive:///data/photos.zip/cat/1.jpg
    s3://bucket/shards    archive://s3/bucket/shards/cat/1.jpg

They can be read in any process that holds the `Mount`. A pickled one mounts itself where it is loaded.
"""

import errno
import io
import os
import posixpath
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any, BinaryIO
from weakref import WeakValueDictionary

from zlib_ng.zlib_ng import crc32

from shardwright.formats import storage
from shardwright.formats.errors import BadInput, StorageError
from shardwright.formats.storage.archives.archive import MemberReader, copy_key
from shardwright.formats.storage.archives.catalog import Catalog, Entry, version_of
from shardwright.formats.storage.archives.members import BROKEN
from shardwright.formats.storage.store import File, Folder, limit_whole
from shardwright.formats.storage.streams import RangeReader
from shardwright.formats.storage.temporary import STEP_BYTES, bounds
from shardwright.formats.threads import map_ordered, usable_cores

_mounts: WeakValueDictionary[str, "Mount"] = WeakValueDictionary()  # By their ids, with the latest last.
_mounts_lock = threading.Lock()


def mount_of(path: str) -> "Mount":
    """Returns the innermost and latest mount that holds a path. Outside all mounts there are no files."""
    with _mounts_lock:
        holding = [mount for mount in _mounts.values() if f"{path}/".startswith(f"{mount.root}/")]
    return max(reversed(holding), key=lambda mount: len(mount.root)) if holding else _NOTHING


class Mount:
    """It can be reached by its paths for as long as it is held.

    Args:
        origin: The absolute path of the archive, or of the folder.
        catalog: Or, in a worker, what `share` has saved of it: its path or its bytes.
        copies: The folder for plain copies of what cannot be read by range.
    """

    def __init__(self, origin: str, catalog: Catalog | str | bytes, copies: str, id: str = "") -> None:
        self.origin, self.root = origin, storage.IN_ARCHIVE + origin.replace("://", "/", 1).rstrip("/")
        self._id = id or uuid.uuid4().hex
        self._loaded = catalog if isinstance(catalog, Catalog) else None
        self._saved = None if isinstance(catalog, Catalog) else catalog
        self._reader = MemberReader(copies, makes_copies=self._loaded is not None)
        self._lock = threading.Lock()
        if origin:
            with _mounts_lock:
                _mounts[self._id] = self

    def __reduce__(self) -> tuple[Any, ...]:
        return _mount_again, (self.origin, self._saved, self._reader.copies, self._id)

    def share(self, path: str | None) -> None:
        """Saves the catalog where workers will find it. Without a path it travels in the pickle."""
        catalog = self._catalog.serialize()
        if path:
            storage.write(path, catalog)
        self._saved = path or catalog

    def make_copies(self, paths: Iterable[str]) -> set[str]:
        """Makes the copies that some files and folders are read from, and returns what other mounts must have ready.

        That is the paths in those, and the archives that these files lie in, since an archive may lie in another.
        """
        wanted: dict[object, tuple[str, Entry]] = {}
        holders = set()
        for path in paths:
            if mount_of(path).root != self.root:
                holders.add(path)
                continue
            name = self._name(path)
            for each in [name, *(posixpath.join(name, file.name) for file in self._catalog.files(name))]:
                if entry := self._catalog.find(each):
                    holders.add(entry.archive.path if entry.archive else storage.join(self.origin, each))
                    if entry.archive and (key := copy_key(entry.archive, each, entry.member)):
                        wanted[key] = each, entry

        def make(located: tuple[str, Entry]) -> None:
            name, (archive, member) = located
            assert archive
            with suppress(BadInput):  # The worker meets it again, and lists it.
                self._reader.contents(archive, name, member)

        list(map_ordered(make, wanted.values(), usable_cores()))
        return holders

    def stat(self, path: str) -> File | None:
        entry = self._catalog.find(self._name(path))
        if entry is None or entry.member.method == BROKEN:
            return None
        if entry.archive is None:
            return storage.stat(self._beside(path))
        return File(posixpath.basename(path), entry.member.size, version_of(entry.member.crc32, entry.member.method))

    def checksum(self, path: str) -> str:
        entry = self._entry(path)
        return f"{entry.member.size}:{entry.member.crc32 if entry.archive else crc32_of(path)}"

    def is_encoded(self, path: str) -> bool:
        return self._entry(path).archive is None and storage.is_encoded(self._beside(path))

    def is_folder(self, path: str) -> bool:
        return next(self._catalog.folders(self._name(path)), None) is not None or path == self.root

    def files(self, folder: str) -> list[File]:
        return self._catalog.files(self._name(folder))

    def walk(self, top: str, skip: Callable[[str], bool]) -> Iterator[Folder]:
        start = self._name(top)
        is_skipped: dict[str, bool] = {}
        for folder in self._catalog.folders(start):
            name = folder.removeprefix(start).lstrip("/")
            for above in accumulate(name.split("/"), "{}/{}".format) if name else ():
                if above not in is_skipped:
                    is_skipped[above] = skip(above)
                if is_skipped[above]:
                    break
            else:
                yield Folder(name, self._catalog.files(folder))

    def open(self, path: str) -> BinaryIO:
        archive, member = self._entry(path)
        if archive is None:
            return storage.open(self._beside(path))
        contents = self._reader.contents(archive, posixpath.basename(path), member)
        return io.BufferedReader(RangeReader(member.size, b"", contents))

    def read(self, path: str, offset: int, length: int | None) -> bytes:
        archive, member = self._entry(path)
        if archive is None:
            return storage.read(self._beside(path), offset, length)
        start, stop = bounds(member.size, offset, length)
        if start == 0:
            return self._reader.start(archive, posixpath.basename(path), member, stop)
        return self._reader.contents(archive, posixpath.basename(path), member)(start, stop - start)

    def read_whole(self, path: str) -> bytes:
        archive, member = self._entry(path)
        if archive is None:
            return storage.read_whole(self._beside(path))
        limit_whole(path, member.size)
        return self._reader.contents(archive, posixpath.basename(path), member)(0, member.size)

    @property
    def _catalog(self) -> Catalog:
        with self._lock:
            if self._loaded is None:
                assert self._saved is not None, "a mount is shared before it is pickled"
                try:
                    saved = io.BytesIO(self._saved) if isinstance(self._saved, bytes) else storage.open(self._saved)
                except FileNotFoundError:  # That must not pass for a missing source.
                    raise StorageError(f"{self._saved!s} was removed during the build. Run it again.") from None
                with saved:
                    self._loaded = Catalog.load(saved)
            return self._loaded

    def _name(self, path: str) -> str:
        name = posixpath.normpath(path[len(self.root) :].strip("/"))
        return "" if name == "." else name

    def _beside(self, path: str) -> str:
        """Returns the real path of a file that lies beside the archives."""
        return storage.join(self.origin, self._name(path))

    def _entry(self, path: str) -> Entry:
        entry = self._catalog.find(self._name(path))
        if entry and entry.member.method != BROKEN:
            return entry
        fault = errno.EISDIR if not entry and self.is_folder(path) else errno.ENOENT
        raise OSError(fault, os.strerror(fault), path)


def crc32_of(path: str) -> int:
    checksum = 0
    with storage.open(path) as file:
        while piece := file.read(STEP_BYTES):
            checksum = crc32(piece, checksum)
    return checksum


def _mount_again(origin: str, saved: str | bytes, copies: str, id: str) -> Mount:
    """Beam copies what it is given, also in the launcher, where the original must stay the one that is read."""
    return _mounts.get(id) or Mount(origin, saved, copies, id)


_NOTHING = Mount("", Catalog.empty(), "")
