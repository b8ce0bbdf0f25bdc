from collections import Counter

import pytest

from shardwright.formats.errors import BadInput
from shardwright.transforms.inputs.drawn import Drawn
from shardwright.transforms.inputs.pools import divide_pool
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Reject, Source


def pools_of(files, **options):
    sources = [Source(name, name, "", 0, split=split) for name, split in files.items()]
    return divide_pool(Inventory(sources, "files"), WriteOptions(**options))


def load(spec):
    if spec in ("empty", "missing"):
        raise BadInput(spec, "Bad.")
    return spec


def loaded(names, count):
    def steps():
        yield (yield from Drawn(count, tuple((name, name) for name in names)).load(load))

    *rejects, files = steps()
    return rejects, files


def test_samples_follow_the_shares():
    pools = pools_of({f"{number}.obj": None for number in range(50)}, splits={"train": 0.8, "val": 0.2})
    assert Counter(split for _, split in pools.samples(100)) == {"train": 80, "val": 20}


def test_samples_follow_the_sizes_of_given_splits():
    pools = pools_of({"a": "train", "b": "train", "c": "train", "d": "test"})
    assert Counter(split for _, split in pools.samples(40)) == {"train": 30, "test": 10}


def test_excluded_files_are_in_no_pool():
    [pool] = pools_of({"a.obj": None, "b.stl": None}, exclude=["*.obj"]).by_split.values()
    assert [source.name for source in pool] == ["b.stl"]


def test_spares_are_not_read_without_need():
    assert loaded(["a", "b", "empty"], 2) == ([], ["a", "b"])


def test_a_bad_file_is_listed_once_and_good_ones_repeat():
    assert loaded(["empty", "a", "empty"], 2) == ([Reject("empty", "empty", "Bad.")], ["a", "a"])


@pytest.mark.parametrize(("names", "reason"), [(["empty"], "undecodable"), (["missing", "a"], "missing")])
def test_a_sample_fails_when_nothing_may_stand_in(names, reason):
    with pytest.raises(BadInput) as caught:
        loaded(names, 1)
    assert caught.value.reason == reason
