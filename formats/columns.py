"""Handles many values at once as Arrow columns. A Python loop would cost more than all else that a small row needs."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Integers = NDArray[np.integer[Any]]


def starts_of(lengths: Integers) -> Integers:
    """Returns where each of some byte strings starts when they are laid end to end, and then where the last ends."""
    return np.concatenate([[0], lengths.cumsum(dtype=np.int64)])


def split_bytes(data: bytes, lengths: Integers) -> pa.Array:
    """Returns the byte strings that lie end to end in `data` as a binary array, without copying them."""
    buffers = [None, pa.py_buffer(starts_of(lengths)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(lengths), buffers)


def join_bytes(values: pa.Array) -> memoryview:
    """Returns the values of a large binary array end to end, without copying them."""
    _, edges, data = values.buffers()
    start, stop = np.frombuffer(edges, np.int64)[[values.offset, values.offset + len(values)]]
    return memoryview(data).cast("B")[start:stop].toreadonly()


def as_list(values: pa.Array) -> list[Any]:
    """Returns a column as a list. The way through NumPy is several times as fast, but would turn a null into NaN."""
    listed: list[Any] = values.to_pylist() if values.null_count else values.to_numpy(zero_copy_only=False).tolist()
    return listed


def as_tuples(rows: pa.Table) -> Iterator[tuple[Any, ...]]:
    """Yields each row of a table, of which only a few are Python objects at a time."""
    for batch in rows.to_batches(512):
        yield from zip(*(column.to_pylist() for column in batch.columns), strict=True)


def table_of(rows: Iterable[tuple[Any, ...]], schema: pa.Schema) -> pa.Table:
    columns = list(zip(*rows, strict=True))
    return pa.table(columns, schema=schema) if columns else schema.empty_table()


def tables_of(rows: Iterator[tuple[Any, ...]], schema: pa.Schema) -> Iterator[pa.Table]:
    """Takes a few rows at a time, so that only those are ever Python objects."""
    while table := table_of(islice(rows, 2048), schema):
        yield table


def with_columns(table: pa.Table, **columns: Any) -> pa.Table:
    """Returns the table with these columns added or replaced."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def in_batches(tables: Iterable[pa.Table], rows: int) -> Iterator[pa.Table]:
    """Yields the same rows in tables of exactly so many, and then the rest."""
    pending = None
    for table in tables:
        pending = table if pending is None else pa.concat_tables([pending, table])
        while len(pending) >= rows:
            yield pending[:rows].combine_chunks()
            pending = pending[rows:]
    if pending:
        yield pending.combine_chunks()


class Positions:
    """Finds numbers, such as hashes, in an array of them."""

    def __init__(self, numbers: Integers) -> None:
        self._order = np.argsort(numbers, kind="stable")
        self._sorted = numbers[self._order]

    def of(self, wanted: Integers) -> Integers:
        """Returns the first position of each wanted number, and -1 for those that are not there."""
        if not len(self._sorted):
            return np.full(len(wanted), -1)
        at = np.minimum(self._sorted.searchsorted(wanted), len(self._sorted) - 1)
        return np.where(self._sorted[at] == wanted, self._order[at], -1)
