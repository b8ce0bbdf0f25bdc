"""Every file here is written by TensorFlow."""

import json
import os

import numpy as np
import pytest
from click.testing import CliRunner
from google.protobuf import text_format
from tensorflow_metadata.proto.v0 import schema_pb2

from shardwright.dataset import check_paths, inspect_files
from shardwright.dataset.check import shard as checking
from shardwright.dataset.export.schema import export_schema
from shardwright.dataset.foreign import guess_splits
from shardwright.dataset.show import show_records
from shardwright.formats.errors import DataError, UsageError
from shardwright.pipelines import build
from shardwright.pipelines.cli import cli
from shardwright.schemas import Bytes, Float, Int, Jpeg, Png, Raw, Schema, Sequence, Text
from tests.support.lines import LINES, manifest_of, write_sources


def feature(value):
    values = value if isinstance(value, list) else [value]
    name = {bytes: "bytes_list", float: "float_list", int: "int64_list"}[type(values[0])] if values else "int64_list"
    return {name: {"value": values}}


@pytest.fixture
def write(tf, tmp_path):
    """Writes mappings, in which a tuple is a feature list. Features are stored in the order of the mapping."""

    def entry(name, value):
        if isinstance(value, tuple):
            lists = {"feature_list": {name: {"feature": list(map(feature, value))}}}
            return tf.train.SequenceExample(feature_lists=lists).SerializeToString()
        return tf.train.Example(features={"feature": {name: feature(value)}}).SerializeToString()

    def write(name, records, compression=""):
        with tf.io.TFRecordWriter(str(tmp_path / name), compression) as writer:
            for record in records:
                writer.write(b"".join(entry(*item) for item in record.items()))
        return str(tmp_path / name)

    return write


def jpeg(tf, height=8, width=12, shade=0):
    return tf.io.encode_jpeg(np.full((height, width, 3), shade, np.uint8)).numpy()


def clip(tf, shade=0, **changes):
    mask = tf.io.encode_png(np.zeros((8, 12, 1), np.uint8)).numpy()
    context = {"height": 8, "width": 12, "sequence_length": 2, "label": 1, "text": b"Diving", "filename": b"a.avi"}
    return context | {"frames": (jpeg(tf, shade=shade),) * 2, "masks": (mask,) * 2} | changes


def scene(views=54, height=6, width=6, **changes):
    shapes = {"images": (views, height, width, 3), "depths": (views, height, width), "bboxes": 6, "voxel": 16**3}
    shapes |= {"voxel_obj": 2 * 16**3, "pos_equal_one": 64, "neg_equal_one": 64, "anchor_reg": 64 * 6}
    arrays = {name: np.zeros(shape) for name, shape in shapes.items()} | {"num_obj": np.int64([1])} | changes
    return {name: array.tobytes() for name, array in arrays.items()}


def sample(count):
    return dict.fromkeys(("frameA", "frameB", "amplified"), bytes(count)) | {"amplification_factor": 2.0}


def places(report):
    return [(os.path.basename(fault.file), fault.record, fault.field) for fault in report.faults]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_a_schema_is_inferred(tf, write, compression):
    depth = tf.io.encode_png(np.full((3, 5, 1), 999, np.uint16)).numpy()
    same = {"id": 7, "xy": [1.0, 2.0], "name": "é".encode(), "blob": b"\0\1", "depth": depth, "fixed": (1, 2)}
    first = same | {"tags": [], "photo": jpeg(tf, 8), "steps": ([1.0, 2.0],), "rare": 1}
    second = same | {"tags": [1, 2], "photo": jpeg(tf, 16), "steps": ([1.0, 2.0],) * 3}
    foreign = inspect_files([write("data", [first, second], compression)])
    expected = {"id": Int(), "xy": Float((2,)), "name": Text(), "blob": Bytes(), "depth": Png(3, 5, 1, dtype="uint16")}
    expected |= {"fixed": Sequence(Int(), 2), "tags": Int((None,)), "photo": Jpeg(None, 12), "rare": Int()}
    assert foreign.schema == Schema(expected, steps=Sequence(Float((2,))))
    assert (foreign.kind, foreign.optional) == (None, {"rare"})
    one, two = foreign.records(5)
    assert (one["name"], one["depth"].max(), two["photo"].shape, "rare" in two) == ("é", 999, (16, 12, 3), False)


