"""RetinaNet's anchors and their targets, as Model Garden makes them.

Boxes are `[ymin, xmin, ymax, xmax]` in pixels. The arithmetic is in float32 and in Model Garden's order, because many
anchors overlap a box equally, and rounding decides which of them is its best.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.images.framing import Size
from shardwright.formats.wording import counted
from shardwright.schemas.boxes import areas, pairwise_iou

Floats = NDArray[np.float32]

USUAL_SIZE = Size(640, 640)
"""What RetinaNet is fed, unless the images were stored in one size."""

_EPSILON = np.float32(1e-8)
_BOXES_AT_ONCE = 8
_SIZES_TRIED = (1.0, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 6.0, 8.0)


class Targets(NamedTuple):
    """A row for each anchor, in the order of level, row, column, scale and ratio.

    Attributes:
        cls_targets: The label of a positive anchor, and -1 for any other.
        cls_weights: 0 for an anchor that is ignored, and otherwise 1.
        box_weights: 1 for a positive anchor, and otherwise 0.
    """

    cls_targets: NDArray[np.int64]
    box_targets: Floats
    cls_weights: Floats
    box_weights: Floats


@dataclass(frozen=True)
class Anchors:
    """The anchors of a feature pyramid. The attributes are named as in Model Garden's configuration."""

    min_level: int = 3
    max_level: int = 7
    num_scales: int = 3
    aspect_ratios: tuple[float, ...] = (0.5, 1.0, 2.0)
    anchor_size: float = 4.0
    match_threshold: float = 0.5
    unmatched_threshold: float = 0.5

    def __post_init__(self) -> None:
        if self.min_level > self.max_level:
            raise ValueError(f"the lowest level, {self.min_level}, is above the highest, {self.max_level}")
        if self.unmatched_threshold > self.match_threshold:
            raise ValueError(f"the unmatched threshold is above the match threshold, {self.match_threshold:g}")

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        """Takes a manifest's `options`, or any others of these names."""
        given = {field.name: options[field.name] for field in fields(cls) if options.get(field.name) is not None}
        given["aspect_ratios"] = tuple(given.get("aspect_ratios", cls.aspect_ratios))
        return cls(**given)

    @property
    def per_cell(self) -> int:
        return self.num_scales * len(self.aspect_ratios)

    def padded(self, size: Size) -> Size:
        """Returns the size rounded up to whole cells of the highest level."""
        stride = 2**self.max_level
        return Size(*(math.ceil(side / stride) * stride for side in size))

    def grids(self, size: Size) -> dict[int, tuple[int, int]]:
        """Returns the rows and columns of each level."""
        width, height = self.padded(size)
        return {level: (height >> level, width >> level) for level in range(self.min_level, self.max_level + 1)}

    def count(self, size: Size) -> int:
        return self.per_cell * sum(map(math.prod, self.grids(size).values()))

    def boxes(self, size: Size) -> Floats:
        """Returns all anchors of an image, as a read-only array of (anchors, 4)."""
        return _all_anchors(self, size)

    def targets(self, size: Size, boxes: Floats, labels: NDArray[np.int64]) -> Targets:
        """Gives each anchor the box that it overlaps most, and then each box the anchor that overlaps it most."""
        anchors = self.boxes(size)
        best_iou, best_box = np.zeros(len(anchors), np.float32), np.zeros(len(anchors), np.intp)
        best_anchors: list[int] = []
        for first in range(0, len(boxes), _BOXES_AT_ONCE):
            for number, iou in enumerate(pairwise_iou(boxes[first : first + _BOXES_AT_ONCE], anchors), first):
                best_box[iou > best_iou] = number
                np.maximum(best_iou, iou, out=best_iou)
                best_anchors.append(int(iou.argmax()))
        is_positive = (best_iou >= np.float32(self.match_threshold)) & bool(len(boxes))
        is_negative = (best_iou < np.float32(self.unmatched_threshold)) | (not len(boxes))
        claimed, first_claims = np.unique(np.array(best_anchors, np.intp), return_index=True)
        best_box[claimed], is_positive[claimed] = first_claims, True

        owners = best_box[is_positive]
        cls_targets, box_targets = np.full(len(anchors), -1, np.int64), _code_of_nothing(self, size).copy()
        cls_targets[is_positive], box_targets[is_positive] = (
            labels[owners],
            _encode(boxes[owners], anchors[is_positive]),
        )
        return Targets(
            cls_targets, box_targets, (is_positive | is_negative).astype(np.float32), is_positive.astype(np.float32)
        )

    def unmatched_share(self, size: Size, boxes: Floats) -> float:
        """Returns the share of the boxes that no anchor overlaps enough, so that each is left with only its best one.

        Of the anchors of one shape, the nearest overlaps a box most, so no other is looked at.
        """
        best_iou, box_areas, sides = np.zeros(len(boxes)), areas(boxes), np.ascontiguousarray(boxes.T)
        for level, grid in self.grids(size).items():
            reaches = np.array(list(self.half_sides(level)), np.float32).T[..., None]
            shared = np.float32(1)
            for starts, ends, cells, reach in zip(sides[:2], sides[2:], grid, reaches, strict=True):
                centres = (np.floor((starts + ends) / 2 ** (level + 1)).clip(0, cells - 1) + 0.5) * 2**level
                shared = shared * np.maximum(np.minimum(ends, centres + reach) - np.maximum(starts, centres - reach), 0)
            best_iou = np.maximum(best_iou, (shared / (box_areas + 4 * reaches.prod(axis=0) - shared)).max(axis=0))
        return float(np.mean(best_iou < self.match_threshold))

    def fitted(self, size: Size, boxes: Floats) -> Self:
        """Returns as many anchors with the size and the ratios that leave the fewest of the boxes unmatched."""
        ratios = (boxes[:, 3] - boxes[:, 1]) / (boxes[:, 2] - boxes[:, 0])
        middles = (np.arange(len(self.aspect_ratios)) + 0.5) / len(self.aspect_ratios)
        typical = tuple(float(f"{ratio:.2g}") for ratio in np.quantile(ratios, middles))

        def unmatched(anchors: Self) -> float:
            return anchors.unmatched_share(size, boxes)

        starts = self, replace(self, aspect_ratios=typical)
        return min([*starts, *(replace(each, anchor_size=n) for each in starts for n in _SIZES_TRIED)], key=unmatched)

    def half_sides(self, level: int) -> Iterator[tuple[float, float]]:
        """Yields half the height and half the width of each anchor of a cell."""
        for scale in range(self.num_scales):
            side = self.anchor_size * 2**level * 2 ** (scale / self.num_scales)
            yield from ((side * ratio**-0.5 / 2, side * ratio**0.5 / 2) for ratio in self.aspect_ratios)


