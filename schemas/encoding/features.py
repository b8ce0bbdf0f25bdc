"""A record as `tf.train` sees it: named flat lists of three types, and named sequences of such lists."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

ListType = Literal["bytes", "float", "int64"]


class Feature(NamedTuple):
    """A flat list: bytes or flat byte views in a list, float32 in an array, integers in either.

    A stored feature may name no type, and is then an empty list of any.
    """

    type: ListType | None
    values: Any


@dataclass(frozen=True, slots=True)
class Features:
    """A SequenceExample. An Example has the same bytes as one with no sequences."""

    context: dict[str, Feature]
    sequences: dict[str, list[Feature]]

    def single(self, name: str, list_type: ListType) -> Any:
        """Returns the only value of a feature, or None unless it holds exactly one value of this type."""
        feature = self.context.get(name)
        return feature.values[0] if feature and feature.type == list_type and len(feature.values) == 1 else None
