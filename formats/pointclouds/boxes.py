"""Upright boxes in a sensor's frame, from a table with a header or from lines of `x y z dx dy dz heading class`."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from shardwright.formats.errors import BadInput, UsageError
from shardwright.formats.tables import Row, Table, heading_key, parse_table, whole_number
from shardwright.formats.tables.delimited import split_words

_CENTRE = ("{}", "c{}", "center_{}", "centre_{}", "{}_center", "{}_centre", "t{}", "position_{}", "location_{}")
_SIZE = ("d{}", "size_{}", "{}_size", "extent_{}", "dim_{}", "dimensions_{}", "scale_{}")
_SIZE_WORDS = {"x": ("length", "l"), "y": ("width", "w"), "z": ("height", "h")}
_TURN = ("heading", "yaw", "heading_angle", "rotation_z", "rot_z", "rz", "theta", "angle")


def _in_metres(headings: Sequence[str]) -> list[str]:
    return [heading + unit for heading in headings for unit in ("", " (m)")]


_RADIANS = [f"{turn} ({unit})" for turn in _TURN for unit in ("rad", "radians")]
_DEGREES = [f"{turn} ({unit})" for turn in _TURN for unit in ("deg", "degrees")]
_COLUMNS: dict[str, Sequence[str]] = {
    **{axis: _in_metres([form.format(axis) for form in _CENTRE]) for axis in "xyz"},
    **{f"d{axis}": _in_metres([*(form.format(axis) for form in _SIZE), *_SIZE_WORDS[axis]]) for axis in "xyz"},
    "heading": [*_RADIANS, *_DEGREES, *_TURN],
    "class": ("class_name", "class", "category", "category_name", "label", "type", "name", "class_id", "label_id"),
}
BOX_HEADINGS = [heading for headings in _COLUMNS.values() for heading in headings]

_MOST_RADIANS = 2 * math.pi + 0.01
_LARGEST = 1e30


class Box3D(NamedTuple):
    """`values` are x, y, z of the centre, dx, dy, dz, and the heading in radians."""

    name: str
    values: tuple[float, ...]
    difficulty: int | None = None


class BoxColumns:
    """Reads the rows of a table as boxes. Raises `UsageError` if its header or its unit of headings is in doubt."""

    def __init__(self, table: Table) -> None:
        self._table = table
        found = {name: table.column(headings) for name, headings in _COLUMNS.items()}
        if absent := [name for name, column in found.items() if column is None]:
            raise UsageError(
                f"{table.path} needs the columns {', '.join(_COLUMNS)}, and lacks {', '.join(absent)}. "
                f"{table.describe_columns()}"
            )
        *self._numbers, self.class_column = (column for column in found.values() if column is not None)
        self._difficulty = table.column(["difficulty"])
        turn = table.header[self._numbers[6]]
        self._in_degrees = "°" in turn or heading_key(turn) in map(heading_key, _DEGREES)
        self._states_unit = self._in_degrees or heading_key(turn) in map(heading_key, _RADIANS)

    def box(self, row: Row) -> Box3D | None:
        """Returns None for a row with no box in it. A row that is no sound box raises `BadInput`."""
        table = self._table
        if not any(row.cell(column) for column in (*self._numbers, self.class_column)):
            return None
        try:
            *values, heading = (table.number(row, column) for column in self._numbers)
        except UsageError as error:
            raise BadInput("bad_box", str(error)) from None
        if abs(heading) > _MOST_RADIANS and not self._states_unit:
            raise table.error(
                row, f"the heading {heading:g} looks like degrees. Call the column heading_deg, or else heading_rad."
            )
        written = row.cell(self._difficulty)
        difficulty = whole_number(written)
        if written and (difficulty is None or abs(difficulty) >= 2**31):
            raise BadInput("bad_box", f"{table.where(row)}: the difficulty {written!r} is not a small whole number.")
        if not row.cell(self.class_column):
            raise BadInput("bad_box", f"{table.where(row)}: the box has no class.")
        if min(values[3:]) <= 0 or max(map(abs, values)) > _LARGEST:
            raise BadInput("bad_box", f"{table.where(row)}: the box's sizes must be above 0, and all values in metres.")
        radians = math.radians(heading) if self._in_degrees else heading
        return Box3D(row.cell(self.class_column), (*values, radians), difficulty)


def parse_own_boxes(name: str, text: str) -> list[Box3D]:
    """Reads the file that holds the boxes of one cloud. Any fault in it raises `BadInput`."""
    if not text.strip():
        return []
    try:
        table = parse_table(name, text, BOX_HEADINGS)
        if not table.rows:
            return []
        if not table.header:
            table = _with_usual_header(table)
        columns = BoxColumns(table)
        return [box for row in table.rows if (box := columns.box(row))]
    except UsageError as error:
        raise BadInput("bad_box", str(error)) from None


def _with_usual_header(table: Table) -> Table:
    """Takes rows for those of OpenPCDet's custom datasets."""
    rows = [row if len(row.cells) == 8 else Row(row.number, tuple(split_words(row.line))) for row in table.rows]
    for row in rows:
        if len(row.cells) != 8 or whole_number(row.cells[7].replace(".", "")) is not None:
            raise table.error(row, f"expected {' '.join(_COLUMNS)}, with a name last. Any other order needs a header.")
    return Table(table.path, tuple(_COLUMNS), rows, table.separator, table.unit)
