"""Turns COCO's three forms of `segmentation` into masks that equal those of pycocotools.

Nothing is drawn before its size is known to be that of the image, so a few bytes cannot ask for gigabytes.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from shardwright.formats.annotations.objects import Box, extent, malformed
from shardwright.formats.errors import BadInput
from shardwright.formats.images.codecs import limit_pixels
from shardwright.formats.images.framing import MOST_PIXELS, Size

MOST_PERIMETER = 2_000_000
"""In pixels, of the polygons of one object. pycocotools takes 80 bytes for each."""

_LEAST_COORDINATES = 6
_MOST_CHARACTERS = 7  # Of one number in compressed RLE.


class _Runs(msgspec.Struct):
    size: tuple[int, int]
    counts: list[Annotated[int, msgspec.Meta(ge=0, le=2**62)]] | str


_OUTLINE: msgspec.json.Decoder[list[list[float] | float] | _Runs]
_OUTLINE = msgspec.json.Decoder(list[list[float] | float] | _Runs, strict=False)


def outline_of(polygons: Sequence[Sequence[float]]) -> bytes:
    """Returns the `Object.outline` of some polygons, each of which is x, y, x, y and so on."""
    return msgspec.json.encode(polygons)


def box_around(outline: bytes) -> Box:
    """Returns the extent of an outline, for an object that comes without a box."""
    parsed = _parse(outline)
    if isinstance(parsed, list):
        return extent([value for polygon in parsed for value in polygon])
    height, runs = max(1, parsed.size[0]), _run_lengths(parsed)
    ends, lengths = runs.cumsum()[1::2], runs[1::2]
    if not lengths.any():
        return 0, 0, 0, 0
    (lefts, tops), (rights, bottoms) = (np.divmod(each[lengths > 0], height) for each in (ends - lengths, ends - 1))
    top, bottom = (0, height - 1) if (lefts != rights).any() else (int(tops.min()), int(bottoms.max()))
    return int(lefts[0]), top, int(rights[-1]) + 1, bottom + 1


def draw_mask(outline: bytes, size: Size, *, is_relative: bool = False) -> NDArray[np.uint8]:
    """Returns (height, width) of 0 and 1."""
    parsed = _parse(outline)
    if isinstance(parsed, list):
        parsed = _fill(parsed, size, size if is_relative else Size(1, 1))
    if parsed.size != (size.height, size.width):
        raise BadInput("wrong_size", f"its mask is {parsed.size[1]}x{parsed.size[0]}, and the image is {size}.")
    runs, mask = _run_lengths(parsed), np.zeros((size.height, size.width), np.uint8)
    # The runs go down the columns. Only those that the object touches are expanded and transposed.
    left = int(runs[0]) // size.height
    right = size.width - (int(runs[-1]) // size.height if len(runs) % 2 else 0)
    if left < right:
        runs[0] -= left * size.height
        runs[-1] -= (size.width - right) * size.height
        values = (np.arange(len(runs)) % 2).astype(np.uint8)
        mask[:, left:right] = values.repeat(runs).reshape(-1, size.height).T
    return mask


def _parse(outline: bytes) -> list[list[float]] | _Runs:
    try:
        parsed = _OUTLINE.decode(outline)
    except msgspec.DecodeError as error:
        raise malformed(f"its segmentation is neither polygons nor RLE: {error}.") from None
    if isinstance(parsed, _Runs):
        return parsed
    polygons = [each for each in parsed if isinstance(each, list)]
    loose = [each for each in parsed if isinstance(each, float)]  # Some tools leave out the outer list.
    if polygons and loose:
        raise malformed("its segmentation mixes polygons and numbers.")
    return polygons or [loose]


def _fill(polygons: list[list[float]], size: Size, scale: Size) -> _Runs:
    from pycocotools import mask as coco

    if any(len(polygon) % 2 for polygon in polygons):
        raise malformed("one of its polygons has an odd number of coordinates.")
    shapes = [np.array(polygon).reshape(-1, 2) * scale for polygon in polygons if len(polygon) >= _LEAST_COORDINATES]
    if not shapes:
        raise BadInput("no_mask", "it has no polygon of three points or more.")
    # The way from the origin counts too, which bounds the coordinates themselves.
    if not sum(abs(shape[0]).sum() + abs(shape[1:] - shape[:-1]).sum() for shape in shapes) <= MOST_PERIMETER:
        raise BadInput("too_large", f"its polygons run for more than {MOST_PERIMETER:,} pixels.")
    filled: Any = coco.frPyObjects([shape.ravel().tolist() for shape in shapes], size.height, size.width)
    counts = (coco.merge(filled) if len(filled) > 1 else filled[0])["counts"]
    return _Runs((size.height, size.width), counts.decode())


def _run_lengths(encoded: _Runs) -> NDArray[np.int64]:
    """pycocotools trusts the runs to fill the mask, so they are read and checked here."""
    height, width = encoded.size
    limit_pixels("its mask", width, height)
    runs = _decompress(encoded.counts) if isinstance(encoded.counts, str) else np.array(encoded.counts, np.int64)
    if not len(runs) or runs.min() < 0 or runs.max() > MOST_PIXELS or runs.sum() != height * width:
        raise malformed(f"the runs of its mask do not add up to its {height * width:,} pixels.")
    return runs


def _decompress(text: str) -> NDArray[np.int64]:
    """Each character holds five bits of a signed number, lowest first, and a flag that says whether more follow.

    From the fourth number on, each is the difference from the run before the last.
    """
    codes = np.frombuffer(text.encode(), np.uint8).astype(np.int64) - 48
    lasts = np.flatnonzero(codes & 32 == 0)
    firsts = np.concatenate([[0], lasts[:-1] + 1])
    is_whole = len(lasts) and lasts[-1] == len(codes) - 1 and not (codes >> 6).any()
    if not is_whole or (lengths := lasts + 1 - firsts).max() > _MOST_CHARACTERS:
        raise malformed("the counts of its mask are not valid compressed RLE.")
    digits = codes & 31
    digits[lasts] -= 2 * (codes[lasts] & 16)
    runs: NDArray[np.int64] = np.add.reduceat(digits << 5 * (np.arange(len(codes)) - firsts.repeat(lengths)), firsts)
    runs[1::2], runs[2::2] = runs[1::2].cumsum(), runs[2::2].cumsum()
    return runs
