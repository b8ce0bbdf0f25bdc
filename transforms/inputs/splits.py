"""Which split each source goes to. It depends on the source's group and the seed alone, so added data moves nothing."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwright.formats.errors import DataError, UsageError
from shardwright.transforms.hashing import hash64, record_hashes, shuffled
from shardwright.transforms.inputs.split_file import read_row_splits, read_split_file
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Source

_TRAIN = "train"
_USUAL_ORDER = {"train": 0, "val": 1, "valid": 1, "validation": 1, "test": 2}


@dataclass(frozen=True)
class Assignment:
    """The split of each source, and the names of all splits in the order that people list them."""

    by_source: Mapping[str, str]
    names: Sequence[str]
    notices: Sequence[str]


def assign_splits(sources: Sequence[Source[Any]], all_names: Collection[str], options: WriteOptions) -> Assignment:
    """`all_names` also has the sources that the build leaves out, which a split file may name as well."""
    groups = {source.name: _group(source, options.group_by) for source in sources}
    given = {source.name: source.split for source in sources if source.split}
    notices = []
    if options.split_file:
        table = read_split_file(options.split_file, all_names)
        if not table.splits:
            raise UsageError(f"{options.split_file} names none of the sources, such as {sources[0].name}.")
        given |= {name: split for name, split in table.splits.items() if name in groups}
        if table.unmatched:
            notices.append(f"{len(table.unmatched):,} rows of the split file name no source: {table.unmatched[0]}, ...")

    first_given: dict[str, str] = {}
    for name, split in given.items():
        other = first_given.setdefault(groups[name], name)
        if given[other] != split:
            raise UsageError(
                f"{other} is in {given[other]} and {name} is in {split}, but both belong to the group "
                f"{groups[name]!r}, which would leak. Move one of them, or change --group-by."
            )
    if given and (left := sum(group not in first_given for group in groups.values())):
        notices.append(f"{left:,} sources have no split of their own, and count as {_TRAIN}.")

    by_source = {}
    for name, group in groups.items():
        split = given[first_given[group]] if group in first_given else _TRAIN
        by_source[name] = (
            draw_split(group, options.splits, options.seed) if options.splits and split == _TRAIN else split
        )
    used = set(by_source.values())
    if empty := [name for name in options.splits or () if name not in used]:
        raise empty_split(empty[0], f"none of the {len(set(groups.values())):,} sources or groups falls into it")
    return Assignment(by_source, _in_order(used), notices)


@dataclass(frozen=True)
class RowSplits:
    """The same for rows, which are known only once they are built.

    Attributes:
        listed: The split file's splits, by group.
        required: The splits that were asked for. `names` has those that rows may end up in.
    """

    names: Sequence[str]
    required: set[str]
    listed: Mapping[str, str]
    options: WriteOptions

    @classmethod
    def of(cls, files: Sequence[Source[Any]], options: WriteOptions) -> tuple[Self, Assignment]:
        listed: dict[str, str] = {}
        for name, split in read_row_splits(options.split_file).items() if options.split_file else ():
            if listed.setdefault(group := _group_of(name, options.group_by), split) != split:
                raise UsageError(f"{options.split_file} puts the group {group!r} in two splits, which would leak.")
        by_file = {file.name: file.split or _TRAIN for file in files}
        required = {*(options.splits or ()), *listed.values(), *by_file.values()} - {_TRAIN}
        names = _in_order({*required, _TRAIN})
        required |= {_TRAIN} & set(options.splits or ())
        return cls(names, required, listed, options), Assignment(by_file, names, ())

    def assign(self, of_file: NDArray[Any], sources: pa.ChunkedArray, hashes: NDArray[np.uint64]) -> NDArray[Any]:
        """Each row's split as its place in `names`, given that of its file."""
        options, splits = self.options, of_file
        if options.group_by or self.listed:
            groups = [_group_of(name, options.group_by) for name in sources.to_pylist()]
            hashes = record_hashes(map(str.encode, groups)) if options.group_by else hashes
            listed = np.array([self.names.index(self.listed[each]) if each in self.listed else -1 for each in groups])
            splits = np.where(listed < 0, splits, listed)
        if options.splits:
            ends = np.cumsum(list(options.splits.values()))
            places = shuffled(hashes, options.seed, "split") / 2**64 * ends[-1]
            drawn = np.array([self.names.index(name) for name in options.splits])[
                ends[:-1].searchsorted(places, "right")
            ]
            splits = np.where(splits == self.names.index(_TRAIN), drawn, splits)
        return splits


def _in_order(names: Collection[str]) -> list[str]:
    return sorted(names, key=lambda name: (_USUAL_ORDER.get(name, 3), name))


def empty_split(name: str, cause: str) -> DataError:
    return DataError(
        f"The split {name} would be empty: {cause}. "
        "Choose its sources with --split-file, or try another --seed or a larger share."
    )


def _group(source: Source[Any], pattern: str | None) -> str:
    return _group_of(source.name, pattern) if pattern else source.group or source.name


def _group_of(name: str, pattern: str | None) -> str:
    if not pattern:
        return name
    match = re.search(pattern, name)
    group = match[1 if match.re.groups else 0] if match else None
    if not group:
        raise UsageError(f"--group-by {pattern} does not match the source {name}. It must match every source.")
    return group


def draw_split(group: str, shares: Mapping[str, float], seed: int) -> str:
    place = hash64(f"split:{seed}:{group}") / 2**64 * sum(shares.values())
    for name, share in shares.items():
        place -= share
        if place < 0:
            return name
    return list(shares)[-1]
