"""Upright 2-D boxes, as anchor matching needs them.

A box is its two least coordinates followed by its two greatest, so `[ymin, xmin, ymax, xmax]` and
`[xmin, ymin, xmax, ymax]` both work. Results have the boxes' dtype, since a trainer's ties depend on its precision.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.floating[Any]]


def areas(boxes: Boxes) -> Boxes:
    """Returns the area of each box."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def pairwise_iou(first: Boxes, second: Boxes) -> Boxes:
    """Returns the intersection over union of each of N boxes with each of M others, as (N, M).

    Two empty boxes have an IoU of 0.

    >>> pairwise_iou(np.array([[0.0, 0, 2, 2]]), np.array([[0.0, 0, 2, 1], [5, 5, 6, 6]])).tolist()
    [[0.5, 0.0]]
    """
    shared = _shared_lengths(first, second, 0) * _shared_lengths(first, second, 1)
    union = areas(first)[:, None] + areas(second) - shared
    iou: Boxes = np.divide(shared, union, out=np.zeros_like(shared), where=shared > 0)
    return iou


def _shared_lengths(first: Boxes, second: Boxes, axis: int) -> Boxes:
    starts = np.maximum(first[:, None, axis], second[:, axis])
    ends = np.minimum(first[:, None, axis + 2], second[:, axis + 2])
    lengths: Boxes = np.maximum(ends - starts, 0)
    return lengths
