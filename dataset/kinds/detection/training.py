"""Images as Model Garden's parsers feed them: normalised, flipped, scaled and padded, with their targets."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from shardwright.dataset.loaders.training_view import Chance, Output, Steps
from shardwright.dataset.manifest import Manifest
from shardwright.formats.errors import UsageError
from shardwright.formats.images.framing import Size, size_of
from shardwright.formats.images.resize import resize_nearest
from shardwright.schemas.kinds.detection import records
from shardwright.schemas.kinds.detection.anchors import USUAL_SIZE, Anchors, Floats, scaled_to_fit

_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)

_Level = Annotated[int, Field(ge=1, le=10)]
_Threshold = Annotated[float, Field(gt=0, le=1)]


@dataclass(frozen=True)
class _Move:
    """What happens to one image: it is perhaps mirrored, is scaled, and is cut to `frame` from `top` and `left` on."""

    picture: Size
    is_mirrored: bool
    scaled: Size
    top: int
    left: int
    frame: Size

    @property
    def info(self) -> Floats:
        """Model Garden's `image_info`: the picture's size, the frame's, the scale and the offset, each as y and x."""
        picture, frame, scaled = (np.array(size[::-1], np.float32) for size in (self.picture, self.frame, self.scaled))
        return np.array([picture, frame, scaled / picture, (self.top, self.left)], np.float32)

    def image(self, pixels: NDArray[np.uint8], canvas: Size) -> Floats:
        import cv2

        mirrored = pixels[:, ::-1] if self.is_mirrored else pixels
        scaled = cv2.resize(mirrored.astype(np.float32, order="C"), self.scaled, interpolation=cv2.INTER_LINEAR)
        # NumPy is slow along an axis of three, so the channels' constants are repeated for a whole row.
        rows = scaled.reshape(self.scaled.height, -1)
        rows *= np.tile(1 / (255 * _DEVIATION), self.scaled.width)
        rows -= np.tile(_MEAN / _DEVIATION, self.scaled.width)
        return self._on_canvas(scaled, canvas, 0)

    def mask(self, ids: NDArray[np.uint8]) -> NDArray[np.int32]:
        scaled = resize_nearest(ids[:, ::-1] if self.is_mirrored else ids, self.scaled)
        return self._on_canvas(scaled.astype(np.int32), self.frame, records.VOID)

    def boxes(self, relative: Floats) -> Floats:
        if self.is_mirrored:
            relative = np.stack([relative[:, 0], 1 - relative[:, 3], relative[:, 2], 1 - relative[:, 1]], axis=1)
        picture, frame, scale, offset = np.tile(self.info, 2)
        boxes: Floats = np.clip(relative * picture * scale - offset, 0, frame)
        return boxes

    def _on_canvas(self, scaled: NDArray[Any], canvas: Size, padding: int) -> NDArray[Any]:
        cut = scaled[self.top : self.top + self.frame.height, self.left : self.left + self.frame.width]
        padded = np.full((canvas.height, canvas.width, *cut.shape[2:]), padding, cut.dtype)
        padded[: cut.shape[0], : cut.shape[1]] = cut
        return padded


