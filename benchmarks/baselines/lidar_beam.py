"""Whole KITTI sweeps with dense PointPillars targets, by NumPy, `tf.train` and `WriteToTFRecord`.

It does not validate, index or resume.

python -m benchmarks.baselines.lidar_beam KITTI OUTPUT CORES
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks.baselines.plain_beam import write_records
from benchmarks.baselines.plain_targets import CLASSES, Assigner, voxelise

ASSIGN = Assigner()
LABELS = {name: label for label, name in enumerate(CLASSES, 1)}


def read_boxes(folder: Path, frame: str) -> tuple[np.ndarray, np.ndarray]:
    lines = dict(line.split(":") for line in (folder / f"calib/{frame}.txt").read_text().splitlines() if line)
    rectify, to_camera = np.eye(4), np.eye(4)
    rectify[:3, :3] = np.array(lines["R0_rect"].split(), float).reshape(3, 3)
    to_camera[:3] = np.array(lines["Tr_velo_to_cam"].split(), float).reshape(3, 4)
    rows = [line.split() for line in (folder / f"label_2/{frame}.txt").read_text().splitlines()]
    rows = [row for row in rows if row[0] in LABELS]
    height, width, length, *bottom, turn = np.array([row[8:15] for row in rows], float).reshape(-1, 7).T
    x, y, z, _ = np.linalg.inv(rectify @ to_camera) @ np.vstack([*bottom, np.ones(len(rows))])
    boxes = np.column_stack([x, y, z + height / 2, length, width, height, -turn - np.pi / 2])
    return boxes.astype(np.float32), np.array([LABELS[row[0]] for row in rows], np.int64)


def sweep(path: str) -> Iterator[bytes]:
    points = np.fromfile(path, np.float32).reshape(-1, 4)
    boxes, labels = read_boxes(Path(path).parents[1], Path(path).stem)
    arrays = {"points": points, "boxes": boxes, "labels": labels}
    arrays |= zip(("voxels", "voxel_coords", "points_per_voxel"), voxelise(points), strict=True)
    arrays |= zip(("anchor_labels", "box_targets", "direction_bins"), ASSIGN(boxes, labels), strict=True)
    example = tf.train.Example()
    for name, array in arrays.items():
        example.features.feature[name].bytes_list.value.append(array.tobytes())  # In place, which saves copies.
    yield example.SerializeToString()


if __name__ == "__main__":
    clouds = sorted(map(str, Path(sys.argv[1]).glob("training/velodyne/*.bin")))
    write_records(clouds, sweep, sys.argv[2], int(sys.argv[3]))
