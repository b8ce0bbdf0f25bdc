"""tests/services/test_lidar.py holds boxes, sweeps and splits against the devkit's."""

import numpy as np
import pytest

from shardwright.formats import UsageError
from tests.support.stamps import assert_stamps_name_what_is_read
from tests.support.sweeps import cloud, put, read, write_nuscenes

FIRST, LAST = (f"samples/LIDAR_TOP/scene-0001-{step}.pcd.bin" for step in (0, 3))
QUARTER_TURN = [np.sqrt(0.5), 0, 0, np.sqrt(0.5)]


def drive_north(tables):
    """The vehicle faces +y and moves 2 m a sweep. The LiDAR is 1 m ahead of its middle, and faces the same way."""
    tables["calibrated_sensor"][0] |= {"translation": [1, 0, 2], "rotation": [1, 0, 0, 0]}
    for step, pose in enumerate(pose for pose in tables["ego_pose"] if "CAM" not in pose["token"]):
        pose |= {"translation": [100, 2 * step, 0], "rotation": QUARTER_TURN}
    tables["sample_annotation"][0] |= {"translation": [97, 11, 1], "size": [2, 5, 1.5], "rotation": [1, 0, 0, 0]}


def test_boxes_and_earlier_sweeps_come_into_the_key_frame(tmp_path):
    write_nuscenes(tmp_path, edit=drive_north)
    built = read(tmp_path, sweeps=3, camera=True)
    first, last = built.records[FIRST], built.records[LAST]
    assert first["boxes"][0] == pytest.approx([10, 3, -1, 5, 2, 1.5, -np.pi / 2], abs=1e-6)
    assert first["class_names"] == ["vehicle.car", "human.pedestrian.adult"]
    assert (len(first["points"]), first["points"][:, 4].max()) == (300, 0)
    for back in (1, 2):
        earlier = cloud(seed=3 - back)[1:]
        earlier = earlier[abs(earlier[:, :2]).max(axis=1) >= 1] - (2 * back, 0, 0, 0)
        assert np.allclose(last["points"][last["points"][:, 4] == np.float32(0.05 * back), :4], earlier, atol=1e-5)
    assert_stamps_name_what_is_read(built.recipe, built.sources[LAST], tmp_path)


def test_without_sweeps_the_points_are_the_files(tmp_path):
    write_nuscenes(tmp_path)
    assert read(tmp_path).records[LAST]["points"].tobytes() == (tmp_path / LAST).read_bytes()


def test_a_box_that_no_sensor_saw_is_left_out(tmp_path):
    def edit(tables):
        for box, (lidar, radar) in zip(tables["sample_annotation"], [(0, 0), (0, 1), (-1, 0), (1, 0)], strict=True):
            box |= {"num_lidar_pts": lidar, "num_radar_pts": radar}

    write_nuscenes(tmp_path, edit=edit)
    assert [len(record["boxes"]) for record in read(tmp_path).records.values()] == [1, 2]


def test_scenes_are_groups_and_each_sample_comes_once(tmp_path):
    write_nuscenes(tmp_path, ["scene-0553"])
    write_nuscenes(tmp_path, ["scene-0553", "scene-0001"], "v1.0-trainval")
    write_nuscenes(tmp_path, ["scene-0077"], "v1.0-test", lambda tables: tables["sample_annotation"].clear())
    built = read(tmp_path)
    assert list(built.splits.values()) == ["test", "test", "val", "val", "train", "train"]
    assert len({source.group for source in built.sources.values()}) == 3
    assert [record["labelled"] for record in built.records.values()] == [0, 0, 1, 1, 1, 1]
    assert list(read(tmp_path, exclude=["v1.0-t*"]).splits.values()) == ["train", "train"]


def test_lyfts_folders_are_found_under_the_names_of_its_download(tmp_path):
    write_nuscenes(tmp_path, ["host-a101"], "train_data")
    (tmp_path / "samples").rename(tmp_path / "train_samples")
    assert read(tmp_path).splits == {f"train_samples/LIDAR_TOP/host-a101-{step}.pcd.bin": "train" for step in (0, 3)}


@pytest.mark.parametrize(
    ("table", "change", "fault"),
    [
        ("ego_pose", {"token": "other"}, "no_calibration: ego_pose.json has no"),
        ("ego_pose", {"translation": [0, float("nan"), 0]}, "no_calibration: ego_pose.json has no"),
        ("ego_pose", {"rotation": [0, 0, 0, 0]}, "bad_rotation"),
        ("sample_data", {"calibrated_sensor_token": "other"}, "no_calibration: calibrated_sensor.json has no"),
        ("sample", {"scene_token": "other"}, "which scene"),
        ("sample_data", {"is_key_frame": False}, "missing: It has no key frame"),
        ("sample_data", {"filename": "../elsewhere.bin"}, "missing"),
        ("sample_annotation", {"size": [1, 2]}, "bad_box: Box 1"),
        ("sample_annotation", {"instance_token": "other"}, "box 1 no category"),
    ],
)
def test_a_fault_in_a_row_rejects_its_sample_alone(tmp_path, table, change, fault):
    put(tmp_path / "elsewhere.bin", cloud(channels=5))
    write_nuscenes(tmp_path / "in", edit=lambda tables: tables[table][0].update(change))
    built = read(tmp_path / "in")
    assert list(built.records) == [LAST]
    assert [fault in detail for detail in built.rejects.values()] == [True]


@pytest.mark.parametrize("contents", [None, "", '[{"token": "a"}, {"tok', '{"token": "a"}', '[{"token": 5}]', "null"])
def test_a_damaged_table_stops_the_build(tmp_path, contents):
    write_nuscenes(tmp_path)
    path = tmp_path / "v1.0-mini/ego_pose.json"
    path.unlink() if contents is None else put(path, contents)
    with pytest.raises(UsageError, match=r"ego_pose\.json (does not exist|is cut off)"):
        read(tmp_path)


def test_anchors_must_name_the_classes(tmp_path):
    write_nuscenes(tmp_path / "in")
    with pytest.raises(UsageError, match="the input has only other classes"):
        read(tmp_path / "in", targets="pointpillars")
    grid = "range: [-64, -64, -8, 64, 64, 8]\nvoxel_size: [1, 1, 16]\npoints_per_voxel: 2\nstride: 1\n"
    anchors = "anchors: [{name: person, includes: [human.*], size: [1, 1, 2], bottom: 0, positive: 0.6, negative: 0.4}]"
    record = read(tmp_path / "in", targets=put(tmp_path / "own.yaml", grid + anchors)).records[FIRST]
    assert (record["class_names"], record["labels"].tolist()) == (["vehicle.car", "person"], [3, 1])
    assert record["anchor_labels"].max() == 1
