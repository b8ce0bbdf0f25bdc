"""Holds a build's sources in an Arrow table, with their splits and the ids that finished work is filed under.

A Python object for each source would not scale.
"""

import io
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from itertools import islice
from operator import attrgetter
from typing import IO, Any

import cloudpickle
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from shardwright.formats.columns import Integers, starts_of, with_columns
from shardwright.formats.names import as_text
from shardwright.formats.storage.store import size_in
from shardwright.transforms.engine.identity import DESCRIPTION_BITS, describe_source
from shardwright.transforms.hashing import digest, hash_column, record_hash
from shardwright.transforms.inputs.families import Family, family_of
from shardwright.transforms.inputs.selection import natural_order
from shardwright.transforms.inputs.splits import TRAIN, Member, Splitter
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Source

_LISTED = pa.schema(
    {
        "natural_order": pa.large_binary(),
        "name": pa.string(),
        "split": pa.string(),  # the input's own at first, and the final one once it is assigned
        "own_split": pa.string(),
        "group": pa.string(),
        "has_rows": pa.bool_(),
        "key": pa.string(),  # this and the next two are null unless it is a `TableRow`
        "where": pa.string(),
        "row_hash": pa.uint64(),
        "rule": pa.string(),  # this and the next are its `Family`, if it has one
        "family": pa.string(),
        "media": pa.list_(pa.uint64()),  # the hashes of their paths, with the main one first
        "media_bytes": pa.int64(),  # of the main one
        "labels": pa.list_(pa.int64()),
        "description": pa.uint64(),
        "source_id": pa.uint64(),
        "cost_s": pa.float32(),
        "divisible": pa.bool_(),
        "pickle_offset": pa.int64(),
        "pickle_length": pa.int32(),
    }
)
NO_SOURCES = _LISTED.empty_table()

FOR_GROUPING = ("own_split", "rule", "family", "media", "media_bytes")
"""The columns that no worker needs."""

_AT_ONCE = 2048
_SOURCES_AT_ONCE = 512


@dataclass
class SourceTable:
    """Holds a row for each source in natural order, where `number` is its position.

    The sources themselves wait, pickled, in a temporary file.
    """

    rows: pa.Table
    pickles: IO[bytes]

    @classmethod
    def of(cls, sources: Iterable[Source[Any]], root: str) -> "SourceTable":
        pickles = tempfile.TemporaryFile()  # noqa: SIM115 - It lives as long as the table.
        remaining, tables = iter(sources), []
        while batch := list(islice(remaining, _SOURCES_AT_ONCE)):
            tables.append(_as_rows(batch, root, pickles))
        rows = pa.concat_tables(tables)
        pickles.flush()
        rows = rows.drop_columns("natural_order").take(pc.sort_indices(rows["natural_order"]))
        # Two rows of a table can be equal in all that they hold, and still each needs an id of its own.
        repeats = _count_earlier_repeats(rows["description"].to_numpy())
        ids, kept = rows["source_id"].to_numpy(), np.uint64(DESCRIPTION_BITS)
        rows = with_columns(
            rows,
            number=np.arange(len(rows), dtype=np.int32),
            description=rows["description"].to_numpy() + repeats,
            source_id=ids & kept | (ids + repeats) & ~kept,
        )
        return cls(rows, pickles)

    def __iter__(self) -> Iterator[Member]:
        """Yields the sources that are neither rows nor files of rows."""
        for batch in self.rows.select([*Member._fields, "has_rows", "key"]).to_batches(_AT_ONCE):
            named = batch.filter(pc.and_not(batch["key"].is_null(), batch["has_rows"]))
            yield from map(Member, *(named[column].to_pylist() for column in Member._fields))

    def assign_splits(self, splitter: Splitter, options: WriteOptions) -> None:
        """Settles each source's `split`, and its `placement`: a hash of all that decides where its records go.

        A file of rows keeps the split that its rows start from.
        """
        rows = self.rows.combine_chunks()
        splits, is_row = rows["split"].combine_chunks().fill_null(TRAIN), rows["key"].combine_chunks().is_valid()
        if is_row.true_count:
            drawn = splitter.of_rows(rows["name"].combine_chunks(), rows["row_hash"].combine_chunks(), splits)
            splits = pc.if_else(pc.and_not(is_row, rows["has_rows"].combine_chunks()), drawn, splits)
        is_named = pc.invert(pc.or_(is_row, rows["has_rows"].combine_chunks()))
        splits = pc.replace_with_mask(splits, is_named, pa.array(map(splitter.of_source, self), pa.string()))
        self._set_splits(rows, splits, splitter, options)

    def regroup(
        self, moved: Mapping[int, str], left_out: Collection[int], splitter: Splitter, options: WriteOptions
    ) -> None:
        """Gives some sources other splits, and removes others. Both are given by their numbers, which then change."""
        if moved or left_out:
            numbers = np.arange(len(self.rows), dtype=np.int32)
            new = pa.array([moved[number] for number in sorted(moved)], pa.string())
            splits = pc.replace_with_mask(self.rows["split"].combine_chunks(), np.isin(numbers, list(moved)), new)
            stays = ~np.isin(numbers, list(left_out))
            rows = with_columns(self.rows.filter(stays), number=numbers[: stays.sum()])
            self._set_splits(rows, splits.filter(stays), splitter, options)

    def _set_splits(self, rows: pa.Table, splits: pa.Array, splitter: Splitter, options: WriteOptions) -> None:
        layout = digest(options.seed, options.shuffle, options.splits, options.group_by, splitter.file_digest)
        texts = [rows["name"], rows["key"], rows["row_hash"], splits, None if options.shuffle else rows["number"]]
        texts = [text.cast(pa.string()) for text in texts if text is not None]
        joined = pc.binary_join_element_wise(layout, *texts, "\0", null_handling="replace")
        hashes = np.concatenate([hash_column(joined[at : at + _AT_ONCE]) for at in range(0, len(rows), _AT_ONCE)])
        self.rows = with_columns(rows, split=splits, placement=hashes)

    @property
    def digest(self) -> str:
        """Changes with any source and with its split, once that is assigned."""
        groups = pc.binary_join_element_wise(self.rows["own_split"], self.rows["group"], "", null_handling="replace")
        columns = self.rows["source_id"].to_numpy(), self.rows["placement"].to_numpy(), hash_column(groups)
        return digest([xxhash.xxh3_128_hexdigest(column.data) for column in columns])

    def count_by_split(self) -> dict[str, int]:
        return {each["values"]: each["counts"] for each in self.rows["split"].value_counts().to_pylist()}

    def pickles_of(self, rows: pa.Table) -> list[bytes]:
        ranges = zip(rows["pickle_length"].to_pylist(), rows["pickle_offset"].to_pylist(), strict=True)
        return [os.pread(self.pickles.fileno(), length, offset) for length, offset in ranges]

    def load(self, numbers: Integers) -> Iterator[Source[Any]]:
        places = self.rows.select(["pickle_length", "pickle_offset"])
        for start in range(0, len(numbers), _AT_ONCE):
            yield from map(cloudpickle.loads, self.pickles_of(places.take(numbers[start : start + _AT_ONCE])))


