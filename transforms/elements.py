"""What the public transforms tell `WriteDataset`: about each record as it passes, and about a whole PCollection."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import xxhash

from shardwright.schemas import Schema, Sequence
from shardwright.schemas.fields import Field, per_step
from shardwright.transforms.engine.tasks import SourceTable
from shardwright.transforms.inputs.splits import TRAIN
from shardwright.transforms.recipe import Reject, Source


@dataclass(frozen=True, eq=False, repr=False)
class SourceName(str):
    """A source's name, which takes its split and its group along through any steps that keep it.

    It is a dataclass so that Beam can group by it.
    """

    text: str
    split_name: str = TRAIN
    group: str | None = None

    def __new__(cls, text: str, *_: object, **__: object) -> Self:
        return super().__new__(cls, text)


class Values(dict[str, Any]):
    """A record's values, which take its key and its source along through any steps that keep this very dict.

    Attributes:
        is_row: Whether it counts as a source of its own, as a table's rows do. `row_hash` is as in the index.
        place: Its number in a dataset that is not shuffled.
        images: For each image field that was decoded, a digest of its pixels and the stored bytes. Pixels that come
            back unchanged are not encoded again.
    """

    key: str
    source: SourceName
    is_row: bool = False
    row_hash: int | None = None
    place: int | None = None
    images: Mapping[str, tuple[int, Any]] = {}


@dataclass(frozen=True, slots=True, order=True)
class PublishedReject(Reject):
    """A reject of a dataset that is read. It has passed one reject limit, and counts towards no other."""


@dataclass(frozen=True)
class Origin:
    """Describes the records of a transform. The PCollection that it gives has this as its attribute `origin`.

    Attributes:
        shaping: The options that have shaped the records and chosen their splits, for the manifest.
        defaults: The options to write them with, unless others are given.
        splits: Those that the records come with.
        has_split_folders: Whether the top folder in a source's name tells its split.
        rejects: Returns the PCollection of the transform's rejects.
        members: Its sources, and `found` all that it could have taken, as a `Splitter` wants them.
        is_synthetic: Whether the samples were made for their splits, and can be put in no others.
    """

    kind: str
    schema: Schema | None
    classes: Mapping[str, int] = field(default_factory=dict)
    shaping: Mapping[str, Any] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    splits: frozenset[str] = frozenset({TRAIN})
    has_split_folders: bool = True
    rejects: Callable[[], Any] | None = None
    members: SourceTable | None = None
    found: Iterable[Source[Any]] = ()
    is_synthetic: bool = False


PLAIN = Origin("table", None, defaults={"compression": "gzip"})
"""Stands for records that come from no transform of ours."""


def digest_pixels(field: Field | Sequence, pixels: Any) -> int:
    """Returns a hash of an image or a sequence of them, and of the format that the field stores them in."""
    hashed = xxhash.xxh3_64(type(per_step(field)).__name__.encode())
    for image in map(np.ascontiguousarray, pixels if isinstance(pixels, list) else [pixels]):
        hashed.update(f"{image.dtype}{image.shape}".encode())
        hashed.update(image.tobytes())
    return hashed.intdigest()
