"""Casts rays at meshes with Embree, to render what cameras see and to fill grids of voxels."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from shardwright.formats import heartbeat
from shardwright.formats.errors import needs_extra
from shardwright.formats.geometry.meshes import Mesh, Surface, bounds
from shardwright.formats.images.framing import Size
from shardwright.transforms.kinds.scenes.options import SceneSettings
from shardwright.transforms.kinds.scenes.scene import FARTHEST, Floats, Grid, depth_codes

with needs_extra("meshes", "Making scenes from meshes"):
    from embreex import mesh_construction, rtcore_scene

_BACKGROUND = 255
_LIGHT = np.array([0.35, 0.25, 0.9]) / np.linalg.norm([0.35, 0.25, 0.9])
_AMBIENT, _HEADLIGHT, _SUN = 0.3, 0.4, 0.3
_PIXELS_AT_ONCE = 1 << 18  # Views are shaded together to save calls, but a hit takes a few hundred bytes.

_OFF_CENTRE = np.array([0.50031, 0.50047, 0.49973])  # Keeps rays off the edges and faces of meshes on round numbers.
_PAST_HIT = 1e-3  # Faces closer than this are one crossing, as those of a double-sided mesh must be.
_ROUNDING = 1e-5  # Keeps a crossing in the row of centres that its ray runs through.
_MOST_CROSSINGS = 512
_EDGES_AT_ONCE = 20_000


@dataclass(frozen=True)
class Hits:
    """Of those `rays` that hit anything.

    Attributes:
        distance: In lengths of the ray's direction.
        weights: Of the face's three corners.
    """

    rays: NDArray[np.intp]
    distance: NDArray[np.float32]
    surface: NDArray[np.int32]
    face: NDArray[np.int32]
    weights: NDArray[np.float32]


class Caster:
    """Finds the nearest face of a mesh along each ray.

    Embree is called directly, as trimesh's wrapper does not give barycentric hits.
    """

    def __init__(self, mesh: Mesh) -> None:
        self._scene = rtcore_scene.EmbreeScene(robust=True)
        for surface in mesh:
            mesh_construction.TriangleMesh(self._scene, surface.vertices.astype(np.float32), surface.faces)

    def cast(self, origins: NDArray[np.floating], directions: NDArray[np.floating]) -> Hits:
        heartbeat.beat()
        origins, directions = (
            np.ascontiguousarray(each, np.float32) for each in np.broadcast_arrays(origins, directions)
        )
        found = self._scene.run(origins, directions, output=1)
        rays = np.flatnonzero(found["geomID"] >= 0)
        u, v = found["u"][rays], found["v"][rays]
        weights = np.column_stack([1 - u - v, u, v])
        return Hits(rays, found["tfar"][rays], found["geomID"][rays], found["primID"][rays], weights)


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


def voxelise(mesh: Mesh, side: int) -> Grid:
    """Returns the voxels that a mesh fills. The mesh is in voxel coordinates, inside the grid.

    A voxel is inside if rays along the axes mostly cross the surface an odd number of times before its centre. A ray
    with an odd number in all went through a hole, and has no vote. Parts too thin to hold a centre keep their surface.
    """
    low, high = bounds(mesh)
    corner = np.clip(np.floor(low), 0, side - 1).astype(int)
    shape = np.maximum(np.minimum(np.ceil(high), side).astype(int) - corner, 1)
    near_origin = [replace(surface, vertices=surface.vertices - corner) for surface in mesh]
    caster = Caster(near_origin)
    votes, shell = np.zeros(shape, np.int8), np.zeros(shape, bool)

    def mark(points: Floats) -> None:
        shell[tuple(np.clip(points.astype(int), 0, shape - 1).T)] = True

    for axis in range(3):
        # One layer longer along the axis, where the parity of all of a ray's crossings ends up.
        flips = np.zeros(shape + np.eye(3, dtype=int)[axis], np.uint8)
        for points in _crossings(caster, shape, axis):
            mark(points)
            first_centre_behind = np.clip(np.ceil(points - _OFF_CENTRE - _ROUNDING), 0, shape).astype(int)
            np.bitwise_xor.at(flips, tuple(first_centre_behind.T), 1)
        inside, leaks = np.split(np.bitwise_xor.accumulate(flips, axis), [shape[axis]], axis)
        votes += np.where(leaks, 0, np.where(inside, 1, -1)).astype(np.int8)
    for points in _along_edges(near_origin):
        mark(points)

    solid = votes > 0
    thin = shell & ~ndimage.binary_dilation(solid, np.ones((3, 3, 3), bool))
    # Where closed parts overlap, parity leaves a hollow. The shell seals it, but must not itself add to the volume.
    enclosed = ndimage.binary_fill_holes(solid | shell) & ~shell
    grid = np.zeros((side,) * 3, bool)
    grid[tuple(map(slice, corner, corner + shape))] = ndimage.binary_fill_holes(solid | thin | enclosed)
    return grid


def _crossings(caster: Caster, shape: NDArray[np.intp], axis: int) -> Iterator[Floats]:
    """The first point at which each ray through a row of centres meets the surface, then the second, and so on."""
    direction = np.eye(3)[axis]
    origins = np.indices(np.where(direction, 1, shape).tolist()).reshape(3, -1).T + _OFF_CENTRE - 2 * direction
    for _ in range(_MOST_CROSSINGS):
        hits = caster.cast(origins, direction)
        if not len(hits.rays):
            return
        points = origins[hits.rays] + hits.distance[:, None] * direction
        yield points
        origins = points + _PAST_HIT * direction


def _along_edges(mesh: Mesh) -> Iterator[Floats]:
    """Points at most half a voxel apart. They find the sticks that pass between the rays."""
    for surface in mesh:
        edges = surface.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
        for start in range(0, len(edges), _EDGES_AT_ONCE):
            begin, end = surface.vertices[edges[start : start + _EDGES_AT_ONCE].T]
            counts = np.ceil(2 * abs(end - begin).max(axis=1)).astype(int) + 1
            edge = np.repeat(np.arange(len(counts)), counts)
            first_points = counts.cumsum() - counts
            share = (np.arange(len(edge)) - first_points[edge]) / counts[edge]
            yield begin[edge] + share[:, None] * (end - begin)[edge]
