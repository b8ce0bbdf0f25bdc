import os

import numpy as np
import pytest

from shardwright.dataset import open_dataset, tf_dataset
from shardwright.formats.errors import UsageError
from shardwright.schemas import Float, Int, Jpeg, Png, Raw, Schema, Sequence, Text
from tests.dataset.given import pixels, write_given
from tests.support.lines import index_of, read_with_tensorflow

# Each field, its static shape, and its value in record n.
FIELDS = {
    "id": (Int(), (), lambda n: n),
    "flags": (Int((2,), "bool"), (2,), lambda n: [True, n > 1]),
    "name": (Text(), (), lambda n: f"é{n}"),
    "list": (Float((None,)), (None,), lambda n: np.arange(n) / 2),
    "pairs": (Int((None, 2)), (None, 2), lambda n: pixels(n, n, 2)),
    "grid": (Raw("uint32", (2, 3)), (2, 3), lambda n: pixels(n, 2, 3, dtype=np.uint32)),
    "rows": (Raw("float64", (None, 2)), (None, 2), lambda n: np.full((n, 2), 0.1)),
    "columns": (Int((2, None)), (2, None), lambda n: pixels(n, 2, n + 1)),
    "depth": (Png(None, None, 1, dtype="uint16"), (None, None, 1), lambda n: pixels(n, n + 1, 5 - n, 1, dtype="u2")),
    "frames": (Sequence(Png(4, 5), 2), (2, 4, 5, 3), lambda n: pixels(n, 2, 4, 5, 3)),
    "film": (Sequence(Png(4, 5)), (None, 4, 5, 3), lambda n: pixels(n, n, 4, 5, 3)),
    "track": (Sequence(Raw("int16", (2,))), (None, 2), lambda n: pixels(n, n, 2, dtype=np.int16)),
    "words": (Sequence(Int((None,))), (None, None), lambda n: [[7] * (step + 1) for step in range(n)]),
    "crops": (Sequence(Png()), (None, None, None, 3), lambda n: [pixels(n, k + 1, 2 + n, 3) for k in range(n)]),
}
FLAT = ["id", "flags", "name", "list", "pairs", "grid"]


def listed(value):
    if hasattr(value, "numpy"):
        value = value.to_list() if hasattr(value, "to_list") else value.numpy()
    if isinstance(value, list):
        return [listed(item) for item in value]
    return value.encode() if isinstance(value, str) else value.tolist() if hasattr(value, "tolist") else value


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    schema = Schema({name: field for name, (field, _, _) in FIELDS.items()}, photo=Jpeg(16, 24))
    records = [
        {name: value(n) for name, (_, _, value) in FIELDS.items()} | {"photo": pixels(n, 16, 24, 3)} for n in range(4)
    ]
    return write_given(tmp_path_factory.mktemp("mixed"), schema, records, compression="gzip", shards=2)


def texts(records):
    return [text.decode() for record in records.as_numpy_iterator() for text in np.ravel(record["text"]).tolist()]


def test_values_come_back_as_they_went_in_with_static_shapes(tf, mixed):
    records = tf_dataset(open_dataset(mixed))
    assert len(records) == 4
    for n, record in enumerate(records):
        for name, (_, shape, value) in FIELDS.items():
            assert tuple(records.element_spec[name].shape) == shape, name
            assert listed(record[name]) == listed(value(n)), name
        np.testing.assert_allclose(record["photo"], open_dataset(mixed)[n]["photo"], atol=1)
    assert [records.element_spec[name].dtype for name in ("flags", "grid", "depth")] == [tf.bool, tf.uint32, tf.uint16]


@pytest.mark.parametrize("fields", [FLAT, list(FIELDS)])
def test_open_sizes_are_ragged_or_padded_in_a_batch(tf, mixed, fields):
    dataset = open_dataset(mixed, fields=fields)
    (ragged,) = tf_dataset(dataset, batch_size=4)
    batches = tf_dataset(dataset, batch_size=3, pad=True, drop_remainder=True)
    (padded,) = batches
    assert set(ragged) == set(fields)
    for name in fields:
        _, shape, value = FIELDS[name]
        assert listed(ragged[name]) == [listed(value(n)) for n in range(4)], name
        assert isinstance(ragged[name], tf.RaggedTensor) == (None in shape), name
        assert batches.element_spec[name] == tf.TensorSpec((3, *shape), ragged[name].dtype), name
    assert listed(padded["list"]) == [[0, 0], [0, 0], [0, 0.5]]


def test_plain_values_are_flat_lists(tf, tmp_path):
    out = write_given(tmp_path, None, [{"a": 1, "b": [0.5, 2.0], "c": "x"}, {"a": [2, 3], "b": 1.5, "c": ["y", "z"]}])
    expected = {"a": [[1], [2, 3]], "b": [[0.5, 2], [1.5]], "c": [[b"x"], [b"y", b"z"]]}
    (batch,) = tf_dataset(open_dataset(out), batch_size=2)
    assert {name: listed(values) for name, values in batch.items()} == expected
    assert {name: [listed(record[name]) for record in open_dataset(out)] for name in "abc"} == expected
    assert list(open_dataset(out, fields=["c"])[1]) == ["c"]


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_without_shuffling_the_order_is_the_stored_one(tf, built, compression):
    stored = [line for shard in read_with_tensorflow(tf, built(compression)) for line in shard]
    assert texts(tf_dataset(open_dataset(built(compression)), batch_size=7)) == stored


def test_the_seed_fixes_the_order_of_every_epoch(tf, built):
    def epochs(seed):
        records = tf_dataset(open_dataset(built("gzip")), shuffle=True, seed=seed, batch_size=4)
        return texts(records), texts(records)

    first, second = epochs(0)
    assert epochs(0) == (first, second)
    assert len({tuple(first), tuple(second), tuple(epochs(1)[0])}) == 3
    assert sorted(first) == sorted(second) == sorted(record["text"] for record in open_dataset(built("gzip")))


@pytest.mark.parametrize("hosts", [2, 4])
def test_hosts_share_the_records_evenly_even_with_fewer_shards(tf, built, hosts):
    dataset = open_dataset(built("gzip"))
    shares = [texts(tf_dataset(dataset, shuffle=True, host=host, hosts=hosts)) for host in range(hosts)]
    assert sorted(text for share in shares for text in share) == sorted(record["text"] for record in dataset)
    assert max(map(len, shares)) - min(map(len, shares)) <= 1


def test_full_batches_are_equally_many_on_each_host(tf, built):
    dataset = open_dataset(built("none"))  # Shares of 7 and 8.
    shares = [tf_dataset(dataset, host=host, hosts=4, batch_size=4, drop_remainder=True) for host in (0, 1)]
    assert [len(texts(share)) for share in shares] == [4, 4]


def test_a_shard_that_is_cut_between_records_is_an_error(tf, copy_of):
    row = index_of(out := copy_of())[-1]
    records = tf_dataset(open_dataset(out))
    os.truncate(out / row["shard"], row["offset"])
    with pytest.raises(tf.errors.FailedPreconditionError, match="29 elements"):
        texts(records)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"host": 2, "hosts": 2}, "0 to 1, not 2"),
        ({"hosts": 31}, "30 records, too few"),
        ({"batch_size": 0}, "batch_size must be 1 or more"),
        ({"batch_size": 31, "drop_remainder": True}, "leaves no batch"),
    ],
)
def test_wrong_options_are_named(built, options, message):
    with pytest.raises(UsageError, match=message):
        tf_dataset(open_dataset(built("none")), **options)
