"""Audits of real files of several kinds, and on a cluster with a bucket."""

import json
import shutil

import pytest
from PIL import Image, ImageEnhance

from shardwright.formats import storage
from shardwright.pipelines.audit import audit
from shardwright.pipelines.cli.audit import to_json
from shardwright.pipelines.launch import build
from tests.support.audits import audit_directly, names
from tests.support.page_inputs.audit import MAKERS


def test_changed_copies_of_real_photos_leak_until_they_are_left_out(samples, tmp_path):
    shutil.copytree(samples / "images/photos", train := tmp_path / "in/train")
    shutil.copytree(samples / "detection/coco/train2017", val := tmp_path / "in/val")
    Image.open(train / "chelsea.png").resize((150, 100)).save(val / "small.jpg", quality=40)
    ImageEnhance.Brightness(Image.open(train / "coffee.png")).enhance(1.4).save(val / "bright.jpg")
    Image.open(train / "astronaut.png").crop((45, 10, 505, 470)).save(val / "crop.jpg")
    (listed := tmp_path / "leave-out.txt").write_bytes("\ufefftrain/grass.png\r\n".encode())

    build("table", tmp_path / "in", tmp_path / "out", workers=1)
    assert names(audit(tmp_path / "out", exclude_to=listed, workers=1).leaks) == {
        ("train/chelsea.png", "val/small.jpg", "near"),
        ("train/coffee.png", "val/bright.jpg", "near"),
        ("train/astronaut.png", "val/crop.jpg", "near"),
    }
    assert listed.read_text().split() == [f"train/{name}.png" for name in ("grass", "astronaut", "chelsea", "coffee")]
    build("table", tmp_path / "in", tmp_path / "out", exclude_from=listed, workers=1)
    assert audit_directly(tmp_path / "out", tmp_path).ok


def test_real_videos_leak_through_other_codecs(samples, tmp_path):
    """The first pair is an animation, and the second a man who hardly moves."""
    bunny = "bbb_800x640_768kbps_30fps"
    videos = {
        "train": (f"{bunny}_vp9.mp4", "sample_av1.mp4", "realshort.mp4"),
        "val": (f"{bunny}_avc_pyramid_3b.mp4", "bt601.mov", "carphone_pristine.mp4"),
    }
    for split, own in videos.items():
        (tmp_path / "in" / split).mkdir(parents=True)
        for name in own:
            shutil.copy(next(samples.rglob(name)), tmp_path / "in" / split)
    build("clips", tmp_path / "in", tmp_path / "out", frames=16, workers=1)
    assert names(audit_directly(tmp_path / "out", tmp_path).leaks) == {
        (f"train/{videos['train'][pair]}", f"val/{videos['val'][pair]}", "overlap") for pair in (0, 1)
    }


@pytest.mark.parametrize(
    ("kind", "input", "pictures", "label"),
    [
        ("detection", "detection/coco", ["image/encoded"], "image/object/class/label"),
        ("episodes", "robot/lerobot_v2", ["steps/observation/ego_view"], None),
    ],
)
def test_the_schema_says_what_to_look_at(samples, tmp_path, kind, input, pictures, label):
    build(kind, samples / input, tmp_path / "out", workers=1)
    report = audit_directly(tmp_path / "out", tmp_path)
    assert (report.picture_fields, report.label_field, report.ok) == (pictures, label, True)


def test_a_cluster_audits_a_dataset_in_a_bucket_as_this_machine_does(s3, tmp_path):
    pytest.importorskip("distributed")
    MAKERS["pet-photos"](tmp_path / "in")
    build("table", tmp_path / "in", bucket := f"{s3}/audited", workers=1)

    def files():
        return {(folder.name, file.name) for folder in storage.walk(bucket) for file in folder.files}

    before = files()
    report = audit(bucket, runner="dask", workers=2, html=tmp_path / "audit.html")
    assert json.loads(to_json(report))["exclude"] == [
        *("train/cat/felix.jpg", "train/cat/tom.jpg", "train/dog/IMG_0412.jpg")
    ]
    assert report == audit_directly(bucket, tmp_path)
    assert (tmp_path / "audit.html").read_text().count("<img") == 5
    assert files() == before
