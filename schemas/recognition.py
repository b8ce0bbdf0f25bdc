"""Tells the built-in kinds by their features' names, and works out the sizes that their records do not store."""

import math
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shardwright.formats.images.codecs import jpeg_header
from shardwright.schemas.encoding.features import Features
from shardwright.schemas.fields import Field, Sequence
from shardwright.schemas.kinds import egomotion, magnification
from shardwright.schemas.kinds.clips import clip_schema
from shardwright.schemas.kinds.scenes import scene_schema
from shardwright.schemas.numeric import Float, Raw

SCENE_ARRAYS = (
    *("images", "depths", "bboxes", "num_obj", "voxel", "voxel_obj"),
    *("pos_equal_one", "neg_equal_one", "anchor_reg"),
)
_STANDARD_SIDE, _STANDARD_VIEWS = 128, 54
_VALUE_BYTES = 8  # A scene's arrays are all int64 or float64.
_CAMERA_BYTES = 9 * _VALUE_BYTES


@dataclass(frozen=True)
class Sizes:
    """The fields that a kind declares better than a sample can, and its options as a manifest would hold them."""

    fields: dict[str, Field | Sequence] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _Signs:
    """The features and feature lists that a kind's reader asks for, and how to measure a record that has them."""

    measure: Callable[[Features], Sizes | None]
    context: Set[str]
    sequences: Set[str] = frozenset()


def recognise(features: Features) -> str | None:
    for kind, signs in _SIGNS.items():
        if signs.context <= features.context.keys() and signs.sequences <= features.sequences.keys():
            return kind
    return None


def sizes_of(kind: str, features: Features) -> Sizes | None:
    """What one record of the kind shows, or None where its sizes make no sense."""
    try:
        return _SIGNS[kind].measure(features)
    except (ValueError, ArithmeticError, IndexError, TypeError):
        return None


def _bytes(features: Features, name: str) -> bytes:
    feature = features.context.get(name)
    return bytes(feature.values[0]) if feature and feature.type == "bytes" and feature.values else b""


def _root(count: float, power: int = 2) -> int | None:
    """The root, if it is a whole number above 0."""
    root = round(math.pow(count, 1 / power))
    return root if root and root**power == count else None


def _clip(features: Features) -> Sizes:
    height, width, length = (int(features.context[name].values[0]) for name in ("height", "width", "sequence_length"))
    declared = clip_schema(height, width, length).fields
    return Sizes({name: declared[name] for name in ("label", "text")}, {"size": f"{width}x{height}", "frames": length})


def _window(features: Features) -> Sizes:
    header = jpeg_header(_bytes(features, "frame_one"))
    return Sizes({}, {"size": f"{header.width}x{header.height}"})


def _sample(features: Features) -> Sizes:
    count = len(_bytes(features, "frameA"))
    for channels in (3, 1):  # No count is both a square and three times one.
        if side := _root(count / channels):
            fields: dict[str, Field | Sequence] = {"displacements": Float((None, 2))}
            fields |= {"colour_changes": Float((None, channels))}
            fields |= dict.fromkeys(magnification.FRAMES, Raw("uint8", (side, side, channels)))
            return Sizes(fields, {"size": f"{side}x{side}", "grey": channels == 1})
    return Sizes(dict.fromkeys(magnification.FRAMES, Raw("uint8", (count,))))


def _scene(features: Features) -> Sizes | None:
    voxels, all_voxels, cells, pixels = (
        len(_bytes(features, name)) // _VALUE_BYTES for name in ("voxel", "voxel_obj", "pos_equal_one", "depths")
    )
    grid, side = _root(voxels, 3), _root(cells)
    if not (grid and side and pixels) or grid % side or all_voxels % voxels:
        return None
    views, height, width = _views(pixels, _bytes(features, "intrinsics"))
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
    if side := _root(pixels / _STANDARD_VIEWS):
        return _STANDARD_VIEWS, side, side
    sides = [side for side in range(1, math.isqrt(pixels) + 1) if not pixels % side**2]
    side = _STANDARD_SIDE if _STANDARD_SIDE in sides else sides[-1]
    return pixels // side**2, side, side


_SIGNS = {
    "clips": _Signs(_clip, {"height", "width", "sequence_length", "label", "text"}, {"frames", "masks"}),
    "egomotion": _Signs(_window, {*egomotion.FRAMES, *egomotion.POSITIONS, *egomotion.ORIENTATIONS, "speed"}),
    "scenes": _Signs(_scene, set(SCENE_ARRAYS)),
    "magnification": _Signs(_sample, {"frameA", "frameB", "amplified", magnification.FACTOR}),
}
