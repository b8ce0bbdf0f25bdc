"""TensorFlow Datasets loads built episodes as they are."""

from pathlib import Path

import h5py
import numpy as np
import pytest

from shardwright.pipelines import build
from shardwright.schemas import Float, Text
from shardwright.transforms import step
from tests.services.readers import run_reader
from tests.support import robots
from tests.support.media import number_of
from tests.support.robots import actions_of, marks

LENGTHS = (6, 9, 5, 7)
DEPTHS = np.arange(4 * 6, dtype=np.uint16).reshape(4, 6) * 2000


@step(adds={"steps/observation/ahead": Float((None, 3)), "episode_metadata/robot": Text()})
def add_fields(episode):
    return episode | {"steps/observation/ahead": episode["steps/action"] + 1, "episode_metadata/robot": "panda"}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rlds")
    build("episodes", robots.v3(folder / "v3", LENGTHS), folder / "tfds/kitchen/1.0.0", shards=2, workers=1)
    with h5py.File(lift := robots.robomimic(folder / "lift.hdf5", LENGTHS, valid=[2]), "a") as file:
        for demo, steps in zip(file["data"].values(), LENGTHS, strict=True):
            demo["obs/depth"], demo["obs/clock"] = [DEPTHS] * steps, 1.7e9 + np.arange(steps) / 20
    build("episodes", lift, folder / "tfds/lift/1.0.0", instruction="lift", apply=[add_fields], workers=1)
    return run_reader("loaders", Path(__file__).with_name("scripts") / "read_rlds.py", folder / "tfds")


@pytest.mark.parametrize(
    ("name", "splits"), [("kitchen", {"train": [0, 1, 2, 3]}), ("lift", {"train": [0, 1, 3], "val": [2]})]
)
def test_every_step_arrives(loaded, name, splits):
    found = loaded[name]
    assert found["train_by_folder"] == found["splits"]["train"]
    assert {split: sorted(each["episode_id"] for each in own) for split, own in found["splits"].items()} == splits
    assert found["undecoded"] == [[len(each["steps"]), 3] for each in found["splits"]["train"][:2]]
    for episode in (each for own in found["splits"].values() for each in own):
        steps, number = episode["steps"], episode["episode_id"]
        count = LENGTHS[number]
        assert [number_of(each["observation"]["top"]) for each in steps] == marks(number, count).tolist()
        assert [each["observation"]["state"][0] for each in steps] == marks(number, count).tolist()
        assert [each["action"] for each in steps] == actions_of(number, count).tolist()
        assert {each["language_instruction"] for each in steps} == {
            "lift" if name == "lift" else robots.TASKS[number % 2]
        }
        flags = [(each["is_first"], each["is_last"], each["is_terminal"]) for each in steps]
        assert flags == [(True, False, False), *[(False, False, False)] * (count - 2), (False, True, True)]


def test_raw_arrays_and_a_steps_fields_arrive(loaded):
    (episode,) = loaded["lift"]["splits"]["val"]
    observation = episode["steps"][1]["observation"]
    assert (observation["depth"], observation["clock"]) == (DEPTHS.tolist(), 1.7e9 + 1 / 20)
    assert (observation["ahead"], episode["robot"]) == ((actions_of(2, 2)[1] + 1).tolist(), "panda")
