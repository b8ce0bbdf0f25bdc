"""A scene in compact form, whatever it was made from, and the standard world and cameras."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Intrinsics
from shardwright.transforms.kinds.scenes.options import SceneSettings, Up

Floats = NDArray[np.float64]
Grid = NDArray[np.bool_]

WORLD_REACH = 5
"""The standard world runs from minus this to this along each axis."""

FARTHEST = 65535
"""The code of a depth at the far distance or beyond."""

# The rows are the upright x, y and z in the file's axes. Each is a rotation, so nothing is mirrored.
_UPRIGHT: dict[Up, list[list[int]]] = {
    "z": [[1, 0, 0], [0, 1, 0], [0, 0, 1]],
    "y": [[1, 0, 0], [0, 0, -1], [0, 1, 0]],
    "x": [[0, 1, 0], [0, 0, 1], [1, 0, 0]],
    "-z": [[1, 0, 0], [0, -1, 0], [0, 0, -1]],
    "-y": [[1, 0, 0], [0, 0, 1], [0, -1, 0]],
    "-x": [[0, 1, 0], [0, 0, -1], [-1, 0, 0]],
}

DISTANCES = (8, 11)
"""The least and the greatest distance of the cameras from the origin, in the standard world."""

_ELEVATIONS_DEGREES = (1, 11, 21)
_FIELD_OF_VIEW_DEGREES = 72


@dataclass(frozen=True)
class Scene:
    """Voxel i covers the coordinates from i to i + 1.

    Attributes:
        images: (views, height, width, 3).
        depths: (views, height, width), from 0 at the near distance to `FARTHEST` at the far one.
        boxes: Centre and size of each object, in voxels.
        grids: Of each object, in the order of the boxes.
        intrinsics: 3×3 for each view, with the centre of the top left pixel at (0, 0).
    """

    images: NDArray[np.uint8]
    depths: NDArray[np.uint16]
    boxes: Floats
    occupancy: Grid
    grids: Sequence[Grid]
    voxel_from_world: Floats
    intrinsics: Floats = field(default_factory=lambda: np.empty((0, 3, 3)))
    world_from_camera: Floats = field(default_factory=lambda: np.empty((0, 4, 4)))


def upright_from(up: Up) -> Floats:
    return np.array(_UPRIGHT[up], np.float64)


def standard_voxel_from_world(grid: int) -> Floats:
    matrix = np.diag([grid / (2 * WORLD_REACH)] * 3 + [1])
    matrix[:3, 3] = grid / 2
    return matrix


def depth_codes(distances: NDArray[np.floating], settings: SceneSettings) -> NDArray[np.uint16]:
    """Infinity stands for nothing hit."""
    near, far = settings.depth_range
    return np.rint(np.clip((distances - near) / (far - near), 0, 1) * FARTHEST).astype(np.uint16)


def require_room(objects: int, settings: SceneSettings) -> None:
    if not objects:
        raise BadInput("no_objects", "It has no objects.")
    if objects > settings.max_objects:
        raise BadInput(
            "too_many_objects", f"It has {objects:,} objects, and --max-objects is {settings.max_objects}. Raise it."
        )


def require_boxes(boxes: Floats, settings: SceneSettings) -> None:
    require_room(len(boxes), settings)
    for number, box in enumerate(boxes, 1):
        centre, size = (", ".join(f"{value:.6g}" for value in half) for half in (box[:3], box[3:]))
        said = f"Box {number} has its centre at ({centre}) and a size of ({size}) voxels"
        if not (np.isfinite(box).all() and (box[3:] > 0).all()):
            raise BadInput("bad_box", f"{said}. Every value must be finite, and every size above 0.")
        if (abs(box[:3] - settings.grid / 2) + box[3:] / 2 > settings.grid / 2 + 1e-6).any():
            raise BadInput("outside_grid", f"{said}, and the grid runs from 0 to {settings.grid}.")


def cells_of(box: Floats, margin: float = 0) -> tuple[slice, ...]:
    """The voxels that a box touches, to index a grid with."""
    low, high = np.floor(box[:3] - box[3:] / 2 - margin), np.ceil(box[:3] + box[3:] / 2 + margin)
    return tuple(slice(max(0, int(start)), int(stop)) for start, stop in zip(low, high, strict=True))


def standard_cameras(settings: SceneSettings, distance: float) -> tuple[Floats, Floats]:
    """Intrinsics and poses. They circle the origin from the x axis towards y, with three elevations at each stop."""
    stop, level = np.divmod(np.arange(settings.views), len(_ELEVATIONS_DEGREES))
    azimuth, elevation = 2 * np.pi * stop / (stop[-1] + 1), np.radians(_ELEVATIONS_DEGREES)[level]
    outward = np.column_stack(
        [np.cos(azimuth) * np.cos(elevation), np.sin(azimuth) * np.cos(elevation), np.sin(elevation)]
    )
    right = np.column_stack([-np.sin(azimuth), np.cos(azimuth), np.zeros_like(azimuth)])
    down, forward = np.cross(-outward, right), -outward
    world_from_camera = np.tile(np.eye(4), (settings.views, 1, 1))
    world_from_camera[:, :3] = np.stack([right, down, forward, distance * outward], axis=2)
    width, height = settings.size
    focal_px = width / 2 / math.tan(math.radians(_FIELD_OF_VIEW_DEGREES) / 2)
    intrinsics = camera_matrix(Intrinsics(focal_px, focal_px, (width - 1) / 2, (height - 1) / 2))
    return np.tile(intrinsics, (settings.views, 1, 1)), world_from_camera


def camera_matrix(camera: Intrinsics) -> Floats:
    return np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]], np.float64)
