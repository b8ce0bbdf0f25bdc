"""Whole builds: their statistics, their splits, the training view and the report."""

import json

import numpy as np
import pytest

from shardwright.dataset import open_dataset, open_view, tf_dataset
from shardwright.dataset.check import check_paths
from shardwright.dataset.inspection import inspect_files
from shardwright.dataset.view.page import render_page
from shardwright.formats import UsageError
from shardwright.pipelines import build
from shardwright.schemas import Float, SchemaError
from shardwright.schemas.encoding.wire import Feature, parse
from shardwright.schemas.kinds.episodes import LAYOUT
from shardwright.transforms import step
from tests.support import robots
from tests.support.lines import files_of, manifest_of
from tests.support.media import number_of
from tests.support.robots import actions_of

LENGTHS = (6, 9, 5, 7, 4, 8)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("episodes")
    build("episodes", robots.v3(folder / "in", LENGTHS), folder / "out", splits="train=0.5,val=0.5", workers=1)
    return folder / "out"


def numbers_in(dataset, split):
    return [int(key[-6:]) for key in open_dataset(dataset, split).keys()]  # noqa: SIM118


def assert_describes(statistics, vectors):
    vectors = np.concatenate(vectors, dtype=float)
    low, high = np.percentile(vectors, [1, 99], axis=0)
    expected = {"mean": vectors.mean(0), "std": vectors.std(0), "min": vectors.min(0), "max": vectors.max(0)}
    for name, values in (expected | {"q01": low, "q99": high, "count": len(vectors)}).items():
        np.testing.assert_allclose(statistics[name], values, rtol=1e-9)


def test_episodes_of_one_file_are_split_apart_and_each_split_has_its_own_statistics(built):
    assert sorted(numbers_in(built, "train") + numbers_in(built, "val")) == list(range(6))
    for name, split in manifest_of(built)["splits"].items():
        assert set(split["statistics"]) == {"steps/action", "steps/observation/state", "steps/reward"}
        assert_describes(
            split["statistics"]["steps/action"], [actions_of(n, LENGTHS[n]) for n in numbers_in(built, name)]
        )
    assert check_paths(built).faults == []


@step(adds={"steps/speed": Float((None,))})
def halve_and_drop(episode):
    if episode["episode_metadata/episode_id"] != 1:
        return episode | {"steps/action": episode["steps/action"] / 2, "steps/speed": episode["steps/action"][:, 1]}
    return None


def test_statistics_follow_a_step_and_a_rebuild_and_are_a_fresh_builds(tmp_path):
    noise = list(
        np.random.default_rng(0).integers(0, 256, (30, 48, 64, 3), np.uint8)
    )  # A record that is deflated alone.
    robots.v2_episode(input := robots.v2(tmp_path / "in", (3, 4, 5)), 3, 30, frames=noise)
    options = {"apply": [halve_and_drop], "compression": "gzip", "shards": 2}
    build("episodes", input, tmp_path / "out", workers=1, **options)
    for path in list(input.rglob("episode_000000.*")):
        path.unlink()
    robots.v2_episode(robots.v2(input, total_episodes=4), 4, 6)
    summary = build("episodes", input, tmp_path / "out", workers=1, **options)
    assert (summary.built, summary.reused) == (1, 3)
    kept = [actions_of(2, 5), actions_of(3, 30), actions_of(4, 6)]
    statistics = manifest_of(tmp_path / "out")["splits"]["train"]["statistics"]
    assert_describes(statistics["steps/action"], [actions / 2 for actions in kept])
    assert_describes(statistics["steps/speed"], [actions[:, 1:2] for actions in kept])
    build("episodes", input, tmp_path / "fresh", workers=2, **options)
    assert files_of(tmp_path / "fresh") == files_of(tmp_path / "out")
    assert "features.json" not in files_of(tmp_path / "out")
    assert any("TFDS cannot load" in notice for notice in summary.notices)


