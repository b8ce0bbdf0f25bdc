"""Draws synthetic samples from a pool of files, such that no file serves two splits."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from shardwright.transforms.inputs.drawn import Drawn
from shardwright.transforms.inputs.selection import natural_order, select
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Reject, Source

Spec = TypeVar("Spec")

_SPARES = 3


@dataclass(frozen=True)
class Pools(Generic[Spec]):
    """The files of each split in natural order, and each split's share of the samples.

    `rejects` lists the files that are left out because a later split has an equal one.
    """

    by_split: Mapping[str, Sequence[Source[Spec]]]
    shares: Mapping[str, float]
    notices: Sequence[str]
    rejects: Sequence[Reject] = ()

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
    # This loads Arrow, which the child processes that make the samples do not need.
    from shardwright.transforms.engine.grouping import group_sources
    from shardwright.transforms.engine.source_table import SourceTable
    from shardwright.transforms.inputs.splits import Splitter, in_usual_order, require_filled

    taken = select(found, options)
    files = sorted(taken.sources, key=natural_order)
    table = SourceTable.of(files, root="")
    splitter = Splitter(options, table, found.sources)
    table.assign_splits(splitter, options)
    grouping = group_sources(table, splitter)
    by_split = defaultdict(list)
    for number, (file, split) in enumerate(zip(files, table.rows["split"].to_pylist(), strict=True)):
        if number not in grouping.left_out:
            by_split[grouping.moved.get(number, split)].append(file)
    require_filled(splitter.required, by_split, f"none of the {len(files):,} files falls into it")
    names = in_usual_order(by_split)
    if options.splits and options.splits.keys() == by_split.keys():
        shares = {name: options.splits[name] for name in names}
    else:  # The input has splits of its own, which --splits does not cover.
        shares = {name: len(by_split[name]) for name in names}
    sizes = ", ".join(f"{name}: {len(by_split[name]):,}" for name in names)
    notices = [*taken.notices, *splitter.notices, *grouping.notices, f"The samples are made from these files: {sizes}."]
    return Pools(by_split, shares, notices, list(grouping.left_out.values()))
