"""Reuses earlier work: finds it in a cache or the published shards, and copies what is still wanted into new parts."""

import hashlib
import pickle
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.dataset.index import ROW_GROUP
from shardwright.dataset.index_rows import read_rows
from shardwright.dataset.manifest import Manifest, sha256_of
from shardwright.formats import storage
from shardwright.formats.columns import Integers, Positions, in_batches, join_bytes, split_bytes, with_columns
from shardwright.formats.deflate import Compression, Envelope, inflate
from shardwright.formats.tfrecord import FRAMING_BYTES
from shardwright.formats.threads import map_ordered, map_requests, usable_cores
from shardwright.transforms.engine.commit import SPOOLED, commit_part, place_records
from shardwright.transforms.engine.encoder import SEGMENT_BYTES
from shardwright.transforms.engine.identity import DESCRIPTION_BITS, contents_id
from shardwright.transforms.engine.parts import REPEAT, SUFFIX, Footer, Part, as_blocks, read_footer, require_footer
from shardwright.transforms.engine.source_table import SourceTable
from shardwright.transforms.engine.state import BuildFolder, Run, published
from shardwright.transforms.engine.state.stored import ValueFile
from shardwright.transforms.engine.summary import Damaged
from shardwright.transforms.engine.tasks import CopyPart, CopyShard, KeepPart, PublishedShard, Task
from shardwright.transforms.inputs.splits import Splitter

_COPIED_BYTES_PER_S = 300e6
_INDEX_COLUMNS = ("key", "source", "row_hash", "crc", "offset", "length", "skip", "size")
_RECORDS_PER_PART = 100_000
_READ_BYTES = 4 << 20


class EarlierWork:
    """Chooses one place to take each finished source from. It reads footers, and the files of sources that moved.

    Attributes:
        is_done: For each source, whether nothing of it has to be decoded.
        finished_spans: The `FinishedSpans` of the long sources.
    """

    def __init__(self, run: Run, sources: SourceTable, cache_dir: str, recipe_id: str) -> None:
        self._run = run
        self._sources = sources
        self.is_done = np.zeros(len(sources.rows), bool)
        self.finished_spans: defaultdict[int, set[tuple[int, int]]] = defaultdict(set)
        self._taken: list[tuple[Footer, Integers]] = []
        self._published: Footer | None = None
        self._shards: list[PublishedShard] = []

        footers = cached_footers(cache_dir)
        if dataset := published.manifest(run.folder):
            footer = read_footer(published.footer_path(run.folder, dataset))
            if footer and footer.about["recipe"] == recipe_id:
                self._published, self._shards = footer, list(_published_shards(run.folder, dataset, footer))
                footers.append(footer)
        if footers:
            for footer, numbers in sorted(zip(footers, self._match(footers), strict=True), key=self._preference):
                self._take(footer, numbers)

    def tasks(self, values: ValueFile) -> Iterator[Task]:
        """Yields the tasks that bring this work into the build."""
        for place, (footer, numbers) in enumerate(self._taken):
            name, size = f"reuse{place}", pc.sum(footer.blocks["bytes"]).as_py() or 0
            if self._is_usable_as_it_is(footer, numbers):
                yield KeepPart(name, 0, Part(footer.path))
                continue
            stored = values.add(numbers)
            yield CopyPart(name, size / _COPIED_BYTES_PER_S, footer.path, stored)
            for number, shard in enumerate(self._shards if footer is self._published else ()):
                if shard.is_undamaged:
                    yield CopyShard(f"shard{number}", shard.info.bytes / _COPIED_BYTES_PER_S, shard, stored)

    def _match(self, footers: Sequence[Footer]) -> list[Integers]:
        """Returns for each footer the number of the source of each entry, or -1 where that work is of no use."""
        entries = pa.concat_tables(footer.entries for footer in footers)
        ids, own_ids = entries["source_id"].to_numpy(), self._sources.rows["source_id"].to_numpy()
        numbers = Positions(own_ids).of(ids)
        # A source may have moved if its own id is unknown, and an entry without a source has its description.
        hint = np.uint64(DESCRIPTION_BITS)
        maybe_moved = np.flatnonzero(~np.isin(own_ids, ids) & np.isin(own_ids & hint, ids[numbers < 0] & hint))
        if len(maybe_moved):
            contents = np.fromiter(map_ordered(self._contents_id, map(int, maybe_moved), usable_cores()), np.uint64)
            found = Positions(contents).of(entries["contents_id"].to_numpy())
            # Only a source's first span has the id of its contents, so the others follow by its old source id.
            by_old_id = Positions(ids[found >= 0]).of(ids)
            moved = np.append(maybe_moved[found[found >= 0]], -1)[by_old_id]
            numbers = np.where(numbers < 0, moved, numbers)
        numbers[entries["stands_until_s"].to_numpy() < self._run.options.stall_timeout] = -1
        return np.split(numbers.astype(np.int32), np.cumsum([len(footer.entries) for footer in footers])[:-1])

    def _contents_id(self, number: int) -> int:
        row = self._sources.rows[number : number + 1]
        return contents_id(row["description"][0].as_py(), pickle.loads(self._sources.pickles_of(row)[0]).stamp)

    def _preference(self, matched: tuple[Footer, Integers]) -> tuple[bool, bool, bool]:
        """Whole sources come before spans. Then come the parts that need no copying, and then the published shards."""
        footer, numbers = matched
        return footer.span is not None, not self._is_usable_as_it_is(footer, numbers), footer is not self._published

    def _take(self, footer: Footer, numbers: Integers) -> None:
        """Takes from a part the work that is sound and that no better part has given."""
        if footer is self._published:
            numbers[self._entries_in_damaged_shards()] = -1
        numbers[self.is_done[numbers]] = -1
        if not (numbers >= 0).any():
            return
        if (span := footer.span) is None:
            self.is_done[numbers[numbers >= 0]] = True
        elif span in (finished := self.finished_spans[int(numbers[0])]):
            return
        else:
            finished.add(span)
            self.is_done[numbers] = sum(count == span[1] for _, count in finished) == span[1]
        self._taken.append((footer, numbers))

    def _is_usable_as_it_is(self, footer: Footer, numbers: Integers) -> bool:
        if footer is self._published or (numbers < 0).any():
            return False
        own = self._sources.rows.select(["source_id", "placement"])
        return bool(own.take(numbers).equals(footer.entries.select(own.column_names)))

    def _entries_in_damaged_shards(self) -> Integers | slice:
        entries = [np.empty(0, np.int64)]
        try:
            for shard in self._shards:
                if not shard.is_undamaged:
                    entries += [np.unique(rows["entry"].to_numpy()) for rows in shard.read_owners()]
        except Damaged:
            return slice(None)
        return np.concatenate(entries)


