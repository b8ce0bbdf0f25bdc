"""Parquet, whose spans count rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from shardwright.formats import BadInput, heartbeat, storage
from shardwright.formats.inputs import name_of
from shardwright.formats.tables.rows import Batch, RowFile, Span

_SPAN_BYTES = 8 << 20
_BATCH_ROWS = 50_000


@dataclass(frozen=True)
class ParquetFile(RowFile):
    path: str

    unit = "row"

    @classmethod
    def open(cls, path: str) -> Self:
        with _opened(path) as file:
            names = tuple(_flat(file.schema_arrow.empty_table()).column_names)
        if len(set(names)) < len(names) or not names:
            raise BadInput("invalid", f"{name_of(path)} needs columns with a name of their own, and has {names}.")
        return cls(names, "", path)

    def spans(self, most_rows: int) -> Iterator[Span]:
        with _opened(self.path) as file:
            for _, rows, step in _groups(file):
                for start in rows[:: min(step, most_rows)]:
                    yield Span(start, min(start + min(step, most_rows), rows.stop), start + 1)

    def batches(self, span: Span | None = None) -> Iterator[Batch]:
        with _opened(self.path) as file:
            start, stop = (span.start, span.stop) if span else (0, file.metadata.num_rows)
            for group, rows, step in _groups(file):
                if (at := rows.start) >= stop or rows.stop <= start:
                    continue
                for read in file.iter_batches(step, [group], use_threads=False):
                    heartbeat.beat()
                    if len(wanted := read[max(0, start - at) : stop - at]):
                        yield _batch(pa.Table.from_batches([wanted]), max(start, at) + 1)
                    if (at := at + len(read)) >= stop:
                        return


@contextmanager
def _opened(path: str) -> Iterator[pq.ParquetFile]:
    with storage.open(path) as file:
        try:
            yield pq.ParquetFile(pa.PythonFile(file, "r"), buffer_size=1 << 20, pre_buffer=False)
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
    if pa.types.is_decimal(values.type) or pa.types.is_float16(values.type):
        return values.cast(pa.float64(), safe=False)
    return values.cast(pa.string()) if pa.types.is_temporal(values.type) else values
