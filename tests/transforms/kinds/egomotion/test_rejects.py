import shutil
import sqlite3
from contextlib import closing

import pytest

from shardwright.formats.errors import BadInput
from tests.transforms.kinds.egomotion import recordings as write
from tests.transforms.kinds.egomotion.known_path import assert_on_path, prepare, run


def assert_rejected(root, reason, *parts, **options):
    with pytest.raises(BadInput) as caught:
        run(root, **options)
    assert caught.value.reason == reason, caught.value.detail
    assert all(part in caught.value.detail for part in parts), caught.value.detail
    assert str(root.parent) not in caught.value.detail


@pytest.mark.parametrize("pictures", [11, 13])
def test_a_stream_with_another_count_than_its_log(tmp_path, pictures):
    assert_rejected(write.comma2k19(tmp_path, 12, pictures), "count_mismatch", f"{pictures} frames", "12 poses")


@pytest.mark.parametrize("writer", [write.kitti_odometry, write.kitti_raw])
def test_a_lost_image(tmp_path, writer):
    folder = writer(tmp_path)
    next(folder.rglob("*005.png")).unlink()
    assert_rejected(folder, "count_mismatch", "11 frames", "12 ")


def test_clocks_that_do_not_overlap(tmp_path):
    assert_rejected(write.video_with_rows(tmp_path), "no_overlap", "0.000 to 1.100", "4.987 to 6.117", "--clock-offset")


@pytest.mark.parametrize(
    ("writer", "lost", "named"),
    [
        (write.kitti_odometry, "poses.txt", "../../poses/11.txt"),
        (write.kitti_raw, "oxts", "oxts/data"),
        (write.tum, "groundtruth.txt", "groundtruth.txt"),
        (write.euroc, "state_groundtruth_estimate0/data.csv", "state_groundtruth_estimate0/data.csv"),
    ],
)
def test_a_recording_without_poses_is_rejected_before_it_is_read(tmp_path, writer, lost, named):
    writer(tmp_path / "input/11", 4)
    (source,) = prepare(tmp_path / "input")[1].sources
    shutil.move(next(tmp_path.rglob(lost)), tmp_path / "elsewhere")
    found = prepare(tmp_path / "input")[1]
    assert not found.sources
    assert [(each.source, each.reason) for each in found.rejects] == [(source.name, "missing")]
    assert named in found.rejects[0].detail


@pytest.mark.parametrize(
    ("writer", "lost"),
    [
        (write.comma2k19, "video.hevc"),
        (write.comma2k19, "frame_positions"),
        (write.tum, "2.png"),
        (write.euroc, "sensor.yaml"),
    ],
)
def test_a_lost_file(tmp_path, writer, lost):
    folder = writer(tmp_path / "recording", 4)
    shutil.move(next(folder.rglob(lost)), tmp_path / "elsewhere")
    assert_rejected(folder, "missing", lost)


def test_too_few_frames(tmp_path):
    assert_rejected(write.tum(tmp_path, 6), "too_short", "6 frames", "spans 7", step=2)


def test_no_window_between_the_gaps(tmp_path):
    assert_rejected(write.tum(tmp_path), "no_windows", "0.1 s apart", "--max-gap", max_gap=0.05)


@pytest.mark.parametrize("kind", ["ros1", "sqlite", "mcap"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[: len(data) // 2], lambda data: data[::-1]],
    ids=["empty", "cut", "junk"],
)
def test_a_damaged_bag(tmp_path, kind, damage):
    path = write.bag(tmp_path / ("a.bag" if kind == "ros1" else "a"), kind=kind)
    (file,) = (each for each in tmp_path.rglob("a.*"))
    file.write_bytes(damage(file.read_bytes()))
    assert_rejected(path, "undecodable", "damaged")


def test_a_bag_with_two_cameras_needs_a_choice(tmp_path):
    path = write.bag(tmp_path / "a.bag", 4, cameras=("/cam", "/rear"))
    assert_rejected(path, "ambiguous_topics", "/cam/image_raw, /rear/image_raw", "--image-topic")
    assert_rejected(path, "missing", "/front", "/rear/image_raw", image_topic="/front")
    records, _ = run(path, image_topic="rear/image_raw")
    assert_on_path(records, [0])
    assert not records[0]["intrinsics"]


def test_a_bag_of_optical_flow(tmp_path):
    assert_rejected(write.bag(tmp_path / "a.bag", 4, images="32FC2"), "undecodable", "32FC2")


@pytest.mark.parametrize("topic", ["/cam/camera_info", "/cam/image_raw", "/pose"])
def test_a_bag_that_lists_messages_which_it_lacks(tmp_path, topic):
    path = write.bag(tmp_path / "a", 4, "sqlite")
    with closing(sqlite3.connect(path / "a.db3")) as database, database:
        database.execute("DELETE FROM messages WHERE topic_id = (SELECT id FROM topics WHERE name = ?)", [topic])
    assert_rejected(path, "undecodable", "damaged", topic)


def test_a_bag_with_a_garbled_length(tmp_path):
    path = write.lone_file(tmp_path, "mcap", frames=4)
    data = bytearray(path.read_bytes())
    data[9:17] = (2**60).to_bytes(8, "little")  # Of the header record, which follows the magic and its opcode.
    path.write_bytes(data)
    assert_rejected(path, "undecodable", "damaged")
