"""Lists a zip by its directory, and unpacks one of its files by ranges.

`zipfile` reads the directory. It does not read the files, since it would read the directory again in every process,
and puts no bound on what a piece of bzip2 or LZMA expands to.
"""

import bz2
import lzma
import stat
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import BinaryIO

from isal import igzip_lib
from zlib_ng.zlib_ng import crc32

from shardwright.formats.errors import BadInput
from shardwright.formats.names import as_text
from shardwright.formats.storage.archives.members import (
    ENTRY_BYTES,
    LONGEST_NAME,
    Allowance,
    BadArchive,
    Member,
    follow_links,
    safe_name,
)
from shardwright.formats.storage.archives.tars import ISAL_ERROR
from shardwright.formats.storage.streams import MOST_READ_BYTES
from shardwright.formats.storage.temporary import STEP_BYTES

ReadRange = Callable[[int, int], bytes]
"""Gives the bytes at an offset, of a length."""

STARTS = (b"PK\3\4", b"PK\5\6", b"PK\7\10")  # Of a file, of an empty zip, and of a split one.

_HEADER = struct.Struct("<4s22xHH")  # The signature, and the lengths of the name and of the extra field.
_USUAL_HEADER_BYTES = 1024
_IS_ENCRYPTED, _HAS_UTF8_NAME = 0x1, 0x800
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


def list_zip(file: BinaryIO, allowance: Allowance) -> dict[str, Member]:
    try:
        entries = zipfile.ZipFile(file).infolist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError, struct.error) as error:
        raise BadArchive(f"is cut short or damaged ({error}). Fetch it again") from None

    def read(offset: int, length: int) -> bytes:
        file.seek(offset)
        return file.read(length)

    files, links = {}, {}
    for entry in entries:
        spelled = _name_of(entry)
        name = safe_name(spelled)
        if spelled.endswith("/") or not name:
            continue
        _require_readable(name, entry)
        allowance.spend(ENTRY_BYTES + entry.file_size)
        member = Member(entry.file_size, entry.CRC, entry.compress_type, entry.header_offset, entry.compress_size)
        if stat.S_ISLNK(entry.external_attr >> 16) and member.size <= LONGEST_NAME:
            links[name] = b"".join(unpack_member(name, member, read)).decode(errors="surrogateescape")
        else:
            files[name] = member
    return files | follow_links(files, links, allowance)


def _name_of(entry: zipfile.ZipInfo) -> str:
    """macOS and Linux write UTF-8 without saying so, and PowerShell writes backslashes."""
    name = entry.filename
    if not entry.flag_bits & _HAS_UTF8_NAME:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _require_readable(name: str, entry: zipfile.ZipInfo) -> None:
    if entry.flag_bits & _IS_ENCRYPTED:
        raise BadArchive(f"holds {as_text(name)!r} under a password. Unpack it first")
    if entry.compress_type not in _METHODS:
        method = zipfile.compressor_names.get(entry.compress_type, f"method {entry.compress_type}")  # type: ignore[attr-defined]
        raise BadArchive(f"holds {as_text(name)!r} compressed with {method}, which cannot be read. Unpack it first")
    if not 0 <= entry.header_offset < 1 << 62 or entry.compress_size >= 1 << 62:
        raise BadArchive("is damaged, or is one piece of a split zip. Fetch it again, or join the pieces")


def unpack_member(name: str, member: Member, read: ReadRange) -> Iterator[bytes]:
    """Yields a file's contents. Raises `BadInput` as soon as they differ from what the zip's directory says."""
    size, checksum = 0, 0
    with suppress(_Garbled):
        for piece in _decompress(member, _stored_pieces(member, read)):
            size, checksum = size + len(piece), crc32(piece, checksum)
            if size > member.size:
                break
            yield piece
    if (size, checksum) != (member.size, member.crc32):
        raise BadInput("undecodable", f"{as_text(name)} does not match its checksum in the zip. Fetch the zip again.")


class _Garbled(Exception):
    """The stored bytes are not what the method makes."""


def _stored_pieces(member: Member, read: ReadRange) -> Iterator[bytes]:
    """A small file comes in one request with its header, whose length only the header tells."""
    first = read(member.offset, _USUAL_HEADER_BYTES + min(member.stored_size, MOST_READ_BYTES))
    if len(first) < _HEADER.size or not first.startswith(STARTS[0]):
        raise _Garbled
    start = _HEADER.size + sum(_HEADER.unpack_from(first)[1:])
    stop = start + member.stored_size
    if len(first) > start:
        yield first[start:stop]
    for at in range(max(start, len(first)), stop, MOST_READ_BYTES):
        if not (piece := read(member.offset + at, min(MOST_READ_BYTES, stop - at))):
            raise _Garbled
        yield piece


def _decompress(member: Member, pieces: Iterator[bytes]) -> Iterator[bytes]:
    decompressor: igzip_lib.IgzipDecompressor | bz2.BZ2Decompressor | lzma.LZMADecompressor
    match member.method:
        case zipfile.ZIP_STORED:
            yield from pieces
            return
        case zipfile.ZIP_DEFLATED:
            decompressor = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_DEFLATE)
        case zipfile.ZIP_BZIP2:
            decompressor = bz2.BZ2Decompressor()
        case _:  # A zip's LZMA header is that of a `.lzma` file, with four more bytes first and without the size.
            first = next(pieces, b"")
            pieces = chain([first[4:9] + b"\xff" * 8 + first[9:]], pieces)
            decompressor = lzma.LZMADecompressor(lzma.FORMAT_ALONE)
    for stored in pieces:
        while not decompressor.eof:
            try:
                piece = decompressor.decompress(stored, STEP_BYTES)
            except (ISAL_ERROR, lzma.LZMAError, OSError):  # The last is bzip2's.
                raise _Garbled from None
            yield piece
            stored = b""
            if decompressor.needs_input and len(piece) < STEP_BYTES:
                break
