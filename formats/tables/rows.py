"""What all formats of rows have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.formats.tables.delimited import heading_key

MOST_ROW_BYTES = 64 << 20
ROW_TOO_LARGE = "a row has more than 64 MiB. Save such values as files, and name those in the cells."

Column = Any
"""An Arrow array, or a list of Python values where they have no one type. Null or None stands for no value."""


@dataclass(frozen=True, slots=True)
class Span:
    """Whole rows, from `start` to `stop` in the format's own unit, with the number of the first."""

    start: int
    stop: int
    first: int


@dataclass(frozen=True)
class Batch:
    """Rows that are not blank.

    Attributes:
        numbers: The line on which each starts or, in Parquet, its number from 1.
        lines: The text of each, where rows need not have the same columns.
        faults: The number and the fault of each row in between that could not be read.
    """

    numbers: NDArray[np.int64]
    columns: Mapping[str, Column]
    lines: pa.Array | None = None
    faults: Sequence[tuple[int, str]] = ()

    def __len__(self) -> int:
        return len(self.numbers)

    def contents(self) -> pa.Array:
        """All that each row holds as one text, whichever columns are used."""
        if self.lines is not None:
            return self.lines
        return pc.binary_join_element_wise(*(_as_text(each).fill_null("") for each in self.columns.values()), "\x1f")

    def part(self, start: int, stop: int) -> "Batch":
        columns = {name: values[start:stop] for name, values in self.columns.items()}
        return Batch(self.numbers[start:stop], columns, None if self.lines is None else self.lines[start:stop])

    def where(self, kept: NDArray[np.bool_]) -> "Batch":
        """Returns the rows that a mask keeps, without the faults."""
        columns = {
            name: list(compress(values, kept)) if isinstance(values, list) else values.filter(kept)
            for name, values in self.columns.items()
        }
        return Batch(self.numbers[kept], columns, None if self.lines is None else self.lines.filter(kept))

    def up_to(self, last: int) -> "Batch":
        kept = self.part(0, int(self.numbers.searchsorted(last, "right")))
        return replace(kept, faults=[fault for fault in self.faults if fault[0] <= last])


@dataclass(frozen=True)
class RowFile(ABC):
    """How a file is read. It holds nothing open, and its rows are the same however it is cut.

    Attributes:
        decimal_mark: As `find_decimal_mark` gives it.
        unit: What a row's number counts.
        typed: Whether cells have types of their own. Otherwise all are text.
        lists_columns: Whether no row can have other columns than `columns`.
    """

    columns: tuple[str, ...]
    decimal_mark: str | None

    unit: ClassVar[str] = "line"
    typed: ClassVar[bool] = True
    lists_columns: ClassVar[bool] = True

    @abstractmethod
    def spans(self, most_rows: int) -> Iterator[Span]:
        """Cuts the file into spans of about so many rows, and of a few megabytes at most."""

    @abstractmethod
    def batches(self, span: Span | None = None) -> Iterator[Batch]: ...


def find_column(names: Sequence[str], wanted: str) -> str | None:
    """The very name, or else the only one that differs from it just in case and punctuation."""
    if wanted in names:
        return wanted
    key = heading_key(wanted)
    alike = [name for name in names if key and heading_key(name) == key]
    return alike[0] if len(alike) == 1 else None


def cells_of(column: Column) -> list[Any]:
    return column if isinstance(column, list) else list(column.to_pylist())


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_primitive(values.type) or values.type in (pa.string(), pa.large_string()):
        return values.cast(pa.string())
    return pa.array(map(repr, values.to_pylist()), pa.string())
