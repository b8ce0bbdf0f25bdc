"""Works out which field the cells of each column call for. The field keeps every value."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import yaml
from numpy.typing import NDArray

from shardwright.formats import DataError
from shardwright.formats.tables.files import MOST_RARE_KEYS, RARE_KEYS
from shardwright.formats.tables.numbers import NO_NUMBER, SHEET_ERROR, parse_amount, split_amount, whole_number
from shardwright.formats.tables.rows import Batch, Column, RowFile, cells_of, find_column
from shardwright.formats.wording import list_first_few
from shardwright.schemas.numeric import lost_in_32_bits
from shardwright.transforms.kinds.table.cells import BOOLEANS, INFINITE, as_floats, decimal_pattern, is_label, json_list

_CODE = re.compile(r"[-+]?0[0-9]")
_NO_CODE = "(0|[1-9][0-9]{0,14})"  # A float64 holds any whole number of so many digits.
_THOUSANDS = re.compile(r"[-+]?[0-9]{1,3}([.,'\s])[0-9]{3}(\1[0-9]{3}){0,4}")
_DIGITS = re.compile(r"[-+−]?[0-9]+")
_KINDS = {bool: "bool", int: "int", float: "float", bytes: "bytes"}
_EXACT_IN_64_BITS = 2**53
_MOST_STRAYS, _VALUES_PER_STRAY = 100, 99
_FIELDS_SHOWN = 20


@dataclass
class _Seen:
    """What the cells of one column were.

    Attributes:
        lengths: Of lists, by their depth from 0.
        depths: At which single values stood.
        values: How many cells held something other than words.
        strays: How many held words, of which `stray` is the first.
        signs: The currencies that its numbers are in.
        files: The numbers of the files in which it is not empty throughout. They are kept only for labels.
        unchecked: Numbers that `_measure` has yet to look at.
    """

    kinds: set[str] = field(default_factory=set)
    lengths: dict[int, set[int]] = field(default_factory=dict)
    depths: set[int] = field(default_factory=set)
    rows: int = 0
    gaps: bool = False
    nulls: bool = False
    values: int = 0
    strays: int = 0
    stray: str = ""
    signs: set[str] = field(default_factory=set)
    files: set[int] = field(default_factory=set)
    needs_64_bits: bool = False
    has_fractions: bool = False
    has_long_integers: bool = False
    unchecked: list[float] = field(default_factory=list)

    @property
    def is_text(self) -> bool:
        """Whether no further cell can make it anything else."""
        return self.strays > _MOST_STRAYS or ("text" in self.kinds and 0 in self.depths)

    @property
    def has_many_strays(self) -> bool:
        return self.strays > min(_MOST_STRAYS, self.values // _VALUES_PER_STRAY)

    def add_typed(self, cells: Column) -> None:
        if isinstance(cells, list):
            for cell in cells:
                self._add_cell(cell, 1)
            self._measure(np.array(self.unchecked))
        elif cells.type in (pa.string(), pa.large_string()):
            self.nulls |= cells.null_count > 0
            for first in cells_of(cells.drop_null()[:1]):
                self._add_cell(first, len(cells) - cells.null_count)
        else:
            self.values += len(cells) - cells.null_count
            self._add_array(cells, 0)

    def add_unusual(self, texts: pa.Array, mark: str | None) -> None:
        """Takes the cells of a text file that are no plainly written numbers."""
        counted = texts.value_counts()
        for text, count in zip(*(cells_of(each) for each in counted.flatten()), strict=True):
            if self.is_text:
                break
            if text.lower() in NO_NUMBER:
                self.gaps = True
            elif _CODE.match(text):
                self._add_value(text, 0)
            elif not SHEET_ERROR.fullmatch(text):  # Such a row is a reject, whatever the others hold.
                value = _meaning(text, mark)
                self._add_cell(value, count)
                if value is not text:
                    self.signs.update({split_amount(text)[1]} - {"", "%"})
        self._measure(np.array(self.unchecked))

    def _add_cell(self, value: Any, count: int) -> None:
        if isinstance(value, str):
            self.strays, self.stray = self.strays + count, self.stray or value
        else:
            self.values += 0 if value is None else count
            self._add_value(value, 0)

    def _add_array(self, values: pa.Array, depth: int) -> None:
        self.nulls |= values.null_count > 0
        if not len(values := values.drop_null()):
            return
        if isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray):
            self.lengths.setdefault(depth, set()).update(pc.list_value_length(values).unique().to_pylist())
            self._add_array(values.flatten(), depth + 1)
        elif pa.types.is_floating(values.type) or pa.types.is_integer(values.type):
            numbers = values.to_numpy()
            for extreme in numbers.min(), numbers.max():
                self._add_value(extreme.item(), depth)
            self._measure(numbers.astype(np.float64))
        else:
            self._add_value(cells_of(values[:1])[0], depth)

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
            elif kind == "int" and abs(value) >= _EXACT_IN_64_BITS:
                self.has_long_integers = True
                if not -(2**63) <= value < 2**63:
                    kind = "text"
            elif kind in ("int", "float"):
                self.unchecked.append(value)
                self.has_fractions |= abs(value) >= _EXACT_IN_64_BITS  # Such a float stands for no one integer.
            self.kinds.add(kind)
            self.depths.add(depth)

    def _measure(self, numbers: NDArray[np.float64]) -> None:
        self.unchecked.clear()
        if len(numbers):
            self.has_fractions = self.has_fractions or bool((numbers != np.rint(numbers)).any())
            self.needs_64_bits = self.needs_64_bits or bool(lost_in_32_bits(numbers).any())

    def _type(self) -> dict[str, Any]:
        kind = next((k for k in ("bytes", "text", "infinite", "float", "int", "bool") if k in self.kinds), "text")
        if kind == "bool":
            return {"type": "int", "dtype": "bool"}
        if kind not in ("infinite", "float"):
            return {"type": kind}
        finite = {"finite": False} if kind == "infinite" else {}
        if not (self.needs_64_bits or self.has_long_integers):
            return {"type": "float", **finite}
        if kind == "float" and not self.has_fractions:  # pandas writes integers so where one is missing.
            return {"type": "int"}
        if self.has_long_integers:
            return {"type": "text"}
        return {"type": "raw", "dtype": "float64", "shape": [], **finite}

    def declaration(self, rows: int, is_required: bool) -> dict[str, Any]:
        declared = self._type()
        sizes = [min(each) or None if len(each) == 1 else None for _, each in sorted(self.lengths.items())]
        is_mixed = self.depths - {len(sizes)} or None in sizes[2:] or len(self.signs) > 1
        if is_mixed or (self.has_many_strays and (sizes or "bytes" not in self.kinds)):
            declared, sizes = {"type": "text"}, []
        lacks_values = self.nulls or self.rows < rows or (self.gaps and (sizes or declared["type"] != "text"))
        if lacks_values and (sizes or not is_required):
            sizes[:1] = [None]
        if None in sizes[1:]:
            return {"type": "sequence", "of": declared | {"shape": sizes[1:]}}
        return declared | {"shape": sizes} if sizes else declared


def _add_texts(columns: Sequence[tuple[_Seen, pa.Array]], mark: str | None) -> None:
    """Looks at all columns in one go, since a call for each would cost more than the cells of a wide table do."""
    cells = pa.concat_arrays([texts for _, texts in columns])

    def by_column(values: pa.Array) -> NDArray[Any]:
        return np.reshape(values.to_numpy(zero_copy_only=False), (len(columns), -1))

    is_plain = pc.match_substring_regex(cells, decimal_pattern(mark).replace("[0-9]{1,18}", _NO_CODE))
    numbers, plain = by_column(as_floats(pc.if_else(is_plain, cells, "0"), mark)), by_column(is_plain)
    whole = by_column(pc.ascii_is_decimal(pc.ascii_ltrim(cells, "-")))
    has_floats, counts = (plain & ~whole).any(1), plain.sum(1).tolist()
    has_fractions = ((numbers != np.rint(numbers)) | (abs(numbers) >= _EXACT_IN_64_BITS)).any(1)
    in_doubt = np.array([not seen.needs_64_bits for seen, _ in columns])
    in_doubt[in_doubt] = lost_in_32_bits(numbers[in_doubt]).any(1)
    for place, (seen, texts) in enumerate(columns):
        if counts[place]:
            seen.kinds.add("float" if has_floats[place] else "int")
            seen.depths.add(0)
            seen.values += counts[place]
            seen.has_fractions |= bool(has_fractions[place])
            seen.needs_64_bits |= bool(in_doubt[place])
        if counts[place] < len(texts):
            seen.add_unusual(texts.filter(~plain[place]), mark)


def _meaning(text: str, mark: str | None) -> Any:
    """Returns a value of the type that the text stands for, or the text itself."""
    word = text.lower()
    if word in BOOLEANS or word in INFINITE:
        return BOOLEANS.get(word, math.inf)
    if (listed := json_list(text)) is not None:
        return listed
    try:
        number = parse_amount(text, mark or ".")
    except ValueError:
        return text
    digits, sign = split_amount(text)
    if sign == "%":
        return number
    if (_DIGITS.fullmatch(digits) or abs(number) >= _EXACT_IN_64_BITS) and (whole := whole_number(digits)) is not None:
        return whole
    grouped = _THOUSANDS.fullmatch(digits)
    return int(number) if grouped and (mark or sign) and grouped[1] != (mark or ".") else number


def infer(
    batches: Iterable[tuple[int, RowFile, Batch]], complete: Callable[[dict[str, Any]], dict[str, Any]] = dict
) -> tuple[dict[str, Any], list[str]]:
    """Takes every batch with its file and that file's number. Returns a declaration, and notices that show it.

    Args:
        complete: Adds to the declaration what the cells' types do not tell.
    """
    columns: dict[str, _Seen] = {}
    files, rows, widest = set(), 0, 0
    for number, file, batch in batches:
        if not len(batch):
            continue
        files.add(number)
        rows, widest = rows + len(batch), max(widest, len(batch.columns))
        others = [other for other in columns if other not in batch.columns] if file.lists_columns else []
        texts = []
        for name, cells in batch.columns.items():
            known = name if name in columns else find_column(others, name) or name
            seen = columns.get(known) or columns.setdefault(known, _Seen())
            seen.rows += len(batch)
            if is_label(known) and number not in seen.files and any(cell not in ("", None) for cell in cells_of(cells)):
                seen.files.add(number)
            if file.typed:
                seen.add_typed(cells)
            elif not seen.is_text:
                texts.append((seen, cells))
        if texts:
            _add_texts(texts, file.decimal_mark)
        if not file.lists_columns and len(columns) > max(MOST_RARE_KEYS, 2 * widest):
            raise DataError(f"The rows have {RARE_KEYS}")
    for name, seen in columns.items():  # A file without any label is a set to predict on.
        seen.nulls |= is_label(name) and seen.files != files
    declared = {name: seen.declaration(rows, seen.files == files) for name, seen in columns.items()}
    declared = declared and complete(declared)
    return declared, _notices(declared, columns)


def _notices(declared: dict[str, Any], columns: dict[str, _Seen]) -> list[str]:
    lines = ["The types were inferred. To change or keep them, save these lines and pass them as --schema:"]
    if len(declared) > _FIELDS_SHOWN:
        lines = [f"The types of {len(declared):,} columns were inferred. manifest.json lists them, and they start:"]
    lines += [_as_yaml({name: each})[1:-1] for name, each in islice(declared.items(), _FIELDS_SHOWN)]
    notices = ["\n           ".join(lines)]
    mixed = [
        f"{name!r} ({seen.stray[:40]!r})" if seen.stray else f"{name!r} ({' and '.join(sorted(seen.signs))})"
        for name, seen in columns.items()
        if seen.values > seen.strays and (seen.has_many_strays or len(seen.signs) > 1)
    ]
    if mixed:
        notices.append(f"Columns that mix numbers with words, or mix currencies, are text: {list_first_few(mixed)}")
    return notices


def _as_yaml(value: Any) -> str:
    return yaml.safe_dump(value, default_flow_style=True, sort_keys=False, allow_unicode=True, width=math.inf).strip()
