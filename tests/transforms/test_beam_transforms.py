"""The transforms for users' own pipelines, on Beam's local runner."""

from pathlib import Path

import apache_beam as beam
import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, equal_to

from shardwright.dataset import check_paths, open_dataset
from shardwright.formats import UsageError
from shardwright.schemas import Int, Schema, Text
from shardwright.transforms import (
    MakeClips,
    MakeEgomotion,
    MakeMagnification,
    MakeScenes,
    ReadDataset,
    ReadImages,
    ReadPoseLogs,
    ReadVideos,
    WriteDataset,
)
from tests.support.demos import MAKERS
from tests.support.lines import files_of, index_of, manifest_of, read_with_tensorflow, rejects_of
from tests.support.media import number_of, write_frames, write_video

PROJECT = Path(__file__).parents[2]
SCHEMA = Schema(text=Text(), number=Int(min=0))
PAIRS = [(f"user{n % 30}", {"text": f"line {n}", "number": n}) for n in range(3000)]


def local(workers=1):
    options = PipelineOptions([], direct_num_workers=workers, direct_running_mode="multi_threading")
    return beam.Pipeline("FnApiRunner", options if workers > 1 else PipelineOptions([]))


def write(output, elements, schema=SCHEMA, workers=1, **options):
    with local(workers) as pipeline:
        pipeline | beam.Create(elements) | WriteDataset(output, schema, **options)


def test_a_collection_is_validated_split_and_written_alike_however_it_is_bundled(tf, tmp_path):
    elements = [*PAIRS, ("user0", {"text": "bad", "number": -1})]
    write(tmp_path / "a", elements, splits="train=0.7,val=0.3")
    write(tmp_path / "b", elements[::-1], workers=2, splits="train=0.7,val=0.3")
    assert files_of(tmp_path / "a") == files_of(tmp_path / "b")
    (train,), (val,) = (read_with_tensorflow(tf, tmp_path / "a", split) for split in ("train", "val"))
    assert sorted(train + val) == sorted(values["text"] for _, values in PAIRS)
    assert len({(row["source"], row["split"]) for row in index_of(tmp_path / "a")}) == 30
    (reject,) = rejects_of(tmp_path / "a")
    assert (reject["source"], reject["reason"]) == ("user0", "invalid")
    assert "'number': expected at least 0, found -1" in reject["detail"]
    assert not (tmp_path / "a" / ".cache").exists()


def test_failing_data_fails_the_pipeline_and_leaves_the_old_dataset(tmp_path):
    write(tmp_path, [{"x": 1.5, "y": [1, 2]}], schema=None)
    before = files_of(tmp_path)
    assert open_dataset(tmp_path)[0]["y"].tolist() == [1, 2]
    for elements, said in (([{"x": 1}, {"x": None}], "Too many rejects: 1 of 2"), ([], "no records")):
        with pytest.raises(Exception, match=said):
            write(tmp_path, elements, schema=None)
    assert files_of(tmp_path) == before


@pytest.mark.parametrize("options", [{"shuffle": False}, {"limit": 1}, {"shrads": 2}, {"splits": "a=2"}])
def test_options_are_checked_when_the_graph_is_built(tmp_path, options):
    with pytest.raises(UsageError):
        WriteDataset(tmp_path, **options)


def test_one_compressed_shard_is_read_in_many_tasks(tmp_path):
    write(tmp_path, PAIRS)
    assert manifest_of(tmp_path)["splits"]["train"]["shards"][0]["bytes"] > 20_000
    with local() as pipeline:
        assert_that(pipeline | ReadDataset(tmp_path, with_sources=True, task_bytes=3000), equal_to(PAIRS))


def test_videos_images_and_poses_are_read_and_a_damaged_source_gives_nothing(tmp_path):
    write_video(tmp_path / "videos" / "cat" / "a.mp4", 20, fps=10)
    (write_frames(tmp_path / "videos" / "dog" / "b", 3) / "frame2.png").write_text("no image")
    write_video(tmp_path / "drive" / "c.mp4", 4)
    (tmp_path / "drive" / "c.txt").write_text("timestamp tx ty tz qx qy qz qw\n0 1 2 3 0 0 0 1\n0.5 1 2 4 0 0 0 1\n")
    with local() as pipeline:
        frames = pipeline | ReadVideos(tmp_path / "videos", fps=2, folder_fps=2)
        seen = frames | beam.MapTuple(
            lambda name, frame: (name, frame["text"], number_of(frame["image"]), frame["time_s"])
        )
        assert_that(seen, equal_to([("cat/a.mp4", "cat", n, n / 10) for n in (0, 5, 10, 15)]), label="frames")
        assert_that(frames.rejects | beam.Map(lambda reject: reject.source), equal_to(["dog/b"]), label="rejects")
        images = pipeline | ReadImages(tmp_path / "videos", size="8x6") | "Images" >> beam.Values()
        shapes = images | "Shapes" >> beam.Map(lambda each: (number_of(each["image"]), each["image"].shape))
        assert_that(shapes, equal_to([(0, (6, 8, 3)), (1, (6, 8, 3))]), label="images")
        logs = pipeline | ReadPoseLogs(tmp_path / "drive") | "Logs" >> beam.Values()
        forward = logs | "Forward" >> beam.Map(lambda log: log["world_from_camera"][0, :, 0].round().tolist())
        assert_that(forward, equal_to([[0, 0, 1]]), label="poses")  # TUM's z points forward.


@pytest.mark.parametrize(
    ("kind", "make", "options"),
    [
        ("clips", MakeClips, {"size": 16}),
        ("egomotion", MakeEgomotion, {"size": 16, "axes": "rdf"}),
        ("scenes", MakeScenes, {}),
        ("magnification", MakeMagnification, {"size": 32, "synthesize": 5}),
    ],
)
def test_each_kind_is_made_in_a_pipeline(tmp_path, kind, make, options):
    input, *_ = MAKERS[kind](tmp_path / "in")
    with local() as pipeline:
        pipeline | make(input, **options) | WriteDataset(tmp_path / "out", max_rejects="50%")
    report = check_paths(tmp_path / "out", kind=kind)
    assert (report.faults, manifest_of(tmp_path / "out")["kind"]) == ([], kind)
    assert report.records > 1
