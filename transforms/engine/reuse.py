"""Copies records that are still wanted from an earlier part or a published shard into new parts, decoding nothing."""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.dataset.index_rows import read_rows
from shardwright.formats import storage
from shardwright.formats.columns import Integers, Positions, in_batches, join_bytes, split_bytes, with_columns
from shardwright.formats.deflate import Compression, Envelope, inflate
from shardwright.formats.tfrecord import FRAMING_BYTES
from shardwright.transforms.engine.commit import SPOOLED, commit_part, label_records
from shardwright.transforms.engine.parts import Part, require_footer
from shardwright.transforms.engine.spool import SEGMENT_BYTES
from shardwright.transforms.engine.state import published
from shardwright.transforms.engine.state.run import Run
from shardwright.transforms.engine.state.stored import Damaged
from shardwright.transforms.engine.tasks import CopyPart, CopyShard, PublishedShard
from shardwright.transforms.inputs.splits import Splitter

_INDEX_COLUMNS = ("key", "source", "row_hash", "crc", "offset", "length", "skip", "size")
_RECORDS_PER_PART = 100_000
_READ_BYTES = 4 << 20


@dataclass(frozen=True)
class Copier:
    """Gives copied records the names, splits and places that they have in this run. `sources` are the plan's."""

    run: Run
    sources: pa.Table
    splitter: Splitter

    def copy_part(self, task: CopyPart) -> list[Part]:
        footer, numbers = require_footer(task.path), task.numbers.load()
        entry_of = Positions(footer.entries["source_id"].to_numpy())

        def numbered(rows: pa.Table) -> pa.Table:
            return _wanted(rows, numbers[entry_of.of(rows["source_id"].to_numpy())])

        def renamed(rows: pa.Table, *columns: str) -> pa.Table:
            own = {column: self.sources[column].take(rows["number"]) for column in columns}
            return with_columns(rows, **own).drop_columns("number")

        notes = (renamed(numbered(rows), "source_id") for rows in footer.read("notes"))
        entries = renamed(_wanted(footer.entries, numbers), "source_id", "label")
        return [self._commit(task.name, map(numbered, footer.read("records")), notes, entries)]

    def copy_shard(self, task: CopyShard) -> list[Part]:
        """Reads the shard through once. Its parts are passed on only if it had the checksum that its manifest gives."""
        shard, numbers, parts = task.shard, task.numbers.load(), list[Part]()
        try:
            with storage.open(storage.join(self.run.output, shard.info.path)) as file:
                reader = _ShardReader(file, self.run.options.compression)
                for rows in in_batches(_rows_of(shard), _RECORDS_PER_PART):
                    records = (_wanted(each, numbers[each["entry"].to_numpy()]) for each in reader.read(rows))
                    parts.append(self._commit(f"{task.name}.{len(parts)}", records))
                if reader.sha256() == shard.info.sha256:
                    return parts
        except _WrongBytes:
            pass
        published.note_damaged(self.run.folder, shard.info.path)
        raise Damaged(shard.info.path)

    def _commit(
        self, name: str, records: Iterable[pa.Table], notes: Iterable[pa.Table] = (), entries: pa.Table | None = None
    ) -> Part:
        with tempfile.TemporaryFile() as scratch:
            spooled = []
            for rows in filter(len, records):
                scratch.write(join_bytes(data := rows["data"].combine_chunks()))
                rows = with_columns(rows, length=pc.binary_length(data)).select([*SPOOLED.names, "number"])
                spooled.append(rows.take(np.arange(len(rows))))  # A copy lets go of the block that holds the data.
            scratch.flush()
            labelled = None
            if spooled:
                rows = pa.concat_tables(spooled)
                labelled = label_records(rows, self.sources.take(rows["number"]), self.splitter, self.run.options)
            return commit_part(self.run.scratch("copies", name), labelled, scratch.fileno(), notes, entries)


def _wanted(rows: pa.Table, numbers: Integers) -> pa.Table:
    """Adds the number of each row's source, and leaves out the rows that have none."""
    rows = with_columns(rows, number=numbers)
    return rows if (numbers >= 0).all() else rows.filter(numbers >= 0)


def _rows_of(shard: PublishedShard) -> Iterator[pa.Table]:
    """Yields a shard's rows of the index, joined with what the dataset's footer says of them."""
    with closing(read_rows(shard.index, _INDEX_COLUMNS, shard.first)) as groups:
        for owners, rows in zip(shard.read_owners(), groups, strict=False):
            yield with_columns(rows[: len(owners)], **dict(zip(owners.column_names, owners.columns, strict=True)))


class _WrongBytes(Exception):
    """A shard is not what its index says."""


class _ShardReader:
    """Reads a shard from start to end, and gives its records as a part holds them."""

    def __init__(self, file: BinaryIO, compression: Compression) -> None:
        self._file = file
        self._is_compressed = compression != "none"
        self._hash = hashlib.sha256()
        self._inflated = b""  # The records of the last segment that have not been asked for yet.
        self._read(len(Envelope(compression).header))

    def read(self, rows: pa.Table) -> Iterator[pa.Table]:
        """Yields the next rows of the index with their `data`, a few megabytes at a time."""
        offsets = rows["offset"].to_numpy()
        edges = [0, *(np.flatnonzero(np.diff(offsets // _READ_BYTES)) + 1), len(rows)]
        for start, stop in pairwise(edges):
            yield self._with_data(rows[start:stop])

    def sha256(self) -> str:
        while rest := self._file.read(_READ_BYTES):
            self._hash.update(rest)
        return self._hash.hexdigest()

    def _with_data(self, rows: pa.Table) -> pa.Table:
        sizes, lengths = rows["size"].to_numpy() + FRAMING_BYTES, rows["length"].to_numpy()
        starts_segment, is_large = rows["skip"].to_numpy() == 0, sizes >= SEGMENT_BYTES
        if self._is_compressed:
            segments = zip(lengths[starts_segment], is_large[starts_segment], strict=True)
            data = b"".join([self._inflated, *(self._segment(length, large) for length, large in segments)])
            lengths = np.where(is_large, lengths, sizes)
        else:
            data = self._read(lengths.sum())
        if len(data) < lengths.sum():
            raise _WrongBytes
        self._inflated = data[lengths.sum() :]
        return with_columns(rows, size=sizes, data=split_bytes(data, lengths))

    def _segment(self, length: int, is_large: bool) -> bytes:
        try:
            return self._read(length) if is_large else inflate(self._read(length))
        except ValueError:
            raise _WrongBytes from None

    def _read(self, length: int) -> bytes:
        self._hash.update(data := self._file.read(length))
        return data
