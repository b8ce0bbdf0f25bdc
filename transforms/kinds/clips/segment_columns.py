"""Finds the columns of a label table that limit a segment, and reads each in its own unit."""

import re
from dataclasses import dataclass

from shardwright.formats import UsageError
from shardwright.formats.tables import Row, Table, heading_key
from shardwright.transforms.inputs.labels import Limits
from shardwright.transforms.inputs.split_file import END_HEADINGS, START_HEADINGS

NO_VALUE = frozenset({"", "-1", "-1.0", "N/A", "n/a", "#N/A", "NA", "NaN", "nan", "NULL", "null", "-"})

_FRAMES = 0.0  # They have no length in seconds.
_UNITS_S = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("us", "μs", "usec", "micros", "microseconds"), 1e-6),
    **dict.fromkeys(("ns", "nanos", "nanoseconds"), 1e-9),
    **dict.fromkeys(("min", "mins", "minute", "minutes"), 60.0),
    **dict.fromkeys(("frame", "frames"), _FRAMES),
}
_STARTS = ("start", "starting", "begin", "onset", "from", "first")
_ENDS = ("end", "ending", "stop", "finish", "offset", "to", "last")
_DURATIONS = ("duration",)
_FILLERS = ("time", "timestamp", "t", "segment", "clip", "action", "event", "in", "index", "idx", "number", "no", "id")
_VAGUE = frozenset({"from", "to", "first", "last", "offset"})  # These limit a segment only in a pair, or with a unit.
_WORDS = re.compile("|".join(sorted((*_STARTS, *_ENDS, *_DURATIONS, *_FILLERS, *_UNITS_S), key=len, reverse=True)))
_HEADING_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
_TIME_CELL = re.compile(r"[\d\s.,:;]+")
_PAIR_CELL = re.compile(r"[\[(\s]*\d[\d.:]*\s*[,\-–]\s*\d[\d.:]*.*")
_PAIR_HEADINGS = frozenset({"segment", "segments", "timestamps", "interval", "span"})

LIMIT_HEADINGS = (*START_HEADINGS, *END_HEADINGS, "start_frame", "end_frame", "stop_frame", "start_ms", "end_ms")
"""Enough of them to tell a header from a row."""


@dataclass(frozen=True, slots=True)
class _Column:
    """`words` are those of its heading."""

    place: int
    words: tuple[str, ...]

    @property
    def unit_s(self) -> float:
        return next((_UNITS_S[word] for word in self.words if word in _UNITS_S), 1.0)

    @property
    def is_vague(self) -> bool:
        return _VAGUE.issuperset(set(self.words) - {"id", "no", "number", "index"})

    def read(self, table: Table, row: Row) -> float | None:
        """Gives seconds, or a number of frames."""
        cell = row.cell(self.place)
        if cell in NO_VALUE:
            return None
        if self.unit_s == 1 or (self.unit_s != _FRAMES and ":" in cell):
            return table.seconds(row, self.place)
        number = table.number(row, self.place)
        if self.unit_s != _FRAMES:
            return round(number * self.unit_s, 9)
        if not number.is_integer():
            raise table.error(row, f"{table.header[self.place]} is {cell}, and should be a whole number of frames.")
        return number + ("last" in self.words)


