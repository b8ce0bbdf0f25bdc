"""Voxels against a loop over the points, and anchor targets against a dense implementation and known figures."""

import numpy as np
import pytest

from benchmarks.baselines import plain_targets
from shardwright.formats import UsageError
from shardwright.schemas.kinds.lidar import count_points_in_boxes
from shardwright.schemas.kinds.lidar.targets import PRESETS, Targets
from shardwright.schemas.kinds.lidar.voxels import Grid, voxelise
from tests.support.sweeps import cloud, put, read

PILLARS = PRESETS["pointpillars"]
OWN = """range: [-8, -4, -2, 8, 4, 2]
voxel_size: [0.5, 0.5, 4]
points_per_voxel: 3
stride: 2
anchors:
  - {name: pallet, size: [1.2, 0.8, 1], bottom: -1, positive: 0.6, negative: 0.45}
"""


@pytest.mark.parametrize("limit", [None, 40])
def test_voxels_follow_the_rule_point_by_point(limit):
    points, grid = cloud(2000).round(), Grid((-20, -20, -2), (5, 4, 1), (8, 10, 2))  # Many lie on borders.
    held = {}
    for point in points:
        cell = tuple(np.floor((point[:3] - grid.low) / grid.voxel_size).astype(int)[::-1])
        is_inside = all(0 <= at < count for at, count in zip(cell, grid.cells[::-1], strict=True))
        if is_inside and (cell in held or len(held) != limit):
            held.setdefault(cell, []).append(point)
    voxels = voxelise(points, grid, 4, limit)
    assert list(map(tuple, voxels.coords)) == list(held)
    assert voxels.counts.tolist() == [min(4, len(own)) for own in held.values()]
    assert np.array_equal(voxels.points, [[*own, *np.zeros((4, 4))][:4] for own in held.values()])


@pytest.mark.parametrize("seed", range(3))
def test_targets_equal_those_of_every_anchor_against_every_box(seed):
    random = np.random.default_rng(seed)
    labels = random.integers(1, 5, 24)
    sizes = np.array([(3.9, 1.6, 1.5), (0.6, 0.5, 1.7), (1.8, 0.6, 1.7), (9, 3, 3)])[labels - 1]
    centres = random.uniform((-1, 30, -2), (9, 41, 1.2), (24, 3))  # a crowd across a corner of the range
    boxes = np.column_stack([centres, sizes * random.uniform(0.6, 1.4, (24, 3)), random.uniform(-7, 7, 24)])
    points, boxes = cloud(seed=seed), boxes.astype(np.float32)
    made = {name: np.asarray(value) for name, value in PILLARS.make(points, boxes, labels).items()}
    marks, targets, bins = plain_targets.Assigner()(boxes, labels)
    assert set(marks) == {-1, 0, 1, 2, 3}
    assert np.array_equal(made["anchor_labels"], marks)
    assert np.array_equal(made["direction_bins"], bins)
    assert abs(made["box_targets"] - targets).max() < 1e-6
    assert np.array_equal(made["voxels"], plain_targets.voxelise(points)[0])

    positives = np.flatnonzero(marks > 0)
    decoded = PILLARS.anchor_map.decode(positives, targets[positives])
    assert abs(decoded[:, None] - boxes).max(axis=2).min(axis=1).max() < 1e-4


def test_anchors_have_the_trainers_order():
    assert np.array_equal(PILLARS.anchor_map.boxes(), plain_targets.make_anchors().reshape(-1, 7))
    assert [(each.grid.cells, each.map_shape) for each in PRESETS.values()] == [
        ((432, 496, 1), (248, 216, 3, 2)),
        ((1408, 1600, 40), (200, 176, 3, 2)),
        ((352, 400, 10), (200, 176, 3, 2)),
    ]


def test_a_real_kitti_frame_has_openpcdets_figures(samples):
    frame = read(samples / "lidar/kitti", targets="pointpillars", all_points=True).only
    assert len(frame["points"]) == 120_268
    assert (len(frame["voxels"]), frame["voxel_coords"][0].tolist()) == (14_840, [0, 188, 0])
    car = frame["boxes"][frame["class_names"].index("Car")]
    assert car == pytest.approx([58.7808, 16.5596, -0.8411, 3.69, 1.87, 1.67, -3.1408], abs=1e-4)
    assert np.bincount(frame["anchor_labels"] + 1).tolist() == [15, 321_382, 9, 0, 2]
    frame = read(samples / "lidar/kitti", targets="second", all_points=True).only
    assert (len(frame["voxels"]), frame["voxel_coords"][0].tolist()) == (40_000, [35, 608, 0])


def test_points_are_counted_in_a_turned_box():
    points = np.array([(1, 1, 0), (1.3, 1.3, 0), (1, -1, 0), (1.5, 1.5, 0), (0, 0, 0.6)], np.float32) + 5
    assert count_points_in_boxes(points, np.array([(5, 5, 5, 4, 1, 1, np.pi / 4), (0, 0, 0, 1, 1, 1, 0)])) == [2, 0]


def test_a_file_gives_a_grid_of_ones_own(tmp_path):
    own = Targets.named(str(put(tmp_path / "own.yaml", f"{OWN}align_center: true\nheadings: [0]\n")))
    assert own.map_shape == (8, 16, 1, 1)
    assert own.anchor_map.boxes([0, 17])[:, :3].tolist() == [[-7.5, -3.5, -0.5], [-6.5, -2.5, -0.5]]


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("stride: 2", "stride: 3", "stride 3 must divide the grid's 32 x 16 cells"),
        ("stride: 2", "stride: 2\nvoxels: 9", "voxels: extra inputs"),
        ("8, 4, 2]", "-9, 4, 2]", "range must be the lowest"),
        ("[0.5, 0.5, 4]", "[0.001, 0.001, 0.001]", "Use larger voxels"),
        ("[0.5, 0.5, 4]", "[0.001, 0.001, 4]", "Use a larger stride"),
        ("0.45", "0.7", "must not exceed"),
        ("1.2,", ".nan,", "anchors, item 1, size, item 1"),
        ("range:", "- range:", "cannot be read as YAML"),
    ],
)
def test_a_fault_in_that_file_is_named(tmp_path, old, new, fault):
    with pytest.raises(UsageError, match=fault):
        Targets.named(str(put(tmp_path / "own.yaml", OWN.replace(old, new))))
