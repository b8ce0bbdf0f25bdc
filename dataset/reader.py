"""Reads any record of a dataset at once, or all of them in order, and never one that its manifest does not list."""

import bisect
import itertools
import operator
import os
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwright.dataset import Manifest, read_manifest
from shardwright.dataset.index import ROW_GROUP
from shardwright.dataset.index_rows import SortedColumn, each_row, read_groups, read_rows, rows_at
from shardwright.dataset.loaders.collating import for_torch
from shardwright.dataset.manifest import MANIFEST, OPEN_AGAIN, ShardInfo, listed_file, require_contents
from shardwright.dataset.ranges import ByteRange, read_ranges
from shardwright.formats import DataError, UsageError, storage, tfrecord
from shardwright.formats.deflate import inflate
from shardwright.formats.threads import map_requests
from shardwright.formats.wording import counted
from shardwright.schemas import Bytes, Schema, SchemaError, decode_plain
from shardwright.schemas.fields import Field
from shardwright.schemas.fields import Sequence as SequenceField
from shardwright.schemas.numeric import writable

_LOCATION = ("offset", "length", "skip", "crc")
_NAMES = ("key", "source", "row_hash")
_NO_CRC = -1  # An older index has none.
_GROUPS_KEPT = 64  # of places: a million records in 34 MB
_GROUPS_AT_ONCE = 16  # from one opening of the index


@dataclass(frozen=True, slots=True)
class Origin:
    """A record's key, the input that it was made from, and its shard's path in the dataset."""

    key: str
    source: str
    shard: str


class ShardRange(NamedTuple):
    """Consecutive records of one shard: their numbers in the split, and how many the shard has before them."""

    shard: ShardInfo
    numbers: range
    skip: int


def open_dataset(
    path: str | os.PathLike[str], split: str = "train", *, fields: Sequence[str] | None = None
) -> "Dataset":
    """Opens one split of the dataset in a folder. It reads only the manifest.

    Args:
        fields: The only ones to decode and return.

    >>> clips = open_dataset("clips", fields=["frames", "text"])
    >>> clips[0]["frames"].shape
    (2, 12, 16, 3)
    >>> key = clips.origin(0).key
    >>> clips[key]["text"] == clips[0]["text"]
    True
    """
    path = os.fspath(path)
    return Dataset(path, read_manifest(path), split, fields)


def schema_of(path: str, manifest: Manifest) -> Schema | None:
    """The schema that a dataset's manifest declares. A dataset of plain values has none."""
    if manifest.record_schema is None:
        return None
    try:
        return Schema.from_json(manifest.record_schema, f"The schema in {storage.join(path, MANIFEST)}")
    except UsageError as error:
        raise DataError(str(error)) from None


