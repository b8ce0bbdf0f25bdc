"""Validates, frames and compresses records into the bytes that a part holds."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import cloudpickle
import numpy as np

from shardwright.formats import tfrecord
from shardwright.formats.deflate import Chunk, Compression, deflate
from shardwright.schemas import Features, Schema
from shardwright.schemas.encoding.content import DISTINCTIVE_BYTES, Content
from shardwright.schemas.encoding.plain import plain_features
from shardwright.schemas.encoding.wire import parse, serialize
from shardwright.transforms.hashing import hash_column
from shardwright.transforms.recipe import Rows

if TYPE_CHECKING:
    import pyarrow as pa

SEGMENT_BYTES = 64 * 1024
"""A record this large is deflated alone. Smaller ones compress badly so, and are deflated in runs of this size."""


class Written(NamedTuple):
    """A record in the scratch file, where it takes `length` bytes. The other attributes are columns of a part."""

    key: str
    length: int
    size: int
    crc: int
    checksum: int
    content: int


class Encoded(NamedTuple):
    """A serialized record, and the hash of its content. That is 0 where the record is too small to be distinctive."""

    payload: Sequence[tfrecord.Part]
    content: int = 0


@dataclass(frozen=True)
class Encoder:
    """Turns values into the bytes that a part holds."""

    schema: Schema | None
    compression: Compression = "none"
    level: int = 1

    def encode(self, values: Mapping[str, Any]) -> Encoded:
        """Validates a record's values and serializes them. Raises `SchemaError`."""
        return self.encode_features(self.features(values))

    def features(self, values: Mapping[str, Any]) -> Features:
        return self.schema.features(values) if self.schema else plain_features(values)

    def encode_features(self, features: Features) -> Encoded:
        return _with_content(serialize(features), features)

    def encode_serialized(self, payload: bytes) -> Encoded:
        """Keeps the bytes as they are."""
        return _with_content([payload], parse(payload))

    def write(self, file: IO[bytes], key: str, record: Encoded) -> Written:
        framed = tfrecord.Framed(record.payload)
        chunks: Iterable[Chunk] = framed
        checksum = 0
        if self.compression != "none" and framed.size >= SEGMENT_BYTES:
            segment = deflate(framed, self.compression, self.level)
            chunks, checksum = [segment.data], segment.checksum
        length = sum(map(file.write, chunks))
        return Written(key, length, framed.size, framed.crc, checksum, record.content)

    def write_rows(self, file: IO[bytes], rows: Rows) -> "pa.Table":
        """Does the same for a column of records, without a Python step for each where they are small."""
        import pyarrow as pa
        import pyarrow.compute as pc

        from shardwright.formats.columns import as_list, join_bytes

        sizes = pc.binary_length(rows.payloads).to_numpy() + tfrecord.FRAMING_BYTES
        if sizes.max() >= SEGMENT_BYTES:
            written = [self.write(file, "", Encoded([payload])) for payload in as_list(rows.payloads)]
            _, lengths, _, crcs, checksums, _ = zip(*written, strict=True)
        else:
            framed, crcs = tfrecord.frame_column(rows.payloads)
            file.write(join_bytes(framed))
            lengths, checksums = sizes, 0 * sizes
        # Whether a row of this size is distinctive is settled later, and only if another has the same hash.
        is_large, contents = sizes >= DISTINCTIVE_BYTES + tfrecord.FRAMING_BYTES, np.zeros(len(sizes), np.uint64)
        contents[is_large] = hash_column((rows.anonymous or rows.payloads).filter(is_large))
        columns = dict(zip(Written._fields, [rows.keys, lengths, sizes, crcs, checksums, contents], strict=True))
        columns["source"] = pa.concat_arrays([rows.sources])  # A slice would be pickled with all that it was cut from.
        columns["row_hash"] = row_hashes_of(rows)
        return pa.table(columns)


def _with_content(payload: Sequence[tfrecord.Part], features: Features) -> Encoded:
    if sum(map(len, payload)) >= DISTINCTIVE_BYTES and (content := Content(features)).is_distinctive:
        return Encoded(payload, int.from_bytes(content.digest()[:8]))
    return Encoded(payload)


def row_hashes_of(rows: Rows) -> "pa.Array":
    """Returns the hash that each row's split follows from, or null where it follows from the row's source."""
    import pyarrow as pa

    if rows.contents is not None:
        return pa.array(hash_column(rows.contents))
    return pa.nulls(len(rows.keys), pa.uint64()) if rows.row_hashes is None else rows.row_hashes


class PicklingEncoder(Encoder):
    """Keeps the values as they are, for records that go on as the elements of a pipeline."""

    def encode(self, values: Mapping[str, Any]) -> Encoded:
        if self.schema:
            super().encode(values)  # A source is rejected for an invalid record, as in a build.
        return Encoded([cloudpickle.dumps(dict(values))])
