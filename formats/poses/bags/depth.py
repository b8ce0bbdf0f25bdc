"""Decodes the images of `compressed_depth_image_transport`."""

import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

HEADER = struct.Struct("<4xff")
"""Comes before the picture: a format, and the two numbers that turn inverse depth into metres."""

RVL_SIZE = struct.Struct("<II")

_MOST_NIBBLES = 11  # Of a 32-bit number.


def metres(inverse: NDArray[Any], header: bytes) -> NDArray[np.float32]:
    """Restores a float image. A pixel without a measurement is 0."""
    scale, shift = HEADER.unpack(header)
    with np.errstate(all="ignore"):
        return np.where(inverse, scale / (inverse - shift), 0).astype(np.float32)


def decode_rvl(data: bytes) -> NDArray[np.uint16]:
    """Decodes runs of zeros that alternate with runs of differences. Raises `ValueError` for damaged data."""
    width, height = RVL_SIZE.unpack_from(data)
    numbers = _numbers(data[RVL_SIZE.size :])
    is_measured, is_difference = np.zeros(width * height, bool), np.zeros(len(numbers), bool)
    pixel = place = 0
    while pixel < width * height:
        zeros, measured = numbers[place : place + 2].tolist()
        pixel, place = pixel + zeros, place + 2
        is_measured[pixel : pixel + measured] = is_difference[place : place + measured] = True
        pixel, place = pixel + measured, place + measured
    if pixel > width * height or place > len(numbers):
        raise ValueError("its runs do not add up to its size")
    zigzag = numbers[is_difference]
    pixels = np.zeros(width * height, np.uint16)
    pixels[is_measured] = np.where(zigzag % 2, -(zigzag + 1) // 2, zigzag // 2).cumsum().astype(np.uint16)
    return pixels.reshape(height, width)


def _numbers(data: bytes) -> NDArray[np.int64]:
    """A nibble has three bits of a number, lowest first, and a bit for "more". Words hold nibbles from the top."""
    octets = np.frombuffer(data, "<u4").byteswap().view(np.uint8)
    nibbles = np.stack([octets >> 4, octets & 15], axis=1).ravel()
    ends = np.flatnonzero(nibbles < 8)
    lengths = np.diff(ends, prepend=-1)
    if lengths.max() > _MOST_NIBBLES:
        raise ValueError("a number has no end")
    numbers = np.zeros(len(ends), np.int64)
    for back in range(lengths.max()):
        longer = lengths > back
        numbers[longer] = numbers[longer] * 8 + (nibbles[ends[longer] - back] & 7)
    return numbers
