"""What an audit found. `--json` prints these classes' attributes under their own names."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True, slots=True)
class Place:
    """A picture of the dataset.

    Attributes:
        record: The number in its split of the record that holds it, as `shardwright show --record` takes it.
        frame: Its place among the pictures of that record's `field`.
        labels: The record's classes, by name where they have one.
    """

    source: str
    split: str
    record: int
    field: str
    frame: int
    labels: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Pair:
    """Two sources that show the same thing, with the most similar of their pictures.

    Attributes:
        first: In a leak, the side that is best left out.
        match: `equal` for the same bytes, `near` for one picture with changes, `overlap` for a shared stretch of clips.
        similarity: The share of their fine detail that the two pictures have in common.
    """

    first: Place
    second: Place
    match: Literal["equal", "near", "overlap"]
    similarity: float


@dataclass(frozen=True, slots=True)
class DeadSource:
    """A source with blank or frozen records: the first of them, and how many of its `of_records` they are."""

    first: Place
    records: int
    of_records: int


@dataclass(frozen=True, slots=True)
class ClassGap:
    """A class that a split lacks, or has few records of.

    Attributes:
        expected: The records that its share of the split would give it, or that a usual class has there.
    """

    name: str
    split: str
    records: int
    expected: int


@dataclass(frozen=True)
class Report:
    """Holds what an audit looked at and what it found.

    Attributes:
        pictures: How many were looked at, counting every frame of a clip.
        picture_fields: The fields that held them.
        classes: The records of each class in each split.
        exclude: The sources without which there would be no leak and no conflict.
    """

    records: int = 0
    pictures: int = 0
    picture_fields: list[str] = field(default_factory=list)
    label_field: str | None = None
    leaks: list[Pair] = field(default_factory=list)
    conflicts: list[Pair] = field(default_factory=list)
    missing_classes: list[ClassGap] = field(default_factory=list)
    scarce_classes: list[ClassGap] = field(default_factory=list)
    blank: list[DeadSource] = field(default_factory=list)
    frozen: list[DeadSource] = field(default_factory=list)
    classes: dict[str, dict[str, int]] = field(default_factory=dict)
    exclude: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Whether there is no leak and no conflict of labels."""
        return not (self.leaks or self.conflicts)
