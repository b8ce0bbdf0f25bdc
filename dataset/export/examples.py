"""Turns any record into an Example that TFDS reads, and describes it.

TFDS would load a SequenceExample without an error, with all its lists empty. So the steps of a sequence are laid end
to end in one feature. No picture is decoded.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from shardwright.dataset.export.target import Contents
from shardwright.formats.deflate import compress
from shardwright.schemas import Features, Field, Float, Int, Jpeg, Png, Raw, fields, tfds
from shardwright.schemas.encoding.wire import Feature, ListType, byte_view
from shardwright.schemas.sparse import Sparse


@dataclass(frozen=True)
class _Value:
    """TFDS gets a field's value as `node`, from a list of `list_type` that `recode` makes of the stored list."""

    node: tfds.Node
    list_type: ListType
    recode: Callable[[Any], Any] | None = None

    def of(self, stored: Feature) -> Any:
        return self.recode(stored.values) if self.recode else stored.values


class ExampleLayout:
    """Lays out the records of one dataset.

    Attributes:
        features: The root of their description.
        is_as_stored: Whether TFDS can read them without `convert`.
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self._converters: dict[str, Callable[[Features], dict[str, Feature]]] = {}
        self.is_as_stored = not contents.is_sampled
        self.features = tfds.features_dict({name: self._add(name, own) for name, own in contents.schema.fields.items()})

    def convert(self, record: Features) -> Features:
        converted: dict[str, Feature] = {}
        for convert in self._converters.values():
            converted |= convert(record)
        return Features(converted, {})

    def _add(self, name: str, field: Field | fields.Sequence) -> tfds.Node:
        if isinstance(field, fields.Sequence | fields.Repeated):
            self.is_as_stored = False
            return self._add_steps(name, field)
        value = self._value(field)
        # An empty list may be stored without a type, which TFDS's NumPy parser refuses.
        self.is_as_stored &= value.recode is None and None not in field.stored_shape
        self._converters[name] = lambda record: {name: Feature(value.list_type, value.of(record.context[name]))}
        if name not in self._contents.labels:
            return value.node
        label = tfds.class_label(self._contents.classes)
        return tfds.sequence(label, field.shape[0]) if field.shape else label

    def _add_steps(self, name: str, field: fields.Sequence | fields.Repeated) -> tfds.Node:
        step = field.of
        if _is_ragged(step):
            return self._add_ragged(name, field)
        value = self._value(step)
        self._converters[name] = lambda record: {name: _end_to_end(value, _steps(record, name))}
        if isinstance(step, Jpeg | Png) and step.stacks:
            return tfds.video(step, field.length)
        return tfds.sequence(value.node, field.length)

    def _add_ragged(self, name: str, field: fields.Sequence | fields.Repeated) -> tfds.Node:
        """Steps that differ in size are nested sequences to TFDS, one for each dimension up to the open one."""
        step = field.of
        if isinstance(step, fields.Repeated):
            outer: fields.Shape = (None,)
            item, per_item = self._value(step.of), 1
            value = replace(item, recode=lambda values: _end_to_end(item, _one_each(values)).values)
        else:
            depth = step.shape.index(None) + 1
            outer, inner = step.shape[:depth], step.shape[depth:]
            value = replace(_as_list(step), node=tfds.tensor(inner, step.dtype))
            per_item = math.prod(filter(None, inner))

        def convert(record: Features) -> dict[str, Feature]:
            steps = [Feature(value.list_type, value.of(each)) for each in _steps(record, name)]
            converted = {f"{name}/ragged_flat_values": _end_to_end(replace(value, recode=None), steps)}
            shapes = [fields.resolve(outer, len(each.values), per_value=per_item) for each in steps]
            for level in range(len(outer)):
                lengths = [shape[level] for shape in shapes for _ in range(math.prod(shape[:level]))]
                converted[f"{name}/ragged_row_lengths_{level}"] = Feature("int64", lengths)
            return converted

        self._converters[name] = convert
        node = value.node
        for _ in range(1 + len(outer)):
            node = tfds.sequence(node)
        return node

    def _value(self, field: Field) -> _Value:
        if isinstance(field, Raw | Sparse) and field.dtype == "uint32":  # TensorFlow cannot decode that from bytes.
            return _as_list(field)
        if isinstance(field, Sparse):
            return _Value(tfds.tensor(field.shape, field.dtype, "zlib"), "bytes", partial(_dense_and_deflated, field))
        if isinstance(field, Raw) and self._contents.is_compressed:
            return _Value(tfds.tensor(field.shape, field.dtype, "zlib"), "bytes", _deflated)
        return _Value(tfds.feature_of(field), field.list_type)


def _is_ragged(step: Field) -> bool:
    """A list of numbers would round float64, so such arrays stay whole. Pictures have their sizes in their files."""
    if isinstance(step, Raw | Sparse):
        return None in step.shape and step.dtype != "float64"
    return isinstance(step, fields.Repeated) or None in step.stored_shape


def _as_list(field: Field) -> _Value:
    """Gives an array as a flat list of numbers. Any other field is a flat list already."""
    node = tfds.tensor(field.shape, field.dtype)
    if not isinstance(field, Raw | Sparse):
        return _Value(node, field.list_type)
    numbers = Float if np.dtype(field.dtype).kind == "f" else Int
    return _Value(node, numbers.list_type, lambda values: np.ravel(field.decode_values(values)))


def _steps(record: Features, name: str) -> Sequence[Feature]:
    return record.sequences[name] if name not in record.context else _one_each(record.context[name].values)


def _one_each(values: Sequence[bytes]) -> list[Feature]:
    return [Feature("bytes", [value]) for value in values]


def _end_to_end(value: _Value, steps: Sequence[Feature]) -> Feature:
    lists = [own for step in steps if len(own := value.of(step))]
    if value.list_type == "bytes" or not lists:
        return Feature(value.list_type, [item for own in lists for item in own])
    return Feature(value.list_type, np.concatenate(lists))


def _dense_and_deflated(field: Sparse, values: Sequence[bytes]) -> list[bytes]:
    array = field.decode_values(values)
    return _deflated([byte_view(array.astype(array.dtype.newbyteorder("<"), copy=False))])


def _deflated(values: Sequence[bytes | memoryview]) -> list[bytes]:
    return [compress(values, "zlib")]
