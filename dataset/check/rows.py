"""Checks a dataset's small, flat records thousands at a time, which is about twenty times as fast as one by one.

It only ever proves that a shard is sound. At anything unusual it raises `Doubt`, and the shard is then checked
record by record, which says what is wrong and where.
"""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from zlib_ng import zlib_ng

from shardwright.dataset.index_rows import read_rows
from shardwright.dataset.manifest import ShardInfo
from shardwright.formats import DataError, tfrecord
from shardwright.formats.columns import Integers, join_bytes, split_bytes, starts_of
from shardwright.formats.deflate import Compression, Envelope, inflate
from shardwright.schemas import Bytes, Field, Float, Int, Raw, Schema, Text
from shardwright.schemas.encoding.content import ORIGIN
from shardwright.schemas.encoding.wire import FIELD_1, FIELD_2, LIST_TAGS
from shardwright.schemas.errors import Mismatch
from shardwright.schemas.fields import resolve

MOST_RECORD_BYTES = 2048
"""On average. Beyond this, a row group of records takes much memory, and checking one by one costs little more."""

_COLUMNS = ("split", "shard", "size", "offset", "length", "skip", "crc")
_LONGEST_VARINT = 10
_MOST_GROUP_BYTES = 64 << 20  # Records that compress well can be far larger than their shard suggests.


class Doubt(Exception):
    """The shard may be unsound."""


@dataclass(frozen=True)
class SoundRows:
    """Consecutive records that are sound.

    Attributes:
        offsets: Of their framing in the file, after decompression.
        content_bytes: The size of each one's values, as `Content` counts it.
        not_finite: The number of records with NaN or infinity, by the field that may hold such numbers.
    """

    payloads: pa.Array
    offsets: Integers
    content_bytes: Integers
    not_finite: Counter[str]


def is_flat(schema: Schema) -> bool:
    """Says whether all fields are numbers or single strings, and none can be a record's origin."""

    def is_plain(field: object) -> bool:
        if isinstance(field, Text | Bytes):
            return not field.shape
        return type(field) in (Int, Float) or (isinstance(field, Raw) and field.dtype in ("float32", "float64"))

    return all(is_plain(field) and name != ORIGIN and "/" not in name for name, field in schema.fields.items())


def read_sound_rows(
    file: BinaryIO, info: ShardInfo, compression: Compression, index: str, first_row: int, split: str, schema: Schema
) -> Iterator[SoundRows]:
    """Yields a shard's records by the row groups of its index, if they agree with that and with the manifest."""
    stream, left = _Stream(file, compression), info.records
    try:
        with closing(read_rows(index, _COLUMNS, first_row)) as groups:
            while left:
                rows = next(groups, pa.table({}))[:left]
                _require(len(rows) and not any(column.null_count for column in rows.columns))
                for column, true in (("split", split), ("shard", info.published_path)):
                    _require(pc.all(pc.equal(rows[column], true)).as_py())
                size, offset, length, skip, crc = (rows[column].to_numpy() for column in _COLUMNS[2:])
                _require(size.min() > 0 and min(length.min(), skip.min() + 1) > 0 and length.max() <= info.bytes)
                offsets, framed = stream.take(size + tfrecord.FRAMING_BYTES, offset, length, skip)
                payloads = pc.binary_slice(
                    split_bytes(framed, size + tfrecord.FRAMING_BYTES), tfrecord.HEADER_BYTES, -4
                )
                rightly_framed, true_crc = tfrecord.frame_column(payloads)
                _require(bytes(join_bytes(rightly_framed)) == framed and np.array_equal(crc, true_crc))
                yield SoundRows(payloads, offsets, *check_columns(payloads, schema))
                left -= len(rows)
        _require(stream.finish() == info.sha256 and file.tell() == info.bytes)
    except (DataError, ValueError, zlib_ng.error) as error:  # type: ignore[misc]  # Its stub calls it an instance.
        raise Doubt from error


def _require(condition: object) -> None:
    if not condition:
        raise Doubt


