"""RLDS: one Example for each episode, in which a list under `steps/` holds a field of all its steps end to end."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from shardwright.formats.errors import UsageError
from shardwright.formats.images.codecs import image_format, jpeg_header, png_header
from shardwright.schemas import (
    Bytes,
    Features,
    Field,
    Float,
    Int,
    Jpeg,
    Png,
    RecordLayout,
    Schema,
    SchemaError,
    Sizes,
    Text,
    tfds,
)
from shardwright.schemas.encoding.wire import Feature
from shardwright.schemas.fields import Repeated, Sequence, only_validating
from shardwright.schemas.inference import readable_text

STEPS = "steps/"
OBSERVATION = "steps/observation/"
STATE, ACTION, REWARD = f"{OBSERVATION}state", "steps/action", "steps/reward"
INSTRUCTION, TIMESTAMP = "steps/language_instruction", "steps/timestamp"
IS_FIRST, IS_LAST = "steps/is_first", "steps/is_last"
FILE_PATH, EPISODE_ID = "episode_metadata/file_path", "episode_metadata/episode_id"


def episode_schema(step: Mapping[str, Field]) -> Schema:
    """Takes the fields of a single step, by their names within it.

    >>> schema = episode_schema({"observation/top": Jpeg(48, 64), "action": Float((7,))})
    >>> schema.fields["steps/observation/top"].shape, schema.fields["steps/action"].shape
    ((None, 48, 64, 3), (None, 7))
    """
    fields: dict[str, Field] = {FILE_PATH: Text(), EPISODE_ID: Int()}
    for name, field in sorted(step.items()):
        is_flat = isinstance(field, Int | Float | Text | Bytes)
        fields[STEPS + name] = replace(field, shape=(None, *field.shape)) if is_flat else Repeated(field)  # type: ignore[type-var]
    return Schema(fields)


def cameras_of(schema: Schema) -> list[str]:
    return [
        name
        for name, field in schema.fields.items()
        if name.startswith(STEPS) and isinstance(field, Repeated) and isinstance(field.of, Jpeg)
    ]


def vectors_of(schema: Schema) -> list[str]:
    """Names the fields that have statistics: those with a float or a vector of floats for each step."""
    return [
        name
        for name, field in schema.fields.items()
        if name.startswith(STEPS) and isinstance(field, Float) and len(field.shape) <= 2
        if name not in (TIMESTAMP, f"{STEPS}discount")
    ]


def tfds_features(schema: Schema) -> tfds.Node:
    """Describes the records to TFDS, with the fields that a user's step has added."""
    leaves, step = {}, {}
    for name, field in schema.fields.items():
        try:
            if name.startswith(STEPS):
                step[name.removeprefix(STEPS)] = tfds.feature_of(_of_one_step(field))
            else:
                leaves[name] = tfds.feature_of(field)
        except ValueError as error:
            raise UsageError(f"The field {name!r} does not fit into RLDS: {error}.") from None
    return tfds.nested_dict({"steps": tfds.nested_dataset(tfds.nested_dict(step)), **leaves})


def _of_one_step(field: Field | Sequence) -> Field:
    if isinstance(field, Repeated):
        return field.of
    if isinstance(field, Int | Float | Text | Bytes) and field.shape[:1] == (None,):
        return replace(field, shape=field.shape[1:])
    raise ValueError("it needs a value for each step, as Float((None, 3)) and Repeated(Png()) have")


def _step_lists(features: Features) -> Iterator[tuple[str, Feature, int]]:
    """Yields each list under `steps/` with its number of values for a step, which no record stores."""
    steps = len(features.context[IS_FIRST].values) if IS_FIRST in features.context else 0
    if not steps:
        raise SchemaError(IS_FIRST, "a flag for each step", "none")
    for name, feature in features.context.items():
        if name.startswith(STEPS) and "/ragged_" not in name:
            width, rest = divmod(len(feature.values), steps)
            if rest:
                raise SchemaError(name, f"equally many values for each of {steps:,} steps", f"{len(feature.values):,}")
            yield name, feature, width


def _check(features: Features) -> None:
    for name, feature, _ in _step_lists(features):
        if name in (IS_FIRST, IS_LAST):
            marked, wanted = np.flatnonzero(feature.values).tolist(), 0 if name == IS_FIRST else len(feature.values) - 1
            if marked not in ([wanted], []):  # Published episodes that were cut short have none.
                raise SchemaError(name, f"no flag but at step {wanted:,}", f"flags at {marked[:8]}")


def _measure(features: Features) -> Sizes:
    """Declares the steps of anyone's RLDS."""
    return Sizes({name: _field_like(feature, width) for name, feature, width in _step_lists(features) if width})


def _field_like(feature: Feature, width: int) -> Field:
    shape = (None, width) if width > 1 else (None,)
    if feature.type != "bytes":
        return Int(shape) if feature.type == "int64" else Float(shape)
    first = feature.values[0]
    if width == 1 and (stored := image_format(first)):
        try:
            *size, bits = jpeg_header(first) if stored == "JPEG" else png_header(first)
            return Repeated(Jpeg(*size) if stored == "JPEG" else Png(*size, dtype=f"uint{bits}"))
        except ValueError:  # Decoding it will say what is wrong.
            return Repeated(Jpeg() if stored == "JPEG" else Png())
    return Bytes(shape) if None in map(readable_text, set(feature.values)) else Text(shape)


def _decode(features: Features) -> dict[str, Any]:
    fields = {name: only_validating(field) for name, field in _measure(features).fields.items()}
    return Schema(fields).decode_features(features)


LAYOUT = RecordLayout(features={IS_FIRST, IS_LAST, ACTION}, decode=_decode, measure=_measure, check=_check)
