"""Exports, as TFDS, Grain and webdataset read them."""

import io
import pickle
import uuid
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from shardwright.dataset import open_dataset, read_manifest
from shardwright.formats import storage
from shardwright.pipelines import build
from shardwright.pipelines.export import FORMATS, export_dataset
from shardwright.schemas import Float, Jpeg
from shardwright.schemas.fields import innermost
from shardwright.transforms import step
from tests.dataset.given import write_given
from tests.services.readers import run_reader
from tests.support import every_field
from tests.support.demos import MAKERS
from tests.support.exports import export_in_this_process
from tests.support.lines import files_of, index_of

RECORDS = [every_field.values(number) for number in range(4)]
PICTURES = ("photo", "any_channels", "instances", "frames")
KINDS = {
    "detection": {"instance_masks": True},
    "episodes": {"size": 16, "compression": "gzip"},
    "lidar": {"targets": "pointpillars"},
}
PLAIN = [{"label": 1, "sizes": [1.5, 2.5], "note": "only here"}, {"label": 2, "sizes": [3.5]}]


@step(adds={"brightness": Float()})
def measure(clip):
    return clip | {"brightness": clip["frames"].mean()}


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    """Holds some datasets in NAME/out, and what the readers made of their exports."""
    top = tmp_path_factory.mktemp("exports")
    for name, compression in (("fields", "none"), ("compressed", "gzip")):
        write_given(
            top / name, every_field.SCHEMA, RECORDS, classes=every_field.CLASSES, compression=compression, shards=2
        )
    write_given(top / "plain", None, PLAIN)
    videos, *_ = MAKERS["clips"](top / "videos")
    build("clips", videos, top / "clips/out", size="24x16", frames=4, splits="train=0.5,val=0.5", apply=[measure])
    for kind, options in KINDS.items():
        input, *_ = MAKERS[kind](top / kind / "in")
        build(kind, input, top / kind / "out", limit=2, workers=1, **options)
    for name in ("fields", "compressed", "plain", "clips", *KINDS):
        for to in FORMATS:
            export = export_dataset if (name, to) == ("clips", "array_record") else export_in_this_process
            export(top / name / "out", top / "exports" / to / name / "1.0.0", to)
    run_reader("loaders", Path(__file__).parent / "scripts/read_exports.py", top / "exports")
    return top


def read(top, to, name):
    return pickle.loads((top / "exports" / to / f"{name}.pickle").read_bytes())


def as_lists(value):
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list):
        return [as_lists(each) for each in value]
    return value.encode() if isinstance(value, str) else value


def pixels(files):
    if isinstance(files, list):
        return [pixels(each) for each in files]
    return np.atleast_3d(Image.open(io.BytesIO(files)))


@pytest.mark.parametrize("to", ["tfds", "array_record"])
@pytest.mark.parametrize("name", ["fields", "compressed"])
@pytest.mark.parametrize("field", every_field.SCHEMA.fields)
def test_tfds_gives_every_sort_of_field_its_values(top, to, name, field):
    expected = [pixels(record[field]) if field in PICTURES else record[field] for record in RECORDS]
    assert as_lists([record[field] for record in read(top, to, name)["records"]["train"]]) == as_lists(expected)


@pytest.mark.parametrize("to", ["tfds", "array_record"])
def test_tfds_names_the_classes_by_their_labels(top, to):
    assert read(top, to, "fields")["class_names"] == {"label": ["0", "cat", "2", "big dog"]}


def flat(nested, prefix=""):
    """Joins nested names with slashes, and turns a list of steps into a list for each name."""
    if isinstance(nested, list) and nested and isinstance(nested[0], dict):
        steps = [flat(each, prefix) for each in nested]
        return {name: [each[name] for each in steps] for name in steps[0]}
    if isinstance(nested, dict):
        return {path: value for name, own in nested.items() for path, value in flat(own, f"{prefix}/{name}").items()}
    return {prefix[1:]: nested}


def require_same_records(splits, dataset):
    assert splits.keys() == read_manifest(dataset).splits.keys()
    for split, records in splits.items():
        stored = open_dataset(dataset, split)
        for found, record in zip(map(flat, records), stored, strict=True):
            assert found.keys() == record.keys()
            for name, value in record.items():
                if isinstance(innermost(stored.schema.fields[name]), Jpeg):  # TensorFlow's decoder rounds more.
                    assert np.shape(found[name]) == np.shape(value), name
                    assert np.abs(np.array(found[name], int) - value).mean() < 5, name
                elif isinstance(value, np.ndarray) and value.size:
                    assert np.array_equal(found[name], value), name
                else:
                    assert as_lists(found[name]) == as_lists(value), name


