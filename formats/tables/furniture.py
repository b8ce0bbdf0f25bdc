"""Tells a text table's data from what stands around it: the header, a row of units, and rows of totals."""

import math
import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.formats import BadInput
from shardwright.formats.tables import delimited
from shardwright.formats.tables.delimited import Row
from shardwright.formats.tables.numbers import NO_NUMBER, SHEET_ERROR, is_number, parse_amount, split_amount
from shardwright.formats.tables.rows import Batch, cells_of

_TOTAL = r"(?:grand |sub[- ]?)?totals?|sum|summe|gesamt|totale|totaal|итого|合计|合計"
_MEAN = r"average|avg|mean"
_NAMES_TOTAL = rf"(?i)^(?:(?:.* )?(?:{_TOTAL})|(?:{_TOTAL}):? .*|{_MEAN}):?$"
_IS_MEAN = re.compile(rf"(?:{_MEAN}):?", re.IGNORECASE)
_PLAIN = r"^-?[0-9]{1,18}(\.[0-9]{1,2})?$"
_IS_TOTAL = re.compile(rf"(?:{_TOTAL}):?", re.IGNORECASE)
_IN_BRACKETS = re.compile(r"[(\[].*[)\]]")
_DATE = re.compile(r"[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{1,4}.*")
_LONGEST_UNIT = 16


def is_divided_by_spaces(head: str) -> bool:
    """Whether the lines have equally many words, and some are numbers. Otherwise they are one column of text."""
    rows = delimited.full_rows(head, delimited.WORDS)
    if len(rows) < 2 or rows[0].width < 2 or any(mark in rows[0].line for mark in delimited.SEPARATORS):
        return False
    even = [row for row in rows[1:] if row.width == rows[0].width]
    return rows[1].width == rows[0].width and len(even) >= 0.8 * len(rows[1:]) and bool(_number_columns(even))


def unnamed_header(name: str, rows: Sequence[Row], headings: Collection[str]) -> Row:
    """Takes the first full row for the header, unless it is like the rows below it."""
    if not rows:
        raise BadInput("empty", f"{name} has no header and no rows.")
    header = rows[0]
    is_named = not set(map(delimited.heading_key, headings)).isdisjoint(map(delimited.heading_key, header.cells))
    if not is_named and _is_data(header, [row for row in rows[1:] if row.cells != header.cells]):
        raise BadInput(
            "no_header",
            f"{name}, line {header.number}: this looks like data, and no line above it names all {len(header.cells)} "
            "columns. Add a header or, if this is one, name its columns in --schema.",
        )
    return header


def _is_data(first: Row, below: Sequence[Row]) -> bool:
    if any(_is_word(first.cell(column)) for column in _number_columns(below)):
        return False
    for column, cell in enumerate(first.cells):
        others = [row.cell(column) for row in below]
        extension = posixpath.splitext(cell)[1]
        names_file = extension and others and all(other.endswith(extension) for other in others)
        if _is_amount(cell) or _DATE.fullmatch(cell) or names_file or (cell and cell in others):
            return True
    return False


def is_units(first: Row, below: Sequence[Row]) -> bool:
    """Whether the row under the header has short words, such as `m/s`, where all others have numbers."""
    columns = _number_columns(below)
    if any(_is_amount(cell) or _DATE.fullmatch(cell) or len(cell) > _LONGEST_UNIT for cell in first.cells):
        return False
    units = {first.cell(column) for column in columns if _is_word(first.cell(column))}
    others = [cell for column, cell in enumerate(first.cells) if column not in columns and _is_word(cell)]
    if len(units) != 1:
        return bool(units)
    # One word over numbers may be a stray cell of an ordinary row.
    return bool(_IN_BRACKETS.fullmatch(units.pop())) or (first.width > 1 and not others)


def may_end_in_total(tail: str, separator: str) -> bool:
    """Takes the last lines of a file, and says whether `find_totals` is worth a pass over all of it."""
    rows = [row.cells for row in delimited.split_rows(tail, separator)][-5:]
    if rows and rows[-1][:1] == ("",) and not any(map(_is_word, rows[-1])):
        return True
    return any(_is_called_total([cell for cell in cells if cell]) for cells in rows if cells)