class SegmentColumns:
    """The start, and the end or the duration. Where a table has both times and frames, the times are read.

    Args:
        start, end: The user's choices.
    """

    def __init__(self, table: Table, start: str | None, end: str | None) -> None:
        self._table = table
        self._start, self._end = _find(table, _STARTS, start), _find(table, _ENDS, end)
        if self._start and self._start.is_vague and start is None and not self._end:
            self._start = None
        if self._end and self._end.is_vague and end is None and not self._start:
            self._end = None
        self._duration = _find(table, _DURATIONS, None) if self._start and not self._end and end is None else None
        if self._start and self._duration and (self._start.unit_s == _FRAMES) != (self._duration.unit_s == _FRAMES):
            raise UsageError(
                f"{table.path} has a start and a duration, of which only one is in frames. Add a column with the end."
            )
        self.places = {column.place for column in (self._start, self._end, self._duration) if column}
        if start is None and end is None and not (self._start and self._end):
            self._refuse_unread()

    def limits(self, row: Row) -> Limits:
        table, closing = self._table, self._end or self._duration
        start, end = (column.read(table, row) if column else None for column in (self._start, closing))
        if self._duration and end is not None:
            end += start or 0
        starts_in_frames, ends_in_frames = (bool(each and each.unit_s == _FRAMES) for each in (self._start, closing))
        earliest_end = (start or 0) if starts_in_frames == ends_in_frames else 0
        if (start or 0) < 0 or (end is not None and end <= earliest_end):
            raise table.error(
                row,
                f"from {start or 0:g} to {'the end' if end is None else f'{end:g}'} is not a valid segment. "
                "Both count from the video's first frame, and the end must come after the start.",
            )
        return Limits(
            start_s=None if starts_in_frames else start,
            end_s=None if ends_in_frames else end,
            start_frame=int(start) if starts_in_frames and start is not None else None,
            stop_frame=int(end) if ends_in_frames and end is not None else None,
        )

    def _refuse_unread(self) -> None:
        """Stops at a column that seems to limit the segments, since the label would go to the whole video."""
        table = self._table
        for place, heading in enumerate(table.header):
            cells = [row.cell(place) for row in table.rows if row.cell(place) not in NO_VALUE]
            if place in self.places or not cells:
                continue
            if heading_key(heading) in _PAIR_HEADINGS and all(map(_PAIR_CELL.fullmatch, cells)):
                raise UsageError(
                    f"{table.path}: {heading} seems to hold a start and an end. Give each a column of its own, "
                    "or pass --start-column none to label whole videos."
                )
            words = set(_heading_words(heading)) - _VAGUE
            for side, column, known in (("start", self._start, _STARTS), ("end", self._end, _ENDS)):
                if column is None and words.intersection(known) and all(map(_TIME_CELL.fullmatch, cells)):
                    raise UsageError(
                        f"{table.path}: {heading} may be the {side} of a segment. If it is, in seconds or the unit "
                        f"that it names, pass --{side}-column {heading!r}, and otherwise --{side}-column none."
                    )


def _find(table: Table, roles: tuple[str, ...], chosen: str | None) -> _Column | None:
    """The column whose heading is one of `roles`, with nothing more than a unit and words such as `time`."""
    if chosen is not None:
        if (place := table.column((), chosen)) is None:
            return None
        heading = table.header[place] if table.header else ""
        return _Column(place, _known_words(heading) or _heading_words(heading))
    columns = [_Column(place, _known_words(heading)) for place, heading in enumerate(table.header)]
    fitting = [column for column in columns if set(column.words).intersection(roles)]
    fitting = [column for column in fitting if not column.is_vague or _holds_times(table, column.place)]
    best = min(fitting, key=lambda column: (column.is_vague, column.unit_s == _FRAMES, len(column.words)), default=None)
    if best:
        table.column([table.header[best.place]])  # It refuses a heading that stands twice.
    return best


def _holds_times(table: Table, place: int) -> bool:
    return all(row.cell(place) in NO_VALUE or _TIME_CELL.fullmatch(row.cell(place)) for row in table.rows)


def _heading_words(heading: str) -> tuple[str, ...]:
    return tuple(word.casefold() for word in _HEADING_WORD.findall(heading))


def _known_words(heading: str) -> tuple[str, ...]:
    """The words of `Start Time (ms)` or `starttimems`, or none if any is unknown."""
    key = heading_key(heading)
    words = tuple(_WORDS.findall(key))
    spaced = _heading_words(heading)
    if "".join(spaced) == key and all(map(_WORDS.fullmatch, spaced)):
        return spaced
    return words if "".join(words) == key else ()
