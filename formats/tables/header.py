"""Finds the separator and the header of a table whose columns may have any names."""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from shardwright.formats.errors import BadInput
from shardwright.formats.tables import heading_key

_ROWS_SEARCHED = 50
_COMMENT = re.compile(r"#+ .|sep=")
_NUMBER = re.compile(r"[-+]?[0-9]+([.,][0-9]+)?")


@dataclass(frozen=True)
class Header:
    """`cells` are as the file has them, and `last_line` is where they end."""

    separator: str
    cells: list[str]
    last_line: int


def find_header(name: str, head: str, headings: Collection[str]) -> Header:
    """The header has most of the `headings` or, failing that, is the first row that is as wide as the usual one."""
    known = set(map(heading_key, headings))
    tables = {mark: list(islice(rows_in(head, mark), _ROWS_SEARCHED)) for mark in "\t;,|"}
    separator = max(tables, key=lambda mark: _evenness(tables[mark]))
    if not _evenness(tables[separator])[0]:
        separator = ","
    if not (rows := tables[separator]):
        raise BadInput("empty", f"{name} has no header and no rows.")

    def named(cells: list[str]) -> int:
        return len(known.intersection(map(heading_key, cells)))

    usual = Counter(len(cells) for _, cells in rows).most_common(1)[0][0]
    width = max(len(tidy(cells)) for _, cells in rows if len(cells) == usual)
    place = next(place for place, (_, cells) in enumerate(rows) if len(tidy(cells)) >= width)
    best = max(range(len(rows)), key=lambda place: named(rows[place][1]))
    if named(rows[best][1]) > max(1, named(rows[place][1])):
        place = best
    line, cells = rows[place]
    numbers = [[bool(_NUMBER.fullmatch(cell)) for cell in tidy(row)] for _, row in rows[place : place + 2]]
    if not named(cells) and any(numbers[0]) and numbers[0] == numbers[-1]:
        raise BadInput(
            "no_header",
            f"{name}, line {line}: this looks like data, and no line above it names all {width} columns. Add a header "
            "or, if this is one, name its columns in --schema.",
        )
    return Header(separator, tidy(cells), line)


def rows_in(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The rows that are neither blank nor comments, each with its last line."""
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        for cells in reader:
            if "".join(cells).strip(" \t;,") and not _COMMENT.match(cells[0]):
                yield reader.line_num, cells


def tidy(cells: list[str], keep: int = 0) -> list[str]:
    """Without space around the cells, and without empty ones at the end beyond `keep`."""
    cells = [cell.strip(" \t\r\n") for cell in cells]
    while len(cells) > keep and not cells[-1]:
        cells.pop()
    return cells


def _evenness(rows: list[tuple[int, list[str]]]) -> tuple[int, int]:
    """How many rows the separator divides alike, and into how many cells. It must divide half of them."""
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return max((count, width) for width, count in widths.items()) if 2 * widths.total() >= len(rows) > 0 else (0, 0)