class _Stream:
    """Reads a shard once from start to end, and makes sure that its index leads to the same bytes."""

    def __init__(self, file: BinaryIO, compression: Compression) -> None:
        self._file = file
        self._hash = hashlib.sha256()
        self._inflater = None if compression == "none" else zlib_ng.decompressobj(31 if compression == "gzip" else 15)
        self._taken = 0  # bytes after decompression
        self._waiting = b""  # inflated, and not yet taken
        self._last_place = self._last_span = (0, 0)  # the last segment's offset and length, and its inflated ends
        self._header_bytes = len(Envelope(compression).header)

    def take(self, sizes: Integers, offset: Integers, length: Integers, skip: Integers) -> tuple[Integers, bytes]:
        """Returns where the next framed records start, and their bytes, given their sizes and places in the index."""
        edges = self._taken + starts_of(sizes)
        wanted = int(edges[-1]) - self._taken
        _require(wanted <= _MOST_GROUP_BYTES)
        if self._inflater is None:
            _require(np.array_equal(offset, edges[:-1]) and np.array_equal(length, sizes) and not skip.any())
            self._waiting = self._read(wanted)
        else:
            starts, ends = self._read_segments(offset, length)
            _require(np.array_equal(starts + skip, edges[:-1]) and (edges[1:] <= ends).all())
        framed, self._waiting = self._waiting[:wanted], self._waiting[wanted:]
        _require(len(framed) == wanted)
        self._taken += wanted
        return edges[:-1], framed

    def finish(self) -> str:
        """Returns the file's SHA-256, if nothing but the end of the stream follows the last record."""
        rest = self._read(64)
        if self._inflater is not None:
            _require(not self._inflater.decompress(rest) and self._inflater.eof)
            rest = self._inflater.unused_data
        _require(not (rest or self._waiting or self._read(1)))
        return self._hash.hexdigest()

    def _read_segments(self, offset: Integers, length: Integers) -> tuple[Integers, Integers]:
        """Returns where each record's segment starts and ends. It must inflate alone as it does within the stream."""
        assert self._inflater is not None
        if not self._file.tell():
            _require(not self._inflater.decompress(self._read(self._header_bytes)))
        is_first = (np.diff(offset, prepend=-1) != 0) | (np.diff(length, prepend=-1) != 0)
        pieces, end, spans = [self._waiting], self._taken + len(self._waiting), []
        for place in zip(offset[is_first].tolist(), length[is_first].tolist(), strict=True):
            if place != self._last_place:  # A segment may reach into the next row group.
                _require(place[0] == self._file.tell())
                stored = self._read(place[1])
                pieces.append(inflate(stored))
                _require(self._inflater.decompress(stored) == pieces[-1])
                self._last_place, self._last_span = place, (end, end + len(pieces[-1]))
                end += len(pieces[-1])
            spans.append(self._last_span)
        self._waiting = b"".join(pieces)
        starts, ends = np.array(spans)[is_first.cumsum() - 1].T
        return starts, ends

    def _read(self, size: int) -> bytes:
        self._hash.update(data := self._file.read(size))
        return data


class _Messages:
    """Walks through many protobuf messages of one layout in step."""

    def __init__(self, payloads: pa.Array) -> None:
        edges = starts_of(pc.binary_length(payloads).to_numpy())
        self.data = np.frombuffer(join_bytes(payloads), np.uint8)
        self.at, self.ends = edges[:-1].astype(np.int64), edges[1:].astype(np.int64)

    def expect(self, literal: bytes) -> None:
        for byte in literal:
            _require((self.data.take(self.at, mode="clip") == byte).all())
            self.at = self.at + 1

    def enter(self, tag: bytes, rows: Any = slice(None)) -> Integers:
        """Steps over the header of a field, in some rows or in all, and returns where each of those fields ends."""
        at = self.at[rows]
        _require((self.data.take(at, mode="clip") == tag[0]).all())
        low, high = (self.data.take(at + step, mode="clip").astype(np.int64) for step in (1, 2))
        is_long = low >> 7
        _require(not (is_long & high >> 7).any())  # The field has 16 KB or more.
        self.at[rows] = at = at + 2 + is_long
        return np.asarray(at + (low & 0x7F) + (high << 7) * is_long)

    def take_until(self, ends: Integers) -> pa.Array:
        _require((self.at <= ends).all() and (ends <= self.ends).all())
        edges = np.column_stack([self.at, ends]).ravel()
        spans = pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, [None, *map(pa.py_buffer, (edges, self.data))])
        self.at = ends.astype(np.int64)
        return spans.take(np.arange(0, len(edges), 2))


