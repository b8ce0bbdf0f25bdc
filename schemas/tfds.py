"""Describes records and shards in the files that TensorFlow Datasets (TFDS) reads, without importing it.

A record is described by a tree of `Node`, whose root is a `features_dict`. `metadata_files` turns that into files.

>>> from shardwright.schemas import Jpeg
>>> features = features_dict({"image": feature_of(Jpeg()), "label": class_label({"cat": 1, "dog": 2})})
>>> files = metadata_files("pets", features, {"train": SplitShards(lengths=(3, 2), bytes=1000)})
>>> sorted(files), files["label.labels.txt"]
(['dataset_info.json', 'features.json', 'label.labels.txt'], b'0\\ncat\\ndog\\n')
"""

import dataclasses
import json
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from shardwright.formats.errors import UsageError
from shardwright.schemas import Float, Int, Jpeg, Png, Raw, Text
from shardwright.schemas.fields import Bytes, Field, Repeated, Sequence, Shape
from shardwright.schemas.sound import Sound

FEATURES = "features.json"
DATASET_INFO = "dataset_info.json"
VERSION = "1.0.0"

SHARD_TEMPLATE = "{SPLIT}-{SHARD_X_OF_Y}.{FILEFORMAT}"
"""The default names of Shardwright's shards, such as `train-00000-of-00002.tfrecord`, as TFDS spells them."""

FileFormat = Literal["tfrecord", "array_record"]
Encoding = Literal["none", "bytes", "zlib"]

_PACKAGE = "tensorflow_datasets.core.features"


@dataclass(frozen=True)
class Node:
    """A feature of TFDS.

    Attributes:
        declared: Its entry in `features.json`.
        class_names: For each class label within it, by the names that lead there, the name of every label from 0.
    """

    declared: dict[str, Any]
    class_names: Mapping[tuple[str, ...], list[str]] = dataclasses.field(default_factory=dict)


@dataclass(frozen=True)
class SplitShards:
    """The number of records in each shard of a split, and the size of all its shards."""

    lengths: tuple[int, ...]
    bytes: int


def features_dict(children: Mapping[str, Node]) -> Node:
    """Groups features by name. A record holds the child `b` of the group `a` as `a/b`."""
    body = {"features": {name: child.declared for name, child in children.items()}}
    class_names = {
        (name, *path): names for name, child in children.items() for path, names in child.class_names.items()
    }
    return Node(_declare("features_dict.FeaturesDict", "featuresDict", body), class_names)


def nested_dict(leaves: Mapping[str, Node]) -> Node:
    """As `features_dict`, but makes a group of each part of a name that ends in a slash. The record stays the same."""
    children: dict[str, Node] = {}
    groups: dict[str, dict[str, Node]] = {}
    for name, leaf in leaves.items():
        group, _, rest = name.partition("/")
        if rest and group not in leaves:
            groups.setdefault(group, {})[rest] = leaf
        else:
            children[name] = leaf
    return features_dict(children | {group: nested_dict(members) for group, members in groups.items()})


def sequence(item: Node, length: int | None = None) -> Node:
    """Repeats a feature. The items of each of its leaves lie end to end in that leaf's list."""
    return Node(_declare("sequence_feature.Sequence", "sequence", _repeat(item, length)), item.class_names)


def nested_dataset(item: Node) -> Node:
    """As `sequence`, but TFDS gives the items as a dataset of their own, as RLDS has its steps."""
    return Node(_declare("dataset_feature.Dataset", "sequence", _repeat(item, None)), item.class_names)


def tensor(shape: Shape, dtype: DTypeLike, encoding: Encoding = "none") -> Node:
    """Numbers or strings in a flat list or, with an encoding, a little-endian array in one bytes value."""
    is_scalar = not shape and encoding == "none"
    body = {"shape": _shape(shape), "dtype": _dtype(dtype), "encoding": encoding}
    return Node(_declare("scalar.Scalar" if is_scalar else "tensor_feature.Tensor", "tensor", body))


def text() -> Node:
    return Node(_declare("text_feature.Text", "text", {}))


def image(field: Jpeg | Png) -> Node:
    return Node(_declare("image_feature.Image", "image", _pictures(field, field.shape)))


def video(frame: Jpeg | Png, length: int | None = None) -> Node:
    """An image file for each frame, all in one list."""
    return Node(_declare("video_feature.Video", "video", _pictures(frame, (length, *frame.shape))))


