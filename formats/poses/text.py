"""Logs as lines of numbers, however they were saved. Times never pass through a float."""

import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal, DecimalException
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import heartbeat
from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import input_text, name_of
from shardwright.formats.poses.conventions import TimeUnit
from shardwright.formats.tables.delimited import HEAD_BYTES, WORDS, Row, find_layout, find_number_separator, split_rows
from shardwright.formats.tables.numbers import find_decimal_mark, is_number, plain_number

# A spreadsheet quotes a comment that holds its separator, and its errors, such as #N/A, are data.
_COMMENT_LINE = re.compile(r'^ *"?(%|//|#(?!(DIV/0|N/A|NAME|NULL|NUM|REF|VALUE)\b)).*', re.MULTILINE)
_COMMENT_AT_END = re.compile(r' #(?:[^"\n]++|"[^"\n]*+")*+$', re.MULTILINE)  # Not inside a quoted cell.
_DIGITS = {"s": 9, "ms": 6, "us": 3, "ns": 0}
# Unix time in each unit is above these, and nothing else in seconds is.
_EPOCH_FROM: tuple[tuple[int, TimeUnit], ...] = ((10**17, "ns"), (10**14, "us"), (10**11, "ms"))
_ROWS_SEARCHED = 200


@dataclass(frozen=True)
class Log:
    """A text file of numbers, and how it is laid out.

    Attributes:
        above: The cells of each line above the data, comment or not, that has enough of them to be its header.
        header: The last of those that is no comment.
        width: The cells of the first line of data.
        body: The text with its comments, and all lines above the data, left blank.
        margin: The empty columns that a spreadsheet has to the left of its table.
    """

    name: str
    above: tuple[tuple[str, ...], ...]
    header: tuple[str, ...]
    width: int
    body: str
    separator: str
    margin: int
    decimal_mark: str | None

    def rows(self) -> Iterator[tuple[int, tuple[str, ...]]]:
        """Each line of data with its number."""
        for row in split_rows(self.body, self.separator):
            heartbeat.beat()
            if row.fault:
                raise self.fault(row.number, f"{row.fault}.")
            cells = row.cells[self.margin :]
            if cells and cells not in self.above:  # Logs that were joined repeat their header.
                yield row.number, cells

    def numbers(self, number: int, cells: Sequence[str]) -> list[float]:
        """The values of some cells of line `number`."""
        if self.decimal_mark == ".":
            try:
                return list(map(float, cells))  # As nearly every line is written, and several times as fast.
            except ValueError:
                pass
        values = []
        for cell in cells:
            try:
                values.append(float(plain_number(cell, self.decimal_mark)))
            except ValueError as error:
                raise self.fault(number, f"{cell!r} {error}.") from None
        return values

    def read(
        self, what: str, width: int, columns: Sequence[int], time: int | None = None, unit: TimeUnit | None = None
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The times in nanoseconds, if a column has them, and some other columns. `what` has `width` values."""
        stamps, values = array("q"), array("d")
        # Between spaces, a value that is lacking moves the later ones into the wrong columns.
        needed = width if self.separator == WORDS else max([*columns, time or 0]) + 1
        for number, cells in self.rows():
            if not needed <= len(cells) <= width:
                hint = "Is the file cut short?" if len(cells) < needed else "Is it another kind of file?"
                raise self.fault(number, f"{len(cells)} values where {what} has {max(width, needed)}. {hint}")
            values.extend(self.numbers(number, [cells[column] for column in columns]))
            if time is not None:
                unit = unit or self._unit_of(cells[time])
                stamps.append(self.stamp_ns(number, cells[time], unit))
        return np.array(stamps), np.array(values).reshape(-1, len(columns) or 1)

    def stamp_ns(self, number: int, cell: str, unit: TimeUnit) -> int:
        try:
            stamp = Decimal(plain_number(cell, self.decimal_mark)).scaleb(_DIGITS[unit])
            usable = abs(stamp) < 2**62
        except (DecimalException, ValueError):
            usable = False
        if not usable:
            raise self.fault(number, f"{cell!r} is not a time in {unit}.")
        if "e" in cell.lower() and stamp > 10**17 and len(stamp.as_tuple().digits) < 10:
            raise self.fault(number, f"the time {cell} has lost digits, as in a spreadsheet. Use the original file.")
        return round(stamp)

    def fault(self, number: int, fault: str) -> BadInput:
        return BadInput("bad_poses", f"{self.name}, line {number}: {fault}")

    def _unit_of(self, cell: str) -> TimeUnit:
        try:
            size = float(plain_number(cell, self.decimal_mark))
        except ValueError:
            return "s"
        return next((unit for least, unit in _EPOCH_FROM if size >= least), "s")


def read_log(path: str, least_width: int = 1) -> Log:
    return parse_log(name_of(path), input_text(path), least_width)


def parse_log(name: str, text: str, least_width: int = 1) -> Log:
    """The data starts at the first line of at least `least_width` cells that starts with a number or is mostly so."""
    bare = _COMMENT_AT_END.sub("", _COMMENT_LINE.sub("", text))
    separator = find_number_separator(bare[:HEAD_BYTES])
    top = list(islice(split_rows(bare[:HEAD_BYTES], separator), _ROWS_SEARCHED))
    for place, row in enumerate(top):
        margin = min(_margin(each) for each in top[place : place + 5])
        numbers = [is_number(cell) for cell in row.cells[margin:]]
        if len(numbers) >= least_width and 2 * sum(numbers) + numbers[0] > len(numbers):
            break
    else:
        raise BadInput("bad_poses", f"{name} has no line of at least {least_width} number{'s' * (least_width > 1)}.")
    lines_above = text.split("\n", row.number - 1)[:-1]
    headings = [(line, _headings(line)[margin:]) for line in lines_above[-_ROWS_SEARCHED:]]
    above = [(line, cells) for line, cells in headings if len(cells) >= len(numbers)]
    header = next((cells for line, cells in reversed(above) if not _COMMENT_LINE.match(line)), ())
    mark = find_decimal_mark((cell for each in top[place:] for cell in each.cells), separator)
    body = "\n" * len(lines_above) + bare.split("\n", len(lines_above))[-1]
    return Log(name, tuple(cells for _, cells in above), header, len(numbers), body, separator, margin, mark)


def _margin(row: Row) -> int:
    return next((column for column, cell in enumerate(row.cells) if cell), 0)


def _headings(line: str) -> tuple[str, ...]:
    """Divides a line above the data. In a comment, it need not have the data's separator."""
    line = re.sub(r'^"?[#%/ ]+', "", line)
    separator, _ = find_layout(line)
    return next((row.cells for row in split_rows(line, separator or WORDS)), ())
