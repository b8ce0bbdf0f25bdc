"""Decides whether two pictures are one, and whether two clips share a stretch.

One thumbnail is stretched and shifted until it lies over the other, and its levels are mapped onto the other's. What
is then compared is their fine detail, since any two landscapes have a bright top and a dark bottom in common.
All functions take stacks of pairs. OpenCV's `findTransformECC` takes four times as long for each, and often gives up.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.dataset.audit.thumbnails import SIDE, blurring, centres

Pictures = NDArray[np.float32]

Edges = NDArray[np.float64]
"""For each pair and each of its two axes, where the first picture starts and ends in the second, which is 0 to 1."""

LEAST_STRETCH = 8
"""The frames that two clips must share. The frames of a shorter clip are taken for separate pictures."""

_STEPS = 512  # A position is rounded to this fraction of a side.
_ROUNDS = ((0.06, 12), (0.05, 12), (0.035, 16), (0.025, 20), (0.02, 24), (0.02, 24))  # blur and points a side
_DAMPING = np.diag([0.02] * 4 + [1e-4] * 4)
_MOST_SHIFT = 0.3
_POINTS = SIDE - 4
_NEIGHBOURHOOD = blurring(centres(_POINTS), 1.5 / _POINTS, _POINTS)
_NOISE = 2.0  # in squared levels

_GREY_CHROMA = 4.0
_LEAST_COLOUR_COSINE = 0.7
_PLAIN_GROUND = 0.6
_ONE_DIRECTION = 0.05
_ALIKE = 0.6
_STILL_LEVELS = 5.0
_PROBES = 12
_LEAST_MOTION_MATCH = 0.85


@dataclass(frozen=True)
class _Limits:
    """What a pair must show to be one picture.

    Attributes:
        similarity: The least share of their detail that they have in common.
        local_difference: The most of it that may differ in any one neighbourhood, such as that of a moved object.
        shift: The farthest that an edge may have moved, as a share of the side.
    """

    similarity: float
    local_difference: float
    shift: float

    def hold(self, similarity: NDArray[Any], local_difference: NDArray[Any], shift: NDArray[Any]) -> NDArray[np.bool_]:
        return (similarity >= self.similarity) & (local_difference <= self.local_difference) & (shift <= self.shift)


_FOR_DETAILED = _Limits(similarity=0.88, local_difference=0.22, shift=0.27)
_FOR_SIMPLE = _Limits(similarity=0.98, local_difference=0.04, shift=0.02)
"""Two people's handwritten digits, or two horizons, can be stretched to fit each other. So simple pictures may not."""


@dataclass(frozen=True)
class Comparison:
    """What was found of each pair. Frames that are only `alike` may be neighbours in one video."""

    is_same: NDArray[np.bool_]
    are_alike: NDArray[np.bool_]
    similarity: NDArray[Any]
    edges: Edges


def compare_pictures(first: NDArray[np.void], second: NDArray[np.void]) -> Comparison:
    """Compares two stacks of thumbnails, pair by pair."""
    a, b = first["luma"].astype(np.float32), second["luma"].astype(np.float32)
    edges = _align(a, b)
    over_a, over_b = _overlap(a, b, edges, 0.6 / SIDE, _POINTS)
    # Brightening loses the highlights, so only the darker picture's levels can be mapped onto the other's.
    is_darker = _mean(over_a) < _mean(over_b)
    darker, brighter = np.where(is_darker, over_a, over_b), np.where(is_darker, over_b, over_a)
    detail_a, detail_b = _detail(_with_levels_of(darker, brighter)), _detail(brighter)
    energy, difference = _locally(detail_a**2 + detail_b**2), _locally((detail_a - detail_b) ** 2)
    measures = (
        1 - (_mean(difference) / (_mean(energy) + 1e-6)).ravel(),
        (difference / (energy + _mean(energy) / 2 + _NOISE)).max(axis=(1, 2)),
        np.abs(edges - [0, 1]).max(axis=(1, 2)),
    )
    is_simple = _has_plain_ground(a) & _has_plain_ground(b) | _has_one_direction(detail_b)
    is_same = np.where(is_simple, _FOR_SIMPLE.hold(*measures), _FOR_DETAILED.hold(*measures))
    colours_agree = _colours_agree(first, second)
    return Comparison(is_same & colours_agree, (measures[0] >= _ALIKE) & colours_agree, measures[0], edges)


