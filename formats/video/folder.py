"""Reads still images as the frames of a video."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import storage
from shardwright.formats.errors import BadInput
from shardwright.formats.images.codecs import encode_jpeg
from shardwright.formats.images.framing import Framing, Placement, Size
from shardwright.formats.images.resize import place
from shardwright.formats.inputs import rejecting_unavailable
from shardwright.formats.media import frame_files
from shardwright.formats.video.reel import Picture, Reel
from shardwright.formats.video.timeline import Timeline

_PIXEL_COST_S = 12e-9


class Still(Protocol):
    """An image whose size is known, and whose pixels wait until they are asked for."""

    @property
    def name(self) -> str: ...

    @property
    def size(self) -> Size: ...

    def rgb(self) -> NDArray[np.uint8]: ...


@dataclass(frozen=True, slots=True)
class _Picture:
    image: Still
    placement: Placement
    pixel_aspect: Fraction = Fraction(1)

    def rgb(self) -> NDArray[np.uint8]:
        return place(self.image.rgb(), self.placement)

    def jpeg(self, quality: int) -> bytes:
        return encode_jpeg(self.rgb(), quality)


class Stills(Reel):
    """`count` images, which must all have the size of the `first`."""

    def __init__(self, first: Still, count: int, framing: Framing, fps: Fraction = Fraction(1)) -> None:
        self._first = first
        self._count = count
        self._fps = fps
        self._placement = framing.place(first.size)

    @abstractmethod
    def stills(self, frames: range) -> Iterator[Still]: ...

    def timeline(self) -> Timeline:
        return Timeline.steady(self._count, 1 / self._fps)

    def pictures(self, timeline: Timeline, frames: range) -> Iterator[Picture]:
        first = self._first
        for image in self.stills(frames):
            if image.size != first.size:
                raise BadInput("mixed_sizes", f"{image.name} is {image.size}, but {first.name} is {first.size}.")
            yield _Picture(image, self._placement)

    def frame_cost_s(self) -> float:
        return self._first.size.width * self._first.size.height * _PIXEL_COST_S

    def frames_guess(self) -> float:
        return self._count


class FrameFolder(Stills):
    """Image files under one folder.

    Args:
        names: By the frames' numbers. Frame 0 and those that will be read are enough, unless `timeline` is asked for.
    """

    def __init__(self, path: str, names: Mapping[int, str], framing: Framing, fps: Fraction = Fraction(1)) -> None:
        self._path = path
        self._names = names
        super().__init__(self._image(0), len(names), framing, fps)

    def stills(self, frames: range) -> Iterator[Still]:
        return map(self._image, frames)

    def _image(self, number: int) -> Still:
        from shardwright.formats.images.files import ImageFile

        return ImageFile(storage.join(self._path, self._names[number]))


def frame_names(folder: str) -> list[str]:
    """The images of a folder, in the natural order of their names."""
    with rejecting_unavailable("The folder"):
        names = [file.name for file in frame_files(storage.files(folder))]
    if not names:
        raise BadInput("missing", "The folder does not exist, or holds no images.")
    return names
