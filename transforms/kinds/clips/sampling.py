"""Plans which frames make which clip, and cuts that plan into spans that give the same records. No file is read."""

import heapq
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import pairwise

import numpy as np

from shardwright.formats.errors import BadInput
from shardwright.formats.video.timeline import Integers, Timeline
from shardwright.transforms.inputs.gathering import Group
from shardwright.transforms.kinds.clips.footage import Segment
from shardwright.transforms.kinds.clips.options import MOST_CLIP_PIXELS, ClipSettings

_LONGEST_FRAME_S = 3600  # A fixed rate would fill the disk with copies of a frame that has a wild timestamp.
_END_OF_TIME_S = 10**9
_ROUNDED_END_NS = 10**9


@dataclass(frozen=True, slots=True)
class SegmentClips:
    """Says which clips one segment gives. A *sample* is the position of a frame among those that are sampled.

    Attributes:
        segment: The segment's place among those of its video.
        frames: The frames that are shown during the whole segment.
        start_ns: When the segment starts.
        samples: How many samples the whole segment gives, before any padding.
        starts: The first sample of each clip.
        length: The samples in each clip.
        end_ns: When the segment ends. Without `--fps`, that is when its last frame goes.
        period_ns: The mean time from frame to frame, by which padding goes on after the end.
    """

    segment: int
    frames: range
    start_ns: int
    samples: int
    starts: range
    length: int
    end_ns: int
    period_ns: float


@dataclass(frozen=True, slots=True)
class ClipTimes:
    """When a clip and each of its frames are shown. Padding lasts from `padded_from_ns`, if at all, to the end."""

    start_ns: int
    end_ns: int
    frames_ns: Sequence[int]
    padded_from_ns: int

    def samples_until(self, time_ns: int, rate: int) -> int:
        """How many samples of sound lie between the start and that time."""
        return round((time_ns - self.start_ns) * rate / 1e9)


