"""Where a picture lands when it is brought to another size."""

from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from shardwright.formats.errors import BadInput

if TYPE_CHECKING:
    from numpy.typing import NDArray

Fit = Literal["stretch", "crop", "pad"]

MOST_PIXELS = 80_000_000


class Size(NamedTuple):
    width: int
    height: int

    def __str__(self) -> str:
        return f"{self.width}x{self.height}"


def size_of(image: "NDArray[Any]") -> Size:
    return Size(image.shape[1], image.shape[0])


class Rect(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    @property
    def size(self) -> Size:
        return Size(self.width, self.height)

    @property
    def slices(self) -> tuple[slice, slice]:
        """Its rows and columns, to index an image with."""
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)


class Margins(NamedTuple):
    top: int = 0
    bottom: int = 0
    left: int = 0
    right: int = 0


class Intrinsics(NamedTuple):
    """A pinhole camera in pixels, where the centre of the top left pixel is (0, 0)."""

    fx: float
    fy: float
    cx: float
    cy: float


_NO_MARGINS = Margins()


@dataclass(frozen=True, slots=True)
class Placement:
    """The part `source` of an upright `picture` is scaled to fill the part `target` of a black `canvas`."""

    picture: Size
    source: Rect
    target: Rect
    canvas: Size

    def adjust(self, camera: Intrinsics) -> Intrinsics:
        """The camera that would have taken the canvas, given the one that took the picture."""
        source, target = self.source, self.target
        across, down = target.width / source.width, target.height / source.height
        cx = (camera.cx + 0.5 - source.left) * across - 0.5 + target.left
        cy = (camera.cy + 0.5 - source.top) * down - 0.5 + target.top
        return Intrinsics(camera.fx * across, camera.fy * down, cx, cy)


@dataclass(frozen=True, slots=True)
class Framing:
    """How pictures of any size become `size`.

    Attributes:
        margins: What is cut from the upright picture before `fit` applies.
    """

    size: Size
    fit: Fit = "stretch"
    margins: Margins = _NO_MARGINS

    def place(self, picture: Size, pixel_aspect: Fraction = Fraction(1)) -> Placement:
        """Places an upright picture whose pixels are shown `pixel_aspect` times as wide as they are high."""
        top, bottom, left, right = self.margins
        source = Rect(left, top, picture.width - left - right, picture.height - top - bottom)
        target = Rect(0, 0, *self.size)
        if min(source.size) < 1:
            raise BadInput("wrong_size", f"--crop {top},{bottom},{left},{right} leaves nothing of a {picture} picture.")
        wider = pixel_aspect * Fraction(source.width * target.height, source.height * target.width)
        if self.fit == "crop":
            source = _centred(source, 1 / wider, wider)
        elif self.fit == "pad":
            target = _centred(target, wider, 1 / wider)
        return Placement(picture, source, target, self.size)


def _centred(outer: Rect, across: Fraction, down: Fraction) -> Rect:
    """The middle of `outer`, narrowed by whichever of the two factors is below 1."""
    width = max(1, round(outer.width * min(across, Fraction(1))))
    height = max(1, round(outer.height * min(down, Fraction(1))))
    return Rect(outer.left + (outer.width - width) // 2, outer.top + (outer.height - height) // 2, width, height)
