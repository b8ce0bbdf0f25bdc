"""Pairs a source's frames with their mask images or boxes, and draws each frame's mask."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import cache, cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput, storage
from shardwright.formats.images.codecs import encode_png
from shardwright.formats.images.framing import Placement, Size
from shardwright.formats.images.resize import on_canvas, place, resize
from shardwright.formats.inputs import input_names
from shardwright.formats.names import as_text, is_image
from shardwright.formats.video.reel import Picture, frame_names
from shardwright.transforms.kinds.clips.footage import Box, Footage

_LAST_NUMBER = re.compile(r"([0-9]+)[^0-9]*$")

_HALF = 0.4999  # Exactly one half is foreground, whichever way a sum of floats rounds.
_SHAPE_TOLERANCE = 0.02
_MASKS_SAMPLED = 5
_LEAST_BOXED_FRAMES = 3  # Any two are evenly spaced.


class MaskFolder:
    """Pairs by stem, or else by number. The mask of a video's first frame, 0 or 1, shows how its masks count.

    Args:
        frame_names: The files of a folder of frames, or None for a video.

    Attributes:
        names: The masks by the numbers of their frames, from 0.
    """

    def __init__(self, path: str, frame_names: Sequence[str] | None) -> None:
        names = list(filter(is_image, input_names(path, "The folder of masks")))
        if not names:
            raise BadInput(
                "missing_masks",
                "Its folder under --masks does not exist, or holds no images. Add them, or --exclude it.",
            )
        self._path = path
        self._frame_names = frame_names
        self._count = len(names)
        self._base = 0
        self.names = self._of_video(names) if frame_names is None else _of_frames(names, frame_names)

    def _of_video(self, names: Sequence[str]) -> dict[int, str]:
        numbered = {key: name for key, name in _by_key(names, map(_number, names)).items() if isinstance(key, int)}
        self._base = min(numbered, default=0)
        if self._base > 1:
            raise BadInput(
                "ambiguous_masks",
                f"The masks begin with {as_text(numbered[self._base])}, and may count frames from 0 or from 1. "
                "Add a mask for the video's first frame.",
            )
        return {number - self._base: name for number, name in numbered.items()}

    def require(self, number: int, advice: str = "") -> None:
        if number in self.names:
            return
        count, frames = f"There are {self._count:,} masks", self._frame_names
        if frames is None:
            fault = f"{count}, and none for frame {number + self._base:,}, counting from {self._base}."
        else:
            fault = f"{count} for {len(frames):,} frames, and none for {as_text(frames[number])}."
        raise BadInput("missing_masks", fault + advice)

    def cover(self, number: int, picture: Picture) -> NDArray[np.float32]:
        """The share of each output pixel that is foreground. A mask may have another resolution, but no other shape."""
        from shardwright.formats.images.files import ImageFile

        image, size = ImageFile(storage.join(self._path, self.names[number])), picture.placement.picture
        stretch = image.size.width * size.height / (image.size.height * size.width)
        if min(abs(stretch - 1), abs(stretch / picture.pixel_aspect - 1)) > _SHAPE_TOLERANCE:
            raise BadInput("wrong_size", f"The mask {image.name} is {image.size}, but the upright picture is {size}.")
        foreground = image.mask(among_ids=lambda: self._holds_ids)
        return place(resize(foreground.astype(np.float32), size), picture.placement)

    @cached_property
    def _holds_ids(self) -> bool:
        """Judges by the same few masks in every span."""
        from shardwright.formats.images.files import ImageFile

        names = [self.names[number] for number in sorted(self.names)]
        places = np.unique(np.linspace(0, len(names) - 1, _MASKS_SAMPLED).astype(int))
        return any(ImageFile(storage.join(self._path, names[at])).holds_ids() for at in places)


def _of_frames(masks: Sequence[str], frames: Sequence[str]) -> dict[int, str]:
    key = _number if set(map(_stem, masks)).isdisjoint(map(_stem, frames)) else _stem
    by_key, keys = _by_key(masks, map(key, masks)), list(map(key, frames))
    known = [each for each in keys if each is not None]
    if len(set(known)) < len(known):
        raise BadInput("ambiguous_masks", "Several frames end in the same number. Name each mask as its frame.")
    return {number: by_key[each] for number, each in enumerate(keys) if each in by_key}


def _by_key(names: Iterable[str], keys: Iterable[Hashable]) -> dict[Hashable, str]:
    by_key: dict[Hashable, str] = {}
    for name, key in zip(names, keys, strict=True):
        if key is not None and by_key.setdefault(key, name) != name:
            both = f"{as_text(by_key[key])} and {as_text(name)}"
            raise BadInput("ambiguous_masks", f"The masks {both} are for the same frame. Remove one.")
    return by_key


def _stem(name: str) -> str | int | None:
    return posixpath.splitext(name)[0]


def _number(name: str) -> str | int | None:
    match = _LAST_NUMBER.search(posixpath.splitext(name)[0])
    return int(match[1]) if match else None


class Masks:
    """Makes the PNG of each frame's mask.

    Attributes:
        annotated: The frames that have masks or boxes, where those are every second, third and so on.
    """

    def __init__(self, footage: Footage, size: Size) -> None:
        self._blank = _blank_png(size)
        self._boxes: defaultdict[int, list[Box]] = defaultdict(list)
        for box in footage.boxes:
            self._boxes[box.frame].append(box)
        self._folder = None
        self.annotated = _evenly_spaced(self._boxes) if len(self._boxes) >= _LEAST_BOXED_FRAMES else None
        if footage.masks is not None:
            self._folder = MaskFolder(footage.masks, frame_names(footage.path) if footage.is_folder else None)
            self.annotated = _evenly_spaced(self._folder.names)

    def png(self, number: int, picture: Picture) -> bytes:
        annotated, advice = self.annotated, ""
        if annotated and (number - annotated.start) % annotated.step:
            advice = f" One frame in {annotated.step} is annotated. Pass --step {annotated.step} to take those."
        if self._folder is not None:
            self._folder.require(number, advice)
            cover = self._folder.cover(number, picture)
        elif advice:
            raise BadInput("missing_boxes", f"--boxes has no row for frame {number:,}, counting from 0.{advice}")
        elif number in self._boxes:
            cover = np.max([_box_cover(box, picture.placement) for box in self._boxes[number]], axis=0)
        else:
            return self._blank
        return encode_png((cover >= _HALF).astype(np.uint8))

    def check_fit(self, segments: Iterable[range], total: int) -> None:
        """Rejects masks or boxes that were numbered for other frames than these `total`, as at another frame rate."""
        if (last := max(self._boxes, default=0)) >= total:
            raise BadInput(
                "wrong_frames",
                f"A box is on frame {last:,}, counting from 0, of {total:,} frames. See --boxes-first-frame.",
            )
        if self._folder is None:
            return
        names = self._folder.names
        if (last := max(names, default=0)) >= total:
            raise BadInput("wrong_frames", f"The mask {as_text(names[last])} is past the last of {total:,} frames.")
        if len(names) > 1 and len(names) == last - min(names) + 1:  # They may count samples, and not frames.
            for frames in segments:
                for number in frames:
                    self._folder.require(number)


def _evenly_spaced(frames: Collection[int]) -> range | None:
    steps = {later - earlier for earlier, later in pairwise(sorted(frames))}
    return range(min(frames), max(frames) + 1, min(steps)) if len(steps) == 1 and steps != {1} else None


@cache
def _blank_png(size: Size) -> bytes:
    return encode_png(np.zeros((size.height, size.width), np.uint8))


def _box_cover(box: Box, placement: Placement) -> NDArray[np.float32]:
    source, target = placement.source, placement.target
    across = _cover(box.left - source.left, box.right - source.left, source.width, target.width)
    down = _cover(box.top - source.top, box.bottom - source.top, source.height, target.height)
    return on_canvas(np.outer(down, across), placement)


def _cover(low: float, high: float, pixels: int, cells: int) -> NDArray[np.float32]:
    """The share of each of `cells` equal parts of a row of `pixels` that lies between `low` and `high`."""
    return np.diff(np.arange(cells + 1).clip(low * cells / pixels, high * cells / pixels)).astype(np.float32)
