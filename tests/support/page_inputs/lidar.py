"""The inputs of docs/lidar.md."""

from shardwright.pipelines.demo.lidar import make_inputs
from tests.support.sweeps import cloud, put, write_nuscenes


def _yard(folder):
    for number in (1, 2):
        put(folder / f"{number:04}.npy", cloud(seed=number))


MAKERS = {"kitti": make_inputs, "nuscenes": write_nuscenes, "yard": _yard}
