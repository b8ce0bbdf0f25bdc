"""Reads a table's cells: what one means to a given field, and which field the cells of a column call for."""

import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import yaml

from shardwright.formats.tables.numbers import parse_number, whole_number
from shardwright.formats.tables.rows import Batch, Column, RowFile, cells_of, find_column
from shardwright.schemas import Bytes, Float, Int, Raw, Sequence, Text
from shardwright.schemas.fields import Field, per_step

NO_NUMBER = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "none"})
BOOLEANS = {"true": True, "false": False}
INFINITE = frozenset({"inf", "-inf", "+inf", "infinity", "-infinity"})
WHOLE = r"^-?[0-9]{1,18}$"
_BETWEEN_NUMBERS = re.compile(r"\s*[;,]\s+|\s*;\s*|\s+")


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
    if isinstance(field, Float):
        plain = pc.if_else(pc.match_substring_regex(cells, decimal_pattern(file.decimal_mark)), cells, None)
        return (pc.replace_substring(plain, ",", ".") if file.decimal_mark == "," else plain).cast(pa.float64())
    return pa.nulls(len(cells)) if field.shape and not file.typed else cells


def value_of(field: Field | Sequence, cell: Any, mark: str | None, typed: bool) -> Any:
    """Returns what a cell means to a field. The text of a `ValueError` reads on from "which"."""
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
            cell = float(word) if word in INFINITE or word == "nan" else parse_number(cell, mark)
        except ValueError as error:
            raise ValueError(f"{error}{', or give --decimal' * ('could mean' in str(error))}") from None
    if isinstance(cell, float) and is_whole and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return cell


_CODE = r"^[-+]?0[0-9]"
_NO_CODE = "(0|[1-9][0-9]{0,17})"
_THOUSANDS = re.compile(r"[-+]?[0-9]{1,3}([.,'\s])[0-9]{3}(\1[0-9]{3}){0,4}")
_DIGITS = re.compile(r"[-+−]?[0-9]+")
_KINDS = {bool: "bool", int: "int", float: "float", bytes: "bytes"}


