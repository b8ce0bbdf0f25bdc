"""Prepared scenes by OpenCV, `tf.train` and `WriteToTFRecord` with GZIP. It does not validate, index or resume.

python -m benchmarks.baselines.scenes_beam SCENES OUTPUT CORES
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import tensorflow as tf

from benchmarks.baselines.plain_beam import write_records
from shardwright.schemas.kinds.scenes import Anchors

VIEWS, GRID, OBJECTS = 54, 128, 4


def binvox(path: Path) -> np.ndarray:
    runs = np.frombuffer(path.read_bytes().split(b"data\n", 1)[1], np.uint8)
    return np.repeat(runs[::2], runs[1::2]).reshape(GRID, GRID, GRID).transpose(0, 2, 1)


def scene(path: str) -> Iterator[bytes]:
    folder = Path(path)
    images = np.stack([cv2.imread(folder / f"image_{k}.png", cv2.IMREAD_COLOR_RGB) for k in range(VIEWS)])
    depths = np.stack([cv2.imread(folder / f"depth_{k}.png", cv2.IMREAD_UNCHANGED) for k in range(VIEWS)])
    with np.load(folder / "boxes.npz") as archive:
        boxes = np.hstack([archive["locs"], archive["dims"]])
    grids = np.zeros((OBJECTS, GRID, GRID, GRID), np.int64)
    for k in range(len(boxes)):
        grids[k] = binvox(folder / f"voxel{k}.binvox")
    targets = Anchors().targets(boxes)
    arrays = {
        "images": images / 255,
        "depths": depths / 65535,
        "bboxes": boxes,
        "num_obj": np.array([len(boxes)], np.int64),
        "voxel": binvox(folder / "voxel_all.binvox").astype(np.int64, order="C"),
        "voxel_obj": grids,
        "pos_equal_one": targets.positive.astype(np.int64),
        "neg_equal_one": targets.negative.astype(np.int64),
        "anchor_reg": targets.offsets,
    }
    example = tf.train.Example()
    for name, array in arrays.items():
        example.features.feature[name].bytes_list.value.append(array.tobytes())  # In place, which saves copies.
    yield example.SerializeToString()


if __name__ == "__main__":
    write_records(sorted(map(str, Path(sys.argv[1]).iterdir())), scene, sys.argv[2], int(sys.argv[3]), "gzip")
