"""The TFRecord container: each record is its length, a checksum of that, its bytes, and a checksum of those."""

import io
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from operator import xor
from typing import TYPE_CHECKING, Any, BinaryIO

import google_crc32c
from zlib_ng import zlib_ng

from shardwright.formats.deflate import Chunk, Compression, Zeros
from shardwright.formats.errors import DataError

if TYPE_CHECKING:
    import pyarrow as pa

HEADER_BYTES = 12
FRAMING_BYTES = HEADER_BYTES + 4

_MAX_RECORD_BYTES = 2**31  # where protobuf ends
_MASK = 0xA282EAD8
_JOIN_BELOW = 1 << 20
_READ_BYTES = 1 << 18
_SKIP_ZEROS_FROM = 1 << 16


class DamagedRecord(DataError):
    """A TFRecord file cannot be read from this record on. `offset` counts bytes after decompression."""

    def __init__(self, number: int, offset: int, fault: str) -> None:
        super().__init__(number, offset, fault)
        self.number = number
        self.offset = offset
        self.fault = fault

    def __str__(self) -> str:
        return f"record {self.number} at byte {self.offset}: {self.fault}"


@dataclass(frozen=True, slots=True)
class Stored:
    """A record's bytes, and where its framing starts in the file after decompression."""

    offset: int
    payload: bytes


@dataclass(frozen=True, slots=True)
class Streamed:
    """A long stretch of a record, which is made a chunk at a time as it is written.

    Attributes:
        made_from: Far fewer bytes from which it follows, and by which it is compared with others.
    """

    size: int
    chunks: Callable[[], Iterator[Chunk]]
    made_from: tuple[Chunk, ...]

    def __len__(self) -> int:
        return self.size


Part = Chunk | Streamed


def expand(parts: Iterable[Part]) -> Iterator[Chunk]:
    for part in parts:
        if isinstance(part, Streamed):
            yield from part.chunks()
        else:
            yield part


def crc32c(data: Chunk, so_far: int = 0) -> int:
    if isinstance(data, Zeros) and len(data) >= _SKIP_ZEROS_FROM:
        crc, changes = _effect_of_zeros(len(data))
        return reduce(xor, (change for bit, change in enumerate(changes) if so_far >> bit & 1), crc)
    return int(google_crc32c.extend(so_far, data))


@cache
def _effect_of_zeros(size: int) -> tuple[int, list[int]]:
    """A CRC is linear. So this gives the result where it starts from 0, and what each bit of the start changes."""
    zeros = bytes(size)
    from_nothing = crc32c(zeros)
    return from_nothing, [crc32c(zeros, 1 << bit) ^ from_nothing for bit in range(32)]


def footer_for(crc: int) -> bytes:
    """Returns the four bytes that follow a record, or its length, with this CRC-32C."""
    return struct.pack("<I", ((crc >> 15 | crc << 17) + _MASK) & 0xFFFFFFFF)


class Framed:
    """Iterates over a record's chunks with the framing around them. Those of a large record are not copied.

    Attributes:
        size: Of the record with its framing.
        crc: Of the record without it, once the chunks have been gone through.
    """

    def __init__(self, payload: Sequence[Part]) -> None:
        self._payload = payload
        self.size = sum(map(len, payload)) + FRAMING_BYTES
        self.crc = 0

    def __iter__(self) -> Iterator[Chunk]:
        size = self.size - FRAMING_BYTES
        if size >= _JOIN_BELOW:
            return self._in_chunks(size)
        payload = b"".join(expand(self._payload))
        self.crc = crc32c(payload)
        return iter((_header(size), payload, footer_for(self.crc)))

    def _in_chunks(self, size: int) -> Iterator[Chunk]:
        yield _header(size)
        self.crc = 0
        for chunk in expand(self._payload):
            self.crc = crc32c(chunk, self.crc)
            yield chunk
        yield footer_for(self.crc)