class Dataset:
    """A split's records, decoded and validated: `dataset[n]`, `dataset[key]`, `len(dataset)` and iteration.

    It holds no open file, so it can be pickled, forked and shared between threads. Each record is compared with the
    index, and the index with the manifest, so after a rebuild it gives the right record or raises `DataError`.

    Attributes:
        schema: That of the chosen fields, or None for a dataset of plain values.
        shards: What the manifest says of the split's shards.
    """

    def __init__(
        self,
        path: str,
        manifest: Manifest,
        split: str,
        fields: Sequence[str] | None = None,
        undecoded: Sequence[str] = (),
    ) -> None:
        """`undecoded` names fields of images that are to be given as their stored bytes."""
        if split not in manifest.splits:
            raise UsageError(f"{path} has no split {split!r}. It has {', '.join(manifest.splits)}.")
        self.path = storage.absolute(path)
        self.manifest = manifest
        self.split = split
        self.schema = schema_of(path, manifest)
        self.fields = None if fields is None else tuple([fields] if isinstance(fields, str) else fields)
        if self.fields == ():
            raise UsageError("fields is empty. Name at least one, or leave it out to get all.")
        if self.schema:
            declared = dict(self.schema.fields)
            declared |= {name: _as_stored(declared[name]) for name in undecoded}
            self.schema = Schema(self._chosen(declared))
        self._undecoded = undecoded
        self.shards = manifest.splits[split].shards
        self._index = storage.join(self.path, manifest.splits[split].index.path)
        self._starts = [0, *itertools.accumulate(shard.records for shard in self.shards)]
        self._locations: dict[int, NDArray[np.int64]] = {}
        self._names: dict[str, SortedColumn] = {}

    def __reduce__(self) -> tuple[type["Dataset"], tuple[Any, ...]]:
        return type(self), (self.path, self.manifest, self.split, self.fields, self._undecoded)

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint.
        return f"<Dataset {self.path!r}, split {self.split!r}: {len(self):,} records>"

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, which: SupportsIndex | str) -> dict[str, Any]:
        [record] = self.take([which])
        return record

    def __getitems__(self, numbers: Sequence[int]) -> list[dict[str, Any]]:
        """How PyTorch's DataLoader asks for a batch."""
        return for_torch(self.take(numbers))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for number, (_, payload) in enumerate(self._read(range(len(self)))):
            yield self._decode_at(number, payload)

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._find(key) is not None

    def take(self, which: Iterable[SupportsIndex | str]) -> Iterator[dict[str, Any]]:
        """Yields these records in turn. In a bucket their requests overlap, and rising neighbours share one."""
        numbers = [self.number_of(each) for each in which]
        places, shards = self._locations_at(numbers), [self._locate(number)[0] for number in numbers]
        segments = read_ranges(
            [
                ByteRange(storage.join(self.path, shard.path), offset, offset + length)
                for shard, (offset, length, _, _) in zip(shards, places, strict=True)
            ]
        )
        for number, shard, (_, _, skip, crc) in zip(numbers, shards, places, strict=True):
            try:
                payload = _payload(self._inflate(next(segments))[skip:], None if crc == _NO_CRC else crc)
            except (FileNotFoundError, ValueError) as error:
                raise self._unreadable(number, error) from error
            if crc == _NO_CRC:  # Only now, as the shard could have been replaced between a check and the reading.
                self.verifier.require(self.split, [shard])
            yield self._decode_at(number, payload)

    def number_of(self, which: SupportsIndex | str) -> int:
        """A record's place from 0, given a place that may count from the end, a key, or else a source for its first."""
        if isinstance(which, str):
            if (found := self._find(which)) is None:
                raise KeyError(which)
            return found
        number = operator.index(which)
        if not -len(self) <= number < len(self):
            raise IndexError(
                f"split {self.split!r} has {counted(len(self), 'record')}, so none has the number {number}"
            )
        return number % len(self)

    def origin(self, which: SupportsIndex | str) -> Origin:
        number = self.number_of(which)
        group, row = divmod(number, ROW_GROUP)
        [names] = read_groups(self._index, ("key", "source"), [group], self.manifest.splits[self.split])
        shard, _ = self._locate(number)
        return Origin(names["key"][row].as_py(), names["source"][row].as_py(), shard.published_path)

    def keys(self) -> Iterator[str]:
        """The records' keys, in their order."""
        for rows in self.read_index(["key"]):
            yield from rows["key"].to_pylist()

    def read_index(self, columns: Sequence[str], start: int = 0) -> Generator[pa.Table, None, None]:
        """Yields some columns of the index from a row on, a row group at a time."""
        return read_rows(self._index, columns, start, self.manifest.splits[self.split])

    def read_stored(self, numbers: range) -> Iterator[tuple[dict[str, Any], bytes]]:
        """Yields the `key`, `source` and `row_hash` of consecutive records, each with its serialized bytes."""
        for names, payload in self._read(numbers, _NAMES):
            yield dict(zip(_NAMES, names, strict=True)), bytes(payload)

    def by_shard(self, numbers: range) -> Iterator[ShardRange]:
        """Cuts a run of records at the borders of the shards."""
        for shard, start in zip(self.shards, self._starts, strict=False):
            if own := range(max(start, numbers.start), min(start + shard.records, numbers.stop)):
                yield ShardRange(shard, own, own.start - start)

    def decode(self, payload: bytes | memoryview) -> dict[str, Any]:
        """Returns the chosen fields of a serialized record. Raises `SchemaError` if it does not fit the schema."""
        values = self.schema.decode(payload) if self.schema else self._chosen(decode_plain(payload))
        return {name: writable(value) for name, value in values.items()}

    @cached_property
    def verifier(self) -> "ShardVerifier":
        return ShardVerifier(self.path, self.manifest)

    def _read(self, numbers: range, columns: Sequence[str] = ()) -> Iterator[tuple[list[Any], memoryview]]:
        """Yields some columns of each record's row, and the record, in one pass over the index and each shard."""
        if numbers and (numbers.start < 0 or numbers.stop > len(self) or numbers.step != 1):
            raise IndexError(
                f"{numbers} is not a consecutive range of the {len(self):,} records of split {self.split!r}"
            )
        split = self.manifest.splits[self.split]
        with closing(each_row(self._index, (*_LOCATION, *columns), numbers.start, split)) as rows:
            for shard, own, _ in self.by_shard(numbers):
                yield from self._read_shard(shard, own, rows)

    def _read_shard(
        self, shard: ShardInfo, numbers: range, rows: Iterator[tuple[Any, ...]]
    ) -> Iterator[tuple[list[Any], memoryview]]:
        number, held, segment = numbers.start, -1, memoryview(b"")
        try:
            with storage.open(storage.join(self.path, shard.path)) as file:
                for number, (offset, length, skip, crc, *others) in zip(numbers, rows, strict=False):
                    if crc is None and number == numbers.start:
                        self.verifier.require(self.split, [shard])
                    if offset != held:  # Small records share a segment.
                        file.seek(held := offset)
                        segment = self._inflate(file.read(length))
                    yield others, _payload(segment[skip:], crc)
        except (FileNotFoundError, ValueError) as error:
            raise self._unreadable(number, error) from error

    def _inflate(self, stored: bytes | memoryview) -> memoryview:
        return memoryview(stored if self.manifest.compression == "none" else inflate(stored))

    def _decode_at(self, number: int, payload: memoryview) -> dict[str, Any]:
        try:
            return self.decode(payload)
        except (ValueError, SchemaError) as error:
            shard, within = self._locate(number)
            raise DataError(f"{storage.join(self.path, shard.path)}, record {within}: {error}") from error

    def _unreadable(self, number: int, error: Exception) -> DataError:
        shard, within = self._locate(number)
        path = storage.join(self.path, shard.path)
        if isinstance(error, FileNotFoundError):
            return DataError(f"{path} is missing. {OPEN_AGAIN}")
        ending = "" if str(error).endswith("?") else "."
        return DataError(f"{path}, record {within}: {error}{ending} {OPEN_AGAIN}")

    def _chosen(self, named: dict[str, Any]) -> dict[str, Any]:
        try:
            return named if self.fields is None else {name: named[name] for name in self.fields}
        except KeyError as error:
            raise UsageError(f"{self.path} has no field {error}. It has {', '.join(named)}.") from None

    def _find(self, name: str) -> int | None:
        for column in ("key", "source"):
            if column not in self._names:
                self._names[column] = SortedColumn(self.read_index([column]))
            if (number := self._names[column].first(name)) is not None:
                return number
        return None

    def _locate(self, number: int) -> tuple[ShardInfo, int]:
        """A record's shard, and its number there."""
        shard = bisect.bisect_right(self._starts, number) - 1
        return self.shards[shard], number - self._starts[shard]

    def _locations_at(self, numbers: Sequence[int]) -> list[list[int]]:
        """Returns the `_LOCATION` columns of some records. It reads the row groups that it does not hold."""
        by_group: defaultdict[int, list[int]] = defaultdict(list)
        for number in numbers:
            by_group[number // ROW_GROUP].append(number)
        found: dict[int, list[int]] = {}

        def pick(group: int, places: NDArray[np.int64]) -> None:
            found.update((number, places[number % ROW_GROUP].tolist()) for number in by_group[group])

        def load(groups: list[int]) -> None:
            tables = read_groups(self._index, _LOCATION, groups, self.manifest.splits[self.split])
            for group, rows in zip(groups, tables, strict=True):
                columns = [column.cast(pa.int64()).fill_null(_NO_CRC).to_numpy() for column in rows.columns]
                pick(group, places := np.column_stack(columns))
                # Replaced and never changed, so that threads need no lock.
                self._locations = dict([*self._locations.items(), (group, places)][-_GROUPS_KEPT:])

        held = self._locations
        for group in by_group.keys() & held.keys():
            pick(group, held[group])
        if missing := sorted(by_group.keys() - held.keys()):
            runs = (missing[at : at + _GROUPS_AT_ONCE] for at in range(0, len(missing), _GROUPS_AT_ONCE))
            list(map_requests(load, runs, self.path))
        return [found[number] for number in numbers]


def _as_stored(images: Field | SequenceField) -> Field | SequenceField:
    if isinstance(images, SequenceField):
        return SequenceField(Bytes(images.of.stored_shape), images.length)
    return Bytes(images.stored_shape)


def _payload(framed: memoryview, crc: int | None) -> memoryview:
    """Returns the record that `framed` starts with. Raises ValueError unless it is sound and has this CRC."""
    payload = tfrecord.unframe(framed)
    end = tfrecord.FRAMING_BYTES + len(payload)
    if crc is not None and framed[end - 4 : end] != tfrecord.footer_for(crc):
        raise ValueError("it is not the record that the index lists")
    return payload


class ShardVerifier:
    """Makes sure that shards are the listed ones, for a reader that cannot compare each record's CRC.

    That is a reader of an older dataset, whose index has none, and TensorFlow, which compares only a shard's first.
    It notices a rebuild by the manifest, and a shard that was copied over another by its size.
    A shard is read whole only if another has the same size, and the CRCs of their first records cannot tell them apart.
    """

    def __init__(self, path: str, manifest: Manifest) -> None:
        self._path = path
        self._manifest = manifest
        self._verified: dict[str, str] = {}  # the stamp that each shard then had
        self._first_rows: dict[str, dict[str, Any]] = {}
        self._by_size: defaultdict[int, list[tuple[str, ShardInfo]]] = defaultdict(list)
        for name, split in manifest.splits.items():
            for shard in split.shards:
                self._by_size[shard.bytes].append((name, shard))

    def require(self, split: str, shards: Sequence[ShardInfo]) -> None:
        """Raises `DataError` for a wrong shard. One that passed before and has not changed costs only a `stat`."""

        def stamp_of(shard: ShardInfo) -> str:
            return listed_file(storage.join(self._path, shard.path), shard).stamp

        stamps = list(map_requests(stamp_of, shards, self._path))
        unseen = [shard for shard, stamp in zip(shards, stamps, strict=True) if self._verified.get(shard.path) != stamp]
        if unseen:
            self.require_manifest()
        for shard in unseen:
            if self._has_lookalike(split, shard):
                require_contents(storage.join(self._path, shard.path), shard)
        self._verified.update((shard.path, stamp) for shard, stamp in zip(shards, stamps, strict=True))

    def require_manifest(self) -> None:
        """Raises `DataError` unless the manifest is still the one that was opened."""
        if read_manifest(self._path) != self._manifest:
            raise DataError(f"The manifest of {self._path} has changed. {OPEN_AGAIN}")

    def first_row(self, split: str, shard: ShardInfo) -> dict[str, Any]:
        """Returns the `size` and the `crc` of a shard's first record."""
        if shard.path not in self._first_rows:
            info = self._manifest.splits[split]
            starts = [0, *itertools.accumulate(each.records for each in info.shards[:-1])]
            rows = rows_at(storage.join(self._path, info.index.path), ("size", "crc"), starts, info)
            self._first_rows.update((each.path, row) for each, row in zip(info.shards, rows, strict=True))
        return self._first_rows[shard.path]

    def _has_lookalike(self, split: str, shard: ShardInfo) -> bool:
        return any(
            self.first_row(other_split, other)["crc"] == self.first_row(split, shard)["crc"]
            for other_split, other in self._by_size[shard.bytes]
            if other.sha256 != shard.sha256
        )
