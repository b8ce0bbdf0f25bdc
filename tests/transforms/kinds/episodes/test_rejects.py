"""Frames and rows that disagree, and files that are damaged, missing or unlike the rest."""

import shutil

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright.formats import DataError, UsageError
from shardwright.schemas import SchemaError
from tests.support import robots
from tests.support.fuzzing import fuzz
from tests.support.media import numbered_frame
from tests.support.robots import frames_of, marks
from tests.transforms.kinds.episodes.making import make, shown

SECONDS = np.arange(8) / 10


def beside_a_sound_one(folder, changes=None, **video):
    robots.v2_episode(robots.v2(folder, [3]), 1, 8, changes, **video)
    return folder


@pytest.mark.parametrize(
    ("changes", "video", "frames"),
    [
        ({"timestamp": SECONDS + 0.1}, {}, range(8)),
        ({"timestamp": SECONDS + 1.7e9}, {}, range(8)),
        ({"timestamp": SECONDS + np.resize([0, 0.02, -0.02], 8)}, {}, range(8)),
        ({"timestamp": None}, {}, range(8)),
        ({}, {"frames": frames_of(1, 24), "fps": 30}, range(0, 24, 3)),
        (
            {"timestamp": np.array([2, 3, 4, 5, 8, 9, 10, 11]) / 10},
            {"frames": frames_of(1, 12)},
            [2, 3, 4, 5, 8, 9, 10, 11],
        ),
    ],
    ids=["late clock", "Unix time", "jitter", "no times", "faster camera", "rows cut out"],
)
def test_rows_find_their_frames_by_time(tmp_path, changes, video, frames):
    made = make(beside_a_sound_one(tmp_path, changes, **video))
    assert shown(made.records["episode_000001"]) == [100 + frame for frame in frames]


@pytest.mark.parametrize(
    ("changes", "video", "fault"),
    [
        (
            {},
            {"frames": frames_of(1, 5)},
            "out_of_step: top: Row 7, at 0.700 s, is 0.3 s from the nearest frame, "
            "and --tolerance is 0.025 s. There are 8 rows and 5 frames.",
        ),
        ({}, {"frames": frames_of(1, 10)}, "out_of_step: top: The video runs 0.2 s longer than the rows"),
        ({}, {"fps": 20}, "out_of_step: top: Row 7, at 0.700 s, is 0.35 s from"),
        ({"timestamp": SECONDS + np.eye(8)[3] * 0.04}, {}, "out_of_step: top: Row 3, at 0.340 s, is 0.04 s from"),
        (
            {"timestamp": SECONDS[[0, 1, 2, 4, 3, 5, 6, 7]]},
            {},
            "invalid: The timestamp goes from 0.400 s to 0.300 s in row 4",
        ),
        ({}, {"frames": []}, "missing: top: There is no video"),
        (
            {},
            {"frames": [numbered_frame(0, (32, 32))] * 8, "size": (32, 32)},
            "mixed_sizes: top: Its pictures are 32x32, and the first episodes' 64x48",
        ),
        (
            {"action": [[1.0] * 4] * 8},
            {},
            "other_fields: Its action is float32 of shape [4], and in the first episodes float32 of shape [3]",
        ),
        ({"action": [[1.0] * 3] * 7 + [[1.0]]}, {}, "invalid: action: Its lists have from 1 to 3 values"),
        ({"action": [[1.0] * 3] * 7 + [None]}, {}, "invalid: action: Some of its values are missing"),
        ({"observation.force": SECONDS}, {}, "other_fields: It has force, which the first episodes lack"),
        ({"task_index": [7] * 8}, {}, "missing: language_instruction: The list of tasks in meta/ has no task_index 7"),
    ],
)
def test_a_reject_says_what_is_wrong_and_by_how_much(tmp_path, changes, video, fault):
    made = make(beside_a_sound_one(tmp_path, changes, **video))
    assert list(made.records) == ["episode_000000"]
    assert made.rejects["episode_000001"].startswith(fault)


def test_a_wider_tolerance_takes_the_nearest_frame(tmp_path):
    made = make(beside_a_sound_one(tmp_path, frames=frames_of(1, 7)), tolerance=0.11)
    assert shown(made.records["episode_000001"]) == [*marks(1, 7), 106]


def test_fps_invents_no_steps(tmp_path):
    with pytest.raises(DataError, match="It has 10 steps a second, which --fps 15 cannot add to"):
        make(robots.v2(tmp_path, [4]), fps=15)


