"""Reads logs of numbers, however they were saved, and finds the poses in them. Times never pass through a float."""

import math
import re
from array import array
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, DecimalException
from itertools import islice
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput, UsageError, heartbeat
from shardwright.formats.inputs import input_text, name_of
from shardwright.formats.poses.conventions import AngleUnit, Conventions, QuaternionOrder, TimeUnit
from shardwright.formats.poses.screening import NO_TIME, logged_path, require_metres, too_many_bad
from shardwright.formats.poses.trajectory import Trajectory, speeds_of
from shardwright.formats.tables.delimited import HEAD_BYTES, WORDS, Row, find_layout, find_number_separator, split_rows
from shardwright.formats.tables.numbers import find_decimal_mark, is_number, plain_number
from shardwright.formats.wording import counted

# A spreadsheet quotes a comment that holds its separator, and its errors, such as #N/A, are data.
_COMMENT_LINE = re.compile(r'^ *"?(%|//|#(?!(DIV/0|N/A|NAME|NULL|NUM|REF|VALUE)\b)).*', re.MULTILINE)
_COMMENT_AT_END = re.compile(r' #(?:[^"\n]++|"[^"\n]*+")*+$', re.MULTILINE)  # Not inside a quoted cell.
_DIGITS = {"s": 9, "ms": 6, "us": 3, "ns": 0}
# Unix time in each unit is above these, and nothing else in seconds is.
_EPOCH_FROM: tuple[tuple[int, TimeUnit], ...] = ((10**17, "ns"), (10**14, "us"), (10**11, "ms"))
_UNIX_SECONDS = 10**9
_ROWS_SEARCHED = 200
_ROWS_SAMPLED = 15

LEAST_WIDTH = 7

_TUM_HEADER = ["timestamp", "tx", "ty", "tz", "qx", "qy", "qz", "qw"]
_UNTURNED = [[0], [0], [0], [1]]
_TIMES = ("headerstamp", "timestamp", "time", "t", "stamp", "ts", "seconds")
_NANOSECONDS = ("{}nsecs", "{}nanosec", "{}nanosecs", "{}nanoseconds")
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
_WHICH_TIME = "the unit of its times, which are whole numbers", "--time-unit, or turn frame numbers into seconds"
_WHICH_COLUMNS = (
    "what its columns are",
    "--quaternion xyzw or wxyz, and --axes, if they are a time, a position and a quaternion. TUM's are xyzw and rdf",
)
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


class OpenConvention(UsageError):
    """Only an option can say what a table means. The message is the table's name followed by `question`."""

    def __init__(self, table: str, question: str) -> None:
        super().__init__(table, question)
        self.table = table
        self.question = question

    def __str__(self) -> str:
        return f"{self.table} {self.question}"


@dataclass(frozen=True)
class Columns:
    """Where a table has what, and what it means. `rotation` is a quaternion in `order`, or roll, pitch and yaw.

    ROS writes a time as whole seconds, with the rest in a column of `nanoseconds`.
    """

    time: int
    position: Sequence[int]
    rotation: Sequence[int]
    order: QuaternionOrder | AngleUnit
    time_unit: TimeUnit | None
    velocity: Sequence[int] = ()
    metres: float = 1
    metres_a_second: float = 1
    width: int = len(_TUM_HEADER)
    states_length_unit: bool = False
    nanoseconds: Sequence[int] = ()


def find_columns(log: Log, given: Conventions, *, in_tum_layout: bool = False) -> Columns:
    """Finds TUM's columns or named ones. Raises `OpenConvention` where only an option can say what the table means."""
    header = _header(log)
    if not header and log.width == len(_TUM_HEADER):
        if in_tum_layout and len(log.header) != log.width:
            return Columns(0, range(1, 4), range(4, 8), given.quaternion or "xyzw", given.time_unit)
        if not (given.quaternion or _starts_unturned(log)):
            _ask(log, *_WHICH_COLUMNS)
        if not given.axes:
            _ask(log, *_WHICH_AXES)
        if not given.time_unit:
            _require_evident_time_unit(log, 0)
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
    if not (time_unit or in_tum_layout):
        _require_evident_time_unit(log, time[0])
    length_unit = unit_of(position, _METRES)
    metres = _METRES[length_unit]
    metres_a_second = _METRES_A_SECOND[unit_of(velocity, _METRES_A_SECOND)]
    return Columns(
        time[0],
        position,
        rotation,
        order,
        time_unit,
        velocity,
        metres,
        metres_a_second,
        width=len(header),
        states_length_unit=bool(length_unit),
        nanoseconds=_find(names, _NANOSECONDS, [names[time[0]]]) if time_unit == "s" else (),
    )


def _starts_unturned(log: Log) -> bool:
    """Whether eight bare columns start with the quaternion 0 0 0 1, which shows that w is last."""
    return len(log.header) != log.width and [log.first_values(column)[:1] for column in range(4, 8)] == _UNTURNED


def _require_evident_time_unit(log: Log, column: int) -> None:
    """Fractions are seconds, and a Unix time shows its unit by its size. Other whole numbers could count anything."""
    times = set(log.first_values(column))
    if len(times) > 1 and all(time.is_integer() and time < _UNIX_SECONDS for time in times):
        _ask(log, *_WHICH_TIME)


def read_poses(log: Log, columns: Columns) -> Trajectory:
    """Reads a table's poses, and leaves them in the table's own axes."""
    wanted = [*columns.nanoseconds, *columns.position, *columns.rotation]
    stamps, values = log.read("a pose", columns.width, wanted, columns.time, columns.time_unit, columns.velocity)
    first = len(columns.nanoseconds)
    nanoseconds, positions, turns, velocities = np.hsplit(values, [first, first + 3, len(wanted)])
    if columns.nanoseconds:
        is_timed = (stamps != NO_TIME) & (abs(nanoseconds[:, 0]) < 1e9)
        stamps[is_timed] += nanoseconds[is_timed, 0].astype(np.int64)
        stamps[~is_timed] = NO_TIME
    _require_fine_times(log, stamps[stamps != NO_TIME])
    speeds = speeds_of(velocities * columns.metres_a_second)
    path = logged_path(stamps, positions * columns.metres, turns, columns.order, speeds)
    if not columns.states_length_unit:
        require_metres(path, log.name)
    return path


def _require_fine_times(log: Log, stamps_ns: NDArray[np.int64]) -> None:
    """Only the first pose of each second would count, and all motion between those would look even."""
    if not (stamps_ns % 10**9).any() and 1 < len(np.unique(stamps_ns)) < len(stamps_ns) / 2:
        raise BadInput(
            "bad_timestamps",
            f"{log.name}: its times are whole seconds, and most of them repeat. If another column holds their "
            "fractions, replace both with one column named time.",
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
