"""Describes a video or a folder of frames, and opens it."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from fractions import Fraction

from shardwright.formats import BadInput
from shardwright.formats.images.framing import Framing
from shardwright.formats.names import as_text
from shardwright.formats.video.reel import Reel, frame_folder, frame_names
from shardwright.formats.video.series import first_gap
from shardwright.formats.video.timeline import Timeline
from shardwright.transforms.kinds.clips.options import ClipSettings

Value = str | int | float
Carried = tuple[tuple[str, Value | tuple[Value, ...]], ...]
"""The name and the value of each of `--columns`."""


@dataclass(frozen=True, slots=True)
class Segment:
    """A labelled stretch of a video: the frames shown from `start_s` until before `end_s`, counted from its first.

    Either limit may be a frame's number from 0 instead. `stop_frame` is the first that is left out.

    Attributes:
        text: The name of its first class, which is empty if it has none.
        other_labels: The names and ids of any more.
    """

    label: int = 0
    text: str = ""
    start_s: float | None = None
    end_s: float | None = None
    start_frame: int | None = None
    stop_frame: int | None = None
    other_labels: tuple[tuple[str, int], ...] = ()
    columns: Carried = ()

    @property
    def labels(self) -> dict[str, int]:
        return dict([(self.text, self.label), *self.other_labels]) if self.text else {}

    @property
    def is_timed(self) -> bool:
        return bool(self.start_s) or self.end_s is not None

    @property
    def is_limited(self) -> bool:
        return self.is_timed or bool(self.start_frame) or self.stop_frame is not None

    def describe(self) -> str:
        start = f"{self.start_s or 0:g} s" if self.start_frame is None else f"frame {self.start_frame:,}"
        end = "the end" if self.end_s is None else f"{self.end_s:g} s"
        if self.stop_frame is not None:
            end = f"frame {self.stop_frame:,}"
        return f"The segment from {start} to {end}" if self.is_limited else "The video"


@dataclass(frozen=True, slots=True, order=True)
class Box:
    """A foreground rectangle on one frame, counted from 0.

    Its edges are in pixels of the upright picture, before any correction for pixels that are not square.
    One without area says that the frame has no foreground.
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
        need = "--layout media-sequence needs" if settings.is_media_sequence else "start and end times need"
        need = "--fps needs" if settings.fps else "--audio needs" if settings.audio else need
        raise BadInput("no_clock", f"A folder of frames has no timestamps, which {need}. Give --folder-fps.")
    names = frame_names(footage.path)
    counts_frames = (
        settings.fps
        or settings.stores_times
        or footage.boxes
        or any(segment.is_limited for segment in footage.segments)
    )
    if counts_frames and (gap := first_gap(names)):
        raise BadInput(
            "missing_frames",
            f"Frames are missing between {as_text(gap[0])} and {as_text(gap[1])}, so times and frame numbers "
            "would fall on the wrong ones. Restore them, or number the frames anew.",
        )
    fps = Fraction(str(settings.folder_fps or 1))
    return nullcontext(frame_folder(footage.path, dict(enumerate(names)), framing, fps))


def first_timeline(footage: Footage, settings: ClipSettings, reel: Reel, listed: Timeline) -> Timeline:
    """Returns the container's timeline, or decodes the video for one if times are needed and the container has none."""
    return reel.true_timeline() if not listed.stamped and _needs_clock(footage, settings) else listed


def _needs_clock(footage: Footage, settings: ClipSettings) -> bool:
    return settings.fps is not None or settings.stores_times or any(segment.is_timed for segment in footage.segments)
