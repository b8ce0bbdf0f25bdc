"""A part: the finished records of one unit, as the cache keeps them.

    records | table of records (Arrow) | footer (JSON) | footer's length and CRC-32C, and a magic number

A part counts only with a valid footer. It is named for its contents, so making it twice is harmless.
"""

import struct
from collections.abc import Iterable, Sequence
from typing import NoReturn

import pyarrow as pa
import xxhash
from pydantic import BaseModel

from shardwright.formats import storage
from shardwright.formats.deflate import Chunk
from shardwright.formats.tfrecord import crc32c
from shardwright.transforms.engine.spool_rows import SPOOLED_COLUMNS

SUFFIX = ".part"

RECORD_TABLE = pa.schema(
    [
        *SPOOLED_COLUMNS,
        ("piece", pa.int32()),  # its place in the footer
        ("ordinal", pa.int64()),  # the record's place in time within its piece
        ("offset", pa.int64()),
    ]
)

_TRAILER = struct.Struct("<QI8s")
_MAGIC = b"SWPART\r\n"
_TAIL_BYTES = 16 * 1024  # Most footers fit, which saves a request.


class DamagedPart(Exception):
    """A part is not as it was written. Its work has to be done again."""


class Entry(BaseModel, frozen=True):
    """What became of one piece. See `Piece` and `Spooled`.

    Attributes:
        stalled_s: The time limit that it was rejected under, if it was.
    """

    source: str
    identity: str
    index: int
    count: int
    records: int
    rejects: tuple[tuple[str, str, str], ...] = ()
    tallies: tuple[tuple[str, int], ...] = ()
    failed: bool = False
    unreached: bool = False
    stalled_s: int | None = None


class TableRange(BaseModel, frozen=True):
    offset: int
    length: int
    crc: int


class Footer(BaseModel, frozen=True):
    entries: tuple[Entry, ...]
    table: TableRange


def write_part(shelf: str, entries: Sequence[Entry], table: pa.Table, records: Iterable[Chunk]) -> str:
    """Commits a part, and gives its name. `records` are the bytes that the table's offsets and lengths describe."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, RECORD_TABLE) as writer:
        writer.write_table(table)
    table_bytes = sink.getvalue().to_pybytes()
    where = TableRange(offset=table["length"].to_numpy().sum(), length=len(table_bytes), crc=crc32c(table_bytes))
    footer = Footer(entries=tuple(entries), table=where).model_dump_json(exclude_defaults=True).encode()
    name = xxhash.xxh3_128_hexdigest(xxhash.xxh3_128_digest(table_bytes) + footer) + SUFFIX
    with storage.create(storage.join(shelf, name)) as file:
        file.writelines(records)
        file.writelines([table_bytes, footer, _TRAILER.pack(len(footer), crc32c(footer), _MAGIC)])
    return name


def read_footer(path: str) -> Footer | None:
    """None where the part is damaged or gone."""
    try:
        tail = storage.read(path, -_TAIL_BYTES)
        if len(tail) < _TRAILER.size or not tail.endswith(_MAGIC):
            return None
        length, crc, _ = _TRAILER.unpack(tail[-_TRAILER.size :])
        wanted = min(length, 2**31) + _TRAILER.size
        footer = (tail[-wanted:] if wanted <= len(tail) else storage.read(path, -wanted))[: -_TRAILER.size]
    except FileNotFoundError:
        return None
    return Footer.model_validate_json(footer) if footer and crc32c(footer) == crc else None


def read_table(path: str, where: TableRange) -> pa.Table:
    data = read_range(path, where.offset, where.length)
    if crc32c(data) != where.crc:
        discard(path)
    return pa.ipc.open_stream(data).read_all()


def read_range(path: str, offset: int, length: int) -> bytes:
    try:
        return storage.read(path, offset, length)
    except FileNotFoundError:
        raise DamagedPart(path) from None


def discard(path: str) -> NoReturn:
    """For a part whose bytes turn out to be damaged."""
    storage.delete(path)
    raise DamagedPart(path)
