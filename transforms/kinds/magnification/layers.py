"""Moves and stacks layers by far less than a pixel.

A layer is float32 planes, (channels, height, width). An object's colours are premultiplied by its last plane, its
alpha, so that what lies outside it cannot bleed into its edge.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

Planes = NDArray[np.float32]

REACH = 2
"""The pixels at a layer's border that a shift spoils, or that must be transparent."""

_NOISE_VALUES = 1 << 21


@dataclass(frozen=True, slots=True)
class Placed:
    """A layer, and the pixel of the frame that its top left corner lies on."""

    layer: Planes
    left: int
    top: int


def shifted(layer: Planes, displacement: NDArray[np.float64]) -> Placed:
    """The layer moved by the fraction of a displacement (right, down), and the whole pixels that are left to move."""
    left, top = map(math.floor, displacement)
    across, down = displacement - (left, top)
    if across or down:
        # The planes are filtered as one tall image. OpenCV's warps would round the fraction to 1/32.
        # Its default border is a mirror, which would put a ghost of an object's edge beside it.
        tall = layer.reshape(-1, layer.shape[2])
        moved = cv2.sepFilter2D(tall, -1, _taps(across), _taps(down), anchor=(2, 2), borderType=cv2.BORDER_CONSTANT)
        layer = np.asarray(moved, np.float32).reshape(layer.shape)
    return Placed(layer, left, top)


def _taps(fraction: float) -> NDArray[np.float32]:
    """Catmull-Rom weights for the pixels from x − 2 to x + 1, which give the value at x − fraction."""
    t = 1 - fraction
    doubled = (-(t**3) + 2 * t**2 - t, 3 * t**3 - 5 * t**2 + 2, -3 * t**3 + 4 * t**2 + t, t**3 - t**2)
    return np.array([tap / 2 for tap in doubled], np.float32)


def stacked(layers: Sequence[Placed], changes: Planes | None) -> Planes:
    """The objects over the first layer, which is the frame's size. `changes` has a row of colour to add to each."""
    background = layers[0].layer
    canvas = background.copy() if changes is None else np.add(background, changes[0, :, None, None], order="C")
    for number, placed in enumerate(layers[1:], 1):
        colours, alpha = placed.layer[:-1], placed.layer[-1]
        if changes is not None:
            colours = colours + changes[number, :, None, None] * alpha
        _lay_over(canvas, colours, alpha, placed.left, placed.top)
    return canvas


def _lay_over(canvas: Planes, colours: Planes, alpha: Planes, left: int, top: int) -> None:
    """Puts premultiplied colours on the canvas, as far as they fall on it."""
    (height, width), (rows, columns) = canvas.shape[1:], alpha.shape
    x0, y0, x1, y1 = max(left, 0), max(top, 0), min(left + columns, width), min(top + rows, height)
    if x0 < x1 and y0 < y1:
        under, own = canvas[:, y0:y1, x0:x1], (..., slice(y0 - top, y1 - top), slice(x0 - left, x1 - left))
        under *= 1 - alpha[own]
        under += colours[own]


def quantised(canvas: Planes, dither: float, random: np.random.Generator) -> NDArray[np.uint8]:
    """Rounds to (height, width, channels) after adding noise, so that a tenth of a level survives on average."""
    noise = _noise(canvas.size, dither)
    start = random.integers(len(noise) - canvas.size)
    tall = canvas.reshape(-1, canvas.shape[2])
    levels = cv2.add(tall, noise[start : start + canvas.size].reshape(tall.shape), dtype=cv2.CV_8U)
    return np.atleast_3d(cv2.merge(list(levels.reshape(canvas.shape)))).astype(np.uint8, copy=False)


@cache
def _noise(least: int, width: float) -> Planes:
    """Each frame takes a stretch of this from a random place, which is several times faster than drawing its own."""
    return (np.random.default_rng(0).random(least + _NOISE_VALUES, np.float32) - np.float32(0.5)) * np.float32(width)
