"""The annotated images that docs/detection.md and docs/segmentation.md name."""

import numpy as np

from tests.support.annotated import HEIGHT, WIDTH, encoded, voc, write
from tests.support.demos import MAKERS as DEMOS

_MASK = encoded(np.repeat(np.array([[0, 1, 2, 255]] * HEIGHT, np.uint8), WIDTH // 4, axis=1), "PNG")


def _photo(shade):
    return encoded(np.full((HEIGHT, WIDTH, 3), shade, np.uint8))


def _streets(folder):
    for shade, name in enumerate(["train/a", "train/c", "val/b"]):
        write(folder, {f"images/{name}.jpg": _photo(60 * shade), f"masks/{name}.png": _MASK})
    write(folder, {"classes.txt": "road\ncar\nsky\n"})


def _voc(folder):
    write(folder, {"JPEGImages/a.jpg": _photo(0), "SegmentationClass/a.png": _MASK, "Annotations/a.xml": voc()})


MAKERS = {"shapes": DEMOS["detection"], "streets": _streets, "VOC2012": _voc}
