"""A table that is held whole, with errors that point into it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from shardwright.formats.errors import UsageError
from shardwright.formats.tables import numbers
from shardwright.formats.tables.delimited import Row
from shardwright.formats.tables.layout import heading_key


@dataclass(frozen=True)
class Table:
    """A file's rows.

    Attributes:
        header: Empty where the file has none.
        separator: What divides cells. Empty for JSON and for a list of plain lines.
        unit: What `Row.number` counts.
    """

    path: str
    header: tuple[str, ...]
    rows: Sequence[Row]
    separator: str = ""
    unit: str = "line"

    def where(self, row: Row) -> str:
        return f"{self.path}, {self.unit} {row.number}"

    def error(self, row: Row, fault: str) -> UsageError:
        return UsageError(f"{self.where(row)}: {fault}")

    def describe_columns(self) -> str:
        return f"Its columns are: {', '.join(self.header)}." if self.header else "It has no header."

    def column(self, headings: Iterable[str], chosen: str | None = None) -> int | None:
        """Finds the first of `headings` that the table has, unless the user has `chosen` a column.

        A choice is a heading, a number from 1, or `none`.
        """
        keys = [heading_key(heading) for heading in self.header]
        for heading in headings if chosen is None else [chosen]:
            if self.header.count(heading) == 1 and chosen is not None:
                return self.header.index(heading)
            if keys.count(key := heading_key(heading)) > 1:
                raise UsageError(f"{self.path} has more than one column called {heading!r}. Rename the others.")
            if key in keys:
                return keys.index(key)
        if chosen is None or chosen.casefold() == "none":
            return None
        width = len(self.header) or max((len(row.cells) for row in self.rows), default=0)
        if chosen.isdecimal() and 1 <= int(chosen) <= width:
            return int(chosen) - 1
        raise UsageError(f"{self.path} has no column {chosen!r}. {self.describe_columns()}")

    def number(self, row: Row, column: int) -> float:
        try:
            return numbers.parse_number(row.cell(column), self._decimal_mark)
        except ValueError as error:
            raise self._cell_error(row, column, error) from None

    def seconds(self, row: Row, column: int) -> float:
        try:
            return numbers.parse_seconds(row.cell(column), self._decimal_mark)
        except ValueError as error:
            raise self._cell_error(row, column, error) from None

    def _cell_error(self, row: Row, column: int, error: ValueError) -> UsageError:
        heading = self.header[column] if self.header else f"column {column + 1}"
        return self.error(row, f"{heading} is {row.cell(column)!r}, which {error}.")

    @cached_property
    def _decimal_mark(self) -> str | None:
        return numbers.find_decimal_mark((cell for row in self.rows for cell in row.cells), self.separator)
