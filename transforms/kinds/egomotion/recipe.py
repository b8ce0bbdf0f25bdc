"""Turns a recording into windows of four frames with their motion."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

from shardwright.formats.images.framing import Framing, Margins, Placement, Size
from shardwright.formats.poses.recording import Clock, Recording
from shardwright.formats.poses.trajectory import Posed, pair_by_index, pair_by_time
from shardwright.formats.video.reel import SPAN_S, Picture, Reel
from shardwright.formats.video.timeline import Timeline
from shardwright.schemas import Schema
from shardwright.schemas.kinds.egomotion import FRAMES, egomotion_schema
from shardwright.transforms.inputs.gathering import Gathering
from shardwright.transforms.kinds.egomotion import spans
from shardwright.transforms.kinds.egomotion.layouts import Found, read_recording
from shardwright.transforms.kinds.egomotion.settings import EgomotionSettings
from shardwright.transforms.kinds.egomotion.spans import WindowSpan
from shardwright.transforms.recipe import Recipe, Record, Source, Tally


@dataclass(frozen=True, slots=True)
class _Frame:
    jpeg: bytes
    placement: Placement


@dataclass(frozen=True, kw_only=True)
class _UsualFraming(Framing):
    """Crops and stretches pictures of the `usual` size as a layout's users do. Any other size gets the default."""

    usual: Size

    def place(self, picture: Size, pixel_aspect: Fraction = Fraction(1)) -> Placement:
        framing = Framing(self.size, self.fit, self.margins) if picture == self.usual else Framing(self.size, "crop")
        return framing.place(picture, pixel_aspect)


class EgomotionRecipe(Recipe[Found, WindowSpan]):
    """Makes records keyed `source#000032` by a window's first frame.

    Args:
        span_s: Roughly the seconds of work in a span of a long recording. It changes no record.
    """

    kind = "egomotion"
    libraries = ("av", "numpy", "opencv-python-headless", "pillow", "scipy")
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

    def divide(self, source: Source[Found]) -> Sequence[WindowSpan]:
        recording = read_recording(source.spec)
        with recording.frames.open(self._framing(recording)) as reel:
            span_frames = reel.span_frames(self.settings.size, self._span_s)
            if span_frames is None or not (timeline := reel.timeline()).stamped:
                return ()
            parts = spans.cut(self._plan(source.spec, recording, timeline), self.settings.stride, span_frames)
            return parts if len(parts) > 1 and reel.can_start_at(timeline, parts[1].timeline.frames[0]) else ()

    def records(self, source: Source[Found], span: WindowSpan | None) -> Iterator[Record | Tally]:
        if span is not None:
            with span.frames.open(span.framing) as reel:
                yield from self._windows(source.name, reel, span)
            return
        recording = read_recording(source.spec)
        plan = partial(self._plan, source.spec, recording)
        with recording.frames.open(self._framing(recording)) as reel:
            yield from self._windows(source.name, reel, plan(_first_timeline(recording, reel)), replan=plan)

    def _framing(self, recording: Recording) -> Framing:
        settings, crop = self.settings, recording.usual_crop
        if crop and settings.crop is None:
            return _UsualFraming(settings.size, settings.fit or "stretch", crop.margins, usual=crop.picture)
        return Framing(settings.size, settings.fit or "crop", Margins(*settings.crop or ()))

    def _plan(self, found: Found, recording: Recording, timeline: Timeline) -> WindowSpan:
        posed = self._pair(found, recording, timeline)
        return spans.whole(recording, self._framing(recording), timeline, posed, self.settings)

    def _pair(self, found: Found, recording: Recording, timeline: Timeline) -> Posed:
        if recording.clock is Clock.INDEX:
            return pair_by_index(timeline.total, recording.trajectory, self.settings.max_gap)
        stamps_ns = timeline.edges_ns()[:-1] if recording.clock is Clock.VIDEO else recording.clock
        return pair_by_time(stamps_ns, recording.trajectory, found.given.clock_offset_ns, self.settings.max_gap)

    def _windows(
        self, name: str, reel: Reel, span: WindowSpan, replan: Callable[[Timeline], WindowSpan] | None = None
    ) -> Iterator[Record | Tally]:
        windows = Gathering(reel, span, self._encode, replan)
        for window, frames in windows:
            values = {
                **{field: frame.jpeg for field, frame in zip(FRAMES, frames, strict=True)},
                **windows.plan.targets_of(window),
                "intrinsics": frames[-1].placement.adjust(span.intrinsics) if span.intrinsics else (),
                "filename": name,
            }
            yield Record(f"{name}#{window.start:06}", values)
        yield from windows.plan.tallies

    def _encode(self, number: int, picture: Picture) -> _Frame:
        return _Frame(picture.jpeg(self.settings.quality), picture.placement)


def _first_timeline(recording: Recording, reel: Reel) -> Timeline:
    """What the container lists, unless only decoding can explain a wrong count or give the times."""
    listed = reel.timeline()
    miscounted = recording.clock is Clock.INDEX and listed.total != len(recording.trajectory)
    untimed = recording.clock is Clock.VIDEO and not listed.stamped
    return reel.true_timeline() if miscounted or untimed else listed
