"""Keeps sources that belong together in one split: a family by its names, rows that name one file, and equal files.

Each source has been given a split on its own by now. Those that are tied to others follow the one that the input has
placed, or else the first. A split that the input or a split file gives is never changed.
"""

import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, starmap
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from shardwright.formats import BadInput, storage
from shardwright.formats.columns import Integers, Positions, as_tuples, with_columns
from shardwright.formats.names import is_stray
from shardwright.formats.storage.store import FOLDER_STAMP
from shardwright.formats.threads import map_ordered, usable_cores
from shardwright.transforms.engine.source_table import SourceTable
from shardwright.transforms.hashing import hash_column
from shardwright.transforms.inputs.splits import Member, Splitter, in_usual_order
from shardwright.transforms.recipe import DUPLICATE, Reject

_END_BYTES = 4096  # Different pictures may begin alike, but seldom end so.
_READ_BYTES = 1 << 20
_AT_ONCE = 512


@dataclass
class Grouping:
    """Says, by the numbers of the sources, which go to another split than they drew and which are left out.

    Attributes:
        ties: What holds sources together, apart from `--group-by` and the input's own groups.
    """

    moved: dict[int, str] = field(default_factory=dict)
    left_out: dict[int, Reject] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    ties: Sequence["_Ties"] = ()

    def groups(self, rows: pa.Table, splitter: Splitter) -> Integers:
        """Returns a number for each source that stays, which it shares with all that it belongs together with."""
        return np.delete(_connect(len(rows), [*self.ties, _by_group(rows, splitter)]), list(self.left_out))


class _Tied(NamedTuple):
    """A source that is tied to others. All with one `cluster` are, and all with one `contents` have equal files."""

    cluster: int
    contents: int
    number: int
    name: str
    split: str
    own_split: str | None
    group: str | None
    row_hash: int | None
    family: str | None
    key: str | None

    def precedence(self) -> tuple[bool, str, int]:
        """The least leads. A copy tends to have the longer name, so adding one moves nothing. Rows keep their order."""
        return not self.family, self.family or "", 0 if self.key else len(self.name)


class _Ties(NamedTuple):
    """Holds pairs of a source's number and a key. Sources that share a key are tied."""

    numbers: Integers
    keys: Integers

    def firsts(self) -> Integers:
        return self.numbers[Positions(self.keys).of(self.keys)]

    def tied_sources(self) -> int:
        """Returns how many sources are tied to another."""
        firsts = self.firsts()
        follows = firsts != self.numbers
        return len(np.union1d(firsts[follows], self.numbers[follows]))


def group_sources(sources: SourceTable, splitter: Splitter) -> Grouping:
    """Takes sources whose splits are assigned. With only one split there is nothing to keep apart."""
    rows, grouping = sources.rows, Grouping()
    if len({*sources.count_by_split(), *splitter.required}) < 2:
        return grouping
    contents = _identify_media(sources)
    ties = _find_ties(rows, contents, with_families=splitter.uses_families)
    grouping.ties = list(ties.values())
    if applied := [f"{rule} ({count:,} sources)" for rule, own in ties.items() if (count := own.tied_sources())]:
        grouping.notices.append(f"Kept together in a split: {', '.join(applied)}.")
        ties["groups"] = _by_group(rows, splitter)
    clusters = _connect(len(rows), list(ties.values()))
    families = rows["family"] if splitter.uses_families else pa.nulls(len(rows), pa.string())
    is_tied = (np.bincount(clusters)[clusters] > 1) | families.is_valid().to_numpy(zero_copy_only=False)
    tied = with_columns(rows, cluster=clusters, contents=contents, family=families).select(_Tied._fields)
    divided = []
    in_order = starmap(_Tied, as_tuples(tied.filter(is_tied).sort_by("cluster")))
    for _, own in groupby(in_order, lambda source: source.cluster):
        cluster = list(_follow_leader(list(own), splitter, grouping.moved))
        grouping.left_out |= _copies_to_leave_out(cluster)
        by_split = {source.split: source for source in cluster if source.number not in grouping.left_out}
        if len(by_split) > 1:
            divided.append(list(by_split.values()))
    if divided:
        first, other = divided[0][:2]
        grouping.notices.append(
            f"The splits that were given divide sources that belong together, and stay as given ({len(divided):,} "
            f"in all): {first.name} is in {first.split}, and {other.name} in {other.split}."
        )
    return grouping


def _find_ties(rows: pa.Table, contents: Integers, *, with_families: bool) -> dict[str, _Ties]:
    """Returns the ties of each rule, under its name in the summary."""
    media = rows["media"].combine_chunks()
    by_file = _Ties(pc.list_parent_indices(media).to_numpy(), media.flatten().to_numpy())
    # Of the sources that name one file, the first stands for all.
    mains = _main_media(rows)
    firsts = np.flatnonzero((mains != 0) & (Positions(mains).of(mains) == np.arange(len(rows))))
    ties = {"equal files": _Ties(firsts, contents[firsts]), "rows that name one file": by_file}
    for rule in sorted(pc.unique(rows["rule"]).drop_null().to_pylist()) if with_families else ():
        ties[rule] = _by_text(pc.if_else(pc.equal(rows["rule"], rule), rows["family"], None).combine_chunks())
    return ties


def _by_group(rows: pa.Table, splitter: Splitter) -> _Ties:
    named = as_tuples(rows.select(["name", "group", "has_rows"]))
    groups = (None if has_rows else splitter.group_of(Member(name, None, group)) for name, group, has_rows in named)
    return _by_text(pa.array(groups, pa.string()))


