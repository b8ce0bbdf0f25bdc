"""Lays anchors over the ground, and gives them labels and targets as OpenPCDet's axis-aligned assigner does."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shardwright.schemas.boxes import pairwise_iou
from shardwright.schemas.sparse import SparseArray

IGNORED = -1
"""The label of an anchor that is neither positive nor background, which is 0."""

_DIRECTION_OFFSET = 0.78539

Floats = NDArray[np.float32]


class Assignment(NamedTuple):
    """A label, seven box targets and a direction bin for each anchor. The last two are 0 unless it is positive."""

    labels: SparseArray
    box_targets: SparseArray
    direction_bins: SparseArray


@dataclass(frozen=True, eq=False)
class AnchorMap:
    """The anchors of a grid, in the order y, x, class, heading, of which the last changes fastest.

    Attributes:
        shapes: (classes, headings, 7): the anchors that stand at each place, with x and y at 0.
        positive: For each class, the overlap from which an anchor is positive.
        negative: For each class, the overlap below which an anchor is background.
    """

    x: Floats
    y: Floats
    shapes: Floats
    positive: Floats
    negative: Floats

    def __len__(self) -> int:
        return len(self.y) * len(self.x) * self.shapes[..., 0].size

    def boxes(self, numbers: ArrayLike | None = None) -> Floats:
        """Returns the anchors with these numbers, or all, as boxes."""
        shapes = self.shapes.reshape(-1, 7)
        place, shape = np.divmod(np.arange(len(self)) if numbers is None else numbers, len(shapes))
        boxes: Floats = shapes.take(shape, axis=0)
        boxes[:, 0], boxes[:, 1] = self.x[place % len(self.x)], self.y[place // len(self.x)]
        return boxes

    def assign(self, boxes: Floats, labels: NDArray[Any]) -> Assignment:
        """Takes boxes whose labels count the classes from 1. Only the anchors near a box are ever looked at."""
        numbers, owners, overlaps, is_forced = self._overlapping(boxes, labels)
        is_positive = is_forced | (overlaps >= self.positive[labels[owners] - 1])
        marked = np.unique(numbers[is_positive | (overlaps >= self.negative[labels[owners] - 1])])
        positives = np.unique(numbers[is_positive])

        # A positive takes its own best box, or the first of equals, even if another box has forced it.
        is_chosen = np.zeros(len(self), bool)
        is_chosen[positives] = True
        pairs = np.flatnonzero(is_chosen[numbers])
        pairs = pairs[np.lexsort((-overlaps[pairs], numbers[pairs]))]
        owners = owners[pairs[numbers[pairs].searchsorted(positives)]]

        marks = np.full(len(marked), IGNORED, np.int32)
        marks[marked.searchsorted(positives)] = labels[owners]
        bins = (boxes[owners, 6] - np.float64(_DIRECTION_OFFSET)) % (2 * np.pi) >= np.pi
        return Assignment(
            SparseArray((len(self),), marked, marks),
            SparseArray((len(self), 7), positives, _encode(boxes[owners], self.boxes(positives))),
            SparseArray((len(self),), positives, bins.astype(np.int32)),
        )

    def decode(self, numbers: ArrayLike, box_targets: ArrayLike) -> Floats:
        """Returns the boxes that the targets, or a model's predictions, of the anchors with these numbers stand for."""
        anchors, targets = self.boxes(numbers), np.asarray(box_targets, np.float32)
        centres = anchors[:, :3] + targets[:, :3] * _scales(anchors)
        return np.column_stack([centres, anchors[:, 3:6] * np.exp(targets[:, 3:6]), anchors[:, 6] + targets[:, 6]])

    def _overlapping(self, boxes: Floats, labels: NDArray[Any]) -> list[NDArray[Any]]:
        """Returns columns with a row for each box and each anchor of its class near it.

        They are the anchor's number, the box's, their overlap, and whether no other anchor overlaps that box more.
        """
        classes, headings, _ = self.shapes.shape
        reaches = _footprints(self.shapes.reshape(-1, 7)).reshape(classes, headings, 4)
        found: list[tuple[NDArray[Any], ...]] = [(np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0, bool))]
        for owner, (footprint, label) in enumerate(zip(_footprints(boxes), labels.tolist(), strict=True)):
            reach = reaches[label - 1]
            margins = np.array([-reach.max(), reach.max()])
            columns = np.arange(*self.x.searchsorted(footprint[0::2] + margins))
            rows = np.arange(*self.y.searchsorted(footprint[1::2] + margins))
            anchors = np.empty((len(rows), len(columns), headings, 4), np.float32)
            for side in range(4):
                centres = self.y[rows, None, None] if side % 2 else self.x[columns, None]
                anchors[..., side] = centres + reach[:, side]
            overlaps = pairwise_iou(anchors.reshape(-1, 4), footprint[None])[:, 0]
            places = (rows[:, None] * len(self.x) + columns).reshape(-1, 1)
            numbers = ((places * classes + label - 1) * headings + np.arange(headings)).ravel()
            is_best = (overlaps == overlaps.max(initial=0)) & (overlaps > 0)
            found.append((numbers, np.full(len(numbers), owner), overlaps, is_best))
        return [np.concatenate(column) for column in zip(*found, strict=True)]


def _footprints(boxes: Floats) -> Floats:
    """Returns the least and the greatest x and y of each box, once it is turned to the nearest axis."""
    headings = boxes[:, 6:]
    is_along_x = abs(headings - np.floor(headings / np.pi + 0.5) * np.pi) < np.pi / 4
    reaches = np.where(is_along_x, boxes[:, [3, 4]], boxes[:, [4, 3]]) / 2
    return np.hstack([boxes[:, :2] - reaches, boxes[:, :2] + reaches])


def _encode(boxes: Floats, anchors: Floats) -> Floats:
    offsets = (boxes[:, :3] - anchors[:, :3]) / _scales(anchors)
    return np.column_stack([offsets, np.log(boxes[:, 3:6] / anchors[:, 3:6]), boxes[:, 6] - anchors[:, 6]])


def _scales(anchors: Floats) -> Floats:
    """Offsets in x and y are measured in an anchor's diagonal, and in z in its height."""
    diagonals = np.hypot(anchors[:, 3], anchors[:, 4])
    return np.column_stack([diagonals, diagonals, anchors[:, 5]])
