"""What a kind declares so that its records are recognised and checked, whichever tool wrote them."""

import math
from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from shardwright.schemas.encoding.wire import Features
from shardwright.schemas.fields import Field, Sequence
from shardwright.schemas.schema import Schema

Decoder = Callable[[Features], dict[str, Any]]
"""Gives a record's values, or raises `SchemaError`. A function, as a kind's sizes may come from the record itself."""


@dataclass(frozen=True)
class Sizes:
    """The fields that a kind declares better than a sample can, and its options as a manifest would hold them."""

    fields: dict[str, Field | Sequence] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class RecordLayout:
    """What a kind's readers ask of a record. It is pickled for the processes of a check, so it holds no lambda.

    Attributes:
        features: The names by which such a record is recognised.
        feature_lists: The same, for the feature lists of a SequenceExample.
        decode: Decodes a record that comes without a manifest.
        measure: Works out from one record the sizes that it does not store. It returns None if they make no sense.
        sampled_decoders: Chooses decoders in place of `decode`, given the schema and options that a sample showed.
        check: Raises `SchemaError` for a fault that no schema can express. A dataset's records are held to it too.
        first_label: Where `--classes N` starts to count.
    """

    features: Set[str]
    feature_lists: Set[str] = frozenset()
    decode: Decoder
    measure: Callable[[Features], Sizes | None] | None = None
    sampled_decoders: Callable[[Schema, Mapping[str, Any]], tuple[Decoder, ...]] | None = None
    check: Callable[[Features], None] | None = None
    first_label: int = 0

    def matches(self, record: Features) -> bool:
        return self.features <= record.context.keys() and self.feature_lists <= record.sequences.keys()

    def sizes_of(self, record: Features) -> Sizes | None:
        """Returns what one record shows, or None where it is too damaged to show anything."""
        try:
            return self.measure(record) if self.measure else None
        except (ValueError, ArithmeticError, IndexError, TypeError):
            return None


def whole_root(count: float, power: int = 2) -> int | None:
    """Returns the side of a square or cube of `count` cells, if that is a whole number above 0."""
    root = round(math.pow(count, 1 / power))
    return root if root and root**power == count else None
