"""What is known about a sample before its images are decoded. Paths are absolute."""

from dataclasses import dataclass

from shardwright.formats.images.framing import Size
from shardwright.transforms.inputs.pools import Drawn
from shardwright.transforms.kinds.magnification.options import Group


@dataclass(frozen=True, slots=True)
class SampleShape:
    """What all the prepared samples of a build share: their frames' names and stored size."""

    frames: tuple[str, ...]
    size: Size


@dataclass(frozen=True, slots=True)
class Prepared:
    """A sample whose frames are files already.

    Attributes:
        frames: Their paths, in the order of `SampleShape.frames`.
        factor: Its line of the factor list, where it has no `meta` file.
    """

    frames: tuple[str, ...]
    factor: str = ""
    meta: str | None = None


@dataclass(frozen=True, slots=True)
class Picture:
    """An image file and perhaps its mask."""

    path: str
    mask: str | None = None

    @property
    def paths(self) -> tuple[str, ...]:
        return (self.path, self.mask) if self.mask else (self.path,)


@dataclass(frozen=True, slots=True)
class Synthetic:
    """A sample to make at random, from the files that it drew.

    Attributes:
        photos: The first is the background, and shapes are cut from the others.
        objects: None where objects are random shapes.
    """

    seed: int
    number: int
    group: Group
    photos: Drawn[Picture]
    object_count: int
    objects: Drawn[Picture] | None
