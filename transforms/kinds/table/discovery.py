"""Settles the schema of some tables, and makes sources of them."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from shardwright.formats import BadInput, DataError, UsageError, storage
from shardwright.formats.inputs import name_of
from shardwright.formats.tables.files import open_rows
from shardwright.formats.tables.parquet import ParquetFile
from shardwright.formats.tables.rows import Batch, RowFile, cells_of, find_column
from shardwright.transforms.engine.identity import require_unchanged
from shardwright.transforms.inputs.matching import list_first_few
from shardwright.transforms.inputs.split_file import USUAL_SPLITS
from shardwright.transforms.kinds.table.cells import infer
from shardwright.transforms.kinds.table.files import InputFile
from shardwright.transforms.kinds.table.options import RowSettings
from shardwright.transforms.kinds.table.recipe import TableRecipe
from shardwright.transforms.kinds.table.table import MediaRow, Table, bind, files_by_stem, read_bindings, row_sources
from shardwright.transforms.recipe import Inventory, Source

_BYTE_COST_S, _FILE_COST_S = 1e-7, 0.01
_DIVISIBLE_BYTES = 256 << 10
_MARKS = {"point": ".", "comma": ",", None: None}
_TOTAL = re.compile(r"(grand )?(total|sum)s?:?", re.IGNORECASE)
_SHARD_NUMBER = re.compile(r"[-_][0-9].*")


def open_tables(
    files: Sequence[InputFile], settings: RowSettings, limit: int | None, beside_images: bool
) -> tuple[TableRecipe, Inventory[Table | MediaRow]]:
    """`limit` counts rows."""
    declared = read_bindings(storage.absolute(settings.schema)) if settings.schema else ()
    needed = [*(column for binding in declared for column in binding.columns), *filter(None, [settings.key])]
    tables = [_open(file, needed, settings) for file in files]
    if limit:
        tables = list(_first_rows(tables, limit))
    bindings, notices = declared, list[str]()
    if not declared:
        inferred, notices = _inferred(tables)
        bindings = bind(inferred)
        if beside_images:
            notices.append("INPUT has tables, so its images were not read. --schema embeds those that a column names.")
    bound = [(file, replace(table, bindings=bindings)) for file, table in zip(files, tables, strict=False)]
    sources = _Sources([(file, table) for file, table in bound if table.last != 0], settings.key)
    return TableRecipe(bindings, settings.key), Inventory(sources, "tables with rows", notices=notices)


@dataclass(frozen=True)
class _Sources:
    """A table is one source, unless its rows name files. Those are costly, so each row is then a source of its own."""

    tables: Sequence[tuple[InputFile, Table]]
    key: str | None

    def __iter__(self) -> Iterator[Source[Any]]:
        listed = cache(files_by_stem)
        for file, table in self.tables:
            stamp, split = {file.path: file.stamp}, _split(file.name)
            if _names_files(table):
                yield from row_sources(file.name, table, self.key, split, listed)
                require_unchanged([stamp])
            else:  # Parquet can hold any number of rows in a few bytes.
                divisible = file.size > _DIVISIBLE_BYTES or isinstance(table.file, ParquetFile)
                cost_s = _FILE_COST_S + file.size * _BYTE_COST_S
                yield Source(file.name, table, stamp, cost_s, divisible, split, has_rows=True)


def _names_files(table: Table) -> bool:
    """A table that cannot be read to its end stays one source, and so is rejected whole."""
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
        rows = open_rows(path, needed, settings.encoding, _MARKS[settings.decimal])
    except BadInput as error:
        return Table(path, (error.reason, error.detail))
    for name in needed:
        if (rows.lists_columns or name == settings.key) and find_column(rows.columns, name) is None:
            way = (
                "Correct --key" if name == settings.key else "Name one with column: in --schema, or --exclude the file"
            )
            raise UsageError(f"{file.name} has no column {name!r}. Its columns are: {', '.join(rows.columns)}. {way}.")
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


def _inferred(tables: Sequence[Table]) -> tuple[dict[str, Any], list[str]]:
    faults, totals = [], []

    def batches() -> Iterator[tuple[RowFile, Batch]]:
        for table in tables:
            last = None
            try:
                for batch in table.batches():
                    last = batch if len(batch) else last
                    yield table.rows, batch
            except BadInput as error:  # The build meets it again, and lists it.
                faults.append(error.detail)
            if last and not table.rows.typed and _ends_in_total(last):
                totals.append(f"{name_of(table.path)}, line {last.numbers[-1]}")

    declared, notices = infer(batches())
    if not declared:
        raise DataError(faults[0] if faults else "No table has a row.")
    if totals:
        notices.append(
            f"A last row looks like a total, but becomes a record unless you delete it: {list_first_few(totals)}"
        )
    return declared, notices


def _ends_in_total(batch: Batch) -> bool:
    cells = (column[-1].as_py() for column in batch.columns.values())
    return bool(_TOTAL.fullmatch(next(filter(None, cells), "")))


def _split(name: str) -> str | None:
    """By a folder such as `val/`, or a name such as `val.csv` or `val-00000-of-00004.parquet`."""
    folder, file = posixpath.split(name.lower())
    words = [*folder.split("/"), _SHARD_NUMBER.sub("", file.partition(".")[0])]
    return next((USUAL_SPLITS[word] for word in words if word in USUAL_SPLITS), None)
