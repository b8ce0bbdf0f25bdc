import pytest

from shardwright.transforms.inputs.folder_labels import FolderLabels, classes_beside
from tests.transforms.kinds.clips.trees import touch


@pytest.mark.parametrize(
    "expected",
    [
        {"leaf_train/oak": ("train", "oak"), "leaf_test/ash": ("test", "ash")},
        {"Training Set/oak": ("train", "oak"), "test_set/test_set/oak": ("test", "oak")},
        {"a_train/a_train/oak": ("train", "oak"), "a_test/a_test/ash": ("test", "ash"), "a_pred/a_pred": (None, None)},
        {"train/train": ("train", None), "test1/test1": ("test", None)},
        {"train/oak/images": ("train", "oak"), "val/images": ("val", None), "test/unknown": ("test", None)},
        {"train/oak": ("train", "oak"), "test/oak": ("test", "oak"), "extra/oak": (None, "oak")},
        {"oak": (None, "oak"), "ash": (None, "ash"), "test/oak": ("test", "oak")},
        {"oak": (None, "oak"), "ash": (None, "ash"), "test": ("test", None)},
        {"oak": (None, "oak"), "oak/val": ("val", "oak"), "ash": (None, "ash")},
        {"2019/train/oak": ("train", "oak"), "2020/test/ash": ("test", "ash")},
        {"zip/train/trees/oak": ("train", "oak"), "zip/val/trees/ash": ("val", "ash")},
        {"bullet_train": (None, "bullet_train"), "test_tube": (None, "test_tube"), "train": (None, "train")},
        {"valid": (None, "valid"), "invalid": (None, "invalid")},
        {"train/valid": ("train", "valid"), "train/invalid": ("train", "invalid")},
        {"photo": (None, "photo"), "video": (None, "video")},
    ],
)
def test_folders_give_splits_and_classes(expected):
    layout = FolderLabels(f"{folder}/1.jpg" for folder in expected)
    places = {folder: layout.place(f"{folder}/1.jpg") for folder in expected}
    assert {folder: (place.split, place.class_name) for folder, place in places.items()} == expected


@pytest.mark.parametrize(
    ("train", "test"), [("train", "test"), ("Training", "Valid"), ("a_train/a_train", "a_test/a_test")]
)
def test_each_split_knows_the_classes_of_the_others(tmp_path, train, test):
    touch(tmp_path, f"{train}/ash/1.jpg", f"{train}/oak/1.jpg", f"{test}/oak/1.jpg", f"{test}/yew/1.jpg")
    assert classes_beside(str(tmp_path / test), ["oak", "yew"]) == ["ash", "oak", "yew"]
    assert classes_beside(str(tmp_path / train), ["ash", "oak"]) == ["ash", "oak", "yew"]


def test_a_neighbour_with_other_classes_is_another_collection(tmp_path):
    touch(tmp_path, "train/ash/1.jpg", "test/cat/1.jpg")
    assert classes_beside(str(tmp_path / "test"), ["cat"]) == []
