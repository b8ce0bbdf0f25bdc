"""Gives a step a stored record as values, and stores what it returns. Only the fields that it uses cost anything."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from shardwright.formats.tfrecord import expand
from shardwright.schemas import Features, Schema
from shardwright.schemas.encoding.plain import plain_features, plain_values
from shardwright.schemas.encoding.wire import Feature
from shardwright.schemas.images import StoredImages
from shardwright.schemas.numeric import writable
from shardwright.transforms.steps.declaration import Fields


@dataclass
class _Unread:
    """Stands for the value of a field until it is asked for.

    Attributes:
        stored: The record's features, cut down to this field.
        schema: The same for its schema, if it has one.
    """

    name: str
    stored: Features
    schema: Schema | None
    images: StoredImages = field(repr=False)

    def decode(self) -> Any:
        stored = own_copy(self.stored)
        if self.schema is None:
            return next(iter(plain_values(stored).values()))
        value = writable(self.schema.decode_features(stored)[self.name])
        self.images.note(self.name, self.schema.fields[self.name], value, stored)
        return value


class LazyValues(dict[str, Any]):
    """A dict that decodes each value when it is first read."""

    @classmethod
    def of(cls, record: Features, schema: Schema | None, images: StoredImages) -> Self:
        """`images` learns of every picture that is decoded."""
        alone = {name: Features({name: feature}, {}) for name, feature in record.context.items()}
        for name, steps in record.sequences.items():
            alone[f"{name}[]" if name in alone else name] = Features({}, {name: steps})
        schemas = schema.of_each_field if schema else dict.fromkeys(alone)
        return cls({name: _Unread(name, alone[name], own, images) for name, own in schemas.items()})

    def __getitem__(self, name: str) -> Any:
        self[name] = value = _decoded(super().__getitem__(name))
        return value

    def __iter__(self) -> Iterator[str]:
        # Only with this method of its own do `dict(record)` and `{**record}` go through `__getitem__`.
        return super().__iter__()

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401 - This is that method.

    def setdefault(self, name: str, default: Any = None) -> Any:
        super().setdefault(name, default)
        return self[name]

    def pop(self, name: str, *default: Any) -> Any:
        return _decoded(super().pop(name, *default))

    def popitem(self) -> tuple[str, Any]:
        name, value = super().popitem()
        return name, _decoded(value)

    def items(self) -> Any:
        return dict(self).items()

    def values(self) -> Any:
        return dict(self).values()

    def held(self) -> dict[str, Any]:
        """Returns the values without decoding any."""
        return dict(super().items())

    def copy(self) -> Self:
        return type(self)(self.held())

    __copy__ = copy

    def __or__(self, other: Any) -> Any:
        return type(self)(self.held() | other)

    def __eq__(self, other: object) -> bool:
        return dict(self) == other

    def __ne__(self, other: object) -> bool:
        return dict(self) != other

    def __repr__(self) -> str:
        return repr(dict(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _decoded(value: Any) -> Any:
    return value.decode() if isinstance(value, _Unread) else value


def store(values: Mapping[str, Any], schema: Schema | None, adds: Fields, images: StoredImages) -> Features:
    """Returns the features of what a step gave, which has the names of `schema`. Raises `SchemaError`."""
    record = Features({}, {})
    for name, value in (values.held() if isinstance(values, LazyValues) else values).items():
        own = schema.of_each_field[name] if schema else Schema({name: adds[name]}) if name in adds else None
        if isinstance(value, _Unread) and (value.name, value.schema) == (name, own):
            features = value.stored
        elif own:
            features = own.features({name: images.restore(own.fields[name], values[name])})
        else:
            features = _plain(name, values[name])
        record.context.update(features.context)
        record.sequences.update(features.sequences)
    return record


def _plain(name: str, value: Any) -> Features:
    """Without a schema, a list of lists or of arrays is a feature list, as `plain_values` gives one."""
    if isinstance(value, list) and value and all(isinstance(step, list | np.ndarray) for step in value):
        return Features({}, {name.removesuffix("[]"): [_plain(name, step).context[name] for step in value]})
    return plain_features({name: np.array([], "S") if isinstance(value, list) and not value else value})


def own_copy(record: Features) -> Features:
    """Returns features that are whole, and share no array with the recipe that made them."""

    def copied(feature: Feature) -> Feature:
        if feature.type != "bytes":
            return Feature(feature.type, np.array(feature.values, np.float32 if feature.type == "float" else np.int64))
        return Feature("bytes", [each if type(each) is bytes else b"".join(expand([each])) for each in feature.values])

    context = {name: copied(feature) for name, feature in record.context.items()}
    return Features(context, {name: list(map(copied, steps)) for name, steps in record.sequences.items()})


def snapshot(value: Any) -> Any:
    """Copies what a step has yielded, since it may change the same record or array before it yields again."""
    if isinstance(value, LazyValues):
        return LazyValues(snapshot(value.held()))
    if isinstance(value, Mapping):
        return {name: snapshot(each) for name, each in value.items()}
    if isinstance(value, list):
        return [snapshot(each) for each in value]
    return value.copy() if isinstance(value, np.ndarray | bytearray) else value
