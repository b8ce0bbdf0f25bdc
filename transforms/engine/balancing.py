"""Corrects the splits that were drawn: gives each class its shares for `--stratify`, and fills a split that is empty.

Sources that belong together move together, as one group. Where a group lands then depends on all the others, so
here, unlike in a draw, published sources have to be held in place.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.formats.columns import Integers, as_tuples, starts_of
from shardwright.transforms.hashing import hash_column, shuffled
from shardwright.transforms.inputs.splits import TRAIN, Member, PublishedSplits, Splitter, in_usual_order
from shardwright.transforms.options import WriteOptions

Flags = NDArray[np.bool_]

_NO_SHARE = -1
_CLASSES_SHOWN = 10


class Balance:
    """Holds the split of each group of sources, as its place among the names in `--splits`.

    Args:
        rows: Those of a `SourceTable` whose sources have been grouped.
        groups: A number for each source, which it shares with those that it belongs together with.
    """

    def __init__(self, rows: pa.Table, groups: Integers, splitter: Splitter, options: WriteOptions) -> None:
        shares = options.splits or {}
        self._rows, self._names = rows, list(shares)
        self._shares = np.array(list(shares.values())) / sum(shares.values())
        _, self._firsts, self._group_of = np.unique(groups, return_index=True, return_inverse=True)
        self._drawn = self._places_of(rows["split"])
        self._splits = self._drawn[self._firsts]
        members = as_tuples(rows.select(["name", "own_split", "group", "row_hash"]))
        is_final = np.fromiter((splitter.given(Member(*each[:3]), each[3]).is_final for each in members), bool)
        self._is_free = ~self._any_in_group(is_final)
        # The shares are of what the input has in train, or in no split.
        self._is_shared = self._any_in_group(pc.equal(rows["own_split"].fill_null(TRAIN), TRAIN).to_numpy())
        self._lots = shuffled(hash_column(rows["name"].take(self._firsts)), options.seed, "balance")

    def hold(self, published: PublishedSplits, only_in: Sequence[str] | None = None) -> None:
        """Keeps the published groups where they are, or only those in some splits. The others stay as drawn."""
        before = self._places_of(published.of_rows(self._rows["name"], self._rows["row_hash"]))
        is_published = (before != _NO_SHARE) & self._is_free[self._group_of]
        is_held = is_published.copy()
        if only_in is not None:
            is_held &= np.isin(before, [self._names.index(name) for name in only_in])
        self._splits[self._group_of[is_held]] = before[is_held]
        self._is_free &= ~self._any_in_group(is_published)

    def stratify(self) -> None:
        """Deals out the free groups class by class. The rarest comes first, as a group may have several classes."""
        classes = sorted(self._groups_by_class(), key=len)
        is_open = self._is_free & ~self._reserve_for_train(classes)
        owed = np.zeros(len(self._names))  # What rounding has kept from each split so far.
        for groups in classes:
            groups = groups[self._is_shared[groups] & (self._splits[groups] != _NO_SHARE)]
            free, placed = groups[is_open[groups]], groups[~is_open[groups]]
            counts = _deal(len(free), np.bincount(self._splits[placed], minlength=len(owed)), self._shares, owed)
            # In this order, few groups leave the split that they drew.
            free = free[np.lexsort([self._lots[free], self._splits[free]])]
            self._splits[free] = np.arange(len(counts)).repeat(counts)
            is_open[free] = False

    def fill(self, *, keep_classes_in_train: bool) -> dict[str, str]:
        """Moves one group into each empty split, where another can spare it. Returns a source of each, by split.

        Train gives up its last group of a class only if there is no other, and never with `keep_classes_in_train`.
        """
        filled = {}
        for name in in_usual_order(self._names):
            counts = np.bincount(self._splits[self._splits != _NO_SHARE], minlength=len(self._names))
            if counts[place := self._names.index(name)]:
                continue
            is_last = self._is_last_in_train()
            spare = np.flatnonzero(self._is_free & (counts[self._splits] > 1) & ~(is_last & keep_classes_in_train))
            if len(spare):
                surplus = counts - self._shares * counts.sum()
                order = np.lexsort([self._lots[spare], -surplus[self._splits[spare]], is_last[spare]])
                self._splits[group := spare[order[0]]] = place
                filled[name] = self._rows["name"][self._firsts[group]].as_py()
        return filled

    def moved(self) -> dict[int, str]:
        """Returns, by their numbers, the sources that are no longer where they were drawn."""
        has_moved = (self._splits != self._drawn[self._firsts])[self._group_of]
        return {int(each): self._names[self._splits[self._group_of[each]]] for each in np.flatnonzero(has_moved)}

    def _reserve_for_train(self, classes: Sequence[Integers]) -> Flags:
        """Puts a group of each class in train, unless one is held there. Returns which groups those are."""
        is_reserved = np.zeros(len(self._splits), bool)
        for groups in classes if TRAIN in self._names else ():
            train, is_open = self._names.index(TRAIN), self._is_free[groups] & ~is_reserved[groups]
            if is_open.any() and not (self._splits[groups[~is_open]] == train).any():
                free = groups[is_open]
                chosen = free[np.lexsort([self._lots[free], self._splits[free] != train])[0]]
                self._splits[chosen], is_reserved[chosen] = train, True
        return is_reserved

    def _is_last_in_train(self) -> Flags:
        """Returns for each group whether train would lose a class with it."""
        is_last = np.zeros(len(self._splits), bool)
        for groups in self._groups_by_class() if TRAIN in self._names else ():
            in_train = groups[self._splits[groups] == self._names.index(TRAIN)]
            is_last[in_train] |= len(in_train) == 1
        return is_last

    def _groups_by_class(self) -> Iterator[Integers]:
        for sources in sources_by_class(self._rows["labels"]):
            yield np.unique(self._group_of[sources])

    def _places_of(self, splits: pa.Array) -> Integers:
        return np.array(pc.index_in(splits, pa.array(self._names)).fill_null(_NO_SHARE))

    def _any_in_group(self, holds: Flags) -> Flags:
        return np.bincount(self._group_of, holds) > 0


def _deal(free: int, placed: Integers, shares: NDArray[np.float64], owed: NDArray[np.float64]) -> Integers:
    """Returns how many of a class's free groups each split gets, and adds to `owed` what rounding keeps from it."""
    if not free:
        return np.zeros(len(shares), int)
    lacking = np.maximum(shares * (free + placed.sum()) - placed, 0)
    exact = lacking * free / lacking.sum()
    counts: Integers = np.floor(exact + 1e-9).astype(int)
    rest = exact - counts
    deserves_one = (counts + placed == 0) & (rest >= 0.5)
    counts[np.lexsort([-(owed + rest), ~deserves_one, rest < 1e-9])[: free - counts.sum()]] += 1
    owed += exact - counts
    return counts


