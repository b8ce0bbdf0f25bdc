"""Borders and merging, against a plain sort and a plain loop. Records are dealt into real parts at random."""

import itertools
import math
import tempfile

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.formats import UsageError
from shardwright.transforms.engine import commit, write_shards
from shardwright.transforms.engine.parts import read_footer
from shardwright.transforms.engine.plan_shards import PlaceLists, ShardPlan, SplitOrder, record_blocks
from shardwright.transforms.engine.state.stored import Held
from shardwright.transforms.options import WriteOptions, name_shards

SEGMENT = 65536
# Few places, so that many records share one, and among them the least and the greatest.
PLACES = st.sampled_from([0, 2**64 - 1, *(n * 2**59 + n for n in range(1, 30))])
RECORDS = st.lists(st.tuples(PLACES, st.integers(1, 100), st.integers(0, 3)), min_size=1, max_size=60)


def write_part(path, records):
    with tempfile.TemporaryFile() as scratch:
        scratch.write(bytes(sum(length for _, length in records)))
        scratch.flush()
        rows = [
            {"key": f"k{place}", "length": length, "size": length, "crc": 0, "checksum": 0} for place, length in records
        ]
        table = pa.Table.from_pylist(rows, commit.SPOOLED)
        places = pa.array([place for place, _ in records], pa.uint64())
        for name, column in (("place", places), ("source_id", places), ("split", pa.repeat("train", len(rows)))):
            table = table.append_column(name, column)
        commit.commit_part(path, table, scratch.fileno())
    return read_footer(path)


def shards_of(records, **options):
    """Takes each record's place, length and part. Gives the key, place and length of each shard's records."""
    with (
        tempfile.TemporaryDirectory() as folder,
        tempfile.TemporaryFile() as scratch,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setattr(commit, "_LEAST_BLOCK_BYTES", 150)
        patch.setattr(write_shards, "MERGE_BYTES", 2000)
        parts = sorted({part for *_, part in records})
        footers = [write_part(f"{folder}/{n}", [each[:2] for each in records if each[2] == n]) for n in parts]
        order = SplitOrder(record_blocks(footers), PlaceLists(footers, scratch))
        shards = []
        for start, stop in itertools.pairwise(order.borders(WriteOptions(**options))):
            blocks = order.blocks_between(start, stop)
            blocks = blocks.append_column("path", [[footers[part].path for part in blocks["part"].to_pylist()]])
            plan = ShardPlan("", "train", 0, start, stop.records - start.records, Held(blocks), "", None)
            rows = pa.concat_tables(write_shards.own_records(plan)).to_pylist()
            shards.append([(row["key"], row["place"], len(row["data"])) for row in rows])
    return shards


def in_order(records):
    ordered = sorted(record[:2] for record in records)
    return [
        (f"k{place}~repeat{repeat}" if repeat > 1 else f"k{place}", place, length)
        for place, same in itertools.groupby(ordered, lambda record: record[0])
        for repeat, (_, length) in enumerate(same, 1)
    ]


@given(RECORDS, st.integers(1, 400))
def test_shards_are_filled_in_order_up_to_an_even_share_of_the_size(records, size):
    lengths = [length for _, length, _ in records]
    room = min(size, sum(lengths) // math.ceil(sum(lengths) / size) + max(lengths))
    expected = [[]]
    for record in in_order(records):
        if expected[-1] and sum(length for *_, length in expected[-1]) + record[2] > room:
            expected.append([])
        expected[-1].append(record)
    assert shards_of(records, shard_size=size) == expected


@given(RECORDS, st.integers(1, 20))
def test_a_count_of_shards_is_met_evenly_and_never_exceeds_the_records(records, count):
    shards = shards_of(records, shards=count)
    assert list(itertools.chain(*shards)) == in_order(records)
    assert list(map(len, shards)) == list(map(len, np.array_split(range(len(records)), min(count, len(records)))))


def test_records_per_shard_also_where_all_are_equal():
    assert [len(shard) for shard in shards_of([(7, 9, n % 3) for n in range(10)], shard_records=4)] == [4, 4, 2]


def test_a_little_over_the_size_gives_two_halves():
    assert [len(shard) for shard in shards_of([(n, 1, n % 3) for n in range(300)], shard_size=256)] == [151, 149]


@given(
    st.lists(st.sampled_from([100, 20_000, SEGMENT - 1, SEGMENT, 300_000]), min_size=1, max_size=40), st.integers(1, 9)
)
def test_segments_do_not_depend_on_how_the_records_arrive(sizes, at_once):
    expected = [[]]
    for size in sizes:
        if expected[-1] and (size >= SEGMENT or sum(expected[-1]) >= SEGMENT):
            expected.append([])
        expected[-1].append(size)
    tables = (pa.table({"size": sizes[at : at + at_once]}) for at in range(0, len(sizes), at_once))
    assert expected == [
        records["size"][start:stop].to_pylist()
        for records, edges in write_shards.in_whole_segments(tables)
        for start, stop in itertools.pairwise(edges)
    ]


@pytest.mark.parametrize(("template", "cure"), [("{split}.tfrecords", "{index}"), ("part-{index}", "{split}")])
def test_two_shards_never_share_a_name(template, cure):
    with pytest.raises(UsageError, match=f"Add {cure}"):
        name_shards(template, {"train": 2, "val": 1})
