"""Reads users' files as bytes or text, telling a bad input from a failing disk.

Every text file is held to one encoding, and no byte is ever replaced.
"""

import codecs
import errno
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from shardwright.formats import BadInput, storage
from shardwright.formats.names import as_text, is_stray, natural_key
from shardwright.formats.threads import map_requests

_PACKED_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")
_read_ahead: dict[str, bytes] = {}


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
    return as_text(path.rpartition("/")[2])


def refuse_special(path: str) -> None:
    """Refuses a device, a pipe or a socket, of which reading may never end."""
    if not storage.is_remote(path) and not os.path.isfile(path) and os.path.exists(path) and not os.path.isdir(path):
        raise BadInput("invalid", f"{name_of(path)} is a device, a pipe or a socket, and no file.")


def input_names(folder: str, what: str = "The folder") -> list[str]:
    """Lists the files of a folder in natural order, without strays. A reject calls the folder `what`."""
    with rejecting_unavailable(what):
        return sorted((file.name for file in storage.files(folder) if not is_stray(file.name)), key=natural_key)


@contextmanager
def reading_ahead(paths: Sequence[str]) -> Iterator[Mapping[str, bytes]]:
    """Reads some listed files now, side by side if they lie in a bucket, for `input_bytes` to give within the block.

    A file that cannot be read is left out, so that its fault is met by whoever asks for it.
    """
    contents = map_requests(_bytes_or_none, paths, paths[0]) if paths else ()
    _read_ahead.update({path: data for path, data in zip(paths, contents, strict=True) if data})
    try:
        yield _read_ahead
    finally:
        _read_ahead.clear()


def _bytes_or_none(path: str) -> bytes | None:
    try:
        return storage.read_whole(path)
    except (BadInput, OSError):
        return None


def input_bytes(path: str, length: int | None = None) -> bytes:
    if data := _read_ahead.get(path):
        return data[:length]
    if "\0" in path:  # A list can spell this, and no disk can.
        raise BadInput("missing", f"{name_of(path)!r} names no file: its path has a null character.")
    with rejecting_unavailable(name_of(path)):
        refuse_special(path)
        data = storage.read_whole(path) if length is None else storage.read(path, 0, length)
    if not data:
        raise BadInput("empty", f"{name_of(path)} has 0 bytes.")
    return data


def input_text(path: str, length: int | None = None) -> str:
    r"""Reads a text file, or its first `length` bytes, with `\n` at the end of every line."""
    return plain_lines(decode(name_of(path), input_bytes(path, length), whole=length is None))


def encoding_of(name: str, start: bytes, stated: str | None = None) -> str:
    """Names the Unicode encoding that a file's first bytes show, or else the `stated` one, or else UTF-8."""
    if start.startswith(_PACKED_STARTS):
        raise BadInput("undecodable", f'{name} is a workbook or an archive. Unpack it, or save it as "CSV UTF-8".')
    shown = json.detect_encoding(start)
    return stated if stated and shown == "utf-8" else shown


def decode_pieces(name: str, pieces: Iterable[bytes], encoding: str, line: int = 1, advice: str = "") -> Iterator[str]:
    """Decodes consecutive pieces of a file, of which the first starts on `line`. `advice` is a further way out."""
    try:
        for text in codecs.iterdecode(pieces, encoding):
            yield text
            line += text.count("\n") or text.count("\r")
    except UnicodeError as error:
        before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
        line += before.count(b"\n") or before.count(b"\r")
        fault = f"not {encoding.removesuffix('-sig').upper()} text"
        raise BadInput("undecodable", f"{name}, line {line}: {fault}. Save it as UTF-8{advice}.") from None


def decode(name: str, data: bytes, *, whole: bool = True) -> str:
    """Decodes a file, or its start, which may end in the middle of a character."""
    pieces = decode_pieces(name, [data], encoding_of(name, data))
    return "".join(pieces) if whole else next(pieces, "")


def plain_lines(text: str) -> str:
    r"""Ends every line with `\n`, and drops the byte-order marks that joined files have in their middle."""
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
