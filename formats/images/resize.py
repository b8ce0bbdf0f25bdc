"""Brings image arrays to another size without aliasing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.images.framing import Placement, Size


def resize(image: NDArray[Any], size: Size) -> NDArray[Any]:
    """Averages over area along an axis that shrinks, and interpolates along one that grows."""
    height, width = image.shape[:2]
    if size == (width, height):
        return image
    import cv2

    # OpenCV averages only if neither axis grows, so shrinking is a step of its own.
    shrunk = Size(min(width, size.width), min(height, size.height))
    if shrunk != (width, height):
        image = cv2.resize(image, shrunk, interpolation=cv2.INTER_AREA)
    return image if shrunk == size else cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)


def on_canvas(image: NDArray[Any], placement: Placement) -> NDArray[Any]:
    """Surrounds an image of the target's size with black."""
    if placement.target.size == placement.canvas:
        return image
    canvas = np.zeros((placement.canvas.height, placement.canvas.width, *image.shape[2:]), image.dtype)
    canvas[placement.target.slices] = image
    return canvas


def place(image: NDArray[Any], placement: Placement) -> NDArray[Any]:
    """Crops, scales and pads an image of the picture's size."""
    return on_canvas(resize(image[placement.source.slices], placement.target.size), placement)


def resize_nearest(image: NDArray[Any], size: Size) -> NDArray[Any]:
    """Takes the pixel under each new pixel's centre, for values such as depths that must not be blended."""
    height, width = image.shape[:2]
    if size == (width, height):
        return image
    return image[np.ix_(_under_centres(height, size.height), _under_centres(width, size.width))]


def _under_centres(old: int, new: int) -> NDArray[np.intp]:
    """(i + 0.5) × old / new for each new pixel i, in integers so that no rounding moves it."""
    return (2 * np.arange(new) + 1) * old // (2 * new)
