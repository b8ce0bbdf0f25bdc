"""The time that Embree alone needs for the views of synthesised scenes: no loading, shading, voxels or record.

It casts a ray for every pixel. Shardwright skips those that miss every object's box, so this is a yardstick and
not a strict floor.
"""

import time
from pathlib import Path
from unittest import mock

import numpy as np
from embreex import mesh_construction, rtcore_scene

from benchmarks.renders import drawn_scenes
from shardwright.transforms.kinds.scenes import from_meshes


def casting_s(meshes: Path, count: int) -> float:
    """For all of `--synthesize COUNT`. The scenes are made once, to learn their triangles and cameras."""
    with mock.patch.object(from_meshes, "render", wraps=from_meshes.render) as render:
        seconds = 0.0
        for _ in drawn_scenes(meshes, count):
            surfaces, intrinsics, poses, settings = render.call_args.args
            render.reset_mock()
            row, column = np.indices(settings.size[::-1]).reshape(2, -1)
            rays = np.column_stack([column, row, np.ones_like(row)]) @ np.linalg.inv(intrinsics).T
            views = [np.float32([np.broadcast_to(pose[:3, 3], rays.shape), rays @ pose[:3, :3].T]) for pose in poses]
            began = time.perf_counter()
            scene = rtcore_scene.EmbreeScene(robust=True)
            for surface in surfaces:
                mesh_construction.TriangleMesh(scene, surface.vertices.astype(np.float32), surface.faces)
            for origins, directions in views:
                scene.run(origins, directions, output=1)
            seconds += time.perf_counter() - began
    return seconds
