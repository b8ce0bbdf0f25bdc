"""Runs spconv and the nuScenes devkit on the jobs in a JSON file, and prints what they give."""

import hashlib
import json
import sys

import numpy as np
from cumm import tensorview
from nuscenes.nuscenes import NuScenes
from nuscenes.utils import splits
from nuscenes.utils.data_classes import LidarPointCloud
from nuscenes.utils.geometry_utils import BoxVisibility
from spconv.utils import Point2VoxelCPU3d


def voxels(path, channels, voxel_size, extent, points_per_voxel, max_voxels):
    points = np.fromfile(path, np.float32).reshape(-1, channels)
    voxeliser = Point2VoxelCPU3d(voxel_size, extent, channels, max_voxels, points_per_voxel)
    arrays = voxeliser.point_to_voxel(tensorview.from_numpy(points))
    return [hashlib.sha256(array.numpy().tobytes()).hexdigest() for array in arrays]


def samples(root, version, sweeps):
    tables, found = NuScenes(version, root, verbose=False), {}
    for sample in tables.sample:
        _, boxes, _ = tables.get_sample_data(sample["data"]["LIDAR_TOP"])
        _, in_camera, intrinsics = tables.get_sample_data(sample["data"]["CAM_FRONT"], BoxVisibility.NONE)
        fronts = [box.rotation_matrix[:, 0] for box in boxes]
        own = {
            "names": [box.name for box in boxes],
            "boxes": [
                [*box.center, *box.wlh[[1, 0, 2]], np.arctan2(y, x)]
                for box, (x, y, _) in zip(boxes, fronts, strict=True)
            ],
            "centres_in_camera": [box.center for box in in_camera],
            "intrinsics": intrinsics,
        }
        if sweeps:
            cloud, ages = LidarPointCloud.from_file_multisweep(tables, sample, "LIDAR_TOP", "LIDAR_TOP", sweeps)
            own["points"] = np.vstack([cloud.points, ages]).T
        found[tables.get("sample_data", sample["data"]["LIDAR_TOP"])["filename"]] = own
    return found


with open(sys.argv[1]) as file:
    jobs = json.load(file)
answer = {
    "voxels": [voxels(*job) for job in jobs["voxels"]],
    "samples": [samples(*job) for job in jobs["samples"]],
    "splits": splits.create_splits_scenes(),
}
print(json.dumps(answer, default=lambda array: array.tolist()))