def audio(field: Sound) -> Node:
    body = {
        "shape": _shape(field.shape),
        "dtype": _dtype(field.dtype),
        "sampleRate": str(field.rate),
        "encoding": "NONE",
    }
    return Node(_declare("audio_feature.Audio", "audio", body))


def class_label(classes: Mapping[str, int]) -> Node:
    """One label. TFDS needs a name for every label from 0, so one that no class has is named by its number."""
    by_label = {label: " ".join(name.split()) for name, label in classes.items()}  # The file has a name a line.
    names: dict[str, None] = {}
    taken = set(by_label.values())
    for label in range(max(by_label) + 1):
        name = by_label.get(label) or str(label)
        while name in names or (label not in by_label and name in taken):
            name += "_"
        names[name] = None
    body = {"numClasses": str(len(names))}
    return Node(_declare("class_label_feature.ClassLabel", "classLabel", body), {(): list(names)})


def feature_of(field: Field | Sequence) -> Node:
    """Describes a field of an Example as it is stored. Raises ValueError where TFDS has no feature for that."""
    match field:
        case Jpeg() | Png():
            return image(field)
        case Repeated(of=Jpeg() | Png() as frame) if frame.stacks:
            return video(frame, field.length)
        case Repeated():
            return sequence(feature_of(field.of), field.length)
        case Sound():
            return audio(field)
        case Text(shape=()):
            return text()
        case Int() | Float() | Text() | Bytes():
            return tensor(field.shape, field.dtype)
        case Raw() if field.dtype != "uint32":  # TensorFlow's `decode_raw` lacks that type.
            return tensor(field.shape, field.dtype, "bytes")
    raise ValueError(f"TFDS cannot read {field!r} as it is stored")


def dataset_name(wanted: str) -> str:
    """Returns the nearest name that TFDS accepts, which has only lower-case letters, digits and underscores.

    >>> dataset_name("Pick & place (2)"), dataset_name("2024")
    ('pick_place_2', 'dataset_2024')
    """
    plain = unicodedata.normalize("NFKD", wanted).encode("ascii", "ignore").decode()
    words = re.findall("[a-z0-9]+", plain.lower())
    return "_".join(words if words and words[0][0].isalpha() else ["dataset", *words])


def metadata_files(
    name: str,
    features: Node,
    splits: Mapping[str, SplitShards],
    *,
    version: str = VERSION,
    file_format: FileFormat = "tfrecord",
    template: str = SHARD_TEMPLATE,
    description: str = "",
) -> dict[str, bytes]:
    """Returns, by name, the files that let TFDS read the shards that lie beside them.

    Args:
        name: A result of `dataset_name`.
        template: The names of the shards, which must hold uncompressed Examples.
    """
    if "all" in splits:
        raise UsageError("To TFDS, 'all' means every split, so no split can have that name. Give it another.")
    listed = [
        {
            "name": split,
            "shardLengths": list(map(str, shards.lengths)),
            "numBytes": str(shards.bytes),
            "filepathTemplate": template,
        }
        for split, shards in splits.items()
    ]
    info = {"name": name, "version": version, "description": description, "fileFormat": file_format, "splits": listed}
    files = {FEATURES: _to_json(features.declared)}
    for path, names in features.class_names.items():
        stem = "-".join(step.replace("/", ".") for step in path)
        files[f"{stem}.labels.txt"] = "".join(f"{each}\n" for each in names).encode()
    return files | {DATASET_INFO: _to_json(info)}


def _declare(python_class: str, key: str, body: dict[str, Any]) -> dict[str, Any]:
    return {"pythonClassName": f"{_PACKAGE}.{python_class}", key: body}


def _repeat(item: Node, length: int | None) -> dict[str, Any]:
    return {"feature": item.declared, "length": _size(length)}


def _pictures(field: Jpeg | Png, shape: Shape) -> dict[str, Any]:
    body = {"shape": _shape(shape), "dtype": _dtype(field.dtype)}
    if field.channels is None:  # TFDS refuses a format beside an open number of channels, and reads either without.
        return body
    return body | {"encodingFormat": "jpeg" if isinstance(field, Jpeg) else "png"}


def _shape(shape: Shape) -> dict[str, list[str]]:
    return {"dimensions": list(map(_size, shape))} if shape else {}


def _size(size: int | None) -> str:
    return str(-1 if size is None else size)


def _dtype(dtype: DTypeLike) -> str:
    return "string" if dtype == "string" else np.dtype(dtype).name


def _to_json(document: dict[str, Any]) -> bytes:
    return json.dumps(document, indent=2).encode() + b"\n"
