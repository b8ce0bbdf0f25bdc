"""Opens a split as the samples that its kind is trained on, which the kind declares as `Steps`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, SupportsIndex

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from shardwright.dataset.kind import kind_names, load_component
from shardwright.dataset.loaders.collating import for_torch
from shardwright.dataset.manifest import Manifest, read_manifest
from shardwright.dataset.reader import Dataset, schema_of
from shardwright.formats.errors import DataError, UsageError
from shardwright.schemas.fields import Shape

Chance = Annotated[float, Field(ge=0, le=1)]
"""How often an augmentation applies. True means always."""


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

    def undecoded(self, manifest: Manifest) -> list[str]:
        """The fields of images that `apply` is given as stored bytes, since it needs only a few of them."""
        return []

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


def open_view(
    path: str | os.PathLike[str], split: str = "train", *, training: bool | None = None, seed: int = 0, **options: Any
) -> "TrainingView":
    """Opens one split of a dataset as the samples that its kind is trained on.

    Args:
        training: Whether to augment. By default only the split `train` is.
        options: Those of the dataset's kind.

    >>> samples = open_view("clips", frames=1)
    >>> samples[0]["clip"].shape, samples[0]["clip"].dtype
    ((1, 12, 16, 3), dtype('float32'))
    """
    path = os.fspath(path)
    manifest = read_manifest(path)
    steps_type: type[Steps] | None = load_component(manifest.kind, "training", type)
    if steps_type is None:
        reason = "has no training view" if manifest.kind in kind_names() else "is not installed"
        raise UsageError(f"{path} is of the kind {manifest.kind!r}, which {reason}. Use open_dataset.")
    if seed < 0:
        raise UsageError(f"seed must be 0 or more, not {seed}.")
    try:
        steps = steps_type(training=split == "train" if training is None else training, **options)
    except ValidationError as error:
        fault = error.errors()[0]
        message = ": ".join([*map(str, fault["loc"]), fault["msg"].removeprefix("Value error, ")])
        known = ", ".join(steps_type.model_fields)
        raise UsageError(f"{message}. A view of {manifest.kind} takes seed, {known}.") from None
    return TrainingView(Dataset(path, manifest, split, steps.inputs(manifest), steps.undecoded(manifest)), steps, seed)


class TrainingView:
    """Samples by number or key. Each follows from the seed, the epoch and its number, whichever worker makes it."""

    def __init__(self, dataset: Dataset, steps: Steps, seed: int) -> None:
        self.dataset = dataset
        self.steps = steps
        self.seed = seed
        self.epoch = 0
        self.outputs = steps.outputs(dataset.manifest)

    def set_epoch(self, epoch: int) -> None:
        """Chooses the augmentations. Workers that are running already keep the epoch that they started with."""
        self.epoch = epoch

    def __repr__(self) -> str:
        # Grain compares this when it restores a checkpoint, so it holds neither an address nor the epoch.
        return f"<TrainingView of {self.dataset!r}: {self.steps}, seed {self.seed}>"

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, which: SupportsIndex | str) -> dict[str, Any]:
        number = self.dataset.number_of(which)
        return self.sample(self.dataset[number], number)

    def __getitems__(self, numbers: Sequence[int]) -> list[dict[str, Any]]:
        """How PyTorch's DataLoader asks for a batch."""
        return for_torch(self[number] for number in numbers)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self.sample(record, number) for number, record in enumerate(self.dataset))

    def sample(self, record: Mapping[str, Any], draw: int) -> dict[str, Any]:
        """Applies the steps to a decoded record. Each `draw` gives other augmentations."""
        return self.steps.apply(record, self.dataset.manifest, np.random.default_rng([self.seed, self.epoch, draw]))
