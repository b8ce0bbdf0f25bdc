"""Voxels against spconv's, and nuScenes' boxes, sweeps, cameras and splits against the devkit's."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from shardwright.formats.pointclouds.nuscenes import official_split
from shardwright.schemas.kinds.lidar.targets import PRESETS, Targets
from tests.services.readers import run_reader
from tests.support.sweeps import cloud, put, put_image, read, write_nuscenes

ALL_AROUND = {"range": (-51.2, -51.2, -5, 51.2, 51.2, 3), "voxel_size": (0.1, 0.1, 0.2), "max_voxels": 9000}
GRIDS = [*PRESETS.values(), Targets(**PRESETS["second"].model_dump() | ALL_AROUND)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, samples):
    folder = tmp_path_factory.mktemp("lidar")
    write_nuscenes(folder / "made", ["scene-0001", "scene-0103"])
    # The sample of Lyft has real tables, and lacks the files that they name.
    lyft = folder / "lyft"
    shutil.copytree(samples / "lidar/lyft/v1.01-train", lyft, copy_function=shutil.copyfile)
    lyft.chmod(0o755)
    for row in json.loads((lyft / "v1.01-train/sample_data.json").read_text()):
        put(lyft / row["filename"], cloud(channels=5)) if row["fileformat"] == "bin" else put_image(
            lyft / row["filename"]
        )
    return folder


@pytest.fixture(scope="module")
def clouds(folder, samples):
    """Two real sweeps, and points that lie on the borders of cells, where the rounding decides."""
    on_borders = put(folder / "borders.bin", (cloud(100_000) * (2.5, 1.5, 2, 1) / 0.04).round().astype("f4") * 0.04)
    real = samples / "lidar"
    return [(next(real.glob("kitti/**/*.bin")), 4), (next(real.glob("nuscenes/*.bin")), 5), (on_borders, 4)]


@pytest.fixture(scope="module")
def theirs(folder, clouds):
    settings = [(each.voxel_size, each.range, each.points_per_voxel, each.max_voxels or 100_000) for each in GRIDS]
    jobs = {
        "voxels": [(str(path), channels, *own) for path, channels in clouds for own in settings],
        "samples": [(str(folder / "made"), "v1.0-mini", 3), (str(folder / "lyft"), "v1.01-train", 0)],
    }
    script = Path(__file__).with_name("scripts") / "lidar_readers.py"
    return run_reader("lidar", script, put(folder / "jobs.json", json.dumps(jobs)))


def test_voxels_equal_spconvs_byte_for_byte(clouds, theirs):
    ours = []
    for path, channels in clouds:
        for grid in GRIDS:
            made = grid.make(np.fromfile(path, "f4").reshape(-1, channels), np.empty((0, 7), "f4"), np.empty(0, int))
            arrays = (np.asarray(made[name]) for name in ("voxels", "voxel_coords", "points_per_voxel"))
            ours.append([hashlib.sha256(array.tobytes()).hexdigest() for array in arrays])
    assert ours == theirs["voxels"]


@pytest.mark.parametrize(("place", "name"), [(0, "made"), (1, "lyft")])
def test_boxes_and_cameras_equal_the_devkits(folder, theirs, place, name):
    records, expected = read(folder / name, camera=True).records, theirs["samples"][place]
    assert records.keys() == expected.keys()
    for key, record in records.items():
        assert record["class_names"] == expected[key]["names"]
        assert np.allclose(record["boxes"], expected[key]["boxes"], rtol=0, atol=1e-5)
        assert np.array_equal(record["intrinsics"], expected[key]["intrinsics"])
        turn, shift = record["camera_from_lidar"][:3, :3], record["camera_from_lidar"][:3, 3]
        assert np.allclose(record["boxes"][:, :3] @ turn.T + shift, expected[key]["centres_in_camera"], atol=1e-4)


def test_merged_sweeps_equal_the_devkits(folder, theirs):
    """The devkit also takes the vehicle's own points out of the key frame, which trainers do not."""
    records = read(folder / "made", sweeps=3).records
    assert records.keys() == theirs["samples"][0].keys()
    for key, record in records.items():
        points = record["points"]
        is_own = (abs(points[:, :2]).max(axis=1) < 1) & (points[:, 4] == 0)
        assert np.allclose(points[~is_own], theirs["samples"][0][key]["points"], rtol=0, atol=1e-4)


def test_splits_equal_the_devkits(theirs):
    for version, prefix in (("v1.0-trainval", ""), ("v1.0-mini", "mini_")):
        for split in ("train", "val"):
            assert {official_split(version, scene) for scene in theirs["splits"][prefix + split]} == {split}
