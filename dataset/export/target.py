"""What every format of an export is given, and what it does."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import BinaryIO, ClassVar, NamedTuple, Self

from shardwright.dataset import inspection
from shardwright.dataset.labels import label_fields
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.reader import schema_of
from shardwright.formats import DataError, storage
from shardwright.schemas import Features, Field, Int, Jpeg, Png, Schema, fields
from shardwright.schemas.encoding.wire import Feature, parse


class StoredRecord(NamedTuple):
    """A serialized record. `number` is its place in its split."""

    number: int
    key: str
    source: str
    payload: bytes


class ExportedShard(NamedTuple):
    name: str
    records: int
    bytes: int


@dataclass(frozen=True)
class Contents:
    """Says what a dataset's records hold.

    Attributes:
        labels: The fields that hold one id of `classes`, or a list of them.
        is_compressed: Whether the dataset is, which shows that its raw arrays are worth compressing.
        is_sampled: Whether the dataset has no schema, so that `schema` is only what a sample shows.
    """

    schema: Schema
    classes: Mapping[str, int]
    labels: tuple[str, ...]
    is_compressed: bool
    is_sampled: bool = False

    @classmethod
    def of(cls, path: str, manifest: Manifest) -> Self:
        declared = schema_of(path, manifest)
        schema = declared or _sampled_schema(path, manifest)
        named = label_fields(manifest.kind, schema) if manifest.classes else {}
        labels = tuple(name for name, field in named.items() if isinstance(field, Int) and len(field.shape) <= 1)
        return cls(schema, manifest.classes, labels, manifest.compression != "none", declared is None)

    def features(self, payload: bytes) -> Features:
        """Parses a record. Raises `SchemaError` if it does not fit a sampled schema."""
        record = parse(payload)
        if self.is_sampled:
            for name, field in self.schema.fields.items():
                if isinstance(field, Field):
                    record.context.setdefault(name, Feature(None, []))
                else:
                    record.sequences.setdefault(name, [])
            self._fit.require(record)
        return record

    @cached_property
    def _fit(self) -> inspection.ExactFit:
        return inspection.ExactFit(self.schema)


def _sampled_schema(path: str, manifest: Manifest) -> Schema:
    """A field that some records lack becomes a list, which is empty in those."""
    shards = [shard for split in manifest.splits.values() for shard in split.shards]
    sample = inspection.sample_for_copying({storage.join(path, shard.path): shard.bytes for shard in shards})
    if sample is None:
        raise DataError(f"The records of {path} are not Examples, so they have no fields to export.")
    declared = dict(sample.schema.fields)
    for name in sample.optional:
        match field := declared[name]:
            case fields.Sequence():
                declared[name] = fields.Sequence(field.of)
            case Jpeg() | Png():
                declared[name] = fields.Repeated(field)
            case _:
                declared[name] = replace(field, shape=(None,))  # type: ignore[type-var]  # Fields are dataclasses.
    return Schema(declared)


class Target(ABC):
    """A format. It is a frozen dataclass whose `repr` says all that shapes a shard, and it is pickled for workers.

    Attributes:
        suffix: That of its shards' names.
    """

    suffix: ClassVar[str]

    @abstractmethod
    def write(self, file: BinaryIO, records: Iterable[StoredRecord]) -> None:
        """Writes one shard."""

    @abstractmethod
    def describe(self, splits: Mapping[str, Sequence[ExportedShard]]) -> dict[str, bytes]:
        """Returns the files that go beside the shards, by name. Readers start from the last."""
