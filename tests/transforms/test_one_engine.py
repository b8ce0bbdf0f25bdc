"""The transforms write what the command writes, and a dataset can be read and written again without loss."""

import shutil

import apache_beam as beam
import numpy as np
import pytest

from shardwright.dataset import check_paths, open_dataset
from shardwright.formats import UsageError
from shardwright.pipelines import build
from shardwright.schemas import Int, Schema
from shardwright.transforms import (
    MakeClips,
    MakeEgomotion,
    MakeMagnification,
    MakeRecords,
    MakeScenes,
    ReadDataset,
    ReadImages,
    WriteDataset,
)
from shardwright.transforms.recipe import Search
from tests.support.demos import MAKERS
from tests.support.lines import LINES, files_of, index_of, manifest_of, rejects_of, write_sources

HALVES = {"splits": "train=0.5,val=0.5"}


def local():
    return beam.Pipeline("FnApiRunner")


def make_lines(input, **options):
    settings = LINES.options(**options)
    return MakeRecords(*LINES.prepare(Search(str(input), lambda _: False, {}), settings), settings)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clips")
    input, *_ = MAKERS["clips"](folder / "in")
    build("clips", input, folder / "out", size=16, frames=16, **HALVES)
    return folder / "out"


@pytest.mark.parametrize(
    ("kind", "make", "making", "writing"),
    [
        ("clips", MakeClips, {"size": 16, "exclude": "*3*"}, {**HALVES, "shards": 2}),
        ("egomotion", MakeEgomotion, {"size": 16, "axes": "rdf"}, {}),
        ("scenes", MakeScenes, {}, {}),
        ("magnification", MakeMagnification, {"size": 32, "synthesize": 5, "seed": 1, **HALVES}, {}),
    ],
)
def test_the_transforms_write_the_commands_bytes_and_a_copy_has_the_same_records(tmp_path, kind, make, making, writing):
    input, *_ = MAKERS[kind](tmp_path / "in")
    build(kind, input, tmp_path / "built", **making, **writing, max_rejects="50%")
    with local() as pipeline:
        pipeline | make(input, **making) | WriteDataset(tmp_path / "piped", **writing, max_rejects="50%")
    assert files_of(tmp_path / "piped") == files_of(tmp_path / "built")

    with local() as pipeline:
        pipeline | ReadDataset(tmp_path / "built") | WriteDataset(tmp_path / "copy")
    if kind != "scenes":  # A build deflates a scene's runs of zeros apart from the rest.
        assert files_of(tmp_path / "copy") == files_of(tmp_path / "built")
    copied, built = (
        [(row["split"], row["key"], row["crc"]) for row in index_of(tmp_path / name)] for name in ("copy", "built")
    )
    assert copied == built
    assert check_paths(tmp_path / "copy", kind=kind).faults == []


def test_spans_crashes_and_failed_spans_come_out_as_in_a_build(tmp_path):
    write_sources(tmp_path / "in", 6)
    write_sources(tmp_path / "in/test", 2)
    faults = {"crash": "a\nb\n!crash", "late": "a\nb\nc\n!reject undecodable", "partly": "a\n!skip", "empty": ""}
    for name, text in {**faults, "odd": f"a\nb\n!indivisible {tmp_path}/log\nc"}.items():
        (tmp_path / "in" / name).write_text(text)
    build(LINES, tmp_path / "in", tmp_path / "built", span_lines=2, max_rejects=4, **HALVES)
    with local() as pipeline:
        pipeline | make_lines(tmp_path / "in", span_lines=2) | WriteDataset(tmp_path / "piped", max_rejects=4, **HALVES)
    assert [reject["source"] for reject in rejects_of(tmp_path / "piped")] == sorted(faults)
    assert files_of(tmp_path / "piped") == files_of(tmp_path / "built")


def test_rejects_are_listed_from_every_transform_upstream_through_any_steps(tmp_path):
    write_sources(tmp_path / "in", 3)
    (tmp_path / "in/bad.txt").write_text("!reject undecodable")
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos/broken.png").write_text("no image")
    with local() as pipeline:
        lines = pipeline | make_lines(tmp_path / "in")
        photos = pipeline | ReadImages(tmp_path / "photos")
        changed = (
            lines
            | beam.Reshuffle()
            | beam.MapTuple(lambda name, line, _=None: (name, {**line, "number": 7}), beam.pvalue.AsList(photos))
        )
        changed | WriteDataset(tmp_path / "out", like=lines, rejects=lines.rejects, max_rejects=2)
    assert [reject["source"] for reject in rejects_of(tmp_path / "out")] == ["bad.txt", "broken.png"]
    assert manifest_of(tmp_path / "out")["kind"] == "lines"
    assert [record["number"] for record in open_dataset(tmp_path / "out")] == [7] * 15


def test_equal_records_are_all_kept_under_keys_of_their_own(tmp_path):
    with local() as pipeline:
        elements = [{"x": 1}] * 5 + [("a", {"x": 2})] * 4
        pipeline | beam.Create(elements) | WriteDataset(tmp_path, Schema(x=Int()), shard_records=2)
    dataset = open_dataset(tmp_path)
    assert sorted(dataset[key]["x"] for key in set(dataset.keys())) == [1] * 5 + [2] * 4
    assert check_paths(tmp_path).faults == []
    with local() as pipeline:
        pipeline | ReadDataset(tmp_path) | WriteDataset(tmp_path / "copy")
    assert index_of(tmp_path / "copy") == index_of(tmp_path)


