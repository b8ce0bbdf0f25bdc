"""Makes samples from photos, after Oh et al., Learning-based Video Motion Magnification (ECCV 2018).

A sample is a stack of layers, which move by far less than a pixel. A layer is float32 planes, (channels, height,
width). An object's colours are premultiplied by its last plane, its alpha, so that what lies outside it cannot bleed
into its edge.
"""

import math
from collections.abc import Generator, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import cycle
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.images.files import ImageFile, to_grey
from shardwright.formats.images.framing import Size, size_of
from shardwright.formats.images.resize import resize
from shardwright.schemas.kinds.magnification import FACTOR
from shardwright.transforms.inputs.drawn import random_for
from shardwright.transforms.kinds.magnification.options import FrameSettings, Group, SynthesisSettings
from shardwright.transforms.kinds.magnification.recipe import ImageAndMask, Synthetic
from shardwright.transforms.recipe import Reject

Photo = NDArray[np.uint8]
"""(channels, height, width), like a layer, so that a part of it needs no reordering."""

_OUTLINE_POINTS = 48
_HARMONICS = np.arange(2, 6)[:, None]
_SUBPIXEL_BITS = 4
_MOST_INSTANCES = 16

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


class Synthesiser:
    """Lays objects over a background, and moves each layer in its own direction.

    Args:
        stamps: Those of the sample's files, by path.
    """

    def __init__(
        self, size: Size, frames: FrameSettings, settings: SynthesisSettings, stamps: Mapping[str, str]
    ) -> None:
        self._stamps = stamps
        self._size = size
        self._frames = frames
        self._settings = settings
        most_px = settings.motion[1]
        most_amplified_px = min(settings.max_amplified, most_px * settings.factor[1])
        # The background is larger than the frame, so that no motion shows an empty strip.
        self._margin_px = math.ceil(max(most_px, most_amplified_px)) + REACH + 1
        self._background_size = Size(size.width + 2 * self._margin_px, size.height + 2 * self._margin_px)

    def values(self, sample: Synthetic) -> Generator[Reject, None, dict[str, Any]]:
        """The frames and what they show. Each bad file that the sample drew is yielded on the way."""
        settings, random = self._settings, random_for(sample.seed, "sample", sample.number)
        photo_side = max(settings.photo_side, *self._background_size)
        photos = yield from sample.photos.load(
            lambda each: _load_photo(each, self._version(each), photo_side, self._frames.grey)
        )
        background = self._background(photos[0], sample.group, random)
        objects = yield from self._objects(sample, photos[1:], random)
        layers = 1 + len(objects)
        factor = float(np.float32(random.uniform(*settings.factor)))  # Rounded as it is stored.
        displacements = self._displacements(sample.group, layers, factor, random)
        changes = random.uniform(-1, 1, (layers, self._frames.channels)).astype(np.float32) * settings.colour_change
        sizes = np.array([size_of(layer[0]) for layer in objects]).reshape(-1, 2)
        corners = random.integers(self._size, size=sizes.shape) - sizes // 2

        def placed(times: float) -> list[Placed]:
            return self._placed(background, objects, corners, times * displacements)

        def frame(layers: Sequence[Placed], changes: Planes | None = None) -> NDArray[np.uint8]:
            return _quantised(_stacked(layers, changes), settings.dither, random)

        moved = placed(1)
        frames = {
            "frameA": frame(placed(0)),
            "frameB": frame(moved, changes),
            "amplified": frame(placed(factor), changes),
        }
        if self._frames.frame_c:  # It comes last, so that leaving it out changes no other frame's noise.
            frames["frameC"] = frame(moved)
        shown = {FACTOR: factor, "group": sample.group, "displacements": displacements, "colour_changes": changes}
        return {**frames, **shown}

    def _version(self, picture: ImageAndMask) -> tuple[str | None, ...]:
        return tuple(map(self._stamps.get, picture.paths))

    def _background(self, photo: Photo, group: Group, random: np.random.Generator) -> Planes:
        background = _part_of(photo, self._background_size, random)
        if group == "blurred" and (sigma_px := random.uniform(*self._settings.blur)):
            return np.array([cv2.GaussianBlur(plane, (0, 0), sigma_px) for plane in background])
        return background

    def _objects(
        self, sample: Synthetic, donors: Sequence[Photo], random: np.random.Generator
    ) -> Generator[Reject, None, list[Planes]]:
        side = self._settings.object_side
        scales = random.uniform(*self._settings.object_scale, sample.object_count)
        if sample.objects is None:
            return [_random_shape(photo, side, scale, random) for photo, scale in zip(cycle(donors), scales)]
        files = yield from sample.objects.load(
            lambda each: _load_objects(each, self._version(each), side, self._frames.grey)
        )
        chosen = (in_file[random.integers(len(in_file))] for in_file in files)
        return list(map(_scaled_object, chosen, scales))

    def _displacements(
        self, group: Group, layers: int, factor: float, random: np.random.Generator
    ) -> NDArray[np.float64]:
        """Pixels to the right and down, for each layer from the background up."""
        least_px, most_px = self._settings.motion
        if factor:
            most_px = min(most_px, self._settings.max_amplified / factor)
        lengths_px = random.uniform(min(least_px, most_px), most_px, layers)
        angles = random.uniform(0, 2 * np.pi, layers)
        if group == "still":
            lengths_px[:] = 0
        elif group == "objects":
            lengths_px[0] = 0
        moves = lengths_px[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        return np.asarray(moves.astype(np.float32), np.float64)  # Rounded as they are stored.

    def _placed(
        self,
        background: Planes,
        objects: Sequence[Planes],
        corners: NDArray[np.int64],
        displacements: NDArray[np.float64],
    ) -> list[Placed]:
        """Each layer after its displacement, with the background cut to the frame."""
        moved = shifted(background, displacements[0])
        left, top = self._margin_px - moved.left, self._margin_px - moved.top
        seen = moved.layer[:, top : top + self._size.height, left : left + self._size.width]
        return [Placed(seen, 0, 0), *map(shifted, objects, displacements[1:] + corners)]


@lru_cache(maxsize=64)
def _load_photo(picture: ImageAndMask, version: Hashable, shorter_side: int, grey: bool) -> Photo:
    """A photo, shrunk if its shorter side is longer than that. `version` keeps a changed file from being remembered."""
    image = ImageFile(picture.path)
    size = _scaled(image.size, min(1, shorter_side / min(image.size)))
    return _planes(resize(image.rgb(at_least=size), size), grey)


@lru_cache(maxsize=256)
def _load_objects(picture: ImageAndMask, version: Hashable, longest_side: int, grey: bool) -> list[Planes]:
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


def _part_of(photo: Photo, size: Size, random: np.random.Generator) -> Planes:
    """A random part, of a photo that is enlarged if it is too small for one."""
    width, height = size_of(photo[0])
    if (growth := max(size.width / width, size.height / height)) > 1:
        width, height = max(size.width, round(width * growth)), max(size.height, round(height * growth))
        photo = np.array([cv2.resize(plane, (width, height), interpolation=cv2.INTER_CUBIC) for plane in photo])
    left, top = random.integers([width - size.width + 1, height - size.height + 1])
    return photo[:, top : top + size.height, left : left + size.width].astype(np.float32)


def _random_shape(photo: Photo, side: int, scale: float, random: np.random.Generator) -> Planes:
    """A blob of a photo, with a soft edge. It is at most `side` pixels of the photo across, and then scaled."""
    own = Size(*(max(2, round(side * share)) for share in random.uniform(0.5, 1, 2)))
    alpha = _blob(_scaled(own, scale), random)
    colours = _resized(_part_of(photo, own, random), size_of(alpha))
    return _framed(colours * alpha, alpha)


def _scaled_object(cutout: Planes, scale: float) -> Planes:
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


def _stacked(layers: Sequence[Placed], changes: Planes | None) -> Planes:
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


def _quantised(canvas: Planes, dither: float, random: np.random.Generator) -> NDArray[np.uint8]:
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