@pytest.mark.parametrize("to", ["tfds", "array_record"])
@pytest.mark.parametrize("kind", ["clips", *KINDS])
def test_tfds_gives_what_open_dataset_gives(top, to, kind):
    require_same_records(read(top, to, kind)["records"], top / kind / "out")


def test_clips_have_frames_of_a_known_shape_and_episodes_have_steps(top):
    assert read(top, "tfds", "clips")["shapes"]["frames"] == (4, 16, 24, 3)
    assert read(top, "tfds", "clips")["shapes"]["brightness"] == ()
    first_step = read(top, "tfds", "episodes")["records"]["train"][0]["steps"][0]
    assert (first_step["is_first"], "state" in first_step["observation"]) == (True, True)


def test_grain_gives_examples_with_the_very_pictures_of_the_dataset(top):
    example = read(top, "array_record", "fields")["last_serialized"]
    assert [frame in example for frame in RECORDS[-1]["frames"]] == [True] * 3


@pytest.mark.parametrize("to", ["tfds", "array_record"])
def test_a_feature_that_some_plain_records_lack_is_empty_in_those(top, to):
    records = [
        {name: as_lists(own) for name, own in each.items()} for each in read(top, to, "plain")["records"]["train"]
    ]
    assert records == [
        {"label": 1, "sizes": [1.5, 2.5], "note": [b"only here"]},
        {"label": 2, "sizes": [3.5], "note": []},
    ]


@pytest.mark.parametrize(("name", "raw"), [("fields", "npy"), ("compressed", "npy.gz")])
def test_webdataset_gives_every_sort_of_field_its_values(top, name, raw):
    for number, (sample, record) in enumerate(
        zip(read(top, "webdataset", name)["records"]["train"], RECORDS, strict=True)
    ):
        small = {field: record[field] for field in ("label", "flag", "weight", "caption", "tags", "words")}
        expected = {
            "json": small | {"__key__": f"given#{number}", "__source__": "given"},
            "cls": record["label"],
            "object.boxes.npy": record["object/boxes"],
            f"exacttime.{raw}": record["exactTime"],
            "heat.npy.gz": record["heat"],
            "blob.bin": record["blob"],
            "photo.jpg": record["photo"],
            "any_channels.png": record["any_channels"],
        }
        expected |= {f"{field}.npy": record[field] for field in ("ids", "audio", "track")}
        expected |= {f"{field}.{raw}": record[field] for field in ("points", "counts", "occupied", "depths", "poses")}
        endings = {
            "blobs": "bin",
            "instances": "png",
            "frames": "jpg",
            "regions": "npy",
            "columns": "npy",
            "clouds": raw,
        }
        for field, ending in endings.items():
            expected |= {f"{field}.{step:06}.{ending}": value for step, value in enumerate(record[field])}
        found = {file: as_lists(value) for file, value in sample.items() if not file.startswith("__")}
        assert found == {file: as_lists(value) for file, value in expected.items()}


def test_webdataset_decodes_the_frames_of_clips_and_names_their_sources(top):
    found = read(top, "webdataset", "clips")
    assert found["shapes"]["frames.000003.jpg"] == (16, 24, 3)
    keys = {(split, each["json"]["__key__"]) for split, samples in found["records"].items() for each in samples}
    assert keys == {(row["split"], row["key"]) for row in index_of(top / "clips/out")}
    assert len(keys) == sum(split.records for split in read_manifest(top / "clips/out").splits.values())


def test_a_merge_and_an_export_in_a_bucket_give_the_local_bytes(top, s3):
    remote = f"{s3}/{uuid.uuid4().hex}"
    for name, data in files_of(top / "clips/out").items():
        storage.write(f"{remote}/sets/one/{name}", data)
        storage.write(f"{remote}/sets/same/{name}", data)
    build("records", f"{remote}/sets", f"{remote}/merged", workers=1)
    export_in_this_process(f"{remote}/merged", f"{remote}/clips/1.0.0", "array_record")
    assert files_of(f"{remote}/clips/1.0.0") == files_of(top / "exports/array_record/clips/1.0.0")
