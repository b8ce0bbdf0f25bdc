"""Turns a recording into windows of four frames, each with the camera's motion as seen from its first frame."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Framing, Intrinsics, Margins, Placement, Size
from shardwright.formats.poses.bags.copies import seekable
from shardwright.formats.poses.recording import Clock, Frames, Recording
from shardwright.formats.poses.trajectory import Floats, Posed, Trajectory, pair_by_index, pair_by_time
from shardwright.formats.video.reel import SPAN_S, Reel
from shardwright.formats.video.timeline import Timeline
from shardwright.schemas import Schema
from shardwright.schemas.kinds.egomotion import FRAMES, ORIENTATIONS, POSITIONS, egomotion_schema
from shardwright.transforms.inputs.gathering import Gathering, Group
from shardwright.transforms.kinds.egomotion.layouts import COMMA2K19, VIDEO, RecordingSpec, read_recording
from shardwright.transforms.kinds.egomotion.options import EgomotionSettings
from shardwright.transforms.recipe import Recipe, Record, Source, Tally

_STEPS = len(FRAMES) - 1  # From a window's first frame to its last.
_WINDOWS_PER_SPAN = 4  # At least, end to end, since the frames at a seam are decoded twice.

_COMMA_SIZE = Size(1164, 874)
_WITHOUT_SKY_AND_BONNET = Margins(top=219, bottom=218)

_VEHICLE_SPEED = 1.5  # Metres a second. Hand-held cameras and indoor drones are slower, and go any way.
_VEHICLE_STRAIGHTNESS = 0.95
_VEHICLE_SHARE = 0.25  # Of the time, which it spends at that speed.
_BASELINE_FRAMES = 10
_COS_45 = 0.5**0.5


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

    @cached_property
    def targets(self) -> dict[str, NDArray[Any]]:
        """Gives the fields of a record that follow from poses, with a row for each window."""
        poses = self.poses
        assert poses.speeds is not None
        windows = (self.starts - self.timeline.frames.start)[:, None] + np.arange(len(FRAMES)) * self.step
        first, *later = windows.T
        targets: dict[str, NDArray[Any]] = {"speed": poses.speeds[first], "stamps_ns": poses.stamps_ns[windows]}
        for position, orientation, end in zip(POSITIONS, ORIENTATIONS, later, strict=True):
            targets[position], targets[orientation] = relative_motion(poses, first, end)
        return targets


class _Comma2k19Framing(Framing):
    """Crops and stretches comma2k19's pictures as its users do. Any other size gets the default."""

    def place(self, picture: Size, pixel_aspect: Fraction = Fraction(1)) -> Placement:
        framing = Framing(self.size, self.fit, self.margins) if picture == _COMMA_SIZE else Framing(self.size, "crop")
        return framing.place(picture, pixel_aspect)


