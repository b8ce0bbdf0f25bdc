import itertools

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.formats import UsageError
from shardwright.transforms.engine.cutting import Extent, cut, name_shards
from shardwright.transforms.options import WriteOptions

LENGTHS = st.lists(st.integers(1, 100), min_size=1, max_size=60)


def shards_of(lengths, table_rows=1000, **options):
    tables = [pa.table({"length": lengths[at : at + table_rows]}) for at in range(0, len(lengths), table_rows)]
    slices = cut(tables, Extent(len(lengths), sum(lengths), max(lengths)), WriteOptions(**options))
    return [
        [length for _, rows in own for length in rows["length"].to_pylist()]
        for _, own in itertools.groupby(slices, key=lambda pair: pair[0])
    ]


@given(LENGTHS, st.integers(1, 400), st.integers(1, 9))
def test_only_a_single_record_exceeds_the_size_however_the_rows_arrive(lengths, size, table_rows):
    shards = shards_of(lengths, table_rows, shard_size=size)
    assert list(itertools.chain(*shards)) == lengths
    assert all(len(shard) == 1 or 0 < sum(shard) <= size for shard in shards)
    assert shards == shards_of(lengths, shard_size=size)


@given(LENGTHS, st.integers(1, 80), st.integers(1, 9))
def test_a_count_of_shards_is_met_evenly_and_never_exceeds_the_records(lengths, count, table_rows):
    sizes = [len(shard) for shard in shards_of(lengths, table_rows, shards=count)]
    assert (len(sizes), sum(sizes)) == (min(count, len(lengths)), len(lengths))
    assert max(sizes) - min(sizes) <= 1


def test_records_per_shard():
    assert [len(shard) for shard in shards_of([9] * 10, 3, shard_records=4)] == [4, 4, 2]


def test_a_little_over_the_size_gives_two_halves():
    assert [len(shard) for shard in shards_of([1] * 300, shard_size=256)] == [151, 149]


@pytest.mark.parametrize(("template", "cure"), [("{split}.tfrecords", "{index}"), ("part-{index}", "{split}")])
def test_two_shards_never_share_a_name(template, cure):
    with pytest.raises(UsageError, match=f"Add {cure}"):
        name_shards(template, {"train": 2, "val": 1})
