"""What discovery tells the recipe: what all records hold, and where each sweep's parts are."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from shardwright.formats.pointclouds.clouds import Channels
from shardwright.formats.pointclouds.nuscenes import Reading
from shardwright.schemas.kinds.lidar.targets import Targets

COST_S = 0.02


@dataclass(frozen=True)
class Contents:
    """What shapes every record of a build.

    Attributes:
        channels: Those of the files.
        in_view_only: Whether points outside the camera's image are left out.
        sweeps: How many are merged, if the points' ages are asked for.
    """

    channels: Channels
    targets: Targets | None
    has_difficulty: bool = False
    has_camera: bool = False
    in_view_only: bool = False
    sweeps: int | None = None


class ObjectClass(NamedTuple):
    """A class as the dataset names and numbers it."""

    name: str
    label: int


@dataclass(frozen=True, slots=True)
class KittiFrame:
    """The files of a frame. It has no `label_file` in a test set, and no `image` where none is needed.

    Attributes:
        classes: Each name that the label file has, with its class.
    """

    cloud: str
    calibration: str
    label_file: str | None
    image: str | None
    classes: tuple[tuple[str, ObjectClass], ...]
    drive: str


@dataclass(frozen=True, slots=True)
class NuScenesSample:
    """A `Sample` with full paths and classes. `boxes` are its rows as bytes, and None where it is not annotated.

    Attributes:
        fault: Why the tables make no record of it, if they do not.
    """

    sweeps: tuple[Reading, ...]
    camera: Reading | None
    boxes: bytes | None
    classes: tuple[ObjectClass, ...]
    unseen: int
    drive: str
    fault: str = ""


@dataclass(frozen=True, slots=True)
class PlainCloud:
    """A cloud with a row of seven values for each box. `boxes` is None where it is not annotated."""

    cloud: str
    boxes: tuple[tuple[float, ...], ...] | None
    classes: tuple[ObjectClass, ...]
    difficulty: tuple[int, ...]
    drive: str


SweepSpec = KittiFrame | NuScenesSample | PlainCloud
"""Each has a `drive`, which is its drive or scene, and is empty where the input does not say."""


def labels_of(classes: Sequence[ObjectClass]) -> tuple[int, ...]:
    """Returns a source's `labels`."""
    return tuple(sorted({each.label for each in classes}))
