"""Counts what a new dataset changes, just before it takes the place of the published one."""

from contextlib import suppress

from shardwright.dataset.diff import compare
from shardwright.dataset.manifest import Manifest
from shardwright.formats import DataError
from shardwright.transforms.engine.state import BuildFolder, published
from shardwright.transforms.engine.summary import Changes


def count_changes(folder: BuildFolder, staged: Manifest) -> Changes | None:
    """Returns None where there is no dataset to compare with, or a damaged one, which must not stop its own repair."""
    if old := published.manifest(folder):
        with suppress(DataError), compare(folder.output, old, folder.output, staged, quickly=True) as comparison:
            counts = Changes(**comparison.counts)
            return counts if comparison.has_read_records else counts.model_copy(update={"relabelled": None})
    return None
