"""Puts the records of all parts in their final order, working on their tables alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.formats import storage
from shardwright.formats.threads import map_requests
from shardwright.transforms.engine import sorting
from shardwright.transforms.engine.cutting import Extent
from shardwright.transforms.engine.parts import TableRange, read_table
from shardwright.transforms.engine.plan import Plan
from shardwright.transforms.engine.run import Run
from shardwright.transforms.engine.verdict import Accepted
from shardwright.transforms.hashing import shuffled


class _Taken(NamedTuple):
    """A piece that the dataset takes. All are numbers: its own in its part, and those of its source and split.

    Attributes:
        position: Of its first record, in the unshuffled order.
    """

    piece: int
    source: int
    split: int
    position: int


@dataclass
class _Wanted:
    """What the dataset takes from one part."""

    table: TableRange
    pieces: list[_Taken] = field(default_factory=list)


class Ordering:
    """Rows of `RECORD_TABLE`, with `part`, `source` and `split` added as numbers.

    Attributes:
        extents: Of each split. They are complete once `rows` has yielded.
    """

    def __init__(self, run: Run, plan: Plan, accepted: Sequence[Accepted]) -> None:
        self._run = run
        self._by_row = plan.by_row
        self._wanted: dict[str, _Wanted] = {}
        # A row can go to any split, so rows are counted together and each split has room for all.
        counter_of = [0 if plan.by_row else split for split in range(len(plan.splits))]
        records = [0] * len(plan.splits)
        for number, source in enumerate(accepted):
            split = plan.splits.index(source.member.split)
            for piece in source.pieces:
                wanted = self._wanted.setdefault(piece.part, _Wanted(piece.table))
                wanted.pieces.append(_Taken(piece.number, number, split, records[counter_of[split]]))
                records[counter_of[split]] += piece.entry.records
        self.parts = list(self._wanted)
        self.extents = [Extent() for _ in plan.splits]
        self._buckets = np.array([math.ceil(records[counter] / sorting.ROWS_IN_MEMORY) for counter in counter_of])

    def rows(self) -> Iterator[pa.Table]:
        """Split by split, with no table holding rows of two."""
        tables = map(self._measured, map_requests(self._read, range(len(self.parts)), self._run.shelf))
        return sorting.sort_by_bucket(tables, int(self._buckets.sum()), by=["rank", "crc", "position"])

    def _read(self, part: int) -> pa.Table:
        wanted = self._wanted[self.parts[part]]
        table = read_table(storage.join(self._run.shelf, self.parts[part]), wanted.table)
        pieces = np.rec.fromrecords(sorted(wanted.pieces), [(name, np.int64) for name in _Taken._fields])
        if not (taken := np.isin(table["piece"].to_numpy(), pieces.piece)).all():
            table = table.filter(taken)
        of_row = pieces[np.searchsorted(pieces.piece, table["piece"].to_numpy())]
        source, split, position = of_row.source, of_row.split, of_row.position + table["ordinal"].to_numpy()
        if self._by_row and len(table):
            split = self._by_row.assign(split, table["row_source"], table["group_hash"].to_numpy())
        if self._run.options.shuffle:
            rank = shuffled(table["key_hash"].to_numpy(), self._run.options.seed)
            within = ((rank >> np.uint64(32)).astype(np.int64) * self._buckets[split]) >> 32
        else:
            rank, within = position.astype(np.uint64), position // sorting.ROWS_IN_MEMORY
        added = {
            "part": np.full(len(table), part),
            "source": source,
            "split": split,
            "position": position,
            "rank": rank,
            "bucket": (np.cumsum(self._buckets) - self._buckets)[split] + within,
        }
        kept = table.drop_columns(["piece", "ordinal", "group_hash"])
        return pa.table(dict(zip(kept.column_names, kept.columns, strict=True)) | added)

    def _measured(self, table: pa.Table) -> pa.Table:
        splits, lengths = table["split"].to_numpy(), table["length"].to_numpy()
        for split in np.unique(splits):
            extent, own = self.extents[split], lengths[splits == split]
            extent.records += len(own)
            extent.bytes += int(own.sum())
            extent.largest = max(extent.largest, int(own.max()))
        return table
