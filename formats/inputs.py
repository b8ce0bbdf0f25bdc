"""Opens the files that records are made of, telling a bad input from a failing disk."""

import errno
import os
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager

from shardwright.formats import storage
from shardwright.formats.errors import BadInput
from shardwright.formats.names import as_text
from shardwright.formats.text import decode, plain_lines

MOST_FILE_BYTES = 2**31 - 1


@contextmanager
def rejecting_unavailable(what: str) -> Iterator[None]:
    """Makes a reject of a file that is gone or forbidden. Any other failure of storage passes through."""
    try:
        yield
    except FileNotFoundError:
        raise BadInput("missing", f"{what} does not exist, or is a link to nothing.") from None
    except PermissionError:
        raise BadInput("unreadable", f"{what} may not be read. Check its permissions.") from None
    except OSError as error:
        if error.errno not in (errno.EISDIR, errno.ENOTDIR, errno.ENAMETOOLONG, errno.ELOOP):
            raise
        raise BadInput("missing", f"{what} names no file: {error.strerror}.") from None


def name_of(path: str) -> str:
    """What a reject calls a file, as it may hold no absolute path."""
    return as_text(posixpath.basename(path))


def check_local(path: str, *, whole: bool = True) -> None:
    """Refuses what cannot be read into memory. A store is not asked, as that would double the requests."""
    if storage.is_remote(path):
        return
    file = storage.stat(path)
    if file is None and os.path.exists(path) and not storage.is_folder(path):
        raise BadInput("invalid", f"{name_of(path)} is a device, a pipe or a socket, and no file.")
    if file and whole and file.size > MOST_FILE_BYTES:
        raise BadInput("too_large", f"{name_of(path)} has {file.size:,} bytes, and must be under 2 GiB.")


def input_bytes(path: str, length: int | None = None) -> bytes:
    if "\0" in path:  # A list can spell this, and no disk can.
        raise BadInput("missing", f"{name_of(path)!r} names no file: its path has a null character.")
    with rejecting_unavailable(name_of(path)):
        check_local(path, whole=length is None)
        data = storage.read(path, 0, length)
    if not data:
        raise BadInput("empty", f"{name_of(path)} has 0 bytes.")
    return data


def input_text(path: str, length: int | None = None) -> str:
    r"""Reads a text file, or its first `length` bytes, with `\n` at the end of every line."""
    return plain_lines(decode(name_of(path), input_bytes(path, length), whole=length is None))