class EgomotionRecipe(Recipe[RecordingSpec, WindowSpan]):
    """Makes records keyed `source#000032` by a window's first frame.

    Args:
        span_s: Roughly the seconds of work in a span of a long recording. It changes no record.
    """

    kind = "egomotion"
    libraries = ("av", "numpy", "opencv-python-headless", "pillow", "pillow-heif", "scipy")
    preloads = ("shardwright.formats.video.reader", "scipy.spatial.transform")

    def __init__(self, settings: EgomotionSettings, span_s: float = SPAN_S) -> None:
        self.settings = settings
        self._span_s = span_s

    @property
    def schema(self) -> Schema:
        return egomotion_schema(self.settings.size.height, self.settings.size.width)

    @property
    def options(self) -> Mapping[str, Any]:
        return self.settings.model_dump(mode="json", exclude_none=True)

    def divide(self, source: Source[RecordingSpec]) -> Sequence[WindowSpan]:
        if source.spec.needs_copy:
            return ()
        recording = read_recording(source.spec)
        with recording.frames.open(self._framing(source.spec)) as reel:
            span_frames = reel.span_frames(self.settings.size, self._span_s)
            if span_frames is None or not (timeline := reel.timeline()).stamped:
                return ()
            spans = _divide_plan(self._plan(source.spec, recording, timeline), self.settings.stride, span_frames)
            return spans if len(spans) > 1 and reel.can_start_at(timeline, spans[1].timeline.frames[0]) else ()

    def records(self, source: Source[RecordingSpec], span: WindowSpan | None) -> Iterator[Record | Tally]:
        if span is not None:
            with span.frames.open(span.framing) as reel:
                yield from self._windows(source.name, reel, span)
        elif source.spec.needs_copy:
            with seekable(source.spec.path) as copy:
                yield from self._whole(source.name, replace(source.spec, path=copy))
        else:
            yield from self._whole(source.name, source.spec)

    def _whole(self, name: str, found: RecordingSpec) -> Iterator[Record | Tally]:
        recording = read_recording(found)
        plan = partial(self._plan, found, recording)
        with recording.frames.open(self._framing(found)) as reel:
            yield from self._windows(name, reel, plan(_first_timeline(recording, reel)), replan=plan)

    def _framing(self, found: RecordingSpec) -> Framing:
        settings = self.settings
        if found.layout == COMMA2K19 and settings.crop is None:
            return _Comma2k19Framing(settings.size, settings.fit or "stretch", _WITHOUT_SKY_AND_BONNET)
        return Framing(settings.size, settings.fit or "crop", Margins(*settings.crop or ()))

    def _plan(self, found: RecordingSpec, recording: Recording, timeline: Timeline) -> WindowSpan:
        """Plans every window whose frames all have a pose, with no gap between them."""
        settings, reach = self.settings, _STEPS * self.settings.step
        if recording.clock is Clock.INDEX:
            posed = pair_by_index(timeline.total, recording.trajectory, settings.max_gap)
        else:
            stamps_ns = timeline.edges_ns()[:-1] if recording.clock is Clock.VIDEO else recording.clock
            posed = pair_by_time(stamps_ns, recording.trajectory, found.given.clock_offset_ns, settings.max_gap)
        if timeline.total <= reach:
            raise BadInput("too_short", f"It has {timeline.total:,} frames, and a window spans {reach + 1:,}.")
        every = np.arange(0, timeline.total - reach, settings.stride)
        first, last = posed.stretches[every], posed.stretches[every + reach]
        starts = every[(first >= 0) & (first == last)]
        if not len(starts):
            raise BadInput("no_windows", _why_none(posed, recording.trajectory))
        tallies = tuple(_tallies(found, recording, posed, left_out=len(every) - len(starts)))
        framing, intrinsics = self._framing(found), recording.intrinsics
        return WindowSpan(recording.frames, framing, timeline, posed.poses, starts, settings.step, intrinsics, tallies)

    def _windows(
        self, name: str, reel: Reel, span: WindowSpan, replan: Callable[[Timeline], WindowSpan] | None = None
    ) -> Iterator[Record | Tally]:
        quality = self.settings.quality
        windows = Gathering(reel, span, lambda _, picture: (picture.jpeg(quality), picture.placement), replan)
        for window, frames in windows:
            jpegs, placements = zip(*frames, strict=True)
            row = windows.plan.starts.searchsorted(window.start)
            values = {
                **dict(zip(FRAMES, jpegs, strict=True)),
                **{field: column[row] for field, column in windows.plan.targets.items()},
                "intrinsics": placements[-1].adjust(span.intrinsics) if span.intrinsics else (),
                "filename": name,
            }
            yield Record(f"{name}#{window.start:06}", values)
        yield from windows.plan.tallies


def _first_timeline(recording: Recording, reel: Reel) -> Timeline:
    """What the container lists, unless only decoding can explain a wrong count or give the times."""
    listed = reel.timeline()
    miscounted = recording.clock is Clock.INDEX and listed.total != len(recording.trajectory)
    untimed = recording.clock is Clock.VIDEO and not listed.stamped
    return reel.true_timeline() if miscounted or untimed else listed


