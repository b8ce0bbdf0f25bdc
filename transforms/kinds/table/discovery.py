"""Settles the schema of some tables, and makes sources of them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from shardwright.formats import BadInput, DataError, UsageError, storage
from shardwright.formats.tables import heading_key
from shardwright.formats.tables.files import DelimitedFile, open_rows
from shardwright.formats.tables.parquet import ParquetFile
from shardwright.formats.tables.rows import Batch, RowFile, cells_of, find_column
from shardwright.formats.wording import list_first_few
from shardwright.transforms.engine.identity import require_unchanged
from shardwright.transforms.inputs.split_names import TRAIN, split_folders, split_named, split_of, splits_among
from shardwright.transforms.kinds.table import split_column
from shardwright.transforms.kinds.table.files import InputFile
from shardwright.transforms.kinds.table.inference import infer
from shardwright.transforms.kinds.table.options import RowSettings
from shardwright.transforms.kinds.table.recipe import TableRecipe
from shardwright.transforms.kinds.table.sound_columns import sound_columns, with_sound
from shardwright.transforms.kinds.table.table import MediaRow, Table, bind, files_by_stem, read_bindings, row_sources
from shardwright.transforms.recipe import Inventory, Source

_BYTE_COST_S, _FILE_COST_S = 1e-7, 0.01
_DIVISIBLE_BYTES = 256 << 10
_COLUMNS_SHOWN = 40
_AFTER_SHARD_NUMBER = re.compile(r"[-_][0-9].*|\..*")
_MARKS = {"point": ".", "comma": ",", None: None}


def open_tables(
    files: Sequence[InputFile], settings: RowSettings, limit: int | None, beside_images: bool, rate: int | None = None
) -> tuple[TableRecipe, Inventory[Table | MediaRow]]:
    """Opens the tables, and returns their recipe and sources.

    `limit` counts rows. With a `rate`, the sound files that they name are read without a schema.
    """
    declared = read_bindings(storage.absolute(settings.schema)) if settings.schema else ()
    needed = [*(column for binding in declared for column in binding.columns), *filter(None, [settings.key])]
    tables = [_open(file, needed, settings) for file in files]
    splits = _splits_by_name([file.name for file in files])
    if limit:
        tables = list(_first_rows(tables, limit))
    bindings, notices = declared, list[str]()
    if not declared:
        _refuse_strangers(files, tables, splits)
        inferred, notices = _inferred(tables, rate)
        bindings = bind(inferred)
        if not rate and (named := next(sound_columns(inferred, tables), None)):
            notices.append(f"The sound files in the column {named[0]!r} were not read. --audio RATE embeds them.")
        if beside_images:
            notices.append("INPUT has tables, so its images were not read. --schema embeds those that a column names.")
    opened = [(file, table) for file, table in zip(files, tables, strict=False) if table.last != 0]
    left_out = [
        f"{file.name}:{line}"
        for file, table in opened
        if isinstance(table.file, DelimitedFile)
        for line in table.file.left_out
    ]
    if left_out:
        notices.append(f"Rows of units or totals were left out ({len(left_out):,}): {list_first_few(left_out)}")
    by_split = [
        (file, *divided)
        for file, table in opened
        for divided in _by_split(replace(table, bindings=bindings), splits[file.name])
    ]
    sources = _Sources(by_split, settings.key)
    return TableRecipe(bindings, settings.key), Inventory(sources, "tables with rows", notices=notices)


@dataclass(frozen=True)
class _Sources:
    """A table is a source in each of its splits, unless its rows name files. Those are costly, so each is a source."""

    tables: Sequence[tuple[InputFile, Table, str | None]]
    key: str | None

    def __iter__(self) -> Iterator[Source[Any]]:
        listed = cache(files_by_stem)
        for file, table, split in self.tables:
            stamp = {file.path: file.stamp}
            if _names_files(table):
                yield from row_sources(file.name, table, self.key, split, listed)
                require_unchanged([stamp])
            else:  # Parquet can hold any number of rows in a few bytes.
                divisible = file.size > _DIVISIBLE_BYTES or isinstance(table.file, ParquetFile)
                cost_s = _FILE_COST_S + file.size * _BYTE_COST_S
                yield Source(file.name, table, stamp, cost_s, divisible, split, has_rows=True)


def _names_files(table: Table) -> bool:
    """Returns whether any row names a file to load.

    A table that cannot be read to its end stays one source, and so is rejected whole.
    """
    loaded = [binding for binding in table.bindings if binding.folder is not None]
    names_files = False
    try:
        for batch in table.batches() if loaded else ():
            cells = (cell for binding in loaded for cell in cells_of(table.cells(batch, binding)))
            names_files = names_files or any(not isinstance(cell, bytes | None) for cell in cells)
    except BadInput:
        return False
    return names_files


def _open(file: InputFile, needed: Sequence[str], settings: RowSettings) -> Table:
    path = file.path
    try:
        only = [*needed, *split_column.HEADINGS] if settings.schema else []
        rows = open_rows(path, needed, settings.encoding, _MARKS[settings.decimal], only)
    except BadInput as error:
        return Table(path, (error.reason, error.detail))
    for name in needed:
        if (rows.lists_columns or name == settings.key) and find_column(rows.columns, name) is None:
            way = (
                "Correct --key" if name == settings.key else "Name one with column: in --schema, or --exclude the file"
            )
            columns = ", ".join(rows.columns[:_COLUMNS_SHOWN]) + (", ..." if rows.columns[_COLUMNS_SHOWN:] else "")
            raise UsageError(f"{file.name} has no column {name!r}. Its columns are: {columns}. {way}.")
    return Table(path, rows)


def _first_rows(tables: Sequence[Table], left: int) -> Iterator[Table]:
    for table in tables:
        before = left
        try:
            for batch in table.batches():
                numbers = sorted([*batch.numbers.tolist(), *(number for number, _ in batch.faults)])
                if len(numbers) >= left:
                    yield replace(table, last=numbers[left - 1])
                    return
                left -= len(numbers)
        except BadInput:
            left -= 1
        yield table if left < before else replace(table, last=0)
        if left <= 0:
            return


def _inferred(tables: Sequence[Table], rate: int | None) -> tuple[dict[str, Any], list[str]]:
    faults = []

    def batches() -> Iterator[tuple[int, RowFile, Batch]]:
        for number, table in enumerate(tables):
            try:
                yield from ((number, table.rows, batch) for batch in table.batches())
            except BadInput as error:  # The build meets it again, and lists it.
                faults.append(error.detail)

    declared, notices = infer(batches(), partial(with_sound, tables=tables, rate=rate) if rate else dict)
    if not declared:
        raise DataError(faults[0] if faults else "No table has a row that can be read.")
    return declared, notices


def _splits_by_name(names: Sequence[str]) -> dict[str, str | None]:
    """Goes by a folder such as `val/`, or else by a name such as `val.csv`, or `iris_val.csv` beside its like."""
    folders = split_folders(map(posixpath.dirname, names))
    beside = defaultdict(list)
    for folder, file in map(posixpath.split, names):
        beside[folder].append(file)
    partnered = {folder: splits_among(files) for folder, files in beside.items()}
    splits = {}
    for name in names:
        folder, file = posixpath.split(name)
        # Hugging Face puts a hash after a shard's number.
        alone = split_named(file) or split_named(_AFTER_SHARD_NUMBER.sub("", file))
        splits[name] = split_of(name, folders) or partnered[folder].get(file) or alone
    return splits


def _by_split(table: Table, split: str | None) -> list[tuple[Table, str | None]]:
    """A column may divide a table's rows, unless the table's name has put them all aside for evaluation."""
    with suppress(BadInput):  # The build meets it again, and lists it.
        if split in (None, TRAIN) and (by_split := split_column.find_split_rows(table.rows.columns, table.batches)):
            return [(replace(table, split_rows=rows), rows.split) for rows in by_split]
    return [(table, split)]


def _refuse_strangers(files: Sequence[InputFile], tables: Sequence[Table], splits: dict[str, str | None]) -> None:
    """Raises `DataError` for a table that names no split and has other columns than the training table.

    A file such as `sample_submission.csv` would put rows that are no examples in train.
    """
    columns = {
        file.name: set(map(heading_key, table.file.columns))
        for file, table in zip(files, tables, strict=False)
        if isinstance(table.file, RowFile) and table.file.lists_columns
    }
    train = next((name for name in columns if splits[name] == TRAIN), None)
    for name in columns:
        if train and splits[name] is None and columns[name] != columns[train]:
            raise DataError(
                f"{name} names no split and has other columns than {train}, so its rows do not belong in train. "
                f"Leave it out with --exclude, or move it into a folder such as train/."
            )
