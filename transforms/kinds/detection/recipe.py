"""Turns an image and its annotation into a record. Boxes and masks follow whatever happens to the pixels."""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput, heartbeat
from shardwright.formats.annotations.objects import Box, Object
from shardwright.formats.annotations.outlines import draw_mask
from shardwright.formats.images.files import ImageFile
from shardwright.formats.images.framing import Size, size_of
from shardwright.formats.images.png import encode_flat
from shardwright.formats.wording import counted
from shardwright.schemas import Schema
from shardwright.schemas.kinds.detection import records
from shardwright.schemas.kinds.detection.anchors import Anchors
from shardwright.transforms.kinds.detection.options import ImageSettings, ObjectSettings
from shardwright.transforms.kinds.detection.photos import StoredPhoto
from shardwright.transforms.recipe import Recipe, Record, Reject, Source, Tally

MOST_STORED_MASK_PIXELS = 1_000_000_000
"""Of all masks of one image. A trainer holds each pixel as a float."""

MOST_DRAWN_MASK_PIXELS = 10 * MOST_STORED_MASK_PIXELS

_ROUNDING_PIXELS, _ROUNDING_SHARE = 2, 0.01
_LEAST_SIDE_PIXELS = 0.001
_VOID_IDS = (records.VOID, 65535)


@dataclass(frozen=True, slots=True)
class AnnotatedImage:
    """An image with its objects. `size` and `is_relative` are those of its `Annotation`."""

    path: str
    number: int
    objects: tuple[Object, ...]
    labels: tuple[int, ...]
    size: Size | None
    is_relative: bool


@dataclass(frozen=True, slots=True)
class MaskedImage:
    path: str
    number: int
    mask_path: str


def image_cost_s(file_bytes: int) -> float:
    return 0.001 + file_bytes * 2e-8


class ObjectRecipe(Recipe[AnnotatedImage, None]):
    kind = "detection"
    libraries = ("av", "isal", "opencv-python-headless", "pillow", "pillow-heif", "pycocotools")

    def __init__(self, stored: ImageSettings, settings: ObjectSettings) -> None:
        self._stored, self._settings = stored, settings
        self._anchors = Anchors.from_options(settings.model_dump()) if settings.targets else None

    @property
    def schema(self) -> Schema:
        size, quality = self._stored.size, self._stored.quality
        return records.detection_schema(
            size, quality=quality, masks=self._settings.instance_masks, anchors=self._anchors
        )

    @property
    def options(self) -> Mapping[str, Any]:
        dumps = (own.model_dump(mode="json", exclude_none=True) for own in (self._stored, self._settings))
        return {name: value for dump in dumps for name, value in dump.items()}

    def records(self, source: Source[AnnotatedImage], span: None) -> Iterator[Record | Reject | Tally]:
        spec = source.spec
        photo = StoredPhoto(spec.path, self._stored, spec.size, "Its annotation")
        kept: list[_Kept] = []
        for number, (each, label) in enumerate(zip(spec.objects, spec.labels, strict=True), 1):
            box = _in_pixels(each.box, photo.frame) if spec.is_relative else each.box
            inside = _clipped(box, photo.frame)
            if fault := _fault_of(box, inside, photo.frame):
                sides = ", ".join(f"{side:.6g}" for side in box)
                yield Reject(source.name, fault[0], f"Object {number}, {each.name} at ({sides}), {fault[1]}")
            elif inside != box:
                yield Tally("boxes overshot their image by rounding, and were clipped")
            if _has_area(inside):
                kept.append(_Kept(number, each, label, photo.follow_box(inside)))
        yield from photo.tallies()

        values = _image_values(source.name, spec.number, photo) | _object_values(kept)
        counts: list[int | None] = [None] * len(kept)
        if self._settings.instance_masks:
            values[records.MASKS], counts = _draw_masks(kept, photo, is_relative=spec.is_relative)
        values[records.AREAS] = [_area(each, count, photo) for each, count in zip(kept, counts, strict=True)]
        if self._anchors:
            values |= records.stored_targets(self._anchors, photo.size, values)
        yield Record(source.name, values)


@dataclass(frozen=True, slots=True)
class _Kept:
    """An object that is stored, with its place in the annotation, and its box in the stored image from 0 to 1."""

    number: int
    annotated: Object
    label: int
    box: Box


def _in_pixels(box: Box, size: Size) -> Box:
    left, top, right, bottom = box
    return left * size.width, top * size.height, right * size.width, bottom * size.height


def _clipped(box: Box, size: Size) -> Box:
    left, top, right, bottom = box
    return max(left, 0), max(top, 0), min(right, size.width), min(bottom, size.height)


def _has_area(box: Box) -> bool:
    left, top, right, bottom = box
    return right - left >= _LEAST_SIDE_PIXELS and bottom - top >= _LEAST_SIDE_PIXELS


def _fault_of(box: Box, inside: Box, size: Size) -> tuple[str, str] | None:
    """Returns the reason for which a box is listed, and the end of the sentence that says so."""
    left, top, right, bottom = box
    if right < left or bottom < top:
        return "inverted_box", "ends before it starts, and was left out."
    if not _has_area(box):
        return "empty_box", "has no area, and was left out."
    if not _has_area(inside):
        return "box_outside", f"lies outside the {size} image, and was left out."
    for given, clipped, side in zip(box, inside, (*size, *size), strict=True):
        if abs(given - clipped) > max(_ROUNDING_PIXELS, _ROUNDING_SHARE * side):
            return "box_partly_outside", f"reaches far beyond the {size} image. The part inside was kept."
    return None


