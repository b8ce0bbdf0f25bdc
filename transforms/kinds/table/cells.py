"""Reads a table's cells: what one means to a given field."""

import json
import re
from contextlib import suppress
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardwright.formats.tables import heading_key
from shardwright.formats.tables.numbers import NO_NUMBER, parse_amount, whole_number
from shardwright.formats.tables.rows import RowFile
from shardwright.schemas import Bytes, Float, Int, Raw, Sequence, Text
from shardwright.schemas.fields import Field, per_step

BOOLEANS = {"true": True, "false": False}
INFINITE = frozenset({"inf", "-inf", "+inf", "infinity", "-infinity"})
WHOLE = r"^-?[0-9]{1,18}$"
_LABELS = frozenset({"label", "labelid", "class", "classid", "classname", "target"})
_BETWEEN_NUMBERS = re.compile(r"\s*[;,]\s+|\s*;\s*|\s+")


def is_label(name: str) -> bool:
    return heading_key(name) in _LABELS


def as_floats(plain: pa.Array, mark: str | None) -> pa.Array:
    """Reads cells that match `decimal_pattern`."""
    return (pc.replace_substring(plain, ",", ".") if mark == "," else plain).cast(pa.float64())


def decimal_pattern(mark: str | None) -> str:
    """Matches numbers that can be read in only one way."""
    fraction = {None: "", ",": "(,[0-9]+)?"}.get(mark, r"(\.[0-9]+)?")
    return rf"^-?[0-9]{{1,18}}{fraction}([eE][-+]?[0-9]{{1,2}})?$"


def typed_column(field: Field | Sequence, cells: pa.Array, file: RowFile) -> pa.Array:
    """The plainly written cells as values, and null for those that are left to `value_of`."""
    if cells.type not in (pa.string(), pa.large_string()):
        return cells
    if isinstance(field, Int):
        return pc.if_else(pc.match_substring_regex(cells, WHOLE), cells, None).cast(pa.int64())
    if isinstance(field, Float) or (isinstance(field, Raw) and field.dtype == "float64"):
        plain = pc.if_else(pc.match_substring_regex(cells, decimal_pattern(file.decimal_mark)), cells, None)
        return as_floats(plain, file.decimal_mark)
    return pa.nulls(len(cells)) if field.shape and not file.typed else cells


def value_of(field: Field | Sequence, cell: Any, mark: str | None, typed: bool) -> Any:
    """Returns what a cell means to a field. The text of a `ValueError` is shown after the word "which"."""
    item = per_step(field)
    shape = (field.length,) if isinstance(field, Sequence) else field.shape
    is_number = isinstance(item, Int | Float | Raw)
    if isinstance(cell, str) and is_number:
        cell = cell.strip()
        if cell.lower() in NO_NUMBER and not (cell.lower() == "nan" and not getattr(item, "finite", True)):
            cell = None
    if cell is None or (shape and cell == "" and not typed):
        if shape[:1] != (None,):
            raise ValueError("has no value. Fill it in, or declare shape: [null] to store an empty list")
        return []
    if not shape:
        return _single(item, cell, mark)
    if isinstance(cell, str) and (is_number or not typed):
        if (listed := json_list(cell)) is not None:
            cell, mark = listed, "."
        elif is_number and (cell.startswith("[") or shape[0] not in (None, 1) or isinstance(field, Sequence)):
            cell = _BETWEEN_NUMBERS.split(cell.strip("[]() "))
            cell = cell[0].split(",") if len(cell) == 1 and shape[0] and mark != "," else cell
    return _nested(item, cell if isinstance(cell, list) else [cell], mark)


def json_list(text: str) -> list[Any] | None:
    if text.startswith("["):
        with suppress(ValueError, RecursionError):
            return list(json.loads(text))
    return None


def cell_text(cell: Any) -> str:
    return cell if isinstance(cell, str) else json.dumps(cell, ensure_ascii=False, default=str)


def _nested(field: Field, cells: list[Any], mark: str | None) -> list[Any]:
    return [_nested(field, cell, mark) if isinstance(cell, list) else _single(field, cell, mark) for cell in cells]


def _single(field: Field, cell: Any, mark: str | None) -> Any:
    if cell is None:
        raise ValueError("lacks a value")
    if isinstance(field, Text):
        return cell if isinstance(cell, bytes) else cell_text(cell)
    if isinstance(field, Bytes):
        return cell.encode() if isinstance(cell, str) else cell
    is_whole = not str(field.dtype).startswith("float")
    if isinstance(cell, str):
        word = cell.lower()
        if word in BOOLEANS:
            return BOOLEANS[word]
        if is_whole and (whole := whole_number(cell)) is not None:
            return whole
        try:
            cell = float(word) if word in INFINITE or word == "nan" else parse_amount(cell, mark)
        except ValueError as error:
            advice = ", or give --decimal" if "could mean" in str(error) else ""
            raise ValueError(f"{error}{advice}") from None
    if isinstance(cell, float) and is_whole and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return cell
