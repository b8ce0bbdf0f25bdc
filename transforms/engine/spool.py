"""Frames and compresses records into a scratch file, from which they become a part.

This runs in a child process, which imports Arrow only for a recipe that yields `Rows`.
"""

import math
import pickle
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import IO, TYPE_CHECKING, Any, NamedTuple

import cloudpickle
import numpy as np

from shardwright.formats import BadInput, heartbeat, tfrecord
from shardwright.formats.deflate import Chunk, Compression, deflate
from shardwright.schemas import Schema, SchemaError
from shardwright.schemas.encoding.content import DISTINCTIVE_BYTES, Content
from shardwright.schemas.encoding.plain import plain_features
from shardwright.schemas.encoding.wire import serialize
from shardwright.transforms.engine.identity import contents_id, require_unchanged
from shardwright.transforms.hashing import hash_column
from shardwright.transforms.recipe import Indivisible, Recipe, Record, Reject, Rows, Source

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


class Note(NamedTuple):
    """A reject, or a tally if it has no reason. No source stands for the one that is being read."""

    source: str | None
    reason: str | None
    detail: str
    times: int = 1


@dataclass
class Outcome:
    """What became of a source or a span.

    Attributes:
        records: Those that the recipe gave one by one.
        rows: Those that it gave in columns, which are the attributes of `Written` with `source` and `row_hash`.
        length: Of them all, in the scratch file.
        stands_until_s: A build with a longer `--stall-timeout` tries again. With 0, every build does.
        is_indivisible: Whether it is a span that found that its source must be read whole.
    """

    records: list[Written] = field(default_factory=list)
    rows: list["pa.Table"] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    length: int = 0
    failed: bool = False
    stands_until_s: float = math.inf
    is_indivisible: bool = False

    @property
    def count(self) -> int:
        return len(self.records) + sum(map(len, self.rows))


def rejected(reason: str, detail: str, stands_until_s: float = math.inf) -> Outcome:
    return Outcome(notes=[Note(None, reason, detail)], failed=True, stands_until_s=stands_until_s)


@dataclass(frozen=True)
class Encoder:
    """Turns values into the bytes that a part holds."""

    schema: Schema | None
    compression: Compression = "none"
    level: int = 1

    def encode(self, values: Mapping[str, Any]) -> Encoded:
        """Validates a record's values and serializes them. Raises `SchemaError`."""
        features = self.schema.features(values) if self.schema else plain_features(values)
        payload = serialize(features)
        if sum(map(len, payload)) >= DISTINCTIVE_BYTES and (content := Content(features)).is_distinctive:
            return Encoded(payload, int.from_bytes(content.digest()[:8]))
        return Encoded(payload)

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
        columns["row_hash"] = pa.nulls(len(sizes), pa.uint64()) if rows.contents is None else hash_column(rows.contents)
        return pa.table(columns)


class PicklingEncoder(Encoder):
    """Keeps the values as they are, for records that go on as the elements of a pipeline."""

    def encode(self, values: Mapping[str, Any]) -> Encoded:
        if self.schema:
            super().encode(values)  # A source is rejected for an invalid record, as in a build.
        return Encoded([cloudpickle.dumps(dict(values))])


@dataclass(frozen=True)
class Maker:
    """What a child process is given once: a recipe, and the way to store its records."""

    recipe: Recipe[Any, Any]
    encoder: Encoder


def find_spans(maker: Maker, source: bytes) -> list[bytes]:
    try:
        return list(map(cloudpickle.dumps, maker.recipe.divide(pickle.loads(source))))
    except (BadInput, FileNotFoundError, PermissionError):
        return []  # Reading it whole meets the same fault, and reports it.


def identify_contents(_: Maker, sources: Sequence[bytes], descriptions: Sequence[int | None]) -> list[int]:
    """Returns the `contents_id` of each source that has a description, and makes sure that none has changed."""
    stamps = [pickle.loads(source).stamp for source in sources]
    pairs = zip(descriptions, stamps, strict=True)
    ids = [0 if description is None else contents_id(description, stamp) for description, stamp in pairs]
    require_unchanged(stamps)
    return ids


def spool(maker: Maker, sources: Sequence[bytes], span: bytes | None, descriptor: int, offset: int) -> list[Outcome]:
    """Writes the records of some pickled sources, or of a span of one, to an open file from `offset` on."""
    outcomes = []
    with open(descriptor, "wb", closefd=False) as file:
        file.seek(offset)
        for source in sources:
            heartbeat.beat()
            outcomes.append(outcome := _spool_or_reject(maker, pickle.loads(source), span, file))
            offset += outcome.length
            if outcome.failed:
                file.seek(offset)
    return outcomes


def _spool_or_reject(maker: Maker, source: Source[Any], span: bytes | None, file: IO[bytes]) -> Outcome:
    try:
        return _spool(maker, source, pickle.loads(span) if span else None, file)
    except BadInput as error:  # A file that could not be reached may come within reach without changing.
        unreached = isinstance(error.__cause__ or error.__context__, FileNotFoundError | PermissionError)
        return rejected(error.reason, error.detail, 0 if unreached else math.inf)
    except FileNotFoundError:
        return rejected("missing", "a file of this source was not there when it was read", 0)
    except PermissionError:
        return rejected("unreadable", "there is no permission to read a file of this source", 0)
    except Indivisible as error:
        if span is None:
            raise TypeError("only a span can raise Indivisible") from error
        return Outcome(is_indivisible=True)


def _spool(maker: Maker, source: Source[Any], span: object, file: IO[bytes]) -> Outcome:
    outcome, start = Outcome(), file.tell()
    for made in maker.recipe.records(source, span):
        heartbeat.beat()
        if isinstance(made, Record | Rows) and isinstance(made, Rows) != source.has_rows:
            raise TypeError("a recipe yields Rows for a source that has_rows, and Records for any other")
        if isinstance(made, Record):
            try:
                encoded = maker.encoder.encode(made.values)
            except SchemaError as error:
                raise BadInput("invalid", f"{error}." if source.row else f"record {made.key}: {error}") from error
            outcome.records.append(maker.encoder.write(file, made.key, encoded))
        elif isinstance(made, Rows):
            outcome.rows.append(maker.encoder.write_rows(file, made))
        elif isinstance(made, Reject):
            outcome.notes.append(Note(made.source, made.reason, made.detail))
        elif made.count:
            outcome.notes.append(Note(None, None, made.what, made.count))
    outcome.length = file.tell() - start
    return outcome
