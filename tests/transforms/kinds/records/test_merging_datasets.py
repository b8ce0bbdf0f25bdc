import numpy as np
import pytest

from shardwright.formats import DataError, UsageError
from shardwright.schemas import Int, Schema, Text
from shardwright.schemas.sparse import Sparse
from shardwright.transforms.kinds.records import copying
from tests.support.records import copy, framed, write_dataset

SCHEMA = Schema(label=Int(min=0), text=Text())
NAMED_AND_ROWS = pytest.mark.parametrize("key", ["{}.jpg".format, "data.csv:{}".format], ids=["named", "rows"])


def animals(folder, classes, records, **about):
    """`records` maps "SPLIT KEY" to the name of a class."""
    values = {name: {"label": classes.get(text, 0), "text": text} for name, text in records.items()}
    return write_dataset(folder, SCHEMA, values, classes=classes, **about)


@NAMED_AND_ROWS
def test_a_merge_keeps_kind_and_splits_joins_classes_and_has_a_repeated_record_once(tmp_path, key):
    one = {f"train {key(1)}": "cat", f"val {key(2)}": "dog", f"val {key(3)}": ""}
    two = {f"train {key(4)}": "ant", f"val {key(2)}": "dog", f"test {key(5)}": "cat", f"val {key(3)}": ""}
    animals(tmp_path / "a", {"cat": 1, "dog": 2}, one, kind="pets")
    animals(tmp_path / "b", {"ant": 1, "cat": 2, "dog": 3}, two, kind="pets")
    merged = copy(tmp_path)
    assert (merged.recipe.dataset_kind, merged.found.classes) == ("pets", {"cat": 1, "dog": 2, "ant": 3})
    assert merged.values("label") == {key(1): 1, key(2): 2, key(3): 0, key(4): 3, key(5): 1}
    assert merged.splits == {key(1): "train", key(2): "val", key(3): "val", key(4): "train", key(5): "test"}
    assert "Records that an earlier dataset has too were left out: 2." in merged.found.notices


def test_the_order_of_the_inputs_decides_the_ids_unless_they_are_published(tmp_path):
    a = animals(tmp_path / "a", {"cat": 1}, {"train 1": "cat"})
    b = animals(tmp_path / "b", {"dog": 1}, {"train 2": "dog"})
    assert copy(b, a).values("label") == {"1": 2, "2": 1}
    assert copy(b, a, published={"cat": 1, "owl": 2}).values("label") == {"1": 1, "2": 3}


def test_every_field_that_the_kind_names_is_renumbered(tmp_path):
    schema = Schema(labels=Int((None,)), anchor_labels=Sparse("int32", (4,)), other=Int())
    values = {"labels": [2, 1], "anchor_labels": [0, -1, 1, 2], "other": 1}
    write_dataset(tmp_path / "a", schema, {"train a": values}, "lidar", {"Car": 1, "Van": 2})
    write_dataset(tmp_path / "b", schema, {"train b": values}, "lidar", {"Van": 1, "Bus": 2})
    merged = copy(tmp_path)
    assert [merged.values(name)["b"] for name in values] == [[3, 2], [0, -1, 2, 3], 1]
    assert merged.payloads["a"] == b"".join(schema.encode(values))


def test_images_that_share_their_number_get_new_ones_in_train_first(tmp_path):
    schema = Schema({"image/source_id": Text()})
    for name, numbers in {"a": {"train a": 1, "train b": 2}, "b": {"val c": 1, "train d": 2, "train e": 3}}.items():
        records = {key: {"image/source_id": str(number)} for key, number in numbers.items()}
        write_dataset(tmp_path / name, schema, records, "detection")
    numbers = {key: int(schema.decode(own)["image/source_id"]) for key, own in copy(tmp_path).payloads.items()}
    assert [numbers[key] for key in "cbe"] == [1, 2, 3]
    assert len(set(numbers.values())) == 5
    assert max(numbers.values()) < 2**24


def test_labels_that_cannot_be_joined_stop_the_merge(tmp_path):
    named = animals(tmp_path / "named", {"cat": 1}, {"train 1": "cat"})
    unnamed = write_dataset(tmp_path / "unnamed", SCHEMA, {"train 2": {"label": 1, "text": ""}})
    with pytest.raises(DataError, match="unnamed has the label 1 but no names of classes"):
        copy(named, unnamed)
    for name in "xy":
        write_dataset(tmp_path / name, Schema(id=Int()), {f"train {name}": {"id": 1}}, classes={name: 1})
    with pytest.raises(DataError, match="'y' has the id 1 in y, and would need another"):
        copy(tmp_path / "x", tmp_path / "y")


@NAMED_AND_ROWS
def test_different_records_under_one_key_stop_it_unless_they_get_prefixes(tmp_path, key):
    for name, text in (("a", "cat"), ("b", "dog")):
        animals(tmp_path / name, {"cat": 1, "dog": 2}, {f"train {key(1)}": text})
    with pytest.raises(DataError, match=f"a and b have different records under the key {key(1)}. .* --prefix"):
        copy(tmp_path)
    assert copy(tmp_path, prefix=True).values("label") == {f"a/{key(1)}": 1, f"b/{key(1)}": 2}


def test_a_source_in_two_splits_stops_it_and_both_ways_out_work(tmp_path):
    animals(tmp_path / "a", {}, {"train v.mp4#1": "", "train w.mp4#1": ""})
    animals(tmp_path / "b", {}, {"test v.mp4#2": ""})
    with pytest.raises(DataError, match=r"The source v.mp4 is in test of b and in train of a, which would leak"):
        copy(tmp_path)
    assert copy(tmp_path, exclude="v.mp4").splits == {"w.mp4#1": "train"}
    assert [(each.name, each.split) for each in copy(tmp_path, resplit=True).sources] == [
        ("v.mp4", None),
        ("w.mp4", None),
    ]


