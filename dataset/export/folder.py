"""Keeps the folder of an export. New files are staged, so an earlier export stays whole until all of them are there."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from shardwright.dataset.export.target import ExportedShard, StoredRecord, Target
from shardwright.dataset.reader import Dataset
from shardwright.formats import DataError, UsageError, heartbeat, storage
from shardwright.formats.names import is_stray
from shardwright.formats.threads import map_requests
from shardwright.schemas import SchemaError

_OWN_FOLDER = ".shardwright-export"

_WrittenFiles = dict[str, str | None]
"""Names the files that exports have written in a folder, with the mark of each finished shard."""


@dataclass(frozen=True)
class ShardTask:
    """Makes the file `name` of a run of records. Two tasks with one `fingerprint` give the same file."""

    name: str
    split: str
    numbers: range
    fingerprint: str


@dataclass(frozen=True)
class ExportFolder:
    output: str

    def path(self, *names: str) -> str:
        return storage.join(self.output, _OWN_FOLDER, *names)

    def require_replaceable(self) -> None:
        """Raises `UsageError` unless the folder is new, empty or that of an earlier export."""
        if storage.stat(self.output):
            raise UsageError(f"OUTPUT {self.output} is a file. Name a folder.")
        if storage.is_folder(self.path()):
            return
        for folder in storage.walk(self.output):
            for file in folder.files:
                if not is_stray(file.name):
                    raise UsageError(
                        f"OUTPUT {self.output} holds {storage.join(folder.name, file.name)}, and is not an export. "
                        "Name a new or empty folder."
                    )

    def stage(self, target: Target, splits: Mapping[str, Dataset], task: ShardTask) -> int:
        """Writes a shard, unless this or an earlier export has, and returns its size."""
        staged = self.path("staged", task.fingerprint)
        if finished := storage.stat(staged) or self._published(task, self._read_written()):
            return finished.size
        reading = _Reading(splits[task.split], task.numbers)
        try:
            with storage.create(staged, durable=True) as file:
                target.write(file, reading)
                return file.tell()
        except SchemaError as error:
            raise DataError(
                f"The record {reading.key} cannot be exported: {error}. The dataset has no schema, and a sample showed "
                "other records. Give its shards to `shardwright build records` with a --schema, and export that."
            ) from error

    def publish(self, target: Target, tasks: Sequence[ShardTask], sizes: Sequence[int]) -> dict[str, Any]:
        """Puts the staged shards in place, and returns the records, shards and bytes of each split."""
        splits: dict[str, list[ExportedShard]] = {}
        for task, size in zip(tasks, sizes, strict=True):
            splits.setdefault(task.split, []).append(ExportedShard(task.name, len(task.numbers), size))
        described = target.describe(splits)
        old = self._read_written()
        new = [task for task in tasks if not self._published(task, old)]
        names = [*described, *(task.name for task in tasks)]
        # Until the end a reader finds no description to start from, and no replaced shard counts as finished.
        self._record_written(dict.fromkeys(names) | old | dict.fromkeys(task.name for task in new))
        for name in [*reversed(described), *(old.keys() - set(names))]:
            storage.delete(storage.join(self.output, name))
        list(map_requests(self._put_in_place, new, self.output))
        for name, data in described.items():
            storage.write(storage.join(self.output, name), data, durable=True)
        storage.delete_tree(self.path("staged"))  # This comes first, as it changes the stamps of linked files.
        files = {file.name: file for file in storage.files(self.output)}
        self._record_written(dict.fromkeys(described) | {task.name: _mark(task, files[task.name]) for task in tasks})
        return {
            split: {"records": sum(s.records for s in own), "shards": len(own), "bytes": sum(s.bytes for s in own)}
            for split, own in splits.items()
        }

    def _put_in_place(self, task: ShardTask) -> None:
        storage.copy(self.path("staged", task.fingerprint), storage.join(self.output, task.name))

    def _published(self, task: ShardTask, written: _WrittenFiles) -> storage.File | None:
        file = storage.stat(storage.join(self.output, task.name))
        return file if file and written.get(task.name) == _mark(task, file) else None

    def _read_written(self) -> _WrittenFiles:
        try:
            written = json.loads(storage.read(self.path("files.json")))
        except (FileNotFoundError, ValueError):
            return {}
        return {name: mark for name, mark in written.items() if "/" not in name}

    def _record_written(self, written: _WrittenFiles) -> None:
        storage.write(self.path("files.json"), json.dumps(written).encode(), durable=True)


def _mark(task: ShardTask, file: storage.File) -> str:
    return f"{task.fingerprint} {file.stamp}"


class _Reading:
    """Gives a run of a split's records, and remembers the `key` of the latest."""

    def __init__(self, dataset: Dataset, numbers: range) -> None:
        self._dataset, self._numbers = dataset, numbers
        self.key = ""

    def __iter__(self) -> Iterator[StoredRecord]:
        for number, (row, payload) in zip(self._numbers, self._dataset.read_stored(self._numbers), strict=True):
            heartbeat.beat()
            self.key = row["key"]
            yield StoredRecord(number, row["key"], row["source"], payload)
