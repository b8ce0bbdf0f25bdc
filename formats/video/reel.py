"""What a video file and a folder of frames have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from fractions import Fraction
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Placement, Size
from shardwright.formats.video.timeline import Timeline

SPAN_S = 3.0
"""The seconds of work in a span of a long reel: short enough to share out evenly, and long enough to repay a seek."""

_LEAST_SPANS = 1.5
_OUTPUT_PIXEL_COST_S = 20e-9


class Picture(Protocol):
    """A frame that has been found to be sound. Scaling and colour conversion wait until it is asked for."""

    @property
    def placement(self) -> Placement: ...

    @property
    def pixel_aspect(self) -> Fraction:
        """How many times as wide as high a pixel of the upright picture is shown."""

    def rgb(self) -> NDArray[np.uint8]: ...

    def jpeg(self, quality: int) -> bytes: ...


class WrongTimeline(BadInput):
    """The frames that decode are not those that the container lists. Read again by `Reel.true_timeline`."""

    def __init__(self, reason: str = "undecodable", detail: str = "") -> None:
        super().__init__(reason, detail)


class Reel(ABC):
    """Frames in display order, all brought to one size."""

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

    @abstractmethod
    def frame_cost_s(self) -> float:
        """A rough guess, from the header alone, at the time that reading one frame takes."""

    @abstractmethod
    def frames_guess(self) -> float:
        """A rough guess, from the header alone, at the number of frames."""

    def span_frames(self, size: Size, span_s: float) -> float | None:
        """About how many frames are read and encoded at `size` in `span_s`. None if the reel is too short to cut."""
        frames = span_s / (self.frame_cost_s() + size.width * size.height * _OUTPUT_PIXEL_COST_S)
        return frames if self.frames_guess() >= _LEAST_SPANS * frames else None

    def can_start_at(self, timeline: Timeline, keyframe: int) -> bool:
        """Tries whether reading can begin in the middle and find the frames of `timeline` there."""
        return True
