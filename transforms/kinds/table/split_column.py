"""Finds the column that puts a table's rows in splits, and divides the rows by it."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from shardwright.formats.tables import heading_key
from shardwright.formats.tables.rows import Batch, cells_of
from shardwright.transforms.inputs.split_file import SPLIT_HEADINGS
from shardwright.transforms.inputs.split_names import TRAIN, check_split_name, split_mentioned, split_named
from shardwright.transforms.kinds.table.cells import cell_text

_FLAGS = {"istrain": (TRAIN, "test"), "istraining": (TRAIN, "test"), "istest": ("test", TRAIN), "isval": ("val", TRAIN)}
"""Columns of true and false, with the split that each stands for."""

_TRUE, _FALSE = ("true", "t", "yes", "y", "1", "1.0", "1,0"), ("false", "f", "no", "n", "0", "0.0", "0,0")

HEADINGS = (*SPLIT_HEADINGS, "datasplit", "splitname", "dataset", "usage", "phase", "stage", "fold", *_FLAGS)
_MOST_SPELLINGS = 64


@dataclass(frozen=True, slots=True)
class SplitRows:
    """The rows of a table that are in one split.

    Attributes:
        cells: How the column spells that split.
        known: All cells that name a split. Only the first split has them, and it lists the rows that are in none.
    """

    column: str
    split: str
    cells: tuple[str, ...]
    known: tuple[str, ...] = ()

    def of(self, batch: Batch) -> Batch:
        spellings, places = _spellings(batch, self.column)
        own = batch.where(np.isin(spellings, self.cells)[places])
        if not self.known:
            return own
        faults = [
            (int(batch.numbers[row]), f"{self.column} is {spellings[places[row]]!r}, which names no split")
            for row in np.flatnonzero(~np.isin(spellings, self.known)[places])
        ]
        return replace(own, faults=[*batch.faults, *faults])


def find_split_rows(columns: Sequence[str], read: Callable[[], Iterable[Batch]]) -> list[SplitRows]:
    """Returns the rows of each split that a column names, and none if no column does."""
    by_key = {heading_key(column): column for column in columns}
    for key in filter(by_key.__contains__, HEADINGS):
        counts = Counter[str]()
        for batch in read():
            spellings, places = _spellings(batch, by_key[key])
            counts.update(dict(zip(spellings.tolist(), np.bincount(places).tolist(), strict=True)))
            if len(counts) > _MOST_SPELLINGS:
                break
        if splits := _splits_of(key, counts):
            found = [
                SplitRows(by_key[key], split, tuple(sorted(cell for cell in splits if splits[cell] == split)))
                for split in sorted(set(splits.values()))
            ]
            return [replace(found[0], known=tuple(sorted(splits))), *found[1:]]
    return []


def _splits_of(key: str, counts: Counter[str]) -> dict[str, str]:
    """Returns the split of each cell that names one, if the column is about splits at all."""
    if key in _FLAGS:
        if_true, if_false = _FLAGS[key]
        by_word = dict.fromkeys(_TRUE, if_true) | dict.fromkeys(_FALSE, if_false)
        return {cell: by_word[cell.lower()] for cell in counts if cell.lower() in by_word}
    usual = {cell: split for cell in counts if (split := split_named(cell))}
    if key == "split":
        is_about_splits = any(map(split_mentioned, counts))
    else:  # A `set` or a `stage` may be anything, and even a `test`.
        is_about_splits = TRAIN in usual.values() and 2 * sum(counts[cell] for cell in usual) > counts.total()
    if not is_about_splits:
        return {}
    if len(counts) <= _MOST_SPELLINGS:
        for cell in counts.keys() - usual.keys():
            with suppress(ValueError):
                usual[cell] = check_split_name(cell).lower()
    return usual


def _spellings(batch: Batch, column: str) -> tuple[np.ndarray, np.ndarray]:
    """Returns the different texts in a column, and the place of each row's among them."""
    cells = batch.columns.get(column, [None] * len(batch))
    if isinstance(cells, list) or cells.type != pa.string():
        cells = pa.array([None if cell is None else cell_text(cell) for cell in cells_of(cells)], pa.string())
    coded = cells.fill_null("").dictionary_encode()
    return np.array(cells_of(coded.dictionary), object), coded.indices.to_numpy()
