import pytest

from tests.support.media import write_video
from tests.transforms.kinds.egomotion import recordings as write
from tests.transforms.kinds.egomotion.known_path import PERIOD_NS, assert_on_path, numbers_in, run


def left_out(tallies):
    ((what, count),) = tallies.items()
    assert "left out" in what
    return count


def poses_without(start_s, end_s, frames=20):
    return [ns for ns in write.pose_times_ns(frames) if not start_s < ns / 1e9 < end_s]


@pytest.mark.parametrize(
    ("gap", "starts"),
    [
        ((0.75, 1.05), [*range(5), *range(11, 17)]),
        ((-1, 0.2), range(3, 17)),
        ((1.7, 9), range(14)),
    ],
    ids=["middle", "start", "end"],
)
def test_no_pose_is_made_up(tmp_path, gap, starts):
    records, tallies = run(write.tum(tmp_path, 20, poses_without(*gap)))
    assert_on_path(records, starts)
    assert left_out(tallies) == 17 - len(starts)


def test_a_gap_in_the_poses_between_two_frames_is_not_bridged(tmp_path):
    listed_every_third = write.tum(tmp_path, 30, poses_without(1.25, 1.45, 30), [n for n in range(30) if n % 3])
    records, tallies = run(listed_every_third)
    assert [numbers_in(record)[0] for record in records] == [0, 3, 15, 18]
    assert left_out(tallies) == 3


def test_a_gap_in_listed_frames_is_not_bridged(tmp_path):
    records, tallies = run(write.tum(tmp_path, 20, without=(8, 9)))
    assert_on_path(records, [*range(5), *range(10, 17)])
    assert left_out(tallies) == 3


def test_a_gap_in_a_video_is_not_bridged(tmp_path):
    write.video_with_rows(tmp_path, 20)
    kept = [n for n in range(20) if n not in (8, 9)]
    write_video(tmp_path / "drive.mp4", [write.numbered_frame(n) for n in kept], times_ms=[100 * n for n in kept])
    records, tallies = run(tmp_path, clock_offset=5)
    assert_on_path(records, [*range(5), *range(10, 17)])
    assert left_out(tallies) == 3


def test_a_gap_in_times_paired_by_index_is_not_bridged(tmp_path):
    write.put(write.kitti_odometry(tmp_path) / "times.txt", (n / 10 + (n > 5) for n in range(12)))
    records, tallies = run(tmp_path)
    assert_on_path(records, [0, 1, 2, 6, 7, 8])
    assert left_out(tallies) == 3


def test_max_gap_says_what_a_gap_is(tmp_path):
    write.tum(tmp_path, 20, poses_without(0.75, 1.05), without=(15,))
    assert len(run(tmp_path, max_gap=0.5)[0]) == 16
    assert_on_path(run(tmp_path, max_gap=0.15)[0], [*range(5), 11, 16])


@pytest.mark.parametrize(("early_ns", "windows"), [(0, 9), (1, 8)])
def test_a_frame_one_nanosecond_after_the_last_pose_has_none(tmp_path, early_ns, windows):
    times_ns = [*range(0, 11 * PERIOD_NS, 10**7), 11 * PERIOD_NS - early_ns]
    assert_on_path(run(write.tum(tmp_path, times_ns=times_ns))[0], range(windows))


def test_repeated_stamps_do_no_harm(tmp_path):
    assert_on_path(run(write.tum(tmp_path, times_ns=sorted([*write.pose_times_ns()] * 2)))[0], range(9))


def test_the_first_frame_can_be_put_on_the_first_pose(tmp_path):
    video = write.video_with_rows(tmp_path, times_ns=range(0, 12 * PERIOD_NS, 7_000_000))
    assert_on_path(run(video, clock_offset="start")[0], range(9))
