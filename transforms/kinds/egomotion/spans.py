"""Plans the windows of a recording, and cuts them into spans that give the same records as the whole."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Framing, Intrinsics
from shardwright.formats.poses.recording import Frames, Recording
from shardwright.formats.poses.trajectory import Posed, Trajectory
from shardwright.formats.video.timeline import Timeline
from shardwright.schemas.kinds.egomotion import FRAMES
from shardwright.transforms.inputs.gathering import Group
from shardwright.transforms.kinds.egomotion.settings import EgomotionSettings
from shardwright.transforms.kinds.egomotion.targets import odd_direction, window_targets
from shardwright.transforms.recipe import Tally

_STEPS = len(FRAMES) - 1  # From a window's first frame to its last.
_WINDOWS_PER_SPAN = 4  # At least, end to end, since the frames at a seam are decoded twice.


@dataclass(frozen=True)
class WindowSpan:
    """Some windows of a recording, with all that is needed to make them without reading its log again.

    Attributes:
        poses: Of the timeline's frames.
        starts: The first frame of each window.
        step: From each of a window's frames to the next.
        tallies: About the whole recording, in its first span alone.
    """

    frames: Frames
    framing: Framing
    timeline: Timeline
    poses: Trajectory
    starts: NDArray[np.intp]
    step: int
    intrinsics: Intrinsics | None
    tallies: tuple[Tally, ...]

    @property
    def reads(self) -> Sequence[range]:
        if not self.timeline.stamped:  # Frames that are only counted prove to be the right ones by their total.
            return [self.timeline.frames]
        return [range(self.starts[0], self.starts[-1] + _STEPS * self.step + 1)]

    def groups(self) -> Iterator[Group]:
        for start in map(int, self.starts):
            yield Group(range(start, start + _STEPS * self.step + 1, self.step), start)

    def targets_of(self, window: Group) -> dict[str, Any]:
        row = self.starts.searchsorted(window.start)
        return {name: column[row] for name, column in self._targets.items()}

    @cached_property
    def _targets(self) -> dict[str, Any]:
        firsts = self.starts - self.timeline.frames.start
        return window_targets(self.poses, firsts[:, None] + np.arange(len(FRAMES)) * self.step)


def whole(
    recording: Recording, framing: Framing, timeline: Timeline, posed: Posed, settings: EgomotionSettings
) -> WindowSpan:
    """Every window whose frames all have a pose, with no gap between them."""
    reach = _STEPS * settings.step
    if timeline.total <= reach:
        raise BadInput("too_short", f"It has {timeline.total:,} frames, and a window spans {reach + 1:,}.")
    every = np.arange(0, timeline.total - reach, settings.stride)
    first, last = posed.stretches[every], posed.stretches[every + reach]
    starts = every[(first >= 0) & (first == last)]
    if not len(starts):
        raise BadInput("no_windows", _why_none(posed, recording.trajectory))
    tallies = tuple(_tallies(recording, posed, left_out=len(every) - len(starts)))
    return WindowSpan(
        recording.frames, framing, timeline, posed.poses, starts, settings.step, recording.intrinsics, tallies
    )


def cut(everything: WindowSpan, stride: int, span_frames: float) -> list[WindowSpan]:
    """Cuts at keyframes, about every `span_frames` frames. A span reads on to the end of its last window."""
    timeline, starts, reach = everything.timeline, everything.starts, _STEPS * everything.step
    windows_per_span = max(1, round(max(span_frames, _WINDOWS_PER_SPAN * reach) / stride))
    seams = sorted({timeline.keyframe_before(start) for start in starts[::windows_per_span]})
    shares = [starts[slice(*starts.searchsorted(ends))] for ends in pairwise([*seams, timeline.total])]
    reads = [range(seam, share[-1] + reach + 1) for seam, share in zip(seams, shares, strict=True)]
    return [
        replace(
            everything,
            frames=everything.frames.only(read),
            timeline=window,
            poses=everything.poses[read.start : read.stop],
            starts=share,
            tallies=everything.tallies if share is shares[0] else (),
        )
        for read, window, share in zip(reads, timeline.windows(reads), shares, strict=True)
    ]


def _tallies(recording: Recording, posed: Posed, left_out: int) -> Iterator[Tally]:
    yield Tally("windows were left out, as they lie beyond the poses or across a gap; see --max-gap", left_out)
    yield from map(Tally, recording.remarks)
    if direction := odd_direction(posed):
        yield Tally(
            f"recordings move like a vehicle but mostly {direction}, so a convention may be wrong: "
            "check --axes, and then --quaternion and --mount"
        )


def _why_none(posed: Posed, log: Trajectory) -> str:
    frame_s, pose_s = (np.median(np.diff(each.stamps_ns)) / 1e9 if len(each) > 1 else 0 for each in (posed.poses, log))
    return (
        f"No window is free of gaps: {(posed.stretches >= 0).sum():,} of {len(posed.poses):,} frames have a pose. "
        f"Frames are {frame_s:.4g} s apart and poses {pose_s:.4g} s. See --max-gap, --clock-offset and --time-unit."
    )
