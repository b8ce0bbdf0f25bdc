"""Every format gives the same steps: the right frame beside the right row, in the right colours."""

import json

import av
import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest

from shardwright.formats import DataError, UsageError
from shardwright.formats.video import reader
from tests.support import robots
from tests.support.robots import TASKS, actions_of, frames_of, marks
from tests.support.stamps import assert_stamps_name_what_is_read
from tests.transforms.kinds.episodes.making import make, prepare, shown

LENGTHS = (6, 9, 5)


def in_parquet(folder):
    for number, steps in enumerate(LENGTHS):
        images = [{"bytes": robots.image_file(frame), "path": None} for frame in frames_of(number, steps)]
        robots.v2_episode(robots.v2(folder), number, steps, {robots.TOP: images}, frames=[])


def in_aloha(**options):
    return lambda folder: [robots.aloha(folder / f"episode_{n}.hdf5", n, LENGTHS[n], **options) for n in range(3)]


FORMATS = {
    "v2": lambda folder: robots.v2(folder, LENGTHS),
    "v2 with images": in_parquet,
    "v3": lambda folder: robots.v3(folder, LENGTHS, gop=4),
    "aloha": in_aloha(),
    "aloha in chunks": in_aloha(chunks=(4, 16, 16, 1), compression="gzip"),
    "aloha with JPEGs": in_aloha(compress=True),
    "robomimic": lambda folder: robots.robomimic(folder / "lift.hdf5", LENGTHS),
}


@pytest.mark.parametrize("format", FORMATS)
def test_each_step_has_its_own_frame_and_vectors(tmp_path, format):
    FORMATS[format](tmp_path)
    made = make(tmp_path, instruction="wave")
    assert made.rejects == {}
    for (number, steps), (name, record) in zip(enumerate(LENGTHS), made.records.items(), strict=True):
        assert shown(record) == marks(number, steps).tolist()
        assert np.median(abs(record["top"].astype(int) - frames_of(number, steps)), axis=(0, 1, 2)).max() <= 3
        assert record["action"].tolist() == actions_of(number, steps).tolist()
        assert record["state"].tolist() == [[mark, 2 * mark] for mark in marks(number, steps)]
        assert record["language_instruction"] == [TASKS[number % 2] if format[0] == "v" else "wave"] * steps
        assert record["is_first"].nonzero()[0].tolist() == [0]
        assert record["is_last"].nonzero()[0].tolist() == record["is_terminal"].nonzero()[0].tolist() == [steps - 1]
        assert record["timestamp"][1] == pytest.approx({"v": 0.1, "a": 0.02, "r": 0.05}[format[0]])
        assert (record["file_path"], record["episode_id"]) == (name, number)
    recipe, found = prepare(tmp_path)
    for source in found.sources:
        assert_stamps_name_what_is_read(recipe, source, tmp_path)


@pytest.mark.parametrize("format", ["v3", "aloha with JPEGs"])
def test_size_fps_and_swapped_colours(tmp_path, format):
    FORMATS[format](tmp_path)
    record = list(make(tmp_path, size="32x24", fps=5 if format == "v3" else 25, swap_red_blue=True).records.values())[1]
    assert record["top"].shape == (5, 24, 32, 3)
    assert shown(record) == record["action"][:, 0].tolist() == [100, 102, 104, 106, 108]
    np.testing.assert_allclose(record["top"][0, 2, 2], frames_of(1, 1)[0][0, 0, ::-1], atol=5)


def test_an_episode_in_the_middle_of_an_av1_file_is_reached_by_seeking(tmp_path, monkeypatch):
    robots.v3(tmp_path, (30, 6), codec="libsvtav1", gop=2)
    starts, decode_from = [], reader.decode_from
    monkeypatch.setattr(reader, "decode_from", lambda *given: starts.append(decode_from(*given)) or starts[-1])
    assert shown(make(tmp_path, size=64).records["episode_000001"]) == marks(1, 6).tolist()
    assert [start is not None for start in starts] == [True]


def test_a_large_video_without_a_tag_has_the_colours_that_ffmpeg_gave_it(tmp_path):
    colour = (30, 200, 60)  # By BT.709, which players assume at this size, its green would be 27 less.
    robots.v2_episode(robots.v2(tmp_path), 0, 1, frames=[np.full((720, 1280, 3), colour, np.uint8)], size=(1280, 720))
    with av.open(next(tmp_path.rglob("*.mp4"))) as video:
        assert next(video.decode()).colorspace == 2
    np.testing.assert_allclose(make(tmp_path, size=8).records["episode_000000"]["top"][0, 4, 4], colour, atol=3)


