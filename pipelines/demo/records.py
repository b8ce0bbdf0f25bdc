"""TFRecord files as a script would have written them: pictures of discs in order of class, without any manifest."""

from pathlib import Path

import cv2
import numpy as np

from shardwright.formats.images.codecs import encode_jpeg
from shardwright.formats.tfrecord import Framed
from shardwright.pipelines.demo import write_new
from shardwright.schemas import encode_plain

_COLOURS = {"red": (220, 50, 40), "green": (40, 180, 80), "blue": (50, 90, 230)}
_RADII = {"train": range(4, 12), "test": range(12, 14)}


def make_inputs(folder: Path) -> list[str]:
    for split, radii in _RADII.items():
        records = []
        for label, (name, colour) in enumerate(_COLOURS.items()):
            for radius in radii:
                picture = np.full((32, 32, 3), 235, np.uint8)
                cv2.circle(picture, (16, 16), radius, colour, cv2.FILLED, cv2.LINE_AA)
                values = {"image": encode_jpeg(picture), "label": label, "filename": f"{name}_{radius}.jpg"}
                records.append(b"".join(Framed(encode_plain(values))))
        write_new(folder / f"discs-{split}.tfrecord", b"".join(records))
    return [str(folder), "--splits", "train=0.75,val=0.25"]
