"""Finds the fields that hold the ids of a dataset's classes."""

from shardwright.dataset.kind import Kind, load_component
from shardwright.schemas import Field, Schema, Sequence


def label_fields(kind: str, schema: Schema) -> dict[str, Field | Sequence]:
    """Returns the label fields that the kind declares and the schema has."""
    names = load_component(kind, "labels", tuple)
    return {name: schema.fields[name] for name in (Kind.labels if names is None else names) if name in schema.fields}
