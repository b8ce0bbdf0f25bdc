"""Turns a mesh into a solid grid, whether or not it is watertight."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from shardwright.formats.geometry.meshes import Mesh, bounds
from shardwright.transforms.kinds.scenes.rays import Caster
from shardwright.transforms.kinds.scenes.scene import Floats, Grid

_OFF_CENTRE = np.array([0.50031, 0.50047, 0.49973])  # Keeps rays off the edges and faces of meshes on round numbers.
_PAST_HIT = 1e-3  # Faces closer than this are one crossing, as those of a double-sided mesh must be.
_ROUNDING = 1e-5  # Keeps a crossing in the row of centres that its ray runs through.
_MOST_CROSSINGS = 512
_EDGES_AT_ONCE = 20_000


def voxelise(mesh: Mesh, side: int) -> Grid:
    """The mesh is in voxel coordinates, inside the grid.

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
