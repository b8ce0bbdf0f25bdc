"""Describes a prepared or a drawn sample by the absolute paths of its files, and turns it into its record."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.documents import parse_json
from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Size, size_of
from shardwright.formats.images.resize import resize
from shardwright.formats.inputs import input_text, name_of
from shardwright.schemas import Schema
from shardwright.schemas.kinds.magnification import FACTOR, magnification_schema
from shardwright.transforms.inputs.drawn import Drawn
from shardwright.transforms.kinds.magnification.options import FrameSettings, Group, SynthesisSettings
from shardwright.transforms.recipe import Recipe, Record, Reject, Source

_SYNTHETIC_SIZE = Size(384, 384)

_LARGEST_META_BYTES = 1 << 20
_LARGEST_FLOAT32 = 3e38


@dataclass(frozen=True, slots=True)
class PreparedSample:
    """A sample whose frames are files already.

    Attributes:
        frames: Their paths, in the order of `PackingRecipe.frames`.
        factor: Its line of the factor list, where it has no `meta` file.
    """

    frames: tuple[str, ...]
    factor: str = ""
    meta: str | None = None


@dataclass(frozen=True, slots=True)
class ImageAndMask:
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
    photos: Drawn[ImageAndMask]
    object_count: int
    objects: Drawn[ImageAndMask] | None


@dataclass(frozen=True)
class PackingRecipe(Recipe[PreparedSample, None]):
    """Makes one record of each prepared sample, under the sample's name. All share their `frames` and stored `size`."""

    settings: FrameSettings
    frames: tuple[str, ...]
    size: Size

    kind = "magnification"
    libraries = ("av", "numpy", "opencv-python-headless", "pillow", "pillow-heif")
    preloads = ("shardwright.formats.images.files", "av")

    @property
    def schema(self) -> Schema:
        width, height = self.size
        return magnification_schema(height, width, self.settings.channels, frame_c="frameC" in self.frames)

    @property
    def options(self) -> Mapping[str, Any]:
        return {"size": str(self.size), "grey": self.settings.grey, "resized": self.settings.size is not None}

    def records(self, source: Source[PreparedSample], span: None) -> Iterator[Record]:
        factor = _factor_of(source.spec)
        frames = self._read_frames(source.spec)
        yield Record(source.name, {**frames, FACTOR: factor, "filename": source.name})

    def _read_frames(self, sample: PreparedSample) -> dict[str, NDArray[np.uint8]]:
        """With `--size`, samples may differ in size from each other, but the frames of one still may not."""
        from shardwright.formats.images.files import ImageFile, to_grey
        from shardwright.formats.images.series import Series

        expected, whose = (None, "frameA is") if self.settings.size else (self.size, "the other samples are")
        frames, series = {}, Series(sample.frames)
        for frame, path in zip(self.frames, sample.frames, strict=True):
            try:
                pixels = ImageFile(path, series=series).rgb()
            except BadInput as error:  # The cause is kept, since it tells the writer whether to try the file again.
                raise BadInput(error.reason, f"{frame}/{error.detail}") from error.__context__
            size = size_of(pixels)
            expected = expected or size
            if size != expected:
                raise BadInput("wrong_size", f"{frame}/{name_of(path)} is {size}, and {whose} {expected}. See --size.")
            pixels = resize(pixels, self.size)
            frames[frame] = to_grey(pixels) if self.settings.grey else pixels
        return frames


class SynthesisRecipe(Recipe[Synthetic, None]):
    """Makes one record of each drawn sample, under the sample's name."""

    kind = "magnification"
    libraries = ("av", "numpy", "opencv-python-headless", "pillow", "pillow-heif")
    preloads = ("shardwright.transforms.kinds.magnification.synthesis",)

    def __init__(self, frames: FrameSettings, settings: SynthesisSettings) -> None:
        self.settings = settings
        self._frames = frames
        self._size = frames.size or _SYNTHETIC_SIZE

    @property
    def schema(self) -> Schema:
        width, height = self._size
        return magnification_schema(height, width, self._frames.channels, frame_c=self._frames.frame_c, synthetic=True)

    @property
    def options(self) -> Mapping[str, Any]:
        return {"size": str(self._size), "grey": self._frames.grey, **self.settings.model_dump(mode="json")}

    def records(self, source: Source[Synthetic], span: None) -> Iterator[Record | Reject]:
        from shardwright.transforms.kinds.magnification.synthesis import Synthesiser

        stamps = cast(Mapping[str, str], source.stamp)
        values = yield from Synthesiser(self._size, self._frames, self.settings, stamps).values(source.spec)
        yield Record(source.name, {**values, "filename": source.name})


def _factor_of(sample: PreparedSample) -> float:
    stated = _in_meta(sample.meta) if sample.meta else sample.factor
    try:
        factor = float(stated.replace(",", "."))
    except ValueError:
        factor = math.nan
    if not 0 <= factor < _LARGEST_FLOAT32:
        raise BadInput("bad_factor", f"Its factor is {stated[:50]!r}, and must be a number of 0 or more.")
    return factor


def _in_meta(path: str) -> str:
    try:
        return str(parse_json(input_text(path, _LARGEST_META_BYTES))[FACTOR])
    except (ValueError, LookupError, TypeError):
        raise BadInput("bad_factor", f"meta/{name_of(path)} is not a JSON object with {FACTOR}.") from None
