"""Turns the bytes of users' files into text. Every file is held to one encoding, and no byte is ever replaced."""

import codecs
import json
from collections.abc import Iterable, Iterator

from shardwright.formats.errors import BadInput

_PACKED_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")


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
