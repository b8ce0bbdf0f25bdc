"""Tells how many values a point has in a file of bare float32, which does not say.

Coordinates, intensities and ring numbers differ in size and sign. Cut into rows of the right width, a file therefore
has columns that differ from each other. With a wrong width every column is the same mixture.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

WIDTHS = range(3, 17)

_USUAL = 4
_SAMPLE = 8400  # values
_TRIED = range(3, 9)
_CERTAIN = 20  # Of the information criterion. Chance stays far below it.
_LEAST_GAIN = 0.02


def evident_width(values: NDArray[np.float32], expected: int, *, is_stated: bool = False) -> int:
    """Returns the `expected` width, unless the values plainly show another.

    A width that the user has stated also holds against its multiples and divisors, where the evidence is weakest.
    """
    sample = np.nan_to_num(_spread_sample(values, math.lcm(*_TRIED, expected))).astype(np.float64)
    if len(sample) < 4 * expected:
        return expected
    traits = [trait - trait.mean() for trait in (np.log(abs(sample).clip(0.01, 1000)), np.sign(sample))]
    shares = {width: _explained(traits, width) for width in {*_TRIED, expected}}

    def merit(width: int) -> float:
        return -len(sample) * math.log(max(1 - shares[width], 1e-6)) - width * math.log(len(sample))

    def beats(width: int, other: int) -> bool:
        # Lasers that fire in turn make every second point alike, so two points side by side may fit better than one.
        if other == 2 * width:
            return merit(width) > _CERTAIN and _are_two_points(sample, other)
        if width == 2 * other and _are_two_points(sample, width):
            return False
        return merit(width) > merit(other) + _CERTAIN and shares[width] > shares[other] + _LEAST_GAIN

    best = expected
    for width in _TRIED:
        is_excused = is_stated and (width % expected == 0 or expected % width == 0)
        if width != best and not is_excused and beats(width, best):
            best = width
    return best


def guess_width(values: NDArray[np.float32]) -> int:
    """Returns the width that the values show, or else the most usual one that divides their number."""
    return evident_width(values, next((width for width in (_USUAL, 5, 3) if len(values) % width == 0), _USUAL))


def _spread_sample(values: NDArray[np.float32], run: int) -> NDArray[np.float32]:
    """Takes runs from all around the sweep. Their length is a multiple of every width that is tried."""
    if len(values) <= max(_SAMPLE, run):
        return values
    runs = values[: len(values) // run * run].reshape(-1, run)
    return np.ravel(runs[np.linspace(0, len(runs) - 1, max(1, _SAMPLE // run)).astype(int)])


def _are_two_points(sample: NDArray[Any], width: int) -> bool:
    """Whether the two halves of the rows, taken as points, lie in the same directions and at like distances."""
    rows = sample[: len(sample) // width * width].reshape(-1, 2, width // 2)
    on_ground = rows[..., 0] + 1j * rows[..., 1]
    distances = abs(on_ground).clip(0.01)
    apart = abs(np.diff((on_ground / distances).mean(axis=0))[0])
    return bool(apart < 0.15 + 3 / math.sqrt(len(rows)) and np.ptp(np.log(distances).mean(axis=0)) < math.log(8))


def _explained(traits: list[NDArray[Any]], width: int) -> float:
    """Returns the share of the traits' variance that lies between the columns."""
    shares = []
    for trait in traits:
        whole = trait[: len(trait) // width * width]
        means = np.ones(len(whole) // width) @ whole.reshape(-1, width) / (len(whole) // width)
        shares.append(float(means @ means / width / (whole @ whole / len(whole) + 1e-9)))
    return sum(shares) / len(shares)
