"""A bad row costs that row, a log that contradicts itself is rejected, and an unstated convention is asked for."""

import numpy as np
import pytest

from shardwright.formats.errors import UsageError
from tests.support.media import write_video
from tests.transforms.kinds.egomotion import recordings as write
from tests.transforms.kinds.egomotion.known_path import FLU, PERIOD_NS, assert_on_path, numbers_in, run
from tests.transforms.kinds.egomotion.test_rejects import assert_rejected

AT_EACH_FRAME = range(0, 12 * PERIOD_NS, PERIOD_NS)
BAD_ROWS = [
    "5.5 0 inf 0 0 0 0 1",
    "5.5 0 1e300 0 0 0 0 1",
    "5.5 0 0 0 0 0 nan 1",
    "5.5 0 0 0 0 0 0 0",
    "5.5 0 0 0 1 1 1 1",
    "5.5 0 0 0 0 0 0 1",
    "5.5 0 n/a 0 0 0 0 1",
    "5.5 40 -70",
    "nan 0 0 0 0 0 0 1",
    "2 0 0 0 0 0 0 1",
    "900 0 0 0 0 0 0 1",
]


def replace_lines(path, line, *indices):
    write.put(path, [line if index in indices else old for index, old in enumerate(path.read_text().splitlines())])


def lost(tallies):
    return sum(count for what, count in tallies.items() if "passed over" in what)


def drive(folder, header, rows):
    """A video of 10 frames a second, with a row for each frame."""
    write.put(folder / "drive.csv", [header] * bool(header) + [",".join(map(str, row)) for row in rows])
    return write_video(folder / "drive.mp4", len(rows), fps=10)


def straight(folder, forward):
    return drive(folder, "t,x,y,z,qx,qy,qz,qw", [(n / 10, x, 0, 0, 0, 0, 0, 1) for n, x in enumerate(forward)])


@pytest.mark.parametrize("line", BAD_ROWS)
def test_a_bad_row_costs_the_windows_over_it(tmp_path, line):
    video = write.video_with_rows(tmp_path, times_ns=AT_EACH_FRAME)
    replace_lines(tmp_path / "drive.txt", line, 6)
    records, tallies = run(video, clock_offset=5)
    assert_on_path(records, [0, 1, 6, 7, 8])
    assert lost(tallies) == 1


def test_a_bad_row_of_a_fast_log_costs_no_window(tmp_path):
    video = write.video_with_rows(tmp_path)
    replace_lines(tmp_path / "drive.txt", "5.497 0 0 0 0 0 0 1", 52)
    records, tallies = run(video, clock_offset=5)
    assert [numbers_in(record)[0] for record in records] == list(range(9))
    assert lost(tallies) == 1
    np.testing.assert_allclose([record["plus_one_position"][0] for record in records], 0.9, atol=0.03)


def test_a_first_row_without_a_time_shifts_no_pose(tmp_path):
    video = write.video_with_rows(tmp_path, times_ns=AT_EACH_FRAME)
    replace_lines(tmp_path / "drive.txt", "NaN 0 0 0 0 0 0 1", 1)
    assert_on_path(run(video, clock_offset="start")[0], range(1, 9))


@pytest.mark.parametrize(
    ("line", "reason", "said"),
    [
        ("1 0 0 nan 0 1 0 0 0 0 1 0", "not_finite", "nan"),
        ("1 0 0 0 0 1 0 0 0 0 -1 0", "bad_rotation", "determinant is -1"),
        ("2 0 0 0 0 2 0 0 0 0 2 0", "bad_rotation", "determinant is 8"),
        ("1 0 0 0 0 1 0 0 0 0 1", "bad_poses", "line 6: 11 values"),
    ],
)
def test_one_bad_matrix_costs_its_frame_and_many_the_recording(tmp_path, line, reason, said):
    poses = write.kitti_odometry(tmp_path) / "poses.txt"
    replace_lines(poses, line, 5)
    assert_on_path(run(tmp_path)[0], [0, 1, 6, 7, 8])
    replace_lines(poses, line, *range(5, 11))
    assert_rejected(tmp_path, reason, said)


@pytest.mark.parametrize("packet", ["", "49 8", "0 " * 30])
def test_a_bad_oxts_packet_costs_its_frame(tmp_path, packet):
    folder = write.kitti_raw(tmp_path, 8)
    (folder / "oxts/data/0000000000.txt").write_text(packet)
    assert_on_path(run(folder)[0], range(1, 5))


def test_a_bad_pose_in_a_bag_costs_no_window(tmp_path):
    def spoil(messages, new, header):
        poses = [message for _, topic, message in messages if topic == "/pose"]
        poses[15].pose.pose.position.x = np.nan
        return messages

    records, tallies = run(write.bag(tmp_path / "a.bag", 4, edit=spoil))
    assert_on_path(records, [0])
    assert lost(tallies) == 1


