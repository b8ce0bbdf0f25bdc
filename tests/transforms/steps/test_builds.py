"""Steps in a build, and in a pipeline of the user's."""

import json
import shutil

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from PIL import Image

from shardwright.dataset import check_paths, open_dataset, read_manifest
from shardwright.pipelines import BuildFailed, build
from shardwright.transforms import Apply, MakeClips, WriteDataset
from tests.support.media import write_video

STEPS = """
import os
from shardwright.formats import BadInput
from shardwright.schemas import Float, Int
from shardwright.transforms import step

@step(adds={"brightness": Float()})
def bright(record, least=0):
    record["brightness"] = record["image"].mean()
    if record["brightness"] == 70:
        raise BadInput("grey", "it is too grey")
    return record if record["brightness"] >= least else None

@step(adds={"batch": Int()}, batch=4)
def count(batch):
    return [record | {"batch": len(batch)} for record in batch]

def repeat(row):
    if row["n"] == 3:
        raise BadInput("odd", "3 is odd")
    return [row] * int(row["n"])

@step(adds={"length": Int()})
def early(clip):
    return None if clip["filename"] == "b.mp4" else clip | {"length": len(clip["frames"])}

def fail(record):
    assert record["filename"] != os.environ.get("FAIL_ON"), "not this one"
    return record
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "steps.py").write_text(STEPS)
    for level in range(0, 100, 10):
        (tmp_path / "in" / "ab"[level > 0]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.full((8, 8, 3), level, np.uint8)).save(tmp_path / "in" / "ab"[level > 0] / f"{level}.png")
    return tmp_path


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_steps_add_drop_and_reject_and_their_work_is_reused(folder):
    (folder / "job.yaml").write_text("apply:\n  - step: steps.py:bright\n    least: 15\n  - steps.py:count\n")
    summary = build("table", "in", "out", config="job.yaml", workers=1)
    records = list(open_dataset("out"))
    assert sorted(record["brightness"] for record in records) == [20, 30, 40, 50, 60, 80, 90]
    assert max(record["batch"] for record in records) == 4
    dropped = [{"key": name, "source": name, "step": "bright"} for name in ("a/0.png", "b/10.png")]
    assert lines_of(folder / "out/dropped.jsonl") == dropped
    assert lines_of(folder / "out/rejects.jsonl") == [
        {"source": "b/70.png", "reason": "grey", "detail": "it is too grey"}
    ]
    assert (summary.dropped_by_step, summary.rejects, summary.sources) == ({"bright": 2}, 1, 10)
    assert read_manifest("out").options["apply"] == ["bright", "count"]
    assert read_manifest("out").options["added_fields"] == ["brightness", "batch"]
    assert check_paths(["out"]).ok
    shutil.copytree("out", "edited")
    (folder / "edited/dropped.jsonl").write_text("")
    assert [fault.file for fault in check_paths(["edited"]).faults] == ["edited/dropped.jsonl"]

    (folder / "in/b/90.png").unlink()
    again = build("table", "in", "out", config="job.yaml", max_rejects=1)
    assert (again.built, again.records) == (0, 6)
    assert lines_of(folder / "out/dropped.jsonl") == dropped

    changed = build("table", "in", "out", apply="steps.py:bright", max_rejects=1)
    assert (changed.built, changed.records, changed.dropped) == (9, 8, 0)
    assert not (folder / "out/dropped.jsonl").exists()


def test_each_row_is_a_source_of_its_own(folder):
    (folder / "t.csv").write_text("n,word\n2,a\n0,b\n3,c\n1,d\n")
    summary = build("table", "t.csv", "out", apply=["steps.py:repeat"], shuffle=False, max_rejects=1)
    assert [row["word"] for row in open_dataset("out")] == ["a", "a", "d"]
    assert list(open_dataset("out").keys()) == ["t.csv:2~0", "t.csv:2~1", "t.csv:5~0"]
    assert lines_of(folder / "out/dropped.jsonl") == [{"key": "t.csv:3", "source": "t.csv:3", "step": "repeat"}]
    assert [line["source"] for line in lines_of(folder / "out/rejects.jsonl")] == ["t.csv:4"]
    assert summary.sources == 4


def test_an_exception_stops_the_build_and_finished_work_is_kept(folder, monkeypatch):
    for name in "ab":
        write_video(folder / "videos" / f"{name}.mp4", 4 + (name == "b"))
    monkeypatch.setattr("shardwright.transforms.engine.tasks._MOST_SOURCES", 1)
    monkeypatch.setenv("FAIL_ON", "b.mp4")
    options = {"frames": 4, "size": 16, "workers": 1, "apply": ["steps.py:fail"]}
    with pytest.raises(BuildFailed, match=r'(?s)b.mp4#000000 of the source b.mp4.*steps.py", line 28.*not this one'):
        build("clips", "videos", "out", **options)
    monkeypatch.delenv("FAIL_ON")
    summary = build("clips", "videos", "out", **options)
    assert (summary.built, summary.reused) == (1, 1)


def test_a_pipeline_with_the_step_writes_what_the_build_writes(folder):
    for name in "ab":
        write_video(folder / "videos" / f"{name}.mp4", 8 + (name == "b"))
    build("clips", "videos", "built", frames=4, size=16, apply=["steps.py:early"])
    with beam.Pipeline(FnApiRunner()) as pipeline:
        _ = pipeline | MakeClips("videos", frames=4, size=16) | Apply("steps.py:early") | WriteDataset("piped")
    assert [clip["length"] for clip in open_dataset("piped")] == [4, 4]
    assert read_manifest("piped") == read_manifest("built")
    assert [line["key"] for line in lines_of(folder / "piped/dropped.jsonl")] == ["b.mp4#000000", "b.mp4#000004"]
