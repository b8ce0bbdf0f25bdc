"""Turns a video or a folder of frames into clip records."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import input_names
from shardwright.formats.names import is_image
from shardwright.formats.video.reel import SPAN_S, Picture
from shardwright.formats.video.series import first_gap, frames_among
from shardwright.schemas import Schema, clip_schema
from shardwright.transforms.inputs.gathering import Gathering, Group
from shardwright.transforms.kinds.clips.footage import Footage, Segment, first_timeline, open_footage
from shardwright.transforms.kinds.clips.masks import Masks
from shardwright.transforms.kinds.clips.options import ClipSettings
from shardwright.transforms.kinds.clips.sampling import ClipSpan, Run, divide_plan, plan_clips
from shardwright.transforms.recipe import Recipe, Record, Reject, Source, Tally

_CLIPS_PER_SPAN = 6  # At least, since up to one clip at each seam is decoded twice.


class ClipRecipe(Recipe[Footage, ClipSpan]):
    """Makes records keyed `source#000032` by a clip's first sampled frame, or `source#2-000032` in segment 2.

    Args:
        span_s: Roughly the seconds of work in a span of a long video. It changes no record.
    """

    kind = "clips"
    libraries = ("av", "numpy", "opencv-python-headless", "pillow", "pillow-heif")
    preloads = ("shardwright.formats.video.reader",)

    def __init__(self, settings: ClipSettings, span_s: float = SPAN_S) -> None:
        self.settings = settings
        self._span_s = span_s

    @property
    def schema(self) -> Schema:
        return clip_schema(self.settings.size.height, self.settings.size.width, self.settings.frames)

    @property
    def options(self) -> Mapping[str, Any]:
        return self.settings.model_dump(mode="json")

    def divide(self, source: Source[Footage]) -> Sequence[ClipSpan]:
        footage, settings = source.spec, self.settings
        if settings.sample == "uniform" and len(footage.segments) == 1:  # It gives a single clip.
            return ()
        with open_footage(footage, settings) as reel:
            span_frames = reel.span_frames(settings.size, self._span_s)
            if span_frames is None:
                return ()
            timeline = reel.timeline()
            everything = plan_clips(settings, footage.segments, timeline, Masks(footage, settings.size).annotated)
            parts = divide_plan(everything, span_frames, least_clips=_CLIPS_PER_SPAN * self._span_s / SPAN_S)
            return parts if len(parts) > 1 and reel.can_start_at(timeline, parts[1].timeline.frames[0]) else ()

    def records(self, source: Source[Footage], span: ClipSpan | None) -> Iterator[Record | Reject | Tally]:
        footage, settings = source.spec, self.settings
        with open_footage(footage, settings) as reel:
            masks = Masks(footage, settings.size)

            def encode(number: int, picture: Picture) -> tuple[bytes, bytes]:
                return picture.jpeg(settings.quality), masks.png(number, picture)

            if span is None:
                listed = reel.timeline()
                plan = partial(plan_clips, settings, footage.segments, annotated=masks.annotated)
                clips = Gathering(reel, plan(first_timeline(footage, settings, reel, listed)), encode, replan=plan)
            else:
                listed, clips = span.timeline, Gathering(reel, span, encode)
            yield from (self._record(source, clip, frames) for clip, frames in clips)
        total, summed_up = clips.plan.timeline.total, clips.plan.summed_up
        if total < listed.total:
            yield Tally("videos have packets that show no frame")
        if summed_up:
            masks.check_fit((run.frames for run in summed_up), total)
            yield from self._remarks(source, summed_up, total)

    def _record(self, source: Source[Footage], clip: Group, frames: Sequence[tuple[bytes, bytes]]) -> Record:
        segments = source.spec.segments
        place = f"{clip.series}-" if len(segments) > 1 else ""
        values = {
            "height": self.settings.size.height,
            "width": self.settings.size.width,
            "sequence_length": self.settings.frames,
            "label": segments[clip.series].label,
            "text": segments[clip.series].text,
            "filename": source.name,
            "frames": [jpeg for jpeg, _ in frames],
            "masks": [mask_png for _, mask_png in frames],
        }
        return Record(f"{source.name}#{place}{clip.start:06}", values)

    def _remarks(self, source: Source[Footage], runs: Sequence[Run], total: int) -> Iterator[Reject | Tally]:
        short = [self._shortfall(source.spec.segments[run.segment], run, total) for run in runs if not run.starts]
        if len(short) == len(runs):
            others = f" Its other {len(short) - 1:,} segments are too short as well." if len(short) > 1 else ""
            raise BadInput("too_short", short[0] + others)
        yield from (Reject(source.name, "too_short", detail) for detail in short)
        if padded := sum(0 < run.samples < self.settings.frames for run in runs if run.starts):
            yield Tally("clips were padded with repeated frames", padded)
        if source.spec.is_folder:
            images = list(filter(is_image, input_names(source.spec.path)))
            if len(images) > total:
                yield Tally("images among frames were left out as covers, flow, depth or masks", len(images) - total)
            if first_gap(frames_among(images)):
                yield Tally("folders of frames skip numbers, and were read as they are")

    def _shortfall(self, segment: Segment, run: Run, total: int) -> str:
        settings, what, how = self.settings, segment.describe(), ""
        if not run.samples:
            return f"{what} holds none of the video's {total:,} frames."
        if settings.fps:
            how = f" at --fps {settings.fps:g}"
        elif settings.step > 1:
            how = f" at --step {settings.step}"
        return f"{what} gives {run.samples:,} of a clip's {settings.frames:,} frames{how}. Add --pad to keep it."
