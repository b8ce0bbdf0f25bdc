"""Sources that belong together share a split, and no record is in two."""

import json
import random
import shutil

import apache_beam as beam
import numpy as np
import pyarrow.parquet as pq
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from PIL import Image

from shardwright.dataset import check_paths
from shardwright.pipelines import BuildFailed, build
from shardwright.transforms import MakeRecords, WriteDataset
from shardwright.transforms.inputs.families import family_of
from shardwright.transforms.inputs.listing import skip_nothing
from shardwright.transforms.recipe import Search, job_of
from tests.support.lines import files_of

HALVES = {"splits": "train=0.5,val=0.5"}


def photo(path, seed, **saving):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (16, 16, 3), np.uint8)).save(path, **saving)


def splits_of(output):
    rows = (row for index in (output / "index").iterdir() for row in pq.read_table(index).to_pylist())
    return {row["source"]: row["split"] for row in rows}


def rejects_of(output):
    return [json.loads(line) for line in (output / "rejects.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    ("one", "same", "other"),
    [
        ("Golf/v_Golf_g07_c01.avi", "x/v_Golf_g07_c04", "Golf/v_Golf_g08_c01.avi"),
        ("a/-0_abcDEF12_000010_000020.mp4", "b/-0_abcDEF12_000130_000140.mkv", "a/-0_abcDEF13_000010_000020.mp4"),
        ("2011_09_26_drive_0005_sync/image_02/1.png", "2011_09_26_drive_0005_extract", "2011_09_26_drive_0009_sync"),
        (
            "Chunk_1/0123456789abcdef|2018-07-27--06-03-57/3/video.hevc",
            "0123456789abcdef_2018-07-27--06-03-57--11.mp4",
            "0123456789abcdef|2018-07-28--06-03-57/3/video.hevc",
        ),
        (f"cat/7_jpg.rf.{'a' * 32}.jpg", f"7_jpg.rf.{'b' * 32}.jpg", f"cat/8_jpg.rf.{'a' * 32}.jpg"),
    ],
)
def test_families(one, same, other):
    assert family_of(one) == family_of(same) != family_of(other)


@pytest.mark.parametrize("name", ["camera_left_240101_120000.mp4", "cat/1.jpg", "a.rf.jpg", "v_1.mp4"])
def test_ordinary_names_have_no_family(name):
    assert family_of(name) is None


def test_copies_and_families_share_a_split_in_a_build_and_in_a_pipeline(tmp_path):
    for number in range(12):  # Uncompressed, they all have one size.
        photo(tmp_path / f"in/cat/{number}.bmp", number)
        for copy in "ab":
            photo(tmp_path / f"in/dog/{number}_jpg.rf.{copy * 32}.jpg", [number, ord(copy)])
    build("table", tmp_path / "in", tmp_path / "out", **HALVES)
    before = splits_of(tmp_path / "out")
    for number in range(12):
        shutil.copy(tmp_path / f"in/cat/{number}.bmp", tmp_path / f"in/cat/{number} (1).bmp")
    summary = build("table", tmp_path / "in", tmp_path / "out", **HALVES)

    splits = splits_of(tmp_path / "out")
    assert len(splits) == 48
    assert before.items() <= splits.items()
    for number in range(12):
        assert splits[f"cat/{number}.bmp"] == splits[f"cat/{number} (1).bmp"]
        assert len({splits[f"dog/{number}_jpg.rf.{copy * 32}.jpg"] for copy in "ab"}) == 1
    assert {splits[f"cat/{number}.bmp"] for number in range(12)} == {"train", "val"}
    assert "equal files (24 sources), Roboflow's copies of one photo (24 sources)" in " ".join(summary.notices)

    job = job_of("table")
    recipe, found = job.prepare(Search(str(tmp_path / "in"), skip_nothing, {}), job.options())
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | MakeRecords(recipe, found) | WriteDataset(tmp_path / "piped", **HALVES)
    assert splits_of(tmp_path / "piped") == splits


def test_rows_that_name_one_file_share_a_split(tmp_path):
    rows = [(f"{number}.png", box) for number in range(12) for box in range(4)]
    random.Random(0).shuffle(rows)
    for number in range(12):
        photo(tmp_path / f"{number}.png", number)
    (tmp_path / "shared.txt").write_text("all rows name this")
    (tmp_path / "t.csv").write_text("image,box,note\n" + "".join(f"{name},{box},shared.txt\n" for name, box in rows))
    (tmp_path / "s.yaml").write_text("image: png\nbox: int\nnote: {type: text, path: .}")
    build("table", tmp_path / "t.csv", tmp_path / "out", schema=tmp_path / "s.yaml", **HALVES)
    splits = splits_of(tmp_path / "out")
    placed = {(name, splits[f"t.csv:{line}"]) for line, (name, _) in enumerate(rows, 2)}
    assert len(placed) == 12
    assert {split for _, split in placed} == {"train", "val"}


def test_the_copy_in_train_is_left_out_whatever_its_label(tmp_path):
    for name, seed in {"train/cat/a": 0, "train/cat/b": 1, "train/dog/c": 2, "test/dog/d": 0, "val/dog/e": 0}.items():
        photo(tmp_path / f"in/{name}.png", seed)
    photo(tmp_path / "in/val/cat/f.png", 3)
    build("table", tmp_path / "in", tmp_path / "out", max_rejects=0)
    assert sorted(name[-5] for name in splits_of(tmp_path / "out")) == list("bcdf")
    assert [
        (each["source"], each["reason"], "test/dog/d.png" in each["detail"]) for each in rejects_of(tmp_path / "out")
    ] == [
        ("train/cat/a.png", "duplicate", True),
        ("val/dog/e.png", "duplicate", True),
    ]


def test_splits_that_the_input_names_are_kept_for_a_family(tmp_path):
    names = [f"{split}/cat/1_jpg.rf.{split[1] * 32}.jpg" for split in ("train", "test")]
    for seed, name in enumerate(names):
        photo(tmp_path / "in" / name, seed)
    summary = build("table", tmp_path / "in", tmp_path / "out")
    assert splits_of(tmp_path / "out") == dict(zip(names, ["train", "test"], strict=True))
    assert any("stay as given" in notice for notice in summary.notices)


def test_identical_records_from_different_files_leave_train_and_come_back_undecoded(tmp_path):
    photo(tmp_path / "in/train/cat/a.bmp", 0)
    photo(tmp_path / "in/train/cat/b.bmp", 1)
    photo(tmp_path / "in/test/cat/a.tiff", 0)
    photo(tmp_path / "in/test/cat/c.bmp", 2)
    build("table", tmp_path / "in", tmp_path / "out", max_rejects=0)
    assert [(each["source"], each["reason"]) for each in rejects_of(tmp_path / "out")] == [
        ("train/cat/a.bmp", "duplicate")
    ]
    assert not check_paths([tmp_path / "out"]).faults

    (tmp_path / "in/test/cat/a.tiff").unlink()
    summary = build("table", tmp_path / "in", tmp_path / "out")
    assert (summary.built, summary.records, summary.rejects) == (0, 3, 0)
    build("table", tmp_path / "in", tmp_path / "fresh")
    assert files_of(tmp_path / "out") == files_of(tmp_path / "fresh")


def test_long_rows_are_left_out_and_rows_that_repeat_by_nature_are_not(tmp_path):
    (tmp_path / "in").mkdir()
    column = "a_long_name_" * 30
    for split, numbers in {"train": range(3000), "test": range(2990, 3020)}.items():
        rows = [f"{split}{number},{f'review {number} ' * 40}" for number in numbers] + [f"{split},short"]
        (tmp_path / f"in/{split}.csv").write_text("\n".join([f"filename,{column}", *rows]))
    summary = build("table", tmp_path / "in", tmp_path / "out", shards=3, max_rejects=0)
    assert {name: split.records for name, split in summary.splits.items()} == {"train": 2991, "test": 31}
    assert [each["source"] for each in rejects_of(tmp_path / "out")] == [f"train.csv:{n}" for n in range(2992, 3002)]
    assert not check_paths([tmp_path / "out"]).faults

    rebuilt = build("table", tmp_path / "in", tmp_path / "out", shards=2, max_rejects=0)
    assert (rebuilt.built, rebuilt.records, rebuilt.rejects) == (0, 3022, 10)


def test_a_class_whose_sources_are_all_rejected_stops_the_build(tmp_path):
    photo(tmp_path / "in/cat/a.png", 0)
    (tmp_path / "in/dog").mkdir()
    (tmp_path / "in/dog/b.png").write_bytes(b"no picture")
    with pytest.raises(BuildFailed, match="Every source of the class dog was rejected"):
        build("table", tmp_path / "in", tmp_path / "out", max_rejects="100%")
    assert build("table", tmp_path / "in", tmp_path / "out", exclude="dog").records == 1


@pytest.mark.parametrize(("limit", "error"), [("10%", "1 of 2 sources count against"), ("1", "the class dog was")])
def test_missing_sources_count_and_have_classes(tmp_path, limit, error):
    for frame in range(2):
        photo(tmp_path / f"in/a/{frame}.png", frame)
    (tmp_path / "l.csv").write_text("video,label\na,cat\nb,dog\n")
    with pytest.raises(BuildFailed, match=error):
        build("clips", tmp_path / "in", tmp_path / "out", labels=str(tmp_path / "l.csv"), frames=2, max_rejects=limit)


def test_a_split_that_held_only_copies_is_named(tmp_path):
    for name, seed in {"train/cat/a.png": 0, "val/cat/b.png": 1, "test/cat/c.png": 1}.items():
        photo(tmp_path / "in" / name, seed)
    summary = build("table", tmp_path / "in", tmp_path / "out", dry_run=True)
    assert list(summary.splits) == ["train", "test"]
    assert "Splits that held only copies of other files are left out: val" in summary.notices
