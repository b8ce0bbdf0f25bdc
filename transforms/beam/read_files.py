"""Videos, images and pose logs as NumPy values."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Fit, Framing
from shardwright.formats.images.resize import place
from shardwright.formats.media import IMAGE_EXTENSIONS
from shardwright.formats.video.timeline import Timeline
from shardwright.transforms.beam.sourced import FromSources, Values
from shardwright.transforms.inputs.gathering import Gathering
from shardwright.transforms.inputs.listing import existing_input, find_files, skip_nothing
from shardwright.transforms.kinds.clips import spans
from shardwright.transforms.kinds.clips.discovery import find_footage
from shardwright.transforms.kinds.clips.inputs import ClipInputs
from shardwright.transforms.kinds.clips.opening import open_footage
from shardwright.transforms.kinds.clips.settings import ClipSettings
from shardwright.transforms.kinds.clips.spec import Footage
from shardwright.transforms.kinds.egomotion.discovery import find_recordings
from shardwright.transforms.kinds.egomotion.layouts import Found, read_recording
from shardwright.transforms.kinds.egomotion.settings import EgomotionSettings
from shardwright.transforms.option_types import parse_options
from shardwright.transforms.recipe import Source


class ReadVideos(FromSources):
    """Each frame of each video or folder of frames: `image`, `number`, `time_s`, `label`, `text` and `filename`.

        frames = pipeline | ReadVideos("videos", size=224, fps=2)

    Args:
        inputs: Where labels come from, named as for clips: `labels`, `classes` and the columns.
    """

    def __init__(
        self,
        input: Any,
        *,
        size: Any = 128,
        fit: Fit = "stretch",
        fps: float | None = None,
        folder_fps: float | None = None,
        **inputs: Any,
    ) -> None:
        chosen = {"size": size, "fit": fit, "fps": fps, "folder_fps": folder_fps, "frames": 1}
        found = find_footage(existing_input(input), parse_options(ClipInputs, inputs), {}, skip_nothing)
        super().__init__(found, partial(_frames, parse_options(ClipSettings, chosen)))


class ReadImages(FromSources):
    """Each image, upright and in RGB: `image` and `filename`."""

    def __init__(self, input: Any, *, size: Any = None, fit: Fit = "stretch") -> None:
        framing = None if size is None else Framing(parse_options(ClipSettings, {"size": size, "fit": fit}).size, fit)
        super().__init__(find_files(existing_input(input), sorted(IMAGE_EXTENSIONS)), partial(_image, framing))


class ReadPoseLogs(FromSources):
    """Each recording's poses: `stamps_ns`, `positions`, `world_from_camera` and `filename`.

    The camera's axes are forward, right and down. The options are those of ego-motion, such as `axes` and `mount`.
    """

    def __init__(self, input: Any, **options: Any) -> None:
        given = parse_options(EgomotionSettings, options).conventions()
        super().__init__(find_recordings(existing_input(input), given, skip_nothing), _poses)


def _frames(settings: ClipSettings, source: Source[Footage]) -> Iterator[Values]:
    """Each frame is a clip of its own."""
    segments, edges_ns = source.spec.segments, cache(Timeline.edges_ns)
    plan = partial(spans.whole, settings, segments)
    with open_footage(source.spec, settings) as reel:
        listed = reel.timeline()
        timeline = listed if listed.stamped else reel.true_timeline()  # Every frame is given with its time.
        frames = Gathering(reel, plan(timeline), lambda _, picture: picture.rgb(), replan=plan)
        for clip, (image,) in frames:
            number, segment = clip.frames[0], segments[clip.series]
            yield {
                "image": image,
                "number": number,
                "time_s": edges_ns(frames.plan.timeline)[number] / 1e9,
                "label": segment.label,
                "text": segment.text,
                "filename": source.name,
            }
    if not any(run.starts for run in frames.plan.runs):
        raise BadInput("too_short", "No frame lies in its segments.")


def _image(framing: Framing | None, source: Source[str]) -> Iterator[Values]:
    from shardwright.formats.images.files import ImageFile

    image = ImageFile(source.spec)
    yield {"image": place(image.rgb(), framing.place(image.size)) if framing else image.rgb(), "filename": source.name}


def _poses(source: Source[Found]) -> Iterator[Values]:
    poses = read_recording(source.spec).trajectory
    rotations = poses.rotations.as_matrix()
    yield {
        "stamps_ns": poses.stamps_ns,
        "positions": poses.positions,
        "world_from_camera": rotations,
        "filename": source.name,
    }
