"""Small LiDAR inputs in each layout, and a way to read them without a runner."""

import json
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from shardwright.formats import BadInput
from shardwright.pipelines.jobs.lidar import JOB
from shardwright.transforms.options import parse_options
from shardwright.transforms.recipe import Record, Search

# The camera is 0.3 m ahead of the LiDAR and looks along x. Its image of 40 x 20 pixels spans 90 degrees.
CALIBRATION = """P0: 1 0 0 0 0 1 0 0 0 0 1 0
P2: 20 0 20 0 0 20 10 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 -0.3
"""
CAR = "Car 0.00 0 0 10 10 30 60 1.50 1.60 4.00 -2.00 1.70 9.70 0.20\n"
CAR_BOX = (10, 2, -0.95, 4, 1.6, 1.5, -0.2 - np.pi / 2)


def cloud(count=300, channels=4, seed=0):
    """Points all around, with an intensity from 0 to 1 and then ring numbers."""
    random = np.random.default_rng(seed)
    points = random.uniform((-30, -30, -2, 0), (30, 30, 0.5, 1), (count, 4))
    return np.hstack([points, random.integers(0, 32, (count, 12))])[:, :channels].astype(np.float32)


def put(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(contents, np.ndarray):
        np.save(path, contents) if path.suffix == ".npy" else contents.tofile(path)
    else:
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def put_image(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40, 20), (200, 30, 30)).save(path)


def write_kitti(folder, frame="000000", labels=CAR, points=None):
    put(folder / f"velodyne/{frame}.bin", cloud(seed=int(frame)) if points is None else points)
    put(folder / f"calib/{frame}.txt", CALIBRATION)
    put_image(folder / f"image_2/{frame}.png")
    if labels is not None:
        put(folder / f"label_2/{frame}.txt", labels)


def write_nuscenes(root, scenes=("scene-0001",), version="v1.0-mini", edit=lambda tables: None):
    """Each scene has two samples, with two sweeps between them. All poses are tilted. The devkit can open it."""
    random = np.random.default_rng(0)

    def pose(reach):
        turn = Rotation.from_euler("zyx", random.uniform(-1, 1, 3) * (3, 0.05, 0.05))
        place = random.uniform(-reach, reach, 3) * (1, 1, 0.1)
        return {"translation": place.tolist(), "rotation": turn.as_quat(scalar_first=True).tolist()}

    intrinsics = {"LIDAR_TOP": [], "CAM_FRONT": [[20, 0, 20], [0, 20, 10], [0, 0, 1]]}
    names = ["vehicle.car", "human.pedestrian.adult", "animal"]
    tables = {
        "sensor": [{"token": n, "channel": n, "modality": "camera" if k else "lidar"} for n, k in intrinsics.items()],
        "calibrated_sensor": [
            {"token": n, "sensor_token": n, "camera_intrinsic": k, **pose(1)} for n, k in intrinsics.items()
        ],
        "category": [{"token": name, "name": name} for name in names],
        "instance": [{"token": f"one {name}", "category_token": name} for name in names],
        "scene": [{"token": name, "name": name, "log_token": "log"} for name in scenes],
        "log": [{"token": "log"}],
        "map": [{"token": "map", "filename": "map.png", "log_tokens": ["log"]}],
        **{name: [] for name in ("sample", "sample_data", "ego_pose", "sample_annotation", "attribute", "visibility")},
    }

    def add_reading(token, channel, filename, **row):
        tables["ego_pose"].append({"token": token, **pose(20)})
        own = {"token": token, "ego_pose_token": token, "calibrated_sensor_token": channel, "filename": filename}
        tables["sample_data"].append(own | row)

    put_image(root / "map.png")
    for number, scene in enumerate(scenes):
        for step in range(4):
            sample, is_key = f"{scene} {min(step, 1)}", step in (0, 3)
            row = {"sample_token": sample, "timestamp": 1532402927647951 + 50_000 * step, "is_key_frame": is_key}
            filename = f"{'samples' if is_key else 'sweeps'}/LIDAR_TOP/{scene}-{step}.pcd.bin"
            points = cloud(channels=5, seed=4 * number + step)
            points[0, :2] = 0.5  # on the vehicle itself
            put(root / filename, points)
            add_reading(f"{scene}-{step}", "LIDAR_TOP", filename, prev=f"{scene}-{step - 1}" if step else "", **row)
            if is_key:
                put_image(root / (image := f"samples/CAM_FRONT/{scene}-{step}.jpg"))
                add_reading(image, "CAM_FRONT", image, prev="", width=40, height=20, **row)
                tables["sample"].append({"token": sample, "scene_token": scene, "prev": ""})
                for name, size in zip(names, ([12, 24, 3], [0.6, 0.8, 1.7]), strict=False):
                    box = {"token": f"{sample} {name}", "sample_token": sample, "instance_token": f"one {name}"}
                    counts = {"num_lidar_pts": 5, "num_radar_pts": 0}
                    tables["sample_annotation"].append(box | {"size": size, **pose(20), **counts})
    edit(tables)
    for name, rows in tables.items():
        put(root / version / f"{name}.json", json.dumps(rows, indent=0))
    return tables


class Read(NamedTuple):
    """The decoded records and the rejects' reasons and details, each by the name of its source."""

    records: dict
    rejects: dict
    sources: dict
    found: object
    recipe: object

    @property
    def only(self):
        assert not self.rejects
        (record,) = self.records.values()
        return record

    @property
    def splits(self):
        return {name: source.split for name, source in self.sources.items()}


def read(folder, published=None, **options):
    search = Search(str(folder), lambda path: False, published or {})
    recipe, found = JOB.prepare(search, parse_options(JOB.options, options))
    sources = {source.name: source for source in found.sources}
    records, rejects = {}, {reject.source: f"{reject.reason}: {reject.detail}" for reject in found.rejects}
    for name, source in sources.items():
        try:
            (record,) = (each for each in recipe.records(source, None) if isinstance(each, Record))
            records[name] = recipe.schema.decode(b"".join(recipe.schema.encode(record.values)))
        except BadInput as error:
            rejects[name] = f"{error.reason}: {error.detail}"
    return Read(records, rejects, sources, found, recipe)
