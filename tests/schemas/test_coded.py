import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from shardwright.formats.deflate import deflate
from shardwright.formats.tfrecord import Framed
from shardwright.schemas import Raw, Schema, SchemaError, Sequence
from shardwright.schemas.coded import Coded
from shardwright.schemas.encoding.wire import serialize

RUNS = st.lists(st.tuples(st.integers(0, 2), st.sampled_from([1, 7, 4095, 4096, 4097, 32768, 140_000])), max_size=6)


@pytest.mark.parametrize(
    "table", [[0.0, 0.5, 1.0], [0.0, 1.0, 2.0], [-0.0, 1.0, 2.0], [0.25, 0.0, 1.0], [-0.0, 1.0, 0.0]]
)
@given(runs=RUNS)
def test_the_bytes_are_those_of_the_plain_array(table, runs):
    codes = np.array([code for code, _ in runs], np.uint8).repeat([length for _, length in runs])
    schema, table = Schema(x=Raw("float64", (None,))), np.array(table)
    plain, coded = schema.encode({"x": table[codes]}), {"x": Coded(codes, table)}
    assert b"".join(schema.encode(coded)) == b"".join(plain)
    assert b"".join(Framed(serialize(schema.features(coded)))) == b"".join(Framed(plain))


def test_booleans_in_any_order_of_axes_and_in_sequences():
    grid = (np.random.default_rng(0).random((30, 40, 50)) < 0.1).transpose(0, 2, 1)
    schema = Schema(x=Sequence(Raw("int64", (30, 50, 40))))
    stored = schema.decode(b"".join(schema.encode({"x": [Coded(grid, np.arange(2))] * 2})))
    np.testing.assert_array_equal(stored["x"], [grid, grid])


@pytest.mark.parametrize(
    ("codes", "table", "said"),
    [
        (np.uint8([0, 2]), [0, 1], "codes below 2, found uint8 up to 2"),
        (np.int8([0, -1]), [0, 1], "unsigned codes"),
        (np.uint8([0, 1]), [0, 7], "at most 1, found 7"),
        (np.uint8([0, 1]), [[0, 1], [1, 0]], "a flat table"),
        (np.uint8([0, 1, 1]), [0, 1], "shape"),
    ],
)
def test_it_is_validated_before_anything_is_written(codes, table, said):
    with pytest.raises(SchemaError, match=said):
        Schema(x=Raw("int64", (2,), max=1)).features({"x": Coded(codes, np.array(table))})


def test_the_array_is_never_whole_in_memory():
    codes = np.arange(4_000_000) % 1000 == 0  # 32 MB once expanded
    tracemalloc.start()
    segment = deflate(
        Framed(serialize(Schema(x=Raw("int64", (None,))).features({"x": Coded(codes, np.arange(2))}))), "gzip", 1
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert segment.size > 32_000_000
    assert peak < 8_000_000
