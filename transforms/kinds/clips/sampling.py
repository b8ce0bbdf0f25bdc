"""Which frames make which clip. Nothing here reads a file."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from shardwright.formats.errors import BadInput
from shardwright.formats.video.timeline import Integers, Timeline
from shardwright.transforms.inputs.gathering import Group
from shardwright.transforms.kinds.clips.settings import ClipSettings
from shardwright.transforms.kinds.clips.spec import Segment

_LONGEST_FRAME_S = 3600  # A fixed rate would fill the disk with copies of a frame that has a wild timestamp.
_END_OF_TIME_S = 10**9


@dataclass(frozen=True, slots=True)
class Run:
    """Clips of one segment. A *sample* is a place in the series of frames that sampling takes from it.

    Attributes:
        segment: The segment's place among those of its video.
        frames: The frames that are shown during the whole segment.
        start_ns: When the segment starts.
        samples: How many samples the whole segment gives, before any padding.
        starts: The first sample of each clip.
    """

    segment: int
    frames: range
    start_ns: int
    samples: int
    starts: range


class Sampler:
    """Applies the settings to a timeline, or to a window of one."""

    def __init__(self, settings: ClipSettings, timeline: Timeline) -> None:
        self._settings = settings
        self._first = timeline.frames.start
        self._edges_ns = timeline.edges_ns()
        self._rounding_ns = timeline.rounding_ns

    def runs(self, segments: Sequence[Segment]) -> list[Run]:
        """All clips of a whole video. A segment that is too short gives a run without any."""
        if self._settings.fps and (longest_s := np.diff(self._edges_ns).max() / 1e9) > _LONGEST_FRAME_S:
            raise BadInput("bad_timestamps", f"One frame is shown for {longest_s:,.0f} s, so --fps cannot apply.")
        return [self._run(place, segment) for place, segment in enumerate(segments)]

    def frames_at(self, run: Run, samples: Integers) -> Integers:
        """The numbers of the frames that these samples take. Padding repeats the last sample."""
        settings = self._settings
        if settings.sample == "uniform":
            if settings.frames == 1:
                return samples + run.frames[len(run.frames) // 2]
            return run.frames.start + np.rint(samples * (len(run.frames) - 1) / (settings.frames - 1)).astype(np.int64)
        samples = np.minimum(samples, run.samples - 1)
        if settings.fps is None:
            return run.frames.start + samples * settings.step
        times_ns = run.start_ns + self._rounding_ns + (samples * 1e9 / settings.fps).astype(np.int64)
        shown = self._first + self._edges_ns.searchsorted(times_ns, "right") - 1
        return np.minimum(shown, run.frames.stop - 1)

    def clips(self, run: Run) -> Iterator[Group]:
        """Each segment is a series."""
        offsets = np.arange(self._settings.frames)
        return (Group(self.frames_at(run, start + offsets).tolist(), start, run.segment) for start in run.starts)

    def _run(self, place: int, segment: Segment) -> Run:
        settings, edges_ns, rounding_ns = self._settings, self._edges_ns, self._rounding_ns
        start_ns = _nanoseconds(segment.start_s or 0)
        end_ns = min(int(edges_ns[-1]), _nanoseconds(_END_OF_TIME_S if segment.end_s is None else segment.end_s))
        first, stop = edges_ns[:-1].searchsorted([start_ns - rounding_ns, end_ns - rounding_ns]).tolist()
        if settings.fps is None:
            samples = len(range(first, stop, settings.step))
        else:
            # The first sample is the frame that is on screen at the start, which may have appeared before it.
            first = int(edges_ns.searchsorted(start_ns + rounding_ns, "right")) - 1
            samples = max(0, math.ceil((end_ns - start_ns - rounding_ns) * Fraction(str(settings.fps)) / 10**9))
            stop = max(stop, first + 1) if samples else first
        room = max(samples, settings.frames) if samples and settings.pad else samples
        starts = range(0, room - settings.frames + 1, settings.stride or settings.frames)
        return Run(place, range(first, stop), start_ns, samples, starts[:1] if settings.sample == "uniform" else starts)


def _nanoseconds(seconds: float) -> int:
    return round(min(max(seconds, 0), _END_OF_TIME_S) * 1e9)
