"""Describes a video or a folder of frames, opens it, and gives the mask of each of its frames."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput, storage
from shardwright.formats.images.codecs import encode_png
from shardwright.formats.images.framing import Framing, Placement, Size
from shardwright.formats.images.resize import on_canvas, place, resize
from shardwright.formats.inputs import input_names
from shardwright.formats.names import as_text, is_image
from shardwright.formats.video.reel import Picture, Reel, frame_folder, frame_names
from shardwright.formats.video.timeline import Timeline
from shardwright.transforms.kinds.clips.options import ClipSettings

_LAST_NUMBER = re.compile(r"([0-9]+)[^0-9]*$")

_HALF = 0.4999  # Exactly one half is foreground, whichever way a sum of floats rounds.
_SHAPE_TOLERANCE = 0.02


@dataclass(frozen=True, slots=True)
class Segment:
    """A labelled stretch of a video: the frames shown from `start_s` until before `end_s`, counted from its first."""

    label: int = 0
    text: str = ""
    start_s: float | None = None
    end_s: float | None = None

    @property
    def is_timed(self) -> bool:
        return bool(self.start_s) or self.end_s is not None


@dataclass(frozen=True, slots=True, order=True)
class Box:
    """A foreground rectangle on one frame, counted from 0.

    Its edges are in pixels of the upright picture, before any correction for pixels that are not square.
    """

    frame: int
    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True, slots=True)
class Footage:
    """A video file or a folder of frames, with its labels and masks. Paths are absolute.

    Attributes:
        masks: The folder of its mask images, where `--masks` is given.
    """

    path: str
    is_folder: bool = False
    segments: tuple[Segment, ...] = (Segment(),)
    masks: str | None = None
    boxes: tuple[Box, ...] = ()


def open_footage(footage: Footage, settings: ClipSettings) -> AbstractContextManager[Reel]:
    framing = Framing(settings.size, settings.fit)
    if not footage.is_folder:
        from shardwright.formats.video.reader import Video

        return Video(footage.path, framing)
    if settings.folder_fps is None and _needs_clock(footage, settings):
        need = "--fps needs" if settings.fps else "start and end times need"
        raise BadInput("no_clock", f"A folder of frames has no timestamps, which {need}. Give --folder-fps.")
    names = dict(enumerate(frame_names(footage.path)))
    return nullcontext(frame_folder(footage.path, names, framing, Fraction(str(settings.folder_fps or 1))))


def first_timeline(footage: Footage, settings: ClipSettings, reel: Reel, listed: Timeline) -> Timeline:
    """The listed one, unless times matter and its frames can only be counted: that would show a wrong time too late."""
    return reel.true_timeline() if not listed.stamped and _needs_clock(footage, settings) else listed


def _needs_clock(footage: Footage, settings: ClipSettings) -> bool:
    return settings.fps is not None or any(segment.is_timed for segment in footage.segments)


class MaskFolder:
    """Pairs by stem, or else by number. A video's masks count from 0 if one has that number, and otherwise from 1.

    Args:
        frame_names: The files of a folder of frames, or None for a video.
    """

    def __init__(self, path: str, frame_names: Sequence[str] | None) -> None:
        names = list(filter(is_image, input_names(path, "The folder of masks")))
        if not names:
            raise BadInput("missing_masks", "Its folder under --masks does not exist, or holds 0 images.")
        self._path = path
        self._frame_names = frame_names
        by_stem = frame_names is not None and not set(map(_stem, names)).isdisjoint(map(_stem, frame_names))
        self._key = _stem if by_stem else _number
        self._names: dict[Hashable, str] = {}
        for name in names:
            if (key := self._key(name)) is not None and self._names.setdefault(key, name) != name:
                both = f"{as_text(self._names[key])} and {as_text(name)}"
                raise BadInput("ambiguous_masks", f"The masks {both} are for the same frame. Remove one.")
        if frame_names is not None and not by_stem:
            numbers = [number for number in map(_number, frame_names) if number is not None]
            if len(set(numbers)) < len(numbers):
                raise BadInput("ambiguous_masks", "Several frames end in the same number. Name each mask as its frame.")
        self._base = 0 if 0 in self._names else 1

    def path_of(self, number: int) -> str:
        frames = self._frame_names
        key = number + self._base if frames is None else self._key(frames[number])
        if key in self._names:
            return storage.join(self._path, self._names[key])
        count = f"There are {len(self._names):,} masks"
        if frames is None:
            raise BadInput("missing_masks", f"{count}, and none for frame {key:,}, counting from {self._base}.")
        raise BadInput("missing_masks", f"{count} for {len(frames):,} frames, and none for {as_text(frames[number])}.")


def _stem(name: str) -> str | int | None:
    return posixpath.splitext(name)[0]


def _number(name: str) -> str | int | None:
    match = _LAST_NUMBER.search(posixpath.splitext(name)[0])
    return int(match[1]) if match else None


class Masks:
    """Makes the PNG of each frame's mask."""

    def __init__(self, footage: Footage, size: Size) -> None:
        self._folder = None
        if footage.masks is not None:
            self._folder = MaskFolder(footage.masks, frame_names(footage.path) if footage.is_folder else None)
        self._blank = _blank_png(size)
        self._boxes: defaultdict[int, list[Box]] = defaultdict(list)
        for box in footage.boxes:
            self._boxes[box.frame].append(box)

    def png(self, number: int, picture: Picture) -> bytes:
        if self._folder is None and number not in self._boxes:
            return self._blank
        layers = [_box_cover(box, picture.placement) for box in self._boxes.get(number, ())]
        if self._folder is not None:
            layers.append(_image_cover(self._folder.path_of(number), picture))
        return encode_png((np.max(layers, axis=0) >= _HALF).astype(np.uint8))

    def require(self, frames: Iterable[range]) -> None:
        """Rejects the source unless all these frames have a mask: a gap suggests that the others are misplaced."""
        if self._folder is not None:
            for number in sorted({number for part in frames for number in part}):
                self._folder.path_of(number)


@cache
def _blank_png(size: Size) -> bytes:
    return encode_png(np.zeros((size.height, size.width), np.uint8))


def _image_cover(path: str, picture: Picture) -> NDArray[np.float32]:
    """The share of each output pixel that is foreground. The mask may have another resolution, but no other shape."""
    from shardwright.formats.images.files import ImageFile

    image, size = ImageFile(path), picture.placement.picture
    stretch = image.size.width * size.height / (image.size.height * size.width)
    if min(abs(stretch - 1), abs(stretch / picture.pixel_aspect - 1)) > _SHAPE_TOLERANCE:
        raise BadInput("wrong_size", f"The mask {image.name} is {image.size}, but the upright picture is {size}.")
    return place(resize(image.mask().astype(np.float32), size), picture.placement)


def _box_cover(box: Box, placement: Placement) -> NDArray[np.float32]:
    source, target = placement.source, placement.target
    across = _cover(box.left - source.left, box.right - source.left, source.width, target.width)
    down = _cover(box.top - source.top, box.bottom - source.top, source.height, target.height)
    return on_canvas(np.outer(down, across), placement)


def _cover(low: float, high: float, pixels: int, cells: int) -> NDArray[np.float32]:
    """The share of each of `cells` equal parts of a row of `pixels` that lies between `low` and `high`."""
    return np.diff(np.arange(cells + 1).clip(low * cells / pixels, high * cells / pixels)).astype(np.float32)
