import hashlib
import json
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardwright.dataset import check_paths
from shardwright.dataset.check import shard as checking
from shardwright.formats.errors import UsageError
from shardwright.schemas import Int, Schema
from tests.support.lines import index_of, manifest_of

FIRST, SECOND = (f"train-0000{number}-of-00002.tfrecord" for number in range(2))


def edit_manifest(out, edit):
    manifest = manifest_of(out)
    edit(manifest)
    (out / "manifest.json").write_text(json.dumps(manifest))


def listed(path):
    return {"bytes": path.stat().st_size, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}


def edit_index(out, edit):
    """Changes the training rows as a faulty writer would, with a manifest to match."""
    rows = pq.read_table(out / "index/train.parquet").to_pylist()
    edit(rows)
    pq.write_table(pa.Table.from_pylist(rows), out / "index/train.parquet")
    edit_manifest(
        out, lambda manifest: manifest["splits"]["train"]["index"].update(listed(out / "index/train.parquet"))
    )


def flip(path, at):
    data = bytearray(path.read_bytes())
    data[at] ^= 1
    path.write_bytes(data)


def write_examples(tf, path, labels, compression=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for label in labels:
            example = tf.train.Example(features={"feature": {"label": {"int64_list": {"value": [label]}}}})
            writer.write(example.SerializeToString())


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_a_built_dataset_passes(built, compression):
    report = check_paths(built(compression))
    assert (report.faults, report.notes, report.files, report.records) == ([], [], 3, 40)


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_a_flipped_bit_is_traced_to_its_record(copy_of, compression):
    out = copy_of(compression)
    rows = [row for row in index_of(out) if row["shard"] == SECOND]
    number = max(number for number, row in enumerate(rows) if row["size"] > 70_000)
    flip(out / SECOND, rows[number]["offset"] + rows[number]["length"] // 2)
    damage, checksum = check_paths(out).faults
    offset = sum(row["size"] + 16 for row in rows[:number])
    assert (damage.file, damage.record, damage.offset) == (str(out / SECOND), number, offset)
    assert "SHA-256" in checksum.message


def swap_shards(out):
    for source, target in [(FIRST, "spare"), (SECOND, FIRST), ("spare", SECOND)]:
        (out / source).rename(out / target)


@pytest.mark.parametrize(
    ("harm", "file", "fault"),
    [
        (lambda out: (out / FIRST).unlink(), FIRST, "is missing"),
        (lambda out: os.truncate(out / FIRST, 0), FIRST, "it has 0 records, and the manifest says 15"),
        (lambda out: os.truncate(out / FIRST, 20), FIRST, "cut short"),
        (swap_shards, FIRST, "the index gives its"),
        (lambda out: shutil.copy(out / FIRST, out / "old-shard"), "old-shard", "does not list it"),
        (lambda out: (out / "old.tfrecord").touch(), "old.tfrecord", "does not list it"),
        (lambda out: (out / "manifest.json").unlink(), "manifest.json", "has no manifest.json"),
        (lambda out: (out / "manifest.json").write_text("{"), "manifest.json", "it is not valid JSON"),
        (lambda out: (out / "rejects.jsonl").unlink(), "rejects.jsonl", "is missing"),
        (lambda out: (out / "rejects.jsonl").write_text('{"reason": "x"}'), "rejects.jsonl", "the manifest says {}"),
        (lambda out: (out / "rejects.jsonl").write_text("x"), "rejects.jsonl", "line 1"),
        (lambda out: (out / "index/test.parquet").unlink(), "index/test.parquet", "is missing"),
        (lambda out: flip(out / "index/test.parquet", 30), "index/test.parquet", "SHA-256"),
        (
            lambda out: edit_manifest(out, lambda m: m["splits"]["test"].update(records=9)),
            "manifest.json",
            "add up to 10",
        ),
        (lambda out: edit_manifest(out, lambda m: m["schema"].update(text="word")), "manifest.json", "field 'text'"),
        (lambda out: edit_manifest(out, lambda m: m["schema"]["number"].update(max=3)), FIRST, "at most 3, found 4"),
        (lambda out: edit_index(out, list.pop), "index/train.parquet", "it has 29 rows"),
    ],
)
def test_harm_to_a_dataset_is_named(copy_of, harm, file, fault):
    out = copy_of()
    harm(out)
    report = check_paths(out)
    assert not report.ok
    assert [found for found in report.faults if found.file == str(out / file) and fault in found.message], report


def test_a_users_own_files_in_a_dataset_do_no_harm(copy_of):
    out = copy_of()
    (out / "README.md").write_text("Clips for the second experiment.")
    (out / f"._{FIRST}").write_text("left by a file browser")
    assert check_paths(out).ok


@pytest.mark.parametrize("compression", ["none", "gzip"])
@pytest.mark.parametrize("column", ["offset", "skip", "size", "crc"])
def test_a_wrong_place_in_the_index_is_traced_to_its_record(copy_of, compression, column):
    out = copy_of(compression)
    edit_index(out, lambda rows: rows[17].update({column: rows[17][column] + 1}))
    (fault,) = check_paths(out).faults
    assert (fault.file, fault.record) == (str(out / SECOND), 2)
    assert column in fault.message


def test_a_repeated_key_and_a_leak_are_found(copy_of):
    out = copy_of()
    edit_index(out, lambda rows: rows[3].update(key="test/file0.txt#0", source="test/file1.txt"))
    key, leak = check_paths(out).faults
    assert key.message == "2 records have the key 'test/file0.txt#0'"
    assert leak.message == "the source 'test/file1.txt' has records in the splits 'train' and 'test'"


def test_labels_are_held_to_the_manifests_classes(tf, copy_of):
    out = copy_of()
    pairs = [(1, b"Diving"), (0, b""), (3, b"Surfing"), (2, b"Diving"), (0, b"Diving"), (2, b"Surfing")]
    with tf.io.TFRecordWriter(str(out / FIRST)) as writer:
        for label, text in pairs:
            feature = {"label": {"int64_list": {"value": [label]}}, "text": {"bytes_list": {"value": [text]}}}
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())
    edit_manifest(out, lambda m: m.update(schema={"label": "int", "text": "text"}, classes={"Diving": 1, "Yoga": 2}))
    faults = [(fault.record, fault.field) for fault in check_paths(out).faults if fault.file.endswith(FIRST)]
    assert [fault for fault in faults if fault[1]] == [(2, "label"), (3, "label"), (4, "label"), (5, "text")]


def test_a_dataset_is_held_to_a_given_kind_too(built):
    assert {fault.field for fault in check_paths(built("none"), kind="clips").faults} == {"height"}


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_tensorflows_files_are_checked_against_a_schema(tf, tmp_path, compression):
    write_examples(tf, tmp_path / "data", [1, 2, 0, 3], compression)
    assert check_paths(tmp_path / "data").ok
    (fault,) = check_paths(tmp_path / "data", schema=Schema(label=Int(min=1))).faults
    assert (fault.record, fault.field) == (2, "label")


@pytest.mark.parametrize(
    ("path", "records"),
    [("a[1].tfrecord", 1), ("a[0-9].tfrecord", 2), ("*.tfrecord", 3), ("*/*/c", 4), ("**/*.tfrecord", 11), ("", 15)],
)
def test_files_are_found_by_name_pattern_and_folder(tf, tmp_path, monkeypatch, path, records):
    for name, count in {"a[1].tfrecord": 1, "a1.tfrecord": 2, "x/y/c": 4, "x/d.tfrecord": 8}.items():
        write_examples(tf, tmp_path / name, range(count))
    (tmp_path / "README").write_text("These are not records.")
    monkeypatch.chdir(tmp_path)
    report = check_paths([tmp_path / path, path or "."])
    assert (report.faults, report.records) == ([], records)


def test_a_folder_with_brackets_in_its_name_is_no_pattern(tf, tmp_path):
    write_examples(tf, tmp_path / "run[1]/a.tfrecord", range(3))
    write_examples(tf, tmp_path / "run1/a.tfrecord", range(5))
    assert check_paths(tmp_path / "run[1]/*.tfrecord").records == 3
    assert check_paths(tmp_path / "run[0-9]/*.tfrecord").records == 5


@pytest.mark.parametrize("path", ["nothing", "*.tfrecord", ""])
def test_finding_nothing_is_wrong_usage(tmp_path, path):
    with pytest.raises(UsageError, match="Give a dataset's folder"):
        check_paths(tmp_path / path)


def test_files_without_records_fail(tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("This is some other kind of file.")
    for name, fault in {"empty": "no records", "text": "is this a TFRecord file?"}.items():
        assert fault in check_paths(tmp_path / name).faults[0].message


def test_empty_files_and_mixed_compressions_are_noted(tf, tmp_path):
    for name, labels, compression in [("a", [1], ""), ("b", [1], "GZIP"), ("c", [], "")]:
        write_examples(tf, tmp_path / name, labels, compression)
    report = check_paths(tmp_path / "*", schema=Schema(label=Int()))
    assert report.ok
    assert [note.split()[:2] for note in report.notes] == [["No", "records"], ["These", "files"]]


def test_workers_that_share_a_file_report_what_one_does(tf, tmp_path, monkeypatch):
    monkeypatch.setattr(checking, "BYTES_PER_PROCESS", 10)
    write_examples(tf, tmp_path / "data", [number % 3 for number in range(100)], "GZIP")
    os.truncate(tmp_path / "data", (tmp_path / "data").stat().st_size - 2)
    write_examples(tf, tmp_path / "more", [1])
    one, two = (check_paths(tmp_path / "*", schema=Schema(label=Int(min=1)), workers=n) for n in (1, 2))
    assert one == two
    assert (one.records, one.fault_count) == (101, 35)
    assert [fault.record for fault in one.faults] == [*range(0, 30, 3), 100]
