"""Divides text into rows and cells. Tables, lists and logs are all read through `split_rows`."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass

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
    return f"{row.width} cell(s) where the header has {width}"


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