@dataclass
class _Seen:
    """What the cells of one column were.

    Attributes:
        lengths: Of lists, by their depth from 0.
        depths: At which single values stood.
        odd: The first text among numbers.
    """

    kinds: set[str] = field(default_factory=set)
    lengths: dict[int, set[int]] = field(default_factory=dict)
    depths: set[int] = field(default_factory=set)
    rows: int = 0
    gaps: bool = False
    nulls: bool = False
    odd: str | None = None

    def add(self, cells: Column, file: RowFile) -> None:
        self.rows += len(cells)
        if isinstance(cells, list):
            for cell in cells:
                self._add_value(cell, 0)
        elif file.typed:
            self._add_array(cells, 0)
        elif "text" not in self.kinds or self.depths != {0}:
            self._add_texts(cells.unique() if len(cells[:200].unique()) < 100 else cells, file.decimal_mark)

    def _add_array(self, values: pa.Array, depth: int) -> None:
        self.nulls |= values.null_count > 0
        if not len(values := values.drop_null()):
            return
        if isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
            self.lengths.setdefault(depth, set()).update(pc.list_value_length(values).unique().to_pylist())
            self._add_array(values.flatten(), depth + 1)
            return
        if pa.types.is_floating(values.type) and pc.is_finite(values).false_count:
            self.kinds.add("infinite")
        self._add_value(pc.max(values).as_py() if values.type == pa.uint64() else cells_of(values[:1])[0], depth)

    def _add_value(self, value: Any, depth: int) -> None:
        if value is None:
            self.nulls = True
        elif isinstance(value, list):
            self.lengths.setdefault(depth, set()).add(len(value))
            for item in value:
                self._add_value(item, depth + 1)
        else:
            kind = _KINDS.get(type(value), "text")
            if kind == "float" and not math.isfinite(value):
                kind = "infinite"
            self.kinds.add("text" if kind == "int" and not -(2**63) <= value < 2**63 else kind)
            self.depths.add(depth)

    def _add_texts(self, cells: pa.Array, mark: str | None) -> None:
        whole, decimal = (each.replace("[0-9]{1,18}", _NO_CODE) for each in (WHOLE, decimal_pattern(mark)))
        if "float" in self.kinds and 0 in self.depths:  # One pass settles most batches after the first.
            cells = cells.filter(pc.invert(pc.match_substring_regex(cells, decimal)))
        elif "int" in self.kinds and 0 in self.depths:
            cells = cells.filter(pc.invert(pc.match_substring_regex(cells, whole)))
        if pc.match_substring_regex(cells, _CODE).true_count:
            self._add_value("", 0)
            return
        for example, pattern in ((0, whole), (0.0, decimal)):
            if (matched := pc.match_substring_regex(cells, pattern)).true_count:
                self._add_value(example, 0)
                cells = cells.filter(pc.invert(matched))
        for text in cells.unique().to_pylist():
            if text.lower() in NO_NUMBER:
                self.gaps = True
            elif (value := _meaning(text, mark)) is not text:
                self._add_value(value, 0)
            else:
                self.odd = text if self.kinds & {"int", "float"} else None
                self._add_value(text, 0)
                return

    def declaration(self, rows: int) -> dict[str, Any]:
        kind = next(
            (kind for kind in ("bytes", "text", "infinite", "float", "int", "bool") if kind in self.kinds), "text"
        )
        sizes = [min(each) or None if len(each) == 1 else None for _, each in sorted(self.lengths.items())]
        if self.depths - {len(sizes)} or None in sizes[2:]:
            kind, sizes = "text", []
        if self.nulls or self.rows < rows or (self.gaps and (sizes or kind != "text")):
            sizes[:1] = [None]
        known: dict[str, dict[str, Any]] = {
            "infinite": {"type": "float", "finite": False},
            "bool": {"type": "int", "dtype": "bool"},
        }
        declared = known.get(kind, {"type": kind})
        if None in sizes[1:]:
            return {"type": "sequence", "of": declared | {"shape": sizes[1:]}}
        return declared | {"shape": sizes} if sizes else declared


def _meaning(text: str, mark: str | None) -> Any:
    """A value of the type that the text stands for, or the text itself."""
    word = text.lower()
    if word in BOOLEANS or word in INFINITE:
        return BOOLEANS.get(word, math.inf)
    if (listed := json_list(text)) is not None:
        return listed
    if _DIGITS.fullmatch(text):
        return int(text.replace("−", "-")) if len(text) < 21 else text
    try:
        number = parse_number(text, mark or ".")
    except ValueError:
        return text
    grouped = _THOUSANDS.fullmatch(text)
    return int(number) if grouped and mark and grouped[1] != mark else number


def _as_yaml(value: Any) -> str:
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf).strip()


def infer(batches: Iterable[tuple[RowFile, Batch]]) -> tuple[dict[str, Any], list[str]]:
    """Returns a declaration, and notices that show it. Every row is seen, so none is rejected for differing."""
    columns: dict[str, _Seen] = {}
    rows = 0
    for file, batch in batches:
        rows += len(batch)
        for name, cells in batch.columns.items():
            others = [other for other in columns if other not in batch.columns] if file.lists_columns else []
            known = name if name in columns else find_column(others, name) or name
            columns.setdefault(known, _Seen()).add(cells, file)
    declared = {name: seen.declaration(rows) for name, seen in columns.items()}
    shown = "".join(f"\n           {_as_yaml({name: each})[1:-1]}" for name, each in declared.items())
    notices = [f"The types were inferred. To change or keep them, save these lines and pass them as --schema:{shown}"]
    for name, seen in columns.items():
        if seen.odd is not None:
            notices.append(f"{name!r} has numbers, but is text because of cells such as {seen.odd[:40]!r}.")
    return declared, notices
