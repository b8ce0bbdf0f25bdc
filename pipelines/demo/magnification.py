"""Pictures of coloured discs on a mottled ground, from which samples are synthesised."""

from pathlib import Path

import cv2
import numpy as np

from shardwright.formats.images.codecs import encode_jpeg
from shardwright.pipelines.demo import write_new

_WIDTH, _HEIGHT = 256, 192
_PHOTOS = 6
_DISCS = 30


def make_inputs(folder: Path) -> list[str]:
    random = np.random.default_rng(0)
    for number in range(1, _PHOTOS + 1):
        ground = random.integers(30, 226, (9, 12, 3), dtype=np.uint8)
        photo = np.array(cv2.resize(ground, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC), np.uint8)
        for x, y, radius in random.integers((0, 0, 3), (_WIDTH, _HEIGHT, 16), (_DISCS, 3)).tolist():
            cv2.circle(photo, (x, y), radius, random.integers(0, 256, 3).tolist(), cv2.FILLED, cv2.LINE_AA)
        write_new(folder / f"photo_{number}.jpg", encode_jpeg(photo))
    return [str(folder), "--synthesize", "20", "--size", "128", "--object-side", "32"]
