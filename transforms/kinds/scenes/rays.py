"""Casts rays at triangles with Embree. It is called directly, as trimesh's wrapper does not give barycentric hits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import heartbeat
from shardwright.formats.errors import needs_extra
from shardwright.formats.geometry.meshes import Mesh

with needs_extra("meshes", "Making scenes from meshes"):
    from embreex import mesh_construction, rtcore_scene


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
    """Finds the nearest face of a mesh along each ray."""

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
