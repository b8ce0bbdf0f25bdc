"""Turns one piece into validated, framed and compressed records in a scratch file. This runs in the sandbox."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from shardwright.formats import heartbeat, tfrecord
from shardwright.formats.deflate import Chunk, Compression, deflate
from shardwright.formats.errors import BadInput
from shardwright.schemas import Schema, SchemaError, encode_plain
from shardwright.transforms.engine.units import Piece
from shardwright.transforms.hashing import record_hash
from shardwright.transforms.recipe import Indivisible, Recipe, Record, Reject, Rows

if TYPE_CHECKING:
    import pyarrow as pa

SEGMENT_BYTES = 64 * 1024
"""A record this large is deflated alone. Smaller ones compress badly so, and are deflated in runs of this size."""


class SpooledRecord(NamedTuple):
    """A record in the scratch file.

    Attributes:
        length: In the file.
        size: Once inflated.
        checksum: What its segment adds to a stream.
        crc: Of its bytes in the file.
        row_source: Where each record is a source, its name. Its split then follows from `group_hash`.
    """

    key: str
    key_hash: int
    length: int
    size: int
    checksum: int
    crc: int
    row_source: str | None = None
    group_hash: int = 0


@dataclass(frozen=True)
class Encoder:
    recipe: Recipe[Any, Any]
    compression: Compression
    level: int

    @cached_property
    def _schema(self) -> Schema | None:
        return self.recipe.schema

    def encode(self, values: Mapping[str, Any]) -> Sequence[tfrecord.Part]:
        """Validates a record's values and serializes them. Raises `SchemaError`."""
        return self._schema.encode_lazily(values) if self._schema else encode_plain(values)

    def write(self, file: IO[bytes], key: str, payload: Sequence[tfrecord.Part]) -> SpooledRecord:
        chunks: Iterable[Chunk] = tfrecord.frame(payload)
        size, length, checksum, crc = sum(map(len, payload)) + tfrecord.FRAMING_BYTES, 0, 0, 0
        if self.compression != "none" and size >= SEGMENT_BYTES:
            segment = deflate(chunks, self.compression, self.level)
            chunks, checksum = [segment.data], segment.checksum
        for chunk in chunks:
            length += file.write(chunk)
            crc = tfrecord.crc32c(chunk, crc)
        return SpooledRecord(key, record_hash(key), length, size, checksum, crc)


@dataclass
class Spooled:
    """What became of a piece.

    Attributes:
        singles: Its records, where the recipe gives them one by one.
        batches: Its records, where the recipe gives `Rows`.
        length: Of them all, in the file.
        rejects: Each one's source, reason and detail. No source stands for the piece's own.
        failed: Whether the whole source is rejected.
        unreached: Whether that is because a file could not be opened, which may pass without the file changing.
        stalled: Whether it is because the work made no progress, which more time may mend.
    """

    singles: list[SpooledRecord] = field(default_factory=list)
    batches: list["pa.RecordBatch"] = field(default_factory=list)
    length: int = 0
    rejects: list[tuple[str, str, str]] = field(default_factory=list)
    tallies: Counter[str] = field(default_factory=Counter)
    failed: bool = False
    unreached: bool = False
    stalled: bool = False

    @property
    def records(self) -> int:
        return len(self.singles) + sum(map(len, self.batches))


def failure(reason: str, detail: str, *, unreached: bool = False) -> Spooled:
    return Spooled(rejects=[("", reason, detail)], failed=True, unreached=unreached)


def find_spans(encoder: Encoder, piece: Piece) -> list[Any]:
    try:
        return list(encoder.recipe.divide(piece.source))
    except (BadInput, FileNotFoundError, PermissionError):
        return []  # Building it whole meets the same fault, and reports it.


def spool_pieces(encoder: Encoder, pieces: Sequence[Piece], descriptor: int, offset: int) -> list[Spooled]:
    """Writes the pieces' records to an open file, from `offset` on."""
    results = []
    with open(descriptor, "wb", closefd=False) as file:
        file.seek(offset)
        for piece in pieces:
            heartbeat.beat()
            results.append(spooled := _spool_or_fail(encoder, piece, file))
            offset += spooled.length
            if spooled.failed:
                file.seek(offset)
    return results


def _spool_or_fail(encoder: Encoder, piece: Piece, file: IO[bytes]) -> Spooled:
    try:
        return _spool(encoder, piece, file)
    except BadInput as error:
        unreached = isinstance(error.__cause__ or error.__context__, FileNotFoundError | PermissionError)
        return failure(error.reason, error.detail, unreached=unreached)
    except FileNotFoundError:
        return failure("missing", "a file of this source was not there when it was read", unreached=True)
    except Indivisible as error:
        if piece.span is None:
            raise TypeError("only a span can raise Indivisible") from error
        raise
    except PermissionError:
        return failure("unreadable", "there is no permission to read a file of this source", unreached=True)


def _spool(encoder: Encoder, piece: Piece, file: IO[bytes]) -> Spooled:
    spooled, start = Spooled(), file.tell()
    for made in encoder.recipe.records(piece.source, piece.span):
        heartbeat.beat()
        if isinstance(made, Record | Rows) and isinstance(made, Rows) != encoder.recipe.rows_are_sources:
            raise TypeError("a recipe yields Rows if it has rows_are_sources, and otherwise Records")
        if isinstance(made, Record):
            try:
                payload = encoder.encode(made.values)
            except SchemaError as error:
                raise BadInput("invalid", f"record {made.key}: {error}") from error
            spooled.singles.append(encoder.write(file, made.key, payload))
        elif isinstance(made, Rows):
            from shardwright.transforms.engine.spool_rows import spool_rows  # Other kinds have no need of Arrow.

            spooled.batches.append(spool_rows(encoder, file, made))
        elif isinstance(made, Reject):
            spooled.rejects.append((made.source, made.reason, made.detail))
        else:
            spooled.tallies[made.what] += made.count
    spooled.length = file.tell() - start
    return spooled