def frame_column(payloads: "pa.Array") -> tuple["pa.Array", Any]:
    """Returns each large binary value with its framing, and their CRCs. It is far quicker than `Framed` for each."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.compute as pc

    sizes = pc.binary_length(payloads).dictionary_encode()
    headers = pa.array(map(_header, sizes.dictionary.to_pylist()), pa.large_binary()).take(sizes.indices)
    crcs = np.array(list(map(google_crc32c.value, payloads.to_numpy(zero_copy_only=False))), np.uint32)
    masked = ((crcs >> 15 | crcs << 17) + np.uint32(_MASK)).astype("<u4")
    footers = pa.Array.from_buffers(pa.binary(4), len(masked), [None, pa.py_buffer(masked)]).cast(pa.large_binary())
    return pc.binary_join_element_wise(headers, payloads, footers, pa.scalar(b"", pa.large_binary())), crcs


@lru_cache(maxsize=1 << 16)
def _header(size: int) -> bytes:
    length = struct.pack("<Q", size)
    return length + footer_for(crc32c(length))


def unframe(framed: Chunk) -> memoryview:
    """The payload of the record that `framed` starts with. Raises ValueError where it is damaged."""
    view = memoryview(framed)
    end = HEADER_BYTES + _payload_size(view[:HEADER_BYTES])
    payload = view[HEADER_BYTES:end]
    _verify(payload, view[end : end + 4], end - HEADER_BYTES)
    return payload


def _payload_size(header: Chunk) -> int:
    if len(header) < HEADER_BYTES:
        raise ValueError(f"the file ends {len(header)} bytes into a record's header. Is it cut short?")
    if footer_for(crc32c(header[:8])) != header[8:]:
        raise ValueError("the record's length does not match its checksum")
    size = int.from_bytes(header[:8], "little")
    if size > _MAX_RECORD_BYTES:
        raise ValueError(f"the record claims {size} bytes, and protobuf ends at 2 GiB")
    return size


def _verify(payload: Chunk, checksum: Chunk, size: int) -> None:
    if len(checksum) < 4:
        raise ValueError(f"the file ends {len(payload)} bytes into a record of {size}. Is it cut short?")
    if footer_for(crc32c(payload)) != checksum:
        raise ValueError("the record's bytes do not match their checksum")


def detect_compression(start: bytes) -> Compression:
    """Tells a file's compression from its first 12 bytes."""
    if footer_for(crc32c(start[:8])) == start[8:HEADER_BYTES]:  # First, as a length can look like either signature.
        return "none"
    if start[:2] == b"\x1f\x8b":
        return "gzip"
    is_zlib = len(start) >= 2 and start[0] & 0x8F == 8 and int.from_bytes(start[:2]) % 31 == 0
    return "zlib" if is_zlib else "none"


def read_records(file: BinaryIO, compression: Compression) -> Iterator[Stored]:
    """Streams a file's records, verifying every checksum on the way. Raises `DamagedRecord` at the first fault."""
    stream = file if compression == "none" else _Inflating(file, compression)
    number = offset = 0
    try:
        while header := stream.read(HEADER_BYTES):
            size = _payload_size(header)
            payload = stream.read(size)
            _verify(payload, stream.read(4), size)
            yield Stored(offset, payload)
            number += 1
            offset += size + FRAMING_BYTES
    except ValueError as error:
        raise DamagedRecord(number, offset, str(error)) from error


def record_offsets(file: BinaryIO) -> Iterator[int]:
    """Yields where each record of an uncompressed file starts. It reads and verifies only their headers."""
    number = offset = 0
    try:
        while header := file.read(HEADER_BYTES):
            size = _payload_size(header)
            yield offset
            number += 1
            offset = file.seek(offset + size + FRAMING_BYTES)
    except ValueError as error:
        raise DamagedRecord(number, offset, str(error)) from error


class _Inflating:
    """Inflates no further than it is asked to, so that a fault is blamed on the record that holds it."""

    def __init__(self, file: BinaryIO, compression: Compression) -> None:
        self._file = file
        self._is_gzip = compression == "gzip"
        self._window = 31 if self._is_gzip else 15
        self._inflater = zlib_ng.decompressobj(self._window)
        self._block = memoryview(b"")

    def read(self, size: int) -> bytes:
        inflated = io.BytesIO()
        while (wanted := size - inflated.tell()) > 0:
            if not self._block:
                self._block = memoryview(self._file.read(_READ_BYTES))
            if self._inflater.eof:
                if not self._block:
                    break
                if not self._is_gzip:
                    raise ValueError("more data follows the end of the ZLIB stream, and TensorFlow would not read it")
                self._inflater = zlib_ng.decompressobj(self._window)
            # The inflater copies the input that it does not use, so it is given little more than it needs.
            given = self._block[: wanted + 256]
            try:
                output = self._inflater.decompress(given, wanted)
            except zlib_ng.error as error:  # type: ignore[misc]  # Its stub calls the class an instance.
                raise ValueError(f"the compressed data is damaged ({error})") from error
            if not (given or output or self._inflater.eof):
                raise ValueError("the compressed stream stops before its end. Is the file cut short?")
            unused = self._inflater.unused_data if self._inflater.eof else self._inflater.unconsumed_tail
            self._block = self._block[len(given) - len(unused) :]
            inflated.write(output)
        return inflated.getvalue()
