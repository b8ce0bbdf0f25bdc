"""Scenes: views with depths, occupancy grids, boxes and anchor targets. Each feature holds a raw array.

A box is its centre and size in voxels. Anchors are squares in the x–y plane of a coarser map, indexed x, y.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shardwright.schemas import Features, Field, Raw, Schema, SchemaError, Text
from shardwright.schemas.layout import Decoder, RecordLayout, Sizes, whole_root

_STANDARD_SIDE, _STANDARD_VIEWS = 128, 54
_VALUE_BYTES = 8  # A scene's arrays are all int64 or float64.
_CAMERA_BYTES = 9 * _VALUE_BYTES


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


def _measure(features: Features) -> Sizes | None:
    arrays = (features.single(name, "bytes") or b"" for name in ("voxel", "voxel_obj", "pos_equal_one", "depths"))
    voxels, all_voxels, cells, pixels = (len(array) // _VALUE_BYTES for array in arrays)
    grid, side = whole_root(voxels, 3), whole_root(cells)
    if not (grid and side and pixels) or grid % side or all_voxels % voxels:
        return None
    views, height, width = _views(pixels, features.single("intrinsics", "bytes") or b"")
    options = {"views": views, "grid": grid, "map_scale": grid // side, "max_objects": all_voxels // voxels}
    schema = scene_schema(height=height, width=width, **options)
    return Sizes(dict(schema.fields), {**options, "size": f"{width}x{height}"})


def _views(pixels: int, intrinsics: bytes) -> tuple[int, int, int]:
    """Views, height and width. Only their product is stored, so the cameras decide, or else the standard sizes."""
    views, rest = divmod(len(intrinsics), _CAMERA_BYTES)
    if views and not rest and not pixels % views:
        centre_x, centre_y = np.frombuffer(intrinsics, "<f8")[[2, 5]].tolist()
        area = pixels // views
        aspect = (centre_x + 0.5) / (centre_y + 0.5) if min(centre_x, centre_y) > 0 else 1
        widths = (width for width in range(1, area + 1) if not area % width)
        width = min(widths, key=lambda width: abs(math.log(width * width / area / aspect)))
        return views, area // width, width
    if side := whole_root(pixels / _STANDARD_VIEWS):
        return _STANDARD_VIEWS, side, side
    sides = [side for side in range(1, math.isqrt(pixels) + 1) if not pixels % side**2]
    side = _STANDARD_SIDE if _STANDARD_SIDE in sides else sides[-1]
    return pixels // side**2, side, side


def _sampled_decoders(schema: Schema, options: Mapping[str, Any]) -> tuple[Decoder, ...]:
    """`decode_scene` takes only the standard sizes, so scenes of other sizes are checked array by array."""
    sampled = {name: schema.fields[name] for name in _AS_READERS_NEED.fields}
    targets = sampled.keys() - {"images", "depths"}
    has_standard_targets = all(sampled[name] == _AS_READERS_NEED.fields[name] for name in targets)
    if not options or (options["size"] == "128x128" and has_standard_targets):
        return (decode_scene,)
    return (Schema(sampled).decode_features,)


LAYOUT = RecordLayout(
    features=set(_AS_READERS_NEED.fields), decode=decode_scene, measure=_measure, sampled_decoders=_sampled_decoders
)


@dataclass(frozen=True)
class Targets:
    """The anchor maps of one scene.

    Attributes:
        owners: For each positive cell, the box that its offsets lead to; elsewhere -1.
    """

    positive: NDArray[np.bool_]
    negative: NDArray[np.bool_]
    offsets: NDArray[np.float64]
    owners: NDArray[np.intp]


@dataclass(frozen=True)
class Anchors:
    """The anchors of a grid. `grid` and `map_scale` are in voxels, and `anchor_size` in cells of the map."""

    grid: int = 128
    map_scale: int = 4
    anchor_size: float = 6
    positive_overlap: float = 0.6
    negative_overlap: float = 0.4

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Takes a manifest's `options`."""
        return cls(**{field.name: options[field.name] for field in fields(cls) if field.name in options})

    @property
    def side(self) -> int:
        return self.grid // self.map_scale

    @property
    def cells(self) -> range:
        """Those along either axis whose anchor lies inside the map."""
        border = math.ceil(self.anchor_size / 2)
        return range(border, self.side - border)

    def targets(self, boxes: ArrayLike) -> Targets:
        scaled = np.asarray(boxes, np.float64).reshape(-1, 6) / self.map_scale
        i, j = (index.ravel() for index in np.meshgrid(self.cells, self.cells, indexing="ij"))
        anchors = self._at(i, j)
        overlaps = _overlaps(anchors, scaled)
        positive = overlaps.max(axis=1, initial=0) > np.float32(self.positive_overlap)
        positive[overlaps.argmax(axis=0)[overlaps.max(axis=0) > 0]] = True
        negative = (overlaps < np.float32(self.negative_overlap)).all(axis=1) & ~positive

        shape = (self.side, self.side)
        made = Targets(np.zeros(shape, bool), np.zeros(shape, bool), np.zeros((*shape, 6)), np.full(shape, -1))
        made.positive[i, j], made.negative[i, j] = positive, negative
        if positive.any():
            nearest = ((anchors[positive, None, :2] - scaled[:, :2]) ** 2).sum(axis=2).argmin(axis=1)
            made.offsets[i[positive], j[positive]] = scaled[nearest] - anchors[positive]
            made.owners[i[positive], j[positive]] = nearest
        return made

    def boxes(self, positive: ArrayLike, offsets: ArrayLike) -> NDArray[np.float64]:
        """The box of each positive cell, so an object's box may come several times."""
        i, j = np.asarray(positive).nonzero()
        return np.asarray(self.map_scale * (self._at(i, j) + np.asarray(offsets)[i, j]))

    def _at(self, i: NDArray[Any], j: NDArray[Any]) -> NDArray[np.float64]:
        """The anchors of some cells as boxes, which are cubes at half the map's height."""
        rest = (self.side / 2, self.anchor_size, self.anchor_size, self.anchor_size)
        return np.column_stack([i, j, np.broadcast_to(rest, (len(i), 4))])


def _overlaps(anchors: NDArray[np.float64], boxes: NDArray[np.float64]) -> NDArray[np.float32]:
    """Intersection over union in x–y, in float32 and with sides of `max - min + 1`, as the trainer's targets are."""
    (low, high), (box_low, box_high) = _footprints(anchors), _footprints(boxes)
    shared_sides = np.minimum(high[:, None], box_high) - np.maximum(low[:, None], box_low) + 1
    shared = np.maximum(shared_sides, 0).prod(axis=2)
    anchor_areas, box_areas = (high - low + 1).prod(axis=1), (box_high - box_low + 1).prod(axis=1)
    return np.asarray(shared / (anchor_areas[:, None] + box_areas - shared))


def _footprints(boxes: NDArray[np.float64]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The least and the greatest x and y."""
    centres, reaches = boxes[:, :2], boxes[:, 3:5] / 2
    return (centres - reaches).astype(np.float32), (centres + reaches).astype(np.float32)
