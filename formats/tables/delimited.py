"""CSV and its kin. Arrow parses a block in which every line is a sound row, and Python any other block."""

import csv
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import name_of
from shardwright.formats.tables.header import find_header, rows_in, tidy
from shardwright.formats.tables.numbers import decimal_marks
from shardwright.formats.tables.rows import Batch, RowFile, Span
from shardwright.formats.tables.text import LONGEST_ROW_BYTES, TextFile
from shardwright.formats.threads import map_ordered

_LONGEST_CELL = 2**31 - 1
_WHOLE_FILE_THREADS = 2  # A whole file is read before any worker has started, to infer its types.


@dataclass(frozen=True)
class DelimitedFile(RowFile):
    text: TextFile
    separator: str
    header: tuple[str, ...]
    header_line: int

    typed = False

    @classmethod
    def open(cls, text: TextFile, head: str, headings: Collection[str], decimal: str | None) -> Self:
        name = name_of(text.path)
        header = find_header(name, head, headings)
        columns = tuple(cell or f"column_{number}" for number, cell in enumerate(header.cells, 1))
        if len(set(columns)) < len(columns):
            twice = max(columns, key=columns.count)
            raise BadInput("invalid", f"{name} has more than one column called {twice!r}. Rename the others.")
        rows = (cells for line, cells in rows_in(head, header.separator) if line > header.last_line)
        shown = decimal_marks(cell.strip() for cells in rows if len(cells) >= len(columns) for cell in cells)
        if header.separator == "," and "." in shown:
            shown = {"."}
        # Spreadsheets write semicolons where the comma is the decimal mark, but so do people who like semicolons.
        mark = shown.pop() if len(shown) == 1 else None if shown or header.separator == ";" else ""
        return cls(columns, decimal or mark, text, header.separator, tuple(header.cells), header.last_line)

    def spans(self, most_rows: int) -> Iterator[Span]:
        return (span for span, _ in self.text.blocks(most_rows, self._multi_line))

    def batches(self, span: Span | None = None) -> Iterator[Batch]:
        blocks = [(span, self.text.read(span))] if span else self.text.blocks(multi_line=self._multi_line)
        parsed = map_ordered(lambda block: self._parse(*block), blocks, 1 if span else _WHOLE_FILE_THREADS)
        yield from (batch for batch in parsed if batch is not None)

    def _parse(self, where: Span, block: bytes) -> Batch | None:
        above = max(0, self.header_line + 1 - where.first)
        lines = self.text.decode(where, block).split("\n", above)
        if len(lines) <= above or not lines[above]:
            return None
        body, first = lines[above].encode(), where.first + above
        body = body if body.endswith(b"\n") else body + b"\n"
        return self._regular(body, first) or self._irregular(body, first)

    def _row_pattern(self, within_quotes: str) -> str:
        """Matches a row such as `a, "b, c",d`: a cell is in quotes that end it, or does not start with one."""
        mark = re.escape(self.separator)
        cell = rf'(?: *+"(?:{within_quotes}++|"")*+" *+|(?! *")[^{mark}\n]*+)'
        return rf"{cell}(?:{mark}{cell})*+\r?(?:\n|\Z)"

    def _odd_rows(self, data: bytes, start: int, stop: int) -> Iterator[tuple[int, int | None]]:
        """The start of each row whose line ends inside quotes, with its end if they are ever closed."""
        if data.find(b'"', start, stop) < 0:
            return
        one_line = self._row_pattern(r'[^"\n]')
        plain, whole = (
            re.compile(rf'(?:[^"\n]*+\n|{one_line})*+'.encode()),
            re.compile(self._row_pattern('[^"]').encode()),
        )
        while start < stop and (run := plain.match(data, start, stop)) and (start := run.end()) < stop:
            row = whole.match(data, start, start + LONGEST_ROW_BYTES)
            end = row.end() if row and row.end() < start + LONGEST_ROW_BYTES else None
            yield start, end
            start = end or data.find(b"\n", start) + 1 or stop

    def _multi_line(self, data: bytes, start: int, stop: int) -> Iterator[tuple[int, int]]:
        return ((first, end) for first, end in self._odd_rows(data, start, stop) if end)

    def _regular(self, body: bytes, first: int) -> Batch | None:
        # Arrow would not see the quotes around a cell that starts with a space.
        padded_starts = (f"{before} {then}".encode() for before in (self.separator, "\n") for then in ('"', " "))
        spaced_quote = b'"' in body and any(start in body for start in padded_starts)
        if spaced_quote or body[:1] == b" " or b"\r" in body or any(self._odd_rows(body, 0, len(body))):
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(body),
                pyarrow.csv.ReadOptions(column_names=self.columns, use_threads=False, block_size=len(body) + 1),
                pyarrow.csv.ParseOptions(delimiter=self.separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self.columns, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        columns = [pc.ascii_trim(column.combine_chunks(), " \t") for column in table.columns]
        return self._batch(np.arange(first, first + len(table)), columns, [])

    def _irregular(self, body: bytes, first: int) -> Batch:
        csv.field_size_limit(_LONGEST_CELL)
        odd, width = dict(self._odd_rows(body, 0, len(body))), len(self.columns)
        numbers, rows, faults, at, line = [], [], [], 0, first
        while at < len(body):
            end = odd.get(at) or body.index(b"\n", at) + 1
            text = body[at:end].decode().replace("\r", "\n") if b'"' in body[at:end] else body[at:end].decode()
            try:
                cells = tidy(self._cells(text), width)
            except csv.Error:
                faults.append((line, "a carriage return stands in a cell that has no quotes around it"))
            else:
                if odd.get(at, end) is None:
                    faults.append((line, 'a quote opens a cell and does not end it. Inside quotes, write " twice'))
                elif len(cells) == width:
                    numbers.append(line)
                    rows.append(cells)
                elif any(cells):
                    advice = f". Put quotes around a cell that holds {self.separator!r}" * (len(cells) > width)
                    faults.append((line, f"{len(cells)} cell(s) where the header has {width}{advice}"))
            at, line = end, line + body.count(b"\n", at, end)
        columns = [pa.array([row[n] for row in rows], pa.string()) for n in range(width)]
        return self._batch(np.array(numbers, np.int64), columns, faults)

    def _cells(self, row: str) -> list[str]:
        if '"' not in row:
            return row.split(self.separator)
        return next(csv.reader([row], delimiter=self.separator, skipinitialspace=True))

    def _batch(self, lines: NDArray[np.int64], columns: list[pa.Array], faults: list[tuple[int, str]]) -> Batch:
        """Leaves out blank rows, and the header where it is repeated."""
        for idle in ([""] * len(columns), self.header):
            if len(rows := _rows_that_are(idle, columns)):
                kept = np.delete(np.arange(len(lines)), rows)
                lines, columns = lines[kept], [column.take(kept) for column in columns]
        return Batch(lines, dict(zip(self.columns, columns, strict=True)), faults=faults)


def _rows_that_are(cells: Sequence[str], columns: Sequence[pa.Array]) -> NDArray[np.intp]:
    same = np.ones(len(columns[0]), bool)
    for cell, column in zip(cells, columns, strict=True):
        if same.any():
            same &= pc.equal(column, cell).to_numpy(zero_copy_only=False)
    return np.flatnonzero(same)
