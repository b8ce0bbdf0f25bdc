"""Reads logs of numbers, however they were saved, and finds the poses in them. Times never pass through a float."""

import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal, DecimalException
from itertools import islice
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput, UsageError, heartbeat
from shardwright.formats.inputs import input_text, name_of
from shardwright.formats.poses.conventions import AngleUnit, Conventions, QuaternionOrder, TimeUnit
from shardwright.formats.poses.trajectory import Trajectory, from_quaternions, from_roll_pitch_yaw, speeds_of
from shardwright.formats.tables.delimited import HEAD_BYTES, WORDS, Row, find_layout, find_number_separator, split_rows
from shardwright.formats.tables.numbers import find_decimal_mark, is_number, plain_number

# A spreadsheet quotes a comment that holds its separator, and its errors, such as #N/A, are data.
_COMMENT_LINE = re.compile(r'^ *"?(%|//|#(?!(DIV/0|N/A|NAME|NULL|NUM|REF|VALUE)\b)).*', re.MULTILINE)
_COMMENT_AT_END = re.compile(r' #(?:[^"\n]++|"[^"\n]*+")*+$', re.MULTILINE)  # Not inside a quoted cell.
_DIGITS = {"s": 9, "ms": 6, "us": 3, "ns": 0}
# Unix time in each unit is above these, and nothing else in seconds is.
_EPOCH_FROM: tuple[tuple[int, TimeUnit], ...] = ((10**17, "ns"), (10**14, "us"), (10**11, "ms"))
_ROWS_SEARCHED = 200

LEAST_WIDTH = 7

_TUM_HEADER = ["timestamp", "tx", "ty", "tz", "qx", "qy", "qz", "qw"]
_TIMES = ("headerstamp", "timestamp", "time", "t", "stamp", "ts", "seconds")
_POSITIONS = ("t{}", "p{}", "pos{}", "position{}", "translation{}", "{}pos", "prsr{}", "{}")
_QUATERNIONS = ("q{}", "quat{}", "quaternion{}", "orientation{}", "ori{}", "rotation{}", "rot{}", "qrs{}")
_VELOCITIES = ("v{}", "vel{}", "velocity{}", "vrsr{}")
_UNIT = re.compile(r"\s*[(\[](.*)[)\]]$|[\s_.](s|secs?|[mun]s|[mun]sec|m|cm|mm|km|ft|mps|kmh|mph|deg|degrees|rad)$")
_TOPIC_PREFIX = re.compile(r"^(field)?(pose)*")  # as `rostopic echo -p` writes
_TIME_UNITS: dict[str, TimeUnit] = {
    "s": "s",
    "sec": "s",
    "secs": "s",
    "seconds": "s",
    "ms": "ms",
    "msec": "ms",
    "us": "us",
    "usec": "us",
    "μs": "us",
    "ns": "ns",
    "nsec": "ns",
}
_METRES = {"": 1, "m": 1, "metres": 1, "meters": 1, "cm": 0.01, "mm": 0.001, "km": 1000, "ft": 0.3048}
_METRES_A_SECOND = {"": 1, "m/s": 1, "mps": 1, "m s^-1": 1, "km/h": 1 / 3.6, "kmh": 1 / 3.6, "mph": 0.44704}
_ANGLES: dict[str, AngleUnit] = {
    "deg": "degrees",
    "degrees": "degrees",
    "°": "degrees",
    "rad": "radians",
    "radians": "radians",
}
_UNITS = {*_TIME_UNITS, *_METRES, *_METRES_A_SECOND, *_ANGLES, "-"}

_WHICH_ANGLES = "the unit of its angles", "--angles degrees or radians"
_WHICH_ORDER = "which of its quaternion's parts is w", "--quaternion wxyz or xyzw"
_WHICH_AXES = "which way its axes point", "--axes: flu for forward, left, up as in ROS; rdf for a camera's; or frd"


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


class OpenConvention(UsageError):
    """Only an option can say what a table means. `question` reads on from the table's name."""

    def __init__(self, table: str, question: str) -> None:
        super().__init__(table, question)
        self.table = table
        self.question = question

    def __str__(self) -> str:
        return f"{self.table} {self.question}"


@dataclass(frozen=True)
class Columns:
    """Where a table has what, and what it means. `rotation` is a quaternion in `order`, or roll, pitch and yaw."""

    time: int
    position: Sequence[int]
    rotation: Sequence[int]
    order: QuaternionOrder | AngleUnit
    time_unit: TimeUnit | None
    velocity: Sequence[int] = ()
    metres: float = 1
    metres_a_second: float = 1
    width: int = len(_TUM_HEADER)


