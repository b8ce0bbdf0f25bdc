import json

import numpy as np
import pytest

from shardwright.dataset.show import show_records, summarise
from shardwright.formats.errors import UsageError
from shardwright.formats.images.codecs import encode_png
from tests.support.lines import read_with_tensorflow

PNG = encode_png(np.zeros((4, 6), np.uint8))


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (np.int64(3), 3),
        (np.array([[0.1, np.nan]], np.float32), [[0.1, "nan"]]),
        (np.arange(100, dtype=np.uint8), {"dtype": "uint8", "shape": [100], "min": 0, "max": 99, "mean": 49.5}),
        (np.full((7, 7), np.inf), {"dtype": "float64", "shape": [7, 7], "not_finite": 49}),
        ("x" * 500, {"characters": 500, "start": "x" * 80}),
        (["é\n".encode()], ["é\n"]),
        (b"\0\1", {"bytes": 2, "start_hex": "0001"}),
        ([PNG] * 9, {"length": 9, "start": [{"image": "PNG", "shape": [4, 6, 1], "bytes": len(PNG)}] * 2}),
        (PNG[:20], {"bytes": 20, "start_hex": PNG[:16].hex()}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_values_become_short_strict_json(value, shown):
    assert json.loads(json.dumps(summarise(value), allow_nan=False)) == shown


def test_a_dataset_and_its_shards_show_the_same_records(tf, built):
    out = built("zlib")
    expected = [line for shard in read_with_tensorflow(tf, out) for line in shard][14:17]
    assert [shown["values"]["text"] for shown in show_records(str(out), 14, 3)] == expected
    assert [shown["values"]["text"][0] for shown in show_records(f"{out}/train-*", 14, 3)] == expected


@pytest.mark.parametrize(
    ("path", "first", "fault"),
    [
        ("", 30, "has 30 records"),
        ("", "x", "no record with the key"),
        ("test-*", 10, "has 10 records"),
        ("t*", "x", "no keys"),
    ],
)
def test_asking_for_what_is_not_there_is_wrong_usage(built, path, first, fault):
    with pytest.raises(UsageError, match=fault):
        list(show_records(str(built("none") / path), first))
