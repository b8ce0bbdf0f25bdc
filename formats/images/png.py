"""Verifies a PNG's pixel data, and decodes the commonest kinds quickly.

Pillow and FFmpeg both take a PNG that has too few rows for a whole one, so its data is inflated and measured here.
ISA-L inflates faster than either, which leaves FFmpeg only the rows' filters to undo.

On photos and depth maps of 128 to 1,242 pixels across, OpenCV 5.1 takes 1.1 to 2.1 times as much processor time.
imagecodecs 2026.3 takes 0.8 to 1.4 times as much, and would add 80 MB to an installation.
"""

import struct
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
from isal import igzip_lib, isal_zlib
from numpy.typing import NDArray

from shardwright.formats.images.codecs import image_format, png_header

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_SIGNATURE_BYTES, _HEADER_END = 8, 33
_LAYOUT = struct.Struct(">24xBB2xB")  # Bits, colour type and interlacing.
_CHUNK_START, _CHUNK_CRC = struct.Struct(">I4s"), struct.Struct(">I")
_STORED_BLOCK, _LARGEST_STORED_BLOCK = struct.Struct("<?HH"), 0xFFFF  # Is it the last, its length, and that inverted.
_PALETTE = 3
_PLAIN_KINDS = {(8, 0), (16, 0), (8, 2), (8, 6)}  # Bits and colour type: grey, deep grey, RGB and RGBA.
_TEXT_CHUNKS = (b"tEXt", b"zTXt", b"iTXt")
_TEXTS_WITH_ORIENTATION = (b"exif\0", b"Raw profile type exif\0", b"XML:com.adobe.xmp\0")
_LAST_FILTER = 4
# The left, top, step across and step down of each pass of an interlaced image.
_ADAM7 = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_ONE_PASS = ((0, 0, 1, 1),)

_this_thread = threading.local()


