"""Parquet, whose spans count rows."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardwright.formats import BadInput, heartbeat, storage
from shardwright.formats.inputs import name_of
from shardwright.formats.tables.rows import MOST_ROW_BYTES, ROW_TOO_LARGE, Batch, RowFile, Span

_SPAN_BYTES = 8 << 20
_MOST_EXPANDED_BYTES = 32 << 20
_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class ParquetFile(RowFile):
    path: str

    unit = "row"

    @classmethod
    def open(cls, path: str) -> Self:
        with open_parquet(path) as file:
            names = tuple(_flat(file.schema_arrow.empty_table()).column_names)
        if len(set(names)) < len(names) or not names:
            raise BadInput("invalid", f"{name_of(path)} needs columns with a name of their own, and has {names}.")
        return cls(names, "", path)

    def spans(self, most_rows: int) -> Iterator[Span]:
        with open_parquet(self.path) as file:
            for _, rows, step in _groups(file):
                for start in rows[:: min(step, most_rows)]:
                    yield Span(start, min(start + min(step, most_rows), rows.stop), start + 1)

    def batches(self, span: Span | None = None) -> Iterator[Batch]:
        with open_parquet(self.path) as file:
            start, stop = (span.start, span.stop) if span else (0, file.metadata.num_rows)
            for group, rows, step in _groups(file):
                if (at := rows.start) >= stop or rows.stop <= start or not rows:
                    continue
                step = min(step, _MOST_EXPANDED_BYTES // self._row_bytes(file, group) or 1)
                for read in file.iter_batches(step, [group], use_threads=False):
                    heartbeat.beat()
                    self._require_small(read.nbytes // max(1, len(read)))
                    if len(wanted := read[max(0, start - at) : stop - at]):
                        yield _batch(pa.Table.from_batches([wanted]), max(start, at) + 1)
                    if (at := at + len(read)) >= stop:
                        return

    def _row_bytes(self, file: pq.ParquetFile, number: int) -> int:
        """Estimates a large row's size. The file's own sizes count a repeated value once, however long it is."""
        group = file.metadata.row_group(number)
        self._require_small(size := group.total_byte_size // group.num_rows)
        chunks = {chunk.path_in_schema: chunk for chunk in map(group.column, range(group.num_columns))}
        size += sum(8 * chunk.num_values for chunk in chunks.values()) // group.num_rows
        coded = [
            name for name, chunk in chunks.items() if chunk.physical_type == "BYTE_ARRAY" and chunk.has_dictionary_page
        ]
        if coded:
            with open_parquet(self.path, metadata=file.metadata, read_dictionary=coded) as undecoded:
                first = next(undecoded.iter_batches(1, [number], coded, use_threads=False))
            values_per_row = max(chunks[name].num_values for name in coded) // group.num_rows
            self._require_small(longest := sum(map(_longest_in_dictionary, first.columns)))
            size += longest * values_per_row
        return int(size) + 1

    def _require_small(self, row_bytes: int) -> None:
        if row_bytes > MOST_ROW_BYTES:
            raise BadInput("too_large", f"{name_of(self.path)}: {ROW_TOO_LARGE}")


def _longest_in_dictionary(values: pa.Array) -> int:
    if isinstance(values, pa.DictionaryArray):
        return int(pc.max(pc.binary_length(values.dictionary)).as_py() or 0)
    if isinstance(values, pa.StructArray):
        return sum(map(_longest_in_dictionary, values.flatten()))
    return _longest_in_dictionary(values.values) if hasattr(values, "values") else 0


@contextmanager
def open_parquet(path: str, **options: Any) -> Iterator[pq.ParquetFile]:
    """Damage that shows while the file is open raises `BadInput`."""
    with storage.open(path) as file:
        try:
            yield pq.ParquetFile(pa.PythonFile(file, "r"), buffer_size=1 << 20, pre_buffer=False, **options)
        except (pa.ArrowException, OSError) as error:
            if getattr(error, "errno", None):  # Arrow's own OSError, for damaged pages, has no number.
                raise
            raise BadInput("undecodable", f"{name_of(path)} is not sound Parquet: {error}") from None


def _groups(file: pq.ParquetFile) -> Iterator[tuple[int, range, int]]:
    """Each row group's number, its rows, and how many of them to read at once."""
    start = 0
    for number in range(file.num_row_groups):
        group = file.metadata.row_group(number)
        step = min(_BATCH_ROWS, max(1, _SPAN_BYTES * group.num_rows // max(1, group.total_byte_size)))
        yield number, range(start, start + group.num_rows), step
        start += group.num_rows


def _flat(table: pa.Table) -> pa.Table:
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _batch(table: pa.Table, first: int) -> Batch:
    table = _flat(table)
    columns = {name: _plain(table[name].combine_chunks()) for name in table.column_names}
    return Batch(np.arange(first, first + len(table)), columns)


def _plain(values: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_decimal(values.type) and values.type.scale == 0:  # Databases keep their ids so.
        with suppress(pa.ArrowInvalid):
            return values.cast(pa.int64())
        return values.cast(pa.string())
    if pa.types.is_decimal(values.type):  # The direct cast does not always give the nearest float.
        return values.cast(pa.string()).cast(pa.float64())
    if pa.types.is_float16(values.type):
        return values.cast(pa.float64())
    return values.cast(pa.string()) if pa.types.is_temporal(values.type) else values
