"""Stops a build that would put a source in two splits, or move a published one to another."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa

from shardwright.dataset.index_rows import read_rows
from shardwright.dataset.manifest import Manifest
from shardwright.formats import DataError, UsageError, storage
from shardwright.formats.columns import as_list
from shardwright.formats.scratch import scratch_database
from shardwright.transforms.engine.state import Run, published
from shardwright.transforms.hashing import hash_column
from shardwright.transforms.inputs.splits import (
    identities_in,
)

SPLIT_COLUMNS = ("source", "row_hash", "split")

_MOVED = """
    SELECT max(name), max(iif(was, split, '')), max(iif(was, '', split)), count(*) OVER ()
    FROM (SELECT id, split, max(was) AS was, max(name) AS name FROM sources GROUP BY id, split)
    GROUP BY id HAVING max(was) AND NOT min(was) ORDER BY 1 LIMIT 1
"""


def require_same_splits(
    run: Run, options: Mapping[str, Any], split_file: str, splits: Collection[str], sources: Iterable[pa.Table]
) -> None:
    """Compares the new dataset's sources with the published ones, unless the user has changed the splits or the seed.

    A source must not move to another split, since a model may have been trained on it.

    Args:
        options: Those of the new manifest.
        split_file: The digest of `--split-file`. Giving one with other contents changes the splits.
        splits: The names of the new splits.
        sources: Tables with `SPLIT_COLUMNS`.
    """
    old = binding_dataset(run, options, split_file)
    if old is None or len({*splits, *old.splits}) == 1:
        return
    # A row without a key is known by its hash, but is grouped by its name. An older index has only the name.
    by_name = old.options.get("group_by") != options.get("group_by")
    with scratch_database() as database:
        database.execute("CREATE TABLE sources (id, split, name, was)")
        for was, tables in ((True, _published_sources(run, old)), (False, sources)):
            for rows in tables:
                ids = hash_column(rows["source"]) if by_name else identities_in(rows)
                columns = ids.view(np.int64).tolist(), as_list(rows["split"]), as_list(rows["source"]), repeat(was)
                database.executemany("INSERT INTO sources VALUES (?, ?, ?, ?)", zip(*columns, strict=False))
        moved = database.execute(_MOVED).fetchone()
    if moved:
        name, before, now, count = moved
        others = f", and {count - 1:,} more would move too" if count > 1 else ""
        raise UsageError(
            f"{name} was published in {before} and would now be in {now}{others}, so a model could be tested on what "
            f"it was trained on. Give --split-file {run.output} to keep every source where it is, or build with "
            "--replace to discard the dataset."
        )


def binding_dataset(run: Run, options: Mapping[str, Any], split_file: str) -> Manifest | None:
    """Returns the published dataset, unless the user has discarded it or asked for other splits than it has."""
    old = None if run.replaces else published.manifest(run.folder)
    if old is None or any(old.options.get(name) != options.get(name) for name in ("splits", "seed", "stratify")):
        return None
    return None if split_file and split_file != published.read_ledger(run.folder).split_file else old


def _published_sources(run: Run, old: Manifest) -> Iterator[pa.Table]:
    """Yields the published sources with their splits. It skips a damaged index, so that a build can repair it."""
    for split in old.splits.values():
        with suppress(DataError):
            yield from read_rows(storage.join(run.output, split.index.path), SPLIT_COLUMNS)


def require_one_split_each(sources: Iterable[pa.Table]) -> None:
    """Raises `UsageError` if a user's pipeline has put a source in two splits. The tables have `SPLIT_COLUMNS`."""
    with scratch_database() as database:
        database.execute("CREATE TABLE sources (name, split)")
        for rows in sources:
            named = rows.filter(rows["row_hash"].is_null())  # The name of a row without a key is only its line.
            columns = as_list(named["source"]), as_list(named["split"])
            database.executemany("INSERT INTO sources VALUES (?, ?)", set(zip(*columns, strict=True)))
        query = "SELECT name, min(split), max(split) FROM sources GROUP BY name HAVING min(split) != max(split)"
        if leak := database.execute(query).fetchone():
            raise UsageError(
                f"The source {leak[0]} has records in {leak[1]} and in {leak[2]}, which would leak. A record keeps the "
                "split that it was read with, so give different sources different names, or read one split at a time."
            )
