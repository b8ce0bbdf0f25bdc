"""Where one shard ends and the next begins, and what they are called."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shardwright.formats.errors import UsageError
from shardwright.transforms.options import DEFAULT_SHARD_BYTES, WriteOptions

_ENVELOPE_BYTES = 20  # GZIP's header and trailer, the larger of the two


@dataclass
class Extent:
    """A split's records, and their stored bytes in all and at most."""

    records: int = 0
    bytes: int = 0
    largest: int = 0


def cut(tables: Iterable[pa.Table], extent: Extent, options: WriteOptions) -> Iterator[tuple[int, pa.Table]]:
    """Slices a split's ordered rows, and gives each slice with the number of its shard. No shard is empty."""
    by_size = not (options.shards or options.shard_records)
    shard, held = 0, 0
    for table in tables:
        weights = table["length"].to_numpy() if by_size else np.ones(len(table), np.int64)
        ends = np.cumsum(weights)
        start = 0
        while start < len(table):
            before = int(ends[start] - weights[start])
            stop = int(np.searchsorted(ends, before + _capacity(shard, extent, options) - held, side="right"))
            if held and stop <= start:
                shard, held = shard + 1, 0
                continue
            stop = max(stop, start + 1)  # A record above the size gets a shard to itself.
            yield shard, table.slice(start, stop - start)
            held += int(ends[stop - 1]) - before
            start = stop


def _capacity(shard: int, extent: Extent, options: WriteOptions) -> int:
    if options.shard_records:
        return options.shard_records
    if options.shards:
        each, extra = divmod(extent.records, min(options.shards, extent.records))
        return each + (shard < extra)
    most = max(1, (options.shard_size or DEFAULT_SHARD_BYTES) - _ENVELOPE_BYTES * (options.compression != "none"))
    # 300 MB becomes two shards of 150, and not one of 256 and one of 44.
    return min(most, extent.bytes // math.ceil(extent.bytes / most) + extent.largest)


def name_shards(template: str, counts: Mapping[str, int]) -> dict[str, list[str]]:
    """The file names for so many shards in each split."""
    names = {
        split: [template.format(split=split, index=index, count=count) for index in range(count)]
        for split, count in counts.items()
    }
    if any(len(set(own)) < len(own) for own in names.values()):
        raise UsageError(f"--shard-name {template} gives several shards one name. Add {{index}}, or use --shards 1.")
    if len({name.casefold() for own in names.values() for name in own}) < sum(counts.values()):
        raise UsageError(f"--shard-name {template} gives shards of different splits one name. Add {{split}}.")
    return names
