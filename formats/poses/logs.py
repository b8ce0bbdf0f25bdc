"""Reads logs of numbers, however they were saved. Times never pass through a float."""

import math
import re
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, DecimalException
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput, heartbeat
from shardwright.formats.inputs import input_text, name_of
from shardwright.formats.poses.conventions import TimeUnit
from shardwright.formats.poses.screening import NO_TIME, too_many_bad
from shardwright.formats.tables.delimited import HEAD_BYTES, WORDS, Row, find_layout, find_number_separator, split_rows
from shardwright.formats.tables.numbers import find_decimal_mark, is_number, plain_number
from shardwright.formats.wording import counted

# A spreadsheet quotes a comment that holds its separator, and its errors, such as #N/A, are data.
_COMMENT_LINE = re.compile(r'^ *"?(%|//|#(?!(DIV/0|N/A|NAME|NULL|NUM|REF|VALUE)\b)).*', re.MULTILINE)
_COMMENT_AT_END = re.compile(r' #(?:[^"\n]++|"[^"\n]*+")*+$', re.MULTILINE)  # Not inside a quoted cell.
_DIGITS = {"s": 9, "ms": 6, "us": 3, "ns": 0}
# Unix time in each unit is above these, and nothing else in seconds is.
_EPOCH_FROM: tuple[tuple[int, TimeUnit], ...] = ((10**17, "ns"), (10**14, "us"), (10**11, "ms"))
_ROWS_SEARCHED = 200
_ROWS_SAMPLED = 15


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
        self,
        what: str,
        width: int,
        columns: Sequence[int],
        time: int | None = None,
        unit: TimeUnit | None = None,
        optional: Sequence[int] = (),
    ) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """The times in nanoseconds, if a column has them, and some other columns. `what` has `width` values.

        A bad line gives NaN, and `NO_TIME` if its time is bad too. The `optional` columns follow the others, and a
        fault in them spoils only them. Where too many lines are bad, the first fault is raised.
        """
        stamps, values = array("q"), array("d")
        # Between spaces, a value that is lacking moves the later ones into the wrong columns.
        needed = width if self.separator == WORDS else max([*columns, time or 0]) + 1
        unit = unit or ("s" if time is None else self._unit_of(time))
        first_fault, bad = None, 0
        for number, cells in self.rows():
            stamp, extras = NO_TIME, [math.nan] * len(optional)
            try:
                if not needed <= len(cells) <= width:
                    hint = "Is the file cut short?" if len(cells) < needed else "Is it another kind of file?"
                    raise self.fault(number, f"{len(cells)} values where {what} has {max(width, needed)}. {hint}")
                if time is not None:
                    stamp = self.stamp_ns(number, cells[time], unit)
                values.extend(self.numbers(number, [cells[column] for column in columns]))
            except BadInput as fault:
                first_fault, bad = first_fault or fault, bad + 1
                values.extend([math.nan] * len(columns))
            if optional:
                with suppress(BadInput, IndexError):
                    extras = self.numbers(number, [cells[column] for column in optional])
                values.extend(extras)
            stamps.append(stamp)
        if first_fault and too_many_bad(bad, len(stamps)):
            raise first_fault
        return np.array(stamps), np.array(values).reshape(len(stamps), len(columns) + len(optional))

    def first_values(self, column: int) -> list[float]:
        """The finite numbers in a column's first few lines."""
        values = []
        for number, cells in islice(self.rows(), _ROWS_SAMPLED):
            with suppress(BadInput):
                values += self.numbers(number, cells[column : column + 1])
        return list(filter(math.isfinite, values))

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

    def _unit_of(self, column: int) -> TimeUnit:
        size = np.median(self.first_values(column) or [0])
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
        raise BadInput("bad_poses", f"{name} has no line of at least {counted(least_width, 'number')}.")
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