def _align(a: Pictures, b: Pictures) -> Edges:
    """Fits the edges by Gauss-Newton steps from blurred to sharp, together with a cubic curve between the levels."""
    edges = np.tile([0.0, 1.0], (len(a), 2, 1))
    nudge = 4 / _STEPS
    for sigma, points in _ROUNDS:
        in_a, in_b = _grids(edges, sigma, points)
        over_a, over_b = _standardised(_sample(a, in_a, sigma)), _sample(b, in_b, sigma)
        spread = over_b.std(axis=(1, 2), keepdims=True) + 1e-3
        downward = (_sample(b, in_b + np.array([[nudge], [0]]), sigma) - over_b) / (spread * nudge)
        rightward = (_sample(b, in_b + np.array([[0], [nudge]]), sigma) - over_b) / (spread * nudge)
        y, x = in_a[:, 0, :, None].astype(np.float32), in_a[:, 1, None, :].astype(np.float32)
        moves = [downward * (1 - y), downward * y, rightward * (1 - x), rightward * x]
        curve = [np.ones_like(over_a), over_a, over_a * over_a, over_a * over_a * over_a]
        terms = np.stack(moves + curve, axis=1).reshape(len(a), len(_DAMPING), -1)
        target = _standardised(over_b).reshape(len(a), -1, 1)
        weights = np.linalg.solve(terms @ terms.mT / points**2 + _DAMPING, terms @ target / points**2)
        edges = edges - weights[:, : len(moves)].reshape(edges.shape)
        edges = edges.clip([-_MOST_SHIFT, 1 - _MOST_SHIFT], [_MOST_SHIFT, 1 + _MOST_SHIFT])
    return edges