class Png:
    """A PNG whose chunks have been listed. A fault raises ValueError, with a phrase that names what the bytes are.

    Attributes:
        has_transparency: Whether it has an alpha channel, or names colours that are transparent.
        is_plain: Whether `pixels` can decode it, and nothing else in the file bears on how it is shown.
    """

    def __init__(self, data: bytes) -> None:
        self.header = png_header(data)
        self._data = data
        self._bits, self._colour_type, self._is_interlaced = _LAYOUT.unpack_from(data)
        self._chunks = list(chunks(data))
        may_be_turned = any(_may_hold_orientation(kind, body) for kind, body, _ in self._chunks)
        kinds = {kind for kind, _, _ in self._chunks}
        self.has_transparency = self.header.channels in (2, 4) or b"tRNS" in kinds
        self.is_plain = (
            (self._bits, self._colour_type) in _PLAIN_KINDS
            and not (self._is_interlaced or may_be_turned)
            and kinds.isdisjoint((b"tRNS", b"acTL"))
        )

    def filtered_rows(self) -> bytes:
        """The inflated data, if it is whole. Limit the image's size first."""
        bodies = []
        for kind, body, crc in self._chunks:
            if kind in (b"IHDR", b"IDAT") and _crc(kind, body) != crc:
                raise ValueError("a PNG with a wrong checksum")
            if kind == b"IDAT":
                bodies.append(body)
        expected = self._filtered_bytes()
        try:
            # The byte to spare lets it reach the stream's own checksum.
            rows = igzip_lib.IgzipDecompressor(igzip_lib.DECOMP_ZLIB).decompress(b"".join(bodies), expected + 1)
        except isal_zlib.error:  # type: ignore[misc]  # Its stub calls the class an instance.
            raise ValueError("a PNG that does not decode") from None
        if len(rows) < expected:
            raise ValueError(f"a PNG with {len(rows):,} of its {expected:,} bytes of pixels")
        return rows[:expected]

    def pixels(self) -> NDArray[Any]:
        """Those of a plain PNG: (height, width) for grey, and otherwise with an axis of channels."""
        import av

        rows = self.filtered_rows()
        # Each row starts with its filter, and FFmpeg passes over one that it does not know.
        if not rows or np.frombuffer(rows, np.uint8)[:: len(rows) // self.header.height].max() > _LAST_FILTER:
            raise ValueError("a PNG that does not decode")
        stored = [self._data[:_HEADER_END], *chunk(b"IDAT", _uncompressed_stream(rows)), *chunk(b"IEND", b"")]
        packet = av.Packet(b"".join(stored))
        packet.is_keyframe = True  # Or it would be taken as a difference from the image before.
        try:
            (frame,) = _decoder().decode(packet)
        except (av.FFmpegError, ValueError):
            raise ValueError("a PNG that does not decode") from None
        return np.ascontiguousarray(frame.to_ndarray())

    def _filtered_bytes(self) -> int:
        pixel_bits = self._bits * (1 if self._colour_type == _PALETTE else self.header.channels)
        total = 0
        for left, top, across, down in _ADAM7 if self._is_interlaced else _ONE_PASS:
            if columns := len(range(left, self.header.width, across)):
                total += len(range(top, self.header.height, down)) * (1 + (columns * pixel_bits + 7) // 8)
        return total


def encode_flat(mask: NDArray[np.uint8]) -> bytes:
    """Encodes (height, width) of few levels as a grey PNG.

    Its rows need no filter. On COCO's masks that takes a tenth of OpenCV's time, and gives half the bytes.
    """
    height, width = mask.shape
    rows = np.zeros((height, 1 + width), np.uint8)  # Each starts with its filter, and 0 is none.
    rows[:, 1:] = mask
    header = chunk(b"IHDR", struct.pack(">IIB4x", width, height, 8))
    return b"".join([_SIGNATURE, *header, *chunk(b"IDAT", isal_zlib.compress(rows.data, 1)), *chunk(b"IEND", b"")])


def has_16_bits(data: bytes) -> bool:
    """Whether the bytes start like a PNG of that depth."""
    return image_format(data) == "PNG" and len(data) >= _LAYOUT.size and _LAYOUT.unpack_from(data)[0] == 16


def chunks(data: bytes) -> Iterator[tuple[bytes, memoryview, int]]:
    """The kind, the body and the stated checksum of each."""
    view, at, kind = memoryview(data), _SIGNATURE_BYTES, b""
    while kind != b"IEND":
        try:
            length, kind = _CHUNK_START.unpack_from(data, at)
            start = at + _CHUNK_START.size
            (crc,) = _CHUNK_CRC.unpack_from(data, start + length)
        except struct.error:
            raise ValueError("a PNG with a damaged chunk") from None
        yield kind, view[start : start + length], crc
        at = start + length + _CHUNK_CRC.size


def _may_hold_orientation(kind: bytes, body: memoryview) -> bool:
    return kind == b"eXIf" or (kind in _TEXT_CHUNKS and bytes(body).startswith(_TEXTS_WITH_ORIENTATION))


def _uncompressed_stream(data: bytes) -> bytes:
    """A zlib stream of stored blocks. zlib's level 0 gives the same, but takes long to set up for each small image."""
    pieces: list[bytes | memoryview] = [b"\x78\x01"]
    for start in range(0, len(data), _LARGEST_STORED_BLOCK):
        block = memoryview(data)[start : start + _LARGEST_STORED_BLOCK]
        pieces += [_STORED_BLOCK.pack(start + len(block) == len(data), len(block), len(block) ^ 0xFFFF), block]
    return b"".join([*pieces, isal_zlib.adler32(data).to_bytes(4)])


def chunk(kind: bytes, body: bytes) -> list[bytes]:
    return [_CHUNK_START.pack(len(body), kind), body, _CHUNK_CRC.pack(_crc(kind, body))]


def _crc(kind: bytes, body: bytes | memoryview) -> int:
    return isal_zlib.crc32(body, isal_zlib.crc32(kind))


def _decoder() -> Any:
    """One for each thread, since opening it costs a third as much as a small image does."""
    if not hasattr(_this_thread, "decoder"):
        import av

        _this_thread.decoder = av.CodecContext.create("png", "r")
        _this_thread.decoder.thread_count = 1
    return _this_thread.decoder
