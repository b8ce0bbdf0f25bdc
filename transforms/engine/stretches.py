"""Moves many stretches of a buffer at once. A Python loop would cost more than all else that a small record needs."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Integers = NDArray[np.integer[Any]]

SMALL_BYTES = 2048
"""Stretches that are longer on average are better handled one by one, which spares copies."""


def starts_of(lengths: Integers) -> Integers:
    """Where each of some stretches starts when they are laid end to end, and then where the last one ends."""
    return np.concatenate([[0], lengths.cumsum()])


def inverse(order: Integers) -> Integers:
    """The permutation that undoes another."""
    undoing = np.empty_like(order)
    undoing[order] = np.arange(len(order))
    return undoing


def stretches(data: bytes, offsets: Integers, lengths: Integers) -> pa.Array:
    """The stretches, which are in order and do not overlap, as a binary array."""
    if np.array_equal(offsets[1:], (offsets + lengths)[:-1]):  # They have no gaps, so nothing is copied.
        return between(data, np.append(offsets, offsets[-1] + lengths[-1]))
    with_gaps = between(data, np.column_stack([offsets, offsets + lengths]).ravel())
    return with_gaps.take(np.arange(0, len(with_gaps), 2))


def between(data: bytes, edges: Integers) -> pa.Array:
    """The bytes from each edge to the next, as a binary array."""
    buffers = [None, pa.py_buffer(edges.astype(np.int64)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.large_binary(), len(edges) - 1, buffers)


def joined(values: pa.Array) -> memoryview:
    """The bytes of a large binary array's values, one after another."""
    _, edges, data = values.buffers()
    start, stop = np.frombuffer(edges, np.int64)[[values.offset, values.offset + len(values)]]
    return memoryview(data).cast("B")[start:stop].toreadonly()


def listed(values: pa.Array) -> list[Any]:
    return list(values.to_numpy(zero_copy_only=False))  # Several times quicker than to_pylist.
