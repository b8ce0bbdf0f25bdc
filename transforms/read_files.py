"""Videos, images and pose logs as NumPy values."""

from typing import Any

from shardwright.formats.images.framing import Fit, Framing
from shardwright.formats.names import IMAGE_EXTENSIONS
from shardwright.transforms.file_recipes import FrameRecipe, PictureRecipe, PoseRecipe
from shardwright.transforms.inputs.archives import Archives
from shardwright.transforms.inputs.listing import find_files, skip_nothing
from shardwright.transforms.kinds.clips.discovery import find_footage
from shardwright.transforms.kinds.clips.options import ClipInputs, ClipSettings
from shardwright.transforms.kinds.egomotion.discovery import find_recordings
from shardwright.transforms.kinds.egomotion.options import EgomotionSettings
from shardwright.transforms.make_records import MakeRecords
from shardwright.transforms.options import parse_options


class ReadVideos(MakeRecords):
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
        archives = Archives()
        found = find_footage(archives.open_input(input), parse_options(ClipInputs, inputs), {}, skip_nothing)
        super().__init__(FrameRecipe(parse_options(ClipSettings, chosen)), found, archives=archives)


class ReadImages(MakeRecords):
    """Each image, upright and in RGB: `image` and `filename`."""

    def __init__(self, input: Any, *, size: Any = None, fit: Fit = "stretch") -> None:
        framing = None if size is None else Framing(parse_options(ClipSettings, {"size": size, "fit": fit}).size, fit)
        archives = Archives()
        found = find_files(archives.open_input(input), sorted(IMAGE_EXTENSIONS))
        super().__init__(PictureRecipe(framing), found, archives=archives)


class ReadPoseLogs(MakeRecords):
    """Each recording's poses: `stamps_ns`, `positions`, `world_from_camera` and `filename`.

    The camera's axes are forward, right and down. The options are those of ego-motion, such as `axes` and `mount`.
    """

    def __init__(self, input: Any, **options: Any) -> None:
        given = parse_options(EgomotionSettings, options).conventions()
        archives = Archives()
        found = find_recordings(archives.open_input(input), given, skip_nothing)
        super().__init__(PoseRecipe(), found, archives=archives)
