"""A built dataset of sweeps: its dense targets, its training view and its picture."""

import base64

import numpy as np
import pytest

from benchmarks.baselines import plain_targets
from shardwright.dataset import open_dataset, open_view, tf_dataset
from shardwright.schemas.kinds.lidar import count_points_in_boxes
from shardwright.schemas.kinds.lidar.targets import PRESETS
from tests.support.pages import Page, build_demo, run

TARGETS = ("voxels", "voxel_coords", "points_per_voxel", "anchor_labels", "box_targets", "direction_bins")
FIRST = "training/velodyne/000000.bin"


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return build_demo("lidar", tmp_path_factory.mktemp("lidar"))


def assert_has_the_targets_of_its_points_and_boxes(sample):
    expected = *plain_targets.voxelise(sample["points"]), *plain_targets.Assigner()(sample["boxes"], sample["labels"])
    assert sample["anchor_labels"].max() > 0
    for name, array in zip(TARGETS, expected, strict=True):
        assert (sample[name].shape, sample[name].dtype) == (array.shape, array.dtype)
        assert abs(sample[name] - array).max() < 1e-6


def test_targets_are_stored_sparsely_and_come_back_dense(built):
    record = open_dataset(built)[FIRST]
    assert_has_the_targets_of_its_points_and_boxes(record)
    assert sum(shard.stat().st_size for shard in built.glob("*.tfrecord")) < record["box_targets"].nbytes / 20


def test_tensorflow_gives_the_same_arrays(built):
    records = open_dataset(built)
    batch = next(iter(tf_dataset(records, batch_size=2)))
    assert batch["box_targets"].shape == (2, 321_408, 7)
    for name in ("points", "boxes", *TARGETS):
        assert np.array_equal(batch[name][1].numpy(), records[1][name])


def test_the_view_for_evaluation_equals_the_record(built):
    sample, record = open_view(built, training=False)[FIRST], open_dataset(built)[FIRST]
    assert all(np.array_equal(sample[name], record[name]) for name in ("points", "boxes", "labels", *TARGETS))


@pytest.mark.parametrize(
    "flips", [{"flip_y": 0}, {"flip_y": 1}, {"flip_x": 1, "flip_y": 0}, {"flip_x": 1, "flip_y": 1}]
)
def test_boxes_keep_their_points_and_their_fronts(built, flips):
    everywhere = PRESETS["voxelnet"].model_copy(update={"range": (-40, -40, -3, 40, 40, 1)})
    sample, record = open_view(built, targets=everywhere, seed=3, **flips)[FIRST], open_dataset(built)[FIRST]

    def points_in_front_halves(sweep):
        halves = sweep["boxes"] * (1, 1, 1, 0.5, 1, 1, 1)
        halves[:, :2] += halves[:, 3:4] / 2 * np.column_stack([np.cos(halves[:, 6]), np.sin(halves[:, 6])])
        return count_points_in_boxes(sweep["points"], halves)

    assert not np.allclose(sample["boxes"], record["boxes"], atol=0.1)
    assert count_points_in_boxes(sample["points"], sample["boxes"]) == record["points_per_box"].tolist()
    assert points_in_front_halves(sample) == points_in_front_halves(record)


def test_targets_are_made_after_seeded_augmentation(built):
    view = open_view(built, seed=1)
    sample = view[FIRST]
    assert_has_the_targets_of_its_points_and_boxes(sample)
    assert np.array_equal(open_view(built, seed=1)[FIRST]["voxels"], sample["voxels"])
    view.set_epoch(1)
    assert not np.array_equal(view[FIRST]["boxes"], sample["boxes"])


def test_a_view_takes_other_targets_and_finds_their_classes_by_name(built):
    walkers = PRESETS["second"].model_dump() | {"max_training_voxels": 50}
    walkers["anchors"] = walkers["anchors"][1:2]
    sample = open_view(built, targets=walkers)[FIRST]
    assert (sample["labels"].tolist(), sample["anchor_labels"].shape) == ([1], (200 * 176 * 2,))
    assert sample["voxels"].shape == (50, 5, 4)
    assert len(open_view(built, targets=walkers, training=False)[FIRST]["voxels"]) > 50


def test_the_page_draws_boxes_and_positive_anchors_from_above_and_in_3d(built, tmp_path):
    run("view", built, "--html", tmp_path / "page.html")
    traces = [trace for figure in Page((tmp_path / "page.html").read_bytes()).figures for trace in figure["data"]]
    cyclists = {trace["type"]: trace for trace in traces if trace.get("name") == "Cyclist"}
    x, z = (np.frombuffer(base64.b64decode(cyclists["scatter3d"][axis]["bdata"]), "<f4") for axis in "xz")
    assert (np.nanmin(z), np.nanmax(z)) == pytest.approx((-1.7, 0), abs=1e-3)
    assert np.nanmax(x) == pytest.approx(9 + 0.9 * np.cos(0.3) + 0.3 * np.sin(0.3), abs=0.01)
    assert "scatter" in cyclists
    assert sum(trace.get("name") == "positive anchors" for trace in traces) == 2
