"""LiDAR sweeps: points and upright boxes in the sensor's frame, and on request voxels and anchor targets.

A box is x, y, z of its centre, its sizes dx, dy, dz, and its heading in radians, anticlockwise from +x.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.schemas import Features, Field, Float, Int, Raw, Schema, SchemaError, Text
from shardwright.schemas.kinds.lidar.targets import Targets
from shardwright.schemas.layout import RecordLayout
from shardwright.schemas.photo import Photo

_ROUNDING_M = 0.01
_BOX_FIELDS: dict[str, Field] = {
    "boxes": Float((None, 7)),
    "labels": Int((None,), min=1),
    "class_names": Text((None,)),
    "points_per_box": Int((None,), min=0),
}


def lidar_schema(
    channels: int = 4, targets: Targets | None = None, *, difficulty: bool = False, camera: bool = False
) -> Schema:
    """Returns the schema of sweeps whose points have so many values."""
    fields: dict[str, Field] = {"points": Raw("float32", (None, channels)), **_BOX_FIELDS}
    if difficulty:
        fields["difficulty"] = Int((None,))
    if camera:
        fields["image"] = Photo()
        fields["intrinsics"] = Raw("float64", (3, 3))
        fields["camera_from_lidar"] = Raw("float64", (4, 4))
    if targets:
        fields |= targets.fields(channels)
    return Schema(fields, labelled=Int(min=0, max=1), drive=Text(), filename=Text())


def count_points_in_boxes(points: NDArray[Any], boxes: NDArray[Any]) -> list[int]:
    """Counts the points inside each box, or on its faces."""
    all_x, counts = np.ascontiguousarray(points[:, 0]), []
    for x, y, z, dx, dy, dz, heading in boxes.tolist():
        reach = math.hypot(dx, dy) / 2 + _ROUNDING_M
        near = points.take(np.flatnonzero((all_x >= x - reach) & (all_x <= x + reach)), axis=0)
        along_x, along_y, up = (near[:, axis] - np.float64(centre) for axis, centre in enumerate((x, y, z)))
        cos, sin = math.cos(heading), math.sin(heading)
        ahead, left = along_x * cos + along_y * sin, along_y * cos - along_x * sin
        counts.append(int(np.count_nonzero((abs(ahead) <= dx / 2) & (abs(left) <= dy / 2) & (abs(up) <= dz / 2))))
    return counts


def _require_one_for_each_box(features: Features) -> None:
    counts = {name: len(feature.values) for name, feature in features.context.items()}
    boxes = counts.get("boxes", 0) // 7
    for name in ("labels", "class_names", "points_per_box", "difficulty"):
        if counts.get(name, boxes) != boxes:
            raise SchemaError(name, f"{boxes} values, one for each box", str(counts[name]))


LAYOUT = RecordLayout(
    features={"points", *_BOX_FIELDS},
    decode=Schema(_BOX_FIELDS, points=Raw("float32", (None,))).decode_features,
    check=_require_one_for_each_box,
    first_label=1,
)
