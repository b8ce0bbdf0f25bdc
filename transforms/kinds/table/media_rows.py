"""Makes a source of each row of a table that names files, so that a changed row or file costs only itself."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from shardwright.formats.errors import BadInput
from shardwright.formats.storage import File
from shardwright.formats.tables.rows import Batch, cells_of
from shardwright.transforms.hashing import hash_column
from shardwright.transforms.kinds.table.table import Neighbours, Table
from shardwright.transforms.recipe import Source, TableRow

_ROW_COST_S, _BYTE_COST_S = 0.002, 5e-8


@dataclass(frozen=True, slots=True)
class MediaRow:
    """Holds all that shapes a row's record, and nothing about where the row stands.

    Attributes:
        cells: One for each field. `paths` has the files that each names, and `fits` how its images are resized.
        fault: The reason and detail of its reject, where that is known without opening a file.
    """

    cells: tuple[Any, ...] = ()
    paths: tuple[list[str] | str | None, ...] = ()
    fits: tuple[str, ...] = ()
    typed: bool = False
    decimal_mark: str | None = None
    fault: tuple[str, str] | None = None


def row_sources(
    file: str, table: Table, key: str | None, split: str | None, neighbours: Neighbours
) -> Iterator[Source[MediaRow]]:
    def placed(source: Source[MediaRow], number: int, row_hash: int | None) -> Source[MediaRow]:
        row = TableRow(f"{file}:{number}", f"{file}, {table.rows.unit} {number}", row_hash)
        return replace(source, name=source.name or row.key, split=split, row=row)

    for batch in table.batches():
        for number, fault in batch.faults:
            yield placed(_rejected("", "malformed", f"{fault}."), number, None)
        hashes = [None] * len(batch) if key else hash_column(batch.contents()).tolist()
        sources = _sources(table, batch, key, neighbours)
        yield from map(placed, sources, batch.numbers.tolist(), hashes)


def _sources(table: Table, batch: Batch, key: str | None, neighbours: Neighbours) -> Iterator[Source[MediaRow]]:
    """A source is left without a name where no column gives it one."""
    names = table.names(batch, key).to_pylist() if key else [""] * len(batch)
    columns = [cells_of(table.cells(batch, binding)) for binding in table.bindings]
    for name, cells in zip(names, zip(*columns, strict=True), strict=True):
        if key and not name:
            yield _rejected(name, "invalid", f"the key {key!r} is empty.")
        else:
            yield _source(name, table, cells, neighbours)


def _source(name: str, table: Table, cells: tuple[Any, ...], neighbours: Neighbours) -> Source[MediaRow]:
    all_paths, files = [], dict[str, File]()
    for binding, cell in zip(table.bindings, cells, strict=True):
        try:
            all_paths.append(paths := None if binding.folder is None else table.paths(binding, cell))
            files |= {path: neighbours.find(path) for path in ([paths] if isinstance(paths, str) else paths or ())}
        except BadInput as error:
            return _rejected(name, error.reason, f"{binding.name}: {error.detail}")
    fits = tuple(binding.fit for binding in table.bindings)
    row = MediaRow(cells, tuple(all_paths), fits, table.rows.typed, table.rows.decimal_mark)
    cost_s = _ROW_COST_S + sum(file.size for file in files.values()) * _BYTE_COST_S
    return Source(name, row, {path: file.stamp for path, file in files.items()}, cost_s)


def _rejected(name: str, reason: str, detail: str) -> Source[MediaRow]:
    return Source(name, MediaRow(fault=(reason, detail)), {}, 0)
