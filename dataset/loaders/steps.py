"""What a kind declares to have a training view."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.reader import schema_of
from shardwright.formats.errors import DataError
from shardwright.schemas.shapes import Shape


@dataclass(frozen=True)
class Output:
    shape: Shape
    dtype: str = "float32"


class Steps(BaseModel, ABC):
    """Turns a decoded record into a sample. Its attributes are the view's options.

    The steps use NumPy alone, so that every framework gets the same samples.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    batch_size: ClassVar[int | None] = None

    training: bool

    @abstractmethod
    def inputs(self, manifest: Manifest) -> list[str]:
        """The fields to decode."""

    @abstractmethod
    def outputs(self, manifest: Manifest) -> dict[str, Output]:
        """What a sample holds. Raises `UsageError` where the options do not suit the dataset."""

    @abstractmethod
    def apply(self, record: Mapping[str, Any], manifest: Manifest, random: np.random.Generator) -> dict[str, Any]: ...


def shapes_of(manifest: Manifest) -> dict[str, Shape]:
    """The shape of each field once it is decoded."""
    if (schema := schema_of("", manifest)) is None:
        raise DataError(f"The manifest of these {manifest.kind} has no schema. Use open_dataset.")
    return {name: field.shape for name, field in schema.fields.items()}


def signed(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Scales 0 to 255 to -1 to 1."""
    scaled: NDArray[np.float32] = np.divide(pixels, 127.5, dtype=np.float32, order="C")
    scaled -= 1
    return scaled
