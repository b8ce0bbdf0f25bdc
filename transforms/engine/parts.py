"""A part is a file of finished work: some blocks of rows, and then a footer that lists them.

    block | block | ... | footer | the footer's length and checksum | magic number

Each block is an Arrow table with a checksum. A part counts only with a valid footer, so it is whole or absent.
"""

import struct
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import BinaryIO, Literal, NamedTuple, NoReturn

import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from shardwright.formats import storage
from shardwright.formats.columns import table_of
from shardwright.formats.threads import map_requests
from shardwright.transforms.engine.state.stored import read_range
from shardwright.transforms.engine.summary import Damaged

SUFFIX = ".part"

REPEAT = "~repeat"
"""In a shard, this and a number follow a key that is there already. A part holds keys without them."""

RECORDS = pa.schema(
    {
        "key": pa.string(),
        "source": pa.string(),  # as the index names it
        "row_hash": pa.uint64(),
        "source_id": pa.uint64(),  # of the source that made it, which for a row may be its whole file
        "order": pa.int64(),  # rises with time within that source; null for a row, whose key ends in its number
        "place": pa.uint64(),  # its place in the order of its split
        "size": pa.int64(),  # of the framed record
        "crc": pa.uint32(),  # of the serialized record
        "checksum": pa.uint32(),  # what a record that is deflated already adds to a stream
        "content": pa.uint64(),  # is the same for identical records, and 0 for those too small to be told apart
        "data": pa.large_binary(),  # the framed record, deflated if it is large
    }
)
NOTES = pa.schema(
    {
        "source_id": pa.uint64(),
        "source": pa.string(),  # what is rejected; null for the source itself, whose name may change
        "reason": pa.string(),  # null for a tally or a dropped record
        "detail": pa.string(),
        "count": pa.int64(),  # a tally's, and otherwise whether the reject counts towards the limit
        "key": pa.string(),  # of a dropped record, whose step is the detail
    }
)
ENTRIES = pa.schema(
    {
        "source_id": pa.uint64(),
        "contents_id": pa.uint64(),  # 0 in every span but the first
        "placement": pa.uint64(),  # a hash of all that the records' names, splits and places follow from
        "span": pa.int32(),
        "spans": pa.int32(),
        "records": pa.int64(),
        "made": pa.int64(),  # the records before the user's steps
        "rejects": pa.int64(),
        "failed": pa.bool_(),  # whether the source is rejected whole
        "stands_until_s": pa.float32(),  # a build with a longer --stall-timeout tries it again
    }
)
"""What became of each source in a part. A part holds either whole sources or one span."""

BlockKind = Literal["records", "places", "contents", "notes", "index", "owners", "vectors"]


class Block(NamedTuple):
    """Where a block lies in its part, and what it holds.

    Attributes:
        first: The place of its first record, and `last` that of its last.
        bytes: Of its records' data in all, and `largest` of the largest.
    """

    kind: str
    offset: int
    length: int
    checksum: int
    rows: int
    split: str = ""
    first: int = 0
    last: int = 0
    bytes: int = 0
    largest: int = 0


_BLOCKS = pa.schema(
    zip(
        Block._fields,
        ["string", "int64", "int64", "uint64", "int64", "string", "uint64", "uint64", "int64", "int64"],
        strict=True,
    )
)
_TRAILER = struct.Struct("<QQ8s")
_MAGIC = b"SWPART2\n"
_TAIL_BYTES = 32 << 10  # Most footers fit, which saves a request.
_DOWNLOAD_BYTES = 512 << 20  # This holds a shard of the usual size, which so takes one range from each part.
_REQUEST_BYTES = 8 << 20
_BLOCKS_AT_ONCE = 4096
_AS_IT_IS = pa.ipc.IpcWriteOptions(use_threads=False)
_COMPRESSED = pa.ipc.IpcWriteOptions(use_threads=False, compression="zstd")
_ON_THIS_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


@dataclass(frozen=True)
class Part:
    """The element that stands for a part, with its counts. It has no path where its work turned out to be damaged."""

    path: str | None
    records: int = 0
    rejects: int = 0
    bytes: int = 0


@dataclass(frozen=True)
class Footer:
    """Lists a part's `ENTRIES` and its blocks. `about` holds a few facts on the part as a whole."""

    path: str
    entries: pa.Table
    blocks: pa.Table
    about: Mapping[str, str]

    @cached_property
    def span(self) -> tuple[int, int] | None:
        """The index and count of the span that the part holds, or None if it holds whole sources."""
        if len(self.entries) != 1 or self.entries["spans"][0].as_py() == 1:
            return None
        return self.entries["span"][0].as_py(), self.entries["spans"][0].as_py()

    def blocks_of(self, kind: BlockKind) -> pa.Table:
        return self.blocks.filter(pc.equal(self.blocks["kind"], kind))

    def read(self, kind: BlockKind) -> Iterator[pa.Table]:
        return read_blocks(self.locate(kind))

    def locate(self, kind: BlockKind) -> Iterator[tuple[str, Block]]:
        return ((self.path, block) for block in as_blocks(self.blocks_of(kind)))


