"""Loads each dataset under a folder with TFDS, in both ways, and prints what its steps hold."""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds

tfds.core.utils.gcs_utils._is_gcs_disabled = True


def plain(value):
    if isinstance(value, dict):
        return {name: plain(member) for name, member in value.items()}
    return value.decode() if isinstance(value, bytes) else np.asarray(value).tolist()


def episodes_of(builder, split):
    episodes = tfds.as_numpy(builder.as_dataset(split=split))
    return [plain(each["episode_metadata"]) | {"steps": list(map(plain, each["steps"]))} for each in episodes]


def describe(root, name):
    by_name, by_folder = tfds.builder(name, data_dir=root), tfds.builder_from_directory(root / name / "1.0.0")
    # Octo and OpenVLA take a share of the episodes, with their steps undecoded.
    whole = by_name.as_dataset(split="train[:50%]", decoders={"steps": tfds.decode.SkipDecoding()})
    return {
        "splits": {split: episodes_of(by_name, split) for split in by_name.info.splits},
        "train_by_folder": episodes_of(by_folder, "train"),
        "undecoded": [list(each["steps"]["action"].shape) for each in whole],
    }


print(json.dumps({folder.name: describe(folder.parent, folder.name) for folder in Path(sys.argv[1]).iterdir()}))
