"""The pictures that layers are made of: parts of photos, random shapes, and objects with their own outlines."""

from collections.abc import Hashable
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.images.files import ImageFile, to_grey
from shardwright.formats.images.framing import Size, size_of
from shardwright.formats.images.resize import resize
from shardwright.transforms.kinds.magnification.layers import REACH, Planes
from shardwright.transforms.kinds.magnification.spec import Picture

Photo = NDArray[np.uint8]
"""(channels, height, width), like a layer, so that a part of it needs no reordering."""

_OUTLINE_POINTS = 48
_HARMONICS = np.arange(2, 6)[:, None]
_SUBPIXEL_BITS = 4
_MOST_INSTANCES = 16


@lru_cache(maxsize=64)
def load_photo(picture: Picture, version: Hashable, shorter_side: int, grey: bool) -> Photo:
    """A photo, shrunk if its shorter side is longer than that. `version` keeps a changed file from being remembered."""
    image = ImageFile(picture.path)
    size = _scaled(image.size, min(1, shorter_side / min(image.size)))
    return _planes(resize(image.rgb(at_least=size), size), grey)


@lru_cache(maxsize=256)
def load_objects(picture: Picture, version: Hashable, longest_side: int, grey: bool) -> list[Planes]:
    """Each object of an image, cut out, premultiplied and at most so large."""
    image = ImageFile(picture.path)
    if picture.mask:
        mask = ImageFile(picture.mask)
        if mask.size != image.size:
            raise BadInput("wrong_size", f"{image.name} is {image.size}, and its mask {mask.name} is {mask.size}.")
        colours, alphas = image.rgb(), [each.astype(np.float32) for each in mask.instances(_MOST_INSTANCES)]
    else:
        colours, alpha = np.split(image.rgba(), [3], axis=2)
        alphas = [np.divide(alpha[..., 0], 255, dtype=np.float32)] if alpha.min() < 255 else []
    planes = _planes(colours, grey)
    cut = [_cut_out(planes, alpha, longest_side) for alpha in alphas if alpha.any()]
    if not cut:
        raise BadInput("no_outline", f"{image.name} shows no object: it needs an alpha channel, or a mask beside it.")
    return cut


def part_of(photo: Photo, size: Size, random: np.random.Generator) -> Planes:
    """A random part, of a photo that is enlarged if it is too small for one."""
    width, height = size_of(photo[0])
    if (growth := max(size.width / width, size.height / height)) > 1:
        width, height = max(size.width, round(width * growth)), max(size.height, round(height * growth))
        photo = np.array([cv2.resize(plane, (width, height), interpolation=cv2.INTER_CUBIC) for plane in photo])
    left, top = random.integers([width - size.width + 1, height - size.height + 1])
    return photo[:, top : top + size.height, left : left + size.width].astype(np.float32)


def random_shape(photo: Photo, side: int, scale: float, random: np.random.Generator) -> Planes:
    """A blob of a photo, with a soft edge. It is at most `side` pixels of the photo across, and then scaled."""
    own = Size(*(max(2, round(side * share)) for share in random.uniform(0.5, 1, 2)))
    alpha = _blob(_scaled(own, scale), random)
    colours = _resized(part_of(photo, own, random), size_of(alpha))
    return _framed(colours * alpha, alpha)


def scaled_object(cutout: Planes, scale: float) -> Planes:
    planes = _resized(cutout, _scaled(size_of(cutout[0]), scale))
    return _framed(planes[:-1], planes[-1])


def _blob(size: Size, random: np.random.Generator) -> Planes:
    """The alpha of a circle whose radius is bent by a few random waves, stretched to fill the size."""
    angles = np.linspace(0, 2 * np.pi, _OUTLINE_POINTS, endpoint=False)
    strengths, phases = random.uniform(0, 0.5, _HARMONICS.shape), random.uniform(0, 2 * np.pi, _HARMONICS.shape)
    radii = 1 + (strengths / _HARMONICS * np.cos(_HARMONICS * angles + phases)).sum(axis=0)
    outline = radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
    outline_px = (outline - outline.min(axis=0)) / np.ptp(outline, axis=0) * np.subtract(size, 1).clip(1)
    # Drawn in a frame of one pixel, which the soft edge reaches into.
    mask = np.zeros((size.height + 2, size.width + 2), np.uint8)
    points = np.rint((outline_px + 1) * 2**_SUBPIXEL_BITS).astype(np.int32)
    cv2.fillPoly(mask, [points], [255], cv2.LINE_AA, _SUBPIXEL_BITS)
    return np.divide(mask, 255, dtype=np.float32)


def _cut_out(colours: Photo, alpha: NDArray[Any], longest_side: int) -> Planes:
    left, top, width, height = cv2.boundingRect((alpha > 0).view(np.uint8))
    box = (..., slice(top, top + height), slice(left, left + width))
    planes = np.array([*(colours[box] * alpha[box]), alpha[box]], np.float32)
    return _resized(planes, _scaled(Size(width, height), min(1, longest_side / max(width, height))))


def _framed(colours: Planes, alpha: Planes) -> Planes:
    """A layer with the transparent border that a shift needs."""
    rows, columns = alpha.shape
    layer = np.zeros((len(colours) + 1, rows + 2 * REACH, columns + 2 * REACH), np.float32)
    inside = layer[:, REACH:-REACH, REACH:-REACH]
    inside[:-1], inside[-1] = colours, alpha
    return layer


def _resized(planes: Planes, size: Size) -> Planes:
    return np.array([resize(plane, size) for plane in planes])


def _scaled(size: Size, factor: float) -> Size:
    return Size(*(max(1, round(side * factor)) for side in size))


def _planes(rgb: NDArray[np.uint8], grey: bool) -> Photo:
    return np.array(cv2.split(to_grey(rgb) if grey else rgb), np.uint8)
