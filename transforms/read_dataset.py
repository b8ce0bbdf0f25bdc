"""Reads a dataset back in parallel, also within a shard."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import apache_beam as beam

from shardwright.dataset.manifest import REJECTS, Manifest, read_manifest
from shardwright.dataset.reader import Dataset
from shardwright.formats import storage
from shardwright.schemas import Schema
from shardwright.schemas.encoding.wire import parse
from shardwright.schemas.images import StoredImages
from shardwright.transforms.elements import Origin, PublishedReject, SourceName, Values
from shardwright.transforms.engine.parts import REPEAT

_WRITING = ("seed", "shuffle", "group_by", "shard_size", "shards", "shard_records", "shard_name", "compression_level")


@dataclass(frozen=True)
class _RecordRange:
    """Consecutive records of one shard."""

    split: str
    numbers: range


class ReadDataset(beam.PTransform):  # type: ignore[misc]  # Beam has no types.
    """Gives the decoded records of a dataset. `ReadDataset(a) | WriteDataset(b)` is a faithful copy.

    Args:
        split: The only one to read. By default all are, and each record keeps its own.
        with_sources: Give pairs of source and record, so that a step can make new values and keep source and split.
        task_bytes: About how much of a shard one task reads.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        split: str | None = None,
        *,
        with_sources: bool = False,
        task_bytes: int = 16 << 20,
    ) -> None:
        super().__init__()
        manifest = read_manifest(path)
        self._splits = [Dataset(os.fspath(path), manifest, name) for name in ([split] if split else manifest.splits)]
        self._is_whole = split is None
        self._with_sources = with_sources
        self._task_bytes = task_bytes

    def expand(self, begin: Any) -> Any:
        path, manifest, with_sources = self._splits[0].path, self._splits[0].manifest, self._with_sources
        splits = {dataset.split: dataset for dataset in self._splits}
        ranges = (
            begin
            | "Splits" >> beam.Create(list(splits), reshuffle=False)
            | "Divide" >> beam.FlatMap(_divide, manifest, self._task_bytes).with_output_types(tuple[int, _RecordRange])
            | "Deal" >> beam.GroupByKey()
        )
        records = ranges | "Read" >> beam.FlatMap(
            lambda group: (each for own in group[1] for each in _read(splits[own.split], own.numbers, with_sources))
        ).with_output_types(Any)

        def rejects() -> Any:
            label = f"{records.producer.full_label}/Rejects"
            return begin | f"{label}/Path" >> beam.Create([path], reshuffle=False) | label >> beam.FlatMap(_rejects)

        records.origin = Origin(
            manifest.kind,
            self._splits[0].schema,
            manifest.classes,
            shaping={name: value for name, value in manifest.options.items() if name not in _WRITING},
            defaults={"compression": manifest.compression}
            | {name: value for name, value in manifest.options.items() if name in _WRITING},
            splits=frozenset(splits),
            has_split_folders=False,
            rejects=rejects if self._is_whole else None,
        )
        return records


def _divide(split: str, manifest: Manifest, task_bytes: int) -> Iterator[tuple[int, _RecordRange]]:
    """Cuts a split into ranges of records, each keyed by the number of its first record."""
    first = 0
    for shard in manifest.splits[split].shards:
        count = min(shard.records, math.ceil(shard.bytes / task_bytes))
        edges = (first + shard.records * task // count for task in range(count + 1))
        yield from ((start, _RecordRange(split, range(start, stop))) for start, stop in pairwise(edges))
        first += shard.records


def _read(dataset: Dataset, numbers: range, with_sources: bool) -> Iterator[Any]:
    split = dataset.manifest.splits[dataset.split]
    for number, (row, payload) in zip(numbers, dataset.read_stored(numbers), strict=True):
        values = Values(dataset.decode(payload))
        values.key = re.sub(f"{REPEAT}[0-9]+$", "", row["key"])
        values.source, values.place = SourceName(row["source"], dataset.split), number
        values.is_row = split.sources == split.records and values.key.rpartition(":")[2].isdecimal()
        values.row_hash = row["row_hash"]
        if dataset.schema:
            values.images = _stored_images(dataset.schema, values, payload)
        yield (values.source, values) if with_sources else values


def _stored_images(schema: Schema, values: Mapping[str, Any], payload: bytes) -> StoredImages:
    images, record = StoredImages(), parse(payload)
    for name, field in schema.fields.items():
        images.note(name, field, values[name], record)
    return images


def _rejects(path: str) -> Iterator[PublishedReject]:
    with storage.open(storage.join(path, REJECTS)) as file:
        for line in map(json.loads, file):
            yield PublishedReject(line["source"], line["reason"], line["detail"])
