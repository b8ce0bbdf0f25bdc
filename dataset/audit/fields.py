"""Chooses the fields that an audit looks at, from a dataset's schema alone, and takes their values from a record."""

import re
from collections.abc import Mapping
from collections.abc import Sequence as SequenceOf
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from shardwright.dataset.labels import label_fields
from shardwright.dataset.reader import Dataset
from shardwright.formats import UsageError
from shardwright.formats.images.codecs import image_format
from shardwright.schemas import Bytes, Features, Field, Int, Raw, Schema, Sequence, Text
from shardwright.schemas.encoding.wire import Feature, parse
from shardwright.schemas.fields import Repeated, per_step

Frame = bytes | NDArray[Any]
"""A JPEG or PNG file, or pixels."""

Label = tuple[int | str, ...]
"""The classes of a record in order, each once. It is empty for a record without a label."""

_LABEL = re.compile(r"(^|[/_.])(labels?|class(es)?|target)$", re.IGNORECASE)
_NO_PHOTO = re.compile(r"(^|[^a-z])(masks?|seg|segmentations?|depths?|labels?|annotations?)($|[^a-z])", re.IGNORECASE)
_LEAST_SIDE = 8


@dataclass(frozen=True)
class AuditedFields:
    """Names the fields that an audit compares, and reads their values from a record.

    Attributes:
        pictures: Those that hold pictures, or bytes that may be pictures.
        label: The name of the one that holds the classes.
        classes: The names of that field's numbers, if it has any. Where none is 0, that stands for no label.
    """

    pictures: Mapping[str, Field]
    label: str | None
    classes: Mapping[str, int]

    @cached_property
    def _zero_is_none(self) -> bool:
        return bool(self.classes) and 0 not in self.classes.values()

    def frames_of(self, record: Features, name: str) -> list[Frame]:
        """Returns the pictures that a field holds: one, a clip's or an episode's many, or none."""
        field = self.pictures[name]
        stored = (value for each in _lists(record, name) if each.type == "bytes" for value in each.values)
        if isinstance(field, Raw):
            arrays = (field.decode_values([value]) for value in stored)
            return [frame for array in arrays for frame in array.reshape(-1, *_picture_shape(array.shape))]
        return [value for value in stored if image_format(value)]

    def label_of(self, record: Features) -> Label:
        classes: set[Any] = set()
        for feature in _lists(record, self.label) if self.label else ():
            if feature.type == "int64":
                classes.update(feature.values.tolist())
            elif feature.type == "bytes":
                classes.update(value.decode(errors="replace") for value in feature.values if value)
        if self._zero_is_none:
            classes.discard(0)
        return tuple(sorted(classes, key=str))


def choose_fields(dataset: Dataset, pictures: SequenceOf[str] = (), label: str | None = None) -> AuditedFields:
    """Takes the fields that the user named, and otherwise those whose types and names suit."""
    declared = dataset.schema.fields if dataset.schema else _plain_fields(dataset)
    fields = {name: _of_each_value(field) for name, field in declared.items()}
    possible_pictures = {name: field for name, field in fields.items() if _may_hold_pictures(field)}
    possible_labels = [name for name, field in fields.items() if isinstance(field, Int | Text)]
    for name in pictures:
        _require_among("--pictures", name, list(possible_pictures), "pictures")
    of_kind = label_fields(dataset.manifest.kind, Schema(declared)) if declared else {}
    named_so = sorted(filter(_LABEL.search, possible_labels), key=lambda name: isinstance(fields[name], Text))
    usual_label = next((name for name in (*of_kind, *named_so) if name in possible_labels), None)
    if label is not None:
        _require_among("--label", label, possible_labels, "whole numbers or text")
    return AuditedFields(
        pictures={name: fields[name] for name in pictures} or _without_masks(possible_pictures),
        label=label or usual_label,
        classes=dataset.manifest.classes if label in (None, usual_label) else {},
    )


def _require_among(flag: str, name: str, possible: list[str], what: str) -> None:
    if name not in possible:
        way_out = f"Choose from {', '.join(possible)}." if possible else "Leave it out."
        raise UsageError(f"{flag} {name}: the dataset has no such field of {what}. {way_out}")


def _plain_fields(dataset: Dataset) -> dict[str, Field | Sequence]:
    """Declares the lists of the first record, for a dataset that has no schema."""
    record = parse(next(dataset.read_stored(range(1)))[1])
    types = {name: each.type for name in (*record.context, *record.sequences) for each in _lists(record, name)}
    return {name: Bytes() if own == "bytes" else Int() for name, own in types.items() if own in ("bytes", "int64")}


def _of_each_value(field: Field | Sequence) -> Field:
    each = per_step(field)
    return each.of if isinstance(each, Repeated) else each


def _may_hold_pictures(field: Field) -> bool:
    if not isinstance(field, Raw):
        return field.list_type == "bytes" and not isinstance(field, Text)
    if len(field.shape) == 2:
        return field.dtype == "uint8" and all(side and side >= _LEAST_SIDE for side in field.shape)
    if len(field.shape) < 3 or field.shape[-1] not in ((1, 3, 4) if field.dtype == "uint8" else (1, 3)):
        return False
    return all(side and side >= _LEAST_SIDE for side in field.shape[-3:-1])


def _picture_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[-3:] if len(shape) > 2 else (*shape, 1)


def _without_masks(fields: dict[str, Field]) -> dict[str, Field]:
    """Masks and depths of different scenes look alike, so they count only where the dataset has nothing else."""
    photos = {name: field for name, field in fields.items() if not _NO_PHOTO.search(name)}
    channels = {name: _channels(field) for name, field in photos.items()}
    if any(count in (3, 4) for count in channels.values()):
        photos = {name: field for name, field in photos.items() if channels[name] != 1}
    return photos or fields


def _channels(field: Field) -> int | None:
    if isinstance(field, Raw):
        return field.shape[-1] if len(field.shape) > 2 else 1
    return getattr(field, "channels", None)


def _lists(record: Features, name: str) -> list[Feature]:
    """Returns a feature list's steps, or else a single feature as the only step."""
    return record.sequences.get(name) or ([record.context[name]] if name in record.context else [])
