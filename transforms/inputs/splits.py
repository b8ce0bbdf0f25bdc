"""Decides each source's split. It follows from the source's group and the seed alone, so added data moves nothing."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.dataset.index_rows import read_rows
from shardwright.dataset.manifest import read_manifest, sha256_of
from shardwright.formats import storage
from shardwright.formats.columns import Integers, Positions, as_list
from shardwright.formats.errors import DataError, UsageError
from shardwright.formats.wording import counted, list_first_few
from shardwright.transforms.hashing import digest, hash64, hash_column, record_hash, shuffled
from shardwright.transforms.inputs.families import family_of
from shardwright.transforms.inputs.split_file import read_split_file
from shardwright.transforms.inputs.split_names import TRAIN as TRAIN
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Source

_USUAL_ORDER = {"train": 0, "val": 1, "valid": 1, "validation": 1, "test": 2}


class Member(NamedTuple):
    """What a source's split depends on: its name, and the split and the group that the input gives it."""

    name: str
    split: str | None = None
    group: str | None = None


class GivenSplit(NamedTuple):
    """The split that a source has before any is drawn. Unless it is final, `--splits` or a tie may yet change it."""

    split: str | None
    is_final: bool


class Splitter:
    """Gives the split of any source or row.

    A dataset that `--split-file` names has the last word. Next come a table that it names and the input's own splits.
    Whatever is in `train` by then is divided by `--splits`.

    Args:
        members: The sources, where they are known before they are read. They are gone through several times.
        found: All sources, also those that the build leaves out. A split file may name any of them by a path, a stem
            or an id. Without `members` it must name sources exactly.

    Attributes:
        required: The splits that the options ask for, none of which may stay empty.
        file_digest: Changes when the contents of `--split-file` do.
        uses_families: Whether names that show a `Family` keep sources together, as they do without `--group-by`.
    """

    def __init__(
        self, options: WriteOptions, members: Iterable[Member] = (), found: Iterable[Source[Any]] = ()
    ) -> None:
        self._shares, self._seed, self._pattern = options.splits or {}, options.seed, options.group_by
        self.notices: list[str] = []
        self.file_digest = ""
        self.uses_families = not options.group_by
        self._kept: PublishedSplits | None = None
        self._kept_groups: dict[str, str] = {}
        self._given: dict[str, str] = {}
        has_members = any(True for _ in members)
        listed: Mapping[str, str] = {}
        if options.split_file and storage.is_folder(path := storage.absolute(options.split_file)):
            self._keep(path, members if has_members else None)
        elif options.split_file:
            listed = self._read(options.split_file, [source.name for source in found] if has_members else None)
            self.file_digest = sha256_of(storage.absolute(options.split_file))
        if has_members:
            self._place_groups(members, listed)
        else:
            self._given = self._by_group(Member(name, split) for name, split in listed.items())
        self.required = {*self._shares, *self._given.values()} - ({TRAIN} - self._shares.keys())

    def of_source(self, source: Member) -> str:
        split, is_final = self.given(source)
        if split and is_final:
            return split
        family = family_of(source.name) if self._shares and self.uses_families and not source.group else None
        return self.draw(family.name if family else self._group(source))

    def given(self, source: Member, row_hash: int | None = None) -> GivenSplit:
        group = self._group(source)
        if self._kept and (kept := self._kept.of_name(source.name, row_hash) or self._kept_groups.get(group)):
            return GivenSplit(kept, is_final=True)
        split = self._given.get(group) or source.split
        return GivenSplit(split, is_final=split is not None and not (self._shares and split == TRAIN))

    def draw(self, group: str) -> str:
        return draw_split(group, self._shares, self._seed) if self._shares else TRAIN

    def divides_into(self, split: str) -> bool:
        return split in self._shares

    def group_of(self, source: Member) -> str | None:
        """Returns the group that `--group-by` or the input puts a source in, if either does."""
        return self._group(source) if self._pattern or source.group else None

    def of_rows(self, names: pa.Array, row_hashes: pa.Array, own_splits: pa.Array) -> pa.Array:
        """Does the same for a column of rows at once. They are drawn by a quicker hash than other sources are."""
        splits = own_splits.fill_null(TRAIN)
        if not (self._shares or self._given or self._kept):
            return splits
        hashes = _identities(names, row_hashes)
        groups = [self._group(Member(name)) for name in as_list(names)] if self._pattern or self._given else []
        if self._given:
            splits = pc.coalesce(pa.array(map(self._given.get, groups), pa.string()), splits)
        if self._shares:
            drawn = self._draw(hash_column(pa.array(groups)) if self._pattern else hashes)
            splits = pc.if_else(pc.equal(splits, TRAIN), drawn, splits)
        if self._kept_groups:
            splits = pc.coalesce(pa.array(map(self._kept_groups.get, groups), pa.string()), splits)
        if self._kept:
            splits = pc.coalesce(self._kept.of_rows(names, row_hashes), splits)
        return splits

    def _draw(self, hashes: Integers) -> pa.Array:
        ends = np.cumsum(list(self._shares.values()))
        points = shuffled(hashes, self._seed, "split") / 2**64 * ends[-1]
        return pa.array(list(self._shares)).take(ends[:-1].searchsorted(points, "right"))

    def _read(self, path: str, names: Sequence[str] | None) -> Mapping[str, str]:
        table = read_split_file(path, names)
        if names and not table.splits:
            raise UsageError(f"{path} names none of the sources. Name each by its path under INPUT, as in {names[0]}.")
        if unmatched := table.unmatched:
            self.notices.append(
                f"No source fits {counted(len(unmatched), 'row')} of the split file: {list_first_few(unmatched)}"
            )
        return table.splits

    def _keep(self, dataset: str, members: Iterable[Member] | None) -> None:
        self._kept = kept = PublishedSplits(dataset)
        self.file_digest = kept.digest
        if members is not None:
            known = [source._replace(split=split) for source in members if (split := kept.of_name(source.name))]
            if not known:
                raise UsageError(
                    f"The dataset {dataset} has none of the sources, such as {next(iter(members)).name}. "
                    "Give --split-file a dataset that was built from this INPUT."
                )
            self._kept_groups = self._by_group(known)
        elif pattern := self._pattern:
            self._kept_groups = self._by_group(row for row in kept.members() if re.search(pattern, row.name))

    def _place_groups(self, members: Iterable[Member], listed: Mapping[str, str]) -> None:
        """Puts each group where the split file or the input has any of its sources."""
        has_groups = has_splits = False
        for source in members:
            has_groups |= bool(source.group)
            has_splits |= bool(source.split)
        if listed or self._pattern or has_groups:
            placed = (source._replace(split=listed.get(source.name, source.split)) for source in members)
            self._given = self._by_group(source for source in placed if source.split)
        if not (self._given or has_splits):
            return
        left = (source.name for source in members if not source.split and self._group(source) not in self._given)
        if first := list(islice(left, 4)):
            count = len(first) + sum(1 for _ in left)
            self.notices.append(f"Sources in no split count as {TRAIN} ({count:,}): {list_first_few(first)}")

    def _by_group(self, placed: Iterable[Member]) -> dict[str, str]:
        firsts: dict[str, Member] = {}
        for source in placed:
            first = firsts.setdefault(group := self._group(source), source)
            if first.split != source.split:
                raise UsageError(
                    f"{first.name} is in {first.split} and {source.name} is in {source.split}, but both belong to the "
                    f"group {group!r}, which would leak. Move one of them, or change --group-by."
                )
        return {group: str(first.split) for group, first in firsts.items()}

    def _group(self, source: Member) -> str:
        if not self._pattern:
            return source.group or source.name
        match = re.search(self._pattern, source.name)
        group = match[1 if match.re.groups else 0] if match else None
        if not group:
            raise UsageError(
                f"--group-by {self._pattern} does not match the source {source.name}. It must match every source."
            )
        return group


