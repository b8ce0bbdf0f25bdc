"""Finds the tables and images under INPUT, and settles the tables' schema."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from shardwright.formats import storage
from shardwright.formats.errors import BadInput, DataError, UsageError
from shardwright.formats.inputs import name_of
from shardwright.formats.media import is_image
from shardwright.formats.names import as_text
from shardwright.formats.tables.files import EXTENSIONS, open_rows
from shardwright.formats.tables.parquet import ParquetFile
from shardwright.formats.tables.rows import Batch, RowFile, cells_of, find_column
from shardwright.transforms.inputs.listing import list_input
from shardwright.transforms.inputs.matching import some
from shardwright.transforms.inputs.selection import select
from shardwright.transforms.inputs.split_file import USUAL_SPLITS
from shardwright.transforms.kinds.table.bindings import Binding, bind, read_bindings
from shardwright.transforms.kinds.table.inference import infer
from shardwright.transforms.kinds.table.paths import Neighbours
from shardwright.transforms.kinds.table.recipe import Table, TableRecipe
from shardwright.transforms.kinds.table.settings import RowSettings
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Source

_BYTE_COST_S, _FILE_COST_S = 1e-7, 0.01
_DIVISIBLE_BYTES = 256 << 10
_MARKS = {"point": ".", "comma": ",", None: None}
_TOTAL = re.compile(r"(grand )?(total|sum)s?:?", re.IGNORECASE)
_SHARD_NUMBER = re.compile(r"[-_][0-9].*")


File = Source[tuple[str, int]]
"""With its path and size."""


@dataclass(frozen=True)
class Inputs:
    """The tables that the options select, in natural order, and all images."""

    tables: Sequence[File]
    images: Sequence[File]


def find_inputs(root: str, skip: Callable[[str], bool], options: WriteOptions) -> Inputs:
    top, folders = list_input(root, skip)
    named = ((posixpath.join(folder.name, file.name), file) for folder in folders for file in folder.files)
    files = [Source(as_text(name), (storage.join(top, name), file.size), file.stamp, 0) for name, file in named]
    images = [file for file in files if is_image(file.name)]
    named_alone = top != root and not images  # Such a file may have any extension.
    tables = [file for file in files if named_alone or file.name.lower().endswith(EXTENSIONS)]
    if images and not tables:
        return Inputs([], images)
    found = Inventory([*tables, *images], f"tables ({' '.join(EXTENSIONS)}) and class folders of images")
    taken = select(found, options.model_copy(update={"limit": None})).sources  # The limit counts rows.
    return Inputs([file for file in taken if not is_image(file.name)], images)


def open_tables(found: Inputs, settings: RowSettings, limit: int | None) -> tuple[TableRecipe, Inventory[Table]]:
    """`limit` counts rows."""
    files = found.tables
    declared = read_bindings(storage.absolute(settings.schema)) if settings.schema else ()
    needed = [*(column for binding in declared for column in binding.columns), *filter(None, [settings.key])]
    tables = [_open(file, needed, settings) for file in files]
    if limit:
        tables = list(_first_rows(tables, limit))
    bindings, notices = (declared, []) if declared else _inferred(tables)
    if found.images and not declared:
        notices.append("INPUT has tables, so its images were not read. --schema embeds those that a column names.")
    neighbours = Neighbours()
    sources = [
        _source(file, replace(table, bindings=bindings), neighbours)
        for file, table in zip(files, tables, strict=False)
        if table.last != 0
    ]
    return TableRecipe(bindings, settings.key), Inventory(sources, "tables with rows", notices=notices)


def _open(file: File, needed: Sequence[str], settings: RowSettings) -> Table:
    path = file.spec[0]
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


def _inferred(tables: Sequence[Table]) -> tuple[tuple[Binding, ...], list[str]]:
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
        notices.append(f"A last row looks like a total, but becomes a record unless you delete it: {some(totals)}")
    return bind(declared), notices


def _ends_in_total(batch: Batch) -> bool:
    cells = (column[-1].as_py() for column in batch.columns.values())
    return bool(_TOTAL.fullmatch(next(filter(None, cells), "")))


def _source(file: File, table: Table, neighbours: Neighbours) -> Source[Table]:
    size, stamp, named = file.spec[1], file.stamp, 0

    def paths() -> Iterator[str]:
        nonlocal named
        for batch in table.batches():
            for binding in loaded:
                for cell in cells_of(table.cells(batch, binding)):
                    named += 1
                    with suppress(BadInput):
                        found = table.paths(binding, cell)
                        yield from [found] if isinstance(found, str) else found or ()

    if loaded := [binding for binding in table.bindings if binding.folder is not None]:
        with suppress(BadInput):
            stamp = f"{stamp}+{neighbours.stamp(paths())}"
    # Parquet can hold any number of rows in a few bytes.
    divisible = size > _DIVISIBLE_BYTES or bool(named) or isinstance(table.file, ParquetFile)
    cost_s = size * _BYTE_COST_S + (1 + named) * _FILE_COST_S
    return Source(file.name, table, stamp, cost_s, divisible, _split(file.name))


def _split(name: str) -> str | None:
    """By a folder such as `val/`, or a name such as `val.csv` or `val-00000-of-00004.parquet`."""
    folder, file = posixpath.split(name.lower())
    words = [*folder.split("/"), _SHARD_NUMBER.sub("", file.partition(".")[0])]
    return next((USUAL_SPLITS[word] for word in words if word in USUAL_SPLITS), None)
