"""What a finished dataset holds, as TensorFlow, zlib and Parquet read it."""

import hashlib
import itertools
import zlib

import numpy as np
import pytest

from shardwright.pipelines import build
from shardwright.transforms.engine import commit, write_shards
from tests.support.lines import LINES, files_of, index_of, manifest_of, read_with_tensorflow, write_sources


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_tensorflow_reads_every_record_and_the_index_finds_each(tf, tmp_path, compression):
    out = tmp_path / "new/parents/out"
    lines = write_sources(tmp_path / "in", 8, 6)
    summary = build(LINES, tmp_path / "in", out, compression=compression, shards=3, padding=80_000)

    shards = read_with_tensorflow(tf, out)
    assert sorted(itertools.chain(*shards)) == sorted(lines)
    assert (summary.records, summary.built, summary.reused, summary.rejects) == (48, 8, 0, 0)
    files = files_of(out)
    assert manifest_of(out)["splits"]["train"]["shards"] == [
        {"path": path, "records": 16, "bytes": len(files[path]), "sha256": hashlib.sha256(files[path]).hexdigest()}
        for path in (f"train-0000{number}-of-00003.tfrecord" for number in range(3))
    ]
    assert len(files) == 3 + len(["manifest.json", "rejects.jsonl", "index/train.parquet"])
    assert str(tmp_path).encode() not in files["manifest.json"]

    for row, line in zip(index_of(out), itertools.chain(*shards), strict=True):
        stored = files[row["shard"]][row["offset"] :][: row["length"]]
        framed = stored if compression == "none" else zlib.decompressobj(-15).decompress(stored)
        example = tf.train.Example.FromString(framed[row["skip"] + 12 :][: row["size"]])
        assert example.features.feature["text"].bytes_list.value == [line.encode()]
        assert (row["source"], row["key"]) == (line.split()[0], line.replace(" line ", "#"))


@pytest.mark.parametrize("shuffle", [True, False])
def test_bytes_do_not_depend_on_workers_spans_or_how_much_fits_in_memory(tmp_path, monkeypatch, shuffle):
    write_sources(tmp_path / "in", 10, 200)
    options = {"compression": "gzip", "splits": "train=0.6,val=0.4", "shard_size": "200KB", "padding": 600}
    build(LINES, tmp_path / "in", tmp_path / "a", workers=1, shuffle=shuffle, **options)
    monkeypatch.setattr(commit, "_LEAST_BLOCK_BYTES", 2000)
    monkeypatch.setattr(commit, "_READ_AT_ONCE_BYTES", 0)
    monkeypatch.setattr(write_shards, "MERGE_BYTES", 5000)
    build(LINES, tmp_path / "in", tmp_path / "b", workers=3, shuffle=shuffle, span_lines=70, **options)
    assert len(manifest_of(tmp_path / "a")["splits"]["train"]["shards"]) > 1
    assert files_of(tmp_path / "a") == files_of(tmp_path / "b")


def test_unshuffled_order_is_natural_then_by_time(tf, tmp_path):
    lines = write_sources(tmp_path / "in", 12, 12)
    build(LINES, tmp_path / "in", tmp_path / "out", shuffle=False, span_lines=5, shard_records=100)
    assert read_with_tensorflow(tf, tmp_path / "out") == [lines[:100], lines[100:]]


def test_the_shuffle_is_global_and_follows_the_seed(tf, tmp_path):
    place = {line: number for number, line in enumerate(write_sources(tmp_path / "in", 10, 100))}
    orders = []
    for seed in (0, 1):
        build(LINES, tmp_path / "in", tmp_path / "out", shards=4, seed=seed)
        shards = read_with_tensorflow(tf, tmp_path / "out")
        assert all(len({line.split()[0] for line in shard}) == 10 for shard in shards)
        orders.append([place[line] for shard in shards for line in shard])
    correlations = np.corrcoef([range(1000), *orders])[np.triu_indices(3, 1)]
    assert np.abs(correlations).max() < 0.1


def test_a_source_is_in_one_split_and_shards_take_the_given_names(tf, tmp_path):
    write_sources(tmp_path / "in", 20)
    build(LINES, tmp_path / "in", tmp_path / "out", splits="train=0.5,val=0.5", shard_name="{split}/data.tfrecords")
    train, val = (
        {line.split()[0] for line in read_with_tensorflow(tf, tmp_path / "out", split)[0]} for split in ("train", "val")
    )
    assert len(train) + len(val) == len(train | val) == 20
    assert (tmp_path / "out/val/data.tfrecords").is_file()
