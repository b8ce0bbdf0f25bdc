"""Finds what divides the cells of a text, and which of its rows is the header."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import islice
from operator import itemgetter

from shardwright.formats.tables.delimited import LINES, SEPARATORS, WORDS, Row, split_rows
from shardwright.formats.tables.numbers import is_number

HEAD_BYTES = 256 << 10
"""How much of a file's start shows its layout."""

COMMENT = re.compile(r"^(#+([^\S\n].*)?|sep=.?)$", re.MULTILINE)
"""A line that is no row. It needs its space, since a name may start with `#`."""

_ROWS_SEARCHED = 50
_NOT_PART_OF_HEADING = re.compile(r"[(\[](s|secs?|seconds|px|pixels)[)\]]|[\W_]")
_NUMBER_OR_FILE = re.compile(r"[-+0-9.,:]+|.+\.[A-Za-z0-9]{2,3}[0-9m]?")


def heading_key(heading: str) -> str:
    """What `Start Time (s)`, `startTime` and `start_time` have in common."""
    return _NOT_PART_OF_HEADING.sub("", heading.casefold())


def find_layout(head: str, headings: Iterable[str] = ()) -> tuple[str, Row | None]:
    """Gives the separator and, if a row has some of the `headings`, that header. What stands above it is a title.

    The separator is the one that shows the most headings or, failing that, divides the rows most evenly.
    """
    known = set(map(heading_key, headings))
    tops = {separator: _top(head, separator) for separator in SEPARATORS if separator in head}
    headers = {separator: _named_header(rows, separator, known) for separator, rows in tops.items()}

    def merit(separator: str) -> tuple[int, int, int]:
        header, rows = headers[separator], [row for row in tops[separator] if not _is_comment(row)]
        return _count_known(header.cells, known) if header else 0, _evenness(rows), _digits(rows)

    best = max(tops, key=merit, default=LINES)
    if header := headers.get(best):
        return best, header
    for separator in (LINES, WORDS):
        if header := _named_header(_top(head, separator), separator, known):
            return separator, header
    return best if best and merit(best)[1] else LINES, None


def find_number_separator(head: str) -> str:
    """Gives the separator of a text that is mostly numbers: the one that leaves the most of them whole.

    A comma comes last, as it may be the decimal mark.
    """
    present = [separator for separator in ("\t", ";", "|", WORDS, ",") if separator == WORDS or separator in head]
    return max(present, key=lambda separator: _digits(_top(head, separator)))


def full_rows(head: str, separator: str) -> list[Row]:
    """The rows at the top, from the first that is as wide as the usual one. That leaves out titles and comments."""
    rows = [row for row in _top(head, separator) if not _is_comment(row)]
    if not rows:
        return []
    usual = Counter(row.width for row in rows).most_common(1)[0][0]
    filled = max(len(row.cells) for row in rows if row.width == usual)
    return rows[next(place for place, row in enumerate(rows) if len(row.cells) >= filled) :]


def line_after(row: Row) -> int:
    return row.number + row.line.count("\n") + 1


def _top(head: str, separator: str) -> list[Row]:
    return list(islice((row for row in split_rows(head, separator) if row.line.strip(" \t,;")), _ROWS_SEARCHED))


def _is_comment(row: Row) -> bool:
    heads_a_column = row.cell(0) == "#" and len(row.cells) > 1
    return COMMENT.match(row.cell(0)) is not None and not heads_a_column


def _named_header(rows: Sequence[Row], separator: str, known: Collection[str]) -> Row | None:
    """The row with the most known headings, even in a comment."""
    candidates, widest_above = [], 0
    for row in rows:
        if separator == WORDS and not row.cell(0).strip("#"):
            row = replace(row, cells=row.cells[1:])
        count, width = _count_known(row.cells, known), len(row.cells)
        if separator == WORDS:  # Or any title with a heading among its words would do.
            plausible = count == width > 1
        else:  # One known word may be a class or a video of that name, unless only a title precedes it.
            plausible = (width > 1 or separator == LINES) and (count > 1 or (count == 1 and widest_above < width))
        if plausible and not any(map(_NUMBER_OR_FILE.fullmatch, row.cells[:1] if count > 1 else row.cells)):
            candidates.append(((count, not _is_comment(row), width), row))
        if not _is_comment(row):
            widest_above = max(widest_above, width)
    return max(candidates, key=itemgetter(0))[1] if candidates else None


def _count_known(cells: Iterable[str], known: Collection[str]) -> int:
    return len({key for key in map(heading_key, cells) if key in known})


def _evenness(rows: Sequence[Row]) -> int:
    """How many rows are divided alike, or 0 if fewer than half are divided at all."""
    widths = Counter(row.width for row in rows if row.width > 1)
    return max(widths.values()) if 2 * widths.total() >= len(rows) > 0 else 0


def _digits(rows: Iterable[Row]) -> int:
    """How many digits stand in cells that are numbers."""
    return sum(map(str.isdigit, "".join(cell for row in rows for cell in row.cells if is_number(cell))))
