"""A schema with every sort of field, and values for it that are made without any of the code under test."""

import io

import numpy as np
from PIL import Image

from shardwright.schemas import Bytes, Float, Int, Jpeg, Png, Raw, Schema, Sequence, Text
from shardwright.schemas.fields import Repeated
from shardwright.schemas.sound import Sound
from shardwright.schemas.sparse import Sparse

CLASSES = {"cat": 1, "big dog": 3}

SCHEMA = Schema(
    {
        "label": Int(min=0),
        "flag": Int(dtype="bool"),
        "ids": Int((None,), "int32"),
        "weight": Float(),
        "object/boxes": Float((None, 4)),
        "caption": Text(),
        "tags": Text((None,)),
        "blob": Bytes(),
        "blobs": Bytes((None,)),
        "exactTime": Raw("float64", ()),
        "points": Raw("float64", (None, 3)),
        "counts": Raw("uint32", (2,)),
        "occupied": Raw("bool", (2, 2)),
        "heat": Sparse("float32", (40, 2)),
        "audio": Sound(rate=8000),
        "photo": Jpeg(),
        "any_channels": Png(channels=None),
        "instances": Repeated(Png(channels=1)),
        "depths": Repeated(Raw("float32", (2, 2))),
        "frames": Sequence(Jpeg(8, 16), 3),
        "track": Sequence(Float((2,))),
        "words": Sequence(Text()),
        "poses": Sequence(Raw("float64", (3,))),
        "regions": Sequence(Float((None, 4))),
        "columns": Sequence(Int((2, None))),
        "clouds": Sequence(Raw("float32", (None, 3))),
    }
)


def picture(level, shape, format):
    Image.fromarray(np.full(shape, level, np.uint8)).save(file := io.BytesIO(), format)
    return file.getvalue()


def values(number):
    """Record 0 has nothing in the fields whose length is open."""
    random = np.random.default_rng(number)
    heat = np.zeros((40, 2), np.float32)
    heat[number] = 0.5, number
    return {
        "label": (0, 1, 3)[number % 3],
        "flag": bool(number % 2),
        "ids": np.arange(number, dtype=np.int32),
        "weight": number / 4,
        "object/boxes": random.random((number, 4), np.float32),
        "caption": f"café {number}",
        "tags": [f"tag {each}" for each in range(number)],
        "blob": b"\xff%d\0\0" % number,
        "blobs": [b"\0"] * number,
        "exactTime": np.float64(1_700_000_000.123456 + number),
        "points": random.random((number, 3)),
        "counts": np.array([number, 2**32 - 1], np.uint32),
        "occupied": random.random((2, 2)) < 0.5,
        "heat": heat,
        "audio": random.random(10 * number + 1, np.float32),
        "photo": picture(20 * number, (8 + number, 8, 3), "JPEG"),
        "any_channels": picture(number, (4, 4, 3 + number % 2), "PNG"),
        "instances": [picture(each, (4, 6), "PNG") for each in range(number)],
        "depths": random.random((number, 2, 2), np.float32),
        "frames": [picture(50 * step + number, (8, 16, 3), "JPEG") for step in range(3)],
        "track": random.random((number, 2), np.float32),
        "words": ["word"] * number,
        "poses": random.random((number, 3)),
        "regions": [random.random((step, 4), np.float32) for step in range(number)],
        "columns": [random.integers(0, 9, (2, step + 1)) for step in range(number)],
        "clouds": [random.random((step + 1, 3), np.float32) for step in range(number)],
    }
