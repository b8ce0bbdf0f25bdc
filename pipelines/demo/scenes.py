"""Prepared scenes of balls and blocks. They are drawn with NumPy alone, so the demo needs no extra."""

import io
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.images.codecs import encode_png
from shardwright.pipelines.demo import write_new
from shardwright.transforms.kinds.scenes import scene
from shardwright.transforms.kinds.scenes.options import SceneSettings
from shardwright.transforms.kinds.scenes.scene import Floats, Grid

_SETTINGS = SceneSettings()
_CAMERA_DISTANCE = 8
_COLOURS = np.array([(230, 90, 70), (70, 150, 230), (240, 200, 70), (90, 190, 120)])

# Each object's centre and size in voxels. The first of a scene is a ball and the others are blocks.
_SCENES = {
    "two objects": [(44, 52, 76, 24, 24, 24), (84, 76, 74, 26, 22, 20)],
    "three objects": [(80, 40, 77, 26, 26, 26), (40, 56, 78, 22, 24, 28), (76, 88, 70, 24, 26, 12)],
}


def make_inputs(folder: Path) -> list[str]:
    for name, objects in _SCENES.items():
        boxes = np.array(objects, float)
        _write_views(folder / name, boxes)
        grids = [_grid(box, ball=number == 0) for number, box in enumerate(boxes)]
        for number, grid in enumerate(grids):
            write_new(folder / name / f"voxel{number}.binvox", _binvox(grid))
        write_new(folder / name / "voxel_all.binvox", _binvox(np.any(grids, axis=0)))
        np.savez(archive := io.BytesIO(), locs=boxes[:, :3], dims=boxes[:, 3:])
        write_new(folder / name / "boxes.npz", archive.getvalue())
    return [str(folder)]


def _write_views(folder: Path, boxes: Floats) -> None:
    intrinsics, world_from_camera = scene.standard_cameras(_SETTINGS, _CAMERA_DISTANCE)
    width, height = _SETTINGS.size
    row, column = np.divmod(np.arange(height * width), width)
    rays = np.linalg.solve(intrinsics[0], np.array([column, row, np.ones_like(row)], float))
    for view, pose in enumerate(scene.standard_voxel_from_world(_SETTINGS.grid) @ world_from_camera):
        directions = np.einsum("ij,jn->in", pose[:3, :3], rays)
        depth, image = np.full(len(row), np.inf), np.full((len(row), 3), 255, np.uint8)
        for number, box in enumerate(boxes):
            # In these units the object runs from -1 to 1, and distances along a ray stay depths in the world.
            half = box[3:, None] / 2
            origin, along = (pose[:3, 3:] - box[:3, None]) / half, directions / half
            distance = (_block if number else _ball)(origin, along)
            seen = distance < depth
            points = origin + distance[seen] * along[:, seen]
            normals = np.trunc(points * (1 + 1e-9)) if number else points
            depth[seen] = distance[seen]
            image[seen] = np.outer(0.65 + [0.15, 0.08, 0.25] @ normals, _COLOURS[number])
        write_new(folder / f"image_{view}.png", encode_png(image.reshape(height, width, 3)))
        write_new(folder / f"depth_{view}.png", encode_png(scene.depth_codes(depth, _SETTINGS).reshape(height, width)))


def _ball(origin: Floats, along: Floats) -> Floats:
    a, b, c = (along**2).sum(axis=0), (along * origin).sum(axis=0), (origin**2).sum() - 1
    discriminant = b**2 - a * c
    return np.where(discriminant > 0, (-b - np.sqrt(abs(discriminant))) / a, np.inf)


def _block(origin: Floats, along: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        one, other = (-1 - origin) / along, (1 - origin) / along
    enters, leaves = np.minimum(one, other).max(axis=0), np.maximum(one, other).min(axis=0)
    return np.where(enters < leaves, enters, np.inf)


def _grid(box: Floats, ball: bool) -> Grid:
    x, y, z = np.ix_(*((np.arange(_SETTINGS.grid) + 0.5 - box[:3, None]) / (box[3:, None] / 2)) ** 2)
    return np.asarray(x + y + z < 1 if ball else (x < 1) & (y < 1) & (z < 1))


def _binvox(grid: Grid) -> bytes:
    side, values = len(grid), grid.transpose(0, 2, 1).ravel()
    begins = np.r_[True, values[1:] != values[:-1]]
    begins[::255] = True  # A run's length is one byte.
    starts = np.flatnonzero(begins)
    runs: NDArray[np.uint8] = np.column_stack([values[starts], np.diff(starts, append=len(values))]).astype(np.uint8)
    return f"#binvox 1\ndim {side} {side} {side}\ntranslate 0 0 0\nscale 1\ndata\n".encode() + runs.tobytes()
