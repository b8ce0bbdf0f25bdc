"""A text file as blocks of whole rows in UTF-8, each of which can be read again alone."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

from shardwright.formats import heartbeat, storage
from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import name_of
from shardwright.formats.tables.rows import Span

HEAD_BYTES = 256 << 10
LONGEST_ROW_BYTES = 1 << 20
"""Of a row that runs over several lines. A quote that stays open for longer is taken for a stray one."""

_BLOCK_BYTES = 4 << 20
_BLOCK_ROWS = 50_000

MultiLine = Callable[[bytes, int, int], Iterable[tuple[int, int]]]
"""Gives the start and end of the rows of several lines that start between two places."""


@dataclass(frozen=True)
class TextFile:
    """
    Attributes:
        as_stored: Whether it is UTF-8 with line feeds. Any other file is decoded from its start to reach a span.
    """

    path: str
    encoding: str
    as_stored: bool

    @classmethod
    def open(cls, path: str, start: bytes, encoding: str | None) -> tuple[Self, str]:
        """Also gives the first lines. A byte-order mark outranks `encoding`."""
        marked = json.detect_encoding(start)
        encoding = encoding if encoding and marked == "utf-8" else marked
        file = cls(path, encoding, encoding in ("utf-8", "utf-8-sig") and (b"\n" in start or b"\r" not in start))
        return file, file.decode(*next(file.blocks(2000, most_bytes=HEAD_BYTES), (Span(0, 0, 1), b"")))

    def blocks(
        self, most_rows: int = _BLOCK_ROWS, multi_line: MultiLine | None = None, most_bytes: int = _BLOCK_BYTES
    ) -> Iterator[tuple[Span, bytes]]:
        with self._reader(0) as read:
            held, at, offset, line, ended = b"", 0, 0, 1, False
            while at < len(held) or not ended:
                heartbeat.beat()
                sample = held[at : at + HEAD_BYTES]
                size = min(most_bytes, most_rows * len(sample) // max(1, sample.count(b"\n")))
                stop = held.find(b"\n", at + size) + 1
                if not ended and (not stop or len(held) - stop <= LONGEST_ROW_BYTES):
                    more = read(most_bytes)
                    held, at, ended = held[at:] + more, 0, not more
                    continue
                stop = stop or len(held)
                stop = max([stop, *(end for _, end in multi_line(held, at, stop))]) if multi_line else stop
                yield Span(offset, offset + stop - at, line), held[at:stop]
                offset, line, at = offset + stop - at, line + held.count(b"\n", at, stop), stop

    def read(self, span: Span) -> bytes:
        if self.as_stored:
            return storage.read(self.path, span.start, span.stop - span.start)
        with self._reader(span.start) as read:
            return read(span.stop - span.start)[: span.stop - span.start]

    def decode(self, span: Span, block: bytes) -> str:
        try:
            text = block.decode()
        except UnicodeDecodeError as error:
            raise self._undecodable(f", line {span.first + block.count(10, 0, error.start)}") from None
        # Files that were joined have byte-order marks in the middle.
        return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\n\ufeff", "\n")

    @contextmanager
    def _reader(self, skip: int) -> Iterator[Callable[[int], bytes]]:
        """A function that gives at least so many bytes, unless the file ends."""
        with storage.open(self.path) as file:
            if self.as_stored:
                yield file.read
                return
            text = io.TextIOWrapper(file, self.encoding)
            try:
                while skip > 0:  # A character has up to four bytes, so this cannot overshoot.
                    heartbeat.beat()
                    skip -= len(text.read(max(1, min(skip // 4, _BLOCK_BYTES))).encode()) or skip
                yield lambda size: text.read(size).encode()
            except UnicodeError:
                raise self._undecodable("") from None

    def _undecodable(self, where: str) -> BadInput:
        return BadInput(
            "undecodable",
            f"{name_of(self.path)}{where}: not {self.encoding.upper()} text. Save it as UTF-8, or name its encoding, "
            "as in --encoding cp1252.",
        )
