"""Turns the rows of a table into records, a column at a time."""

import reprlib
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, takewhile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import rejecting_unavailable
from shardwright.formats.tables.rows import Batch, Column, RowFile, Span
from shardwright.schemas import Jpeg, Png, Schema, SchemaError, Sound, fields
from shardwright.schemas.encoding.columns import BINARY, entries_of, entry_of, records_of
from shardwright.schemas.encoding.content import ORIGIN
from shardwright.schemas.errors import Mismatch
from shardwright.transforms.kinds.table.cells import typed_column, value_of
from shardwright.transforms.kinds.table.table import Binding, MediaRow, Table
from shardwright.transforms.recipe import Recipe, Record, Reject, Rows, Source

_SPAN_ROWS, _SPAN_IMAGES = 50_000, 256
_ROWS_AT_ONCE, _IMAGES_AT_ONCE = 10_000, 4
_FEW_ROWS = 1000
_MANY_SPANS, _MOST_JOINED = 32, 4
_CELL_FAULTS = (BadInput, Mismatch, SchemaError, ValueError, RecursionError)

_Faults = dict[int, tuple[str, str]]
"""The reason and detail of a row's first fault, by its place in the batch."""


class TableRecipe(Recipe[Table | MediaRow, Sequence[Span]]):
    kind = "table"
    libraries = ("pyarrow", "av", "opencv-python-headless", "pillow", "pillow-heif")
    preloads = ("pyarrow.compute", "shardwright.formats.columns")

    def __init__(self, bindings: Sequence[Binding], key: str | None) -> None:
        self._bindings = bindings
        self._schema = Schema({binding.name: binding.field for binding in bindings})
        self._key = key
        holds_images = any(binding.folder is not None for binding in bindings)
        self._span_rows = _SPAN_IMAGES if holds_images else _SPAN_ROWS
        self._at_once = _IMAGES_AT_ONCE if holds_images else _ROWS_AT_ONCE

    @property
    def schema(self) -> Schema:
        return self._schema

    @property
    def options(self) -> Mapping[str, Any]:
        return {"key": self._key} if self._key else {}

    def divide(self, source: Source[Table | MediaRow]) -> Sequence[Sequence[Span]]:
        """A very long table gets longer spans, since each shard takes a request for each span's part."""
        if not isinstance(table := source.spec, Table):
            return ()
        last = table.last
        spans = list(takewhile(lambda span: last is None or span.first <= last, table.rows.spans(self._span_rows)))
        joined = min(_MOST_JOINED, 1 + len(spans) // _MANY_SPANS)
        return [spans[start : start + joined] for start in range(0, len(spans), joined)]

    def records(
        self, source: Source[Table | MediaRow], span: Sequence[Span] | None
    ) -> Iterator[Record | Rows | Reject]:
        if isinstance(table := source.spec, MediaRow):
            yield Record(source.name, self._values(table))
            return
        for batch in chain.from_iterable(map(table.batches, span)) if span else table.batches():
            for number, fault in batch.faults:
                yield _reject(source.name, table, number, None, "malformed", f"{fault}.")
            for start in range(0, len(batch), self._at_once):
                yield from self._rows(source.name, table, batch.part(start, start + self._at_once))

    def _values(self, row: MediaRow) -> dict[str, Any]:
        if row.fault:
            raise BadInput(*row.fault)
        values = {}
        for binding, cell, paths in zip(self._bindings, row.cells, row.paths, strict=True):
            try:
                values[binding.name] = _value(binding, cell, row, paths)
            except _CELL_FAULTS as error:
                raise BadInput(*_explain(error, binding.name, cell)) from error.__cause__ or error.__context__
        return values

    def _rows(self, file: str, table: Table, batch: Batch) -> Iterator[Rows | Reject]:
        faults: _Faults = {}
        keys = names = pc.binary_join_element_wise(file, pa.array(batch.numbers).cast(pa.string()), ":")
        if self._key:
            names = table.names(batch, self._key)
            empty = np.flatnonzero(pc.binary_length(names).to_numpy() == 0).tolist()
            faults = dict.fromkeys(empty, ("invalid", f"the key {self._key!r} is empty."))
        entries = _entries(table, batch, faults)
        others = {name: field for name, field in self._schema.fields.items() if name != ORIGIN}
        anonymous = records_of(Schema(others), entries) if others and ORIGIN in entries else None
        columns = [keys, records_of(self._schema, entries), names, None if self._key else batch.contents(), anonymous]
        for row, fault in sorted(faults.items()):
            yield _reject(file, table, batch.numbers[row], names[row].as_py(), *fault)
        if faults:
            valid_rows = np.delete(np.arange(len(batch)), list(faults))
            columns = [column and column.take(valid_rows) for column in columns]
        if len(faults) < len(batch):
            yield Rows(*columns)


def _reject(file: str, table: Table, number: int, name: str | None, reason: str, fault: str) -> Reject:
    return Reject(name or f"{file}:{number}", reason, f"{file}, {table.rows.unit} {number}: {fault}")


def _entries(table: Table, batch: Batch, faults: _Faults) -> dict[str, pa.Array]:
    """Plainly written cells are encoded together. The rest are taken one by one, and may add to `faults`."""
    cells = {binding.name: table.cells(batch, binding) for binding in table.bindings}
    alike = defaultdict(list)
    for binding in table.bindings:
        if binding.folder is None and not isinstance(column := cells[binding.name], list):
            # A wide table has few rows in a batch, so calls for each column would cost more than its cells.
            alike[binding.field, column.type, "" if len(batch) < _FEW_ROWS else binding.name].append(binding.name)
    plain, unmade = dict[str, pa.Array](), pa.nulls(len(batch), BINARY)
    for (field, _, own_name), names in alike.items():
        stacked = cells[own_name] if own_name else pa.concat_arrays([cells[name] for name in names])
        entries = entries_of(own_name or names, field, typed_column(field, stacked, table.rows))
        plain |= {name: entries.slice(place * len(batch), len(batch)) for place, name in enumerate(names)}
    return {
        each.name: _complete(table, each, cells[each.name], plain.get(each.name, unmade), faults)
        for each in table.bindings
    }


def _complete(table: Table, binding: Binding, cells: Column, entries: pa.Array, faults: _Faults) -> pa.Array:
    name, field = binding.name, binding.field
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
                entry = entry_of(name, field, _value(binding, cell, table.rows))
                if repeatable:
                    known[cell] = entry
        except _CELL_FAULTS as error:
            faults[row] = _explain(error, name, cell)
        made.append(entry)
    return pc.replace_with_mask(entries, left, pa.array(made, BINARY))


def _explain(error: Exception, name: str, cell: Any) -> tuple[str, str]:
    """Returns the reason and the detail of a reject for one of `_CELL_FAULTS`."""
    if isinstance(error, BadInput):
        return error.reason, f"{name}: {error.detail}"
    if isinstance(error, Mismatch | SchemaError):
        return "invalid", f"{error.in_field(name) if isinstance(error, Mismatch) else error}."
    return "invalid", f"{name} is {'empty' if cell is None else reprlib.repr(cell)}, which {error}."


def _value(binding: Binding, cell: Any, notation: RowFile | MediaRow, paths: list[str] | str | None = None) -> Any:
    field = binding.field
    if binding.folder is None:
        return value_of(field, cell, notation.decimal_mark, notation.typed)
    from shardwright.transforms.kinds.table import media

    if isinstance(cell, bytes) and isinstance(field, Jpeg | Png):
        return media.load_image("the image", cell, field, binding.fit)
    if isinstance(cell, bytes) and isinstance(field, Sound):
        return media.load_sound(cell, field)
    with rejecting_unavailable("its file"):
        if isinstance(paths, str):
            return media.load(paths, field, binding.fit)
        if isinstance(paths, list) and isinstance(field, fields.Sequence):
            return [media.load(path, field.of, binding.fit) for path in paths]
    raise ValueError("names no single file")
