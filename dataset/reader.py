"""Reads any record of a dataset at once, or all of them in order."""

import bisect
import itertools
import operator
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, SupportsIndex

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shardwright.dataset.index import ROW_GROUP
from shardwright.dataset.index_rows import SortedColumn, each_row, read_rows
from shardwright.dataset.loaders.collating import for_torch
from shardwright.dataset.manifest import MANIFEST, Manifest, ShardInfo, read_manifest
from shardwright.formats import storage, tfrecord
from shardwright.formats.deflate import inflate
from shardwright.formats.errors import DataError, UsageError
from shardwright.schemas.encoding.plain import decode_plain
from shardwright.schemas.errors import SchemaError
from shardwright.schemas.schema import Schema

_PLACE = ("offset", "length", "skip")
_GROUPS_KEPT = 64  # of places: a million records in 25 MB


@dataclass(frozen=True, slots=True)
class Origin:
    """A record's key, the input that it was made from, and its shard's path in the dataset."""

    key: str
    source: str
    shard: str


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

    It holds no open file, so it can be pickled, forked and shared between threads.

    Attributes:
        schema: That of the chosen fields, or None for a dataset of plain values.
        shards: What the manifest says of the split's shards.
        index: The path of the split's index.
    """

    def __init__(self, path: str, manifest: Manifest, split: str, fields: Sequence[str] | None = None) -> None:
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
            self.schema = Schema(self._chosen(dict(self.schema.fields)))
        self.shards = manifest.splits[split].shards
        self.index = storage.join(self.path, manifest.splits[split].index.path)
        self._starts = [0, *itertools.accumulate(shard.records for shard in self.shards)]
        self._places: dict[int, NDArray[np.int64]] = {}
        self._names: dict[str, SortedColumn] = {}

    def __reduce__(self) -> tuple[type["Dataset"], tuple[Any, ...]]:
        return type(self), (self.path, self.manifest, self.split, self.fields)

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint.
        return f"<Dataset {self.path!r}, split {self.split!r}: {len(self):,} records>"

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, which: SupportsIndex | str) -> dict[str, Any]:
        number = self.number_of(which)
        group, row = divmod(number, ROW_GROUP)
        offset, length, skip = self._places_of(group)[row].tolist()
        shard, within = self._locate(number)
        with _reading(path := storage.join(self.path, shard.path)), _decoding(path, within):
            segment = self._inflate(storage.read(path, offset, length))
            return self._decode(tfrecord.unframe(segment[skip:]))

    def __getitems__(self, numbers: Sequence[int]) -> list[dict[str, Any]]:
        """How PyTorch's DataLoader asks for a batch."""
        return for_torch(self[number] for number in numbers)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for shard in self.shards:
            count = 0
            with _reading(path := storage.join(self.path, shard.path)), storage.open(path) as file:
                try:
                    for stored in tfrecord.read_records(file, self.manifest.compression):
                        yield self._decode(stored.payload)
                        count += 1
                except SchemaError as error:
                    raise DataError(f"{path}, record {count}: {error}") from error
            if count != shard.records:
                raise DataError(f"{path} has {count:,} records, and the manifest says {shard.records:,}.")

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and self._find(key) is not None

    def number_of(self, which: SupportsIndex | str) -> int:
        """A record's place from 0, given a place that may count from the end, a key, or else a source for its first."""
        if isinstance(which, str):
            if (found := self._find(which)) is None:
                raise KeyError(which)
            return found
        number = operator.index(which)
        if not -len(self) <= number < len(self):
            raise IndexError(f"split {self.split!r} has {len(self):,} records, so none has the number {number}")
        return number % len(self)

    def origin(self, which: SupportsIndex | str) -> Origin:
        number = self.number_of(which)
        group, row = divmod(number, ROW_GROUP)
        names = self._group(group, ("key", "source"))
        shard, _ = self._locate(number)
        return Origin(names["key"][row].as_py(), names["source"][row].as_py(), shard.published_path)

    def keys(self) -> Iterator[str]:
        """The records' keys, in their order."""
        for rows in read_rows(self.index, ["key"]):
            yield from rows["key"].to_pylist()

    def read_run(self, numbers: range) -> Iterator[tuple[str, dict[str, Any]]]:
        """The source and the values of consecutive records of one shard, in one pass from where the index says."""
        shard, first = self._locate(numbers.start)
        held, segment = -1, memoryview(b"")
        with (
            _reading(path := storage.join(self.path, shard.path)),
            storage.open(path) as file,
            closing(each_row(self.index, ("source", *_PLACE), numbers.start)) as rows,
        ):
            for within in range(first, first + len(numbers)):
                if (row := next(rows, None)) is None:
                    raise self._out_of_date()
                with _decoding(path, within):
                    if row["offset"] != held:  # Small records share a segment.
                        file.seek(held := row["offset"])
                        segment = self._inflate(file.read(row["length"]))
                    values = self._decode(tfrecord.unframe(segment[row["skip"] :]))
                yield row["source"], values

    def _inflate(self, stored: bytes) -> memoryview:
        return memoryview(stored if self.manifest.compression == "none" else inflate(stored))

    def _decode(self, payload: bytes | memoryview) -> dict[str, Any]:
        values = self.schema.decode(payload) if self.schema else self._chosen(decode_plain(payload))
        return {name: _writable(value) for name, value in values.items()}

    def _chosen(self, named: dict[str, Any]) -> dict[str, Any]:
        try:
            return named if self.fields is None else {name: named[name] for name in self.fields}
        except KeyError as error:
            raise UsageError(f"{self.path} has no field {error}. It has {', '.join(named)}.") from None

    def _find(self, name: str) -> int | None:
        for column in ("key", "source"):
            if column not in self._names:
                self._names[column] = SortedColumn(self.index, column)
            if (number := self._names[column].first(name)) is not None:
                return number
        return None

    def _locate(self, number: int) -> tuple[ShardInfo, int]:
        """A record's shard, and its number there."""
        shard = bisect.bisect_right(self._starts, number) - 1
        return self.shards[shard], number - self._starts[shard]

    def _places_of(self, group: int) -> NDArray[np.int64]:
        places = self._places.get(group)
        if places is None:
            places = np.column_stack([column.to_numpy() for column in self._group(group, _PLACE).columns])
            # Replaced and never changed, so that threads need no lock.
            self._places = dict([*self._places.items(), (group, places)][-_GROUPS_KEPT:])
        return places

    def _group(self, group: int, columns: tuple[str, ...]) -> pa.Table:
        with closing(read_rows(self.index, columns, group * ROW_GROUP)) as groups:
            rows = next(groups, None)
        if rows is None or len(rows) != min(ROW_GROUP, len(self) - group * ROW_GROUP):
            raise self._out_of_date()
        return rows

    def _out_of_date(self) -> DataError:
        return DataError(f"{self.index} disagrees with the manifest. If the dataset was rebuilt, open it again.")


def _writable(value: Any) -> Any:
    """Raw arrays decode to read-only views, of which PyTorch warns and which augmentation in place would refuse."""
    if isinstance(value, list):
        return [_writable(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.writeable else value


@contextmanager
def _reading(shard: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise DataError(f"{shard} is missing. If the dataset was rebuilt, open it again.") from None
    except tfrecord.DamagedRecord as error:
        raise DataError(f"{shard}, {error}") from error


@contextmanager
def _decoding(shard: str, number: int) -> Iterator[None]:
    try:
        yield
    except (ValueError, SchemaError) as error:
        raise DataError(f"{shard}, record {number}: {error}") from error