class PublishedSplits:
    """The split of each source of a dataset, held by its hash so that a table's rows take little memory."""

    def __init__(self, dataset: str) -> None:
        splits = read_manifest(dataset).splits
        self._indexes = {name: storage.join(dataset, split.index.path) for name, split in splits.items()}
        self.digest = digest([(name, split.index.sha256) for name, split in splits.items()])
        by_split = [np.unique(np.concatenate(list(self._hashes(index)))) for index in self._indexes.values()]
        hashes, first, counts = np.unique(np.concatenate(by_split), return_index=True, return_counts=True)
        numbers = np.arange(len(by_split), dtype=np.int16).repeat(list(map(len, by_split)))[first]
        # Equal rows that the input itself put in two splits stay where it puts them.
        self._positions, self._split_numbers = Positions(hashes[counts == 1]), np.append(numbers[counts == 1], -1)

    def of_rows(self, names: pa.Array, row_hashes: pa.Array) -> pa.Array:
        """Returns null for a source that the dataset lacks. An older dataset knows even rows only by their names."""
        return pc.coalesce(self._of_hashes(_identities(names, row_hashes)), self._of_hashes(hash_column(names)))

    def _of_hashes(self, hashes: Integers) -> pa.Array:
        numbers = self._split_numbers[self._positions.of(hashes)]
        return pa.array(list(self._indexes)).take(pa.array(numbers, mask=numbers < 0))

    def of_name(self, name: str, row_hash: int | None = None) -> str | None:
        numbers = self._split_numbers[self._positions.of(np.array([row_hash or 0, record_hash(name)], np.uint64))]
        return next((list(self._indexes)[number] for number in numbers if number >= 0), None)

    def members(self) -> Iterator[Member]:
        for split, index in self._indexes.items():
            for rows in read_rows(index, ["source"]):
                yield from (Member(name, split) for name in rows["source"].unique().to_pylist())

    @staticmethod
    def _hashes(index: str) -> Iterator[Integers]:
        return (np.unique(identities_in(rows)) for rows in read_rows(index, ["source", "row_hash"]))


def identities_in(rows: pa.Table) -> Integers:
    """Returns a hash for the source of each row of an index, which stays the same from build to build."""
    return _identities(rows["source"].combine_chunks(), rows["row_hash"].combine_chunks())


def _identities(names: pa.Array, row_hashes: pa.Array) -> Integers:
    hashes: Integers = (pc.coalesce(row_hashes, hash_column(names)) if row_hashes.null_count else row_hashes).to_numpy()
    return hashes


def draw_split(group: str, shares: Mapping[str, float], seed: int) -> str:
    point = hash64(f"split:{seed}:{group}") / 2**64 * sum(shares.values())
    for name, share in shares.items():
        point -= share
        if point < 0:
            return name
    return list(shares)[-1]


def in_usual_order(names: Collection[str]) -> Sequence[str]:
    return sorted(names, key=lambda name: (_USUAL_ORDER.get(name, 3), name))


def require_filled(required: Collection[str], filled: Collection[str], cause: str) -> None:
    if empty := [name for name in in_usual_order(required) if name not in filled]:
        raise DataError(
            f"The split {empty[0]} would be empty: {cause}. "
            "Choose its sources with --split-file, or try another --seed or a larger share."
        )
