"""Sorts points into voxels by spconv's rule, with one sort of integers in place of its loop over the points."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright.schemas.sparse import SparseArray

MOST_CELLS = 2**31
"""A cell's number and a point's place must fit into one int64."""

_PLACE_BITS = 32


class Grid(NamedTuple):
    """The lowest corner, a voxel's size and the number of cells, each along x, y and z."""

    low: tuple[float, ...]
    voxel_size: tuple[float, ...]
    cells: tuple[int, ...]


class Voxels(NamedTuple):
    """The voxels that hold points, in the order of their first points.

    Attributes:
        points: (voxels, points a voxel, channels), padded with zeros.
        coords: Each one's cell as z, y, x.
    """

    points: SparseArray
    coords: NDArray[np.int32]
    counts: NDArray[np.int32]


def voxelise(points: NDArray[np.float32], grid: Grid, points_per_voxel: int, max_voxels: int | None) -> Voxels:
    """A full voxel drops later points. At the limit no voxel opens, but points still join those that are open."""
    places, cells = _cells_of(points, grid)
    keys = cells.astype(np.int64)
    keys <<= _PLACE_BITS
    keys |= places
    keys.sort()  # Each cell's points now stand together, in their own order.
    places, cells = keys & (1 << _PLACE_BITS) - 1, keys >> _PLACE_BITS

    is_first = np.ones(len(keys), bool)
    np.not_equal(cells[1:], cells[:-1], out=is_first[1:])
    starts = np.flatnonzero(is_first)
    counts = np.diff(starts, append=len(keys))
    by_first_point = np.sort(places[starts] << _PLACE_BITS | np.arange(len(starts))) & (1 << _PLACE_BITS) - 1
    opened = by_first_point[:max_voxels]
    starts, counts = starts[opened], np.minimum(counts[opened], points_per_voxel)

    # Each kept point has a number. Adding its voxel's offset gives its place in `keys`, or its row in the result.
    numbers, before = np.arange(counts.sum()), counts.cumsum() - counts
    kept = places[numbers + (starts - before).repeat(counts)]
    rows = numbers + (np.arange(len(opened)) * points_per_voxel - before).repeat(counts)
    shape = len(opened), points_per_voxel, points.shape[1]
    coords = _coords_of(cells[starts].astype(np.int32), grid)
    return Voxels(SparseArray(shape, rows, points.take(kept, axis=0)), coords, counts.astype(np.int32))


def _cells_of(points: NDArray[np.float32], grid: Grid) -> tuple[NDArray[np.intp], NDArray[np.int32]]:
    """Returns the places of the points inside the grid, and the number of each one's cell.

    The arithmetic is in float32, as spconv's is. In float64 some points near a border fall into another cell.
    """
    is_inside, along = np.ones(len(points), bool), []
    for axis in range(3):
        scaled = points[:, axis] - np.float32(grid.low[axis])
        scaled /= np.float32(grid.voxel_size[axis])
        is_inside &= (scaled >= 0) & (scaled < grid.cells[axis])
        along.append(scaled)
    places = np.flatnonzero(is_inside)
    x, y, z = (scaled[places].astype(np.int32) for scaled in along)
    return places, (z * grid.cells[1] + y) * grid.cells[0] + x


def _coords_of(cells: NDArray[np.int32], grid: Grid) -> NDArray[Any]:
    rows = cells // grid.cells[0]
    z = rows // grid.cells[1]
    return np.column_stack([z, rows - z * grid.cells[1], cells - rows * grid.cells[0]])
