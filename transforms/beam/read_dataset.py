"""Reads a dataset back in parallel, also within a shard."""

import math
import os
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import apache_beam as beam

from shardwright.dataset.reader import open_dataset


class ReadDataset(beam.PTransform):  # type: ignore[misc]  # Beam has no types.
    """The decoded records of one split.

    Args:
        with_sources: Give pairs of source and record, so that `WriteDataset` keeps each source in one split.
        task_bytes: About how much of a shard one task reads.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str = "train",
        *,
        with_sources: bool = False,
        task_bytes: int = 16 << 20,
    ) -> None:
        super().__init__()
        dataset = open_dataset(path, split)
        self._place = dataset.path, split
        self._with_sources = with_sources
        self._task_bytes = task_bytes

    def expand(self, begin: Any) -> Any:
        place, with_sources, task_bytes = self._place, self._with_sources, self._task_bytes
        return (
            begin
            | "Start" >> beam.Create([None], reshuffle=False)
            | "Divide" >> beam.FlatMap(lambda _: _tasks(*place, task_bytes)).with_output_types(tuple[int, int])
            | "Deal" >> beam.GroupByKey()
            | "Read" >> beam.FlatMapTuple(lambda start, stops: _read(*place, range(start, max(stops)), with_sources))
        )


def _tasks(path: str, split: str, task_bytes: int) -> Iterator[tuple[int, int]]:
    """Each task is the number of its first record, which also serves as the key to deal it by, and of its end."""
    first = 0
    for shard in open_dataset(path, split).shards:
        count = min(shard.records, math.ceil(shard.bytes / task_bytes))
        yield from pairwise(first + shard.records * task // count for task in range(count + 1))
        first += shard.records


def _read(path: str, split: str, numbers: range, with_sources: bool) -> Iterator[Any]:
    dataset = open_dataset(path, split)
    for row, payload in dataset.read_stored(numbers):
        record = dataset.decode(payload)
        yield (row["source"], record) if with_sources else record