def _grids(edges: Edges, margin: float, points: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns evenly spaced positions along each axis of what a pair has in common, in each of its pictures."""
    start, scale = edges[..., :1], edges[..., 1:] - edges[..., :1]
    least, most = np.maximum(0, -start / scale) + margin, np.minimum(1, (1 - start) / scale) - margin
    in_a = least + (most - least) * np.linspace(0, 1, points)
    return in_a, start + scale * in_a


def _overlap(a: Pictures, b: Pictures, edges: Edges, sigma: float, points: int) -> tuple[Pictures, Pictures]:
    in_a, in_b = _grids(edges, max(sigma, 1 / SIDE), points)
    return _sample(a, in_a, sigma), _sample(b, in_b, sigma)


def _sample(pictures: Pictures, positions: NDArray[Any], sigma: float) -> Pictures:
    weights = _blurring_at_each_step(sigma)[np.rint(positions.clip(0, 1) * _STEPS).astype(np.intp)]
    return np.asarray(weights[:, 0] @ pictures @ weights[:, 1].mT)


@cache
def _blurring_at_each_step(sigma: float) -> NDArray[np.float32]:
    return blurring(np.linspace(0, 1, _STEPS + 1), sigma)


def _mean(pictures: Pictures) -> Pictures:
    return np.asarray(pictures.mean(axis=(1, 2), keepdims=True))


def _standardised(pictures: Pictures) -> Pictures:
    return np.asarray((pictures - _mean(pictures)) / (pictures.std(axis=(1, 2), keepdims=True) + 1e-3))


def _locally(pictures: Pictures) -> Pictures:
    return _NEIGHBOURHOOD @ pictures @ _NEIGHBOURHOOD.T


def _detail(pictures: Pictures) -> Pictures:
    return pictures - _locally(pictures)


def _with_levels_of(pictures: Pictures, others: Pictures) -> Pictures:
    """Gives each picture's darkest point the level of the other's darkest, and so on up to the brightest."""
    flat = pictures.reshape(len(pictures), -1)
    mapped = np.empty_like(flat)
    np.put_along_axis(mapped, flat.argsort(axis=1), np.sort(others.reshape(flat.shape), axis=1), axis=1)
    return mapped.reshape(pictures.shape)


def _has_plain_ground(pictures: Pictures) -> NDArray[np.bool_]:
    usual = np.median(pictures, axis=(1, 2), keepdims=True)
    return np.asarray((np.abs(pictures - usual) <= 2).mean(axis=(1, 2)) > _PLAIN_GROUND)


def _has_one_direction(detail: Pictures) -> NDArray[np.bool_]:
    """Says whether nearly all edges are parallel, by the determinant and the trace of the structure tensor."""
    downward, rightward = map(np.asarray, np.gradient(detail, axis=(1, 2)))
    yy, xx, xy = _mean(downward * downward), _mean(rightward * rightward), _mean(downward * rightward)
    return np.asarray(yy * xx - xy * xy <= _ONE_DIRECTION * (yy + xx) ** 2).ravel()


def _colours_agree(first: NDArray[np.void], second: NDArray[np.void]) -> NDArray[np.bool_]:
    """Tells a red shirt from the same shirt in blue. A picture that is about grey agrees with any."""
    a, b = (each["chroma"].reshape(len(each), -1) - np.float32(128) for each in (first, second))
    strength_a, strength_b = np.sqrt((a * a).mean(axis=1)), np.sqrt((b * b).mean(axis=1))
    is_grey = np.minimum(strength_a, strength_b) < _GREY_CHROMA
    return np.asarray(is_grey | ((a * b).mean(axis=1) >= _LEAST_COLOUR_COSINE * strength_a * strength_b))


def is_still(clip: NDArray[np.void]) -> bool:
    """Says whether nothing in a clip moves by much more than a codec's noise, so that it counts as one picture."""
    return bool(clip["luma"].std(axis=0, dtype=np.float32).max() <= _STILL_LEVELS)


def share_a_stretch(first: NDArray[np.void], second: NDArray[np.void], match: tuple[int, int], edges: Edges) -> bool:
    """Says whether two clips, of which the frames `match` are alike, also move alike.

    A fixed camera gives many different clips an almost equal frame. So the clips are followed from that frame in both
    directions, each time until one of them ends, and what changes on the way must be the same in both.
    """
    over = _overlap(first["luma"].astype(np.float32), second["luma"].astype(np.float32), edges[None], 1 / SIDE, 16)
    a, b = (_standardised(each).reshape(len(each), -1) for each in over)
    at_a, at_b = match
    back_a, back_b = _frames_to_an_end(a[at_a::-1], b[at_b::-1])
    on_a, on_b = _frames_to_an_end(a[at_a:], b[at_b:])
    a, b = a[at_a - back_a : at_a + on_a + 1], b[at_b - back_b : at_b + on_b + 1]
    if min(len(a), len(b)) < LEAST_STRETCH:
        return False
    probes = a[np.rint(np.linspace(0, len(a) - 1, min(len(a), _PROBES))).astype(np.intp)]
    # Each is paired with the nearest frame, and not the one at its time, since the frame rates may differ.
    partners = b[[_distances(b, probe).argmin() for probe in probes]]
    motion_a, motion_b = probes - probes.mean(axis=0), partners - partners.mean(axis=0)
    motion = np.square(motion_a).sum() + np.square(motion_b).sum()
    return bool(np.square(motion_a - motion_b).sum() < (1 - _LEAST_MOTION_MATCH) * motion)


def _frames_to_an_end(a: NDArray[Any], b: NDArray[Any]) -> tuple[int, int]:
    """For two clips that start together, returns the frame that each has reached when the first of them ends."""
    to_end_of_a, to_end_of_b = _distances(b, a[-1]), _distances(a, b[-1])
    if to_end_of_a.min() <= to_end_of_b.min():
        return len(a) - 1, int(to_end_of_a.argmin())
    return int(to_end_of_b.argmin()), len(b) - 1


def _distances(frames: NDArray[Any], frame: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(np.square(frames - frame).sum(axis=1))
