"""Makes a scene of posed RGB-D frames, with one full-sized frame in memory at a time."""

from collections.abc import Generator, Iterator, Sequence
from typing import get_args

import cv2
import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput, storage
from shardwright.formats.geometry.rgbd import (
    SEVEN_SCENES_CAMERA,
    SEVEN_SCENES_SIZE,
    UNITS_PER_METRE,
    Capture,
    Frame,
    RgbdLayout,
    read_capture,
)
from shardwright.formats.images.files import ImageFile, read_depth
from shardwright.formats.images.framing import Framing, Intrinsics, Size, size_of
from shardwright.formats.images.resize import resize, resize_nearest
from shardwright.formats.names import as_text
from shardwright.transforms.kinds.scenes import scene
from shardwright.transforms.kinds.scenes.options import SceneSettings, Up
from shardwright.transforms.kinds.scenes.scene import Floats, Grid, Scene
from shardwright.transforms.kinds.scenes.spec import RgbdFolder
from shardwright.transforms.recipe import Tally

_MARGIN_VOXELS = 2
_NO_READING = (0, 65535)  # 7-Scenes writes the second, and the other layouts the first.


def fused(folder: RgbdFolder, settings: SceneSettings) -> Generator[Tally, None, Scene]:
    """Fuses posed RGB-D frames into a scene.

    A voxel is occupied where a view's depth falls into it, and belongs to each object whose box it touches.
    """
    scene.require_room(len(folder.boxes), settings)
    capture = read_capture(folder.path, folder.layout, folder.pose_log)
    views = _Views(folder, capture, settings)
    up = settings.up or _up_of(folder.layout, capture.frames)
    centres_m, sizes_m = np.hsplit(np.array(folder.boxes), 2)
    if settings.bounds:
        voxel_from_world = _cube_around(np.reshape(settings.bounds, (2, 3)), 0, up, settings)
    else:
        ends = [end for points in views.points() if points.size for end in (points.min(axis=1), points.max(axis=1))]
        corners = np.vstack([*ends, centres_m - sizes_m / 2, centres_m + sizes_m / 2])
        voxel_from_world = _cube_around(corners, _MARGIN_VOXELS, up, settings)
    turn, shift = voxel_from_world[:3, :3], voxel_from_world[:3, 3]
    boxes = np.hstack([centres_m @ turn.T + shift, sizes_m @ abs(turn).T])
    scene.require_boxes(boxes, settings)

    occupancy = _occupancy(views, voxel_from_world, settings)
    grids = [_inside(box, occupancy) for box in boxes]
    images, depths = views.resized()
    intrinsics = np.tile(views.camera_at(settings.size), (settings.views, 1, 1))
    world_from_camera = np.array([frame.world_from_camera for frame in views.frames])
    yield Tally("RGB-D frames have no pose or no depth, and were passed over", capture.skipped)
    return Scene(images, depths, boxes, occupancy, grids, voxel_from_world, intrinsics, world_from_camera)


def _up_of(layout: RgbdLayout, frames: Sequence[Frame]) -> Up:
    """TUM and ScanNet have z up. The other worlds are a tracker's, so the cameras must stand upright in them."""
    if layout in ("tum", "scannet"):
        return "z"
    top_of_pictures = -np.mean([frame.world_from_camera[:3, 1] for frame in frames], axis=0)

    def uprightness(up: Up) -> float:
        return float(scene.upright_from(up)[2] @ top_of_pictures)

    likeliest: Up = max(get_args(Up), key=uprightness)
    if layout == "7scenes" and likeliest == "-y":  # KinectFusion's world has a camera's axes.
        return likeliest
    if likeliest != "z":
        raise BadInput(
            "unknown_axes",
            f"Its files do not say which way is up, and the tops of its pictures point along {likeliest}. "
            f"Give --up={likeliest} if the camera was held upright, or else the world's axis that points up.",
        )
    return "z"