def describe_fit(anchors: Anchors, size: Size, boxes: Floats, *, is_sample: bool) -> str:
    """Says how well the anchors suit some boxes, and which would suit them better."""
    share, better = anchors.unmatched_share(size, boxes), anchors.fitted(size, boxes)
    which = f"{'a sample of' if is_sample else 'the'} {counted(len(boxes), 'box', 'boxes')}"
    said = f"At {size}, {share:.0%} of {which} would match no RetinaNet anchor."
    if share - (left := better.unmatched_share(size, boxes)) < 0.01:
        return said
    ratios = ",".join(f"{ratio:g}" for ratio in better.aspect_ratios)
    return f"{said} With --anchor-size {better.anchor_size:g} --aspect-ratios {ratios} it is {left:.0%}."


def scaled_to_fit(picture: Size, frame: Size) -> Size:
    """Returns the largest size of the picture's shape within the frame."""
    sides = np.array(picture, np.float32)
    scale = (np.array(frame, np.float32) / sides).min()
    return Size(*np.maximum(np.rint(sides * scale), 1).astype(int).tolist())


@lru_cache(maxsize=4)
def _all_anchors(anchors: Anchors, size: Size) -> Floats:
    levels = []
    for level, grid in anchors.grids(size).items():
        centres = ((np.indices(grid).reshape(2, -1).T[:, None] + 0.5) * 2**level).astype(np.float32)
        reach = np.array(list(anchors.half_sides(level)), np.float32)
        levels.append(np.concatenate([centres - reach, centres + reach], axis=2).reshape(-1, 4))
    boxes = np.asfortranarray(np.concatenate(levels))  # Overlaps are worked out a column at a time.
    boxes.flags.writeable = False
    return boxes


@lru_cache(maxsize=4)
def _code_of_nothing(anchors: Anchors, size: Size) -> Floats:
    """Model Garden gives an anchor without a box the code of one that is all zeros."""
    return np.ascontiguousarray(_encode(np.zeros((1, 4), np.float32), anchors.boxes(size)))


def _encode(boxes: Floats, anchors: Floats) -> Floats:
    """Returns the shift of the centre in anchor sides, and then the logarithm of the ratio of the sides."""
    sides, anchor_sides = boxes[:, 2:] - boxes[:, :2], anchors[:, 2:] - anchors[:, :2]
    shifts = (boxes[:, :2] + sides / 2) - (anchors[:, :2] + anchor_sides / 2)
    anchor_sides = anchor_sides + _EPSILON
    return np.concatenate([shifts / anchor_sides, np.log((sides + _EPSILON) / anchor_sides)], axis=1, dtype=np.float32)
