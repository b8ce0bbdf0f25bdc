"""Turns the rows of a table into records, a column at a time."""

import posixpath
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.formats import storage
from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import rejecting_unavailable
from shardwright.formats.tables.rows import Batch, Column, RowFile, Span, cells_of, find_column
from shardwright.schemas import Jpeg, Png, Schema, SchemaError, fields
from shardwright.schemas.encoding.columns import BINARY, entries_of, entry_of, records_of
from shardwright.schemas.errors import Mismatch
from shardwright.transforms.kinds.table.bindings import Binding
from shardwright.transforms.kinds.table.cells import as_text, json_list, typed_column, value_of
from shardwright.transforms.kinds.table.paths import Neighbours, locate
from shardwright.transforms.recipe import Recipe, Reject, Rows, Source

_SPAN_ROWS, _SPAN_FILES, _SPAN_VIDEOS = 50_000, 256, 16
_ROWS_AT_ONCE, _FILES_AT_ONCE = 10_000, 4

_Faults = dict[int, tuple[str, str]]
"""The reason and detail of a row's first fault, by its place in the batch."""


@dataclass(frozen=True, slots=True)
class Table:
    """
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


class TableRecipe(Recipe[Table, Span]):
    kind = "table"
    libraries = ("pyarrow", "av", "opencv-python-headless", "pillow")
    preloads = ("shardwright.transforms.engine.spool_rows",)
    rows_are_sources = True

    def __init__(self, bindings: Sequence[Binding], key: str | None, span_rows: int | None = None) -> None:
        self._schema = Schema({binding.name: binding.field for binding in bindings})
        self._key = key
        loaded = [binding.field for binding in bindings if binding.folder is not None]
        has_videos = any(isinstance(field, fields.Sequence) for field in loaded)
        self._span_rows = span_rows or (_SPAN_VIDEOS if has_videos else _SPAN_FILES if loaded else _SPAN_ROWS)
        self._at_once = _FILES_AT_ONCE if loaded else _ROWS_AT_ONCE

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def options(self) -> Mapping[str, Any]:
        return {"key": self._key} if self._key else {}

    def divide(self, source: Source[Table]) -> Sequence[Span]:
        last = source.spec.last
        return list(takewhile(lambda span: last is None or span.first <= last, source.spec.rows.spans(self._span_rows)))

    def records(self, source: Source[Table], span: Span | None) -> Iterator[Rows | Reject]:
        neighbours = Neighbours()
        for batch in source.spec.batches(span):
            for number, fault in batch.faults:
                yield _reject(source, number, None, "malformed", f"{fault}.")
            for start in range(0, len(batch), self._at_once):
                yield from self._rows(source, batch.part(start, start + self._at_once), neighbours)

    def _rows(self, source: Source[Table], batch: Batch, neighbours: Neighbours) -> Iterator[Rows | Reject]:
        table = source.spec
        faults: _Faults = {}
        keys = names = pc.binary_join_element_wise(source.name, pa.array(batch.numbers).cast(pa.string()), ":")
        if self._key:
            names = _as_texts(table.column(batch, self._key))
            empty = np.flatnonzero(pc.binary_length(names).to_numpy() == 0).tolist()
            faults = dict.fromkeys(empty, ("invalid", f"the key {self._key!r} is empty."))
        entries = {each.name: _entries(table, each, batch, faults, neighbours) for each in table.bindings}
        columns = [keys, records_of(self._schema, entries), names, names if self._key else batch.contents()]
        for row, fault in sorted(faults.items()):
            yield _reject(source, batch.numbers[row], names[row].as_py(), *fault)
        if faults:
            sound = np.delete(np.arange(len(batch)), list(faults))
            columns = [column.take(sound) for column in columns]
        if len(faults) < len(batch):
            yield Rows(*columns)


def _as_texts(cells: Column) -> pa.Array:
    if isinstance(cells, list) or cells.type != pa.string():
        return pa.array(["" if cell is None else as_text(cell) for cell in cells_of(cells)], pa.string())
    return cells.fill_null("")


def _reject(source: Source[Table], number: int, name: str | None, reason: str, fault: str) -> Reject:
    return Reject(
        name or f"{source.name}:{number}", reason, f"{source.name}, {source.spec.rows.unit} {number}: {fault}"
    )


def _entries(table: Table, binding: Binding, batch: Batch, faults: _Faults, neighbours: Neighbours) -> pa.Array:
    """Plainly written cells are encoded together. The rest are taken one by one, and may add to `faults`."""
    name, field, cells = binding.name, binding.field, table.cells(batch, binding)
    if isinstance(cells, list) or binding.folder is not None:
        entries = pa.nulls(len(batch), BINARY)
    else:
        entries = entries_of(name, field, typed_column(field, cells, table.rows))
    if not entries.null_count:
        return entries
    left = entries.is_null()
    rows = np.flatnonzero(left.to_numpy(zero_copy_only=False)).tolist()
    made: list[bytes | None] = []
    known: dict[str | None, bytes] = {}
    for row, cell in zip(rows, cells if isinstance(cells, list) else cells.filter(left).to_pylist(), strict=True):
        repeatable = cell is None or isinstance(cell, str)
        entry = known.get(cell) if repeatable else None
        try:
            if entry is None and row not in faults:
                entry = entry_of(name, field, _value(table, binding, cell, neighbours))
                if repeatable:
                    known[cell] = entry
        except BadInput as error:
            faults[row] = error.reason, f"{name}: {error.detail}"
        except (Mismatch, SchemaError) as error:
            faults[row] = "invalid", f"{error.in_field(name) if isinstance(error, Mismatch) else error}."
        except (ValueError, RecursionError) as error:
            faults[row] = "invalid", f"{name} is {'empty' if cell is None else reprlib.repr(cell)}, which {error}."
        made.append(entry)
    return pc.replace_with_mask(entries, left, pa.array(made, BINARY))


def _value(table: Table, binding: Binding, cell: Any, neighbours: Neighbours) -> Any:
    field = binding.field
    if binding.folder is None:
        return value_of(field, cell, table.rows)
    from shardwright.transforms.kinds.table import media

    def load(path: str, field: fields.Field | fields.Sequence) -> Any:
        with rejecting_unavailable("its file"):
            neighbours.require(path)
            return media.load(path, field, binding.fit)

    if isinstance(cell, bytes) and isinstance(field, Jpeg | Png):
        return media.load_image("the image", cell, field, binding.fit)
    paths = table.paths(binding, cell)
    if isinstance(paths, str):
        return load(paths, field)
    if isinstance(paths, list) and isinstance(field, fields.Sequence):
        return [load(path, field.of) for path in paths]
    raise ValueError("names no single file")
