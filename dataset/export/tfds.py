"""The two formats that TFDS reads: TFRecord for `as_dataset`, and ArrayRecord for `as_data_source` and Grain."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, BinaryIO, ClassVar

from shardwright.dataset.export.examples import ExampleLayout
from shardwright.dataset.export.target import Contents, ExportedShard, StoredRecord, Target
from shardwright.formats import StorageError, tfrecord
from shardwright.formats.errors import needs_extra
from shardwright.schemas import tfds
from shardwright.schemas.encoding.wire import serialize


@dataclass(frozen=True)
class Tfds(Target):
    """Uncompressed TFRecord files of Examples.

    Attributes:
        own_features: The kind's own description, if it has one, by which TFDS reads the records as they are.
    """

    contents: Contents
    name: str = field(repr=False)
    version: str = field(repr=False)
    own_features: tfds.Node | None = None

    suffix: ClassVar[tfds.FileFormat] = "tfrecord"

    def write(self, file: BinaryIO, records: Iterable[StoredRecord]) -> None:
        for example in self._examples(records):
            file.writelines(tfrecord.Framed(example))

    def describe(self, splits: Mapping[str, Sequence[ExportedShard]]) -> dict[str, bytes]:
        features = self.own_features or ExampleLayout(self.contents).features
        shards = {
            split: tfds.SplitShards(tuple(shard.records for shard in own), sum(shard.bytes for shard in own))
            for split, own in splits.items()
        }
        return tfds.metadata_files(self.name, features, shards, file_format=self.suffix, version=self.version)

    def _examples(self, records: Iterable[StoredRecord]) -> Iterator[Sequence[tfrecord.Part]]:
        layout = None if self.own_features else ExampleLayout(self.contents)
        for record in records:
            if layout is None or layout.is_as_stored:
                yield [record.payload]
            else:
                yield serialize(layout.convert(self.contents.features(record.payload)))


@dataclass(frozen=True)
class ArrayRecord(Tfds):
    """The same Examples, each of which can be read alone."""

    suffix: ClassVar[tfds.FileFormat] = "array_record"

    def __post_init__(self) -> None:
        _writer_class()

    def write(self, file: BinaryIO, records: Iterable[StoredRecord]) -> None:
        with tempfile.NamedTemporaryFile() as local:  # The library writes only to a path.
            try:
                writer = _writer_class()(local.name, "group_size:1,uncompressed")
                for example in self._examples(records):
                    writer.write(b"".join(tfrecord.expand(example)))
                writer.close()
            except RuntimeError as error:
                raise StorageError(
                    f"A temporary file failed: {error}. Make room, or set TMPDIR to another disk."
                ) from error
            shutil.copyfileobj(local, file)


def _writer_class() -> Any:
    with needs_extra("array-record", "Writing ArrayRecord files"):
        from array_record.python.array_record_module import ArrayRecordWriter
    return ArrayRecordWriter
