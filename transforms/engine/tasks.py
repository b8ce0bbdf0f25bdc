"""The first stage: cuts a build's sources into tasks of a few seconds that end in a part."""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.dataset.index import ROW_GROUP
from shardwright.dataset.manifest import ShardInfo
from shardwright.formats.columns import Integers, with_columns
from shardwright.formats.processes.pool import Died, Pool
from shardwright.transforms.engine.parts import Block, Part, read_blocks
from shardwright.transforms.engine.source_table import FOR_GROUPING, SourceTable
from shardwright.transforms.engine.spool import find_spans
from shardwright.transforms.engine.state.stored import Held, Stored

_LONGEST_S = 4.0
_SHORTEST_S = 0.1
_MOST_SOURCES = 4096


@dataclass(frozen=True)
class Task:
    """Has a name that is unique in its run, and a rough guess at the seconds that it takes on one core."""

    name: str
    cost_s: float


@dataclass(frozen=True)
class Span:
    """Says that a task reads only one span of its source: number `index` of `count`."""

    index: int
    count: int
    pickled: bytes | None


WHOLE = Span(0, 1, None)


@dataclass(frozen=True)
class Decode(Task):
    """Runs the recipe on some whole sources, or on a span of a long one.

    Attributes:
        sources: Rows of the `SourceTable`, with their pickles.
        is_divisible: Whether it has one source, which is worth asking for its spans.
        finished: The index and count of each span of that source that is done already.
    """

    sources: Stored[pa.Table] | Held[pa.Table]
    is_divisible: bool = False
    finished: frozenset[tuple[int, int]] = frozenset()
    span: Span = WHOLE

    def whole(self) -> "Decode":
        """Returns the task that this span was cut from."""
        return replace(self, name=self.name.partition(".")[0], span=WHOLE)


@dataclass(frozen=True)
class KeepPart(Task):
    """Passes on a part from the cache that this build can use as it is."""

    part: Part


@dataclass(frozen=True)
class CopyPart(Task):
    """Takes what is still wanted from a part that was made for other sources, splits or another order.

    Attributes:
        numbers: For each entry of the part, the number of its source in this build, or -1 if it is not wanted.
    """

    path: str
    numbers: Stored[Integers]


@dataclass(frozen=True)
class PublishedShard:
    """Says where to find what is known of a shard's records.

    Attributes:
        first: The number of its first record in the split's `index`.
        owners: The blocks of the dataset's `footer` that give the entry of each record. They match the index's groups.
        is_undamaged: Whether it and its index are there, and not known to be damaged.
    """

    info: ShardInfo
    index: str
    first: int
    footer: str
    owners: tuple[Block, ...]
    is_undamaged: bool

    def read_owners(self) -> Iterator[pa.Table]:
        skip, left = self.first % ROW_GROUP, self.info.records
        for rows in read_blocks((self.footer, block) for block in self.owners):
            yield (own := rows.slice(skip, left))
            skip, left = 0, left - len(own)


@dataclass(frozen=True)
class CopyShard(Task):
    """Takes the records that are still wanted from a published shard. `numbers` go with the dataset's footer."""

    shard: PublishedShard
    numbers: Stored[Integers]


FinishedSpans = Mapping[int, Collection[tuple[int, int]]]
"""Gives, by a source's number, the index and count of each of its spans that is done."""

_Keep = Callable[[pa.Table], Stored[pa.Table] | Held[pa.Table]]


def decode_tasks(
    sources: SourceTable, numbers: Integers, workers: int, keep: _Keep, finished: FinishedSpans
) -> Iterator[Decode]:
    """Yields the tasks that decode some sources. `keep` stores the rows of each task for it."""
    for batch in _batch_sources(sources.rows, numbers, workers):
        rows, first = sources.rows.drop_columns(FOR_GROUPING).take(batch), int(batch[0])
        rows = with_columns(rows, pickle=pa.array(sources.pickles_of(rows), pa.large_binary()))
        cost_s, is_divisible = pc.sum(rows["cost_s"]).as_py(), rows["divisible"][0].as_py()
        yield Decode(f"decode{first}", cost_s, keep(rows), is_divisible, frozenset(finished.get(first, ())))


def _batch_sources(sources: pa.Table, numbers: Integers, workers: int) -> Iterator[Integers]:
    """Groups some sources into tasks, the costliest first. Tasks shrink as work runs out, so workers end together."""
    costs_s, is_divisible = sources["cost_s"].to_numpy(), sources["divisible"].to_numpy()
    numbers = numbers[np.argsort(-costs_s[numbers], kind="stable")]
    yield from numbers[is_divisible[numbers]].reshape(-1, 1)
    numbers = numbers[~is_divisible[numbers]]
    before_s = np.concatenate([[0], costs_s[numbers].cumsum(dtype=float)])
    start = 0
    while start < len(numbers):
        room_s = np.clip((before_s[-1] - before_s[start]) / (4 * workers), _SHORTEST_S, _LONGEST_S)
        fitting = before_s.searchsorted(before_s[start] + room_s, "right") - 1 - start
        stop = start + int(np.clip(fitting, 1, _MOST_SOURCES))
        yield numbers[start:stop]
        start = stop


def cut_into_spans(children: Pool, task: Decode) -> list[Decode]:
    """Returns a task for each unfinished span of a long source. Any other task is returned as it is."""
    if not task.is_divisible:
        return [task]
    with children.lease() as child:
        try:
            spans = child.call(find_spans, task.sources.load()["pickle"][0].as_py())
        except Died:  # Reading it whole meets the same fault, and reports it.
            spans = []
    if len(spans) < 2:
        return [task]
    missing = [Span(index, len(spans), span) for index, span in enumerate(spans)]
    missing = [span for span in missing if (span.index, span.count) not in task.finished]
    cost_s = task.cost_s / max(1, len(missing))
    return [Decode(f"{task.name}.{span.index}", cost_s, task.sources, span=span) for span in missing]
