import json

import pytest

from shardwright.formats import ShardwrightError
from shardwright.pipelines import build
from shardwright.pipelines.cli.build import summary_lines
from tests.transforms.kinds.clips.trees import touch


def plan(kind, root, files, **options):
    """Makes the files, each with its own name as contents unless `files` maps it to others."""
    for name in files:
        touch(root / "in", name)
        (root / "in" / name).write_text(files[name] or name if isinstance(files, dict) else name)
    return build(kind, root / "in", root / "out", dry_run=True, **options)


@pytest.mark.parametrize(
    ("kind", "used"),
    [
        ("table", ["oak/1.jpg", "ash/2.png"]),
        ("table", {"rows.csv": "a,b\n1,2\n"}),
        ("clips", ["oak/1.mp4", "ash/take/1.png", "ash/take/2.png"]),
        ("egomotion", ["no poses.mp4", "07/image_2/000000.png", "07/poses.txt", "07/times.txt"]),
    ],
)
def test_every_kind_counts_what_it_does_not_read(tmp_path, kind, used):
    touch(tmp_path / "in", "oak/a.PSD", "b.psd", "README", "ash/take/notes.txt", ".DS_Store")
    summary = plan(kind, tmp_path, used)
    assert json.loads(summary.model_dump_json())["not_read"] == {".psd": 2, "(none)": 1, ".txt": 1}
    assert "Not read: 4 files (2 .psd, 1 (none), 1 .txt)" in summary_lines(summary)


def test_a_list_is_read_and_what_it_or_an_option_leaves_out_is_not(tmp_path):
    files = {"a.mp4": "", "b.avi": "", "c.mov": "", "list.txt": "a.mp4 oak\nb.avi oak\n"}
    summary = plan("clips", tmp_path, files, labels=[f"train={tmp_path}/in/list.txt"], exclude=["b.avi"])
    assert summary.not_read == {".avi": 1, ".mov": 1}


@pytest.mark.parametrize("kind", ["table", "clips"])
@pytest.mark.parametrize(
    ("title", "files"),
    [
        ("COCO", {"day/1.jpg": "", "notes/all.json": '{"images": [], "categories": [{"id": 1}]}'}),
        ("YOLO", {"images/day/1.jpg": "", "labels/day/1.txt": "3 0.5 0.25 0.1 1\n"}),
        ("VOC", {"JPEGImages/1.jpg": "", "Annotations/1.xml": "<annotation><object><bndbox>"}),
        ("KITTI", {"image_2/000001.png": "", "label_2/000001.txt": ""}),
        ("LeRobot", {"meta/info.json": '{"codebase_version": 2}', "meta/tasks.jsonl": '{"a": 1}', "videos/0.mp4": ""}),
        ("their masks", {"images/1.jpg": "", "masks/1.png": ""}),
        ("TFRecords", {"a-train.tfrecord-00000-of-00002": ""}),
        ("an archive", {"photos.7z": ""}),
    ],
)
def test_an_input_of_another_kind_is_named(tmp_path, kind, title, files):
    with pytest.raises(ShardwrightError, match=f"INPUT looks like [a-zA-Z ]*{title}"):
        plan(kind, tmp_path, files)


def test_class_folders_are_built_beside_an_archive_or_excluded_annotations(tmp_path):
    files = {"oak/1.jpg": "", "all.zip": "", "about.json": '{"year": 2020}', "oak/1.xml": "<bndbox>"}
    assert plan("table", tmp_path, files, exclude=["*.xml"]).not_read == {".json": 1, ".xml": 1, ".zip": 1}


def test_folders_that_all_link_to_each_other_are_refused(tmp_path):
    touch(tmp_path / "in", *(f"{number}/a.jpg" for number in range(12)))
    for one in range(12):
        for other in set(range(12)) - {one}:
            (tmp_path / f"in/{one}/to{other}").symlink_to(f"../{other}")
    with pytest.raises(ShardwrightError, match="these folders link to each other"):
        plan("table", tmp_path, [])


def test_a_kind_without_classes_keeps_the_splits_of_its_folders(tmp_path):
    drives = ["all/city_train/01", "all/city_train/02", "all/city_test/03"]
    files = [f"{drive}/{name}" for drive in drives for name in ("image_2/000000.png", "poses.txt", "times.txt")]
    summary = plan("egomotion", tmp_path, files)
    assert {name: split.sources for name, split in summary.splits.items()} == {"train": 2, "test": 1}
