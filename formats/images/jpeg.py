"""Decodes the usual JPEG straight into an array. For a small one, Pillow's way takes three times as long."""

import re

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.images.codecs import jpeg_header
from shardwright.formats.images.framing import MOST_PIXELS, Size

FILLER = 128
"""What libjpeg shows where a scan's data has run out."""

_MARKER = re.compile(rb"\xff[^\x00\xd0-\xd7]")  # Any but those that belong in a scan.
_START_OF_SCAN, _END = b"\xff\xda", b"\xff\xd9"
_APP1 = b"\xff\xe1"  # It holds EXIF and XMP. A scan never has these two bytes.


def usual_size(data: bytes) -> Size | None:
    """Returns the stored size of a JPEG that has 8 bits of colour in one scan, and else None."""
    try:
        height, width, channels, bits = jpeg_header(data)
    except ValueError:
        return None
    is_usual = (channels, bits) == (3, 8) and 0 < width * height <= MOST_PIXELS and _is_one_scan(data)
    return Size(width, height) if is_usual else None


def _is_one_scan(data: bytes) -> bool:
    """OpenCV passes over a fault that follows the pixels, so the end marker must be the only one there."""
    at = 2
    while data[at : at + 1] == b"\xff" and not data.startswith(_START_OF_SCAN, at):
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
    following = _MARKER.search(data, at + 2) if data.startswith(_START_OF_SCAN, at) else None
    return following is not None and following[0] == _END


def may_be_turned(data: bytes) -> bool:
    return _APP1 in data


def decode_usual(data: bytes, size: Size, at_least: Size | None) -> NDArray[np.uint8] | None:
    """Returns the stored pixels in RGB, or None where they may be damaged, which another decoder must then tell.

    Args:
        at_least: Lets it decode at a half, a quarter or an eighth of its size.
    """
    import cv2

    flags = {8: cv2.IMREAD_REDUCED_GRAYSCALE_8, 4: cv2.IMREAD_REDUCED_GRAYSCALE_4, 2: cv2.IMREAD_REDUCED_GRAYSCALE_2}
    most = min(size.width // at_least.width, size.height // at_least.height) if at_least else 1
    reduction = next((flag for divisor, flag in flags.items() if divisor <= most), 0)
    try:
        pixels = cv2.imdecode(
            np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | reduction
        )
    except cv2.error:
        return None
    if pixels is None or pixels[-1, -1].tolist() == [FILLER] * 3:
        return None
    return np.asarray(pixels, np.uint8)