class DetectionSteps(Steps):
    """Gives an image with RetinaNet's targets, or with its mask of classes. The anchors' defaults are the build's.

    Attributes:
        size: One side, or width and height. The default is the size of the stored images if they have one, or else 640.
        mirror: The chance of a flip from left to right, which is wrong for text and for classes such as "left arrow".
        scale: The range of a random factor for the size. An image that grows is cut at a random place.
    """

    size: PositiveInt | tuple[PositiveInt, PositiveInt] | None = None
    mirror: Chance = 0
    scale: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    min_level: _Level | None = None
    max_level: _Level | None = None
    num_scales: PositiveInt | None = None
    aspect_ratios: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)] | None = None
    anchor_size: PositiveFloat | None = None
    match_threshold: _Threshold | None = None
    unmatched_threshold: _Threshold | None = None

    @model_validator(mode="after")
    def _scale_rises(self) -> Self:
        if self.scale[0] > self.scale[1]:
            raise ValueError("scale: give the lower end first")
        return self

    def inputs(self, manifest: Manifest) -> list[str]:
        if records.CLASS_MASK in manifest.record_schema and records.LABELS not in manifest.record_schema:
            return [records.IMAGE, records.CLASS_MASK]
        optional = (name for name in (records.IS_CROWD, records.SOURCE_ID) if name in manifest.record_schema)
        return [records.IMAGE, *records.SIDES, records.LABELS, *optional]

    def outputs(self, manifest: Manifest) -> dict[str, Output]:
        frame = self._frame(manifest)
        if records.CLASS_MASK in self.inputs(manifest):
            return {"image": Output((*frame[::-1], 3)), "mask": Output(frame[::-1], "int32")}
        anchors = self._anchors(manifest)
        outputs = {"image": Output((*anchors.padded(frame)[::-1], 3)), "image_info": Output((4, 2))}
        for level, grid in anchors.grids(frame).items():
            outputs[f"cls_targets/{level}"] = Output((*grid, anchors.per_cell), "int64")
            outputs[f"box_targets/{level}"] = Output((*grid, 4 * anchors.per_cell))
        weights = dict.fromkeys(("cls_weights", "box_weights"), Output((anchors.count(frame),)))
        objects = {"boxes": Output((None, 4)), "labels": Output((None,), "int64"), "source_id": Output((), "int64")}
        return outputs | weights | objects

    def apply(self, record: Mapping[str, Any], manifest: Manifest, random: np.random.Generator) -> dict[str, Any]:
        frame = self._frame(manifest)
        move = self._draw(size_of(record[records.IMAGE]), frame, random)
        if records.CLASS_MASK in record:
            mask = move.mask(record[records.CLASS_MASK][..., 0])
            return {"image": move.image(record[records.IMAGE], frame), "mask": mask}
        anchors, boxes = self._anchors(manifest), move.boxes(records.boxes_of(record))
        kept = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
        if self.training and len(crowds := record.get(records.IS_CROWD, ())):
            kept &= crowds == 0
        boxes, labels = boxes[kept], record[records.LABELS][kept]
        targets = anchors.targets(frame, boxes, labels)
        sample: dict[str, Any] = {
            "image": move.image(record[records.IMAGE], anchors.padded(frame)),
            "image_info": move.info,
        }
        start = 0
        for level, grid in anchors.grids(frame).items():
            rows = slice(start, start + math.prod(grid) * anchors.per_cell)
            start = rows.stop
            sample[f"cls_targets/{level}"] = targets.cls_targets[rows].reshape(*grid, -1)
            sample[f"box_targets/{level}"] = targets.box_targets[rows].reshape(*grid, -1)
        id = record.get(records.SOURCE_ID, "")
        objects = {"boxes": boxes, "labels": labels, "source_id": np.int64(id if id.isdigit() else -1)}
        return sample | {"cls_weights": targets.cls_weights, "box_weights": targets.box_weights} | objects

    def _draw(self, picture: Size, frame: Size, random: np.random.Generator) -> _Move:
        if not self.training:
            return _Move(picture, False, scaled_to_fit(picture, frame), 0, 0, frame)
        is_mirrored, factor = random.random() < self.mirror, np.float32(random.uniform(*self.scale))
        scaled = scaled_to_fit(picture, Size(*(round(factor * np.float32(side)) for side in frame)))
        left, top = (int(max(0, own - side) * random.random()) for own, side in zip(scaled, frame, strict=True))
        return _Move(picture, is_mirrored, scaled, top, left, frame)

    def _frame(self, manifest: Manifest) -> Size:
        if self.size:
            return Size(self.size, self.size) if isinstance(self.size, int) else Size(*self.size)
        image = manifest.record_schema[records.IMAGE]
        return Size(image["width"], image["height"]) if image.get("width") and image.get("height") else USUAL_SIZE

    def _anchors(self, manifest: Manifest) -> Anchors:
        try:
            return Anchors.from_options(manifest.options | self.model_dump(exclude_none=True))
        except ValueError as error:
            raise UsageError(f"The anchor options are not valid: {error}.") from None
