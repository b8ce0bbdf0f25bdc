"""Finds repeated keys, and sources in two splits, in a dataset's index."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence

from shardwright.dataset.check.report import LISTED_PER_FILE, Fault, Report
from shardwright.dataset.index_rows import each_row
from shardwright.formats.scratch import scratch_database


def check_names(indexes: Mapping[str, str], report: Report) -> None:
    """`indexes` gives the path of each split's index. A fault is blamed on the last one that has the name."""
    paths = list(indexes.values())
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
