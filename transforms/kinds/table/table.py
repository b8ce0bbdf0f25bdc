"""A table that has been opened, with the fields that its columns fill."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from shardwright.formats import storage
from shardwright.formats.errors import BadInput
from shardwright.formats.tables.rows import Batch, RowFile, Span, cells_of, find_column
from shardwright.schemas import fields
from shardwright.transforms.kinds.table.bindings import Binding
from shardwright.transforms.kinds.table.cells import as_text, json_list
from shardwright.transforms.kinds.table.paths import locate


@dataclass(frozen=True, slots=True)
class Table:
    """Says how a table is read.

    Attributes:
        file: How it is read, or the reason and detail of why it cannot be.
        last: The number of the last row to take.
    """

    path: str
    file: RowFile | tuple[str, str]
    bindings: tuple[Binding, ...] = ()
    last: int | None = None

    @property
    def rows(self) -> RowFile:
        if isinstance(self.file, tuple):
            raise BadInput(*self.file)
        return self.file

    def batches(self, span: Span | None = None) -> Iterator[Batch]:
        for batch in self.rows.batches(span):
            yield batch if self.last is None else batch.up_to(self.last)
            if self.last is not None and len(batch) and batch.numbers[-1] >= self.last:
                return

    def column(self, batch: Batch, name: str) -> Any:
        return batch.column(find_column(self.rows.columns, name) or name)

    def cells(self, batch: Batch, binding: Binding) -> Any:
        columns = [self.column(batch, name) for name in binding.columns]
        return columns[0] if len(columns) == 1 else list(map(list, zip(*map(cells_of, columns), strict=True)))

    def names(self, batch: Batch, key: str) -> pa.Array:
        """Returns the cells of the column that names the rows, as text."""
        cells = self.column(batch, key)
        if isinstance(cells, list) or cells.type != pa.string():
            return pa.array(["" if cell is None else as_text(cell) for cell in cells_of(cells)], pa.string())
        return cells.fill_null("")

    def paths(self, binding: Binding, cell: Any) -> list[str] | str | None:
        """The file or the list of files that a cell names, if it does."""
        folder = binding.folder or ""
        if not (storage.is_remote(folder) or folder.startswith("/")):
            folder = locate(posixpath.dirname(self.path), folder)
        if isinstance(cell, str) and isinstance(binding.field, fields.Sequence):
            cell = json_list(cell) or cell
        if isinstance(cell, list):
            return [locate(folder, as_text(each)) for each in cell]
        return None if cell in (None, "") or isinstance(cell, bytes) else locate(folder, as_text(cell))
