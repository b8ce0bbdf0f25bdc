"""All of Shardwright's reading and writing, by path or URL.

A path is never a pattern, and nothing is compressed because of its name. Reading a file that is not there raises
`FileNotFoundError`, and reading one that is forbidden raises `PermissionError`. An object with
`Content-Encoding: gzip` is read as the file that was compressed, and raises `BadInput` where that cannot be done.
The files in a mounted archive can be read too, under `archive://`: see `archives/mount.py`.

>>> write("notes/today.txt", b"any bytes")
>>> read("notes/today.txt", offset=4)
b'bytes'
>>> [(file.name, file.size) for file in files("notes")]
[('today.txt', 9)]
"""

import importlib
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, BinaryIO

from shardwright.formats.errors import UsageError
from shardwright.formats.storage.local import LocalStore
from shardwright.formats.storage.objects import Address, ObjectStore
from shardwright.formats.storage.store import File as File
from shardwright.formats.storage.store import Folder as Folder

if TYPE_CHECKING:
    from shardwright.formats.storage.archives.mount import Mount

IN_ARCHIVE = "archive://"

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")
_LOCAL = LocalStore()
_STORE_MODULES = {"s3": ".s3", "gs": ".gcs"}  # Each has a class `Store`, and is imported on use.
_object_stores: dict[str, ObjectStore] = {}


def _store(path: str) -> LocalStore | ObjectStore:
    if not (url := _URL.match(path)):
        return _LOCAL
    scheme = url[1]
    if scheme not in _STORE_MODULES:
        raise UsageError(f"{path}: {url[0]} is not supported. Give a local path, or one on s3:// or gs://.")
    if scheme not in _object_stores:  # Threads that get here together all take the first store.
        Address.of(path)  # A faulty URL is named first, since installing an extra would not fix it.
        _object_stores.setdefault(scheme, importlib.import_module(_STORE_MODULES[scheme], __name__).Store())
    return _object_stores[scheme]


def _readable(path: str) -> "LocalStore | ObjectStore | Mount":
    if not is_in_archive(path):
        return _store(path)
    from shardwright.formats.storage.archives.mount import mount_of

    return mount_of(path)


def is_remote(path: str) -> bool:
    """Whether only this module can reach a path, as it lies in a bucket or in an archive."""
    return _URL.match(path) is not None


def is_in_archive(path: str) -> bool:
    return path.startswith(IN_ARCHIVE)


def is_in_bucket(path: str) -> bool:
    """Whether reading a path takes a request, be it for an object or for a part of an archive."""
    return is_remote(path) and not re.match(f"{IN_ARCHIVE}(archive/)*/", path)


def absolute(path: str | os.PathLike[str]) -> str:
    """The one spelling of a location that holds in any working directory."""
    path = os.fspath(path)
    if url := _URL.match(path):
        return url[0] + path[url.end() :].rstrip("/")
    return os.path.abspath(os.path.expanduser(path))


def join(folder: str, *names: str) -> str:
    return posixpath.join(folder, *filter(None, names))


def prefix_of(folder: str) -> str:
    """Returns what `join` puts before a relative name. Adding that is many times quicker, where there are millions."""
    return posixpath.join(folder, "")


def stat(path: str) -> File | None:
    """Describes a file, or gives None where there is no file."""
    return _readable(path).stat(path)


def size(path: str) -> int:
    """Gives the number of bytes that reading a file gives, which `stat` does not know of a compressed object."""
    with open(path) as file:
        return file.seek(0, os.SEEK_END)


def checksum(path: str) -> str:
    """Gives a short value that equal files in one mount share, and other files seldom do."""
    from shardwright.formats.storage.archives.mount import mount_of

    return mount_of(path).checksum(path)


def is_encoded(path: str) -> bool:
    """Whether a file is an object with a compression in its `Content-Encoding`."""
    return _readable(path).is_encoded(path)


def is_folder(path: str) -> bool:
    return _readable(path).is_folder(path)


def files(folder: str) -> list[File]:
    """Lists the files directly in a folder, in no order. A missing folder has none."""
    return _readable(folder).files(folder)


def walk(top: str, skip: Callable[[str], bool] = lambda name: False) -> Iterator[Folder]:
    """Yields each folder that holds files, in no order, leaving out the trees whose relative name `skip` takes.

    A missing `top` has none. A folder that vanishes from a disk during the walk raises `FileNotFoundError`.
    """
    return _readable(top).walk(top, skip)


def open(path: str) -> BinaryIO:
    """Opens a file for reading and seeking. It never mixes two versions of a file that is replaced meanwhile."""
    return _readable(path).open(path)


def read(path: str, offset: int = 0, length: int | None = None) -> bytes:
    """Reads up to `length` bytes in one request. A negative offset counts from the end."""
    return _readable(path).read(path, offset, length)


def read_whole(path: str) -> bytes:
    """Reads a file of any origin into memory. One of 2 GiB or more raises `BadInput`, by its size."""
    return _readable(path).read_whole(path)


def create(path: str, *, durable: bool = False) -> AbstractContextManager[BinaryIO]:
    """Writes a file that appears whole when the block ends, and not at all if the block raises.

    With `durable`, the bytes are on the disk before the name is, so a power cut cannot leave half a file.
    """
    return _store(path).create(path, durable)


def write(path: str, data: bytes, *, durable: bool = False) -> None:
    with create(path, durable=durable) as file:
        file.write(data)


def copy(source: str, target: str) -> None:
    """Replaces `target` with a copy of `source` in one step, without reading it where the store allows."""
    if _store(source) is not _store(target):
        raise ValueError(f"{source} and {target} are in different stores")
    _store(source).copy(source, target)


def delete(path: str) -> None:
    """Removes a file, if it is there."""
    _store(path).delete(path)


def delete_tree(folder: str) -> None:
    """Removes a folder with all that it holds, if it is there."""
    _store(folder).delete_tree(folder)
