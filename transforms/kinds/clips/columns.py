"""Carries the columns of a label table that `--columns` names into the records, in types that keep their values."""

import ast
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from shardwright.formats import UsageError
from shardwright.formats.tables import Row, Table, whole_number
from shardwright.formats.tables.numbers import NO_NUMBER
from shardwright.schemas import Field, Float, Int, Raw, Text
from shardwright.schemas.kinds.clips import CAPTIONS
from shardwright.schemas.numeric import lost_in_32_bits
from shardwright.transforms.kinds.clips.footage import Carried, Value

_CODE = re.compile(r"[-+]?0[0-9]")
_EXACT_IN_64_BITS = 2**53


@dataclass(frozen=True, slots=True)
class Item:
    """A cell, or one member of a cell that holds a list. `number` is what it means, if it is one."""

    text: str
    number: int | float | None = None


Cells = tuple[tuple[Item, ...], ...]
"""What one row has in each of the columns."""


def find_columns(table: Table, headings: Iterable[str]) -> list[int | None]:
    """Returns the position of each heading, or None where the table lacks it.

    One list may lack a column that another has, as a test set lacks its captions.
    """
    places: list[int | None] = []
    for heading in headings:
        place = table.column([heading])
        places.append(table.column((), heading) if place is None and heading.isdecimal() else place)
    return places


def read_cells(table: Table, row: Row, places: Sequence[int | None]) -> Cells:
    return tuple(() if place is None else _items(table, row, place) for place in places)


def _items(table: Table, row: Row, place: int) -> tuple[Item, ...]:
    if (members := listed(cell := row.cell(place))) is None:
        return (_item(table, row, cell),) if cell else ()
    plain = Table(table.path, (), ())  # Within a list, the decimal mark is a point.
    return tuple(_item(plain, row, member) for member in members)


def _item(table: Table, row: Row, text: str) -> Item:
    if _CODE.match(text):
        return Item(text)
    if (whole := whole_number(text)) is not None:
        return Item(text, whole if abs(whole) < 2**63 else None)
    with suppress(UsageError):
        return Item(text, table.number(Row(row.number, (text,)), 0))
    return Item(text)


def listed(cell: str) -> list[str] | None:
    """Returns the members of a flat list as JSON or Python writes it, or None for any other cell."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            members = parse(cell)
            if isinstance(members, list) and all(isinstance(member, str | int | float) for member in members):
                return [str(member).strip() for member in members]
    return None


class CarriedColumns:
    """Settles each column's field from all its cells, and gives a segment's values.

    Args:
        segments: The cells of the rows of each segment.
    """

    def __init__(self, names: Sequence[str], segments: Sequence[Sequence[Cells]]) -> None:
        self.fields: dict[str, Field] = {
            name: _field([[cells[place] for cells in rows] for rows in segments]) for place, name in enumerate(names)
        }
        if CAPTIONS in self.fields:  # DMVR and MediaPipe expect a list of text.
            self.fields[CAPTIONS] = Text((None,))

    def of(self, rows: Sequence[Cells]) -> Carried:
        """Returns a segment's values. Equal rows count once, and an empty cell adds nothing to its column's list."""
        carried = []
        for place, (name, field) in enumerate(self.fields.items()):
            items = [item for cells in dict.fromkeys(rows) for item in cells[place]]
            values: list[Value] = [item.text for item in items]
            if not isinstance(field, Text):
                values = [item.number for item in items if item.number is not None]
            carried.append((name, tuple(values) if field.shape else values[0]))
        return tuple(carried)


def _field(segments: Sequence[Sequence[tuple[Item, ...]]]) -> Field:
    """A column is a single value if every segment has exactly one, and otherwise a list."""
    items = {item for cells in segments for cell in cells for item in cell}
    numbers = [item.number for item in items if item.number is not None]
    is_text = not numbers or any(item.number is None and item.text.lower() not in NO_NUMBER for item in items)
    in_lists = (item for cells in segments for cell in cells if len(cell) > 1 for item in cell)
    is_text |= any(item.number is None for item in in_lists)  # Leaving one out would shift those after it.
    is_whole = all(isinstance(number, int) for number in numbers)
    is_text |= not is_whole and any(isinstance(each, int) and abs(each) >= _EXACT_IN_64_BITS for each in numbers)
    is_single = all(len(set(cells) - {()}) == 1 and max(map(len, cells)) == 1 for cells in segments)
    shape = () if is_single and (is_text or len(numbers) == len(items)) else (None,)
    if is_text:
        return Text(shape)
    if is_whole:
        return Int(shape)
    return Raw("float64", shape) if lost_in_32_bits(np.array(numbers, np.float64)).any() else Float(shape)