def test_one_path_need_not_be_in_a_list(write, tmp_path, monkeypatch):
    write("data", [{"a": 1}])
    monkeypatch.chdir(tmp_path)
    assert inspect_files("data").schema == inspect_files(tmp_path / "data").schema == Schema(a=Int())


def test_records_beyond_the_sample_may_differ_in_size(write, monkeypatch):
    monkeypatch.setattr("shardwright.dataset.inspection.SAMPLE_RECORDS", 2)
    path = write("data", [{"a": 1, "b": 1}, {"a": 2, "b": 2}, {"a": [3, 4], "b": 3}])
    assert list(inspect_files([path]).records(3))[2] == {"b": 3}
    assert check_paths(path).ok


def test_the_kinds_are_recognised_with_their_sizes(tf, write):
    window = {f"frame_{n}": jpeg(tf) for n in ("one", "two", "three", "four")} | {"speed": 1.0}
    window |= {f"plus_{n}_{part}": [0.0] * 3 for n in ("one", "two", "three") for part in ("position", "orientation")}
    cameras = np.tile([[9, 0, 5.5], [0, 9, 3.5], [0, 0, 1]], (3, 1, 1))
    for record, kind, name, shape, options in [
        (clip(tf), "clips", "frames", (2, 8, 12, 3), {"size": "12x8", "frames": 2}),
        (window, "egomotion", "frame_two", (8, 12, 3), {"size": "12x8"}),
        (scene(), "scenes", "images", (54, 6, 6, 3), {"grid": 16, "map_scale": 2, "max_objects": 2}),
        (scene(3, 8, 12, intrinsics=cameras), "scenes", "depths", (3, 8, 12, 1), {"views": 3}),
        (sample(300), "magnification", "frameB", (10, 10, 3), {"grey": False}),
        (sample(100), "magnification", "frameB", (10, 10, 1), {"grey": True}),
        (sample(60), "magnification", "frameB", (60,), {}),
    ]:
        path = write("data", [record])
        foreign, report = inspect_files([path]), check_paths(path)
        assert (foreign.kind, next(foreign.records(1))[name].shape) == (kind, shape)
        assert options.items() <= foreign.options.items()
        assert (report.faults, f"Recognised as {kind}" in report.notes[0]) == ([], True)
        (shown,) = show_records(path)
        assert (shown["kind"], shown["values"][name]["shape"]) == (kind, list(shape))
        assert shown["format"] == ("SequenceExample" if kind == "clips" else "Example")


def test_a_recognised_kind_is_applied_unless_told_otherwise(tf, write):
    for records, expected in [
        ([clip(tf), clip(tf, height=9), clip(tf, label=0), clip(tf, label=0, text=b"")], [(1, "frames"), (2, "label")]),
        ([scene(), scene(bboxes=np.full(6, np.nan)), scene(voxel=np.zeros(9))], [(1, "bboxes"), (2, "voxel")]),
        ([sample(100), sample(300), sample(300)], [(0, "frameA")]),
    ]:
        path = write("data", records)
        assert [place[1:] for place in places(check_paths(path))] == expected
        assert check_paths(path, kind="table").ok


def test_files_of_several_kinds_are_held_to_none(tf, write):
    assert check_paths([write("a", [clip(tf)]), write("b", [{"x": 1}])]).ok


@pytest.mark.parametrize(
    "splits",
    [
        {"train": ["d/train-0-of-2", "d/train-1-of-2"], "val": ["d/validation-0"], "test": ["d/cocoTest2017.record"]},
        {"train": ["test/train/a"], "val": ["test/dev/a"], "other": ["test/latest"]},
        {"train": ["train/test_data"], "val": ["val/test_data"]},
        {"train": ["d/train/crash_test_1", "d/train/road_1"], "val": ["d/val/road_2"]},
        {"train": ["train/x-train"], "val": ["train/x-val"]},
        {"train": ["test_run/contest"]},
        {"val": ["d/val/a", "d/val/b"]},
    ],
)
def test_splits_are_guessed_from_names(splits):
    assert guess_splits(file for files in splits.values() for file in files) == splits


