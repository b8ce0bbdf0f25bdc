"""A text file as blocks of whole rows in UTF-8, each of which can be read again alone."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Self

from shardwright.formats import heartbeat, storage
from shardwright.formats.inputs import name_of
from shardwright.formats.tables.delimited import LONGEST_ROW_BYTES, open_quotes
from shardwright.formats.tables.layout import HEAD_BYTES
from shardwright.formats.tables.rows import Span
from shardwright.formats.text import decode_pieces, encoding_of

_BLOCK_BYTES = 4 << 20
_BLOCK_ROWS = 50_000
_ADVICE = ", or name its encoding, as in --encoding cp1252"


@dataclass(frozen=True)
class TextFile:
    """A text file of any size.

    Attributes:
        as_stored: Whether it is UTF-8 with line feeds. Any other file is decoded from its start to reach a span.
        separator: Given where a cell in quotes may hold several lines, which then stay in one block.
    """

    path: str
    encoding: str
    as_stored: bool
    separator: str = ""

    @classmethod
    def open(cls, path: str, start: bytes, encoding: str | None) -> tuple[Self, str]:
        """Also gives the first lines. A byte-order mark outranks `encoding`."""
        encoding = encoding_of(name_of(path), start, encoding)
        file = cls(path, encoding, encoding in ("utf-8", "utf-8-sig") and (b"\n" in start or b"\r" not in start))
        return file, file.decode(*next(file._cut(2000, HEAD_BYTES), (Span(0, 0, 1), b"")))

    def spans(self, most_rows: int) -> Iterator[Span]:
        return (span for span, _ in self._cut(most_rows, _BLOCK_BYTES))

    def blocks(self, span: Span | None) -> Iterator[tuple[Span, bytes]]:
        """The block of one span, or all blocks."""
        return iter([(span, self._read(span))]) if span else self._cut(_BLOCK_ROWS, _BLOCK_BYTES)

    def decode(self, span: Span, block: bytes) -> str:
        text = "".join(decode_pieces(name_of(self.path), [block], "utf-8", span.first, _ADVICE))
        # Files that were joined have byte-order marks in the middle. A lone \r stays, as `_cut` counts no line there.
        return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\n\ufeff", "\n")

    def _cut(self, most_rows: int, most_bytes: int) -> Iterator[tuple[Span, bytes]]:
        pieces = self._pieces(most_bytes)
        held, at, offset, line, ended = b"", 0, 0, 1, False
        while at < len(held) or not ended:
            heartbeat.beat()
            sample = held[at : at + HEAD_BYTES]
            size = min(most_bytes, most_rows * len(sample) // max(1, sample.count(b"\n")))
            stop = held.find(b"\n", at + size) + 1
            if not ended and (not stop or len(held) - stop <= LONGEST_ROW_BYTES):
                more = next(pieces, None)
                held, at, ended = held[at:] + (more or b""), 0, more is None
                continue
            stop = stop or len(held)
            stop = max([stop, *(end for _, end in open_quotes(held, self.separator, at, stop) if end)])
            yield Span(offset, offset + stop - at, line), held[at:stop]
            offset, line, at = offset + stop - at, line + held.count(b"\n", at, stop), stop

    def _read(self, span: Span) -> bytes:
        if self.as_stored:
            return storage.read(self.path, span.start, span.stop - span.start)
        block, at = b"", 0
        for piece in self._pieces(_BLOCK_BYTES):
            heartbeat.beat()
            block += piece[max(0, span.start - at) : span.stop - at]
            if (at := at + len(piece)) >= span.stop:
                break
        return block

    def _pieces(self, size: int) -> Iterator[bytes]:
        """The whole file as UTF-8 whose lines end in line feeds."""
        with storage.open(self.path) as file:
            stored = iter(partial(file.read, size), b"")
            if self.as_stored:
                yield from stored
                return
            newlines = io.IncrementalNewlineDecoder(None, translate=True)
            for text in decode_pieces(name_of(self.path), stored, self.encoding, advice=_ADVICE):
                yield newlines.decode(text).encode(errors="surrogatepass")  # `decode` refuses these, with their line.
