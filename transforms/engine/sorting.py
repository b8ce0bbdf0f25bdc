"""Sorts more rows than memory should hold, given that each row's bucket is known and buckets are small."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import IO

import numpy as np
import pyarrow as pa

from shardwright.formats.threads import map_ordered
from shardwright.transforms.engine.stretches import Integers, starts_of

ROWS_IN_MEMORY = 50_000
_THREADS = 2  # No other stage runs beside this one.


def sort_by_bucket(tables: Iterable[pa.Table], buckets: int, by: Sequence[str]) -> Iterator[pa.Table]:
    """Yields the rows of each `bucket` in turn, sorted. It has read all of `tables` before it yields the first."""
    with tempfile.TemporaryFile() as file:
        spill = _Spill(file)
        for groups in map_ordered(partial(_by_bucket, buckets), _gathered(tables), _THREADS):
            spill.add(groups)

        def sort(bucket: int) -> pa.Table:
            return pa.Table.from_batches([spill.read(bucket).sort_by([(column, "ascending") for column in by])])

        yield from map_ordered(sort, spill.filled_buckets(), _THREADS)


class _Spill:
    """Rounds of rows in a file. Each round has its rows bucket by bucket."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._schema: pa.Schema = None
        self._rounds: list[Integers] = []  # Where each bucket starts in the file, and then where the round ends.

    def add(self, groups: Sequence[pa.RecordBatch]) -> None:
        self._schema, start = groups[0].schema, self._file.tell()
        lengths = [self._file.write(rows.serialize()) if len(rows) else 0 for rows in groups]
        self._rounds.append(start + starts_of(np.array(lengths)))
        self._file.flush()

    def filled_buckets(self) -> list[int]:
        return [int(bucket) for bucket in np.flatnonzero(sum(map(np.diff, self._rounds)))]

    def read(self, bucket: int) -> pa.RecordBatch:
        ranges = (edges[bucket : bucket + 2].tolist() for edges in self._rounds)
        stored = (os.pread(self._file.fileno(), stop - start, start) for start, stop in ranges if stop > start)
        return pa.concat_batches([pa.ipc.read_record_batch(pa.py_buffer(each), self._schema) for each in stored])


def _by_bucket(buckets: int, table: pa.Table) -> list[pa.RecordBatch]:
    (rows,) = table.sort_by("bucket").combine_chunks().to_batches()
    starts = starts_of(np.bincount(rows["bucket"].to_numpy(), minlength=buckets))
    return [rows[start:stop] for start, stop in pairwise(starts.tolist())]


def _gathered(tables: Iterable[pa.Table]) -> Iterator[pa.Table]:
    pending, rows = [], 0
    for table in tables:
        pending.append(table)
        rows += len(table)
        if rows >= ROWS_IN_MEMORY or len(pending) == 1024:  # Even a table of one row takes kilobytes.
            if rows:
                yield pa.concat_tables(pending)
            pending, rows = [], 0
    if rows:
        yield pa.concat_tables(pending)