@pytest.mark.parametrize(
    ("forward", "starts"),
    [
        ([20, 21, 22, 23, 0, 0, 0, 0, 0, 29, 30, 31, 32], [0, 9]),
        ([0, 0, 0, 0, 0, 25, 26, 27, 28, 29], [5, 6]),
        ([20, 21, 22, 23, 24, 0, 0, 0, 0], [0, 1]),
        ([20, 21, 22, 23, 24, 0, 1, 2, 3, 4], [0, 1, 5, 6]),
        ([20, 21, 22, 23, 24, 24, 24, 24, 24, 24, 30, 31, 32, 33], [0, 10]),
        ([20, 0, 22, 0, 24, 0, 26, 0, 28, 29, 30, 31], [8]),
        ([-3, -2, -1, 0, 1, 2], [0, 1, 2]),
    ],
    ids=[
        "origin",
        "before the first fix",
        "never found again",
        "restarted",
        "frozen",
        "flickering",
        "through the origin",
    ],
)
def test_no_window_spans_lost_tracking(tmp_path, forward, starts):
    records, _ = run(straight(tmp_path, forward), axes="flu")
    assert [numbers_in(record)[0] for record in records] == starts
    for record in records:
        np.testing.assert_allclose([*record["plus_three_position"], record["speed"]], (3, 0, 0, 10), atol=1e-6)


def test_stopping_and_starting_is_no_lost_tracking(tmp_path):
    records, tallies = run(straight(tmp_path, [0, 0.5, 0.8, 0.9, 0.9, 0.9, 0.9, 1, 1.3, 1.8]), axes="flu")
    assert (len(records), tallies) == (7, {})


def test_a_clock_that_restarts(tmp_path):
    video = write.video_with_rows(tmp_path, times_ns=[*AT_EACH_FRAME] * 2)
    assert_rejected(video, "bad_timestamps", "pose 13", "6.100 to 5.000", clock_offset=5)


@pytest.mark.parametrize(("unit", "metre", "speed"), [("speed [km/h]", 1, 18), ("x [mm]", 1000, 5)])
def test_speeds_must_agree_with_positions_and_times(tmp_path, unit, metre, speed):
    rows = [(n / 10, n * metre / 2, 0, 0, 0, 0, 0, 1, speed) for n in range(4)]
    assert_rejected(drive(tmp_path, "t,x,y,z,qx,qy,qz,qw,speed", rows), "wrong_speed", unit, axes="flu")
    header = "t,x,y,z,qx,qy,qz,qw,speed [km/h]" if metre == 1 else "t,x [mm],y [mm],z [mm],qx,qy,qz,qw,speed"
    (record,), _ = run(drive(tmp_path, header, rows), axes="flu")
    np.testing.assert_allclose([record["speed"], record["plus_one_position"][0]], (5, 0.5))


@pytest.mark.parametrize("bad", ["", "nan", 9999])
def test_a_bad_speed_gives_way_to_that_of_the_positions(tmp_path, bad):
    rows = [(n / 10, n / 2, 0, 0, 0, 0, 0, 1, bad if n == 1 else 5.25) for n in range(6)]
    records, _ = run(drive(tmp_path, "t,x,y,z,qx,qy,qz,qw,speed", rows), axes="flu")
    np.testing.assert_allclose([record["speed"] for record in records], (5.25, 5, 5.25))


def test_degrees_are_not_taken_for_metres(tmp_path):
    rows = [(n / 10, 37.77 + n / 1e5, -122.42, 15 + n / 50, 0, 0, 0, 1) for n in range(4)]
    assert_rejected(drive(tmp_path, "t,x,y,z,qx,qy,qz,qw", rows), "bad_poses", "longitude", "x [m]", axes="flu")
    (record,), _ = run(drive(tmp_path, "t,x [m],y [m],z [m],qx,qy,qz,qw", rows), axes="flu")
    np.testing.assert_allclose(record["plus_one_position"], (1e-5, 0, -0.02), atol=1e-9)


@pytest.mark.parametrize(
    ("quaternion", "step", "given", "asked"),
    [
        ((1, 0, 0, 0), 0.1, {"quaternion": "wxyz"}, "axes"),
        ((1, 0, 0, 0), 0.1, {"axes": "rdf"}, "quaternion"),
        ((0, 0, 0, 1), 0.1, {}, "axes"),
        ((0, 0, 0, 1), 100, {"axes": "rdf"}, "time_unit"),
    ],
)
def test_bare_columns_get_no_guess(tmp_path, quaternion, step, given, asked):
    video = drive(tmp_path, "", [(round(n * step, 1), 0, 0, n / 4, *quaternion) for n in range(4)])
    with pytest.raises(UsageError, match=f"Give --{asked.replace('_', '-')}"):
        run(video, **given)
    (record,), _ = run(video, **given, **{asked: {"axes": "rdf", "quaternion": "wxyz", "time_unit": "ms"}[asked]})
    np.testing.assert_allclose(record["plus_one_position"], (0.25, 0, 0), atol=1e-9)


def test_tums_header_above_a_bodys_poses(tmp_path):
    video = write.video_with_rows(tmp_path, axes=FLU)
    assert_rejected(video, "unknown_axes", "sideways", "--axes", clock_offset=5)
    assert_on_path(run(video, clock_offset=5, axes="flu")[0], range(9))
