"""What is known about one video before it is opened."""

from dataclasses import dataclass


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


@dataclass(frozen=True, slots=True)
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
