"""What the public transforms tell `WriteDataset`: about each record as it passes, and about a whole PCollection."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from shardwright.formats import UsageError
from shardwright.schemas import Schema
from shardwright.schemas.images import StoredImages
from shardwright.transforms.engine.source_table import SourceTable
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
        images: The pictures that were decoded. Those that come back unchanged are not encoded again.
    """

    key: str
    source: SourceName
    is_row: bool = False
    row_hash: int | None = None
    place: int | None = None
    images: StoredImages = StoredImages()

    def as_stored(self, schema: Schema | None) -> Mapping[str, Any]:
        """Puts back what reading the record has changed, wherever no step has changed it since."""
        if schema is None:
            if images := self.images.fields & self.keys():
                raise UsageError(
                    f"Without a schema, the pictures in {min(images)!r} would be stored as lists of numbers. "
                    "Give WriteDataset like= with the PCollection that ReadDataset gave."
                )
            # An empty list would have no type.
            return {name: np.array([], "S") if isinstance(v, list) and not v else v for name, v in self.items()}
        fields = schema.fields
        return {name: self.images.restore(fields[name], v) if name in fields else v for name, v in self.items()}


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
        rejects: Returns the PCollection of the transform's rejects, and of the records that it has dropped.
        members: Its sources, and `found` all that it could have taken, as a `Splitter` wants them.
        is_synthetic: Whether the samples were made for their splits, and can be put in no others.
        is_start: Whether the transform makes the records, rather than change those of another.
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
    is_start: bool = True


PLAIN = Origin("table", None, defaults={"compression": "gzip"})
"""Stands for records that come from no transform of ours."""


def origins_above(collection: Any, *, through_side_inputs: bool = False) -> Iterator[Origin]:
    """Yields the origin of each PCollection that leads to this one, as far as the starts of the graph, once."""
    pending, seen = [collection], set()
    while pending:
        if id(current := pending.pop()) in seen:
            continue
        seen.add(id(current))
        if origin := getattr(current, "origin", None):
            yield origin
            if origin.is_start:
                continue
        if (step := current.producer) is None or not step.inputs:
            yield PLAIN
        else:
            pending += [*step.inputs, *(side.pvalue for side in step.side_inputs if through_side_inputs)]


def origin_of(like: Any) -> Origin:
    """Takes the argument `like` of a transform, and returns the nearest origin."""
    origins = list(origins_above(like)) if hasattr(like, "producer") else [PLAIN]
    if sum(origin.is_start for origin in origins) > 1 or origins[0] is PLAIN:
        raise UsageError("like= takes the PCollection that one Shardwright transform gave, such as MakeClips.")
    return origins[0]
