"""The one declaration of a record, from which its validation, encoding, decoding and JSON form all follow."""

import dataclasses
import os
from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

from shardwright.formats.deflate import Chunk
from shardwright.formats.errors import UsageError
from shardwright.formats.tfrecord import expand
from shardwright.schemas.encoding.wire import Features, parse, serialize
from shardwright.schemas.errors import Mismatch, SchemaError, describe
from shardwright.schemas.fields import Bytes, Field, Repeated, Sequence, Text
from shardwright.schemas.images import Jpeg, Png
from shardwright.schemas.numeric import Float, Int, Raw
from shardwright.schemas.photo import Photo
from shardwright.schemas.sound import Sound
from shardwright.schemas.sparse import Sparse

_FIELDS = (Int, Float, Text, Bytes, Raw, Sparse, Jpeg, Png, Photo, Sound, Repeated, Sequence)
_TYPES: dict[str, Any] = {kind.__name__.lower(): kind for kind in _FIELDS}
_ALWAYS_WRITTEN = frozenset({"channels"})  # so that a manifest gives an image's whole shape


class Schema:
    """Named fields. With a `Sequence` among them a record is a SequenceExample, and otherwise an Example.

    >>> from shardwright.schemas import Float, Int
    >>> schema = Schema({"image/id": Int(min=0)}, position=Float(shape=(3,)))
    >>> schema.decode(b"".join(schema.encode({"image/id": 7, "position": [1, 2, 3]})))
    {'image/id': np.int64(7), 'position': array([1., 2., 3.], dtype=float32)}
    """

    def __init__(self, fields: Mapping[str, Field | Sequence] | None = None, /, **named: Field | Sequence) -> None:
        self._fields = {**(fields or {}), **named}
        if not self._fields:
            raise ValueError("a schema needs at least one field")
        for name, field in self._fields.items():
            if not isinstance(name, str):
                raise ValueError(f"the name of a field must be text, not {describe(name)}")
            if not isinstance(field, Field | Sequence):
                raise ValueError(f"field {name!r} must be a field such as Int() or Text(), not {field!r}")

    @property
    def fields(self) -> Mapping[str, Field | Sequence]:
        return MappingProxyType(self._fields)

    @property
    def is_sequence(self) -> bool:
        return any(isinstance(field, Sequence) for field in self._fields.values())

    @cached_property
    def of_each_field(self) -> Mapping[str, "Schema"]:
        """A schema for each field alone, by which one can be encoded or decoded without the others."""
        return {name: Schema({name: field}) for name, field in self._fields.items()}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Schema) and self._fields == other._fields

    def __hash__(self) -> int:
        return hash(frozenset(self._fields.items()))

    def __repr__(self) -> str:
        return f"Schema({self._fields!r})"

    def encode(self, values: Mapping[str, Any]) -> list[Chunk]:
        """Validates a value for every field, and gives the serialized record in chunks.

        Large arrays are not copied, so they must not change until the chunks are written.
        """
        return list(expand(serialize(self.features(values))))

    def features(self, values: Mapping[str, Any]) -> Features:
        """As `encode`, but stops before serializing. A `Coded` value is not expanded."""
        if not isinstance(values, Mapping):
            raise SchemaError(None, "a mapping of names to values", describe(values))
        features = Features({}, {})
        for name, field in self._fields.items():
            if name not in values:
                raise SchemaError(name, "a value", f"none among {_listed(values)}")
            try:
                if isinstance(field, Sequence):
                    features.sequences[name] = field.encode(values[name])
                else:
                    features.context[name] = field.encode(values[name])
            except Mismatch as mismatch:
                raise mismatch.in_field(name) from None
        if len(values) > len(self._fields):
            extra = next(name for name in values if name not in self._fields)
            raise SchemaError(extra, f"only the schema's fields {_listed(self._fields)}", describe(values[extra]))
        return features

    def decode(self, data: bytes | memoryview) -> dict[str, Any]:
        """Validates a serialized record in full, and gives its values. Features beyond the schema are left out."""
        return self.decode_features(parse(data))

    def decode_features(self, features: Features) -> dict[str, Any]:
        """As `decode`, for a record that is parsed already."""
        values = {}
        for name, field in self._fields.items():
            try:
                if isinstance(field, Sequence) and name in features.sequences:
                    values[name] = field.decode(features.sequences[name])
                elif isinstance(field, Field) and name in features.context:
                    values[name] = field.decode(features.context[name])
                else:
                    raise _absence(name, field, features)
            except Mismatch as mismatch:
                raise mismatch.in_field(name) from None
        return values

    def to_json(self) -> dict[str, Any]:
        """The declaration as plain JSON values, as a manifest holds it."""
        return {name: field_to_json(field) for name, field in self._fields.items()}

    @classmethod
    def from_json(cls, declared: object, origin: str = "The schema") -> "Schema":
        """The reverse of `to_json`. A faulty declaration raises a `UsageError` that starts with `origin`.

        >>> Schema.from_json({"label": {"type": "int", "min": 0}, "name": "text"}).to_json()
        {'label': {'type': 'int', 'min': 0}, 'name': {'type': 'text'}}
        """
        if not isinstance(declared, Mapping) or not declared:
            raise UsageError(
                f'{origin} must map names to fields, as {{"label": {{"type": "int"}}}} does, '
                f"but is {describe(declared)}."
            )
        fields = {}
        for name, field in declared.items():
            if not isinstance(name, str):
                raise UsageError(f"{origin}: a field's name reads as {describe(name)}. Put it in quotes.")
            try:
                fields[name] = field_from_json(field)
            except ValueError as error:
                raise UsageError(f"{origin}, field {name!r}: {error}.") from None
        return cls(fields)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "Schema":
        """Reads a declaration in JSON or YAML, or the one in a dataset's manifest."""
        from shardwright.formats.documents import read_declaration

        return cls.from_json(read_declaration(os.fspath(path)), os.fspath(path))


