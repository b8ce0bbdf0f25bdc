"""Turns a video or a folder of frames into clip records."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import input_names
from shardwright.formats.names import is_image
from shardwright.formats.video.reel import SPAN_S, Picture
from shardwright.formats.video.series import first_gap, frames_among
from shardwright.schemas import Field, Schema
from shardwright.transforms.inputs.gathering import Gathering, Group
from shardwright.transforms.kinds.clips.footage import Footage, Segment, first_timeline, open_footage
from shardwright.transforms.kinds.clips.layouts import Clip, layout_for
from shardwright.transforms.kinds.clips.masks import Masks
from shardwright.transforms.kinds.clips.options import ClipSettings
from shardwright.transforms.kinds.clips.sampling import ClipSpan, ClipTimes, SegmentClips, divide_plan, plan_clips
from shardwright.transforms.kinds.clips.sound import open_sound
from shardwright.transforms.recipe import Recipe, Record, Reject, Source, Tally

if TYPE_CHECKING:
    from shardwright.formats.video.sound import Excerpt

_LISTED_IF_GIVEN = ("layout", "audio", "keep_soundless", "columns")
_CLIPS_PER_SPAN = 6  # At least, since up to one clip at each seam is decoded twice.


class ClipRecipe(Recipe[Footage, ClipSpan]):
    """Makes records keyed `source#000032` by a clip's first sampled frame, or `source#2-000032` in segment 2.

    Args:
        span_s: Roughly the seconds of work in a span of a long video. It changes no record.
        columns: The fields of `--columns`, by their names.
        has_masks: Whether masks or boxes are given.
    """

    kind = "clips"
    libraries = ("av", "numpy", "opencv-python-headless", "pillow", "pillow-heif")
    preloads = ("shardwright.formats.video.reader", "shardwright.formats.video.sound")

    def __init__(
        self,
        settings: ClipSettings,
        span_s: float = SPAN_S,
        *,
        columns: Mapping[str, Field] | None = None,
        has_masks: bool = False,
    ) -> None:
        self.settings = settings
        self._span_s = span_s
        self._has_masks = has_masks
        self._layout = layout_for(settings, columns or {}, has_masks)

    @property
    def schema(self) -> Schema:
        return self._layout.schema

    @property
    def options(self) -> Mapping[str, Any]:
        options, defaults = self.settings.model_dump(mode="json"), ClipSettings().model_dump(mode="json")
        options["columns"] = list(self.settings.column_headings)
        for name in _LISTED_IF_GIVEN:
            if options[name] == defaults[name]:
                del options[name]
        if self.settings.first_label == 0:
            options["first_label"] = 0
        if self._has_masks:
            options["has_masks"] = True
        return options

    def divide(self, source: Source[Footage]) -> Sequence[ClipSpan]:
        footage, settings = source.spec, self.settings
        if (settings.sample == "uniform" or not settings.length) and len(footage.segments) == 1:  # It is one clip.
            return ()
        with open_footage(footage, settings) as reel:
            span_frames = reel.span_frames(settings.size, self._span_s)
            if span_frames is None:
                return ()
            timeline = reel.timeline()
            everything = plan_clips(settings, footage.segments, timeline, Masks(footage, settings.size).annotated)
            spans = divide_plan(everything, span_frames, least_clips=_CLIPS_PER_SPAN * self._span_s / SPAN_S)
            return spans if len(spans) > 1 and reel.can_start_at(timeline, spans[1].timeline.frames[0]) else ()

    def records(self, source: Source[Footage], span: ClipSpan | None) -> Iterator[Record | Reject | Tally]:
        footage, settings = source.spec, self.settings
        with open_footage(footage, settings) as reel, open_sound(footage, settings) as sound:
            masks = Masks(footage, settings.size)

            def encode(number: int, picture: Picture) -> tuple[bytes, bytes]:
                return picture.jpeg(settings.quality), masks.png(number, picture)

            if span is None:
                listed = reel.timeline()
                plan = partial(plan_clips, settings, footage.segments, annotated=masks.annotated)
                clips = Gathering(reel, plan(first_timeline(footage, settings, reel, listed)), encode, replan=plan)
            else:
                listed, clips = span.timeline, Gathering(reel, span, encode)
            for group, images in clips:
                times = clips.plan.times(group) if settings.stores_times else None
                excerpt = sound.during(times, reel, clips.plan.timeline) if sound and times else None
                yield self._record(source, group, images, times, excerpt)
                if excerpt and not excerpt.coverage:
                    yield Tally("clips have no sound, and hold silence with audio_coverage 0")
        total, all_segments = clips.plan.timeline.total, clips.plan.all_segments
        if total < listed.total:
            yield Tally("videos have packets that show no frame")
        if all_segments:
            masks.check_fit((run.frames for run in all_segments), total)
            yield from self._remarks(source, all_segments, total)

    def _record(
        self,
        source: Source[Footage],
        group: Group,
        images: Sequence[tuple[bytes, bytes]],
        times: ClipTimes | None,
        sound: "Excerpt | None",
    ) -> Record:
        segments = source.spec.segments
        jpegs, mask_pngs = [jpeg for jpeg, _ in images], [mask_png for _, mask_png in images]
        clip = Clip(source.name, segments[group.series], jpegs, mask_pngs, times, sound)
        place = f"{group.series}-" if len(segments) > 1 else ""
        return Record(f"{source.name}#{place}{group.start:06}", self._layout.values(clip))

    def _remarks(self, source: Source[Footage], runs: Sequence[SegmentClips], total: int) -> Iterator[Reject | Tally]:
        short = [self._shortfall(source.spec.segments[run.segment], run, total) for run in runs if not run.starts]
        if len(short) == len(runs):
            others = f" Its other {len(short) - 1:,} segments are too short as well." if len(short) > 1 else ""
            raise BadInput("too_short", short[0] + others)
        yield from (Reject(source.name, "too_short", detail) for detail in short)
        if padded := sum(0 < run.samples < run.length for run in runs if run.starts):
            yield Tally("clips were padded with repeated frames", padded)
        if source.spec.is_folder:
            images = list(filter(is_image, input_names(source.spec.path)))
            if len(images) > total:
                yield Tally("images among frames were left out as covers, flow, depth or masks", len(images) - total)
            if first_gap(frames_among(images)):
                yield Tally("folders of frames skip numbers, and were read as they are")

    def _shortfall(self, segment: Segment, run: SegmentClips, total: int) -> str:
        settings, what, how = self.settings, segment.describe(), ""
        if not run.samples:
            return f"{what} holds none of the video's {total:,} frames."
        if settings.fps:
            how = f" at --fps {settings.fps:g}"
        elif settings.step > 1:
            how = f" at --step {settings.step}"
        return f"{what} gives {run.samples:,} of a clip's {run.length:,} frames{how}. Add --pad to keep it."