class PartWriter:
    """Takes a part's blocks. `entries` and `about` go into the footer."""

    def __init__(self, file: BinaryIO) -> None:
        self.entries = ENTRIES.empty_table()
        self.about: dict[str, str] = {}
        self._file = file
        self._blocks: list[Block] = []
        self._written = 0

    def add(self, kind: BlockKind, rows: pa.Table, split: str = "", *extent: int) -> None:
        """Writes a block. `extent` gives the remaining attributes of `Block`."""
        data = _serialize(rows, _COMPRESSED if kind in ("notes", "owners") else _AS_IT_IS)
        checksum = xxhash.xxh3_64_intdigest(data)
        self._blocks.append(Block(kind, self._written, len(data), checksum, len(rows), split, *extent))
        self._file.write(data)
        self._written += len(data)

    def finish(self) -> None:
        lists = {"entries": _as_one_value(self.entries), "blocks": _as_one_value(table_of(self._blocks, _BLOCKS))}
        footer = _serialize(pa.table(lists, metadata=self.about), _COMPRESSED)
        self._file.write(footer)
        self._file.write(_TRAILER.pack(len(footer), xxhash.xxh3_64_intdigest(footer), _MAGIC))


@contextmanager
def create_part(path: str) -> Iterator[PartWriter]:
    with storage.create(path) as file:
        yield (writer := PartWriter(file))
        writer.finish()


def read_footer(path: str) -> Footer | None:
    """Returns None where the part is gone, or its footer is damaged."""
    try:
        tail = storage.read(path, -_TAIL_BYTES)
        if len(tail) < _TRAILER.size or not tail.endswith(_MAGIC):
            return None
        length, checksum, _ = _TRAILER.unpack(tail[-_TRAILER.size :])
        wanted = min(length, 2**31) + _TRAILER.size
        footer = (tail[-wanted:] if wanted <= len(tail) else storage.read(path, -wanted))[: -_TRAILER.size]
    except FileNotFoundError:
        return None
    if not footer or xxhash.xxh3_64_intdigest(footer) != checksum:
        return None
    lists = _deserialize(footer)
    entries, blocks = (pa.Table.from_struct_array(lists[name][0].values) for name in ("entries", "blocks"))
    about = {name.decode(): value.decode() for name, value in (lists.schema.metadata or {}).items()}
    return Footer(path, entries, blocks, about)


def require_footer(path: str) -> Footer:
    return read_footer(path) or discard(path)


def as_blocks(blocks: pa.Table) -> Iterator[Block]:
    for batch in blocks.to_batches(_BLOCKS_AT_ONCE):
        yield from map(Block, *(batch[name].to_pylist() for name in Block._fields))


def read_blocks(blocks: Iterable[tuple[str, Block]]) -> Iterator[pa.Table]:
    """Yields the rows of some blocks, which are given with the paths of their parts. Raises `Damaged`."""
    remote: list[tuple[str, Block]] = []
    remote_bytes = 0
    for path, block in blocks:
        if not storage.is_remote(path) and not remote:
            yield _verified(path, block, read_range(path, block.offset, block.length))
            continue
        remote.append((path, block))
        remote_bytes += block.length
        if remote_bytes >= _DOWNLOAD_BYTES:
            yield from _download(remote)
            remote, remote_bytes = [], 0
    if remote:
        yield from _download(remote)


def _download(blocks: Sequence[tuple[str, Block]]) -> Iterator[pa.Table]:
    """Fetches neighbouring blocks in one request. They wait in a temporary file, so that memory stays flat."""
    requests: list[list[tuple[str, Block]]] = []
    for path, block in sorted(blocks, key=lambda each: (each[0], each[1].offset)):
        if requests and _continues(requests[-1], path, block):
            requests[-1].append((path, block))
        else:
            requests.append([(path, block)])

    def fetch(request: Sequence[tuple[str, Block]]) -> bytes:
        return read_range(request[0][0], request[0][1].offset, sum(block.length for _, block in request))

    with tempfile.TemporaryFile() as file:
        offsets: dict[tuple[str, Block], int] = {}
        for request, data in zip(requests, map_requests(fetch, requests, blocks[0][0]), strict=True):
            offsets |= {located: file.tell() + located[1].offset - request[0][1].offset for located in request}
            file.write(data)
        for path, block in blocks:
            file.seek(offsets[path, block])
            yield _verified(path, block, file.read(block.length))


def _continues(request: Sequence[tuple[str, Block]], path: str, block: Block) -> bool:
    (own_path, first), (_, last) = request[0], request[-1]
    is_next = path == own_path and block.offset == last.offset + last.length
    return is_next and block.offset - first.offset < _REQUEST_BYTES


def _verified(path: str, block: Block, data: bytes) -> pa.Table:
    if xxhash.xxh3_64_intdigest(data) != block.checksum:
        discard(path)
    return _deserialize(data)


def discard(path: str) -> NoReturn:
    """Deletes a part that turns out to be damaged, so that the next plan has its work done again."""
    storage.delete(path)
    raise Damaged(path)


def _serialize(table: pa.Table, options: pa.ipc.IpcWriteOptions) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue()).cast("B")


def _deserialize(data: bytes) -> pa.Table:
    return pa.ipc.open_stream(data, options=_ON_THIS_THREAD).read_all()


def _as_one_value(table: pa.Table) -> pa.Array:
    """Makes a list of the table's rows, so that tables of different lengths can stand side by side."""
    rows = pa.StructArray.from_arrays([column.combine_chunks() for column in table.columns], table.column_names)
    return pa.ListArray.from_arrays([0, len(rows)], rows)
