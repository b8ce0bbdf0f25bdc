"""What one host is to read, and how."""

from dataclasses import dataclass

from shardwright.dataset.loaders.training_view import TrainingView
from shardwright.dataset.reader import Dataset
from shardwright.formats import storage
from shardwright.formats.errors import UsageError


@dataclass(frozen=True)
class Stretch:
    """The records of one shard that a host reads."""

    path: str
    skip: int
    count: int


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
    stretches = []
    for shard in dataset.shards:
        if (count := min(stop, shard.records) - max(start, 0)) > 0:
            stretches.append(Stretch(storage.join(dataset.path, shard.path), max(start, 0), count))
        start, stop = start - shard.records, stop - shard.records
    return stretches
