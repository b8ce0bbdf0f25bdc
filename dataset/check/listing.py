"""Checks what a dataset's manifest and index say as a whole, without reading a shard."""

import hashlib
import json
import posixpath
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace

from shardwright.dataset.check.names import check_names
from shardwright.dataset.check.report import Fault, Report
from shardwright.dataset.check.shard import Listing, Task, differs
from shardwright.dataset.check.values import Rules
from shardwright.dataset.foreign.finding import holds_records
from shardwright.dataset.index_rows import read_rows, require_own_index
from shardwright.dataset.manifest import MANIFEST, REJECTS, Manifest, SplitInfo, read_manifest
from shardwright.dataset.reader import schema_of
from shardwright.formats import storage
from shardwright.formats.errors import DataError
from shardwright.formats.names import is_stray

_MISSING = "it belongs to the dataset, but is missing"


def check_listing(path: str, rules: Rules, report: Report) -> list[Task]:
    """Adds the dataset's own faults to the report, and gives a task for each shard that is there."""
    try:
        manifest = read_manifest(path)
        rules = replace(rules.with_kind(rules.kind or manifest.kind), classes=manifest.classes)
        if schema := schema_of(path, manifest):
            rules = rules.with_schema(schema)
    except DataError as error:
        file = storage.join(path, MANIFEST)
        report.add([Fault(file, str(error).removeprefix(f"{file}: ").replace(f"{file} is ", "it is ", 1))])
        return []
    sizes = {
        storage.join(folder, file.name): file.size
        for folder in set(map(posixpath.dirname, manifest.paths))
        for file in storage.files(storage.join(path, folder))
        if not is_stray(file.name)
    }
    tasks, indexes = [], {}
    for name, split in manifest.splits.items():
        index = storage.join(path, split.index.path)
        if fault := _index_fault(index, split) if split.index.path in sizes else _MISSING:
            report.add([Fault(index, fault)])
        else:
            indexes[name] = index
        rows = 0
        for shard in split.shards:
            if shard.path in sizes:
                listing = Listing(shard, name, manifest.compression, indexes.get(name), rows)
                tasks.append(Task(storage.join(path, shard.path), sizes[shard.path], rules, listing))
            else:
                report.add([Fault(storage.join(path, shard.path), _MISSING)])
            rows += shard.records
        if rows != split.records:
            counts = f"split {name!r} has {split.records:,} records, but its shards add up to {rows:,}"
            report.add([Fault(storage.join(path, MANIFEST), counts)])
    if manifest.is_interim:
        report.notes.append(
            f"The publishing of {path} is unfinished, and the next build or `shardwright clean` finishes it. "
            "Until then, read only the files that its manifest lists."
        )
    else:
        report.add(_unlisted_faults(path, manifest, sizes))
    check_names(indexes, report)
    return tasks


def _unlisted_faults(path: str, manifest: Manifest, present: Collection[str]) -> Iterator[Fault]:
    """Yields the faults of the files that the manifest has no entry for: other shards, and the list of rejects."""
    intruder = "the manifest does not list it, but a reader that takes every shard in the folder would read it"
    for name in sorted(set(present).difference(manifest.paths)):
        if holds_records(file := storage.join(path, name)):
            yield Fault(file, intruder)
    rejects = storage.join(path, REJECTS)
    if fault := _rejects_fault(rejects, manifest) if REJECTS in present else _MISSING:
        yield Fault(rejects, fault)


def _index_fault(path: str, split: SplitInfo) -> str | None:
    with storage.open(path) as file:
        sha256 = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]  # BinaryIO lacks readinto.
        if difference := differs(file.tell(), sha256, split.index):
            return difference
    try:
        rows = sum(map(len, read_rows(path, ["key", "source"])))
        if rows != split.records:
            return f"it has {rows:,} rows, and the manifest says {split.records:,} records"
        require_own_index(path, split)
    except DataError as error:
        return str(error)
    return None


def _rejects_fault(path: str, manifest: Manifest) -> str | None:
    reasons: Counter[str] = Counter()
    with storage.open(path) as file:
        for number, line in enumerate(file, 1):
            try:
                reasons[json.loads(line)["reason"]] += 1
            except (ValueError, LookupError, TypeError):
                return f"line {number} is not a JSON object with a reason"
    if reasons != Counter(manifest.rejects):
        return f"it lists {dict(reasons)}, and the manifest says {manifest.rejects}"
    return None
