"""Shrinks a picture to a thumbnail, and describes a thumbnail by a vector that small changes hardly move."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from shardwright.dataset.audit.fields import Frame
from shardwright.formats.images import codecs
from shardwright.formats.images.transparency import on_ground

SIDE = 32
_COLOUR_SIDE = 8

THUMBNAIL = np.dtype([("luma", np.uint8, (SIDE, SIDE)), ("chroma", np.uint8, (_COLOUR_SIDE, _COLOUR_SIDE, 2))])
"""A picture of any shape, squeezed into a square. Its chroma is 128 where it is grey."""

_CELLS = 4  # along each side
_DIRECTIONS = 8
DIMENSIONS = _CELLS * _CELLS * _DIRECTIONS
VECTOR_SCALE = 320
"""A vector has length 1, and is stored as int8 after this factor."""

_BLANK_LEVELS = 3  # Codecs leave this much unevenness in a picture of one colour.
_FROZEN_LEVELS = 2


def pixels_of(frame: Frame, least_side: int) -> NDArray[np.uint8]:
    """Returns 8-bit grey or RGB pixels, perhaps reduced to `least_side`. Raises ValueError for a damaged file."""
    pixels: NDArray[Any]
    if not isinstance(frame, bytes):
        pixels = frame
    elif codecs.image_format(frame) == "JPEG":
        return codecs.decode_jpeg_reduced(frame, least_side)
    else:
        pixels = codecs.decode_png(frame)
    if pixels.shape[2] in (2, 4):
        pixels = on_ground(pixels) if pixels.dtype in (np.uint8, np.uint16) else pixels[..., :-1]
    if pixels.dtype != np.uint8:  # Its range is not known, so it is stretched from its least value to its most.
        values = np.nan_to_num(pixels.astype(np.float32), copy=False, posinf=0, neginf=0)
        pixels = ((values - values.min()) * (255 / (float(np.ptp(values)) or 1)) + 0.5).astype(np.uint8)
    return pixels


def make_thumbnails(frames: list[Frame]) -> NDArray[np.void]:
    thumbnails = np.empty(len(frames), THUMBNAIL)
    luma, chroma = thumbnails["luma"], thumbnails["chroma"]
    for at, frame in enumerate(frames):
        small = cv2.resize(pixels_of(frame, SIDE), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        if small.ndim == 2:
            luma[at], chroma[at] = small, 128
        else:
            small = cv2.cvtColor(small, cv2.COLOR_RGB2YCrCb)
            luma[at] = small[..., 0]
            chroma[at] = cv2.resize(small, (_COLOUR_SIDE, _COLOUR_SIDE), interpolation=cv2.INTER_AREA)[..., 1:]
    return thumbnails


def are_blank(thumbnails: NDArray[np.void]) -> NDArray[np.bool_]:
    """Says of each thumbnail whether it is of one colour all over."""
    luma_range = np.ptp(thumbnails["luma"], axis=(1, 2))
    chroma_range = np.ptp(thumbnails["chroma"], axis=(1, 2)).max(axis=1)
    return np.asarray(np.maximum(luma_range, chroma_range) <= _BLANK_LEVELS)


def are_frozen(thumbnails: NDArray[np.void]) -> bool:
    """Says whether there are several frames, of which no part ever changes."""
    return len(thumbnails) > 1 and bool(np.ptp(thumbnails["luma"], axis=0).max() <= _FROZEN_LEVELS)


def blurring(positions: NDArray[Any], sigma: float, count: int = SIDE) -> NDArray[np.float32]:
    """Returns the matrix that takes a line of `count` pixels to its blurred values at some positions.

    Positions and `sigma` are shares of the line. `m @ picture @ m.T` does the same to a picture, or to a stack of
    them at once, which for such small pictures is many times as fast as a call to OpenCV for each.
    """
    weights = np.exp(-0.5 * ((positions[:, None] - centres(count)) / sigma) ** 2)
    weights[weights < 1e-6] = 0  # Products with these would be denormal numbers, which some processors are slow at.
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)


def centres(count: int) -> NDArray[np.float64]:
    """Returns the middles of so many equal steps from 0 to 1."""
    return (np.arange(count) + 0.5) / count


_SMOOTH = blurring(centres(SIDE), 0.7 / SIDE)
_SLOPE = _SMOOTH[2:] - _SMOOTH[:-2]
_POOL_ALONG = blurring(centres(_CELLS), 0.35 / _CELLS, SIDE - 2)
_POOL = np.kron(_POOL_ALONG, _POOL_ALONG).T  # from all slopes of a picture to its cells
_ANGLES = np.arange(_DIRECTIONS) * 2 * np.pi / _DIRECTIONS
_COMPASS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)]).round(7).astype(np.float32)


def describe(luma: NDArray[np.uint8]) -> NDArray[np.int8]:
    """Returns for each picture how much its edges face in each direction, in each cell of a grid.

    Directions do not depend on brightness, and the cells overlap, so a crop only shifts weight to a neighbouring one.
    """
    levels = luma.astype(np.float32)
    rightward, downward = _SMOOTH[1:-1] @ levels @ _SLOPE.T, _SLOPE @ levels @ _SMOOTH[1:-1].T
    slopes = np.stack([rightward.ravel(), downward.ravel()])
    steepness = np.sqrt(np.square(slopes).sum(axis=0)) + 1e-3
    slopes *= np.sqrt(np.sqrt(np.sqrt(steepness))) / steepness  # After the fourth power, an edge counts by its root.
    facing = _COMPASS @ slopes
    np.maximum(facing, 0, out=facing)
    np.square(np.square(facing, out=facing), out=facing)
    cells = facing.reshape(_DIRECTIONS * len(luma), -1) @ _POOL
    vectors = np.sqrt(np.hstack(list(cells.reshape(_DIRECTIONS, len(luma), -1))))
    vectors -= vectors.mean(axis=1, keepdims=True)
    vectors *= VECTOR_SCALE / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6)
    return np.asarray(np.rint(vectors).clip(-127, 127), np.int8)