def test_damage_is_placed_by_every_reader(write):
    path = write("data", [{"a": 1}] * 3)
    size = os.path.getsize(path) // 3
    os.truncate(path, 3 * size - 1)
    for records in (inspect_files([path]).records(9), show_records(path, 0, 9)):
        with pytest.raises(DataError, match=f"data, record 2 at byte {2 * size}: the file ends"):
            list(records)
    os.truncate(path, 20)
    with pytest.raises(DataError, match="record 0 at byte 0"):
        inspect_files([path])


def test_values_are_checked_without_a_schema(tf, write):
    good = {"x": 1.0, "steps": (1.0, 2.0), "photo": jpeg(tf)}
    changes = [{}, {"x": np.nan}, {"steps": (1.0, -np.inf)}, {"x": 1}, {"photo": jpeg(tf)[:-9]}]
    report = check_paths(write("data", [good | change for change in changes]))
    assert [place[1:] for place in places(report)] == [(1, "x"), (2, "steps"), (3, "x"), (4, "photo")]
    assert "step 1: expected finite numbers, found -inf" in report.faults[1].message


def test_nan_that_a_schema_allows_is_noted(write):
    path = write("data", [{"x": np.nan, "y": np.float64(np.inf).tobytes()}])
    report = check_paths(path, schema=Schema(x=Float(finite=False), y=Raw("float64", (1,), finite=False)))
    assert (report.ok, [note.split("'")[1] for note in report.notes]) == (True, ["x", "y"])


@pytest.mark.parametrize(
    ("options", "records"),
    [("3", [2]), ("1..3", [0]), ("4", []), ("6 --label id", [1]), ("3 --label absent", [None])],
)
def test_labels_are_held_to_a_range(write, options, records):
    path = write("data", [{"class/label": label, "id": n} for label, n in [(0, 5), (2, 6), ([1, 3], 0)]])
    result = CliRunner().invoke(cli, ["check", path, "--json", "--classes", *options.split()])
    assert [fault["record"] for fault in json.loads(result.stdout)["faults"]] == records


def test_the_labels_of_clips_count_from_one(tf, write):
    assert places(check_paths(write("a", [clip(tf, label=2), clip(tf, label=3)]), classes=2)) == [("a", 1, "label")]


def test_a_copied_video_is_found_under_another_name(tf, write):
    train = write("train", [clip(tf, 0), clip(tf, 90)])
    copy = dict(reversed(clip(tf, 90, filename=b"copy.avi").items()))
    report = check_paths([write("test", [clip(tf, 200), clip(tf, 150), copy], "GZIP"), train])
    assert places(report) == [("test", 2, None)]
    assert f"record 1 of {train} in split 'train'" in report.faults[0].message


@pytest.mark.parametrize("processes", [1, 2])
def test_every_twin_is_counted(write, monkeypatch, processes):
    monkeypatch.setattr(checking, "BYTES_PER_PROCESS", 10)
    paths = [write("train", [{"n": n} for n in range(300)]), write("val", [{"n": n} for n in range(275, 320)])]
    report = check_paths(paths, workers=processes)
    assert (report.fault_count, [fault.record for fault in report.faults]) == (25, list(range(10)))
    assert all(f"record {275 + fault.record} of" in fault.message for fault in report.faults)


def test_records_that_differ_only_in_structure_are_no_twins(write):
    train = [{"a": [b"x", b"y"]}, {"b": ([1, 2], [3])}, {"c": 1}, {"filename": b"1"}]
    test = [{"a": [b"xy", b""]}, {"b": ([1], [2, 3])}, {"d": 1}, {"filename": b"2"}]
    assert check_paths([write("train", train), write("test", test)]).faults == []


def test_rows_with_few_distinct_values_are_only_noted(write):
    report = check_paths([write(name, [{"n": n % 3} for n in range(9)]) for name in ("train", "test")])
    assert (report.ok, "few distinct values do: 9." in report.notes[0]) == (True, True)


