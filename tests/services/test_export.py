"""Exports, as TFDS, Grain and webdataset read them."""

import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from shardwright.dataset import open_dataset, read_manifest
from shardwright.pipelines import build
from shardwright.pipelines.export import FORMATS, export_dataset
from shardwright.schemas import Float
from shardwright.transforms import step
from tests.dataset.given import write_given
from tests.services.readers import run_reader
from tests.support import every_field
from tests.support.demos import MAKERS
from tests.support.exports import export_in_this_process
from tests.support.lines import index_of

RECORDS = [every_field.values(number) for number in range(4)]
PICTURES = ("photo", "any_channels", "instances", "frames")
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
    for name in ("fields", "compressed", "plain", "clips"):
        for to in FORMATS:
            export = export_dataset if name == "clips" else export_in_this_process
            export(top / name / "out", top / "exports" / to / name / "1.0.0", to)
    assert len(run_reader("loaders", Path(__file__).parent / "scripts/read_exports.py", top / "exports")) == 12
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


@pytest.mark.parametrize("to", ["tfds", "array_record"])
def test_clips_have_their_frames_and_what_a_step_added(top, to):
    splits = read(top, to, "clips")["records"]
    assert splits.keys() == {"train", "val"}
    for split, records in splits.items():
        for found, clip in zip(records, open_dataset(top / "clips/out", split), strict=True):
            assert np.shape(found["frames"]) == (4, 16, 24, 3)
            assert np.abs(np.array(found["frames"], int) - clip["frames"]).mean() < 5  # TensorFlow rounds more.
            assert (found["label"], found["brightness"]) == (clip["label"], clip["brightness"])
    assert read(top, "tfds", "clips")["shapes"]["frames"] == (4, 16, 24, 3)


def test_grain_gives_examples_with_the_very_pictures_of_the_dataset(top, tf):
    example = tf.train.Example.FromString(read(top, "array_record", "fields")["last_serialized"])
    assert example.features.feature["frames"].bytes_list.value == RECORDS[-1]["frames"]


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
