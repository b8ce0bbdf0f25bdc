"""Cuts a dataset into the tasks of an audit. The launcher needs this, and none of the libraries that do the tasks."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from shardwright.dataset.manifest import read_manifest
from shardwright.dataset.reader import Dataset
from shardwright.formats import DataError, storage

_GIVES_WAY = {"train": 0, "val": 2, "test": 3}  # Any other split comes after train.
_TASKS_PER_CORE = 8
_LEAST_TASK_BYTES = 4_000_000
_MOST_TASK_BYTES = 256_000_000
_MOST_TASK_RECORDS = 32_768


@dataclass(frozen=True)
class AuditTask:
    """Consecutive records of one shard, and where their fingerprints go.

    Attributes:
        split: A place in the list of the audited splits.
        stem: The path of the task's files, without their endings.
    """

    split: int
    numbers: range
    stem: str


def open_splits(path: str) -> list[Dataset]:
    """Returns those with records, in the order in which they give way in a leak, so that test sets stay as they are."""
    manifest = read_manifest(path)
    names = [name for name, split in manifest.splits.items() if split.records]
    if not names:
        raise DataError(f"{path} has no records to audit.")
    return [Dataset(path, manifest, name) for name in sorted(names, key=lambda name: (_GIVES_WAY.get(name, 1), name))]


def plan_tasks(splits: Sequence[Dataset], folder: str, cores: int) -> list[AuditTask]:
    """Cuts the shards into enough tasks to keep the cores busy to the end, none of which holds much in memory."""
    total_bytes = sum(shard.bytes for dataset in splits for shard in dataset.shards)
    task_bytes = min(_MOST_TASK_BYTES, max(_LEAST_TASK_BYTES, total_bytes / (_TASKS_PER_CORE * cores)))
    tasks: list[AuditTask] = []
    for split, dataset in enumerate(splits):
        for shard, numbers, _ in dataset.by_shard(range(len(dataset))):
            count = min(len(numbers), math.ceil(max(shard.bytes / task_bytes, len(numbers) / _MOST_TASK_RECORDS)))
            for start, stop in itertools.pairwise(len(numbers) * at // count for at in range(count + 1)):
                tasks.append(AuditTask(split, numbers[start:stop], storage.join(folder, str(len(tasks)))))
    return tasks
