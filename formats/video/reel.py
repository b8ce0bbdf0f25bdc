"""A reel is a run of frames, from a video file or from still images. This has what they share, and reads the stills."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput, storage
from shardwright.formats.images.codecs import encode_jpeg
from shardwright.formats.images.framing import Framing, Placement, Size
from shardwright.formats.images.resize import place
from shardwright.formats.inputs import input_names
from shardwright.formats.names import is_image
from shardwright.formats.video.series import frames_among
from shardwright.formats.video.timeline import Timeline

SPAN_S = 3.0
"""The seconds of work in a span of a long reel: short enough to share out evenly, and long enough to repay a seek."""

_LEAST_SPANS = 1.5
_OUTPUT_PIXEL_COST_S = 20e-9

_PIXEL_COST_S = 12e-9


class Picture(Protocol):
    """A frame that has been found to be sound. Scaling and colour conversion wait until it is asked for."""

    placement: Placement
    pixel_aspect: Fraction
    """How many times as wide as high a pixel of the upright picture is shown."""

    def rgb(self) -> NDArray[np.uint8]: ...

    def jpeg(self, quality: int) -> bytes: ...


class WrongTimeline(BadInput):
    """The frames that decode are not those that the container lists. Read again by `Reel.true_timeline`."""


class Reel(ABC):
    """Frames in display order, all brought to one size.

    Attributes:
        frame_cost_s: A rough guess, from the header alone, at the time that reading one frame takes.
        frames_guess: The same for the number of frames.
    """

    frame_cost_s: float
    frames_guess: float

    @abstractmethod
    def timeline(self) -> Timeline:
        """The frames that the source lists, found without decoding."""

    def true_timeline(self) -> Timeline:
        """The frames that really decode. Finding out may take as long as reading them."""
        return self.timeline()

    @abstractmethod
    def pictures(self, timeline: Timeline, frames: range) -> Iterator[Picture]:
        """Yields a picture for each of `frames`, the same wherever the range starts.

        Raises:
            WrongTimeline: A frame is not the one that `timeline` has in its place.
            BadInput: A frame is damaged.
        """

    def origin_s(self, timeline: Timeline) -> float:
        """When frame 0 is shown on the clock that the sound goes by. Raises `BadInput` if there is no such clock."""
        return 0

    def span_frames(self, size: Size, span_s: float) -> float | None:
        """About how many frames are read and encoded at `size` in `span_s`. None if the reel is too short to cut."""
        frames = span_s / (self.frame_cost_s + size.width * size.height * _OUTPUT_PIXEL_COST_S)
        return frames if self.frames_guess >= _LEAST_SPANS * frames else None

    def can_start_at(self, timeline: Timeline, keyframe: int) -> bool:
        """Tries whether reading can begin in the middle and find the frames of `timeline` there."""
        return True


class Still(Protocol):
    """An image whose size is known, and whose pixels wait until they are asked for."""

    name: str
    size: Size

    def rgb(self) -> NDArray[np.uint8]: ...


@dataclass(slots=True)
class _StillPicture:
    image: Still
    placement: Placement
    pixel_aspect: Fraction = Fraction(1)

    def rgb(self) -> NDArray[np.uint8]:
        return place(self.image.rgb(), self.placement)

    def jpeg(self, quality: int) -> bytes:
        return encode_jpeg(self.rgb(), quality)


class Stills(Reel):
    """`count` images, which must all have the size of the `first`. `read` gives those with some numbers."""

    def __init__(
        self, first: Still, count: int, read: Callable[[range], Iterator[Still]], framing: Framing, fps: Fraction
    ) -> None:
        self._first = first
        self._count = count
        self._read = read
        self._fps = fps
        self._placement = framing.place(first.size)
        self.frame_cost_s = first.size.width * first.size.height * _PIXEL_COST_S
        self.frames_guess = count

    def timeline(self) -> Timeline:
        return Timeline.steady(self._count, 1 / self._fps)

    def pictures(self, timeline: Timeline, frames: range) -> Iterator[Picture]:
        first = self._first
        for image in self._read(frames):
            if image.size != first.size:
                raise BadInput("mixed_sizes", f"{image.name} is {image.size}, but {first.name} is {first.size}.")
            yield _StillPicture(image, self._placement)


def frame_folder(path: str, names: Mapping[int, str], framing: Framing, fps: Fraction = Fraction(1)) -> Stills:
    """Opens image files under one folder.

    Args:
        names: By the frames' numbers. Frame 0 and those that will be read are enough, unless `timeline` is asked for.
    """
    from shardwright.formats.images.files import ImageFile
    from shardwright.formats.images.series import FolderSeries

    series = FolderSeries(storage.join(path, names[0]))

    def image(number: int) -> Still:
        return ImageFile(storage.join(path, names[number]), series=series)

    return Stills(image(0), len(names), partial(map, image), framing, fps)


def frame_names(folder: str) -> list[str]:
    """The frames of a folder, in order."""
    names = list(filter(is_image, input_names(folder)))
    if not names:
        raise BadInput("missing", "The folder does not exist, or holds no images.")
    return frames_among(names)
