"""Finds the header and the separator of a table that was saved as text."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice

from shardwright.formats.errors import UsageError
from shardwright.formats.tables.table import Row, Table, heading_key

_LINES_SEARCHED = 50
_COMMENT = re.compile(r"#+(\s|$)|sep=.$")
_NUMBER_OR_FILE = re.compile(r"[-+0-9.,:]+|.+\.[A-Za-z0-9]{2,3}[0-9m]?")


def parse_delimited(path: str, text: str, headings: frozenset[str]) -> Table:
    lines = text.split("\n")
    filled = ((place, line) for place, line in enumerate(lines) if line.strip(" \t,;"))
    top = list(islice(filled, _LINES_SEARCHED))
    if not (found := _find_header(top, headings)):
        separator = _common_separator([line for _, line in top if not _COMMENT.match(line)])
        return Table(path, (), list(_rows(path, lines, 0, separator, keep_lines=True)), separator)
    place, separator = found
    header = _cells(lines[place].lstrip("# ") if separator == " " else lines[place], separator)
    table = Table(
        path, header, [row for row in _rows(path, lines, place + 1, separator) if row.cells != header], separator
    )
    for row in table.rows:
        if len(row.cells) > len(header):
            raise table.error(
                row,
                f"{len(row.cells)} cells where the header has {len(header)}. "
                f"Put quotes around a name or number that holds {separator!r}.",
            )
    return table


def _find_header(top: Sequence[tuple[int, str]], headings: frozenset[str]) -> tuple[int, str] | None:
    """The place and separator of the line that looks most like a header."""
    candidates = []
    for separator in ("\t", ";", ",", "|", "", " "):
        widest_above = 0
        for place, line in top:
            cells = _cells(line.lstrip("# "), separator)
            known = sum(heading_key(cell) in headings for cell in cells)
            divided = len(cells) > 1
            if separator == " ":  # Or any title with a heading among its words would do.
                plausible = divided and known == len(cells)
            else:  # One known word may be a class or a video of that name, unless only a title precedes it.
                plausible = divided == bool(separator) and (known > 1 or (known == 1 and widest_above < len(cells)))
            if plausible and not any(map(_NUMBER_OR_FILE.fullmatch, cells[:1] if known > 1 else cells)):
                # A visible separator or a tab beats a lone heading, and that beats spaces.
                rank = (bool(separator.strip(" ")), separator != " ", known, -place)
                candidates.append((rank, place, separator))
            if not _COMMENT.match(line):
                widest_above = max(widest_above, len(cells))
    return max(candidates)[1:] if candidates else None


def _common_separator(lines: Sequence[str]) -> str:
    """Neither a space nor `|` counts, because names hold them. Only the caller can divide such a line."""
    for separator in "\t;,":
        divided = [len(_cells(line, separator)) > 1 for line in lines]
        if 2 * sum(divided) >= len(lines) > 0:
            return separator
    return ""


def _cells(line: str, separator: str) -> tuple[str, ...]:
    if not separator:
        line = line.strip().rstrip(",;\t ")
        if len(line) > 1 and line[0] == line[-1] == '"' and '"' not in line[1:-1].replace('""', ""):
            line = line[1:-1].replace('""', '"').strip()
        return (line,) if line else ()
    if separator == " ":
        line = line.replace("\t", " ").strip()
    try:
        return _tidy(next(csv.reader([line], delimiter=separator, skipinitialspace=True)))
    except csv.Error:
        return (line,)


def _tidy(cells: list[str]) -> tuple[str, ...]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return tuple(cells)


def _rows(path: str, lines: list[str], start: int, separator: str, keep_lines: bool = False) -> Iterator[Row]:
    if separator in ("", " "):
        for number, line in enumerate(islice(lines, start, None), start + 1):
            if not _COMMENT.match(line) and (cells := _cells(line, separator)):
                yield Row(number, cells, cells[0] if keep_lines else "")
        return
    body = ("\n" if _COMMENT.match(line) else line + "\n" for line in islice(lines, start, None))
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True)
    first = start
    try:
        for raw in reader:
            after = start + reader.line_num
            if after > first + 1:  # A cell of several lines, or a stray quote that has swallowed the rows below.
                list(csv.reader((line.rstrip() for line in lines[first:after]), delimiter=separator, strict=True))
            if cells := _tidy(raw):
                yield Row(first + 1, cells, lines[first].strip() if keep_lines else "")
            first = after
    except csv.Error:
        raise UsageError(f"{path}, line {first + 1}: a quote opens here and is not closed.") from None
