import numpy as np
import pytest

from shardwright.dataset.loaders.tf_data.decoding import decode_record
from shardwright.schemas import Schema, SchemaError, Sequence, Sparse, SparseArray
from shardwright.schemas.encoding.wire import Feature, Features


def nearly_empty(shape, dtype):
    random = np.random.default_rng(0)
    return (random.integers(1, 99, shape) * (random.random(shape) < 0.05)).astype(dtype)


@pytest.mark.parametrize(
    ("field", "array"),
    [
        (Sparse("int32", (500,)), nearly_empty(500, "int32")),
        (Sparse("bool", (50, 3)), nearly_empty((50, 3), "bool")),
        (Sparse("float32", (None, 5, 4)), nearly_empty((30, 5, 4), "float32")),
        (Sparse("float32", (None, 5, 4)), np.zeros((0, 5, 4), "float32")),
        (Sparse("float64", (2, 2)), np.array([[0, 0], [-0.0, 0]])),
        (Sequence(Sparse("uint8", (20, 2)), 3), nearly_empty((3, 20, 2), "uint8")),
        (Sparse("int32", (4,)), SparseArray((4,), np.array([2, 0]), np.array([7, 0], "int32"), fill=-1)),
    ],
)
def test_numpy_and_tensorflow_give_the_array_back(field, array):
    schema = Schema.from_json(Schema(a=field).to_json())
    stored = b"".join(schema.encode({"a": array}))
    expected = np.array([0, -1, 7, -1], "int32") if isinstance(array, SparseArray) else array
    for decoded in schema.decode(stored)["a"], decode_record(schema, stored)["a"].numpy():
        assert (decoded.shape, decoded.dtype, decoded.tobytes()) == (expected.shape, expected.dtype, expected.tobytes())


@pytest.mark.parametrize(
    ("shape", "indices", "rows", "fill", "fault"),
    [
        ([3, 2], [3], [1, 1], 0, "indices below 3"),
        ([3, 2], [-1], [1, 1], 0, "at least 0"),
        ([3, 2], [0, 1], [1, 1], 0, r"shape \(2, 2\)"),
        ([3, 4], [0], [1, 1], 0, r"shape \(any, 2\)"),
        ([3, 2], [0], [1, 10], 0, "at most 9"),
        ([3, 2], [0], [1, 1], 10, "at most 9"),
        ([2**30, 2], [0], [1, 1], 0, "less than 2 GiB"),
    ],
)
def test_a_damaged_value_is_refused(shape, indices, rows, fill, fault):
    feature = Feature("bytes", [np.array(each, "<i4").tobytes() for each in (shape, indices, rows, fill)])
    with pytest.raises(SchemaError, match=fault):
        Schema(a=Sparse("int32", (None, 2), max=9)).decode_features(Features({"a": feature}, {}))
