"""Stops a rebuild that would move a published source to another split, since a model may have been trained on it."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

import numpy as np
import pyarrow as pa

from shardwright.dataset.index_rows import read_rows
from shardwright.dataset.manifest import Manifest
from shardwright.formats import storage
from shardwright.formats.columns import as_list
from shardwright.formats.errors import DataError, UsageError
from shardwright.formats.scratch import scratch_database
from shardwright.transforms.engine.state import published
from shardwright.transforms.engine.state.run import Run
from shardwright.transforms.inputs.splits import identities_in

COLUMNS = ("source", "row_hash", "split")

_MOVED = """
    SELECT max(name), max(iif(was, split, '')), max(iif(was, '', split)), count(*) OVER ()
    FROM (SELECT id, split, max(name IS NULL) AS was, max(name) AS name FROM sources GROUP BY id, split)
    GROUP BY id HAVING max(was) AND NOT min(was) ORDER BY 1 LIMIT 1
"""


def require_same_splits(run: Run, split_file: str, splits: Collection[str], sources: Iterable[pa.Table]) -> None:
    """Compares the new dataset's sources with the published ones, unless the user has changed the splits or the seed.

    Args:
        split_file: The digest of `--split-file`. Giving one with other contents changes the splits.
        splits: The names of the new splits.
        sources: Tables with `COLUMNS`.
    """
    old = published.manifest(run.folder)
    if old is None or len({*splits, *old.splits}) == 1:
        return
    if (old.options.get("splits"), old.options.get("seed", 0)) != (run.options.splits, run.options.seed):
        return
    if split_file and split_file != published.read_ledger(run.folder).split_file:
        return
    with scratch_database() as database:
        database.execute("CREATE TABLE sources (id, split, name)")
        for rows in _published_sources(run, old):
            database.executemany("INSERT INTO sources VALUES (?, ?, NULL)", zip(*_ids_and_splits(rows), strict=True))
        for rows in sources:
            named = zip(*_ids_and_splits(rows), as_list(rows["source"]), strict=True)
            database.executemany("INSERT INTO sources VALUES (?, ?, ?)", named)
        moved = database.execute(_MOVED).fetchone()
    if moved:
        name, before, now, count = moved
        others = f", and {count - 1:,} more would move too" if count > 1 else ""
        raise UsageError(
            f"{name} was published in {before} and would now be in {now}{others}, so a model could be tested on what "
            f"it was trained on. Give --split-file {run.output} to keep every source where it is, or build into "
            "another folder."
        )


def _published_sources(run: Run, old: Manifest) -> Iterator[pa.Table]:
    """An index that is gone or damaged is passed over, or the dataset could never be mended."""
    for split in old.splits.values():
        with suppress(DataError):
            yield from read_rows(storage.join(run.output, split.index.path), COLUMNS)


def _ids_and_splits(rows: pa.Table) -> tuple[list[int], list[str]]:
    return identities_in(rows).view(np.int64).tolist(), as_list(rows["split"])
