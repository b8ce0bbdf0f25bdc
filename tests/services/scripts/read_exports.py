"""Reads exports with TFDS, Grain and webdataset, and pickles what they give. It runs in the `loaders` environment.

It takes a FOLDER, in which FORMAT/NAME/1.0.0 is each export, and writes FORMAT/NAME.pickle there.
"""

import json
import pickle
import sys
from pathlib import Path

import grain
import numpy as np
import tensorflow as tf
import tensorflow_datasets as tfds
import webdataset
from tensorflow_datasets.core.data_sources.python import PythonDataSource

tfds.core.utils.gcs_utils._is_gcs_disabled = True


def plain(value):
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    if isinstance(value, tf.RaggedTensor):
        return value.to_list()
    if isinstance(value, tf.data.Dataset | PythonDataSource):
        return [plain(each) for each in value]
    return value.numpy() if isinstance(value, tf.Tensor) else value


def class_names(builder):
    features = builder.info.features
    return {name: features[name].names for name in features if hasattr(features[name], "num_classes")}


def read_tfds(folder):
    builder = tfds.builder_from_directory(str(folder))
    in_order = tfds.ReadConfig(interleave_cycle_length=1)
    splits = {split: builder.as_dataset(split, read_config=in_order) for split in builder.info.splits}
    by_name = tfds.load(folder.parent.name, data_dir=str(folder.parents[1]), split="train[:1]", download=False)
    specs = by_name.element_spec
    return {
        "records": {split: [plain(record) for record in records] for split, records in splits.items()},
        "shapes": {name: tuple(spec.shape) for name, spec in specs.items() if isinstance(spec, tf.TensorSpec)},
        "class_names": class_names(builder),
    }


def read_array_record(folder):
    builder = tfds.builder_from_directory(str(folder))
    sources = {split: grain.MapDataset.source(builder.as_data_source(split)) for split in builder.info.splits}
    serialized = grain.sources.ArrayRecordDataSource(sorted(map(str, folder.glob("train-*.array_record"))))
    return {
        "records": {
            split: [plain(source[number]) for number in range(len(source))] for split, source in sources.items()
        },
        "last_serialized": bytes(serialized[len(serialized) - 1]),
        "class_names": class_names(builder),
    }


def read_webdataset(folder):
    records = {}
    for split, listed in json.loads((folder / "info.json").read_text())["splits"].items():
        paths = [str(folder / shard["name"]) for shard in listed["shards"]]
        records[split] = list(webdataset.WebDataset(paths, shardshuffle=False).decode())
    pictures = next(iter(webdataset.WebDataset(paths, shardshuffle=False).decode("rgb8")))
    return {"records": records, "shapes": {name: np.shape(own) for name, own in pictures.items()}}


READERS = {"tfds": read_tfds, "array_record": read_array_record, "webdataset": read_webdataset}

read = []
for export in sorted(Path(sys.argv[1]).glob("*/*/1.0.0")):
    export.parent.with_suffix(".pickle").write_bytes(pickle.dumps(READERS[export.parents[1].name](export)))
    read.append(str(export))
print(json.dumps(read))