class Sampler:
    """Applies the settings to a timeline, or to a window of one."""

    def __init__(self, settings: ClipSettings, timeline: Timeline) -> None:
        self._settings = settings
        self._first = timeline.frames.start
        self._edges_ns = timeline.edges_ns()
        self._rounding_ns = timeline.rounding_ns

    def runs(self, segments: Sequence[Segment], annotated: range | None) -> list[SegmentClips]:
        """All clips of a whole video. A segment that is too short gives a run without any."""
        if self._settings.fps and (longest_s := np.diff(self._edges_ns).max() / 1e9) > _LONGEST_FRAME_S:
            raise BadInput("bad_timestamps", f"One frame is shown for {longest_s:,.0f} s, so --fps cannot apply.")
        return [self._run(place, segment, annotated) for place, segment in enumerate(segments)]

    def frames_at(self, run: SegmentClips, samples: Integers) -> Integers:
        """The numbers of the frames that these samples take. Padding repeats the last sample."""
        settings = self._settings
        if settings.sample == "uniform":
            if run.length == 1:
                return samples + run.frames[len(run.frames) // 2]
            return run.frames.start + np.rint(samples * (len(run.frames) - 1) / (run.length - 1)).astype(np.int64)
        samples = np.minimum(samples, run.samples - 1)
        if settings.fps is None:
            return run.frames.start + samples * settings.step
        times_ns = run.start_ns + self._rounding_ns + (samples * 1e9 / settings.fps).astype(np.int64)
        shown = self._first + self._edges_ns.searchsorted(times_ns, "right") - 1
        return np.minimum(shown, run.frames.stop - 1)

    def clips(self, run: SegmentClips) -> Iterator[Group]:
        """Yields the frames of each clip of a segment. Each segment is a series."""
        offsets = np.arange(run.length)
        return (Group(self.frames_at(run, start + offsets).tolist(), start, run.segment) for start in run.starts)

    def times(self, run: SegmentClips, clip: Group) -> ClipTimes:
        """A clip lasts until the sample after its last. One that stands for a whole segment lasts as long as that."""
        settings, samples = self._settings, clip.start + np.arange(run.length + 1)
        if settings.sample == "uniform":
            start_ns, *frames_ns = self._shown_ns(run, np.array([run.frames.start, *clip.frames])).tolist()
            return ClipTimes(start_ns, run.end_ns, frames_ns, run.end_ns)
        if settings.fps is None:
            *frames_ns, end_ns = self._shown_ns(run, run.frames.start + samples * settings.step).tolist()
        else:
            *frames_ns, end_ns = (run.start_ns + np.rint(samples * 1e9 / settings.fps).astype(np.int64)).tolist()
        end_ns = end_ns if settings.length else run.end_ns
        return ClipTimes(frames_ns[0], end_ns, frames_ns, min(end_ns, run.end_ns))

    def _shown_ns(self, run: SegmentClips, frames: Integers) -> Integers:
        beyond = np.maximum(frames - run.frames.stop, 0)
        return self._edges_ns[frames - beyond - self._first] + np.rint(beyond * run.period_ns).astype(np.int64)

    def _run(self, place: int, segment: Segment, annotated: range | None) -> SegmentClips:
        settings, edges_ns, rounding_ns = self._settings, self._edges_ns, self._rounding_ns
        start_ns, end_ns = self._limits_ns(segment)
        first, stop = edges_ns[:-1].searchsorted([start_ns - rounding_ns, end_ns - rounding_ns]).tolist()
        if settings.fps is None:
            if annotated and settings.step % annotated.step == 0:  # The steps then fall on the frames with masks.
                first += (annotated.start - first) % annotated.step
            samples = len(range(first, stop, settings.step))
        else:
            # The first sample is the frame that is on screen at the start, which may have appeared before it.
            first = int(edges_ns.searchsorted(start_ns + rounding_ns, "right")) - 1
            samples = max(0, math.ceil((end_ns - start_ns - rounding_ns) * Fraction(str(settings.fps)) / 10**9))
            stop = max(stop, first + 1) if samples else first
        length = settings.length or max(1, samples)
        if length > (most := MOST_CLIP_PIXELS // (settings.size.width * settings.size.height)):
            raise BadInput(
                "too_large",
                f"{segment.describe()} gives {length:,} frames, and a record holds {most:,} of this size. "
                "Lower --fps or --size, or cut it into clips with --frames N.",
            )
        room = max(samples, length) if samples and settings.pad else samples
        starts = range(0, room - length + 1, settings.stride or length)[: 1 if settings.sample == "uniform" else None]
        frames = range(first, stop)
        period_ns = float(edges_ns[stop] - edges_ns[first]) / len(frames) if frames else 0
        end_ns = end_ns if settings.fps else int(edges_ns[stop])
        return SegmentClips(place, frames, start_ns, samples, starts, length, end_ns, period_ns)

    def _limits_ns(self, segment: Segment) -> tuple[int, int]:
        edges_ns = self._edges_ns
        total, length_ns = len(edges_ns) - 1, int(edges_ns[-1])
        start_ns = _nanoseconds(segment.start_s or 0)
        end_ns = length_ns if segment.end_s is None else _nanoseconds(segment.end_s)
        if segment.start_frame is not None:
            start_ns = int(edges_ns[min(segment.start_frame, total)])
        if segment.stop_frame is not None:
            end_ns = int(edges_ns[min(segment.stop_frame, total)])
        if start_ns < length_ns and end_ns > 2 * length_ns + _ROUNDED_END_NS:
            raise BadInput(
                "wrong_frames",
                f"{segment.describe()} ends long after the video, which has {length_ns / 1e9:g} s. If the times are "
                "not in seconds, name the unit in the heading, as in end_frame or end_ms. "
                "An empty end is the video's own.",
            )
        return start_ns, min(end_ns, length_ns)


def _nanoseconds(seconds: float) -> int:
    return round(min(max(seconds, 0), _END_OF_TIME_S) * 1e9)


@dataclass(frozen=True)
class ClipSpan:
    """The clips that start in one part of a video.

    Attributes:
        reads: The frames to decode, in order. They include those between and after the clips, so that damage is
            found wherever it is in a segment.
        all_segments: The runs of the whole video, in the one span that reports on it as a whole.
    """

    settings: ClipSettings
    timeline: Timeline
    runs: tuple[SegmentClips, ...]
    reads: tuple[range, ...]
    all_segments: tuple[SegmentClips, ...] = ()

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self.settings, self.timeline)

    def times(self, clip: Group) -> ClipTimes:
        return self._sampler.times(next(run for run in self.runs if run.segment == clip.series), clip)

    def groups(self) -> Iterator[Group]:
        clips = map(self._sampler.clips, self.runs)
        return iter(heapq.merge(*clips, key=lambda clip: clip.frames[0]))


def plan_clips(
    settings: ClipSettings, segments: Sequence[Segment], timeline: Timeline, annotated: range | None = None
) -> ClipSpan:
    """Plans a whole video. `annotated` has the frames with masks, where only every Nth has one."""
    runs = tuple(Sampler(settings, timeline).runs(segments, annotated))
    return ClipSpan(settings, timeline, runs, _joined((run.frames for run in runs), timeline.keyframes()), runs)


def divide_plan(everything: ClipSpan, span_frames: float, least_clips: float) -> list[ClipSpan]:
    """Cuts at keyframes, after about `span_frames` frames that are read, or the length of `least_clips` clips."""
    timeline, keyframes = everything.timeline, everything.timeline.keyframes()
    sampler = Sampler(everything.settings, timeline)
    runs = [run for run in everything.runs if run.starts]
    if not runs:
        return []
    clip_frames = float(np.mean([np.ptp(next(sampler.clips(run)).frames) + 1 for run in runs]))
    seams = _seams(everything, max(span_frames, least_clips * clip_frames))
    firsts = [sampler.frames_at(run, np.array(run.starts, np.int64)) for run in runs]

    spans, extents = [], []
    for low, high in pairwise([0, *seams, timeline.total]):
        reads = [range(max(low, frames.start), min(high, frames.stop)) for frames in everything.reads]
        own_runs = []
        for run, first_frames in zip(runs, firsts, strict=True):
            if starts := run.starts[slice(*first_frames.searchsorted([low, high]))]:
                own_runs.append(replace(run, starts=starts))
                ends = np.array([starts[0], starts[-1] + run.length - 1])
                first, last = sampler.frames_at(run, ends).tolist()
                reads.append(range(first, last + 1))  # A span reads on past its seam to finish its last clip.
        if joined := _joined(reads, keyframes):
            spans.append(replace(everything, runs=tuple(own_runs), reads=joined))
            # A clip's time ends a whole step after its last frame.
            extents.append(range(low, min(timeline.total, joined[-1].stop + everything.settings.step - 1)))
    return [
        replace(span, timeline=window, all_segments=everything.runs if span is spans[-1] else ())
        for span, window in zip(spans, timeline.windows(extents), strict=True)
    ]


def _seams(everything: ClipSpan, span_frames: float) -> list[int]:
    """The keyframes nearest to equal shares of the frames that are read."""
    is_read = np.zeros(everything.timeline.total, bool)
    for frames in everything.reads:
        is_read[frames.start : frames.stop] = True
    keyframes, total = everything.timeline.keyframes(), int(is_read.sum())
    work = (is_read.cumsum() - is_read)[keyframes]  # The frames that are read before each.
    inside = (work > 0) & (work < total)
    if not inside.any():
        return []
    keyframes, work = keyframes[inside], work[inside]
    shares = np.linspace(0, total, max(1, round(total / max(span_frames, 1))) + 1)[1:-1]
    nearest = ((work[:-1] + work[1:]) / 2).searchsorted(shares)
    return [int(keyframe) for keyframe in keyframes[np.unique(nearest)]]


def _joined(ranges: Iterable[range], keyframes: Integers) -> tuple[range, ...]:
    """Joins ranges unless there is a keyframe between them to skip to."""
    joined: list[range] = []
    for frames in sorted(filter(None, ranges), key=lambda frames: frames.start):
        if joined and not ((keyframes > joined[-1].stop) & (keyframes <= frames.start)).any():
            joined[-1] = range(joined[-1].start, max(joined[-1].stop, frames.stop))
        else:
            joined.append(frames)
    return tuple(joined)
