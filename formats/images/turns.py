"""The turns and mirrorings that an EXIF orientation stands for."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class Turn(NamedTuple):
    """Makes stored pixels upright. Rows and columns are exchanged first, and then reversed."""

    transposes: bool = False
    flips_down: bool = False
    flips_across: bool = False

    @classmethod
    def of(cls, orientation: object) -> Self:
        return cls(orientation in (5, 6, 7, 8), orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7))

    def pixels(self, stored: NDArray[Any]) -> NDArray[Any]:
        turned = stored.swapaxes(0, 1) if self.transposes else stored
        return np.ascontiguousarray(turned[:: -1 if self.flips_down else 1, :: -1 if self.flips_across else 1])

    def box(self, left: float, top: float, right: float, bottom: float) -> tuple[float, float, float, float]:
        """Turns a box whose sides go from 0 to 1."""
        if self.transposes:
            left, top, right, bottom = top, left, bottom, right
        if self.flips_down:
            top, bottom = 1 - bottom, 1 - top
        if self.flips_across:
            left, right = 1 - right, 1 - left
        return left, top, right, bottom
