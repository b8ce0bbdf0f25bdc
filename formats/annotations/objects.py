"""What every format of annotations is read into."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Size
from shardwright.formats.tables.numbers import parse_number

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, where (0, 0) is the top left corner of the top left pixel."""


class Object(NamedTuple):
    """One object in an image.

    Attributes:
        name: That of its class.
        outline: Its mask, as the JSON of a COCO `segmentation`. It is empty if the object has only a box.
        area: In pixels, where the file states one.
    """

    name: str
    box: Box
    outline: bytes = b""
    area: float | None = None
    is_crowd: bool = False
    is_difficult: bool = False
    is_truncated: bool = False


@dataclass(frozen=True, slots=True)
class Annotation:
    """What a file says about one image.

    Attributes:
        image: The image's name or path, as the file spells it.
        size: The size that the file gives the image.
        is_relative: Whether coordinates are shares of the image's size, and not pixels.
        id: The number that the file gives the image.
        marks: How many points, lines and tags it has besides, which are no objects.
        fault: Why the image's objects cannot all be read, if they cannot.
    """

    image: str
    objects: tuple[Object, ...] = ()
    size: Size | None = None
    is_relative: bool = False
    id: int | None = None
    split: str | None = None
    marks: int = 0
    fault: str = ""


@dataclass(frozen=True)
class Collection:
    """The contents of a file that is about many images.

    Attributes:
        annotations: They can be gone through once.
        classes: The names that the file declares, with the ids that it gives them.
        strays: A sentence about each object that belongs to no image.
        omits_empty: Whether the format has no entry for an image without objects.
    """

    annotations: Iterable[Annotation]
    classes: Sequence[tuple[str, int]] = ()
    strays: Sequence[str] = ()
    omits_empty: bool = False


def malformed(detail: str) -> BadInput:
    return BadInput("malformed", detail)


def coordinate(what: str, text: str | None) -> float:
    """Reads a number from text. Tools write it in their user's locale, and never with a mark for thousands."""
    text = (text or "").strip()
    try:
        return parse_number(text, "," if "," in text else ".")
    except ValueError:
        raise malformed(f"{what} is {text[:40]!r}, which is not a number." if text else f"{what} is missing.") from None


def is_yes(text: str) -> bool:
    return text.lower() in ("1", "1.0", "true", "yes")


def stated_size(width: float | None, height: float | None) -> Size | None:
    """Returns the size that a file gives an image, or None for 0 or NaN, which tools write where they know none."""
    if not (width and height and math.isfinite(width) and math.isfinite(height)):
        return None
    return Size(round(width), round(height))


def extent(points: Sequence[float]) -> Box:
    """Returns the box around points that are given as x, y, x, y and so on."""
    if not points or len(points) % 2:
        raise malformed(f"an outline has {len(points)} coordinates, which are not pairs of x and y.")
    xs, ys = points[::2], points[1::2]
    return min(xs), min(ys), max(xs), max(ys)


def around_turned(box: Box, degrees: float) -> Box:
    """Returns the upright box around one that is turned about its centre, as CVAT lets its users do."""
    left, top, right, bottom = box
    if not degrees or right <= left or bottom <= top:
        return box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    x, y, half_width, half_height = (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2
    across, down = half_width * cos + half_height * sin, half_width * sin + half_height * cos
    return x - across, y - down, x + across, y + down
