"""A schema in the text format of TensorFlow Metadata, which TFX reads as `schema.pbtxt`."""

import math
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from shardwright.schemas import Float, Int, Jpeg, Png, Schema
from shardwright.schemas.fields import Field, Sequence, innermost, per_step

_SEQUENCES = "##SEQUENCE##"  # TFX looks for a SequenceExample's feature lists in a struct of this name.
_TYPES = {"bytes": "BYTES", "float": "FLOAT", "int64": "INT"}

_Message = list[tuple[str, Any]]


def to_pbtxt(schema: Schema, optional: Collection[str] = ()) -> str:
    """`optional` names the fields that some records lack. Raw arrays and images are bytes to TFX."""
    context: _Message = []
    sequences: _Message = []
    for name, field in schema.fields.items():
        (sequences if isinstance(field, Sequence) else context).append(
            ("feature", _feature(name, field, name not in optional))
        )
    if sequences:
        context.append(("feature", [("name", _quoted(_SEQUENCES)), ("type", "STRUCT"), ("struct_domain", sequences)]))
    return "".join(f"{line}\n" for line in _lines(context))


def _feature(name: str, field: Field | Sequence, required: bool) -> _Message:
    stored = per_step(field)
    sizes = [size for size in stored.stored_shape if size is not None]
    count = math.prod(sizes) if len(sizes) == len(stored.stored_shape) else None
    message: _Message = [("name", _quoted(name)), ("type", _TYPES[stored.list_type]), *_domain(stored)]
    message.append(("presence", [("min_fraction", 1.0), ("min_count", 1)] if required else [("min_count", 1)]))
    if isinstance(field, Sequence):
        message.append(("value_counts", [("value_count", _exactly(field.length)), ("value_count", _exactly(count))]))
    elif required and count is not None:  # TFX parses a feature with a shape as dense, which every record must have.
        message.append(("shape", [("dim", [("size", size)]) for size in sizes or [1]]))
    elif count is not None:
        message.append(("value_count", _exactly(count)))
    return message


def _exactly(count: int | None) -> _Message:
    return [] if count is None else [("min", count), ("max", count)]


def _domain(field: Field) -> _Message:
    if isinstance(innermost(field), Jpeg | Png):
        return [("image_domain", [])]
    if not isinstance(field, Int | Float):
        return []
    bounds = [(name, bound) for name, bound in (("min", field.min), ("max", field.max)) if bound is not None]
    if isinstance(field, Float):
        rules = [("disallow_nan", "true"), ("disallow_inf", "true")] if field.finite else []
        return [("float_domain", bounds + rules)] if bounds or rules else []
    limits = np.iinfo(np.int64)
    whole = [(name, math.ceil(bound) if name == "min" else math.floor(bound)) for name, bound in bounds]
    return [("int_domain", [(name, min(max(n, limits.min), limits.max)) for name, n in whole])] if whole else []


def _quoted(text: str) -> str:
    from google.protobuf import text_encoding

    return f'"{text_encoding.CEscape(text.encode(), as_utf8=False)}"'


def _lines(message: _Message) -> Iterator[str]:
    for name, value in message:
        if isinstance(value, list):
            yield f"{name} {{"
            yield from (f"  {line}" for line in _lines(value))
            yield "}"
        else:
            yield f"{name}: {value}"
