"""Files on a disk that this machine has mounted. A leading `~` is the home folder, as no shell expands it in Python."""

import io
import os
import shutil
import stat
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from os.path import expanduser
from typing import TYPE_CHECKING, BinaryIO

from shardwright.formats.errors import DataError
from shardwright.formats.storage.store import BROKEN_LINK, File, Folder, limit_whole

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer

_MOST_WAYS_BY_LINKS = 10_000


class LocalStore:
    def stat(self, path: str) -> File | None:
        try:
            found = os.stat(expanduser(path))
        except (FileNotFoundError, NotADirectoryError):
            return None
        return _describe(os.path.basename(path), found) if stat.S_ISREG(found.st_mode) else None

    def is_encoded(self, path: str) -> bool:
        return False

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(expanduser(path))

    def files(self, folder: str) -> list[File]:
        try:
            return _scan(expanduser(folder))[0]
        except (FileNotFoundError, NotADirectoryError):
            return []

    def walk(self, top: str, skip: Callable[[str], bool]) -> Iterator[Folder]:
        try:
            os.scandir(expanduser(top)).close()
        except (FileNotFoundError, NotADirectoryError):
            return
        # Each folder comes with the real paths of those above it, and the number of links that led to each.
        pending: list[tuple[str, str, dict[str, int]]] = [("", os.path.realpath(expanduser(top)), {})]
        times_linked: Counter[str] = Counter()
        while pending:
            name, path, above = pending.pop()
            is_link = os.path.islink(path)
            real = os.path.realpath(path) if is_link else path
            links = max(above.values(), default=0) + is_link
            if real in above:  # Linked folders are followed, but not round in a circle.
                if links - above[real] > 1 and real != next(iter(above)):
                    raise DataError(f"{top}/{name}: these folders link to each other. Remove one of the links.")
                continue
            if is_link:
                times_linked[real] += 1
                if links > 1 and times_linked[real] > _MOST_WAYS_BY_LINKS:
                    raise DataError(
                        f"{top}/{name}: links lead to this folder in over {_MOST_WAYS_BY_LINKS:,} ways. Remove some."
                    )
            files, folders = _scan(real)
            if files:
                yield Folder(name, files)
            trail = above | {real: links}
            for folder in folders:
                if not skip(inner := f"{name}/{folder}" if name else folder):
                    pending.append((inner, os.path.join(real, folder), trail))

    def open(self, path: str) -> BinaryIO:
        return open(expanduser(path), "rb")

    def read(self, path: str, offset: int, length: int | None) -> bytes:
        with self.open(path) as file:
            file.seek(offset if offset >= 0 else max(0, os.fstat(file.fileno()).st_size + offset))
            return file.read(-1 if length is None else length)

    def read_whole(self, path: str) -> bytes:
        with open(expanduser(path), "rb", buffering=0) as file:
            limit_whole(path, os.fstat(file.fileno()).st_size)
            return file.read()

    @contextmanager
    def create(self, path: str, durable: bool) -> Iterator[BinaryIO]:
        path = expanduser(path)
        temporary = _temporary_beside(path)
        try:
            with io.BufferedWriter(_Draft(temporary, path)) as file:
                yield file
                with _naming(path):
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                    file.close()  # A network disk may report a fault only now.
                    os.replace(temporary, path)
        except BaseException:
            with suppress(OSError):  # The first failure is the one to report.
                os.remove(temporary)
            raise

    def copy(self, source: str, target: str) -> None:
        """Makes a hard link, which is safe because files are only ever replaced. Linking changes `source`'s version."""
        target = expanduser(target)
        temporary = _temporary_beside(target)
        try:
            os.link(os.path.realpath(expanduser(source)), temporary)
        except OSError:  # The file system has no hard links, or the two paths are on different ones.
            with self.open(source) as original, self.create(target, durable=True) as file:
                shutil.copyfileobj(original, file)
            return
        try:
            with _naming(target):
                os.replace(temporary, target)
        finally:
            self.delete(temporary)  # Renaming does nothing when both names are already links to one file.

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError):
            os.remove(expanduser(path))

    def delete_tree(self, folder: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(expanduser(folder))


class _Draft(io.FileIO):
    """A temporary file whose errors name the file that it is to become."""

    def __init__(self, temporary: str, path: str) -> None:
        self._path = path
        with _naming(path):
            super().__init__(temporary, "wb")

    def write(self, data: "ReadableBuffer") -> int:
        try:
            return super().write(data)
        except OSError as error:
            error.filename = self._path
            raise


@contextmanager
def _naming(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None


def _temporary_beside(path: str) -> str:
    folder = os.path.dirname(path) or "."
    os.makedirs(folder, exist_ok=True)
    return os.path.join(folder, f".{uuid.uuid4().hex}.tmp")


def _describe(name: str, found: os.stat_result) -> File:
    # `cp -p` can put back the time of modification, but nothing can put back the time at which the inode changed.
    return File(name, found.st_size, f"{found.st_mtime_ns}:{found.st_ctime_ns}")


def without_inode_time(stamp: str) -> str:
    """Returns the part of a file's stamp that a move or a faithful copy keeps: its size and time of modification."""
    return stamp.rpartition(":")[0]


def _scan(folder: str) -> tuple[list[File], list[str]]:
    """The files in a folder, and the names of the folders."""
    files, folders = [], []
    with os.scandir(folder) as entries:
        for entry in entries:
            try:
                found = entry.stat()
            except OSError:
                if entry.is_symlink():  # Listed, so that it is reported as missing and not passed over.
                    files.append(File(entry.name, 0, BROKEN_LINK))
                elif os.path.lexists(entry.path) or not os.access(folder, os.X_OK):
                    raise
                continue
            if stat.S_ISDIR(found.st_mode):
                folders.append(entry.name)
            elif stat.S_ISREG(found.st_mode):
                files.append(_describe(entry.name, found))
    return files, folders
