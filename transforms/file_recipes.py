"""The recipes behind `ReadVideos`, `ReadImages` and `ReadPoseLogs`, whose records are NumPy values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Framing
from shardwright.formats.images.resize import place
from shardwright.formats.video.timeline import Timeline
from shardwright.transforms.inputs.gathering import Gathering
from shardwright.transforms.kinds.clips.footage import Footage, open_footage
from shardwright.transforms.kinds.clips.options import ClipSettings
from shardwright.transforms.kinds.clips.sampling import plan_clips
from shardwright.transforms.kinds.egomotion.layouts import RecordingSpec, read_recording
from shardwright.transforms.recipe import Recipe, Record, Source

Spec = TypeVar("Spec")


class _PlainRecipe(Recipe[Spec, None]):
    kind = "table"

    @property
    def schema(self) -> None:
        return None

    @property
    def options(self) -> Mapping[str, Any]:
        return {}


@dataclass(frozen=True)
class FrameRecipe(_PlainRecipe[Footage]):
    """Takes each frame as a clip of its own."""

    settings: ClipSettings

    def records(self, source: Source[Footage], span: None) -> Iterator[Record]:
        segments, edges_ns = source.spec.segments, cache(Timeline.edges_ns)
        plan = partial(plan_clips, self.settings, segments)
        with open_footage(source.spec, self.settings) as reel:
            listed = reel.timeline()
            timeline = listed if listed.stamped else reel.true_timeline()  # Every frame is given with its time.
            frames = Gathering(reel, plan(timeline), lambda _, picture: picture.rgb(), replan=plan)
            for clip, (image,) in frames:
                number, segment = clip.frames[0], segments[clip.series]
                values = {
                    "image": image,
                    "number": number,
                    "time_s": edges_ns(frames.plan.timeline)[number] / 1e9,
                    "label": segment.label,
                    "text": segment.text,
                    "filename": source.name,
                }
                yield Record(f"{source.name}#{clip.series}-{clip.start:06}", values)
        if not any(run.starts for run in frames.plan.runs):
            raise BadInput("too_short", "No frame lies in its segments.")


@dataclass(frozen=True)
class PictureRecipe(_PlainRecipe[str]):
    framing: Framing | None

    def records(self, source: Source[str], span: None) -> Iterator[Record]:
        from shardwright.formats.images.files import ImageFile

        file = ImageFile(source.spec)
        image = place(file.rgb(), self.framing.place(file.size)) if self.framing else file.rgb()
        yield Record(source.name, {"image": image, "filename": source.name})


class PoseRecipe(_PlainRecipe[RecordingSpec]):
    def records(self, source: Source[RecordingSpec], span: None) -> Iterator[Record]:
        logged = read_recording(source.spec).trajectory
        poses = logged[logged.known.nonzero()[0]]
        values = {
            "stamps_ns": poses.stamps_ns,
            "positions": poses.positions,
            "world_from_camera": poses.rotations.as_matrix(),
            "filename": source.name,
        }
        yield Record(source.name, values)
