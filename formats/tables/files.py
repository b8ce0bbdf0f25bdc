"""Opens a table of any size to be read in batches, and reads those that are text."""

import io
import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from shardwright.formats import BadInput, heartbeat, storage
from shardwright.formats.inputs import decode_pieces, encoding_of, input_bytes, name_of
from shardwright.formats.tables import delimited, furniture
from shardwright.formats.tables.numbers import find_decimal_mark
from shardwright.formats.tables.parquet import ParquetFile
from shardwright.formats.tables.rows import MOST_ROW_BYTES, ROW_TOO_LARGE, Batch, Column, RowFile, Span
from shardwright.formats.tables.table import flatten, is_json
from shardwright.formats.threads import map_ordered

EXTENSIONS = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".pq")

MOST_RARE_KEYS = 1000
RARE_KEYS = (
    f"more than {MOST_RARE_KEYS:,} different keys, and most rows lack most of them. Name those that you need in "
    "--schema, or write such data as a list of keys and a list of values."
)

_MOST_FAULTS = 1000
_TAIL_BYTES = 16 << 10
_BLOCK_BYTES = 4 << 20
_BLOCK_ROWS = 50_000
_ADVICE = ", or name its encoding, as in --encoding cp1252"

_PADDING = " \t\r\n"  # Other spaces, such as the indent of a Chinese paragraph, are part of a cell's text.
_WHOLE_FILE_THREADS = 2  # A whole file is read before any worker has started, to infer its types.


def open_rows(
    path: str,
    headings: Collection[str] = (),
    encoding: str | None = None,
    decimal: str | None = None,
    only: Collection[str] = (),
) -> RowFile:
    """Looks at the start of a file. Raises `BadInput` where it is no table.

    Args:
        headings: The columns that the caller expects, which help to tell the header from a title.
        only: If given, the caller reads no other columns than these.
    """
    start = input_bytes(path, delimited.HEAD_BYTES)
    if start.startswith(b"PAR1") or path.lower().endswith((".parquet", ".pq")):
        return ParquetFile.open(path)
    text, head = TextFile.open(path, start, encoding)
    if is_json(path, head):
        return JsonLinesFile.open(text, head, only)
    return DelimitedFile.open(text, head, headings, decimal)


