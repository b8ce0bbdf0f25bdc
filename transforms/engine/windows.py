"""Cuts a shard's records into segments, and those into windows: as much as is fetched and deflated at a time.

A large record is a segment already. Small ones form runs, which a large one also ends. Segments follow from the
records' sizes alone, so a shard's bytes do not depend on the windows.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardwright.transforms.engine.spool import SEGMENT_BYTES
from shardwright.transforms.engine.stretches import Integers, starts_of

_MOST_ROWS = 400_000  # The rows of tiny records take more memory than the records do.


@dataclass(frozen=True)
class Window:
    """Rows of a shard's plan. `edges` has the row at which each segment starts, and then the number of rows."""

    rows: pa.RecordBatch
    edges: Integers


def windows(batches: Iterable[pa.RecordBatch], most_bytes: int) -> Iterator[Window]:
    held: list[pa.RecordBatch] = []
    held_bytes = 0
    for batch in batches:
        held.append(batch)
        held_bytes += batch["length"].to_numpy().sum()
        if held_bytes > most_bytes or sum(map(len, held)) > _MOST_ROWS:
            *full, rest = _cut(pa.concat_batches(held), most_bytes)
            yield from full
            # The next batch may add to the last window, and to its last segment.
            held, held_bytes = [rest.rows], rest.rows["length"].to_numpy().sum()
    if held:
        yield from _cut(pa.concat_batches(held), most_bytes)


def _segment_starts(sizes: Integers) -> Integers:
    before = starts_of(sizes)
    large = np.append(np.flatnonzero(sizes >= SEGMENT_BYTES), len(sizes))
    starts, start = [], 0
    while start < len(sizes):
        starts.append(start)
        full, next_large = before.searchsorted(before[start] + SEGMENT_BYTES), large[large.searchsorted(start)]
        start = max(start + 1, int(min(full, next_large)))
    return np.array(starts)


def _cut(rows: pa.RecordBatch, most_bytes: int) -> Iterator[Window]:
    edges = np.append(_segment_starts(rows["size"].to_numpy()), len(rows))
    before = starts_of(rows["length"].to_numpy())[edges]
    first = 0
    while first < len(edges) - 1:
        by_bytes = before.searchsorted(before[first] + most_bytes, "right")
        by_rows = edges.searchsorted(edges[first] + _MOST_ROWS, "right")
        last = max(first + 1, int(min(by_bytes, by_rows)) - 1)
        yield Window(rows[edges[first] : edges[last]], edges[first : last + 1] - edges[first])
        first = last
