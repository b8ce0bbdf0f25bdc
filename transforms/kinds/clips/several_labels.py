"""Reads cells that hold several labels, by giving each label a row of its own."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace

from shardwright.formats import UsageError
from shardwright.formats.tables import Row, Table, heading_key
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
    if table.header and heading_key(table.header[column]) == "template":  # Those of Something-Something are sentences.
        return None
    cells = sorted({row.cell(column) for row in table.rows if listed(row.cell(column)) is None})
    for separator in _PLAIN_SEPARATORS:
        if any(separator in cell for cell in cells):
            return separator
    for separator in (",", " "):
        divided = {cell: _labels(cell, separator) for cell in cells if separator in cell}
        if divided and all(part.isdecimal() for cell in cells for part in _labels(cell, separator)):
            return separator
        if example := _doubtful(divided, set(cells), separator):
            raise UsageError(
                f"{table.path}: {example!r} may be one label or several. Pass --label-separator {separator!r} if "
                "that divides labels, and otherwise --label-separator none."
            )
    return None


def _doubtful(divided: Mapping[str, Sequence[str]], cells: Set[str], separator: str) -> str | None:
    """Finds a cell whose parts look like labels of their own. Those of `tench, Tinca tinca` or `ice cream` do not."""
    if separator == " ":
        return next((cell for cell, parts in divided.items() if cells >= set(parts)), None)
    uses = Counter([*cells, *(part for parts in divided.values() for part in set(parts))])
    return next((cell for cell, parts in divided.items() if any(uses[part] > 1 for part in parts)), None)