def test_an_odd_first_episode_does_not_decide_the_schema(tmp_path):
    robots.v2_episode(robots.v2(tmp_path, [2, 2, 2]), 0, 2, {"observation.state": None})
    assert list(make(tmp_path).rejects) == ["episode_000000"]


def test_files_count_and_not_what_the_metadata_says_of_them(tmp_path):
    wrong = {"dtype": "video", "shape": [3, 9, 9]}
    robots.v2(tmp_path, [2, 3, 4], fps=99, total_episodes=1, features={"observation.images.side": wrong})
    (tmp_path / "data/chunk-000/episode_000001.parquet").unlink()
    (tmp_path / "data/chunk-000/episode_000002.parquet").write_bytes(b"PAR1")
    made = make(tmp_path)
    assert made.records["episode_000000"]["top"].shape == (2, 48, 64, 3)
    assert [fault.partition(":")[0] for _, fault in sorted(made.rejects.items())] == ["missing", "undecodable"]
    assert "observation.images.side of meta/info.json has no videos" in made.notices
    shutil.rmtree(tmp_path / "meta")
    assert make(tmp_path).records["episode_000000"]["language_instruction"] == ["", ""]


def test_in_a_shared_video_no_episode_gets_its_neighbours_frames(tmp_path):
    path = robots.v3(tmp_path, (5, 5, 5, 5), per_video=4) / "meta/episodes/chunk-000/file-000.parquet"
    listed = pq.read_table(path).to_pylist()
    listed[1][f"videos/{robots.TOP}/to_timestamp"] = 0.8
    listed[2] |= {f"videos/{robots.TOP}/from_timestamp": 7.0, f"videos/{robots.TOP}/to_timestamp": 7.5}
    robots.write_table(path, pa.Table.from_pylist(listed[:3]))
    made = make(tmp_path)
    assert list(made.records) == ["episode_000000"]
    assert "There are 5 rows and 3 frames" in made.rejects["episode_000001"]
    assert "is 2.000 s long, and has no frame from 7.000 s to 7.500 s" in made.rejects["episode_000002"]
    assert made.rejects["episode_000003"].startswith("missing")


def test_a_leftover_file_of_rows_gives_no_episode_twice_and_a_damaged_one_rejects_each_of_its_own(tmp_path):
    data = robots.v3(tmp_path, (3, 3)) / "data/chunk-000"
    robots.write_table(data / "file-001.parquet", robots.rows_of(1, 9))
    made = make(tmp_path)
    assert ([len(each["action"]) for each in made.records.values()], list(made.rejects)) == (
        [3, 3],
        ["data/chunk-000/file-001.parquet"],
    )
    (data / "file-001.parquet").unlink()
    (data / "file-000.parquet").write_bytes(b"cut")
    assert list(make(tmp_path).rejects) == ["episode_000000", "episode_000001"]


def test_faulty_hdf5_files(tmp_path):
    paths = [robots.aloha(tmp_path / f"episode_{number}.hdf5", number, 4) for number in range(5)]
    paths[1].write_bytes(paths[1].read_bytes()[:-999])
    robots.aloha(paths[2], 2, 4, frames=frames_of(2, 3))
    with h5py.File(paths[3], "w") as file:
        file["weights"] = [1]
    with h5py.File(paths[4], "a") as file:
        file.create_dataset("base_action", (4,), "u1", external=[(paths[0], 0, 4)])
    made = make(tmp_path)
    assert list(made.records) == ["episode_0.hdf5"]
    faults = [made.rejects[path.name] for path in paths[1:]]
    assert [fault.partition(":")[0] for fault in faults] == ["truncated", "out_of_step", "unknown_layout", "invalid"]
    assert "top has 3 rows, and action has 4" in faults[1]


@pytest.mark.parametrize(
    "name",
    [
        "meta/info.json",
        "meta/tasks.parquet",
        "meta/episodes/chunk-000/file-000.parquet",
        "data/chunk-000/file-000.parquet",
        "meta/tasks.jsonl",
        "a.hdf5",
    ],
)
def test_a_damaged_file_gives_a_result_or_an_error_of_ours(tmp_path, name):
    path = tmp_path / name
    if name.endswith(".hdf5"):
        robots.aloha(path, 0, 2, frames=np.zeros((2, 8, 8, 3), np.uint8))
    else:
        (robots.v2 if name.endswith(".jsonl") else robots.v3)(tmp_path, [2])

    def read(data):
        path.write_bytes(data)
        make(tmp_path, size=8)

    fuzz(read, [path.read_bytes()], (DataError, UsageError, SchemaError), cases=15)