def _divide_plan(everything: WindowSpan, stride: int, span_frames: float) -> list[WindowSpan]:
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


def _tallies(found: RecordingSpec, recording: Recording, posed: Posed, left_out: int) -> Iterator[Tally]:
    yield Tally("windows were left out, as they lie beyond the poses or across a gap; see --max-gap", left_out)
    yield Tally("poses were passed over, as they are damaged or tracking was lost", _lost(recording.trajectory))
    yield from map(Tally, recording.remarks)
    if direction := _odd_direction(posed):
        if found.layout == VIDEO and not found.given.axes:  # Many tools write TUM's header above a body's poses.
            raise BadInput(
                "unknown_axes",
                f"With a camera's axes, as TUM's header implies, it moves like a vehicle but mostly {direction}. "
                "Give --axes: rdf if that is so, or flu for forward, left, up as in ROS.",
            )
        yield Tally(
            f"recordings move like a vehicle but mostly {direction}, so a convention may be wrong: "
            "check --axes, and then --quaternion and --mount"
        )


def _lost(log: Trajectory) -> int:
    return int(np.count_nonzero(~log.known))


def _why_none(posed: Posed, log: Trajectory) -> str:
    frame_s, pose_s = (np.median(np.diff(each.stamps_ns)) / 1e9 if len(each) > 1 else 0 for each in (posed.poses, log))
    return (
        f"No window is free of gaps: {(posed.stretches >= 0).sum():,} of {len(posed.poses):,} frames have a pose, "
        f"and {_lost(log):,} of {len(log):,} poses are damaged or were logged while tracking was lost. "
        f"Frames are {frame_s:.4g} s apart and poses {pose_s:.4g} s. See --max-gap, --clock-offset and --time-unit."
    )


def relative_motion(poses: Trajectory, start: NDArray[np.intp], end: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """Positions `R₁ᵀ (pₖ − p₁)`, and roll, pitch and yaw of `R₁ᵀ Rₖ = Rz(yaw) Ry(pitch) Rx(roll)`."""
    camera_from_world = poses.rotations[start].inv()
    with warnings.catch_warnings(action="ignore"):  # At a pitch of 90°, any split of roll and yaw is right.
        angles = (camera_from_world * poses.rotations[end]).as_euler("xyz")
    return camera_from_world.apply(poses.positions[end] - poses.positions[start]), angles


def _odd_direction(posed: Posed) -> str | None:
    """Which way a recording that moves like a vehicle mostly goes in its own frame, if that is not forward.

    Whether it is vehicle-like follows from its positions alone, which no wrong convention changes.
    """
    poses, stretches = posed.poses, posed.stretches
    assert poses.speeds is not None
    reach = min(_BASELINE_FRAMES, len(poses) // 2)
    start = np.arange(len(poses) - reach)
    start = start[(stretches[start] >= 0) & (stretches[start] == stretches[start + reach])]
    fast = start[poses.speeds[start] > _VEHICLE_SPEED]
    if not reach or len(fast) <= _VEHICLE_SHARE * len(start):
        return None
    travelled = np.concatenate([[0], np.nancumsum(np.linalg.norm(np.diff(poses.positions, axis=0), axis=1))])
    moves, _ = relative_motion(poses, fast, fast + reach)
    distance = np.linalg.norm(moves, axis=1).sum()
    if distance <= _VEHICLE_STRAIGHTNESS * (travelled[fast + reach] - travelled[fast]).sum():
        return None
    forward = moves[:, 0].sum() / distance
    if forward > _COS_45:
        return None
    if forward < -_COS_45:
        return "backwards"
    sideways, vertical = abs(moves[:, 1:]).sum(axis=0)
    return "sideways" if sideways >= vertical else "up or down"
