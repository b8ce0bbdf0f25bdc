"""Reads a split's index, a row group at a time."""

import bisect
from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardwright.dataset.index import COLUMNS, OPTIONAL_COLUMNS, ROW_GROUP
from shardwright.formats import storage
from shardwright.formats.errors import DataError

_ROWS_AT_ONCE = 256  # A shard of large records needs only a few rows of its group as Python values.


def read_rows(path: str, columns: Sequence[str], start: int = 0) -> Generator[pa.Table, None, None]:
    """Yields the rows from `start` on, each table ending where a row group does. What an older index lacks is null."""
    first, skipped = divmod(start, ROW_GROUP)
    try:
        with storage.open(path) as file:
            index = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
            absent = [name for name in columns if name not in index.schema_arrow.names]
            if required := set(absent) - OPTIONAL_COLUMNS:
                raise DataError(f"{path} is not a Shardwright index: it has no column {min(required)!r}.")
            for group in range(first, index.num_row_groups):
                rows = index.read_row_group(group, list(columns), use_threads=False)
                for name in absent:
                    rows = rows.append_column(name, pa.nulls(len(rows), COLUMNS[name]))
                yield rows.select(list(columns))[skipped if group == first else 0 :]
    except FileNotFoundError:
        raise DataError(f"{path} is missing. Copy the whole dataset, or build it again.") from None
    except (pa.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None):  # Parquet's own faults are OSErrors too, but have no number.
            raise
        raise DataError(f"{path} is damaged ({error}). Copy the dataset or build it again.") from error


def each_row(path: str, columns: Sequence[str], start: int = 0) -> Generator[dict[str, Any], None, None]:
    """As `read_rows`, a row at a time."""
    with closing(read_rows(path, columns, start)) as tables:
        for table in tables:
            for batch in table.to_batches(_ROWS_AT_ONCE):
                yield from batch.to_pylist()


class SortedColumn:
    """A column of names, read once and searched by halves. It takes their bytes and 16 more for each."""

    def __init__(self, path: str, column: str) -> None:
        chunks = [chunk for rows in read_rows(path, [column]) for chunk in rows[column].cast(pa.large_string()).chunks]
        self._names = pa.chunked_array(chunks, pa.large_string()).combine_chunks()
        self._rows = pc.sort_indices(self._names).to_numpy()  # Stable, and UTF-8 sorts as Python's text does.

    def first(self, name: str) -> int | None:
        """The number of the first row that has the name."""
        at = bisect.bisect_left(self._rows, name, key=self._name_of)
        return int(self._rows[at]) if at < len(self._rows) and self._name_of(self._rows[at]) == name else None

    def _name_of(self, row: int) -> str:
        return str(self._names[row].as_py())
