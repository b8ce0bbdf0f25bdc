"""Samples that are drawn from a pool of files, such that no file serves two splits."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from shardwright.transforms.inputs.drawn import Drawn
from shardwright.transforms.inputs.selection import select
from shardwright.transforms.inputs.splits import assign_splits
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Source

Spec = TypeVar("Spec")

_SPARES = 3


@dataclass(frozen=True)
class Pools(Generic[Spec]):
    """The files of each split in natural order, and each split's share of the samples."""

    by_split: Mapping[str, Sequence[Source[Spec]]]
    shares: Mapping[str, float]
    notices: Sequence[str]

    def samples(self, count: int) -> Iterator[tuple[int, str]]:
        """Each sample's number and split. The shares hold at every count, so a higher one moves no sample."""
        made: Counter[str] = Counter()
        for number in range(count):
            split = min(self.shares, key=lambda name: made[name] / self.shares[name])
            made[split] += 1
            yield number, split

    def draw(self, split: str, count: int, random: np.random.Generator) -> Drawn[Spec]:
        """Files for one sample, perhaps one several times, and then spares that differ from each other."""
        pool = self.by_split[split]
        spares = random.choice(len(pool), min(_SPARES, len(pool)), replace=False)
        places = (*random.integers(len(pool), size=count), *spares)
        return Drawn(count, tuple((pool[place].name, pool[place].spec) for place in places))


def divide_pool(found: Inventory[Spec], options: WriteOptions) -> Pools[Spec]:
    """Applies the options that choose sources and their splits to the files, since samples have no names to match."""
    taken = select(found, options)
    splits = assign_splits(taken.sources, [source.name for source in found.sources], options)
    by_split = defaultdict(list)
    for source in taken.sources:
        by_split[splits.by_source[source.name]].append(source)
    if options.splits and options.splits.keys() == by_split.keys():
        shares = {name: options.splits[name] for name in splits.names}
    else:  # The input has splits of its own, which --splits does not cover.
        shares = {name: len(by_split[name]) for name in splits.names}
    sizes = ", ".join(f"{name}: {len(by_split[name]):,}" for name in splits.names)
    summary = f"The samples are made from {len(taken.sources):,} file(s) ({sizes})."
    return Pools(by_split, shares, [*taken.notices, *splits.notices, summary])