def test_twins_in_a_dataset_are_faults_unless_small(tmp_path, monkeypatch):
    """A build leaves such copies out, but a dataset from 0.1.0 may hold them."""
    for split in ("train", "test"):
        write_sources(tmp_path / "in", count=1, name=split + "/{}.txt")
        (tmp_path / "in" / split / "copy.txt").write_text("short\n" + "long" * 100 + f"\nonly in {split}")
    monkeypatch.setattr("shardwright.transforms.engine.duplicates._is_distinctive", lambda size, data: False)
    build(LINES, tmp_path / "in", tmp_path / "out")
    report = check_paths(tmp_path / "out")
    assert (report.fault_count, "identical" in report.faults[0].message, len(report.notes)) == (1, True, 1)


def test_a_manifest_without_a_schema_means_plain_values(copy_of, tmp_path):
    out = copy_of()
    (expected,) = show_records(str(out))
    (out / "manifest.json").write_text(json.dumps(manifest_of(out) | {"schema": None}))
    assert (check_paths(out).faults, check_paths(out).records) == ([], 40)
    export_schema(str(out), str(tmp_path / "schema.json"))
    assert Schema.from_file(tmp_path / "schema.json").fields["number"] == Int()
    assert next(show_records(str(out)))["values"]["text"] == [expected["values"]["text"]]


def test_tensorflow_metadata_reads_the_exported_schema(tf, write, tmp_path):
    odd = 'é "\\\n'
    path = write("data", [clip(tf, **{odd: [1.0, 2.0]}, tags=[1], rare=1), clip(tf, **{odd: [1.0, 2.0]}, tags=[1, 2])])
    result = CliRunner().invoke(cli, ["show", path, "--export-schema", str(tmp_path / "schema.pbtxt")])
    assert result.exit_code == 0
    found = {f.name: f for f in text_format.Parse((tmp_path / "schema.pbtxt").read_text(), schema_pb2.Schema()).feature}
    assert (found[odd].type, found[odd].shape.dim[0].size) == (schema_pb2.FLOAT, 2)
    assert (found["label"].int_domain.HasField("min"), found["label"].presence.min_fraction) == (True, 1)
    assert (found["rare"].presence.min_fraction, found["rare"].value_count.max) == (0, 1)
    assert found["tags"].WhichOneof("shape_type") is None
    frames, masks = found["##SEQUENCE##"].struct_domain.feature
    assert (frames.name, frames.type, masks.HasField("image_domain")) == ("frames", schema_pb2.BYTES, True)
    assert [count.max for count in frames.value_counts.value_count] == [2, 1]


@pytest.mark.parametrize("name", ["schema.yaml", "schema.json"])
def test_an_exported_schema_checks_its_files_and_replaces_nothing(tf, write, tmp_path, name):
    path = write("data", [clip(tf)])
    export_schema(path, str(tmp_path / name))
    schema = Schema.from_file(tmp_path / name)
    assert (schema.fields["frames"], check_paths(path, schema=schema).ok) == (Sequence(Jpeg(8, 12), 2), True)
    for target, fault in [(name, "exists already"), ("schema.txt", "name the file")]:
        with pytest.raises(UsageError, match=fault):
            export_schema(path, str(tmp_path / target))


def write_raw(tf, path, *records):
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
            writer.write(record)
    return path


def test_records_that_hold_no_example_are_checked_and_shown_as_bytes(tf, tmp_path):
    path = write_raw(tf, tmp_path / "words.tfrecord", b"one word", tf.io.serialize_tensor([1.5, 2.5]).numpy())
    report = check_paths(path)
    assert (report.ok, report.records) == (True, 2)
    (note,) = report.notes
    assert "no Example" in note
    assert "2, of 8 to 18 bytes" in note
    first, second = show_records(str(path), count=2)
    assert (first["format"], first["bytes"], first["values"]) == ("raw", 8, {"record": "one word"})
    assert second["bytes"] == 18
    assert check_paths(path, kind="table").fault_count == 2
    path.write_bytes(path.read_bytes().replace(b"word", b"ward"))
    assert not check_paths(path).ok


def test_raw_records_are_faults_among_examples_and_in_two_splits(tf, write, tmp_path):
    for split in ("train", "test"):
        write_raw(tf, tmp_path / f"{split}.tfrecord", b"a long line " * 30)
    assert check_paths(tmp_path).fault_count == 1
    write("train.tfrecord", [{"a": 1}])
    (fault,) = check_paths(tmp_path).faults
    assert fault.file.endswith("test.tfrecord")
