"""Checks what a dataset's manifest and index say as a whole, without reading a shard."""

import json
import posixpath
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from shardwright.dataset.check.duplicates import DatasetSplit
from shardwright.dataset.check.repeats import may_repeat
from shardwright.dataset.check.report import LISTED_PER_FILE, Fault, Report
from shardwright.dataset.check.shard import CheckTask, Listing, differs
from shardwright.dataset.check.values import Rules
from shardwright.dataset.foreign import holds_records
from shardwright.dataset.index_rows import each_row, open_index, read_rows
from shardwright.dataset.manifest import MANIFEST, REJECTS, Manifest, SplitInfo, read_manifest, sha256_of
from shardwright.dataset.reader import schema_of
from shardwright.formats import DataError, storage
from shardwright.formats.names import is_stray
from shardwright.formats.scratch import scratch_database

_MISSING = "it belongs to the dataset, but is missing"


def check_listing(path: str, rules: Rules, report: Report) -> list[CheckTask]:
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
    has_other_splits = sum(bool(split.shards) for split in manifest.splits.values()) > 1
    for name, split in manifest.splits.items():
        index = storage.join(path, split.index.path)
        fault = _index_fault(index, split) if split.index.path in sizes else _MISSING
        if fault:
            report.add([Fault(index, fault)])
        else:
            indexes[name] = index
        place = DatasetSplit(path, name) if has_other_splits else None
        rows = 0
        for shard in split.shards:
            if shard.path in sizes:
                listing = Listing(shard, name, manifest.compression, indexes.get(name), rows, schema)
                tasks.append(CheckTask(storage.join(path, shard.path), sizes[shard.path], rules, listing, place))
            else:
                report.add([Fault(storage.join(path, shard.path), _MISSING)])
            rows += shard.records
        if rows != split.records:
            counts = f"split {name!r} has {split.records:,} records, but its shards add up to {rows:,}"
            report.add([Fault(storage.join(path, MANIFEST), counts)])
    for attachment in manifest.attachments:
        file = storage.join(path, attachment.path)
        size = sizes.get(attachment.path)
        fault = _MISSING if size is None else differs(size, sha256_of(file), attachment)
        if fault:
            report.add([Fault(file, fault)])
    if manifest.is_interim:
        report.notes.append(
            f"The publishing of {path} is unfinished, and the next build or `shardwright clean` finishes it. "
            "Until then, read only the files that its manifest lists."
        )
    else:
        report.add(_unlisted_faults(path, manifest, sizes))
    _check_names(indexes, report)
    return tasks


def _unlisted_faults(path: str, manifest: Manifest, present: Collection[str]) -> Iterator[Fault]:
    """Yields the faults of the files that the manifest has no entry for: other shards, and the list of rejects."""
    intruder = "the manifest does not list it, but a pattern such as *.tfrecord* would take it for a shard"
    for name in sorted(set(present).difference(manifest.paths)):
        if holds_records(file := storage.join(path, name)):
            yield Fault(file, intruder)
    rejects = storage.join(path, REJECTS)
    fault = _rejects_fault(rejects, manifest) if REJECTS in present else _MISSING
    if fault:
        yield Fault(rejects, fault)


def _index_fault(path: str, split: SplitInfo) -> str | None:
    if difference := differs(storage.size(path), sha256_of(path), split.index):
        return difference
    try:
        rows = sum(map(len, read_rows(path, ["key", "source"])))
        if rows != split.records:
            return f"it has {rows:,} rows, and the manifest says {split.records:,} records"
        with open_index(path, split):  # It refuses an index of other shards.
            return None
    except DataError as error:
        return str(error)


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


def _check_names(indexes: Mapping[str, str], report: Report) -> None:
    """`indexes` gives the path of each split's index. A fault is blamed on the last one that has the name."""
    paths = list(indexes.values())
    columns = ["key", "source"] if len(paths) > 1 else ["key"]
    if not any(may_repeat(rows[name] for path in paths for rows in read_rows(path, [name])) for name in columns):
        return
    with scratch_database() as database:
        database.execute("CREATE TABLE names (split, key, source)")
        for split, path in enumerate(paths):
            database.executemany(f"INSERT INTO names VALUES ({split}, ?, ?)", each_row(path, ("key", "source")))
        report.add(_repeated_keys(database, paths), LISTED_PER_FILE)
        if len(paths) > 1:
            report.add(_leaks(database, paths, list(indexes)), LISTED_PER_FILE)


def _repeated_keys(database: sqlite3.Connection, paths: Sequence[str]) -> Iterator[Fault]:
    query = "SELECT key, count(*), max(split) FROM names GROUP BY key HAVING count(*) > 1"
    for key, count, last in database.execute(query):
        yield Fault(paths[last], f"{count} records have the key {key!r}")


def _leaks(database: sqlite3.Connection, paths: Sequence[str], splits: Sequence[str]) -> Iterator[Fault]:
    query = """
        SELECT source, group_concat(split) FROM (SELECT source, split FROM names GROUP BY source, split)
        GROUP BY source HAVING count(*) > 1
    """
    for source, listed in database.execute(query):
        numbers = sorted(map(int, listed.split(",")))
        both = " and ".join(repr(splits[number]) for number in numbers)
        yield Fault(paths[numbers[-1]], f"the source {source!r} has records in the splits {both}")
