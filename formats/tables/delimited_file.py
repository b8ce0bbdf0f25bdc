"""CSV of any size. Arrow is the fast way through a block in which every line is a sound row."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import name_of
from shardwright.formats.tables.delimited import SEPARATORS, Row, open_quotes, split_rows, width_fault
from shardwright.formats.tables.layout import find_layout, full_rows, heading_key, line_after
from shardwright.formats.tables.numbers import find_decimal_mark, is_number
from shardwright.formats.tables.rows import Batch, RowFile, Span
from shardwright.formats.tables.text_file import TextFile
from shardwright.formats.threads import map_ordered

_PADDING = " \t\r\n"  # Other spaces, such as the indent of a Chinese paragraph, are part of a cell's text.
_WHOLE_FILE_THREADS = 2  # A whole file is read before any worker has started, to infer its types.


@dataclass(frozen=True)
class DelimitedFile(RowFile):
    text: TextFile
    header: tuple[str, ...]
    first_line: int

    typed = False

    @classmethod
    def open(cls, text: TextFile, head: str, headings: Collection[str], decimal: str | None) -> Self:
        name = name_of(text.path)
        separator, header = find_layout(head, headings)
        if separator not in SEPARATORS:
            separator, header = ",", None
        header = header or _unnamed_header(name, full_rows(head, separator), headings)
        columns = tuple(cell or f"column_{number}" for number, cell in enumerate(header.cells, 1))
        if len(set(columns)) < len(columns):
            twice = max(columns, key=columns.count)
            raise BadInput("invalid", f"{name} has more than one column called {twice!r}. Rename the others.")
        rows = (row for row in split_rows(head, separator) if row.number > header.number and row.width >= len(columns))
        mark = decimal or find_decimal_mark((cell for row in rows for cell in row.cells), separator)
        return cls(columns, mark, replace(text, separator=separator), header.cells, line_after(header))

    def spans(self, most_rows: int) -> Iterator[Span]:
        return self.text.spans(most_rows)

    def batches(self, span: Span | None = None) -> Iterator[Batch]:
        threads = 1 if span else _WHOLE_FILE_THREADS
        parsed = map_ordered(lambda block: self._parse(*block), self.text.blocks(span), threads)
        yield from (batch for batch in parsed if batch is not None)

    def _parse(self, where: Span, block: bytes) -> Batch | None:
        above = max(0, self.first_line - where.first)
        lines = self.text.decode(where, block).split("\n", above)
        if len(lines) <= above or not lines[above]:
            return None
        body, first = lines[above], where.first + above
        return self._regular(body.encode(), first) or self._irregular(body, first)

    def _regular(self, body: bytes, first: int) -> Batch | None:
        body = body if body.endswith(b"\n") else body + b"\n"
        # Arrow would not see the quotes around a cell that starts with a space.
        padded_starts = (f"{before} {then}".encode() for before in (self.text.separator, "\n") for then in ('"', " "))
        spaced_quote = b'"' in body and any(start in body for start in padded_starts)
        if (
            spaced_quote
            or body[:1] == b" "
            or b"\r" in body
            or any(open_quotes(body, self.text.separator, 0, len(body)))
        ):
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(body),
                pyarrow.csv.ReadOptions(column_names=self.columns, use_threads=False, block_size=len(body) + 1),
                pyarrow.csv.ParseOptions(delimiter=self.text.separator, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(self.columns, pa.string()), check_utf8=False),
            )
        except pa.ArrowInvalid:
            return None
        columns = [pc.ascii_trim(column.combine_chunks(), " \t") for column in table.columns]
        return self._batch(np.arange(first, first + len(table)), columns, [])

    def _irregular(self, body: str, first: int) -> Batch:
        width, rows, faults = len(self.columns), [], []
        for row in split_rows(body, self.text.separator, first, _PADDING):
            if row.fault or not len(row.cells) <= width <= row.width:
                faults.append((row.number, row.fault or width_fault(row, width, self.text.separator)))
            else:
                rows.append(row)
        columns = [pa.array([row.cell(n) for row in rows], pa.string()) for n in range(width)]
        return self._batch(np.array([row.number for row in rows], np.int64), columns, faults)

    def _batch(self, lines: NDArray[np.int64], columns: list[pa.Array], faults: list[tuple[int, str]]) -> Batch:
        """Leaves out blank rows, and the header where it is repeated."""
        for idle in ([""] * len(columns), self.header):
            if len(rows := _rows_that_are(idle, columns)):
                kept = np.delete(np.arange(len(lines)), rows)
                lines, columns = lines[kept], [column.take(kept) for column in columns]
        return Batch(lines, dict(zip(self.columns, columns, strict=True)), faults=faults)


def _unnamed_header(name: str, rows: Sequence[Row], headings: Collection[str]) -> Row:
    """Takes the first full row for the header, unless it has numbers just where the next one has."""
    if not rows:
        raise BadInput("empty", f"{name} has no header and no rows.")
    header = rows[0]
    is_named = not set(map(heading_key, headings)).isdisjoint(map(heading_key, header.cells))
    numbers = [list(map(is_number, row.cells)) for row in rows[:2]]
    if not is_named and any(numbers[0]) and numbers[0] == numbers[-1]:
        raise BadInput(
            "no_header",
            f"{name}, line {header.number}: this looks like data, and no line above it names all {len(header.cells)} "
            "columns. Add a header or, if this is one, name its columns in --schema.",
        )
    return header


def _rows_that_are(cells: Sequence[str], columns: Sequence[pa.Array]) -> NDArray[np.intp]:
    same = np.ones(len(columns[0]), bool)
    for cell, column in zip(cells, columns, strict=True):
        if same.any():
            same &= pc.equal(column, cell).to_numpy(zero_copy_only=False)
    return np.flatnonzero(same)
