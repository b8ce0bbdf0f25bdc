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
_SAMPLE = 8000  # values
_TRIED = range(3, 9)
_CERTAIN = 20  # Of the information criterion. Chance stays far below it.
_LEAST_GAIN = 0.02


def evident_width(values: NDArray[np.float32], expected: int, *, is_stated: bool = False) -> int:
    """Returns the `expected` width, unless the values plainly show another.

    Lasers that fire in turn make every second point alike, so a multiple of the width has to fit far better. If the
    user has stated the width, only a width that is no multiple of it counts.
    """
    sample = np.nan_to_num(values[:_SAMPLE]).astype(np.float64)
    if len(sample) < 4 * expected:
        return expected
    traits = [trait - trait.mean() for trait in (np.log(abs(sample).clip(0.01, 1000)), np.sign(sample))]
    shares = {width: _explained(traits, width) for width in {*_TRIED, expected}}

    def merit(width: int) -> float:
        return -len(sample) * math.log(max(1 - shares[width], 1e-6)) - width * math.log(len(sample))

    def beats(width: int, other: int) -> bool:
        if other % width == 0:  # Two points side by side fit as well as one, and no better.
            return merit(width) > _CERTAIN and shares[width] > max(0.99 * shares[other], _LEAST_GAIN)
        needed = 2 * shares[other] if width % other == 0 else shares[other]
        return merit(width) > merit(other) + _CERTAIN and shares[width] > needed + _LEAST_GAIN

    best = expected
    for width in _TRIED:
        is_excused = is_stated and (width % expected == 0 or expected % width == 0)
        if width != best and not is_excused and beats(width, best):
            best = width
    return best


def guess_width(values: NDArray[np.float32], count: int) -> int:
    """Returns the width that the first values of a file of `count` show, or else the most usual that divides it."""
    return evident_width(values, next((width for width in (_USUAL, 5, 3) if count % width == 0), _USUAL))


def _explained(traits: list[NDArray[Any]], width: int) -> float:
    """Returns the share of the traits' variance that lies between the columns."""
    shares = []
    for trait in traits:
        whole = trait[: len(trait) // width * width]
        means = np.ones(len(whole) // width) @ whole.reshape(-1, width) / (len(whole) // width)
        shares.append(float(means @ means / width / (whole @ whole / len(whole) + 1e-9)))
    return sum(shares) / len(shares)