def test_each_invalid_record_counts_although_their_faults_are_alike(tmp_path):
    with pytest.raises(Exception, match="Too many rejects: 9 of 10 rows"), local() as pipeline:
        pipeline | beam.Create([("a", {"x": 1})] + [("a", {"x": None})] * 9) | WriteDataset(tmp_path, Schema(x=Int()))


def test_like_keeps_kind_and_classes_and_only_changed_pictures_are_encoded_again(clips, tmp_path):
    def darken_masks(record):
        record["masks"][:] = 1
        return record

    with local() as pipeline:
        records = pipeline | ReadDataset(clips, "val")
        records | beam.Map(darken_masks) | WriteDataset(tmp_path, like=records)
    for name in ("kind", "classes", "schema"):
        assert manifest_of(tmp_path)[name] == manifest_of(clips)[name]
    assert list(manifest_of(tmp_path)["splits"]) == ["val"]
    for old, new in zip(open_dataset(clips, "val"), open_dataset(tmp_path, "val"), strict=True):
        assert np.array_equal(old["frames"], new["frames"])
        assert new["masks"].all()


def test_records_that_lost_their_splits_are_not_put_in_train(clips, tmp_path):
    with pytest.raises(Exception, match="with_sources=True"), local() as pipeline:
        pipeline | ReadDataset(clips) | beam.Map(lambda clip: {"label": clip["label"]}) | WriteDataset(tmp_path)
    with local() as pipeline:
        pairs = pipeline | ReadDataset(clips, with_sources=True)
        pairs | beam.MapTuple(lambda name, clip: (name, {"label": clip["label"]})) | WriteDataset(tmp_path)
    kept, original = ({(row["source"], row["split"]) for row in index_of(each)} for each in (tmp_path, clips))
    assert kept == original


def test_sources_can_be_grouped_by_and_keep_their_splits(clips, tmp_path):
    with local() as pipeline:
        counts = pipeline | ReadDataset(clips, with_sources=True) | beam.combiners.Count.PerKey()
        counts | beam.MapTuple(lambda name, count: (name, {"clips": count})) | WriteDataset(tmp_path)
    kept, original = ({(row["source"], row["split"]) for row in index_of(each)} for each in (tmp_path, clips))
    assert kept == original


@pytest.mark.parametrize("options", [{"key": "id", **HALVES}, HALVES, {"shuffle": False, "shard_records": 7}], ids=str)
def test_a_copy_of_a_table_is_the_same_files(tmp_path, options):
    (tmp_path / "t.csv").write_text("id,x,tags\n" + "".join(f"r{n % 20},{n / 3},[]\n" for n in range(40)) + "ragged\n")
    build("table", tmp_path / "t.csv", tmp_path / "built", **options)
    with local() as pipeline:
        pipeline | ReadDataset(tmp_path / "built") | WriteDataset(tmp_path / "copy", max_rejects=0)
    assert files_of(tmp_path / "copy") == files_of(tmp_path / "built")


def test_a_source_that_would_move_stops_the_pipeline_unless_the_dataset_is_the_split_file(clips, tmp_path):
    shutil.copytree(clips, out := tmp_path / "out")
    before = {row["source"]: row["split"] for row in index_of(out)}

    def write(**options):
        with local() as pipeline:
            pairs = pipeline | beam.Create([(name, {"x": 1}) for name in before])
            pairs | WriteDataset(out, group_by="/(.*)$|^$", **HALVES, **options)

    with pytest.raises(Exception, match="would now be in"):
        write()
    assert files_of(out) == files_of(clips)
    write(split_file=out)
    assert {row["source"]: row["split"] for row in index_of(out)} == before


def test_wrong_uses_are_refused_when_the_graph_is_built(tmp_path):
    write_sources(tmp_path / "in")
    with pytest.raises(UsageError, match="like= takes"):
        (numbers := local() | beam.Create([1])) | WriteDataset(tmp_path / "out", like=numbers)
    with pytest.raises(UsageError, match="Give it to WriteDataset"):
        MakeClips(tmp_path / "in", **HALVES)


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (lambda name, clip: (clip["text"], clip), "has records in train and in val"),
        (lambda name, clip: (f"train/{name}", {"label": clip["label"]}), "with_sources=True"),
    ],
    ids=["gathered", "renamed"],
)
def test_no_step_can_make_a_leak(clips, tmp_path, step, said):
    schema = open_dataset(clips).schema if "val" in said else None
    with pytest.raises(Exception, match=said), local() as pipeline:
        pipeline | ReadDataset(clips, with_sources=True) | beam.MapTuple(step) | WriteDataset(tmp_path, schema)
    assert files_of(tmp_path) == {}


def test_pictures_are_never_stored_as_numbers(clips, tmp_path):
    with pytest.raises(Exception, match="like="), local() as pipeline:
        pipeline | ReadDataset(clips) | beam.Filter(bool) | WriteDataset(tmp_path)


@pytest.mark.parametrize("key", ["id", None])
def test_the_one_split_that_is_read_is_divided_as_a_build_divides_it(tmp_path, key):
    for name in ("val.csv", "all.csv"):
        (tmp_path / name).write_text("id,x\n" + "".join(f"r{n},{n}\n" for n in range(40)))
    build("table", tmp_path / "val.csv", tmp_path / "whole", key=key)
    build("table", tmp_path / "all.csv", tmp_path / "built", key=key, splits="a=0.5,b=0.5")
    with local() as pipeline:
        pipeline | ReadDataset(tmp_path / "whole", "val") | WriteDataset(tmp_path / "piped", splits="a=0.5,b=0.5")
    piped, built = ({record["id"] for record in open_dataset(tmp_path / name, "a")} for name in ("piped", "built"))
    assert piped == built
