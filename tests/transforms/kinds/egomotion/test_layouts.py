"""One path gives the same targets from every layout."""

import numpy as np
import pytest

from shardwright.formats.errors import UsageError
from tests.support.media import decode_image, write_video
from tests.transforms.kinds.egomotion import recordings as write
from tests.transforms.kinds.egomotion.known_path import EPOCH_NS, PERIOD_NS, assert_on_path, prepare, rigid, run, turn

MOUNTED = {"axes": "flu", "mount": "1.5,-0.4,-1.2,3,-10,25", "clock_offset": write.seconds(EPOCH_NS)}
LAYOUTS = {
    "comma2k19": (lambda at: write.comma2k19(at / "3"), {}),
    "kitti colour": (lambda at: write.kitti_odometry(at / "04"), {}),
    "kitti grey": (lambda at: write.kitti_odometry(at / "sequences/04", eye=0, poses="../../poses/04.txt"), {}),
    "kitti raw": (lambda at: write.kitti_raw(at / "2011_09_26"), {}),
    "tum": (write.tum, {}),
    "euroc": (write.euroc, {}),
    "euroc as tum-vi": (write.tum_vi, {}),
    "ros1 raw": (lambda at: write.bag(at / "a.bag"), {}),
    "ros1 compressed": (lambda at: write.bag(at / "a.bag", images="png", pose="TransformStamped"), {}),
    "ros2 sqlite": (lambda at: write.bag(at / "a", kind="sqlite", images="rgb8", pose="PoseStamped"), {}),
    "ros2 mcap": (lambda at: write.bag(at / "a", kind="mcap", images="png"), {}),
    "ros2 lone mcap": (lambda at: write.lone_file(at, "mcap", pose="PoseWithCovarianceStamped"), {}),
    "ros2 lone db3": (lambda at: write.lone_file(at, "sqlite"), {}),
    "video and rows": (write.video_with_rows, {"clock_offset": 5}),
    "video and columns": (write.video_with_columns, MOUNTED),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_targets_of_the_path(tmp_path, layout):
    writer, options = LAYOUTS[layout]
    records, tallies = run(writer(tmp_path), **options)
    assert_on_path(records, range(9))
    assert not tallies
    np.testing.assert_allclose(decode_image(records[0]["frame_two"])[8, 8], (230, 220, 200), atol=12)
    has_intrinsics = layout.startswith(("kitti", "euroc", "ros"))
    assert tuple(records[0]["intrinsics"]) == (write.INTRINSICS if has_intrinsics else ())
    if layout.startswith(("tum", "euroc", "ros", "video and columns")):
        assert records[5]["stamps_ns"].tolist() == [EPOCH_NS + n * PERIOD_NS for n in (5, 6, 7, 8)]


def test_a_right_turn_uphill_has_positive_yaw_and_goes_right_and_up(tmp_path):
    """In KITTI's own axes, where x is right, y down and z forward."""
    folder = write.kitti_odometry(tmp_path, 4)
    turns = [(np.cos(n / 10), np.sin(n / 10), n) for n in range(4)]
    write.put(
        folder / "poses.txt", (f"{c} 0 {s} {10 - 10 * c} 0 1 0 {-n / 5} {-s} 0 {c} {10 * s}" for c, s, n in turns)
    )
    (record,), _ = run(folder)
    np.testing.assert_allclose(record["plus_three_orientation"], (0, 0, 0.3), atol=1e-9)
    np.testing.assert_allclose(record["plus_three_position"], (2.955202, 0.446635, -0.6), atol=1e-6)


@pytest.mark.parametrize("angles", [(0, 0, 0), (np.pi, 0, 0), (0, np.pi / 2, 0), (-2, 0.4, 3)])
def test_the_world_frame_changes_nothing(tmp_path, angles):
    records, _ = run(write.kitti_odometry(tmp_path, 6, world=rigid(turn(*angles), (6e6, -4e6, 1e5))))
    assert_on_path(records, range(3))


@pytest.mark.parametrize("name", ["drive.mkv", "drive.avi", "drive.ts", "drive.webm", "drive.h264", "drive.hevc"])
def test_frames_stay_with_their_poses_in_any_container(tmp_path, name):
    write.video_with_rows(tmp_path).unlink()
    assert_on_path(run(write_video(tmp_path / name, 12, fps=10), clock_offset=5)[0], range(9))


def test_a_kitti_drive_without_calibration_gives_the_imus_motion_only_if_asked(tmp_path):
    drive = write.kitti_raw(tmp_path, 4)
    for path in tmp_path.glob("calib*"):
        path.unlink()
    with pytest.raises(UsageError, match=r"no calib_imu_to_velo\.txt, so its poses are the IMU's"):
        run(drive)
    (record,), _ = run(drive, axes="flu")
    np.testing.assert_allclose(record["plus_three_position"], (2.7, 0, 0), atol=0.4)
    np.testing.assert_allclose(record["plus_three_orientation"][2], 0.09, atol=0.02)


def test_tum_vi_needs_axes_only_without_its_calibration(tmp_path):
    folder = write.tum_vi(tmp_path / "room1", 4)
    assert_on_path(run(folder, axes="flu")[0], [0])
    (folder / "dso/camchain.yaml").unlink()
    write.put(
        folder / "mav0/mocap0/data.csv", (f"{EPOCH_NS + n * PERIOD_NS},{n / 4},{n / 8},0,1,0,0,0" for n in range(4))
    )
    with pytest.raises(UsageError, match=r"no dso/camchain\.yaml"):
        run(folder)
    (record,), _ = run(folder, axes="flu")
    assert record["filename"] == "room1"
    np.testing.assert_allclose(record["plus_one_position"], (0.25, -0.125, 0), atol=1e-9)


def test_seven_scenes_has_30_frames_a_second_and_its_own_splits(tmp_path):
    for name in ("seq-01", "seq-10"):
        write.seven_scenes(tmp_path / name)
    write.put(tmp_path / "TrainSplit.txt", ["sequence1"])
    write.put(tmp_path / "TestSplit.txt", ["sequence10"])
    assert {each.name: each.split for each in prepare(tmp_path)[1].sources} == {"seq-01": "train", "seq-10": "test"}
    write.put(tmp_path / "seq-01/frame-000005.pose.txt", ["INF INF INF INF"] * 4)
    records, _ = run(tmp_path / "seq-01")
    assert_on_path([record | {"speed": record["speed"] / 3} for record in records], [0, 1, 6, 7, 8])
