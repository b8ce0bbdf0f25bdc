"""Plans the clips of one video, and cuts them into spans that give the same records as the whole."""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from shardwright.formats.video.timeline import Integers, Timeline
from shardwright.transforms.inputs.gathering import Group
from shardwright.transforms.kinds.clips.sampling import Run, Sampler
from shardwright.transforms.kinds.clips.settings import ClipSettings
from shardwright.transforms.kinds.clips.spec import Segment


@dataclass(frozen=True, slots=True)
class ClipSpan:
    """The clips that start in one part of a video.

    Attributes:
        reads: The frames to decode, in order. They include those between and after the clips, so that damage is
            found wherever it is in a segment.
        summed_up: The runs of the whole video, in the one span that reports on it as a whole.
    """

    settings: ClipSettings
    timeline: Timeline
    runs: tuple[Run, ...]
    reads: tuple[range, ...]
    summed_up: tuple[Run, ...] = ()

    def groups(self) -> Iterator[Group]:
        clips = map(Sampler(self.settings, self.timeline).clips, self.runs)
        return iter(heapq.merge(*clips, key=lambda clip: clip.frames[0]))


def whole(settings: ClipSettings, segments: Sequence[Segment], timeline: Timeline) -> ClipSpan:
    runs = tuple(Sampler(settings, timeline).runs(segments))
    return ClipSpan(settings, timeline, runs, _joined((run.frames for run in runs), timeline.keyframes()), runs)


def cut(everything: ClipSpan, span_frames: float, least_clips: float) -> list[ClipSpan]:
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
                ends = np.array([starts[0], starts[-1] + everything.settings.frames - 1])
                first, last = sampler.frames_at(run, ends).tolist()
                reads.append(range(first, last + 1))  # A span reads on past its seam to finish its last clip.
        if joined := _joined(reads, keyframes):
            spans.append(replace(everything, runs=tuple(own_runs), reads=joined))
            extents.append(range(low, joined[-1].stop))
    return [
        replace(span, timeline=window, summed_up=everything.runs if span is spans[-1] else ())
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
