"""What is known about a scene before its files are opened. Paths are absolute."""

from dataclasses import dataclass

from shardwright.formats.geometry.rgbd import Layout
from shardwright.transforms.inputs.drawn import Drawn
from shardwright.transforms.kinds.scenes.scene_file import Arrangement

Box = tuple[float, ...]
"""The centre's x, y and z, then the size along each."""


@dataclass(frozen=True, slots=True)
class PreparedFolder:
    """A scene whose views, grids and boxes are files already."""

    path: str


@dataclass(frozen=True, slots=True)
class RgbdFolder:
    """Posed RGB-D frames, with boxes in metres along the axes of their poses' world."""

    path: str
    layout: Layout
    boxes: tuple[Box, ...]
    pose_log: str | None


@dataclass(frozen=True, slots=True)
class Synthetic:
    """A scene to make at random, from the paths of the meshes that it drew."""

    seed: int
    number: int
    meshes: Drawn[str]


SceneSpec = PreparedFolder | RgbdFolder | Arrangement | Synthetic
