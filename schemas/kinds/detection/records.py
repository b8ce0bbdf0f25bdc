"""The records that Model Garden and the Object Detection API read: an image with objects, or with a mask."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.images.codecs import ImageHeader
from shardwright.formats.images.framing import Size
from shardwright.schemas import Features, Field, Float, Int, Png, Repeated, Schema, SchemaError, Text
from shardwright.schemas.inference import image_header
from shardwright.schemas.kinds.detection.anchors import Anchors, Floats
from shardwright.schemas.layout import RecordLayout, Sizes
from shardwright.schemas.photo import Photo
from shardwright.schemas.sparse import Sparse, SparseArray

IMAGE, HEIGHT, WIDTH, SOURCE_ID = "image/encoded", "image/height", "image/width", "image/source_id"
FILENAME, FORMAT, SHA256 = "image/filename", "image/format", "image/key/sha256"
SIDES = tuple(f"image/object/bbox/{side}" for side in ("ymin", "xmin", "ymax", "xmax"))
LABELS, NAMES = "image/object/class/label", "image/object/class/text"
AREAS, MASKS = "image/object/area", "image/object/mask"
IS_CROWD, DIFFICULT, TRUNCATED = "image/object/is_crowd", "image/object/difficult", "image/object/truncated"
CLASS_MASK, CLASS_MASK_FORMAT = "image/segmentation/class/encoded", "image/segmentation/class/format"

VOID = 255
"""In a mask of classes, marks the pixels that training ignores."""

_EACH = (None,)
_NEEDED = {IMAGE: Photo(), **dict.fromkeys(SIDES, Float(_EACH, min=0, max=1)), LABELS: Int(_EACH, min=1)}
_OBJECT_LISTS = (*SIDES, NAMES, AREAS, IS_CROWD, DIFFICULT, TRUNCATED, MASKS)
_WHOLE_NUMBER = re.compile(rb"[0-9]{0,18}")


def detection_schema(
    size: Size | None = None, *, quality: int = 95, masks: bool = False, anchors: Anchors | None = None
) -> Schema:
    """The record of an image with its objects. Stored targets need a size."""
    width, height = size or (None, None)
    fields: dict[str, Field] = _NEEDED | _image_fields(size, quality)
    fields |= {NAMES: Text(_EACH), AREAS: Float(_EACH, min=0)}
    fields |= dict.fromkeys((IS_CROWD, DIFFICULT, TRUNCATED), Int(_EACH, min=0, max=1))
    if masks:
        fields[MASKS] = Repeated(Png(height, width, 1, max=1))
    if anchors and size:
        count = anchors.count(size)
        fields |= {"cls_targets": Sparse("int32", (count,), min=-1), "box_targets": Sparse("float32", (count, 4))}
        fields |= dict.fromkeys(("cls_weights", "box_weights"), Sparse("float32", (count,), min=0, max=1))
    return Schema(fields)


def segmentation_schema(size: Size | None = None, *, quality: int = 95) -> Schema:
    """The record of an image with the class of each of its pixels."""
    width, height = size or (None, None)
    return Schema(_image_fields(size, quality) | {CLASS_MASK: Png(height, width, 1), CLASS_MASK_FORMAT: Text()})


def _image_fields(size: Size | None, quality: int) -> dict[str, Field]:
    width, height = size or (None, None)
    sides = {HEIGHT: Int(min=height or 1, max=height), WIDTH: Int(min=width or 1, max=width)}
    texts = dict.fromkeys((SOURCE_ID, FILENAME, FORMAT, SHA256), Text())
    return {IMAGE: Photo(height, width, quality=quality), **sides, **texts}


def boxes_of(record: Mapping[str, Any]) -> Floats:
    """Returns a record's boxes as rows of `[ymin, xmin, ymax, xmax]`, from 0 to 1."""
    return np.stack([record[side] for side in SIDES], axis=1, dtype=np.float32)


def stored_targets(anchors: Anchors, size: Size, record: Mapping[str, Any]) -> dict[str, SparseArray]:
    """Returns the targets of a record as it is, without its crowds. Only the rows that hold something are kept."""
    boxes = boxes_of(record) * np.array([size.height, size.width] * 2, np.float32)
    kept = (boxes[:, 2:] > boxes[:, :2]).all(axis=1) & ~np.asarray(record[IS_CROWD], bool)
    targets = anchors.targets(size, boxes[kept], np.asarray(record[LABELS], np.int64)[kept])
    positive, ignored = np.flatnonzero(targets.box_weights), np.flatnonzero(targets.cls_weights == 0)

    def sparse(array: NDArray[Any], rows: NDArray[np.intp], fill: int) -> SparseArray:
        return SparseArray(array.shape, rows, array[rows], fill)

    return {
        "cls_targets": sparse(targets.cls_targets, positive, -1),
        "box_targets": sparse(targets.box_targets, positive, 0),
        "cls_weights": sparse(targets.cls_weights, ignored, 1),
        "box_weights": sparse(targets.box_weights, positive, 0),
    }


def decode_objects(features: Features) -> dict[str, Any]:
    """Decodes anyone's detection record."""
    optional = detection_schema(masks=True).fields
    present = {name: optional[name] for name in (NAMES, IS_CROWD, MASKS) if name in features.context}
    return Schema(_NEEDED | present).decode_features(features)


def _measure(features: Features) -> Sizes:
    declared = detection_schema(masks=True).fields
    return Sizes({name: declared[name] for name in (IMAGE, LABELS, *_OBJECT_LISTS) if name in features.context})


def _check(features: Features) -> None:
    """Finds the faults that crash a trainer, or that it learns from without a word."""
    values = {name: feature.values for name, feature in features.context.items()}
    header = _header(IMAGE, features.single(IMAGE, "bytes") or b"")
    for name, side in ((HEIGHT, header.height), (WIDTH, header.width)):
        if (stated := features.single(name, "int64")) not in (None, side):
            raise SchemaError(name, f"{side}, as the image has", str(stated))
    for name in (MASKS, CLASS_MASK):
        for mask in (_header(name, data) for data in values.get(name, ())):
            if mask[:2] != header[:2]:
                raise SchemaError(name, f"the image's size, {header.width}x{header.height}", f"{mask[1]}x{mask[0]}")
    if LABELS not in values:
        return
    count = len(values[LABELS])
    for name in _OBJECT_LISTS:
        found = len(values.get(name, ()))
        if found != count and (found or name in SIDES):
            raise SchemaError(name, f"{count} values, one for each label", str(found))
    for low, high in (SIDES[::2], SIDES[1::2]):
        if count and (values[high] < values[low]).any():
            raise SchemaError(high, f"no value below its {low.rpartition('/')[2]}", "one")
    if not _WHOLE_NUMBER.fullmatch(id := features.single(SOURCE_ID, "bytes") or b""):
        raise SchemaError(SOURCE_ID, "a whole number, which Model Garden's evaluation needs", repr(bytes(id[:40])))


def _header(name: str, data: bytes) -> ImageHeader:
    with suppress(ValueError):
        if header := image_header(bytes(data)):
            return header
    raise SchemaError(name, "a whole JPEG or PNG", "other bytes")


LAYOUT = RecordLayout(features=set(_NEEDED), decode=decode_objects, measure=_measure, check=_check, first_label=1)