def _image_values(name: str, number: int, photo: StoredPhoto) -> dict[str, Any]:
    return {
        records.IMAGE: photo.encoded,
        records.HEIGHT: photo.size.height,
        records.WIDTH: photo.size.width,
        records.SOURCE_ID: str(number),
        records.FILENAME: name,
        records.FORMAT: photo.format,
        records.SHA256: hashlib.sha256(photo.encoded).hexdigest(),
    }


def _object_values(kept: list[_Kept]) -> dict[str, Any]:
    lefts, tops, rights, bottoms = np.reshape([each.box for each in kept], (-1, 4)).astype(np.float32).T
    return dict(zip(records.SIDES, (tops, lefts, bottoms, rights), strict=True)) | {
        records.LABELS: [each.label for each in kept],
        records.NAMES: [each.annotated.name for each in kept],
        records.IS_CROWD: [each.annotated.is_crowd for each in kept],
        records.DIFFICULT: [each.annotated.is_difficult for each in kept],
        records.TRUNCATED: [each.annotated.is_truncated for each in kept],
    }


def _area(kept: _Kept, mask_pixels: int | None, photo: StoredPhoto) -> float:
    """COCO's evaluation sorts objects by the area that their file states, so that comes before any other."""
    if kept.annotated.area and kept.annotated.area > 0:
        return kept.annotated.area * photo.area_scale
    left, top, right, bottom = _in_pixels(kept.box, photo.size)
    return mask_pixels or (right - left) * (bottom - top)


def _draw_masks(kept: list[_Kept], photo: StoredPhoto, *, is_relative: bool) -> tuple[list[bytes], list[int | None]]:
    """Returns each object's mask as a PNG, and the number of its pixels."""
    limits = (
        (photo.frame, MOST_DRAWN_MASK_PIXELS, "Cut it into tiles."),
        (photo.size, MOST_STORED_MASK_PIXELS, "Give a smaller --size."),
    )
    for size, most, way_out in limits:
        if len(kept) * size.width * size.height > most:
            fault = f"Its {counted(len(kept), 'mask')} of {size} would have more than {most:,} pixels."
            raise BadInput("too_large", f"{fault} {way_out}")
    masks: list[bytes] = []
    counts: list[int | None] = []
    for each in kept:
        heartbeat.beat()
        try:
            if not each.annotated.outline:
                raise BadInput("no_mask", "it has a box and no mask.")
            mask = photo.follow_mask(draw_mask(each.annotated.outline, photo.frame, is_relative=is_relative), 0)
        except BadInput as error:
            raise BadInput(error.reason, f"Object {each.number}, {each.annotated.name}: {error.detail}") from None
        masks.append(encode_flat(mask))
        counts.append(None if each.annotated.area else int(np.count_nonzero(mask)))
    return masks, counts


class MaskRecipe(Recipe[MaskedImage, None]):
    """Makes the records of semantic segmentation."""

    kind = "detection"
    libraries = ObjectRecipe.libraries

    def __init__(self, stored: ImageSettings, class_ids: Collection[int], *, is_binary: bool) -> None:
        self._stored, self._is_binary = stored, is_binary
        self._last_id = max(class_ids, default=None)

    @property
    def schema(self) -> Schema:
        return records.segmentation_schema(self._stored.size, quality=self._stored.quality)

    @property
    def options(self) -> Mapping[str, Any]:
        of_masks = {"first_label": 0, "last_label": self._last_id, "white_is_class_1": self._is_binary}
        given = self._stored.model_dump(mode="json") | of_masks
        return {name: value for name, value in given.items() if value is not None}

    def records(self, source: Source[MaskedImage], span: None) -> Iterator[Record | Tally]:
        ids = self._read_ids(source.spec.mask_path)
        photo = StoredPhoto(source.spec.path, self._stored, size_of(ids), "Its mask")
        yield from photo.tallies()
        mask = {records.CLASS_MASK: encode_flat(photo.follow_mask(ids, records.VOID)), records.CLASS_MASK_FORMAT: "png"}
        yield Record(source.name, _image_values(source.name, source.spec.number, photo) | mask)

    def _read_ids(self, path: str) -> NDArray[np.uint8]:
        mask = ImageFile(path)
        if self._is_binary:
            if not mask.is_white_on_black():
                raise BadInput("invalid", f"{mask.name} has other levels, among masks that are white on black.")
            return mask.mask().astype(np.uint8)
        if (ids := mask.class_ids()) is None:
            fault = "has colours or blended levels, and not a class's id in each pixel"
            raise BadInput("invalid", f"{mask.name} {fault}. Save the ids as a grey or palette PNG.")
        is_void = np.isin(ids, _VOID_IDS)
        last = records.VOID - 1 if self._last_id is None else self._last_id
        if ids.dtype.kind == "f" or (is_wrong := ((ids > last) | (ids < 0)) & ~is_void).any():
            found = "fractions" if ids.dtype.kind == "f" else f"the value {ids[is_wrong][0]}"
            raise BadInput("invalid", f"{mask.name} has {found}, and the ids of classes go from 0 to {last}.")
        return np.where(is_void, records.VOID, ids).astype(np.uint8)
