import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardwright.schemas import Bytes, Float, Int, Schema, SchemaError, Sequence, Text
from shardwright.schemas.encoding.columns import BINARY, entries_of, entry_of, records_of

INTEGERS = st.integers(-(2**63), 2**63 - 1) | st.integers(-3, 300)
TEXTS = st.text(max_size=5) | st.integers(100, 17000).map(lambda size: "x" * size)
CASES = [
    (Int(), pa.int64(), INTEGERS),
    (Int(), pa.uint64(), st.integers(0, 2**64 - 1)),
    (Int(dtype="uint8", min=1), pa.int64(), INTEGERS),
    (Int(dtype="bool"), pa.bool_(), st.booleans()),
    (Float(), pa.float64(), st.floats()),
    (Float(), pa.int64(), INTEGERS),
    (Float(dtype="float16", max=0.1), pa.float64(), st.floats(-1e5, 1)),
    (Text(), pa.string(), TEXTS),
    (Bytes(), pa.binary(), st.binary(max_size=200)),
    (Int(shape=(None,)), pa.list_(pa.int64()), st.lists(INTEGERS, min_size=1, max_size=30)),
    (Float(shape=(2,)), pa.list_(pa.float64()), st.lists(st.floats(), min_size=1, max_size=3)),
    (Text(shape=(None,)), pa.list_(pa.string()), st.lists(TEXTS, min_size=1, max_size=3)),
]


def one_by_one(schema, values):
    try:
        return b"".join(schema.encode(values))
    except SchemaError:
        return None


@pytest.mark.parametrize(("field", "kind", "cells"), CASES)
@settings(max_examples=25)
@given(data=st.data())
def test_a_column_gives_the_bytes_and_refusals_of_single_records(field, kind, cells, data):
    values = data.draw(st.lists(cells, min_size=2, max_size=5))
    schema = Schema({"é": field, "a": Int()})
    entries = {
        "é": entries_of("é", field, pa.array(values, kind)[1:]),
        "a": entries_of("a", Int(), pa.array(range(len(values) - 1))),
    }
    expected = [one_by_one(schema, {"é": value, "a": number}) for number, value in enumerate(values[1:])]
    assert records_of(schema, entries).to_pylist() == expected


@pytest.mark.parametrize("context", [{}, {"z": Text()}])
def test_sequences_join_the_rest(context):
    schema = Schema(context, steps=Sequence(Float(shape=(2,))))
    values = {"steps": [[1, 2]] * 40} | dict.fromkeys(context, "text")
    entries = {name: pa.array([entry_of(name, field, values[name])], BINARY) for name, field in schema.fields.items()}
    assert records_of(schema, entries).to_pylist() == [one_by_one(schema, values)]