def find_totals(batches: Iterable[Batch], mark: str | None) -> tuple[list[int], int | None]:
    """Returns the lines that sum up or average the rows above them, and a last `Total` that does neither."""
    totals, doubtful = list[int](), None
    overall = recent = np.zeros((2, 1))  # As `_add_up` gives them: of all rows, and of those since a total.
    for batch in filter(len, batches):
        columns = list(batch.columns.values())
        numbers = np.array([_amounts(column, mark) for column in columns]).T
        firsts = pc.coalesce(*(pc.if_else(pc.equal(column, ""), None, column) for column in columns))
        is_named = pc.match_substring_regex(firsts, _NAMES_TOTAL).to_numpy(zero_copy_only=False)
        start, doubtful = 0, None
        for row in sorted({*np.flatnonzero(is_named).tolist(), len(batch) - 1}):
            above = _add_up(numbers[start:row])
            overall, recent, start = overall + above, recent + above, row
            cells = [column[row].as_py() for column in columns]
            if _is_total(cells, numbers[row], overall) or (is_named[row] and _is_total(cells, numbers[row], recent)):
                totals.append(int(batch.numbers[row]))
                recent, start = np.zeros((2, 1)), row + 1
            elif row == len(batch) - 1 and _IS_TOTAL.fullmatch(firsts[row].as_py()) and overall[1].any():
                doubtful = int(batch.numbers[row])
        rest = _add_up(numbers[start:])
        overall, recent = overall + rest, recent + rest
    return totals, doubtful


def _add_up(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns each column's sum, and below it how many numbers it has."""
    return np.array([np.nansum(numbers, 0), np.isfinite(numbers).sum(0)])


def _is_called_total(filled: Sequence[str]) -> bool:
    """`Total` and `East total` are, but a title such as `Total War` is not where other words stand beside it."""
    is_alone = not any(map(_is_word, filled[1:]))
    return bool(_IS_TOTAL.fullmatch(filled[0]) or (is_alone and re.match(_NAMES_TOTAL, filled[0])))


def _is_total(cells: Sequence[str], numbers: NDArray[np.float64], above: NDArray[np.float64]) -> bool:
    """Half of a row's numbers must add up if it is called a total, and all if its first cell is just empty."""
    filled, (sums, counts) = [cell for cell in cells if cell], above
    is_mean = bool(_IS_MEAN.fullmatch(filled[0]))
    computed = sums / np.maximum(counts, 1) if is_mean else sums
    shown = np.flatnonzero(np.nan_to_num(numbers)).tolist()  # A zero shows nothing.
    agreeing = sum(_agrees(cells[at], numbers[at], computed[at], is_mean) for at in shown)
    if _is_called_total(filled):
        return 2 * agreeing >= len(shown) > 0
    return not cells[0] and agreeing == len(filled) and counts[shown].min() > 2


def _agrees(cell: str, shown: float, computed: float, is_mean: bool) -> bool:
    """A sheet adds up its numbers before it rounds them, so the last decimal may differ."""
    decimals = re.search(r"[.,]([0-9]+)[^0-9]*$", cell)
    return math.isclose(shown, computed, abs_tol=10.0 ** -len(decimals[1]) if decimals else 0.5 * is_mean)


def _amounts(cells: pa.Array, mark: str | None) -> NDArray[np.float64]:
    """Returns NaN for a cell that is no number."""
    is_plain = pc.match_substring_regex(cells, _PLAIN)
    numbers: NDArray[np.float64] = np.array(pc.if_else(is_plain, cells, "nan").cast(pa.float64()))
    others = np.flatnonzero(pc.and_not(pc.match_substring_regex(cells, "[0-9]"), is_plain))
    for row, cell in zip(others, cells_of(cells.take(others)), strict=True):
        with suppress(ValueError):
            numbers[row] = parse_amount(cell, mark or ".")
    return numbers


def _is_amount(cell: str) -> bool:
    return is_number(split_amount(cell)[0])


def _is_word(cell: str) -> bool:
    return not (cell.lower() in NO_NUMBER or _is_amount(cell) or SHEET_ERROR.fullmatch(cell))


def _number_columns(rows: Sequence[Row]) -> set[int]:
    """Returns the columns in which the first few rows have more numbers than words."""
    columns = ([row.cell(column) for row in rows[:5]] for column in range(rows[0].width if rows else 0))
    return {at for at, cells in enumerate(columns) if sum(map(_is_amount, cells)) > sum(map(_is_word, cells))}
