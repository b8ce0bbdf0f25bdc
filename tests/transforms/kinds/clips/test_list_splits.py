import pytest

from shardwright.formats import UsageError
from tests.transforms.kinds.clips.trees import find, labels, touch, write


@pytest.mark.parametrize(
    ("first", "second"),
    [("trainlist02.txt", "testlist02.txt"), ("k600_train.csv", "K600-Test.csv"), ("train/all.txt", "test/all.txt")],
)
def test_a_list_gives_the_split_in_its_name(tmp_path, first, second):
    touch(tmp_path, "in/row/a.mp4", "in/row/b.mp4", first, second)
    lists = [str(write(tmp_path / first, "row/a.mp4\n")), str(write(tmp_path / second, "row/b.mp4\n"))]
    assert [source.split for source in find(tmp_path / "in", labels=lists).sources] == ["train", "test"]


def test_a_list_called_train_takes_nothing_out_of_another_split(tmp_path):
    touch(tmp_path, "in/a.mp4", "in/b.mp4", "in/test/c.mp4")
    lists = [write(tmp_path / "train.txt", "a.mp4 row\nb.mp4 row\nc.mp4 row\n"), write(tmp_path / "val.txt", "b.mp4\n")]
    found = find(tmp_path / "in", labels=list(map(str, lists)))
    assert [source.split for source in found.sources] == ["train", "val", "test"]


def test_hmdb_lists_give_a_class_by_name_and_splits_by_number(tmp_path):
    touch(tmp_path, "in/dive/d.avi", *(f"in/ride_bike/{name}.avi" for name in "abc"))
    path = write(tmp_path / "ride_bike_test_split3.txt", "a.avi 2 \nb.avi 0 \nc.avi 1 \n")
    assert labels(find(tmp_path / "in", labels=[str(path)])) == {
        "ride_bike/a.avi": ("test", 2, "ride_bike"),
        "ride_bike/c.avi": ("train", 2, "ride_bike"),
    }


def test_a_list_has_the_ids_of_its_partner_and_a_row_without_a_label_is_a_reject(tmp_path):
    touch(tmp_path, "in/b.mp4", "in/c.mp4")
    write(tmp_path / "boats_train.csv", "video,label\nx.mp4,row\ny.mp4,sail\n")
    path = write(tmp_path / "boats_val.csv", "video,label,split\nb.mp4,sail,Validation\nc.mp4,,valid\n")
    found = find(tmp_path / "in", labels=[str(path)])
    assert labels(found) == {"b.mp4": ("val", 2, "sail")}
    assert [(reject.source, reject.reason) for reject in found.rejects] == [("c.mp4", "no_label")]


def test_a_column_that_may_hold_the_only_labels_is_asked_about(tmp_path):
    lists = [str(write(touch(tmp_path, "a.mp4") / "boats.csv", "video,rig\na.mp4,sloop\n"))]
    with pytest.raises(UsageError, match="If one of rig is it, pass --label-column"):
        find(tmp_path, labels=lists)
    assert labels(find(tmp_path, labels=lists, label_column="rig")) == {"a.mp4": (None, 1, "sloop")}
    assert labels(find(tmp_path, labels=lists, label_column="none")) == {"a.mp4": (None, 0, "")}
