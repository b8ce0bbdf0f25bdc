"""Scenes: views with depths, occupancy grids, boxes and anchor targets. Each feature holds a raw array."""

from typing import Any

from shardwright.schemas.encoding.features import Features
from shardwright.schemas.errors import SchemaError
from shardwright.schemas.fields import Field, Text
from shardwright.schemas.numeric import Raw
from shardwright.schemas.schema import Schema


def _needed(views: int | None, height: int, width: int, grid: int, side: int, max_objects: int) -> dict[str, Field]:
    return {
        "images": Raw("float64", (views, height, width, 3), min=0, max=1),
        "depths": Raw("float64", (views, height, width, 1), min=0, max=1),
        "bboxes": Raw("float64", (None, 6)),
        "num_obj": Raw("int64", (1,), min=1, max=max_objects),
        "voxel": Raw("int64", (grid, grid, grid), min=0, max=1),
        "voxel_obj": Raw("int64", (max_objects, grid, grid, grid), min=0, max=1),
        "pos_equal_one": Raw("int64", (side, side), min=0, max=1),
        "neg_equal_one": Raw("int64", (side, side), min=0, max=1),
        "anchor_reg": Raw("float64", (side, side, 6)),
    }


def scene_schema(
    views: int = 54, height: int = 128, width: int = 128, grid: int = 128, map_scale: int = 4, max_objects: int = 4
) -> Schema:
    """The cameras have axes right, down and forward. A prepared scene has none, so those arrays have no rows."""
    return Schema(
        _needed(views, height, width, grid, grid // map_scale, max_objects),
        intrinsics=Raw("float64", (None, 3, 3)),
        world_from_camera=Raw("float64", (None, 4, 4)),
        voxel_from_world=Raw("float64", (4, 4)),
        filename=Text(),
    )


_AS_READERS_NEED = Schema(_needed(None, 128, 128, 128, 32, 4))


def decode_scene(features: Features) -> dict[str, Any]:
    """Decodes anyone's scene of the standard sizes, with any number of views."""
    scene = _AS_READERS_NEED.decode_features(features)
    count = int(scene["num_obj"][0])
    if len(scene["bboxes"]) != count:
        raise SchemaError("bboxes", f"{count} boxes, as num_obj says", str(len(scene["bboxes"])))
    if len(scene["depths"]) != len(scene["images"]):
        raise SchemaError("depths", f"{len(scene['images'])} views, as images has", str(len(scene["depths"])))
    if scene["voxel_obj"][count:].any():
        raise SchemaError("voxel_obj", f"zeros after its {count} objects", "occupied voxels")
    if (scene["pos_equal_one"] & scene["neg_equal_one"]).any():
        raise SchemaError("neg_equal_one", "no anchor that is also positive", "one")
    return scene