def cached_footers(cache_dir: str) -> list[Footer]:
    paths = sorted(f"{cache_dir}/{file.name}" for file in storage.files(cache_dir) if file.name.endswith(SUFFIX))
    return list(filter(None, map_requests(read_footer, paths, cache_dir)))


def _published_shards(folder: BuildFolder, dataset: Manifest, footer: Footer) -> Iterator[PublishedShard]:
    owners = list(as_blocks(footer.blocks_of("owners")))
    files = [file for split in dataset.splits.values() for file in (*split.shards, split.index)]
    damaged = published.damaged_files(folder, files)
    for name, split in dataset.splits.items():
        index, blocks = storage.join(folder.output, split.index.path), [each for each in owners if each.split == name]
        has_index = split.index.path not in damaged and sha256_of(index) == split.index.sha256
        first = 0
        for shard in split.shards:
            own = tuple(blocks[first // ROW_GROUP : (first + shard.records - 1) // ROW_GROUP + 1])
            yield PublishedShard(shard, index, first, footer.path, own, has_index and shard.path not in damaged)
            first += shard.records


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
        entries = renamed(_wanted(footer.entries, numbers), "source_id", "placement")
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
            placed = None
            if spooled:
                rows = pa.concat_tables(spooled)
                placed = place_records(rows, self.sources.take(rows["number"]), self.splitter, self.run.options)
            return commit_part(self.run.scratch("copies", name), placed, scratch.fileno(), notes, entries)


def _wanted(rows: pa.Table, numbers: Integers) -> pa.Table:
    """Adds the number of each row's source, and leaves out the rows that have none."""
    rows = with_columns(rows, number=numbers)
    return rows if (numbers >= 0).all() else rows.filter(numbers >= 0)


def _rows_of(shard: PublishedShard) -> Iterator[pa.Table]:
    """Yields a shard's rows of the index, joined with what the dataset's footer says of them."""
    with closing(read_rows(shard.index, _INDEX_COLUMNS, shard.first)) as groups:
        for owners, rows in zip(shard.read_owners(), groups, strict=False):
            rows = with_columns(rows[: len(owners)], **dict(zip(owners.column_names, owners.columns, strict=True)))
            yield with_columns(rows, key=pc.replace_substring_regex(rows["key"], f"{REPEAT}[0-9]+$", ""))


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
