from collections import Counter

import pytest

from shardwright.formats import DataError, UsageError
from shardwright.transforms import Inventory, Source
from shardwright.transforms.inputs.selection import natural_order, select
from shardwright.transforms.inputs.splits import Member, Splitter, require_filled
from shardwright.transforms.options import WriteOptions
from tests.transforms.kinds.clips.trees import find, touch, write

SHARES = "train=0.8,val=0.1,test=0.1"


def assign(names, own=(), **options):
    members = [Member(name, dict(own).get(name)) for name in names]
    splitter = Splitter(WriteOptions(**options), members, members)
    splits = {member.name: splitter.of_source(member) for member in members}
    require_filled(splitter.required, splits.values(), "it has no source")
    return splits


def videos(count):
    return [f"Diving/v_g{number // 4}_c{number % 4}.avi" for number in range(count)]


def test_shares_are_met_and_added_sources_move_nothing():
    few, many = assign(videos(200), splits=SHARES), assign(videos(10_000), splits=SHARES)
    assert few.items() <= many.items()
    assert Counter(many.values()) == pytest.approx({"train": 8000, "val": 1000, "test": 1000}, abs=130)


def test_the_seed_matters_and_the_order_of_the_shares_does_not():
    usual = assign(videos(200), splits=SHARES)
    assert assign(videos(200), splits={"test": 0.1, "val": 0.1, "train": 0.8}) == usual
    assert assign(videos(200), splits=SHARES, seed=1) != usual


@pytest.mark.parametrize("pattern", [r"_(g\d+)_c\d", r"g\d+"])
def test_a_group_stays_together(pattern):
    splits = list(assign(videos(400), splits=SHARES, group_by=pattern).values())
    assert all(len(set(splits[at : at + 4])) == 1 for at in range(0, 400, 4))


def test_a_source_outside_every_group_is_an_error():
    with pytest.raises(UsageError, match="does not match the source other"):
        assign(["v_g1.avi", "other.avi"], group_by=r"g\d")


def test_a_group_in_two_of_the_inputs_splits_is_an_error():
    with pytest.raises(UsageError, match="would leak"):
        assign(videos(2), {videos(2)[0]: "train", videos(2)[1]: "test"}, group_by=r"g\d+")


def test_only_the_inputs_train_split_is_divided():
    own = {name: "test" if number < 50 else "train" for number, name in enumerate(videos(100))}
    splits = list(assign(videos(100), own, splits="train=0.5,val=0.5").values())
    assert (set(splits[:50]), set(splits[50:])) == ({"test"}, {"train", "val"})


def test_an_empty_split_names_the_way_out():
    with pytest.raises(DataError, match=r"would be empty.*--split-file"):
        assign(videos(2), splits=SHARES)


def test_a_split_file_takes_a_sources_group_along(tmp_path):
    (tmp_path / "splits.csv").write_text("source,split\nv_g1_c0,val\n")
    splits = assign(videos(8), split_file=tmp_path / "splits.csv", group_by=r"g\d+")
    assert list(splits.values()) == ["train"] * 4 + ["val"] * 4


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["a/v9.avi", "a/v10.mp4", "b [1]/v1.mp4"]),
        ({"limit": 2}, ["a/v9.avi", "a/v10.mp4"]),
        ({"include": "*.mp4"}, ["a/v10.mp4", "b [1]/v1.mp4"]),
        ({"include": ["a/"], "exclude": "v9.avi"}, ["a/v10.mp4"]),
        ({"include": "b [1]"}, ["b [1]/v1.mp4"]),
    ],
)
def test_selection(options, expected):
    found = Inventory([Source(name, None, "", 1) for name in ("b [1]/v1.mp4", "a/v10.mp4", "a/v9.avi")], "videos")
    assert [
        source.name for source in sorted(select(found, WriteOptions(**options)).sources, key=natural_order)
    ] == expected


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("loose,test\n", ["Sources in no split count as train (1): stray.mp4"]),
        ("loose,test\nstray,val\n", []),
    ],
)
def test_only_sources_that_nothing_places_are_said_to_count_as_train(tmp_path, listed, expected):
    found = find(touch(tmp_path / "in", "train/a.mp4", "val/b.mp4", "loose.mp4", "stray.mp4"))
    members = [Member(source.name, source.split) for source in found.sources]
    splitter = Splitter(WriteOptions(split_file=write(tmp_path / "splits.csv", listed)), members, found.sources)
    assert [notice for notice in (*found.notices, *splitter.notices) if "as train" in notice] == expected
