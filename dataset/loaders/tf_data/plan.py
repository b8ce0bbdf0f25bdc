"""What one host is to read, and how."""

from dataclasses import dataclass

from shardwright.dataset.loaders.training_view import TrainingView
from shardwright.dataset.manifest import ShardInfo
from shardwright.dataset.reader import Dataset
from shardwright.formats.errors import UsageError


@dataclass(frozen=True)
class Stretch:
    """The records of one shard that a host reads: their numbers in the split, and how many the shard has before."""

    shard: ShardInfo
    numbers: range
    skip: int


@dataclass(frozen=True)
class Plan:
    """The arguments of `tf_dataset`, once they are checked and a view's defaults are applied. `seed` is the host's."""

    dataset: Dataset
    view: TrainingView | None
    stretches: list[Stretch]
    hosts: int
    seed: int
    shuffle: bool
    shuffle_buffer: int | None
    readers: int | None
    batch_size: int | None
    drop_remainder: bool
    pad: bool


def host_share(dataset: Dataset, host: int, hosts: int) -> list[Stretch]:
    """A run of records, not of shards, so that the shares are even however few or unequal the shards are."""
    if not 0 <= host < hosts:
        raise UsageError(f"host counts from 0, so with {hosts} hosts it must be 0 to {hosts - 1}, not {host}.")
    if hosts > len(dataset):
        raise UsageError(f"Split {dataset.split!r} has {len(dataset):,} records, too few for {hosts:,} hosts.")
    start, stop = (len(dataset) * edge // hosts for edge in (host, host + 1))
    stretches, first = [], 0
    for shard in dataset.shards:
        if numbers := range(max(start, first), min(stop, first + shard.records)):
            stretches.append(Stretch(shard, numbers, numbers.start - first))
        first += shard.records
    return stretches