@dataclass(frozen=True)
class TextFile:
    """A text file of any size as blocks of whole rows in UTF-8, each of which can be read again alone.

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
        return file, file.decode(*next(file._cut(2000, delimited.HEAD_BYTES), (Span(0, 0, 1), b"")))

    def spans(self, most_rows: int) -> Iterator[Span]:
        return (span for span, _ in self._cut(most_rows, _BLOCK_BYTES))

    def blocks(self, span: Span | None) -> Iterator[tuple[Span, bytes]]:
        """The block of one span, or all blocks."""
        return iter([(span, self._read(span))]) if span else self._cut(_BLOCK_ROWS, _BLOCK_BYTES)

    def tail(self) -> str:
        """Returns the last lines, of which the first may lack its start."""
        if self.as_stored and (file := storage.stat(self.path)):
            end = storage.read(self.path, max(0, file.size - _TAIL_BYTES))
        else:
            end = b""
            for piece in self._pieces(_BLOCK_BYTES):
                end = (end + piece)[-_TAIL_BYTES:]
        return end.decode(errors="ignore")

    def decode(self, span: Span, block: bytes) -> str:
        text = "".join(decode_pieces(name_of(self.path), [block], "utf-8", span.first, _ADVICE))
        # Files that were joined have byte-order marks in the middle. A lone \r stays, as `_cut` counts no line there.
        return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\n\ufeff", "\n")

    def _cut(self, most_rows: int, most_bytes: int) -> Iterator[tuple[Span, bytes]]:
        pieces = self._pieces(most_bytes)
        held, at, offset, line, ended = b"", 0, 0, 1, False
        while at < len(held) or not ended:
            heartbeat.beat()
            sample = held[at : at + delimited.HEAD_BYTES]
            size = min(most_bytes, most_rows * len(sample) // max(1, sample.count(b"\n")))
            stop = held.find(b"\n", at + size) + 1
            if (stop or len(held)) - at - size > MOST_ROW_BYTES:
                line += held.count(b"\n", at, at + size)
                raise BadInput("too_large", f"{name_of(self.path)}, line {line}: {ROW_TOO_LARGE}")
            if not ended and (not stop or len(held) - stop <= delimited.LONGEST_ROW_BYTES):
                # Reading more as the line grows saves copying it for every piece.
                more = list(islice(pieces, 1 + (len(held) - at) // (4 * most_bytes)))
                held, at, ended = b"".join([held[at:], *more]), 0, not more
                continue
            stop = stop or len(held)
            stop = max([stop, *(end for _, end in delimited.open_quotes(held, self.separator, at, stop) if end)])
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


@dataclass(frozen=True)
class DelimitedFile(RowFile):
    """CSV and its like. Arrow is the fast way through a block in which every line is a sound row.

    Attributes:
        left_out: The lines that hold units or totals, and no data.
        doubtful: The line of a last row that is called a total, and is none.
    """

    text: TextFile
    header: tuple[str, ...]
    first_line: int
    left_out: tuple[int, ...] = ()
    doubtful: int | None = None

    typed = False

    @classmethod
    def open(cls, text: TextFile, head: str, headings: Collection[str], decimal: str | None) -> Self:
        name = name_of(text.path)
        separator, header = delimited.find_layout(head, headings)
        if header is None and furniture.is_divided_by_spaces(head):
            separator = delimited.WORDS
        elif separator == delimited.LINES:
            separator, header = ",", None
        header = header or furniture.unnamed_header(name, delimited.full_rows(head, separator), headings)
        columns = tuple(cell or f"column_{number}" for number, cell in enumerate(header.cells, 1))
        if len(set(columns)) < len(columns):
            twice = Counter(columns).most_common(1)[0][0]
            raise BadInput("invalid", f"{name} has more than one column called {twice!r}. Rename the others.")
        below = (row for row in delimited.split_rows(head, separator) if row.number > header.number)
        rows = [row for row in below if row.width >= len(columns) and row.cells != header.cells]
        mark = decimal or find_decimal_mark((cell for row in rows for cell in row.cells), separator)
        units = (rows[0].number,) if rows and furniture.is_units(rows[0], rows[1:]) else ()
        file = cls(columns, mark, replace(text, separator=separator), header.cells, delimited.line_after(header), units)
        with suppress(BadInput):  # Whoever reads the rows meets it again.
            if furniture.may_end_in_total(text.tail(), separator):
                totals, doubtful = furniture.find_totals(file.batches(), mark)
                return replace(file, left_out=(*units, *totals), doubtful=doubtful)
        return file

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
            or self.text.separator == delimited.WORDS
            or body[:1] == b" "
            or b"\r" in body
            or any(delimited.open_quotes(body, self.text.separator, 0, len(body)))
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
        for row in delimited.split_rows(body, self.text.separator, first, _PADDING):
            if row.fault or not len(row.cells) <= width <= row.width:
                faults.append((row.number, row.fault or delimited.width_fault(row, width, self.text.separator)))
            else:
                rows.append(row)
        if len(faults) > max(_MOST_FAULTS, 10 * len(rows)):
            line, fault = faults[0]
            raise BadInput(
                "malformed", f"{name_of(self.text.path)}, line {line}: {fault}. Few rows after it are sound."
            )
        columns = [pa.array([row.cell(n) for row in rows], pa.string()) for n in range(width)]
        return self._batch(np.array([row.number for row in rows], np.int64), columns, faults)

    def _batch(self, lines: NDArray[np.int64], columns: list[pa.Array], faults: list[tuple[int, str]]) -> Batch:
        """Leaves out blank rows, units, totals, and the header where it is repeated."""
        batch = Batch(lines, dict(zip(self.columns, columns, strict=True)))
        is_idle = _rows_that_are([""] * len(columns), columns) | _rows_that_are(self.header, columns)
        is_idle |= np.isin(lines, [*self.left_out, self.doubtful or 0])
        if self.doubtful and self.doubtful in lines:
            fault = "it is called a total, but the rows do not add up to it. Delete it or, if it is data, move it up"
            faults = [*faults, (self.doubtful, fault)]
        return replace(batch.where(~is_idle) if is_idle.any() else batch, faults=faults)


def _rows_that_are(cells: Sequence[str], columns: Sequence[pa.Array]) -> NDArray[np.bool_]:
    same = np.ones(len(columns[0]), bool)
    for cell, column in zip(cells, columns, strict=True):
        if not same.any():
            break
        same &= pc.equal(column, cell).to_numpy(zero_copy_only=False)
    return same


@dataclass(frozen=True)
class JsonLinesFile(RowFile):
    """Python parses each line, as Arrow would fail a whole block on one and read some texts as times."""

    text: TextFile
    only: tuple[str, ...] = ()

    lists_columns = False

    @classmethod
    def open(cls, text: TextFile, head: str, only: Collection[str]) -> Self:
        file = cls((), "", text, tuple(sorted(set(map(delimited.heading_key, only)))))
        if not (first := file._parse(head, 1)) or head.lstrip().startswith("[\n"):
            raise BadInput("invalid", f"{name_of(text.path)} is not JSON Lines. Write one object on each line.")
        return replace(file, columns=tuple(first.columns))

    def spans(self, most_rows: int) -> Iterator[Span]:
        return self.text.spans(most_rows)

    def batches(self, span: Span | None = None) -> Iterator[Batch]:
        for where, block in self.text.blocks(span):
            yield self._parse(self.text.decode(where, block), where.first)

    def _parse(self, text: str, first: int) -> Batch:
        batch, rows = _parse_json_lines(text, first)
        names = list(dict.fromkeys(chain.from_iterable(rows)))
        if self.only:
            wanted = set(self.only)
            names = [name for name in names if delimited.heading_key(name) in wanted]
        elif len(names) > MOST_RARE_KEYS and 10 * sum(map(len, rows)) < len(names) * len(rows):
            raise BadInput("too_large", f"{name_of(self.text.path)} has {RARE_KEYS}")
        return replace(batch, columns={name: _json_column([row.get(name) for row in rows]) for name in names})


def _parse_json_lines(text: str, first: int) -> tuple[Batch, list[dict[str, Any]]]:
    """Returns a batch that has no columns yet, and its rows."""
    numbers, rows, contents, faults = [], [], [], []
    decode = json.JSONDecoder().raw_decode
    for number, line in enumerate(map(str.strip, text.split("\n")), first):
        if not line:
            continue
        try:
            row, end = decode(line)
            if end < len(line) or not isinstance(row, dict):
                raise ValueError("a line must be one object, in { }")
            if "\\ud" in line or "\\uD" in line:
                json.dumps(row, ensure_ascii=False).encode()  # refuses half of a surrogate pair
            rows.append(dict(flatten(row)) if line.find("{", 1) > 0 else row)
        except (ValueError, RecursionError) as error:
            fault = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            faults.append((number, f"not valid JSON Lines: {fault}"))
        else:
            numbers.append(number)
            contents.append(line)
    return Batch(np.array(numbers, np.int64), {}, pa.array(contents, pa.string()), faults), rows


def _json_column(values: list[Any]) -> Column:
    """An array only where that changes no value, so that no row depends on its neighbours."""
    types = set(map(type, values)) - {type(None)}
    if types == {list}:
        types = set(map(type, chain.from_iterable(filter(None, values))))
    if len(types) == 1 and types <= {bool, int, float, str}:
        with suppress(OverflowError, pa.ArrowInvalid):
            return pa.array(values)
    return values
