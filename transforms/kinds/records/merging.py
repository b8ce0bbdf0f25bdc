"""Works out the kind, schema, classes and options of a dataset that is made of others."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from shardwright.dataset.kind import find_kind, kind_names
from shardwright.dataset.labels import label_fields
from shardwright.dataset.manifest import Manifest
from shardwright.dataset.reader import schema_of
from shardwright.formats import DataError
from shardwright.formats.tfrecord import expand
from shardwright.schemas import Schema
from shardwright.schemas.encoding.wire import parse, serialize
from shardwright.transforms.inputs.classes import Classes
from shardwright.transforms.kinds.records.discovery import FoundDataset
from shardwright.transforms.options import WriteOptions

_SHAPE_NO_RECORD = {*WriteOptions.model_fields, "stratify", "filled_splits"}


@dataclass(frozen=True)
class Input:
    """One dataset of a merge.

    Attributes:
        prefix: Goes before its keys and sources.
        labels: The fields to renumber, and `new_ids` the id that each of its classes gets. There are no fields where
            its records can stay as they are.
        unnamed_ids: The ids that its records must not hold, as it has no classes while the merged dataset has.
    """

    name: str
    path: str
    manifest: Manifest
    prefix: str
    labels: Schema | None
    new_ids: Mapping[int, int]
    unnamed_ids: tuple[int, ...]

    @property
    def identity(self) -> tuple[Any, ...]:
        """All that shapes the copy of a record, beside the record itself."""
        return self.prefix, self.labels and sorted(self.new_ids.items()), self.unnamed_ids

    def renumbered(self, payload: bytes) -> bytes:
        """Returns a record with the merged dataset's ids. One whose ids stay keeps its bytes."""
        if self.labels is None:
            return payload
        record, has_changed = parse(payload), False
        for name, old in self.labels.decode_features(record).items():
            new = [self._renumber(step) for step in old] if isinstance(old, list) else self._renumber(old)
            if not all(map(np.array_equal, old, new) if isinstance(old, list) else [np.array_equal(old, new)]):
                features, has_changed = self.labels.of_each_field[name].features({name: new}), True
                record.context.update(features.context)
                record.sequences.update(features.sequences)
        return b"".join(expand(serialize(record))) if has_changed else payload

    def _renumber(self, ids: Any) -> Any:
        present, places = np.unique(ids, return_inverse=True)
        if unnamed := np.intersect1d(present, self.unnamed_ids).tolist():
            raise DataError(
                f"{self.name} has the label {unnamed[0]} but no names of classes, so it cannot be joined with the "
                "classes of the others. Build it again with its classes."
            )
        new = np.array([self.new_ids.get(id, id) for id in present.tolist()], np.int64)
        return new[places].reshape(np.shape(ids))


@dataclass(frozen=True)
class Merge:
    """Says what the new dataset is.

    Attributes:
        shaping: The options that shaped the records, as far as all inputs agree on them.
        defaults: The `WriteOptions` that it takes over from the inputs.
    """

    kind: str
    schema: Schema | None
    classes: dict[str, int]
    shaping: dict[str, Any]
    defaults: dict[str, Any]
    inputs: list[Input]
    notices: list[str]

    @cached_property
    def unique_field(self) -> str | None:
        return self._declared("unique")

    @cached_property
    def group_field(self) -> str | None:
        return self._declared("group")

    def _declared(self, part: Literal["unique", "group"]) -> str | None:
        name: str | None = getattr(find_kind(self.kind), part) if self.kind in kind_names() else None
        return name if self.schema and name in self.schema.fields else None


def merge(datasets: Sequence[FoundDataset], published_classes: Mapping[str, int], *, with_prefixes: bool) -> Merge:
    """Raises `DataError` unless the datasets have one kind and one schema."""
    first = datasets[0]
    schema = schema_of(first.path, first.manifest)
    for other in datasets[1:]:
        _require_alike(first, other)
    classes = join_classes([each.manifest.classes for each in datasets], published_classes)
    inputs = [_as_input(each, schema, classes, f"{each.name}/" if with_prefixes else "") for each in datasets]
    notices = []
    if renumbered := [each.name for each in inputs if each.labels and not each.unnamed_ids]:
        notices.append(f"Classes were joined by name, which gave new ids to some of {', '.join(renumbered)}.")

    options = [each.manifest.options for each in datasets]
    shared = {name: value for name, value in options[0].items() if all(own.get(name) == value for own in options)}
    shaping = {name: value for name, value in shared.items() if name not in _SHAPE_NO_RECORD}
    if differing := sorted({name for own in options for name in own} - shared.keys() - _SHAPE_NO_RECORD):
        notices.append(f"The datasets differ in these options, which the manifest leaves out: {', '.join(differing)}.")
    defaults: dict[str, Any] = {name: shared[name] for name in ("compression_level", "group_by") if name in shared}
    defaults["compression"] = first.manifest.compression
    return Merge(first.manifest.kind, schema, classes, shaping, defaults, inputs, notices)


def join_classes(of_each: Sequence[Mapping[str, int]], published: Mapping[str, int]) -> dict[str, int]:
    """Gives each name the id that it was published with, or else the first that it has, if that is still free.

    >>> join_classes([{"cat": 1, "dog": 2}, {"bird": 1, "Dog": 2, "owl": 7}], {})
    {'cat': 1, 'dog': 2, 'owl': 7, 'bird': 8}
    """
    if not any(of_each):
        return {}
    joined = dict(published)
    for classes in of_each:
        known = Classes(joined)
        new = {name: id for name, id in classes.items() if known.find(name) is None}
        joined |= {name: id for name, id in new.items() if id not in known.by_id}
        displaced = [name for name in new if name not in joined]
        joined |= {name: id for id, name in enumerate(displaced, max(joined.values(), default=0) + 1)}
    return joined


def _as_input(dataset: FoundDataset, schema: Schema | None, classes: Mapping[str, int], prefix: str) -> Input:
    manifest, known = dataset.manifest, Classes(classes)
    new_ids = {id: classes[str(known.find(name))] for name, id in manifest.classes.items()}
    unnamed_ids = () if manifest.classes else tuple(classes.values())
    moved = [name for name, id in manifest.classes.items() if new_ids[id] != id]
    fields = label_fields(manifest.kind, schema) if schema and (moved or unnamed_ids) else {}
    if moved and not fields:
        raise DataError(
            f"{moved[0]!r} has the id {manifest.classes[moved[0]]} in {dataset.name}, and would need another. Its "
            "records have no known field of labels to renumber, so build the datasets with the same ids."
        )
    return Input(dataset.name, dataset.path, manifest, prefix, Schema(fields) if fields else None, new_ids, unnamed_ids)


def _require_alike(first: FoundDataset, other: FoundDataset) -> None:
    if first.manifest.kind != other.manifest.kind:
        raise DataError(
            f"{first.name} is of the kind {first.manifest.kind} and {other.name} of the kind {other.manifest.kind}, "
            "so they cannot be merged. Name only datasets of one kind."
        )
    schemas = [schema_of(each.path, each.manifest) for each in (first, other)]
    if schemas[0] == schemas[1]:
        return
    one, two = (schema.to_json() if schema else {} for schema in schemas)
    name = next(name for name in one | two if one.get(name) != two.get(name))
    here, there = (json.dumps(own[name]) if name in own else "absent" for own in (one, two))
    raise DataError(
        f"The schemas differ, so the datasets cannot be merged: the field {name!r} is {here} in {first.name}, and "
        f"{there} in {other.name}. Build them with the same options, or bring one into line with a step (--apply)."
    )
