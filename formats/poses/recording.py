"""What every layout's reader gives."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Self

from shardwright.formats.images.framing import Framing, Intrinsics
from shardwright.formats.poses.trajectory import Stamps, Trajectory
from shardwright.formats.video.reel import Reel, frame_folder


class Frames(ABC):
    """Where a recording's pictures are. It holds nothing open, so it can be sent to a worker."""

    @abstractmethod
    def open(self, framing: Framing) -> AbstractContextManager[Reel]: ...

    def only(self, frames: range) -> Self:
        """Drops what is not needed to read these frames. They keep their numbers."""
        return self


@dataclass(frozen=True)
class VideoFile(Frames):
    path: str

    def open(self, framing: Framing) -> AbstractContextManager[Reel]:
        from shardwright.formats.video.reader import Video

        return Video(self.path, framing)


@dataclass(frozen=True)
class ImageFiles(Frames):
    """`names` are paths under `folder`, by the frames' numbers."""

    folder: str
    names: Mapping[int, str]

    @classmethod
    def of(cls, folder: str, names: Sequence[str]) -> Self:
        return cls(folder, dict(enumerate(names)))

    def open(self, framing: Framing) -> AbstractContextManager[Reel]:
        return nullcontext(frame_folder(self.folder, self.names, framing))

    def only(self, frames: range) -> Self:
        # Frame 0 sets the size that all others must have.
        return replace(self, names={number: self.names[number] for number in (0, *frames)})


class Clock(Enum):
    """How frames without times of their own find their poses."""

    INDEX = auto()
    """There is a pose for each frame."""
    VIDEO = auto()
    """By the video's timestamps, which count from its first frame."""


@dataclass(frozen=True)
class Recording:
    """A camera's frames and its path, not yet paired.

    Attributes:
        trajectory: In the axes of its layout or its table.
        clock: When each frame was taken, in nanoseconds, where the recording says so.
        remarks: Notes for the summary, which puts a count before each, as in "3 recordings have ...".
    """

    frames: Frames
    trajectory: Trajectory
    clock: Stamps | Clock
    intrinsics: Intrinsics | None = None
    remarks: tuple[str, ...] = ()
