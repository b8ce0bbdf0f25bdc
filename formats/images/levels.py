"""Brings samples of more than 8 bits, such as a thermal camera's, into 8 or 16 bits so that their levels stay apart."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

_WHITE_OF_16_BITS = 65535
_NO_DATA = 1e30  # Rasters mark their gaps with the largest floats, as well as with NaN.


class Levels(NamedTuple):
    """The samples that black and white stand for."""

    black: float
    white: float

    def scale(self, samples: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
        """Returns unsigned integers, in which a gap is black."""
        most = np.iinfo(np.dtype(dtype).name).max
        if self == (0, most) and samples.dtype.kind in "iu":
            return samples.astype(dtype, copy=False)
        values = np.where(_is_measured(samples), samples.astype(np.float64), self.black)
        scaled = (values - self.black) * (most / ((self.white - self.black) or 1))
        return np.asarray(np.rint(scaled).clip(0, most), dtype)


def levels_for_8_bits(images: Iterable[NDArray[Any]]) -> Levels:
    """Returns the levels that some images share.

    They are the full scale, which is 65,535 for integers and 1 for floats. Samples that leave it, or that fill less
    than a quarter of it and would so be run together, are stretched from the least to the greatest.
    """
    least, greatest, white, has_8_bits = np.inf, -np.inf, _WHITE_OF_16_BITS, True
    for samples in images:
        white = 1 if samples.dtype.kind == "f" else _WHITE_OF_16_BITS
        if extent := _extent(samples):
            least, greatest = min(least, extent.black), max(greatest, extent.white)
        has_8_bits = has_8_bits and samples.dtype.kind != "f" and not (samples % np.int32(257)).any()
        if samples.dtype == np.uint16 and greatest - least >= white / 4:
            break  # No further image can change the answer.
    loses_levels = 0 < greatest - least < white / 4 and not has_8_bits
    if loses_levels or least < 0 or greatest > white:
        return Levels(least, greatest)
    return Levels(0, white)


def levels_for_16_bits(samples: NDArray[Any]) -> Levels:
    """Whole numbers that fit stay as they are. Any others are stretched from the least to the greatest."""
    extent = _extent(samples)
    return Levels(0, _WHITE_OF_16_BITS) if extent is None or fits_exactly(samples, np.uint16) else extent


def fits_exactly(samples: NDArray[Any], dtype: DTypeLike) -> bool:
    with np.errstate(invalid="ignore"):
        return samples.dtype == dtype or bool((samples.astype(dtype) == samples).all())


def _extent(samples: NDArray[Any]) -> Levels | None:
    measured = samples[_is_measured(samples)] if samples.dtype.kind == "f" else samples
    return Levels(float(measured.min()), float(measured.max())) if measured.size else None


def _is_measured(samples: NDArray[Any]) -> NDArray[np.bool_]:
    return np.asarray((samples > -_NO_DATA) & (samples < _NO_DATA))
