"""Decodes the usual JPEG straight into an array. For a small one, Pillow's way takes three times as long."""

import re
import struct
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.images.codecs import reduction_flag
from shardwright.formats.images.framing import MOST_PIXELS, Size

FILLER = 128
"""What libjpeg shows where a scan's data has run out."""

_SEGMENT, _FRAME = struct.Struct(">HH"), struct.Struct(">BHHB")
_START, _END = b"\xff\xd8", b"\xff\xd9"
_START_OF_SCAN, _COMMENT = 0xFFDA, 0xFFFE
_FRAMES = (0xFFC0, 0xFFC1)  # Other kinds of frame have several scans, or codings that few decoders know.
_TABLES = (0xFFC4, 0xFFDB, 0xFFDD)  # Huffman codes, quantisers and the restart interval
_APPLICATIONS = range(0xFFE0, 0xFFF0)
_EXIF_OR_XMP = 0xFFE1
_PLAIN_JFIF = re.compile(rb"\xff\xe0\x00\x10JFIF\0.{7}\0\0", re.DOTALL)  # It has no thumbnail.
_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")  # This matches any but those that belong in a scan.


class UsualJpeg(NamedTuple):
    """Describes a JPEG that has 8 bits of colour in one scan, as nearly all have.

    Attributes:
        size: As it is stored, before any orientation is applied.
        may_be_turned: Whether it has a segment that can give an orientation.
        is_bare: Whether it holds nothing but its pixels.
    """

    size: Size
    may_be_turned: bool
    is_bare: bool


def describe_usual(data: bytes) -> UsualJpeg | None:
    """Reads the markers of a JPEG in one pass. Returns None for one that is not usual, and for any other bytes."""
    if not data.startswith(_START):
        return None
    jfif = _PLAIN_JFIF.match(data, len(_START))
    at = jfif.end() if jfif else len(_START)
    frames, extras = [], []
    try:
        while True:
            marker, length = _SEGMENT.unpack_from(data, at)
            if marker in _TABLES:
                pass
            elif marker in _FRAMES:
                frames.append(_FRAME.unpack_from(data, at + _SEGMENT.size))
            elif marker == _START_OF_SCAN:
                break
            elif marker in _APPLICATIONS or marker == _COMMENT:
                extras.append(marker)
            else:
                return None
            at += 2 + length
    except struct.error:
        return None
    # OpenCV passes over a fault that follows the pixels, so the end marker must be the only one there.
    end = _MARKER.search(data, at + 2)
    if not end or end[0] != _END or len(frames) != 1:
        return None
    bits, height, width, channels = frames[0]
    if (bits, channels) != (8, 3) or not 0 < width * height <= MOST_PIXELS:
        return None
    return UsualJpeg(Size(width, height), _EXIF_OR_XMP in extras, not extras and end.end() == len(data))


def decode_usual(data: bytes, size: Size, at_least: Size | None) -> NDArray[np.uint8] | None:
    """Returns the stored pixels in RGB, or None where they may be damaged, which another decoder must then tell.

    Args:
        at_least: Lets it decode at a half, a quarter or an eighth of its size.
    """
    import cv2

    most = min(size.width // at_least.width, size.height // at_least.height) if at_least else 1
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | reduction_flag(most)
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        return None
    if pixels is None or pixels[-1, -1].tolist() == [FILLER] * 3:
        return None
    return np.asarray(pixels, np.uint8)
