"""Real logs, against other sensors of the same drive and against plain interpolation."""

import shutil

import av
import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp

from shardwright.formats.poses.conventions import Conventions
from shardwright.formats.poses.layouts import read_table
from shardwright.formats.poses.trajectory import pair_by_time
from shardwright.transforms.kinds.egomotion.discovery import find_recordings
from shardwright.transforms.kinds.egomotion.layouts import TUM
from shardwright.transforms.kinds.egomotion.options import EgomotionSettings
from shardwright.transforms.kinds.egomotion.recipe import EgomotionRecipe, relative_motion
from shardwright.transforms.recipe import Record


@pytest.fixture(scope="module")
def segment(samples):
    return samples / "poses" / "comma2k19" / "segment"


@pytest.fixture(scope="module")
def drive(segment, tmp_path_factory):
    """Each feature of the segment's records, stacked."""
    folder = tmp_path_factory.mktemp("segment")
    (folder / "global_pose").mkdir()
    for path in (segment / "global_pose").iterdir():
        shutil.copyfile(path, folder / "global_pose" / path.name)
    video = folder / "video.hevc"
    with av.open(str(video), "w") as container:
        stream = container.add_stream("libx265", 20, {"preset": "ultrafast", "x265-params": "log-level=none"})
        stream.width = stream.height = 64
        for shade in range(20):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((64, 64, 3), 10 * shade, np.uint8))))
        container.mux(stream.encode())
    video.write_bytes(video.read_bytes() * 60)
    (source,) = find_recordings(str(folder), Conventions(), lambda _: False).sources
    made = EgomotionRecipe(EgomotionSettings(size="16x16")).records(source, None)
    records = [each.values for each in made if isinstance(each, Record)]
    names = ("plus_one_position", "plus_one_orientation", "speed", "stamps_ns")
    return {name: np.array([record[name] for record in records]) for name in names}


def sensor(segment, name):
    return (np.load(segment / "processed_log" / name / part) for part in ("t", "value"))


def test_the_first_window_has_the_known_values(drive):
    assert len(drive["speed"]) == 1197
    assert drive["plus_one_position"][0] == pytest.approx([0.397274, 0.004280, -0.024078], abs=1e-6)
    assert drive["plus_one_orientation"][0] == pytest.approx([-0.000648, 0.000435, 0.000155], abs=1e-6)
    assert drive["speed"][0] == pytest.approx(7.941968, abs=1e-6)


def test_turns_agree_with_the_gyro(drive, segment):
    times, rates = sensor(segment, "IMU/gyro")
    spans = drive["stamps_ns"][:, :2] / 1e9
    moments = np.linspace(*spans.T, 20)
    turns = drive["plus_one_orientation"] / np.diff(spans)
    for axis, least in enumerate((0.97, 0.97, 0.9)):
        measured = np.interp(moments, times, rates[:, axis]).mean(axis=0)
        assert np.corrcoef(turns[:, axis], measured)[0, 1] > least
        assert np.polyfit(measured, turns[:, axis], 1)[0] == pytest.approx(1, abs=0.15)


def test_speed_and_forward_motion_agree_with_the_wheels(drive, segment):
    times, speeds = sensor(segment, "CAN/speed")
    spans = drive["stamps_ns"][:, :2] / 1e9
    wheels = np.interp(spans[:, 0], times, speeds.ravel())
    for ours in (drive["speed"], drive["plus_one_position"][:, 0] / np.diff(spans)[:, 0]):
        assert np.corrcoef(ours, wheels)[0, 1] > 0.999
        assert np.median(ours / wheels) == pytest.approx(1, abs=0.02)


def paired(path):
    """With frames at 30 a second."""
    log = read_table(str(path), Conventions())
    frames_ns = np.arange(log.stamps_ns[0] + 1_000_000, log.stamps_ns[-1], 33_333_333)
    return pair_by_time(frames_ns, log.in_frd(TUM.axes), 0, None)


@pytest.mark.parametrize("name", ["freiburg1_xyz-groundtruth.txt", "fr2_desk_groundtruth.txt"])
def test_tum_targets_match_plain_interpolation(samples, name):
    path = samples / "poses" / "tum" / name
    posed, rows = paired(path), np.loadtxt(path)
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
    times = posed.poses.stamps_ns / 1e9
    turns = Slerp(rows[:, 0], Rotation.from_quat(rows[:, 4:]))(times).as_matrix()
    places = np.column_stack([np.interp(times, rows[:, 0], column) for column in rows[:, 1:4].T])
    start = np.flatnonzero((posed.stretches[:-1] >= 0) & (np.diff(posed.stretches) == 0))
    assert len(start) > 0.6 * len(times)
    moves, angles = relative_motion(posed.poses, start, start + 1)
    forward_right_down = [2, 0, 1]
    expected = np.einsum("nji,nj->ni", turns[start], places[start + 1] - places[start])
    assert np.allclose(moves, expected[:, forward_right_down], atol=1e-5)
    relative = (turns[start].transpose(0, 2, 1) @ turns[start + 1])[:, forward_right_down][:, :, forward_right_down]
    assert np.allclose(Rotation.from_euler("ZYX", angles[:, ::-1]).as_matrix(), relative, atol=1e-5)


def test_the_gap_the_repeated_stamp_and_the_sign_flips_do_no_harm(samples):
    path = samples / "poses" / "tum" / "fr2_desk_groundtruth.txt"
    posed, rows = paired(path), np.loadtxt(path)
    times, steps = posed.poses.stamps_ns / 1e9, np.diff(rows[:, 0])
    gap = steps.argmax()
    in_gap = (rows[gap, 0] < times) & (times < rows[gap + 1, 0])
    assert in_gap.sum() > 11 * 30
    assert (posed.stretches[in_gap] == -1).all()

    (repeated,) = rows[:-1][steps == 0, 0]
    after = times.searchsorted(repeated)
    assert posed.stretches[after - 1] == posed.stretches[after] >= 0

    flips = rows[1:][(rows[1:, 4:] * rows[:-1, 4:]).sum(axis=1) < -0.99, 0]
    assert len(flips)
    after = times.searchsorted(flips)
    after = after[(posed.stretches[after] >= 0) & (posed.stretches[after] == posed.stretches[after - 1])]
    assert 0 < abs(relative_motion(posed.poses, after - 1, after)[1]).max() < 0.05