def sources_by_class(labels: pa.ChunkedArray) -> list[Integers]:
    """Returns the numbers of the sources of each class, and then of those that have none."""
    labels = labels.combine_chunks()
    ids, numbers = labels.flatten().to_numpy(), pc.list_parent_indices(labels).to_numpy()
    edges = starts_of(np.unique(ids, return_counts=True)[1])[1:-1]
    by_class = np.split(numbers[np.argsort(ids, kind="stable")], edges)
    return [each for each in (*by_class, np.setdiff1d(np.arange(len(labels)), numbers)) if len(each)]


def classes_that_train_lacks(rows: pa.Table, classes: Mapping[str, int], is_stratified: bool) -> list[str]:
    """Returns a notice if some of these rows of a `SourceTable` have a class that none in train has."""
    in_train = rows["labels"].filter(pc.equal(rows["split"], TRAIN))
    lacking = {*pc.unique(pc.list_flatten(rows["labels"])).to_pylist()}
    lacking -= {*pc.unique(pc.list_flatten(in_train)).to_pylist()}
    names = [name for name, number in classes.items() if number in lacking]
    if not (names and len(in_train)):
        return []
    shown = ", ".join(names[:_CLASSES_SHOWN]) + (", ..." if names[_CLASSES_SHOWN:] else "")
    subject = f"the class {shown}" if len(names) == 1 else f"{len(names):,} classes ({shown})"
    advice = "" if is_stratified else " Where --splits draws the splits, --stratify prevents that."
    return [f"Train has no record of {subject}, which a model would never learn.{advice}"]
