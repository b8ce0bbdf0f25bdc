"""Makes samples from photos, after Oh et al., Learning-based Video Motion Magnification (ECCV 2018)."""

import math
from collections.abc import Generator, Mapping, Sequence
from itertools import cycle
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator as Random
from numpy.typing import NDArray

from shardwright.formats.images.framing import Size, size_of
from shardwright.schemas.kinds.magnification import FACTOR
from shardwright.transforms.inputs.drawn import random_for
from shardwright.transforms.kinds.magnification import cutouts
from shardwright.transforms.kinds.magnification.cutouts import Photo
from shardwright.transforms.kinds.magnification.layers import REACH, Placed, Planes, quantised, shifted, stacked
from shardwright.transforms.kinds.magnification.settings import FrameSettings, Group, SynthesisSettings
from shardwright.transforms.kinds.magnification.spec import Picture, Synthetic
from shardwright.transforms.recipe import Reject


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
            lambda each: cutouts.load_photo(each, self._version(each), photo_side, self._frames.grey)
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
            return quantised(stacked(layers, changes), settings.dither, random)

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

    def _version(self, picture: Picture) -> tuple[str | None, ...]:
        return tuple(map(self._stamps.get, picture.paths))

    def _background(self, photo: Photo, group: Group, random: Random) -> Planes:
        background = cutouts.part_of(photo, self._background_size, random)
        if group == "blurred" and (sigma_px := random.uniform(*self._settings.blur)):
            return np.array([cv2.GaussianBlur(plane, (0, 0), sigma_px) for plane in background])
        return background

    def _objects(
        self, sample: Synthetic, donors: Sequence[Photo], random: Random
    ) -> Generator[Reject, None, list[Planes]]:
        side = self._settings.object_side
        scales = random.uniform(*self._settings.object_scale, sample.object_count)
        if sample.objects is None:
            return [cutouts.random_shape(photo, side, scale, random) for photo, scale in zip(cycle(donors), scales)]
        files = yield from sample.objects.load(
            lambda each: cutouts.load_objects(each, self._version(each), side, self._frames.grey)
        )
        chosen = (in_file[random.integers(len(in_file))] for in_file in files)
        return list(map(cutouts.scaled_object, chosen, scales))

    def _displacements(self, group: Group, layers: int, factor: float, random: Random) -> NDArray[np.float64]:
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
