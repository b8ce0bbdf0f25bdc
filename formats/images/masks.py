"""Tells the foreground of a mask from its background, its void, and the noise of having been saved as a picture."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_VOID = 255
_VOID_COLOUR = (224, 224, 192)  # What VOC's palette has at that index.
_VOID_IDS = (_VOID, 65535)
_LEAST_SHADE = 50  # A darker grey was not chosen to be seen, so it is an id.
_LEAST_WHITE = 250
_FEW_LEVELS = 8
_NOISE_LEVEL = 8
_STRAY_SHARE = 0.001
_BLOCK = np.ones((15, 15), np.uint8)  # From any pixel of a JPEG block, it reaches all the others.
_PATCH = np.ones((3, 3), np.uint8)


def foreground(image: Image.Image, among_ids: Callable[[], bool] = bool) -> NDArray[np.bool_]:
    """True where a mask is not black, transparent or void.

    Args:
        among_ids: Whether the other masks of its series hold ids. It decides whether white on black is void.
    """
    if image.format in ("JPEG", "MPO"):
        return _above_noise(np.asarray(image.convert("L")))
    if image.mode == "P" and _is_indexed(image):
        return ~np.isin(np.asarray(image), (0, _VOID))
    if not image.has_transparency_data or image.mode.startswith("I"):
        return _drawn(_values(image), among_ids)
    alpha = np.asarray(image.convert("RGBA").getchannel("A"))
    values = _values(image)
    visible: NDArray[np.bool_] = alpha > alpha.max() // 2
    if not values[visible].any() and not visible.all():  # It is drawn in alpha alone.
        return visible
    return _drawn(values, among_ids) & visible


def holds_ids(image: Image.Image) -> bool:
    """Whether a grey mask numbers its objects or classes, in place of showing them."""
    if image.format in ("JPEG", "MPO") or (values := _values(image)).ndim > 2:
        return False
    levels = _levels(values)
    return _are_ids(levels) and not _is_soft(values, levels)


def class_ids(image: Image.Image) -> NDArray[Any] | None:
    """The levels of a grey mask, or the indices of a palette. None for colours, and for levels that were blended."""
    if image.format in ("JPEG", "MPO"):
        return None
    if image.mode == "P":
        # An optimiser saves grey ids with a palette of those greys, in an order of its own.
        colours = np.reshape(image.getpalette() or (), (-1, 3))
        greys = colours[:, 0] if (colours == colours[:, :1]).all() else np.empty(0)
        if not (_are_ids(greys[greys > 0]) or (greys.any() and np.isin(greys, (0, _VOID)).all())):
            return np.asarray(image)
    values = _values(image)
    return None if values.ndim > 2 or _is_soft(values, _levels(values)) else values


def is_white_on_black(image: Image.Image) -> bool:
    """Whether a mask shows no more than one thing, in white and perhaps with smoothed edges."""
    if (ids := class_ids(image)) is not None:
        return bool(np.isin(_levels(ids), _VOID).all())
    if (values := _values(image)).ndim > 2:
        return False
    import cv2

    flat = values[cv2.dilate(values, _PATCH) - cv2.erode(values, _PATCH) <= _NOISE_LEVEL]
    return bool(np.mean((flat > _LEAST_SHADE) & (flat < _VOID - _LEAST_SHADE)) < _STRAY_SHARE) if flat.size else False


def _is_indexed(image: Image.Image) -> bool:
    """Whether a palette's indices are ids. An optimiser or a GIF writer orders the colours of a picture as it likes."""
    palette = np.zeros((256, 3), np.uint8)
    given = np.reshape(image.getpalette() or (), (-1, 3))
    palette[: len(given)] = given
    indices = np.flatnonzero(image.histogram())
    colours = palette[indices]
    if image.has_transparency_data:
        is_hidden = np.asarray(image.convert("RGBA"))[..., 3] == 0
        if np.asarray(image)[is_hidden].any():
            return False
    if not palette.any():
        return True
    is_grey = (palette == palette[:, :1]).all()
    black_is_elsewhere = palette[0].any() and not colours.any(axis=1).all()
    return not is_grey and not black_is_elsewhere


def _values(image: Image.Image) -> NDArray[Any]:
    """The levels of a mask that is grey in any mode, and otherwise its colours."""
    if image.mode in ("L", "F") or image.mode.startswith("I"):
        return np.asarray(image)
    rgb = np.asarray(image.convert("RGBA"))[..., :3]
    is_grey = np.array_equal(rgb[..., 0], rgb[..., 1]) and np.array_equal(rgb[..., 0], rgb[..., 2])
    return np.ascontiguousarray(rgb[..., 0]) if is_grey else rgb


def _drawn(values: NDArray[Any], among_ids: Callable[[], bool]) -> NDArray[np.bool_]:
    if values.ndim > 2:
        return np.asarray(values.any(axis=2) & (values != _VOID_COLOUR).any(axis=2))
    levels = _levels(values)
    if _is_soft(values, levels):
        return _above_noise(values)
    if len(levels) and levels[-1] in _VOID_IDS and (_are_ids(levels) or (len(levels) == 1 and among_ids())):
        return np.asarray((values > 0) & (values != levels[-1]))
    return np.asarray(values > 0)


def _levels(values: NDArray[Any]) -> NDArray[Any]:
    """Those above 0, in rising order."""
    if values.dtype == np.uint8:
        return np.flatnonzero(Image.fromarray(values).histogram()[1:]) + 1
    return np.unique(values[values > 0])


def _are_ids(levels: NDArray[Any]) -> bool:
    nearly_white = (levels >= _LEAST_WHITE) & (levels < _VOID)
    return bool((levels < _LEAST_SHADE).any() and not nearly_white.any())


def _is_soft(values: NDArray[Any], levels: NDArray[Any]) -> bool:
    """Whether most of many levels fill no patch, as with smoothed edges, or a JPEG that was saved again as a PNG."""
    if values.dtype != np.uint8 or len(levels) <= _FEW_LEVELS or levels[-1] < _LEAST_WHITE:
        return False
    import cv2

    is_flat = cv2.erode(values, _PATCH) == cv2.dilate(values, _PATCH)
    return 2 * len(np.unique(values[is_flat])) < len(levels)


def _above_noise(grey: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Cuts at half of the brightest level nearby, so that each object keeps its outline whatever its shade."""
    import cv2

    peak = np.asarray(cv2.dilate(grey, _BLOCK), np.uint8)
    is_lit = grey > min(_NOISE_LEVEL, grey.max() // 2)
    bright = is_lit & (grey > peak // 2)
    # A dim object beside a bright one covers an area, which the ripples around an edge do not.
    dim = is_lit & ~bright & (grey > peak // 8)
    areas = cv2.morphologyEx(dim.astype(np.uint8), cv2.MORPH_OPEN, _PATCH, iterations=2)
    return np.asarray(bright | (areas > 0))
