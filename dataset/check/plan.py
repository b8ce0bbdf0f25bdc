"""Which files a check reads, what each is held to, and which are compared with each other."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from shardwright.dataset.check.listing import check_listing
from shardwright.dataset.check.report import Report
from shardwright.dataset.check.shard import Task
from shardwright.dataset.check.twins import Place
from shardwright.dataset.check.values import Rules
from shardwright.dataset.foreign.finding import UNKNOWN, find_files, guess_splits, is_dataset
from shardwright.dataset.foreign.sampling import sample_files
from shardwright.formats import storage


def plan_tasks(paths: Sequence[str], rules: Rules, report: Report) -> list[Task]:
    """A task for each file, however often it is named. What a dataset's listing shows goes into the report."""
    tasks: dict[str, Task] = {}
    for path in dict.fromkeys(paths):
        if is_dataset(path):
            tasks |= _by_file(_with_listed_places(path, check_listing(path, rules, report)))
        else:
            for file, size in find_files(path).items():
                tasks.setdefault(storage.absolute(file), Task(file, size, rules))
    loose = _with_guessed_places([task for task in tasks.values() if not task.listing], report)
    tasks |= _by_file(loose if rules.decoders else _with_sampled_rules(loose, rules))
    return list(tasks.values())


def _by_file(tasks: Iterable[Task]) -> dict[str, Task]:
    return {storage.absolute(task.path): task for task in tasks}


def _with_listed_places(dataset: str, shards: list[Task]) -> list[Task]:
    splits = [task.listing.split for task in shards if task.listing]
    if len(set(splits)) < 2:
        return shards
    return [replace(task, place=Place(dataset, split)) for task, split in zip(shards, splits, strict=True)]


def _with_guessed_places(loose: list[Task], report: Report) -> list[Task]:
    splits = guess_splits(task.path for task in loose)
    unknown = splits.pop(UNKNOWN, [])
    if len(splits) < 2:
        return loose
    if unknown:
        report.notes.append(f"Files that name no split, such as {unknown[0]}, were compared with none.")
    places = {file: Place(None, split) for split, files in splits.items() for file in files}
    return [replace(task, place=places.get(task.path)) for task in loose]


def _with_sampled_rules(loose: list[Task], rules: Rules) -> list[Task]:
    """Each folder is sampled alone, as it may hold another kind of record than the next."""
    folders: dict[str, list[Task]] = defaultdict(list)
    for task in loose:
        folders[posixpath.dirname(storage.absolute(task.path))].append(task)
    tasks = []
    for own in folders.values():
        foreign = sample_files({task.path: task.size for task in own})
        sampled = rules.with_sample(foreign, recognise=rules.kind is None) if foreign else rules
        tasks += [replace(task, rules=sampled) for task in own]
    return tasks
