"""The check of flat records in bulk, against the check of one record at a time."""

import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest

from shardwright.dataset import check_paths
from shardwright.dataset.check import repeats, shard
from shardwright.dataset.check.rows import Doubt, check_columns
from shardwright.pipelines import build
from shardwright.schemas import Bytes, Float, Int, Raw, Schema, SchemaError, Text
from shardwright.schemas.encoding.wire import parse

SCHEMA = Schema(
    count=Int(min=-5, max=300),
    ids=Int((None,)),
    point=Float((2,), min=0),
    score=Float(finite=False),
    time=Raw("float64", ()),
    note=Text(),
    blob=Bytes(),
)
VALUES = {"count": -5, "ids": [1, 2**40], "point": [0.5, 2], "score": 1, "time": 1e9, "note": "é", "blob": b"\xff"}


def encoded(**changes):
    return b"".join(SCHEMA.encode(VALUES | changes))


def in_bulk(*payloads):
    return check_columns(pa.array(payloads, pa.large_binary()), SCHEMA)


def test_sound_records_pass_with_their_sizes_and_their_nans():
    sizes, not_finite = in_bulk(encoded(), encoded(ids=[], score=np.nan, note=""), encoded(note="x" * 300, count=300))
    assert (sizes.tolist(), not_finite) == ([26, 22, 324], Counter(score=1))


def test_no_changed_record_passes_that_the_schema_refuses():
    draw, refused = random.Random(0), 0
    for at in range(len(encoded())):
        for byte in (0, 0x80, 0xFF, draw.randrange(256)):
            changed = encoded()[:at] + bytes([byte]) + encoded()[at + 1 :]
            try:
                SCHEMA.decode_features(parse(changed))
            except SchemaError:
                refused += 1
                with pytest.raises(Doubt):
                    in_bulk(encoded(), changed, encoded())
    assert refused > 300


@pytest.mark.parametrize(("compression", "count"), [("gzip", 17_000), ("none", 20)])
def test_a_dataset_gets_the_same_report_either_way(tmp_path, monkeypatch, compression, count):
    """The larger train has two row groups. Val repeats one of its rows, which gives a note."""
    rows = [f"{number / 4},word {number}" for number in range(count)]
    (tmp_path / "train.csv").write_text("\n".join(["x,note", *rows]))
    (tmp_path / "val.csv").write_text("\n".join(["x,note", rows[3], ",other", "7.5,another"]))
    build("table", tmp_path, out := tmp_path / "out", compression=compression, workers=1)

    each_record = shard._check_each_record
    monkeypatch.delattr(shard, "_check_each_record")
    report = check_paths(out)
    assert (report.ok, report.records, len(report.notes)) == (True, count + 3, 1)

    def val_record_by_record(scratch, task):
        return (each_record if "val" in task.listing.split else shard._check_in_bulk)(scratch, task)

    monkeypatch.setattr(shard, "_check_shard", val_record_by_record)
    assert check_paths(out) == report


def test_repeated_hashes_are_found_in_several_passes(monkeypatch):
    monkeypatch.setattr(repeats, "_SORTED_AT_ONCE", 100)
    numbers = np.random.default_rng(0).integers(2000, size=1000).astype(np.uint64)
    twice = sorted(number for number, count in Counter(numbers.tolist()).items() if count > 1)
    assert repeats.repeated_hashes(np.split(numbers, 10)).tolist() == twice
