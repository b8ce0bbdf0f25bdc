"""GZIP and ZLIB streams that are put together from segments, each of which can be inflated alone.

A segment is raw deflate data that ends in a full flush. Any number of them between one header and one trailer are
an ordinary stream. Whole streams laid end to end are not: TensorFlow reads the first ZLIB stream and stops, silently.
"""

import itertools
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from isal import isal_zlib
from zlib_ng import zlib_ng

Compression = Literal["none", "gzip", "zlib"]
Chunk = bytes | memoryview

_RAW = -15  # zlib's window size for data with no header or trailer
_HEADERS = {"none": b"", "gzip": b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff", "zlib": b"\x78\x01"}
_ONE_STORED_BYTE = b"\x00\x01\x00\xfe\xff"
_LAST_BLOCK = b"\x03\x00"
_ADLER_MODULUS = 65521
_MOST_ZEROS = 1 << 20


@dataclass(frozen=True, slots=True)
class Segment:
    """Deflated bytes, with the size and checksum of what they inflate to: CRC-32 for GZIP, Adler-32 for ZLIB."""

    data: Chunk
    size: int
    checksum: int


class Zeros(bytes):
    """Zero bytes that are compressed once in a process, however often they occur. `zeros` makes them."""


def zeros(size: int) -> Iterator[Zeros]:
    """So many zero bytes, in chunks of a few sizes."""
    while size:
        chunk = _zeros(min(1 << size.bit_length() - 1, _MOST_ZEROS))
        size -= len(chunk)
        yield chunk


@cache
def _zeros(size: int) -> Zeros:
    return Zeros(size)


@cache
def _deflated_zeros(size: int, compression: Compression) -> Segment:
    return _deflate([bytes(size)], compression, 9)


def deflate(chunks: Iterable[Chunk], compression: Compression, level: int) -> Segment:
    """Compresses the chunks as one segment. Level 1 is ISA-L, several times faster than zlib-ng at 2 to 9."""
    pieces, whole = [], Envelope(compression)
    for are_zeros, run in itertools.groupby(filter(len, chunks), lambda chunk: isinstance(chunk, Zeros)):
        ready = (_deflated_zeros(len(chunk), compression) for chunk in run)
        for segment in ready if are_zeros else [_deflate(run, compression, level)]:
            pieces.append(segment.data)
            whole.add(segment)
    return Segment(b"".join(pieces), whole.size, whole.checksum)


def _deflate(chunks: Iterable[Chunk], compression: Compression, level: int) -> Segment:
    rest = iter(chunks)
    first = memoryview(next(rest))
    # With no history, ISA-L's output depends on the address of its state, in about 1 short input in 1,000. So the
    # first byte goes in a stored block of its own, and is then handed over as the history.
    lead = bytes(first[:1])
    deflater = (isal_zlib if level == 1 else zlib_ng).compressobj(level, zlib_ng.DEFLATED, _RAW, zdict=lead)
    update = isal_zlib.crc32 if compression == "gzip" else isal_zlib.adler32
    pieces, size, checksum = [_ONE_STORED_BYTE + lead], 1, update(lead)
    for chunk in itertools.chain([first[1:]], rest):
        pieces.append(deflater.compress(chunk))
        size += len(chunk)
        checksum = update(chunk, checksum)
    pieces.append(deflater.flush(zlib_ng.Z_FULL_FLUSH))
    return Segment(b"".join(pieces), size, checksum)


def compress(chunks: Iterable[Chunk], compression: Compression, level: int = 1) -> bytes:
    """Returns a whole GZIP or ZLIB stream."""
    envelope, segment = Envelope(compression), deflate(chunks, compression, level)
    envelope.add(segment)
    return b"".join([envelope.header, segment.data, envelope.trailer])


def inflate(segment: Chunk) -> bytes:
    """The bytes of one segment. Raises ValueError where it is damaged."""
    try:
        return isal_zlib.decompressobj(_RAW).decompress(segment)
    except isal_zlib.error as error:  # type: ignore[misc]  # Its stub calls the class an instance.
        raise ValueError(f"the compressed data is damaged ({error})") from error


class Envelope:
    """The header and trailer around a stream's segments. Both are empty without compression."""

    def __init__(self, compression: Compression) -> None:
        self._compression = compression
        self.header = _HEADERS[compression]
        self.size = 0
        self.checksum = 1 if compression == "zlib" else 0

    def add(self, segment: Segment) -> None:
        """Accounts for the next segment, without inflating it."""
        combine = zlib_ng.crc32_combine if self._compression == "gzip" else _adler32_combine
        self.checksum = combine(self.checksum, segment.checksum, segment.size)
        self.size += segment.size

    @property
    def trailer(self) -> bytes:
        if self._compression == "gzip":
            return _LAST_BLOCK + struct.pack("<II", self.checksum, self.size % 2**32)
        return _LAST_BLOCK + struct.pack(">I", self.checksum) if self._compression == "zlib" else b""


def _adler32_combine(first: int, second: int, second_size: int, /) -> int:
    # No Python binding exposes this. The low half is 1 plus the sum of the bytes; the high half sums the low half
    # after each byte, so the first stream's bytes count once more for every byte of the second.
    carried = (first & 0xFFFF) - 1
    low = (carried + (second & 0xFFFF)) % _ADLER_MODULUS
    high = ((first >> 16) + (second >> 16) + second_size * carried) % _ADLER_MODULUS
    return high << 16 | low
