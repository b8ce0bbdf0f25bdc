"""Lays a picture with an alpha channel on a ground against which it can be seen."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BLACK, WHITE = 0, 1
_DARK = 0.25  # Of full scale, in a colour's brightest channel.


def ground_for(pixels: NDArray[Any]) -> int | None:
    """Returns black, or white where most of the picture's outline is dark, or None where it has no outline.

    The last channel is alpha. The outline is all that can be seen and is translucent, or is beside a pixel that is.
    """
    most = np.iinfo(pixels.dtype).max
    alpha = pixels[..., -1]
    is_open = np.pad(alpha < most, 1)
    is_near_open = is_open[1:-1, 1:-1] | is_open[:-2, 1:-1] | is_open[2:, 1:-1] | is_open[1:-1, :-2] | is_open[1:-1, 2:]
    outline = pixels[is_near_open & (alpha > 0)]
    if not len(outline):
        return None
    is_dark = outline[:, :-1].max(axis=1) < _DARK * most
    return WHITE if np.average(is_dark, weights=outline[:, -1].astype(np.float64)) > 0.5 else BLACK


def on_ground(pixels: NDArray[Any], ground: int | None = None) -> NDArray[Any]:
    """Returns the pixels without their last channel, over `ground` or else over the one that suits them."""
    most = np.iinfo(pixels.dtype).max
    colours, alpha = pixels[..., :-1], pixels[..., -1:]
    if alpha.min() == most:
        return np.ascontiguousarray(colours)
    if ground is None:
        ground = ground_for(pixels)
    cover = alpha.astype(np.uint32)
    shown = colours * cover + most // 2
    if ground == WHITE:
        shown += (most - cover) * most
    return np.asarray(shown // most, pixels.dtype)
