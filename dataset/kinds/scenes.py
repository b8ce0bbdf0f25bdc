"""Scenes for a 3-D detector: views, depths and targets, and the boxes that the anchor targets stand for."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shardwright.dataset.loaders.steps import Output, Steps, shapes_of
from shardwright.dataset.manifest import Manifest
from shardwright.schemas.anchors import Anchors

_DTYPES = {
    **dict.fromkeys(("images", "depths", "bboxes", "pos_equal_one", "neg_equal_one", "anchor_reg"), "float32"),
    **dict.fromkeys(("voxel", "voxel_obj"), "uint8"),
    "num_obj": "int64",
}


class SceneSteps(Steps):
    def inputs(self, manifest: Manifest) -> list[str]:
        return list(_DTYPES)

    def outputs(self, manifest: Manifest) -> dict[str, Output]:
        shapes = shapes_of(manifest)
        return {name: Output(shapes[name], dtype) for name, dtype in _DTYPES.items()} | {"boxes": Output((None, 6))}

    def apply(self, record: Mapping[str, Any], manifest: Manifest, random: np.random.Generator) -> dict[str, Any]:
        boxes = Anchors.from_options(manifest.options).boxes(record["pos_equal_one"], record["anchor_reg"])
        sample = {name: record[name].astype(dtype) for name, dtype in _DTYPES.items()}
        return sample | {"boxes": boxes.astype(np.float32)}
