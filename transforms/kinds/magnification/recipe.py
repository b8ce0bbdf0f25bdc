"""Turns a prepared or a drawn sample into its record."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

from shardwright.formats.images.framing import Size
from shardwright.schemas import Schema
from shardwright.schemas.kinds.magnification import FACTOR, magnification_schema
from shardwright.transforms.kinds.magnification.factors import factor_of
from shardwright.transforms.kinds.magnification.settings import FrameSettings, SynthesisSettings
from shardwright.transforms.kinds.magnification.spec import Prepared, SampleShape, Synthetic
from shardwright.transforms.recipe import Recipe, Record, Reject, Source

_SYNTHETIC_SIZE = Size(384, 384)


class PackingRecipe(Recipe[Prepared, None]):
    """Makes one record of each prepared sample, under the sample's name."""

    kind = "magnification"
    version = 2
    libraries = ("av", "numpy", "opencv-python-headless", "pillow")
    preloads = ("shardwright.transforms.kinds.magnification.from_prepared", "av")

    def __init__(self, settings: FrameSettings, shape: SampleShape) -> None:
        self.settings = settings
        self._shape = shape

    @property
    def schema(self) -> Schema:
        width, height = self._shape.size
        return magnification_schema(height, width, self.settings.channels, frame_c="frameC" in self._shape.frames)

    @property
    def options(self) -> Mapping[str, Any]:
        return {"size": str(self._shape.size), "grey": self.settings.grey, "resized": self.settings.size is not None}

    def records(self, source: Source[Prepared], span: None) -> Iterator[Record]:
        from shardwright.transforms.kinds.magnification.from_prepared import read_frames

        factor = factor_of(source.spec)
        frames = read_frames(source.spec, self._shape, self.settings)
        yield Record(source.name, {**frames, FACTOR: factor, "filename": source.name})


class SynthesisRecipe(Recipe[Synthetic, None]):
    """Makes one record of each drawn sample, under the sample's name."""

    kind = "magnification"
    version = 2
    libraries = ("av", "numpy", "opencv-python-headless", "pillow")
    preloads = ("shardwright.transforms.kinds.magnification.from_photos",)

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
        from shardwright.transforms.kinds.magnification.from_photos import Synthesiser

        stamps = cast(Mapping[str, str], source.stamp)
        values = yield from Synthesiser(self._size, self._frames, self.settings, stamps).values(source.spec)
        yield Record(source.name, {**values, "filename": source.name})