def find_columns(log: Log, given: Conventions) -> Columns:
    """Finds TUM's columns or named ones. Raises `OpenConvention` where only an option can say what the table means."""
    header = _header(log)
    if not header and log.width == len(_TUM_HEADER):
        if len(log.header) == log.width and not (given.quaternion and given.axes):
            _ask(log, "in known words what its columns are", "--quaternion and --axes if they are in TUM's order")
        return Columns(0, range(1, 4), range(4, 8), given.quaternion or "xyzw", given.time_unit)
    names, units = [name for name, _ in map(_split, header)], [unit for _, unit in map(_split, header)]

    def unit_of(columns: Sequence[int], known: Mapping[str, object]) -> str:
        found = {units[column] for column in columns} or {""}
        if len(found) > 1 or not found <= {*known, ""}:
            spelled = ", ".join(header[column] for column in columns)
            raise BadInput(
                "bad_poses", f"{log.name}: {spelled} must have one unit of {', '.join(filter(None, known))}."
            )
        return found.pop()

    time, position = _find(names, _TIMES, [""]), _find(names, _POSITIONS, "xyz")
    rotation = _rotation(names)
    if not (time and position and rotation):
        shown = header or log.header
        found = f"Its columns are {', '.join(shown)}." if shown else f"It has {log.width} and no header."
        raise BadInput(
            "bad_poses",
            f"{log.name} needs TUM's 8 columns, or ones named time, x, y, z and either qx, qy, qz, qw or roll, pitch, "
            f"yaw. {found}",
        )
    velocity = _find(names, _VELOCITIES, "xyz") or _find(names, ["speed"], [""])
    for column in (*time, *position, *rotation, *velocity):
        if names.count(names[column]) > 1:
            raise BadInput("bad_poses", f"{log.name} has several columns named {header[column]}. Rename all but one.")
    order: QuaternionOrder | AngleUnit
    if len(rotation) == 3:
        order = _ANGLES.get(unit_of(rotation, _ANGLES)) or given.angles or _ask(log, *_WHICH_ANGLES)
    elif names[rotation[3]].endswith("w"):
        order = "xyzw"
    else:
        order = given.quaternion or _ask(log, *_WHICH_ORDER)
    if not given.axes and names != _TUM_HEADER:
        _ask(log, *_WHICH_AXES)
    time_unit = _TIME_UNITS.get(unit_of(time, _TIME_UNITS)) or given.time_unit
    metres = _METRES[unit_of(position, _METRES)]
    metres_a_second = _METRES_A_SECOND[unit_of(velocity, _METRES_A_SECOND)]
    return Columns(time[0], position, rotation, order, time_unit, velocity, metres, metres_a_second, len(header))


def read_poses(log: Log, columns: Columns) -> Trajectory:
    """In the table's own axes."""
    wanted = [*columns.position, *columns.rotation, *columns.velocity]
    stamps, values = log.read("a pose", columns.width, wanted, columns.time, columns.time_unit)
    turns, velocities = values[:, 3 : 3 + len(columns.rotation)], values[:, 3 + len(columns.rotation) :]
    if columns.order == "degrees" or columns.order == "radians":
        rotations = from_roll_pitch_yaw(turns, degrees=columns.order == "degrees")
    else:
        rotations = from_quaternions(turns, columns.order)
    return Trajectory(
        stamps, values[:, :3] * columns.metres, rotations, speeds_of(velocities * columns.metres_a_second)
    )


def require_euroc_order(log: Log) -> None:
    """EuRoC's columns are read by their place, so a header that shows another order must stop that."""
    names = [name for name, _ in map(_split, _header(log))]
    places = [*_find(names, _POSITIONS, "xyz"), *_find(names, _QUATERNIONS, "wxyz"), *_find(names, _VELOCITIES, "xyz")]
    if places != list(range(1, len(places) + 1)):
        raise BadInput(
            "bad_poses", f"{log.name} must have EuRoC's order: time, position x y z, quaternion w x y z, velocity."
        )


def _header(log: Log) -> Sequence[str]:
    """The last line above the data that names a position or a rotation, with the units of any line below it."""
    for row, below in reversed(list(zip(log.above, [*log.above[1:], ()], strict=False))):
        names = [name for name, _ in map(_split, row)]
        if _find(names, _POSITIONS, "xyz") or _rotation(names):
            units = [cell.casefold().strip("()[]") for cell in below]
            if len(units) == len(row) and set(units) <= _UNITS:
                both = zip(row, units, strict=True)
                return [name if _split(name)[1] or unit == "-" else f"{name} [{unit}]" for name, unit in both]
            return row
    return ()


def _find(names: Sequence[str], patterns: Sequence[str], parts: Sequence[str]) -> list[int]:
    wanted = ([pattern.format(part) for part in parts] for pattern in patterns)
    return next(([names.index(name) for name in group] for group in wanted if set(group) <= set(names)), [])


def _rotation(names: Sequence[str]) -> list[int]:
    quaternions = (_find(names, _QUATERNIONS, parts) for parts in ("xyzw", "0123", "1234"))
    return next(filter(None, quaternions), _find(names, ["{}"], ["roll", "pitch", "yaw"]))


def _split(heading: str) -> tuple[str, str]:
    """`Pos X [mm]` is `posx` in `mm`."""
    heading = heading.casefold()
    unit = _UNIT.search(heading)
    name = re.sub(r"[\W_]", "", heading[: unit.start()] if unit else heading)
    return _TOPIC_PREFIX.sub("", name), (unit[1] or unit[2] or "").strip() if unit else ""


def _ask(log: Log, what: str, option: str) -> NoReturn:
    raise OpenConvention(log.name, f"does not say {what}, and a wrong guess would train a wrong model. Give {option}.")
