"""What Shardwright needs from a place that keeps files."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import BinaryIO

from shardwright.formats.names import is_stray

FOLDER_STAMP = "folder:"
"""What the stamp of a folder starts with."""


@dataclass(frozen=True, slots=True)
class File:
    """A file's own name, its size, and a value that changes whenever the file does.

    In a bucket that value follows from the contents where the store gives a digest, so a copy has the same one.
    """

    name: str
    size: int
    version: str

    @property
    def stamp(self) -> str:
        return f"{self.size}:{self.version}"


@dataclass(frozen=True, slots=True)
class Folder:
    """The files directly in one folder. Its name is relative to the top of the walk, whose own name is empty."""

    name: str
    files: list[File]

    @property
    def stamp(self) -> str:
        """A value that changes when one of the files does, or when one comes or goes. Stray files do not count."""
        listing = sorted((file.name, file.stamp) for file in self.files if not is_stray(file.name))
        return FOLDER_STAMP + hashlib.blake2b(ascii(listing).encode(), digest_size=12).hexdigest()


class Store(ABC):
    """Files by path. A path is never a pattern, and nothing is compressed because of its name.

    Reading a file that is not there raises `FileNotFoundError`, and one that is forbidden, `PermissionError`.
    """

    @abstractmethod
    def stat(self, path: str) -> File | None:
        """Describes the file, or gives None where there is no file."""

    @abstractmethod
    def is_folder(self, path: str) -> bool: ...

    @abstractmethod
    def files(self, folder: str) -> list[File]:
        """Lists the files directly in a folder, in no order. A missing folder has none."""

    @abstractmethod
    def walk(self, top: str, skip: Callable[[str], bool]) -> Iterator[Folder]:
        """Yields each folder that holds files, in no order, leaving out the trees whose relative name `skip` takes.

        A missing `top` has none. A folder that vanishes from a disk during the walk raises `FileNotFoundError`.
        """

    @abstractmethod
    def open(self, path: str) -> BinaryIO:
        """Opens a file for reading and seeking."""

    @abstractmethod
    def read(self, path: str, offset: int, length: int | None) -> bytes:
        """Reads up to `length` bytes in one request. A negative offset counts from the end."""

    @abstractmethod
    def create(self, path: str, durable: bool) -> AbstractContextManager[BinaryIO]:
        """Writes a file that appears whole when the block ends, and not at all if the block raises."""

    @abstractmethod
    def copy(self, source: str, target: str) -> None:
        """Replaces `target` with a copy of `source` in one step, without reading it where the store allows."""

    @abstractmethod
    def move(self, source: str, target: str) -> None:
        """Replaces `target` with `source`. If this is interrupted, both may exist."""

    @abstractmethod
    def delete(self, path: str) -> None:
        """Removes a file, if it is there."""

    @abstractmethod
    def delete_tree(self, folder: str) -> None:
        """Removes a folder with all that it holds, if it is there."""