def _absence(name: str, field: Field | Sequence, features: Features) -> Mismatch:
    expected = "a feature list" if isinstance(field, Sequence) else "a feature"
    if name in features.context or name in features.sequences:
        return Mismatch(expected, "a feature list" if name in features.sequences else "a single feature")
    return Mismatch(expected, f"none among {_listed(features.context | features.sequences)}")


def _listed(names: Mapping[str, object], most: int = 12) -> str:
    shown = [repr(name) for name in list(names)[:most]] + ["..."] * (len(names) > most)
    return f"[{', '.join(shown)}]"


def field_to_json(field: Any) -> dict[str, Any]:
    declared: dict[str, Any] = {"type": type(field).__name__.lower()}
    for argument in dataclasses.fields(field):
        value = getattr(field, argument.name)
        if isinstance(value, Field):
            declared[argument.name] = field_to_json(value)
        elif value != argument.default or argument.name in _ALWAYS_WRITTEN:
            declared[argument.name] = list(value) if isinstance(value, tuple) else value
    return declared


def field_from_json(declared: object) -> Field | Sequence:
    """Takes `{"type": "int", "min": 0}`, or `"int"` alone. Raises ValueError, which says what is wrong."""
    arguments = dict(declared) if isinstance(declared, Mapping) else {"type": declared}
    name = arguments.pop("type", None)
    if not isinstance(name, str) or name not in _TYPES:
        found = "none is given" if name is None else f"not {name!r}"
        raise ValueError(f"type must be one of {', '.join(_TYPES)}; {found}")
    known = {argument.name: argument for argument in dataclasses.fields(_TYPES[name])}
    for given in arguments:
        if given not in known:
            raise ValueError(f"{name} has no setting {given!r}; it has {', '.join(known)}")
    for argument in known.values():
        if argument.default is dataclasses.MISSING and argument.name not in arguments:
            raise ValueError(f"{name} needs the setting {argument.name!r}")
    if "of" in arguments:
        arguments["of"] = field_from_json(arguments["of"])
    field: Field | Sequence = _TYPES[name](**arguments)
    return field