class _SourcePickler(cloudpickle.Pickler):  # type: ignore[misc]  # cloudpickle has no types.
    """Pickles sources end to end. It saves time by asking once for each of our classes how to pickle it."""

    def __init__(self) -> None:
        self.written = io.BytesIO()
        super().__init__(self.written)

    def append(self, source: Source[Any]) -> int:
        """Returns the length of a pickle that can be loaded by itself."""
        offset = self.written.tell()
        self.dump(source)
        self.clear_memo()
        return self.written.tell() - offset

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type):
            return NotImplemented if _is_ours(value) else super().reducer_override(value)
        cls: type = type(value)
        if get_arguments := _argument_getter(cls):
            return cls, get_arguments(value)
        return super().reducer_override(value)


def _is_ours(cls: type) -> bool:
    return cls.__module__.startswith("shardwright.")


@cache
def _argument_getter(cls: type) -> Callable[[Any], tuple[Any, ...]] | None:
    """Returns a function that gives the arguments of one of our plain dataclasses, and None for any other class."""
    if not (_is_ours(cls) and is_dataclass(cls)) or hasattr(cls, "__post_init__"):
        return None
    names = [field.name for field in fields(cls)]
    positional = list(getattr(cls, "__match_args__", ()))
    return attrgetter(*names) if names == positional and len(names) > 1 else None


def _as_rows(sources: Sequence[Source[Any]], root: str, pickles: IO[bytes]) -> pa.Table:
    """Appends the sources to `pickles`, and returns their rows. Going a column at a time is quicker than by rows."""
    pickler = _SourcePickler()
    lengths = np.array([pickler.append(source) for source in sources])
    offsets = pickles.tell() + starts_of(lengths)[:-1]
    pickles.write(pickler.written.getvalue())
    descriptions, ids = zip(*[describe_source(source, root) for source in sources], strict=True)
    families = [_family(source, root) for source in sources]
    mains = [source.main_media for source in sources]
    rows = [source.row for source in sources]
    as_given = ("name", "split", "group", "has_rows", "labels", "cost_s", "divisible")
    columns = {name: list(map(attrgetter(name), sources)) for name in as_given}
    columns |= {name: [row and getattr(row, name) for row in rows] for name in ("key", "where", "row_hash")}
    derived = {
        "natural_order": list(map(natural_order, sources)),
        "own_split": columns["split"],
        "rule": [family and family.rule for family in families],
        "family": [family and family.name for family in families],
        "media": list(map(_media_hashes, sources, mains)),
        "media_bytes": [sum(map(size_in, main.values())) for main in mains],
        "description": descriptions,
        "source_id": ids,
        "pickle_offset": offsets,
        "pickle_length": lengths,
    }
    return pa.table(columns | derived, schema=_LISTED)


def _family(source: Source[Any], root: str) -> Family | None:
    """Returns a source's family. That of a row follows from the file that it names."""
    if source.has_rows:
        return None
    return family_of(as_text(source.media[0]).removeprefix(root) if source.row and source.media else source.name)


def _media_hashes(source: Source[Any], main: Mapping[str, str]) -> list[int]:
    paths = ["\0".join(main), *source.media[1:]] if main else []
    return [record_hash(as_text(path)) for path in paths]


def _count_earlier_repeats(values: Integers) -> Integers:
    order = np.argsort(values, kind="stable")
    repeats = np.empty(len(values), np.uint64)
    repeats[order] = np.arange(len(values)) - values[order].searchsorted(values[order])
    return repeats
