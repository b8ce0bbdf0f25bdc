"""Divides text into rows and cells, and finds its separator and its header.

Tables, lists and logs are all read through `split_rows`.
"""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from operator import itemgetter

from shardwright.formats.tables.numbers import is_number
from shardwright.formats.wording import counted

SEPARATORS = ("\t", ";", ",", "|")
"""The marks that divide cells as in CSV, in order of preference."""

WORDS = " "
"""As a separator, this stands for any run of spaces and tabs."""

LINES = ""
"""As a separator, this makes one cell of each line."""

LONGEST_ROW_BYTES = 1 << 20
"""Of a row that runs over several lines. A quote that stays open for longer is taken for a stray one."""

_LONGEST_CELL = 2**31 - 1
_IN_QUOTES = re.compile(r'"((?:[^"]|"")*)"')
_WORD = re.compile(r'"([^"]*)"(?!\S)|(\S+(?:\s+[(\[][^()\[\]]*[)\]](?!\S))?)')

HEAD_BYTES = 256 << 10
"""How much of a file's start shows its layout."""

COMMENT = re.compile(r"^(#+([^\S\n].*)?|sep=.?)$", re.MULTILINE)
"""A line that is no row. It needs its space, since a name may start with `#`."""

_ROWS_SEARCHED = 50
_NOT_PART_OF_HEADING = re.compile(r"[(\[](s|secs?|seconds|px|pixels)[)\]]|[\W_]")
_NUMBER_OR_FILE = re.compile(r"[-+0-9.,:]+|.+\.[A-Za-z0-9]{2,3}[0-9m]?")


@dataclass(slots=True)
class Row:
    """A row that is not blank. Its cells are text, so `007` stays `007`, and have no space around them.

    Attributes:
        number: The line on which it starts, or its place in a JSON document, from 1.
        cells: Up to the last one that is not empty.
        line: Its whole text, for lists in which a comma or a space may be part of a name.
        width: The number of its cells, with the empty ones at its end.
        fault: Why its cells cannot be trusted, if they cannot.
    """

    number: int
    cells: tuple[str, ...]
    line: str = ""
    width: int = 0
    fault: str = ""

    def cell(self, column: int | None) -> str:
        """The cell's text, which is empty where the row or the table has no such column."""
        return self.cells[column] if column is not None and column < len(self.cells) else ""


def split_rows(text: str, separator: str, line: int = 1, padding: str | None = None) -> Iterator[Row]:
    """Gives the rows of a text that starts on `line`. A damaged row has a fault, and spoils no other.

    Args:
        padding: The characters to drop around a cell, if not every kind of space.
    """
    csv.field_size_limit(_LONGEST_CELL)
    data, at = text.encode(), 0
    ends = dict(open_quotes(data, separator, 0, len(data)))
    while at < len(data):
        end = ends.get(at) or data.find(b"\n", at) + 1 or len(data)
        row, fault = data[at:end].decode(), ""
        try:
            cells = _cells(row, separator, padding)
        except csv.Error:
            cells, fault = [row], "a carriage return stands in a cell that has no quotes around it"
        if ends.get(at, end) is None:
            fault = 'a quote opens a cell and does not end it. Inside quotes, write " twice'
        width = len(cells)
        while cells and not cells[-1]:
            cells.pop()
        if cells or fault:
            yield Row(line, tuple(cells), cells[0] if separator == LINES else row.strip(), width, fault)
        at, line = end, line + row.count("\n")


def split_words(line: str) -> list[str]:
    """Divides a line at its spaces, except those in quotes or before a unit in brackets."""
    if '"' in line or "(" in line or "[" in line:
        return [quoted or bare for quoted, bare in _WORD.findall(line)]
    return line.split()


def open_quotes(data: bytes, separator: str, start: int, stop: int) -> Iterator[tuple[int, int | None]]:
    """Gives the start of each row whose first line ends inside quotes, with its end if they are ever closed."""
    if separator not in SEPARATORS or data.find(b'"', start, stop) < 0:
        return
    one_line = _row_pattern(separator, r'[^"\n]')
    plain_rows = re.compile(rf'(?:[^"\n]*+\n|{one_line})*+'.encode())
    any_row = re.compile(_row_pattern(separator, '[^"]').encode())
    while start < stop and (run := plain_rows.match(data, start, stop)) and (start := run.end()) < stop:
        row = any_row.match(data, start, start + LONGEST_ROW_BYTES)
        end = row.end() if row and row.end() < start + LONGEST_ROW_BYTES else None
        yield start, end
        start = end or data.find(b"\n", start) + 1 or stop


def width_fault(row: Row, width: int, separator: str) -> str:
    """Says that a row does not have the header's number of cells."""
    if len(row.cells) > width:
        return f"{len(row.cells)} cells where the header has {width}. Put quotes around a cell that holds {separator!r}"
    return f"{counted(row.width, 'cell')} where the header has {width}"


def _row_pattern(separator: str, within_quotes: str) -> str:
    """Matches a row such as `a, "b, c",d`: a cell is in quotes that end it, or does not start with one."""
    mark = re.escape(separator)
    cell = rf'(?: *+"(?:{within_quotes}++|"")*+"[^\S\r\n{mark}]*+|(?! *")[^{mark}\n]*+)'
    return rf"{cell}(?:{mark}{cell})*+\r?(?:\n|\Z)"


def _cells(row: str, separator: str, padding: str | None) -> list[str]:
    if separator == WORDS:
        return split_words(row)
    if separator == LINES:
        row = row.strip().strip(",;\t ")  # A spreadsheet adds empty cells, and quotes.
        cells = [quoted[1].replace('""', '"') if (quoted := _IN_QUOTES.fullmatch(row)) else row]
    elif '"' in row:
        cells = next(csv.reader([row.replace("\r", "\n")], delimiter=separator, skipinitialspace=True))
    else:
        cells = row.split(separator)
    return [cell.strip(padding) for cell in cells]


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