class _Views:
    """The evenly chosen frames. Their depths are read anew for each use."""

    def __init__(self, folder: RgbdFolder, capture: Capture, settings: SceneSettings) -> None:
        if (count := len(capture.frames)) < settings.views:
            others = f" (and {capture.skipped:,} without)" if capture.skipped else ""
            raise BadInput(
                "wrong_views",
                f"It has {count:,} frames with a depth and a pose{others}, and --views is {settings.views}."
                + (f" Give --views {count} or fewer." if count else ""),
            )
        given = Intrinsics(*settings.intrinsics) if settings.intrinsics else None
        self.frames = [capture.frames[round(place)] for place in np.linspace(0, count - 1, settings.views)]
        self.units_per_metre = settings.depth_scale or UNITS_PER_METRE[folder.layout]
        self._folder, self._settings = folder.path, settings
        self._size = capture.size or size_of(read_depth(storage.join(folder.path, self.frames[0].depth)))
        usual = SEVEN_SCENES_CAMERA if (folder.layout, self._size) == ("7scenes", SEVEN_SCENES_SIZE) else None
        if not (camera := capture.camera or given or usual):
            raise BadInput("no_intrinsics", "Its files describe no depth camera. Give --intrinsics FX,FY,CX,CY.")
        self._camera, self._colour_camera = camera, capture.colour_camera
        if not (0 < camera.cx < self._size.width and 0 < camera.cy < self._size.height):
            raise BadInput(
                "bad_calibration",
                f"The camera's centre ({camera.cx:g}, {camera.cy:g}) is outside its {self._size} depth images.",
            )

    def camera_at(self, size: Size) -> Floats:
        return scene.camera_matrix(Framing(size).place(self._size).adjust(self._camera))

    def points(self) -> Iterator[Floats]:
        """For each view, the valid depths as columns of x, y and z in the world."""
        fx, fy, cx, cy = self._camera
        for frame in self.frames:
            metres = self._metres(frame)
            rows, columns = np.nonzero(np.isfinite(metres))
            ahead = metres[rows, columns]
            seen = np.array([(columns - cx) / fx * ahead, (rows - cy) / fy * ahead, ahead])
            yield frame.world_from_camera[:3, :3] @ seen + frame.world_from_camera[:3, 3:]

    def resized(self) -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
        size = self._settings.size
        images = [resize(self._colour(frame), size) for frame in self.frames]
        depths = [scene.depth_codes(resize_nearest(self._metres(frame), size), self._settings) for frame in self.frames]
        return np.array(images), np.array(depths)

    def _metres(self, frame: Frame) -> Floats:
        """Infinite where invalid. A depth out of range counts as that, since clipping it would invent a surface."""
        stored, name = read_depth(storage.join(self._folder, frame.depth)), as_text(frame.depth)
        if stored.dtype != np.uint16:
            raise BadInput(
                "bad_depth", f"{name} has 8 bits a pixel, where a depth has 16. Use the original, and not a preview."
            )
        if (size := size_of(stored)) != self._size:
            raise BadInput("mixed_sizes", f"{name} is {size}, but the depth camera is {self._size}.")
        (near, far), metres = self._settings.depth_range, stored / self.units_per_metre
        return np.where(np.isin(stored, _NO_READING) | (metres < near) | (metres > far), np.inf, metres)

    def _colour(self, frame: Frame) -> NDArray[np.uint8]:
        """As the depth camera would have seen it, since a record has one camera for a view."""
        image = ImageFile(storage.join(self._folder, frame.colour))
        if not self._colour_camera:
            return image.rgb()
        colour_from_depth = scene.camera_matrix(self._colour_camera) @ np.linalg.inv(self.camera_at(image.size))
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warped = cv2.warpAffine(image.rgb(), colour_from_depth[:2], image.size, None, flags, cv2.BORDER_REPLICATE)
        return np.asarray(warped, np.uint8)


def _cube_around(world_points: Floats, margin_voxels: int, up: Up, settings: SceneSettings) -> Floats:
    """The `voxel_from_world` that stands these points upright in the middle of the grid."""
    low, high = world_points.min(axis=0), world_points.max(axis=0)
    matrix = np.eye(4)
    matrix[:3, :3] = scene.upright_from(up) * (settings.grid - 2 * margin_voxels) / ((high - low).max() or 1)
    matrix[:3, 3] = settings.grid / 2 - matrix[:3, :3] @ (low + high) / 2
    return matrix


def _occupancy(views: _Views, voxel_from_world: Floats, settings: SceneSettings) -> Grid:
    occupancy = np.zeros((settings.grid,) * 3, bool)
    for points in views.points():
        if settings.bounds:
            low, high = np.reshape(settings.bounds, (2, 3, 1))
            points = points[:, ((low <= points) & (points <= high)).all(axis=0)]
        cells = (voxel_from_world[:3, :3] @ points + voxel_from_world[:3, 3:]).astype(np.intp)
        occupancy[tuple(cells.clip(0, settings.grid - 1))] = True
    if not occupancy.any():
        near, far = settings.depth_range
        where = " inside --bounds" if settings.bounds else ""
        raise BadInput(
            "no_depth",
            f"None of its {settings.views:,} views has a depth from {near:g} to {far:g} m{where}, "
            f"at {views.units_per_metre:g} units a metre. See --depth-range and --depth-scale.",
        )
    return occupancy


def _inside(box: Floats, occupancy: Grid) -> Grid:
    grid, cells = np.zeros_like(occupancy), scene.cells_of(box)
    grid[cells] = occupancy[cells]
    return grid
