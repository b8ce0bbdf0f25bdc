"""The table of a build's sources. It is held in Arrow columns, as a Python object for each would not scale."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

import cloudpickle
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.formats.columns import Integers, table_of, with_columns
from shardwright.transforms.engine.identity import DESCRIPTION_BITS, describe_source
from shardwright.transforms.engine.state.stored import Held, Stored
from shardwright.transforms.engine.tasks import Decode
from shardwright.transforms.hashing import digest, hash_column
from shardwright.transforms.inputs.selection import natural_order
from shardwright.transforms.inputs.splits import TRAIN, Member, Splitter
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Source

_LISTED = pa.schema(
    {
        "natural_order": pa.large_binary(),
        "name": pa.string(),
        "split": pa.string(),  # the input's own at first, and the final one once it is assigned
        "group": pa.string(),
        "has_rows": pa.bool_(),
        "key": pa.string(),  # this and the next two are null unless it is a `TableRow`
        "where": pa.string(),
        "row_hash": pa.uint64(),
        "description": pa.uint64(),
        "source_id": pa.uint64(),
        "cost_s": pa.float32(),
        "divisible": pa.bool_(),
        "pickle_offset": pa.int64(),
        "pickle_length": pa.int32(),
    }
)
NO_SOURCES = _LISTED.empty_table()

_AT_ONCE = 2048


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
        listed = (_as_row(source, root, pickles) for source in sources)
        rows = pa.concat_tables(iter(lambda: table_of(islice(listed, _AT_ONCE), _LISTED) or None, None))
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
        """Settles each source's `split` and `label`. A file of rows keeps the split that its rows start from."""
        rows = self.rows.combine_chunks()
        splits, is_row = rows["split"].combine_chunks().fill_null(TRAIN), rows["key"].combine_chunks().is_valid()
        if is_row.true_count:
            drawn = splitter.of_rows(rows["name"].combine_chunks(), rows["row_hash"].combine_chunks(), splits)
            splits = pc.if_else(pc.and_not(is_row, rows["has_rows"].combine_chunks()), drawn, splits)
        is_named = pc.invert(pc.or_(is_row, rows["has_rows"].combine_chunks()))
        splits = pc.replace_with_mask(splits, is_named, pa.array(map(splitter.of_source, self), pa.string()))
        layout = digest(options.seed, options.shuffle, options.splits, options.group_by, splitter.file_digest)
        texts = [rows["name"], rows["key"], rows["row_hash"], splits, None if options.shuffle else rows["number"]]
        texts = [text.cast(pa.string()) for text in texts if text is not None]
        labels = pc.binary_join_element_wise(layout, *texts, "\0", null_handling="replace")
        hashes = np.concatenate([hash_column(labels[at : at + _AT_ONCE]) for at in range(0, len(rows), _AT_ONCE)])
        self.rows = with_columns(rows, split=splits, label=hashes)

    def pickle_of(self, number: int) -> bytes:
        offset, length = (self.rows[column][number].as_py() for column in ("pickle_offset", "pickle_length"))
        return os.pread(self.pickles.fileno(), length, offset)

    def task_for(self, numbers: Integers, keep: Callable[[pa.Table], Stored[pa.Table] | Held[pa.Table]]) -> Decode:
        """Returns the task that decodes some sources. `keep` stores their rows, with their pickles, for it."""
        rows = self.rows.take(numbers)
        ranges = zip(rows["pickle_length"].to_pylist(), rows["pickle_offset"].to_pylist(), strict=True)
        pickles = pa.array([os.pread(self.pickles.fileno(), *each) for each in ranges], pa.large_binary())
        cost_s, is_divisible = pc.sum(rows["cost_s"]).as_py(), rows["divisible"][0].as_py()
        return Decode(f"decode{numbers[0]}", cost_s, keep(with_columns(rows, pickle=pickles)), is_divisible)


def _as_row(source: Source[Any], root: str, pickles: IO[bytes]) -> tuple[Any, ...]:
    offset, length = pickles.tell(), pickles.write(cloudpickle.dumps(source))
    row = (source.row.key, source.row.where, source.row.row_hash) if source.row else (None, None, None)
    named = natural_order(source), source.name, source.split, source.group, source.has_rows
    return *named, *row, *describe_source(source, root), source.cost_s, source.divisible, offset, length


def _count_earlier_repeats(values: Integers) -> Integers:
    order = np.argsort(values, kind="stable")
    repeats = np.empty(len(values), np.uint64)
    repeats[order] = np.arange(len(values)) - values[order].searchsorted(values[order])
    return repeats
