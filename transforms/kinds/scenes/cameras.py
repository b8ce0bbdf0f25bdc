"""The standard cameras."""

import math

import numpy as np

from shardwright.formats.images.framing import Intrinsics
from shardwright.transforms.kinds.scenes.scene import Floats
from shardwright.transforms.kinds.scenes.settings import SceneSettings

DISTANCES = (8, 11)
"""The least and the greatest distance of the cameras from the origin, in the standard world."""

_ELEVATIONS_DEGREES = (1, 11, 21)
_FIELD_OF_VIEW_DEGREES = 72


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
