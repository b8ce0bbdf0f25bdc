"""A table of discs, whose schema embeds the picture that each row names."""

from pathlib import Path

import cv2
import numpy as np

from shardwright.formats.images.codecs import encode_jpeg
from shardwright.pipelines.demo import write_new

_ROWS = 40
_COLOURS = {"red": (220, 50, 40), "green": (40, 180, 80), "blue": (50, 90, 230)}
_SCHEMA = """\
id: text
colour: text
radius: {type: int, min: 1}
centre: {type: float, shape: [2], column: [x, y]}
image: {type: jpeg, height: 32, width: 32, column: file}
"""


def make_inputs(folder: Path) -> list[str]:
    lines = ["id,colour,radius,x,y,file"]
    for number, (x, y, radius) in enumerate(np.random.default_rng(0).integers((16, 16, 4), (48, 48, 16), (_ROWS, 3))):
        colour, picture = list(_COLOURS)[number % len(_COLOURS)], np.full((64, 64, 3), 235, np.uint8)
        cv2.circle(picture, (int(x), int(y)), int(radius), _COLOURS[colour], cv2.FILLED, cv2.LINE_AA)
        write_new(folder / "pictures" / f"{number:03}.jpg", encode_jpeg(picture))
        lines.append(f"{number:03},{colour},{radius},{x / 64},{y / 64},pictures/{number:03}.jpg")
    write_new(folder / "discs.csv", "\n".join([*lines, ""]).encode())
    write_new(folder / "schema.yaml", _SCHEMA.encode())
    return [str(folder / "discs.csv"), "--schema", str(folder / "schema.yaml"), "--key", "id"]
