import pytest

from shardwright.formats.errors import UsageError
from shardwright.transforms.inputs.split_file import SplitFile, read_split_file
from shardwright.transforms.inputs.split_names import check_split_name

NAMES = ["cat/a 1.mp4", "dog/b.mp4"]


def read(tmp_path, text):
    (tmp_path / "splits").write_text(text)
    return read_split_file(str(tmp_path / "splits"), NAMES)


@pytest.mark.parametrize(
    "text",
    [
        "source,split\ncat/a 1.mp4,train\nb,test\nc,test\n",
        "a 1 train\ndog\\b.mp4 test\nc test\n",
        "Our splits\n\nSplit;Recording\nTrain;a 1\nTest;b\nTest;c\n",
        "train,a 1\ntest,b\ntest,c\n",
        '{"train": ["a 1"], "test": ["b", "c"]}',
        '{"a 1": "train", "b": "test", "c": "test"}',
    ],
)
def test_forms(tmp_path, text):
    assert read(tmp_path, text) == SplitFile({"cat/a 1.mp4": "train", "dog/b.mp4": "test"}, ["c"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("b,train\ndog/b.mp4,test\n", "line 2: dog/b.mp4 is in test here, and in train at line 1"),
        ("source,split\nb,\n", "line 2: the row has no split"),
        ("b,../up\n", "line 1: '../up' cannot name a split"),
        ("b\n", "expected a source and a split"),
        ("", "has no rows"),
    ],
)
def test_errors(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("name", ["", "a/b", "a b", "-a", "a.b", "a\n"])
def test_a_split_name_must_be_safe_in_a_file_name(name):
    with pytest.raises(ValueError, match="cannot name a split"):
        check_split_name(name)


def test_sources_that_are_not_known_yet_are_taken_as_written(tmp_path):
    path = tmp_path / "splits"
    path.write_text("key,split\nb,train\ndog/b.mp4,Test\n")
    assert read_split_file(str(path), None) == SplitFile({"b": "train", "dog/b.mp4": "test"}, [])
    path.write_text("key,split\na,val\nb,train\nb,test\n")
    with pytest.raises(UsageError, match="line 4: b is in test here, and in train at line 3"):
        read_split_file(str(path), None)