def check_columns(payloads: pa.Array, schema: Schema) -> tuple[Integers, Counter[str]]:
    """Checks the values. Returns each record's content size, and how many have NaN or infinity in each field.

    It takes the features to be the schema's and no others, in the order in which Shardwright writes them.
    """
    messages = _Messages(payloads)
    content_bytes, not_finite = np.zeros(len(payloads), np.int64), Counter[str]()
    _require(np.array_equal(messages.enter(FIELD_1), messages.ends))
    for name, field in sorted(schema.fields.items()):
        assert isinstance(field, Field)
        ends = messages.enter(FIELD_1)
        _require((messages.enter(FIELD_1) - messages.at == len(name.encode())).all())
        messages.expect(name.encode())
        for tag in (FIELD_2, LIST_TAGS[field.list_type]):
            _require(np.array_equal(messages.enter(tag), ends))
        has_values = messages.at < ends
        _require(has_values.all() or field.list_type != "bytes")
        _require(np.array_equal(messages.enter(FIELD_1, has_values), ends[has_values]))
        values = messages.take_until(ends)
        sizes = pc.binary_length(values).to_numpy()
        if isinstance(field, Int):
            numbers, sizes = _varints(values, sizes)
            _check_numbers(field, numbers, sizes)
        elif isinstance(field, Float | Raw):
            dtype = field.domain.dtype.newbyteorder("<") if isinstance(field, Raw) else np.dtype("<f4")
            _require(not (sizes % dtype.itemsize).any())
            not_finite[name] = _check_numbers(field, np.frombuffer(join_bytes(values), dtype), sizes // dtype.itemsize)
        elif isinstance(field, Text):
            _require_utf8(values)
        content_bytes += sizes
    _require(np.array_equal(messages.at, messages.ends))
    return content_bytes, +not_finite


def _require_utf8(values: pa.Array) -> None:
    try:
        values.cast(pa.large_string())
    except pa.ArrowInvalid:
        raise Doubt from None


def _varints(values: pa.Array, sizes: Integers) -> tuple[NDArray[np.int64], Integers]:
    """Returns the numbers of all packed lists, and how many each list has."""
    groups, edges = np.frombuffer(join_bytes(values), np.uint8), starts_of(sizes)
    is_last = groups < 0x80
    _require(is_last[edges[1:][sizes > 0] - 1].all())
    bounds = np.concatenate([[0], np.flatnonzero(is_last) + 1])
    widths = np.diff(bounds)
    _require(widths.max(initial=0) <= _LONGEST_VARINT)
    shifts = 7 * (np.arange(len(groups)) - bounds[:-1].repeat(widths))
    numbers = np.bitwise_or.reduceat((groups & 0x7F).astype(np.int64) << shifts, bounds[:-1])
    return numbers, np.diff(bounds.searchsorted(edges))


def _check_numbers(field: Int | Float | Raw, numbers: NDArray[Any], counts: Integers) -> int:
    """Takes the numbers of all records end to end, and returns how many records have one that is not finite."""
    try:
        field.domain.convert(numbers)
        for count in np.unique(counts).tolist():
            resolve(field.shape, count)
    except Mismatch:
        raise Doubt from None
    return len(np.unique(starts_of(counts).searchsorted(np.flatnonzero(~np.isfinite(numbers)), side="right")))
