"""Pictures of coloured shapes on a mottled ground, with their polygons in a COCO file for each split."""

import json
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from shardwright.formats.images.codecs import encode_jpeg
from shardwright.pipelines.demo import write_new

_WIDTH, _HEIGHT = 160, 120
_IMAGES = {"train": range(1, 9), "val": range(9, 13)}
_CORNERS = {"triangle": 3, "square": 4, "disc": 24}
_CELLS = [(x, y) for y in (30, 90) for x in (30, 80, 130)]


def make_inputs(folder: Path) -> list[str]:
    categories = [{"id": id, "name": name} for id, name in enumerate(_CORNERS, 1)]
    for split, ids in _IMAGES.items():
        images, annotations = [], []
        for id in ids:
            photo, objects = _draw(id)
            write_new(folder / split / f"{id:03}.jpg", photo)
            images.append({"id": id, "file_name": f"{id:03}.jpg", "width": _WIDTH, "height": _HEIGHT})
            annotations += objects
        document = {"images": images, "annotations": annotations, "categories": categories}
        write_new(folder / "annotations" / f"instances_{split}.json", json.dumps(document).encode())
    return [str(folder), "--instance-masks"]


def _draw(image_id: int) -> tuple[bytes, list[dict[str, Any]]]:
    random = np.random.default_rng(image_id)
    ground = random.integers(30, 110, (6, 8, 3), dtype=np.uint8)
    photo = np.array(cv2.resize(ground, (_WIDTH, _HEIGHT), interpolation=cv2.INTER_CUBIC), np.uint8)
    objects = []
    for number, centre in enumerate(random.permutation(_CELLS)[: image_id % 5]):
        category = int(random.integers(len(_CORNERS)))
        corners = list(_CORNERS.values())[category]
        angles = random.uniform(0, 2 * np.pi) + np.arange(corners) * 2 * np.pi / corners
        points = (centre + random.uniform(10, 24) * np.column_stack([np.cos(angles), np.sin(angles)])).round(1)
        cv2.fillPoly(photo, [np.rint(points - 0.5).astype(np.int32)], random.integers(150, 256, 3).tolist())
        box = [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).round(1).tolist()]
        ids = {"id": 10 * image_id + number, "image_id": image_id, "category_id": category + 1}
        objects.append(ids | {"bbox": box, "segmentation": [points.ravel().tolist()], "iscrowd": 0})
    return encode_jpeg(photo), objects
