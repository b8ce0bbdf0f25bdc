import json

import pytest

from shardwright.formats import UsageError
from shardwright.schemas import tfds

SPLITS = {"train": tfds.SplitShards((1,), 10)}


@pytest.mark.parametrize(
    ("classes", "lines"),
    [
        ({"cat": 0, "dog": 1}, ["cat", "dog"]),
        ({"person": 1, "boat": 4}, ["0", "person", "2", "3", "boat"]),
        ({"0": 1, "1": 2}, ["0_", "0", "1"]),
        ({"two\nlines": 1, "two lines": 2}, ["0", "two lines", "two lines_"]),
    ],
)
def test_every_label_from_0_gets_a_name_of_its_own(classes, lines):
    files = tfds.metadata_files("set", tfds.features_dict({"label": tfds.class_label(classes)}), SPLITS)
    assert files["label.labels.txt"].decode().splitlines() == lines


def test_names_nest_at_slashes_and_label_files_follow_them():
    label = tfds.sequence(tfds.class_label({"cat": 1}))
    files = tfds.metadata_files(
        "set", tfds.nested_dict({"object/label": label, "a": tfds.text(), "a/b": label}), SPLITS
    )
    assert json.loads(files["features.json"])["featuresDict"]["features"].keys() == {"object", "a", "a/b"}
    assert {name for name in files if name.endswith(".txt")} == {"object-label.labels.txt", "a.b.labels.txt"}


def test_a_split_named_all_is_refused():
    with pytest.raises(UsageError, match="'all' means every split"):
        tfds.metadata_files("set", tfds.features_dict({"a": tfds.text()}), {"all": SPLITS["train"]})
