"""Makes any number of prepared scenes from a few renders of real meshes."""

import os
import shutil
from collections.abc import Iterator
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measure import Bench
from shardwright.transforms.kinds.scenes.discovery import draw_scenes
from shardwright.transforms.kinds.scenes.from_meshes import synthesised
from shardwright.transforms.kinds.scenes.options import SceneSettings
from shardwright.transforms.kinds.scenes.scene import Grid, Scene
from shardwright.transforms.options import WriteOptions

_DIFFERENT = 6


def mesh_folder(bench: Bench) -> Path:
    return bench.sample("spot.obj").parent.parent


def drawn_scenes(meshes: Path, count: int) -> Iterator[Scene]:
    """Those of `--synthesize COUNT`."""
    for source in draw_scenes(str(meshes), lambda _: False, count, 4, WriteOptions()).sources:
        try:
            raise ValueError(next(synthesised(source.spec, SceneSettings())))  # It yields only rejects.
        except StopIteration as done:
            yield done.value


def _binvox(grid: Grid) -> bytes:
    flat = grid.transpose(0, 2, 1).ravel()
    starts = np.union1d(np.flatnonzero(flat[1:] != flat[:-1]) + 1, np.arange(0, len(flat), 255))
    runs = np.column_stack([flat[starts], np.diff(starts, append=len(flat))]).astype(np.uint8)
    return b"#binvox 1\ndim %d %d %d\ntranslate 0 0 0\nscale 1\ndata\n" % grid.shape + runs.tobytes()


def _originals(bench: Bench) -> list[Path]:
    """Renders of the real meshes, as prepared folders with depths of 16 bits."""
    done, partial = bench.folder / "scenes" / "originals", bench.folder / "scenes" / "partial"
    if not done.exists():
        shutil.rmtree(partial, ignore_errors=True)
        for number, scene in enumerate(drawn_scenes(mesh_folder(bench), _DIFFERENT)):
            (folder := partial / str(number)).mkdir(parents=True)
            for view, (image, depth) in enumerate(zip(scene.images, scene.depths, strict=True)):
                cv2.imwrite(folder / f"image_{view}.png", image[..., ::-1])
                cv2.imwrite(folder / f"depth_{view}.png", depth)
            for name, grid in (("_all", scene.occupancy), *enumerate(scene.grids)):
                (folder / f"voxel{name}.binvox").write_bytes(_binvox(grid))
            np.savez(folder / "boxes.npz", locs=scene.boxes[:, :3], dims=scene.boxes[:, 3:])
        partial.rename(done)
    return sorted(done.iterdir())


def prepared(bench: Bench, count: int) -> Path:
    """A folder that holds the renders under many names."""
    folder = bench.folder / "scenes" / f"x{count}"
    for number, original in zip(range(count), cycle(_originals(bench))):
        (copy := folder / f"scene{number}").mkdir(parents=True, exist_ok=True)
        for file in original.iterdir():
            if not (copy / file.name).exists():
                os.link(file, copy / file.name)
    return folder
