"""Reads cells that hold several labels, by giving each label a row of its own."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from shardwright.formats import UsageError
from shardwright.formats.tables import Row, Table
from shardwright.transforms.kinds.clips.columns import listed

_PLAIN_SEPARATORS = (";", "|")


def one_label_per_row(table: Table, columns: Sequence[int], separator: str | None) -> Table:
    """Repeats each row for every label in these columns, which hold the classes' names or their ids.

    Args:
        separator: The user's choice of what divides labels, or `none`. A list in brackets needs no such choice.
    """
    separators = {column: _separator(table, column, separator) for column in columns}
    return replace(table, rows=[each for row in table.rows for each in _rows(table, row, separators)])


def _rows(table: Table, row: Row, separators: dict[int, str | None]) -> Iterator[Row]:
    labels = {column: own for column, by in separators.items() if (own := _labels(row.cell(column), by))}
    counts = set(map(len, labels.values()))
    if len(counts) > 1:
        raise table.error(row, f"it has {min(counts)} and {max(counts)} labels in its columns of names and of ids.")
    for number in range(max(counts, default=1)):
        chosen = dict.fromkeys(separators, "") | {column: own[number] for column, own in labels.items()}
        yield replace(row, cells=tuple(chosen.get(column, cell) for column, cell in enumerate(row.cells)))


def _labels(cell: str, separator: str | None) -> list[str]:
    if (members := listed(cell)) is None:
        members = cell.split(separator) if separator else [cell]
    return [label for member in members if (label := member.strip())]


def _separator(table: Table, column: int, chosen: str | None) -> str | None:
    if chosen is not None:
        return None if chosen == "none" else chosen
    cells = sorted({row.cell(column) for row in table.rows if listed(row.cell(column)) is None})
    for separator in _PLAIN_SEPARATORS:
        if any(separator in cell for cell in cells):
            return separator
    for separator in (",", " "):
        parts = Counter(part for cell in cells for part in set(_labels(cell, separator)))
        divided = [cell for cell in cells if separator in cell]
        if divided and all(part.isdecimal() for part in parts):
            return separator
        # A class's name may have commas too, as `tench, Tinca tinca` has, but its parts then stand nowhere else.
        doubtful = (cell for cell in divided if any(parts[part] > 1 for part in _labels(cell, separator)))
        if separator == "," and (example := next(doubtful, None)):
            raise UsageError(
                f"{table.path}: {example!r} may be one label or several. Pass --label-separator , if commas divide "
                "labels, and otherwise --label-separator none."
            )
    return None