def test_a_sample_has_the_observations_up_to_a_step_and_the_actions_from_it(built):
    number, count = (number := numbers_in(built, "val")[0]), LENGTHS[number]
    view = open_view(built, "val", window=3, chunk=4, per_episode="all", normalise=None)
    sample = view[0]
    for at in range(count):
        past, future = [max(0, at + each) for each in (-2, -1, 0)], [min(count - 1, at + each) for each in range(4)]
        frames = (sample["observation/top"][at] + 1) * 127.5
        assert [number_of(frame) for frame in frames] == [100 * number + each for each in past]
        assert sample["observation/state"][at, :, 0].tolist() == [100 * number + each for each in past]
        assert sample["action"][at].tolist() == actions_of(number, count)[future].tolist()
        assert sample["observation_mask"][at].tolist() == [at >= 2, at >= 1, True]
        assert sample["action_mask"][at].sum() == min(4, count - at)
    assert sample["language_instruction"] == [robots.TASKS[number % 2]] * count
    with pytest.raises(UsageError, match=r"no observation 'side'\. They have state, top"):
        open_view(built, observations=["side"])


@pytest.mark.parametrize("normalise", ["deviation", "percentiles", "range"])
def test_every_split_is_normalised_by_the_train_splits_figures(built, normalise):
    train = np.concatenate([actions_of(number, LENGTHS[number]) for number in numbers_in(built, "train")])
    number = numbers_in(built, "val")[0]
    action = actions_of(number, LENGTHS[number])[LENGTHS[number] // 2]
    low, high = np.percentile(train, [1, 99] if normalise == "percentiles" else [0, 100], axis=0)
    expected = (
        (action - train.mean(0)) / train.std(0) if normalise == "deviation" else 2 * (action - low) / (high - low) - 1
    )
    np.testing.assert_allclose(open_view(built, "val", normalise=normalise)[0]["action"][0], expected, atol=1e-4)


def test_tensorflow_gets_the_same_episodes_and_samples(built):
    for source in (open_dataset(built, "val"), open_view(built, "val"), open_view(built, "val", per_episode=2)):
        theirs = next(tf_dataset(source).as_numpy_iterator())
        for name, value in source[0].items():
            np.testing.assert_array_equal(
                theirs[name], np.char.encode(value) if isinstance(value, str | list) else value
            )


def test_the_report_plays_each_camera_beside_the_actions(built):
    page = render_page(built).decode()
    assert page.count('aria-label="top"') == page.count("Each component of the action") == 4
    assert f"{robots.TASKS[0]} · " in page


def test_check_finds_steps_that_tfds_would_not_read(built):
    (_, payload), *_ = open_dataset(built).read_stored(range(1))
    record = parse(payload)
    LAYOUT.check(record)
    record.context["steps/action"] = Feature("float", record.context["steps/action"].values[:-3])
    with pytest.raises(SchemaError, match="equally many values for each of"):
        LAYOUT.check(record)


def test_features_are_declared_as_in_real_rlds_and_that_is_checked_and_played(built, samples):
    def steps_of(folder):
        top = json.loads((folder / "features.json").read_text())["featuresDict"]["features"]["steps"]
        return top["pythonClassName"], top["sequence"]["feature"]["featuresDict"]["features"]

    real = samples / "robot/rlds/bridge_dataset/1.0.0"
    (own_class, own), (real_class, theirs) = steps_of(built), steps_of(real)
    assert own_class == real_class
    for name in theirs.keys() - {"language_embedding"}:
        assert own[name]["pythonClassName"] == theirs[name]["pythonClassName"]
    assert check_paths(real).faults == []
    fields = inspect_files(real).schema.fields
    assert (fields["steps/action"].shape, fields["steps/observation/image_0"].shape) == ((None, 7), (None, 64, 64, 3))
    assert 'aria-label="image_0"' in render_page(real).decode()
