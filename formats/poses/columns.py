"""Recognises the times, positions and rotations among a log's columns, and reads them as poses."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput, UsageError
from shardwright.formats.poses.conventions import AngleUnit, Conventions, QuaternionOrder, TimeUnit
from shardwright.formats.poses.logs import Log
from shardwright.formats.poses.screening import NO_TIME, logged_path, require_metres
from shardwright.formats.poses.trajectory import Trajectory, speeds_of

_UNIX_SECONDS = 10**9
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
