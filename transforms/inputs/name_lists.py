"""Lists without a header, whose lines begin with a source's name. Only the sources can tell where that name ends."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from shardwright.formats.names import is_image, is_video
from shardwright.formats.tables import Row, Table, whole_number
from shardwright.formats.tables.delimited import split_words
from shardwright.transforms.inputs.matching import Matcher

_SPACE = re.compile(r"\s+")
_QUOTED = re.compile(r'"([^"]+)"\s+(.+)')
_TITLE_LINES = 5


def divide_lines(table: Table, matcher: Matcher, values: Collection[str] = ()) -> tuple[Table, list[Row]]:
    """Gives each row a name as its first cell, and what follows the name as the others.

    Args:
        values: Words in lower case that are no part of a name where they end a line whose source is missing.

    Returns:
        The table, and the lines at its top that are a title or an unknown header rather than rows.
    """
    if table.header:
        return table, []
    rows = [_divide(row, matcher) if row.line else row for row in table.rows]
    endings = {*values, *(row.cells[1].lower() for row in rows if len(row.cells) == 2 and matcher.knows(row.cells[0]))}
    rows = [_cut_ending(row, endings, matcher) for row in rows]
    first = next((place for place, row in enumerate(rows[: _TITLE_LINES + 1]) if matcher.knows(row.cell(0))), 0)
    titles = _titles(rows[:first], rows[first:], endings) if first else []
    return replace(table, rows=[row for row in rows[:first] if row not in titles] + rows[first:]), titles


def divide_words(table: Table, name_first: bool) -> Table:
    """Makes a cell of each word, for one who has chosen columns by number in a list that only has spaces."""
    if table.header or table.separator:
        return table

    def divided(row: Row) -> Row:
        kept = row.cells[:1] if name_first else ()
        rest = " ".join(row.cells[len(kept) :])
        return replace(row, cells=(*kept, *split_words(rest)))

    return replace(table, rows=[divided(row) if row.line else row for row in table.rows])


def _titles(top: Sequence[Row], rest: Sequence[Row], endings: Collection[str]) -> list[Row]:
    """The lines above the first known source that are unlike the rest. The others name sources that are missing."""
    shapes = {_shape(row) for row in rest}
    words = {ending for ending in endings if whole_number(ending) is None}  # A title may well end in a number.
    return [
        row
        for row in top
        if _shape(row) not in shapes and not is_video(row.cell(0)) and row.cell(1).lower() not in words
    ]


def _cut_ending(row: Row, endings: Collection[str], matcher: Matcher) -> Row:
    """Divides the line of a missing source before a value that other lines end in."""
    if row.line and len(row.cells) == 1 and not matcher.knows(line := row.cells[0]):
        for space in _SPACE.finditer(line):
            if line[space.end() :].lower() in endings:
                return _with_name(row, line[: space.start()], line[space.end() :])
    return row


def _shape(row: Row) -> tuple[int, bool, bool]:
    return len(row.cells), is_video(row.cell(0)), " " in row.cell(0)


def _divide(row: Row, matcher: Matcher) -> Row:
    """A name ends at a closing quote, else at an extension, else where it fits a source, else before a last number."""
    if len(row.cells) > 1 and (is_video(row.cells[0]) or matcher.knows(row.cells[0])):
        return row
    line = row.line if len(row.cells) > 1 else row.cells[0]
    if quoted := _QUOTED.fullmatch(line):
        return _with_name(row, quoted[1], quoted[2])
    cuts = [(line[: space.start()], line[space.end() :]) for space in _SPACE.finditer(line)]
    if not cuts and len(row.cells) == 1:
        return row
    for name, rest in cuts:
        if is_video(name) or is_image(name):
            return _with_name(row, name, rest)
    for name, rest in [(line, ""), *reversed(cuts)]:
        if matcher.knows(name):
            return _with_name(row, name, rest)
    if len(row.cells) == 1 and whole_number(cuts[-1][1]) is not None:
        return _with_name(row, *cuts[-1])
    return row


def _with_name(row: Row, name: str, rest: str) -> Row:
    """The rest is one cell, such as `playing guitar`, unless it is all numbers."""
    words = rest.split()
    if all(whole_number(word) is not None for word in words):
        return replace(row, cells=(name, *words))
    return replace(row, cells=(name, rest.strip('"') if len(split_words(rest)) == 1 else rest))
