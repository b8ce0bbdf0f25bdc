"""Finds where one shard ends and the next begins.

The footers give each block's range of places with its counts, which is enough to narrow a border down to the few
blocks that straddle it. Only for those are the places of single records looked at.
"""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from shardwright.formats.columns import Integers, starts_of
from shardwright.formats.errors import UsageError
from shardwright.formats.threads import map_requests
from shardwright.transforms.engine.parts import Footer
from shardwright.transforms.options import DEFAULT_SHARD_BYTES, WriteOptions

_ENVELOPE_BYTES = 20  # GZIP's header and trailer, the larger of the two
_PLACE = np.dtype([("place", "<u8"), ("length", "<i8")])


class Border(NamedTuple):
    """Points at the record that a shard starts with.

    Attributes:
        skip: How many records with the same place come before it, as equal records have.
        records: How many of the split come before it, and `bytes` their stored size.
    """

    place: int
    skip: int
    records: int
    bytes: int


class PlaceLists:
    """Fetches a part's list of places when it is first needed, and keeps it in a scratch file."""

    def __init__(self, footers: Sequence[Footer], scratch: IO[bytes]) -> None:
        self._footers = footers
        self._scratch = scratch
        self._offsets: dict[int, int] = {}

    def of(self, blocks: pa.Table) -> np.ndarray[tuple[int], np.dtype[np.void]]:
        """Returns the place and length of each record of some blocks, in the order of the shards."""
        part, start, rows, first, size = (
            blocks[name].to_numpy() for name in ("part", "start", "rows", "first", "bytes")
        )
        is_single = rows == 1
        self._fetch(sorted(set(part[~is_single].tolist()) - self._offsets.keys()))
        listed = b"".join(
            os.pread(self._scratch.fileno(), own_rows * _PLACE.itemsize, self._offsets[own] + at * _PLACE.itemsize)
            for own, at, own_rows in zip(part[~is_single], start[~is_single], rows[~is_single], strict=True)
        )
        singles = np.rec.fromarrays([first[is_single], size[is_single]], _PLACE)
        records = np.concatenate([np.frombuffer(listed, _PLACE), singles])
        return records[np.lexsort([records["length"], records["place"]])]

    def _fetch(self, parts: Sequence[int]) -> None:
        lists = map_requests(lambda part: next(self._footers[part].read("places")), parts, self._footers[0].path)
        for part, places in zip(parts, lists, strict=True):
            self._offsets[part] = self._scratch.tell()
            self._scratch.write(np.rec.fromarrays([column.to_numpy() for column in places.columns], _PLACE).tobytes())
        self._scratch.flush()


class SplitOrder:
    """Knows the order of a split's records by its blocks.

    Args:
        blocks: With the number of their `part`, and the number that their first record has in it as `start`.
    """

    def __init__(self, blocks: pa.Table, places: PlaceLists) -> None:
        self._blocks = blocks.sort_by([("first", "ascending"), ("checksum", "ascending")]).combine_chunks()
        self._places = places
        self._first, self._last = self._blocks["first"].to_numpy(), self._blocks["last"].to_numpy()
        self._reach = np.maximum.accumulate(self._last)
        by_last = np.argsort(self._last)
        self._sorted_last = self._last[by_last]
        weights = {name: self._blocks[name].to_numpy() for name in ("rows", "bytes")}
        # At any place, the blocks that have begun hold at least as much as precedes it, and those that have ended less.
        self._begun = {name: starts_of(weight) for name, weight in weights.items()}
        self._ended = {name: starts_of(weight[by_last]) for name, weight in weights.items()}
        self.end = Border(2**64 - 1, 1, int(self._begun["rows"][-1]), int(self._begun["bytes"][-1]))

    def borders(self, options: WriteOptions) -> Iterator[Border]:
        """Yields the start of each shard, and then the end of the last. No shard is empty."""
        border, most_bytes = Border(0, 0, 0, 0), self._most_bytes(options)
        for shard in count():
            yield border
            if border.records == self.end.records:
                return
            if options.shard_records:
                border = self._after("rows", border.records + options.shard_records)
            elif options.shards:
                each, extra = divmod(self.end.records, min(options.shards, self.end.records))
                border = self._after("rows", border.records + each + (shard < extra))
            elif (full := self._after("bytes", border.bytes + most_bytes)).records > border.records:
                border = full
            else:  # A record above the size gets a shard to itself.
                border = self._after("rows", border.records + 1)

    def blocks_between(self, start: Border, stop: Border) -> pa.Table:
        """Returns the blocks that hold a shard's records, in the order of their first places."""
        return self._blocks.take(self._overlapping(start.place, stop.place if stop.skip else stop.place - 1))

    def _most_bytes(self, options: WriteOptions) -> int:
        most = max(1, (options.shard_size or DEFAULT_SHARD_BYTES) - _ENVELOPE_BYTES * (options.compression != "none"))
        # 300 MB becomes two shards of 150, and not one of 256 and one of 44.
        even = self.end.bytes // math.ceil(self.end.bytes / most)
        return min(most, even + int(self._blocks["largest"].to_numpy().max()))

    def _after(self, unit: str, amount: int) -> Border:
        """Returns the first record that does not fit into the split's first so many rows or bytes."""
        if amount >= self._begun[unit][-1]:
            return self.end
        low = self._first[self._begun[unit].searchsorted(amount, "right") - 1]
        high = self._sorted_last[self._ended[unit].searchsorted(amount, "right") - 1]
        near = self._places.of(self._blocks.take(self._overlapping(low, high)))
        ended = self._sorted_last.searchsorted(low)
        before = {
            "rows": self._ended["rows"][ended] + np.arange(len(near) + 1),
            "bytes": self._ended["bytes"][ended] + starts_of(near["length"]),
        }
        at = int(before[unit].searchsorted(amount, "right")) - 1
        place = near["place"][at]
        skip = at - near["place"].searchsorted(place)
        return Border(int(place), int(skip), int(before["rows"][at]), int(before["bytes"][at]))

    def _overlapping(self, low: int, high: int) -> Integers:
        start, stop = self._reach.searchsorted(np.uint64(low)), self._first.searchsorted(np.uint64(high), "right")
        return start + np.flatnonzero(self._last[start:stop] >= np.uint64(low))


def name_shards(template: str, counts: Mapping[str, int]) -> dict[str, list[str]]:
    """Returns the file names for so many shards in each split."""
    names = {
        split: [template.format(split=split, index=index, count=count) for index in range(count)]
        for split, count in counts.items()
    }
    if any(len(set(own)) < len(own) for own in names.values()):
        raise UsageError(f"--shard-name {template} gives several shards one name. Add {{index}}, or use --shards 1.")
    if len({name.casefold() for own in names.values() for name in own}) < sum(counts.values()):
        raise UsageError(f"--shard-name {template} gives shards of different splits one name. Add {{split}}.")
    return names
