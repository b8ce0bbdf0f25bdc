"""What cameras see of some meshes."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.geometry.meshes import Mesh, Surface, bounds
from shardwright.formats.images.framing import Size
from shardwright.transforms.kinds.scenes.rays import Caster
from shardwright.transforms.kinds.scenes.scene import FARTHEST, Floats, depth_codes
from shardwright.transforms.kinds.scenes.settings import SceneSettings

_BACKGROUND = 255
_LIGHT = np.array([0.35, 0.25, 0.9]) / np.linalg.norm([0.35, 0.25, 0.9])
_AMBIENT, _HEADLIGHT, _SUN = 0.3, 0.4, 0.3
_PIXELS_AT_ONCE = 1 << 18  # Views are shaded together to save calls, but a hit takes a few hundred bytes.


def render(
    mesh: Mesh, intrinsics: Floats, world_from_camera: Floats, settings: SceneSettings
) -> tuple[NDArray[np.uint8], NDArray[np.uint16]]:
    """Casts a ray through the centre of each pixel, so that colour and depth show the same point."""
    width, height = settings.size
    row, column = np.divmod(np.arange(height * width), width)
    # With a forward part of 1, a hit's distance is its depth along the optical axis.
    camera_rays = np.column_stack([column, row, np.ones_like(row)]) @ np.linalg.inv(intrinsics).T
    images = np.full((len(world_from_camera), len(camera_rays), 3), _BACKGROUND, np.uint8)
    depths = np.full(images.shape[:2], FARTHEST, np.uint16)
    caster = Caster(mesh)
    box_corners = np.array([list(product(*bounds([surface]).T)) for surface in mesh])
    views_at_once = max(1, _PIXELS_AT_ONCE // len(camera_rays))
    for first in range(0, len(world_from_camera), views_at_once):
        poses = world_from_camera[first : first + views_at_once]
        covered = [_covered_pixels(box_corners, intrinsics, pose, settings.size) for pose in poses]
        rays = np.vstack([camera_rays[own] @ pose[:3, :3].T for own, pose in zip(covered, poses, strict=True)])
        views = np.repeat(first + np.arange(len(poses)), list(map(len, covered)))
        hits = caster.cast(world_from_camera[views, :3, 3], rays)
        views, pixels, rays = views[hits.rays], np.concatenate(covered)[hits.rays], rays[hits.rays]
        depths[views, pixels] = depth_codes(hits.distance, settings)
        for number in np.unique(hits.surface):
            own = np.flatnonzero(hits.surface == number)
            images[views[own], pixels[own]] = _shade(mesh[number], hits.face[own], hits.weights[own], rays[own])
    return images.reshape(-1, height, width, 3), depths.reshape(-1, height, width)


def _covered_pixels(box_corners: Floats, intrinsics: Floats, world_from_camera: Floats, size: Size) -> NDArray[np.intp]:
    """The flat indices of the pixels that may show one of the boxes, (boxes, 8, 3). Most of a view is background."""
    projected = (box_corners - world_from_camera[:3, 3]) @ world_from_camera[:3, :3] @ intrinsics.T
    ahead = projected[..., 2:]
    if (ahead <= 0).any():  # The corners of a box that reaches behind the camera do not bound its picture.
        return np.arange(size.width * size.height)
    corners_px = projected[..., :2] / ahead
    starts = np.floor(corners_px.min(axis=1)).clip(0, size).astype(int)
    stops = (np.ceil(corners_px.max(axis=1)) + 1).clip(0, size).astype(int)
    covered = np.zeros((size.height, size.width), bool)
    for (left, top), (right, bottom) in zip(starts, stops, strict=True):
        covered[top:bottom, left:right] = True
    return np.flatnonzero(covered)


def _shade(surface: Surface, faces: NDArray[np.int32], weights: NDArray[np.float32], rays: Floats) -> NDArray[np.uint8]:
    """Both sides of a face are lit, since the winding of real meshes cannot be trusted."""
    assert surface.colours is not None
    corners = surface.faces[faces]
    a, b, c = surface.vertices[corners.T]
    normals = np.cross(b - a, c - a)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-30)
    facing = -(normals * rays).sum(axis=1) / np.linalg.norm(rays, axis=1)
    light = _AMBIENT + _HEADLIGHT * abs(facing) + _SUN * np.maximum(np.sign(facing) * (normals @ _LIGHT), 0)
    colour = np.einsum("nk,nkc->nc", weights, surface.colours[faces])
    if surface.texture is not None and surface.uv is not None:
        u, v = np.einsum("nk,nkc->cn", weights, surface.uv[corners]) % 1
        rows, columns = surface.texture.shape[:2]
        colour *= surface.texture[((1 - v) * rows).astype(int) % rows, (u * columns).astype(int) % columns] / 255
    return np.asarray(np.rint(colour * light[:, None]).clip(0, 255), np.uint8)