def _by_text(texts: pa.Array) -> _Ties:
    return _Ties(np.flatnonzero(texts.is_valid().to_numpy(zero_copy_only=False)), hash_column(texts.drop_null()))


def _connect(count: int, ties: Sequence[_Ties]) -> Integers:
    """Returns a number for each source, which it shares with all that it is tied to, directly or through others."""
    numbers, firsts = np.concatenate([own.numbers for own in ties]), np.concatenate([own.firsts() for own in ties])
    if (numbers == firsts).all():
        return np.arange(count)
    from scipy.sparse import coo_array, csgraph

    graph = coo_array((np.ones(len(numbers), bool), (numbers, firsts)), shape=(count, count))
    clusters: Integers = csgraph.connected_components(graph, directed=False)[1]
    return clusters


def _follow_leader(cluster: Sequence[_Tied], splitter: Splitter, moved: dict[int, str]) -> Iterator[_Tied]:
    """Yields the sources with their final splits, and notes in `moved` those that have changed."""
    given = [splitter.given(Member(each.name, each.own_split, each.group), each.row_hash) for each in cluster]
    placed = next((own.split for own in given if own.is_final), None)
    free = [source for source, own in zip(cluster, given, strict=True) if not own.is_final]
    leader = min(free, key=_Tied.precedence, default=cluster[0])
    drawn = splitter.draw(leader.family) if leader.family else leader.split
    for source, own in zip(cluster, given, strict=True):
        split = source.split
        if not own.is_final:  # One that the input has in train can only go where `--splits` could have put it.
            split = placed if placed and (own.split is None or splitter.divides_into(placed)) else drawn
        if split != source.split:
            moved[source.number] = split
        yield source._replace(split=split)


def _copies_to_leave_out(cluster: Sequence[_Tied]) -> dict[int, Reject]:
    """Of equal files in several splits, only those in the last stay: test comes after val, and val after train."""
    order = in_usual_order({source.split for source in cluster})
    last: dict[int, _Tied] = {}
    for source in sorted(cluster, key=lambda source: -order.index(source.split)):
        last.setdefault(source.contents, source)
    return {
        source.number: Reject(
            source.name,
            DUPLICATE,
            f"its file equals that of {kept.name} in {kept.split}, so it is left out of {source.split}",
        )
        for source in cluster
        if source.contents and (kept := last[source.contents]).split != source.split
    }


def _main_media(rows: pa.Table) -> Integers:
    """Returns the first of each source's `media`, and 0 for a source that has none."""
    media = rows["media"].combine_chunks()
    edges = media.offsets.to_numpy()
    return np.where(np.diff(edges) > 0, np.append(media.values.to_numpy(), np.uint64(0))[edges[:-1]], np.uint64(0))


def _identify_media(sources: SourceTable) -> Integers:
    """Returns a number for each source that is the same where their main files are equal, and 0 where it has none.

    Only files of equal size are opened, and only those that also end alike are read whole.
    """
    mains = _main_media(sources.rows)
    firsts = Positions(mains).of(mains)
    alike = np.flatnonzero((mains != 0) & (firsts == np.arange(len(mains))))
    keys = sources.rows["media_bytes"].to_numpy()[alike]
    for is_whole in (False, True):
        _, places, counts = np.unique(keys, return_inverse=True, return_counts=True)
        alike = alike[counts[places] > 1]
        batches = (alike[start : start + _AT_ONCE] for start in range(0, len(alike), _AT_ONCE))
        digests = map_ordered(partial(_digest_sources, sources, is_whole), batches, usable_cores())
        keys = np.concatenate([np.empty(0, np.uint64), *digests])
    contents = mains.copy()
    contents[alike] = keys
    return contents[firsts]


def _digest_sources(sources: SourceTable, is_whole: bool, numbers: Integers) -> Integers:
    pickles = sources.pickles_of(sources.rows.select(["pickle_length", "pickle_offset"]).take(numbers))
    return np.array([_digest(pickle.loads(each).main_media, is_whole) for each in pickles], np.uint64)


def _digest(stamps: Mapping[str, str], is_whole: bool) -> int:
    """Hashes the contents of some files and folders, whatever they are called. A bucket's stamps stand for those."""
    hashed = xxhash.xxh3_64()
    for path, stamp in stamps.items():
        files = {path: stamp}
        if stamp.startswith(FOLDER_STAMP):
            listed = sorted((file.name, file.stamp) for file in storage.files(path) if not is_stray(file.name))
            files = {storage.join(path, name): own for name, own in (listed if is_whole else listed[-1:])}
        for file, own in files.items():
            for chunk in [own.encode()] if _is_object(file) else _read(file, is_whole):
                hashed.update(chunk)
    return hashed.intdigest()


def _is_object(path: str) -> bool:
    return storage.is_remote(path) and not storage.is_in_archive(path)


def _read_in_archive(path: str, is_whole: bool) -> Iterator[bytes]:
    """An archive's checksums have only 32 bits, so files that share one are still compared."""
    if not is_whole:
        yield storage.checksum(path).encode()
        return
    with storage.open(path) as file:
        yield from iter(partial(file.read, _READ_BYTES), b"")


def _read(path: str, is_whole: bool) -> Iterator[bytes]:
    try:
        if storage.is_in_archive(path):
            yield from _read_in_archive(path, is_whole)
            return
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            yield b"%d:" % size
            for start in range(0 if is_whole else max(0, size - _END_BYTES), size, _READ_BYTES):
                yield os.pread(file.fileno(), min(_READ_BYTES, size - start), start)
    except (OSError, BadInput):  # It equals no other file, and is rejected when its turn comes.
        yield os.fsencode(path)
