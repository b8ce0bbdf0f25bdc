import os

import pytest

from shardwright.formats.errors import UsageError
from tests.transforms.kinds.clips.trees import find, labels, told, touch, write


@pytest.mark.parametrize(
    "expected",
    [
        {"Dog/a|[1].MP4": (None, 2, "Dog"), "cat/day 1/é.avi": (None, 1, "cat")},
        {"Train/cat/a.mp4": ("train", 1, "cat"), "VALIDATION/dog/a.mp4": ("val", 2, "dog")},
        {"train/Cat/a.mp4": ("train", 1, "Cat"), "valid/cat/a.mp4": ("val", 1, "Cat"), "test/a.mp4": ("test", 0, "")},
        {"bus/a.mp4": (None, 1, "bus"), "train/a.mp4": (None, 2, "train")},
        {"train/train/a.mp4": ("train", 2, "train"), "test/bus/a.mp4": ("test", 1, "bus")},
        {"cat/train/a.mp4": ("train", 1, "cat"), "dog/test/a.mp4": ("test", 2, "dog")},
        {"cat/train/a.mp4": ("train", 1, "cat"), "cat/test/a.mp4": ("test", 1, "cat")},
        {"UCF-101/cat/a.mp4": (None, 1, "cat"), "UCF-101/dog/a.mp4": (None, 2, "dog")},
    ],
)
def test_folders_give_splits_and_classes(tmp_path, expected):
    assert labels(find(touch(tmp_path, *expected))) == expected


def test_what_is_no_source_is_ignored_or_counted(tmp_path):
    strays = ["cat/.DS_Store", "cat/._a.mp4", "Thumbs.db", "README", "list.txt", "__MACOSX/a.mp4", "out/a.mp4"]
    found = find(touch(tmp_path, "cat/a.mp4", "cat/a.jpg", "cat/thumbs/a.jpg", "cat/b.rm", *strays))
    assert labels(found) == {"cat/a.mp4": (None, 1, "cat")}
    assert found.notices == [
        "Images that lie beside other sources are not frames (2), in cat/, cat/thumbs/",
    ]


def test_input_may_be_one_video_or_one_folder_of_frames(tmp_path):
    touch(tmp_path, "a.mp4", "take/1.png", "take/2.png")
    for name, is_folder in (("a.mp4", False), ("take", True)):
        found = find(tmp_path / name)
        assert [(s.name, s.spec.path, s.spec.is_folder) for s in found.sources] == [
            (name, str(tmp_path / name), is_folder)
        ]
        assert "have the label 0 (1)" in told(found)


def test_a_name_that_is_not_utf8_keeps_its_path(tmp_path):
    name = os.fsdecode(b"caf\xe9.mp4")
    (source,) = find(touch(tmp_path, name)).sources
    assert (source.name, source.spec.path) == ("caf\\xe9.mp4", str(tmp_path / name))


def test_the_stamp_follows_frames_and_masks(tmp_path):
    touch(tmp_path, "cat/cover.jpg", "cat/a/1.jpg", "masks/cat/a/1.png")
    stamps = []
    for added in ("cat/a/.DS_Store", "cat/notes.txt", "cat/a/2.jpg", "masks/cat/a/2.png"):
        (source,) = find(touch(tmp_path, added), masks=tmp_path / "masks").sources
        stamps.append(source.stamp)
    assert stamps[0] == stamps[1]
    assert len(set(map(repr, stamps))) == 3


def test_new_classes_can_follow_the_published_ones(tmp_path):
    touch(tmp_path, "ant/a.mp4", "cat/a.mp4")
    with pytest.raises(UsageError, match="'cat' was published with id 1 and would now get 2"):
        find(tmp_path, {"cat": 1})
    manifest = write(tmp_path / "manifest.json", '{"format_version": 1, "classes": {"cat": 1}}')
    assert find(tmp_path, {"cat": 1}, classes=manifest).classes == {"cat": 1, "ant": 2}
    with pytest.raises(UsageError, match="the class 'ant' is not in"):
        find(tmp_path, classes=manifest)


def test_masks_mirror_the_input(tmp_path):
    touch(tmp_path, "in/ant/a.mp4", "in/cat/a.mp4", "in/cat/b.mp4", "m/ant/a/0.png", "m/cat/b.mp4/0.png")
    found = find(tmp_path / "in", masks=tmp_path / "m")
    assert [s.spec.masks for s in found.sources] == [f"{tmp_path}/m/ant/a", f"{tmp_path}/m/cat/b.mp4"]
    assert [(reject.source, reject.reason) for reject in found.rejects] == [("cat/a.mp4", "missing_masks")]
    with pytest.raises(UsageError, match="has masks for no source"):
        find(tmp_path / "in", masks=touch(tmp_path / "other", "z/0.png"))


@pytest.mark.parametrize("below", ["", "JPEGImages", "JPEGImages/480p"])
@pytest.mark.parametrize("masks", ["Annotations", "Annotations/480p"])
@pytest.mark.parametrize("line", ["{0}\n", "/JPEGImages/480p/{0}/00000.jpg /Annotations/480p/{0}/00000.png \n" * 2])
def test_davis(tmp_path, below, masks, line):
    for name in ("bear", "bmx-trees", "cows"):
        touch(tmp_path, f"JPEGImages/480p/{name}/00000.jpg", f"Annotations/480p/{name}/00000.png")
    train, val = (write(tmp_path / f"{name}.txt", line.format(name)) for name in ("bear", "bmx-trees"))
    found = find(tmp_path / below, labels=[f"train={train}", f"val={val}"], masks=tmp_path / masks)
    assert list(labels(found).values()) == [("train", 0, ""), ("val", 0, "")]
    assert [s.spec.masks for s in found.sources] == [f"{tmp_path}/Annotations/480p/{n}" for n in ("bear", "bmx-trees")]


def test_flow_beside_the_frames_is_no_clip(tmp_path):
    found = find(touch(tmp_path, "walk/a/rgb/0.jpg", "walk/a/flow_x/0.jpg", "walk/a/depth/0.png", "run/flow/0.jpg"))
    assert [source.name for source in found.sources] == ["run/flow", "walk/a/rgb"]


def test_annotations_are_not_frames(tmp_path):
    found = find(touch(tmp_path, "JPEGImages/480p/bear/0.jpg", "Annotations/480p/bear/0.png"))
    assert labels(found) == {"JPEGImages/480p/bear": (None, 0, "")}


@pytest.mark.parametrize(
    ("count", "megabytes", "divisible"), [(1, 1, False), (1, 3, True), (40, 3, False), (40, 20, True)]
)
def test_a_video_is_opened_for_cutting_if_it_is_long_or_one_of_few(tmp_path, count, megabytes, divisible):
    for number in range(count):
        with (tmp_path / f"{number}.mp4").open("wb") as file:
            file.truncate(megabytes * 10**6)
    assert [source.divisible for source in find(tmp_path).sources] == [divisible] * count
