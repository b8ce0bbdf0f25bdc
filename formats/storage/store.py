"""The files and folders that a listing gives."""

import hashlib
import posixpath
from dataclasses import dataclass
from typing import NamedTuple

from shardwright.formats.errors import BadInput
from shardwright.formats.names import as_text, is_stray

MOST_WHOLE_BYTES = 2**31 - 1

FOLDER_STAMP = "folder:"
"""What the stamp of a folder starts with."""

BROKEN_LINK = "broken link"
"""The version with which a link to nothing is listed. `stat` finds no file there."""


class File(NamedTuple):
    """A file's own name, its size, and a value that changes whenever the file does.

    In a bucket that value follows from the contents where the store gives a digest, so a copy has the same one.
    The size there is the stored one, as no listing says what a compressed object unpacks to. `storage.size` does.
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

    def paths(self) -> list[str]:
        """Returns the path of each file, relative to the top of the walk."""
        prefix = posixpath.join(self.name, "")
        return [prefix + file.name for file in self.files]

    @property
    def stamp(self) -> str:
        """A value that changes when one of the files does, or when one comes or goes. Stray files do not count."""
        listing = sorted((file.name, file.stamp) for file in self.files if not is_stray(file.name))
        size = sum(size_in(stamp) for _, stamp in listing)
        return f"{FOLDER_STAMP}{size}:{hashlib.blake2b(ascii(listing).encode(), digest_size=12).hexdigest()}"


def size_in(stamp: str) -> int:
    """Returns the bytes that the stamp of a file or a folder gives, and 0 for any other text."""
    size = stamp.removeprefix(FOLDER_STAMP).partition(":")[0]
    return int(size) if size.isdecimal() else 0


def limit_whole(path: str, size: int) -> None:
    """Refuses a file that is too large to be read into memory."""
    if size > MOST_WHOLE_BYTES:
        name = as_text(posixpath.basename(path))
        raise BadInput("too_large", f"{name} has {size:,} bytes, and must be under 2 GiB.")
