"""What every format gives for an episode. Nothing large is read until it is asked for."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput
from shardwright.formats.images.codecs import png_header
from shardwright.formats.images.framing import Framing
from shardwright.formats.video.reel import Picture, Still, Stills

Image = TypeVar("Image")
Rows = NDArray[np.intp]
Column = Callable[[], NDArray[Any]]
"""Reads an array of numbers, or of `str` objects, with a row for each step."""

OBSERVATION = "observation/"
ACTION, REWARD, DONE, INSTRUCTION = "action", "reward", "done", "language_instruction"


class Camera(Protocol):
    """The frames that go with an episode's rows.

    Attributes:
        count: How many there are, where they go with the rows by their positions. A video's go by time.
        is_bgr: Whether its pictures have red and blue exchanged.
    """

    @property
    def count(self) -> int | None: ...

    @property
    def is_bgr(self) -> bool: ...

    def convert(self, function: Callable[[Picture], Image], rows: Rows, framing: Framing) -> list[Image]:
        """Applies a function to the picture of each of some rows, whose numbers rise."""


@dataclass
class Episode:
    """One recording. Its columns and cameras have the names that they get within a step, such as `observation/top`.

    Attributes:
        number: The one that its dataset gives it.
        times_s: When each row was recorded, if the rows say so.
        rate: Otherwise the rows a second, if that is known.
    """

    number: int
    columns: dict[str, Column] = field(default_factory=dict)
    cameras: dict[str, Camera] = field(default_factory=dict)
    instruction: str = ""
    times_s: NDArray[np.float64] | None = None
    rate: float | None = None

    def free_name(self, wanted: str) -> str:
        """Returns the name with underscores for all that TFDS may not take, and a further one if it is in use."""
        group = OBSERVATION if wanted.startswith(OBSERVATION) else ""
        name = group + re.sub(r"\W", "_", wanted.removeprefix(group))
        while name in self.columns or name in self.cameras or f"{name}/" == OBSERVATION:
            name += "_"
        return name

    def add_images(self, name: str, count: int, read: Callable[[int], bytes], *, is_bgr: bool = False) -> None:
        """Adds an image file for each row: as a camera, or as arrays where they have 16 bits, as depths do."""
        from shardwright.formats.images.files import ImageFile

        def image(row: int) -> ImageFile:
            return ImageFile(f"The image of {name.removeprefix(OBSERVATION)} in row {row:,}", read(row))

        def samples() -> NDArray[Any]:
            arrays = [image(row).samples() for row in range(count)]
            if len({array.shape for array in arrays}) > 1:
                raise BadInput("mixed_sizes", f"The images of {name} differ in size.")
            return np.stack(arrays)

        with suppress(ValueError):  # It is no PNG.
            if count and png_header(read(0)).bits > 8:
                self.columns[name] = samples
                return
        self.cameras[name] = StillCamera(count, image, is_bgr)


class StoredEpisode(Protocol):
    """Says where an episode is. It is a frozen dataclass of plain values."""

    def open(self, tolerance_s: float | None) -> AbstractContextManager[Episode]:
        """Raises `BadInput`. `tolerance_s` is how far a row may be from its frame in a video."""


@dataclass(frozen=True)
class StillCamera:
    """A camera with an image for each row."""

    count: int
    image: Callable[[int], Still]
    is_bgr: bool = False

    def convert(self, function: Callable[[Picture], Image], rows: Rows, framing: Framing) -> list[Image]:
        def read(places: range) -> Iterator[Still]:
            return (self.image(int(rows[place])) for place in places)

        stills = Stills(self.image(int(rows[0])), len(rows), read, framing, Fraction(1))
        return list(map(function, stills.pictures(stills.timeline(), range(len(rows)))))


def nearest(times: NDArray[np.float64], wanted: NDArray[np.float64]) -> Rows:
    """Returns the place of the nearest of some rising times to each wanted one."""
    return ((times[:-1] + times[1:]) / 2).searchsorted(wanted)


def usual_interval(times: Sequence[float] | NDArray[np.float64]) -> float:
    """Returns the median step of some times, and 0 for a single one."""
    return float(np.median(np.diff(times))) if len(times) > 1 else 0
