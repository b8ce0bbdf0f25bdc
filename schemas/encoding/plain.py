"""Plain Python values as features and back, with no schema: a value's type chooses its list."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shardwright.formats.deflate import Chunk
from shardwright.formats.tfrecord import expand
from shardwright.schemas.encoding.wire import Feature, Features, parse, serialize
from shardwright.schemas.errors import Mismatch, SchemaError, describe
from shardwright.schemas.fields import Bytes, Field, Text
from shardwright.schemas.numeric import Float, Int

_INTS, _FLOATS, _TEXTS, _BYTES = Int((None,)), Float((None,), "float64", finite=False), Text((None,)), Bytes((None,))
_BY_TYPE = (
    ((int, np.integer, np.bool_), _INTS),
    ((float, np.floating), _FLOATS),
    (str, _TEXTS),
    ((bytes, bytearray), _BYTES),
)
_BY_DTYPE: dict[str, Field] = {"b": _INTS, "i": _INTS, "u": _INTS, "f": _FLOATS, "U": _TEXTS, "T": _TEXTS, "S": _BYTES}
_EXPECTED = "an integer, a float, text or bytes, or a list or array of one of those"


def encode_plain(values: Mapping[str, Any]) -> list[Chunk]:
    """The chunks of an Example that holds the values. Arrays are flattened, and floats rounded to 32 bits.

    A float whose whole part that would change, such as a time in seconds since 1970, is refused.

    >>> decode_plain(b"".join(encode_plain({"label": 3, "tags": ["a", "b"]})))
    {'label': array([3]), 'tags': [b'a', b'b']}
    """
    return list(expand(serialize(plain_features(values))))


def plain_features(values: Mapping[str, Any]) -> Features:
    """As `encode_plain`, but stops before serializing."""
    if not isinstance(values, Mapping):
        raise SchemaError(None, "a mapping of names to values", describe(values))
    context = {}
    for name, value in values.items():
        if not isinstance(name, str):
            raise SchemaError(str(name), "a name that is text", describe(name))
        try:
            context[name] = _feature(value)
        except Mismatch as mismatch:
            raise mismatch.in_field(name) from None
    return Features(context, {})


def _feature(value: Any) -> Feature:
    if isinstance(value, np.ndarray):
        if value.dtype.kind in _BY_DTYPE:
            return _BY_DTYPE[value.dtype.kind].encode(value.reshape(-1))
        if value.dtype.kind != "O":
            raise Mismatch(_EXPECTED, describe(value))
        value = list(value.flat)
    items = value if isinstance(value, list | tuple) else [value]
    if not items:
        raise Mismatch(_EXPECTED, "an empty list, which has no type; use an empty array or a schema")
    types = set(map(type, items))
    for accepted, field in _BY_TYPE:
        if all(issubclass(found, accepted) for found in types):
            return _int_feature(items) if field is _INTS else field.encode(items)
    mixture = f"a list that mixes {' and '.join(sorted(found.__name__ for found in types))}"
    raise Mismatch(_EXPECTED, mixture if len(types) > 1 else describe(value))


def _int_feature(items: Any) -> Feature:
    # Left to itself, NumPy would make floats of a list that holds both signed and unsigned 64-bit integers.
    numbers = [int(item) for item in items]
    for extreme in min(numbers), max(numbers):
        if not -(2**63) <= extreme < 2**63:
            raise Mismatch("integers that fit int64", describe(extreme))
    return Feature("int64", numbers)


def decode_plain(data: bytes | memoryview) -> dict[str, Any]:
    """Each feature of a record as a flat array of int64 or float32, or a list of bytes.

    A SequenceExample's feature list is a list of those, under `name[]` where the context has its name too.
    """
    return plain_values(parse(data))


def plain_values(features: Features) -> dict[str, Any]:
    """As `decode_plain`, for a record that is parsed already."""
    values = {name: feature.values for name, feature in features.context.items()}
    for name, steps in features.sequences.items():
        values[f"{name}[]" if name in values else name] = [step.values for step in steps]
    return values