def test_the_real_lerobot_datasets(samples):
    made = make(samples / "robot/lerobot_v2", size=64, fps=5)
    (record,) = made.records.values()
    rows = pq.read_table(samples / "robot/lerobot_v2/data/chunk-000/episode_000000.parquet").to_pydict()
    np.testing.assert_allclose(record["action"], rows["action"][::4], rtol=1e-6)
    assert (record["reward"].sum(), record["is_terminal"][-1]) == (sum(rows["next.reward"]), True)
    assert record["language_instruction"][0] == "pick the pear from the counter and place it in the plate"
    with av.open(next((samples / "robot/lerobot_v2").rglob("*.mp4"))) as video:
        frames = np.array([each.to_ndarray(width=64, height=64, format="rgb24") for each in video.decode()], int)
    assert [abs(frames - record["ego_view"][step]).mean(axis=(1, 2, 3)).argmin() for step in (20, 50)] == [80, 200]
    assert "counts 5 episodes" in made.notices
    assert "observation.images.egoview of meta/info.json has no videos" in made.notices

    made = make(samples / "robot/lerobot_v3")
    assert [len(record["action"]) for record in made.records.values()] == [161, 118, 141]
    assert made.records["episode_000000"]["action"][0].tolist() == [233, 71]
    assert (made.rejects, set(made.splits.values())) == ({}, {None})


def test_robomimics_splits_state_and_outcomes(tmp_path):
    made = make(robots.robomimic(tmp_path / "lift.hdf5", [4] * 11, valid=[2, 10]))
    assert list(made.splits) == [f"lift.hdf5/demo_{number}" for number in range(11)]
    assert [name[-2:] for name, split in made.splits.items() if split == "val"] == ["_2", "10"]
    assert "The state is robot0_eef_pos + robot0_gripper_qpos" in made.notices
    record = make(tmp_path, state="object,robot0_eef_pos", omit="top", fps=5).records["lift.hdf5/demo_1"]
    assert (record["state"].tolist(), record["reward"].tolist(), "top" in record) == ([[-100, 100]], [2], False)
    with pytest.raises(UsageError, match=r"--omit tip: .* only action, done, object, "):
        make(tmp_path, omit="tip")
    with pytest.raises(DataError, match=r"no vector qpos\. With --state, choose among: action, done, object"):
        make(tmp_path, state="qpos")


def test_what_libero_and_robocasa_say_in_their_attributes(tmp_path):
    with h5py.File(robots.robomimic(tmp_path / "task.hdf5", [3, 3]), "a") as file:
        file["data"].attrs["problem_info"] = json.dumps({"language_instruction": "open the drawer"})
        file["data/demo_1"].attrs["language_instruction"] = np.bytes_(b"shut it")
        del file["data"].attrs["env_args"]
    records = list(make(tmp_path, instruction="unused").records.values())
    assert [record["language_instruction"][0] for record in records] == ["open the drawer", "shut it"]
    assert "timestamp" not in records[0]
    with pytest.raises(DataError, match="Give --source-fps"):
        make(tmp_path, fps=5)
    assert shown(make(tmp_path, fps=5, source_fps=10).records["task.hdf5/demo_0"]) == [0, 2]


def test_other_columns_keep_their_values(tmp_path):
    depths = np.arange(3 * 8 * 9, dtype=np.uint16).reshape(3, 8, 9) * 300
    columns = {
        "observation.images.depth": [{"bytes": robots.image_file(depth), "path": "x.png"} for depth in depths],
        "observation.clock": 1.7e9 + np.arange(3) / 1000,
        "observation.force.left": [[[1.5, 2]], [[3, 4]], [[5, 6]]],
        "next.success": [False, False, True],
        "next.done": [False] * 3,
        "note": ["a", "b", "ç"],
        "task_index": [0, 0, 1],
    }
    robots.v2_episode(robots.v2(tmp_path), 0, 3, columns)
    (record,) = make(tmp_path).records.values()
    assert (record["depth"][..., 0] == depths).all()
    assert record["clock"].tolist() == columns["observation.clock"].tolist()
    assert record["force_left"].tolist() == columns["observation.force.left"]
    assert (record["success"].tolist(), record["note"]) == (columns["next.success"], columns["note"])
    assert record["language_instruction"] == [TASKS[0], TASKS[0], TASKS[1]]
    assert not record["is_terminal"].any()


def test_splits_come_from_folders_and_from_the_metadata(tmp_path):
    robots.v2(tmp_path / "a", (2, 2, 2), splits={"train": "0:100", "validation": "1:2"})
    robots.v2(tmp_path / "test/b", (2,), splits={"train": "0:1"})
    for name in ("can_train.hdf5", "can_valid.hdf5"):
        robots.robomimic(tmp_path / name, [1])
    assert list(make(tmp_path).splits.values()) == ["train", "val", "train", "test", "train", "val"]