def test_kinds_and_schemas_that_differ_stop_it(tmp_path):
    a = animals(tmp_path / "a", {}, {"train 1": ""})
    with pytest.raises(DataError, match="a is of the kind table and b of the kind pets"):
        copy(a, animals(tmp_path / "b", {}, {"train 2": ""}, kind="pets"))
    wider = write_dataset(tmp_path / "c", Schema(SCHEMA.fields, n=Int()), {"train 2": {"label": 0, "text": "", "n": 1}})
    with pytest.raises(DataError, match=r"the field 'n' is absent in a, and \{.type.: .int.\} in c"):
        copy(a, wider)


def test_the_manifest_keeps_the_options_that_shaped_all_records(tmp_path):
    for name, stride in (("a", 1), ("b", 2)):
        options = {"size": "8x8", "stride": stride, "seed": stride, "group_by": "^.", "limit": 5}
        animals(tmp_path / name, {}, {f"train {name}": ""}, options=options)
    merged = copy(tmp_path)
    assert (merged.recipe.options, merged.found.defaults) == (
        {"size": "8x8"},
        {"group_by": "^.", "compression": "none"},
    )
    assert merged.found.notices == ["The datasets differ in these options, which the manifest leaves out: stride."]


@pytest.mark.parametrize(
    ("options", "keys"),
    [
        ({"include": "b.csv"}, {"b.csv:2", "b.csv:10"}),
        ({"exclude": ["b.csv:10", "a.*"]}, {"b.csv:2"}),
        ({"limit": 2}, {"a.csv:2", "b.csv:2"}),
        ({"only_split": "val"}, {"b.csv:2"}),
    ],
)
def test_rows_are_chosen_by_file_name_order_and_split(tmp_path, options, keys):
    animals(tmp_path, {}, {"train b.csv:10": "", "train a.csv:2": "", "val b.csv:2": ""})
    assert copy(tmp_path, **options).payloads.keys() == keys


def test_the_limit_counts_a_repeated_row_once(tmp_path):
    for name in ("a", "b"):
        animals(tmp_path / name, {}, {f"train t.csv:{line}": "" for line in range(2, 8)})
    assert copy(tmp_path, limit=3).payloads.keys() == {"t.csv:2", "t.csv:3", "t.csv:4"}


@pytest.mark.parametrize("key", ["v.mp4#{}".format, "data.csv:{}".format], ids=["named", "rows"])
def test_spans_give_each_record_once(tmp_path, monkeypatch, key):
    monkeypatch.setattr(copying, "SPAN_ROWS", 4)
    animals(tmp_path, {}, {f"train {key(number)}": str(number) for number in range(11)})
    in_spans = copy(tmp_path, in_spans=True, exclude=key(9))
    assert len(in_spans.recipe.divide(in_spans.sources[0])) == 3
    assert list(in_spans.payloads.items()) == list(copy(tmp_path, exclude=key(9)).payloads.items())


def test_a_sources_work_is_known_by_its_records_and_not_by_their_places(tmp_path):
    before = animals(tmp_path / "a", {}, {"train same": "1", "train changed": "2"})
    after = animals(tmp_path / "b", {}, {"train new": "0", "train same": "1", "train changed": "3"})
    old, new = ({each.name: (repr(each.spec), each.stamp) for each in copy(own).sources} for own in (before, after))
    assert (old["same"] == new["same"], old["changed"] == new["changed"]) == (True, False)


def test_new_splits_know_each_sources_drive_and_classes(tmp_path):
    schema = Schema(labels=Int((None,)), drive=Text())
    records = {"train a": {"labels": [2, 1, 2], "drive": "d1"}, "train b": {"labels": np.zeros(0, int), "drive": ""}}
    write_dataset(tmp_path, schema, records, "lidar", {"Car": 1, "Van": 2})
    sources = copy(tmp_path, splits="train=0.5,val=0.5", stratify=True).sources
    assert [(each.group, each.labels) for each in sources] == [("d1 train", (1, 2)), (None, ())]


def test_synthetic_samples_are_not_split_again(tmp_path):
    animals(tmp_path, {}, {"train sample-000000": ""})
    with pytest.raises(UsageError, match="are synthetic"):
        copy(tmp_path, splits="train=0.5,val=0.5")


@NAMED_AND_ROWS
def test_a_damaged_record_stops_the_copy(tmp_path, key):
    shard = animals(tmp_path, {}, {f"train {key(1)}": "sound"}) / "train.tfrecord"
    shard.write_bytes(shard.read_bytes().replace(b"sound", b"wrong"))
    with pytest.raises(DataError, match=r"train.tfrecord, .*do not match their checksum"):
        copy(tmp_path)


def test_what_is_no_whole_dataset_is_never_passed_over(tmp_path):
    animals(tmp_path / "a", {}, {"train 1": ""})
    with pytest.raises(UsageError, match=r"--only-split val: INPUT has no such split\. It has train"):
        copy(tmp_path, only_split="val")
    with pytest.raises(UsageError, match="--plain is for TFRecord files"):
        copy(tmp_path, plain=True)
    (tmp_path / "loose.tfrecord").write_bytes(framed([b""]))
    with pytest.raises(UsageError, match="INPUT has both datasets, such as a, and TFRecord files"):
        copy(tmp_path)
    (tmp_path / "unfinished/.shardwright").mkdir(parents=True)
    with pytest.raises(DataError, match="its build is still running, failed or was interrupted"):
        copy(tmp_path)
