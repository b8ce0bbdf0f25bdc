"""Reads a split's index, a row group at a time.

Given what a manifest says of the `split`, each function raises `DataError` for an index that belongs to another.
"""

import bisect
import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from shardwright.dataset.index import COLUMNS, OPTIONAL_COLUMNS, ROW_GROUP, SHARDS_DIGEST, shards_digest
from shardwright.dataset.manifest import OPEN_AGAIN, SplitInfo, not_as_listed, require_contents
from shardwright.formats import DataError, storage
from shardwright.formats.columns import as_list

_ROWS_AT_ONCE = 1024  # A shard of large records needs only a few rows of its group as Python values.


def read_rows(
    path: str, columns: Sequence[str], start: int = 0, split: SplitInfo | None = None
) -> Generator[pa.Table, None, None]:
    """Yields the rows from `start` on, each table ending where a row group does. What an older index lacks is null."""
    first, skipped = divmod(start, ROW_GROUP)
    with open_index(path, split) as index:
        for group in range(first, index.num_row_groups):
            yield _read_group(path, index, group, columns)[skipped if group == first else 0 :]


def each_row(
    path: str, columns: Sequence[str], start: int = 0, split: SplitInfo | None = None
) -> Generator[tuple[Any, ...], None, None]:
    """As `read_rows`, with each row as a tuple."""
    with closing(read_rows(path, columns, start, split)) as tables:
        for table in tables:
            for batch in table.to_batches(_ROWS_AT_ONCE):
                yield from zip(*map(as_list, batch.columns), strict=True)


def read_groups(path: str, columns: Sequence[str], groups: Iterable[int], split: SplitInfo) -> Iterator[pa.Table]:
    """Yields some row groups from one opening of the file, which saves two requests for each in a bucket."""
    with open_index(path, split) as index:
        for group in groups:
            rows = _read_group(path, index, group, columns) if group < index.num_row_groups else ()
            if len(rows) != min(ROW_GROUP, index.metadata.num_rows - group * ROW_GROUP):
                raise DataError(f"{path} has other row groups than Shardwright writes. Build the dataset again.")
            yield rows


def rows_at(path: str, columns: Sequence[str], numbers: Iterable[int], split: SplitInfo) -> list[dict[str, Any]]:
    """Returns the rows with these rising numbers."""
    rows = []
    with open_index(path, split) as index:
        for group, wanted in itertools.groupby(numbers, lambda number: number // ROW_GROUP):
            table = _read_group(path, index, group, columns)
            rows += table.take([number % ROW_GROUP for number in wanted]).to_pylist()
    return rows


@contextmanager
def open_index(path: str, split: SplitInfo | None) -> Iterator[pq.ParquetFile]:
    """Opens the Parquet file. A fault in it, also while the block reads it, raises `DataError`."""
    try:
        with storage.open(path) as file:
            index = pq.ParquetFile(file, page_checksum_verification=True, pre_buffer=False)
            if split:
                digest = (index.metadata.metadata or {}).get(SHARDS_DIGEST)
                if digest is None:
                    require_contents(path, split.index)
                elif digest != shards_digest(split.shards):
                    raise not_as_listed(path)
                if index.metadata.num_rows != sum(shard.records for shard in split.shards):
                    raise not_as_listed(path)
            yield index
    except FileNotFoundError:
        raise DataError(f"{path} is missing. {OPEN_AGAIN}") from None
    except (pa.ArrowInvalid, OSError) as error:
        if getattr(error, "errno", None):  # Parquet's own faults are OSErrors too, but have no number.
            raise
        raise DataError(f"{path} is damaged ({error}). Copy the dataset or build it again.") from error


def _read_group(path: str, index: pq.ParquetFile, group: int, columns: Sequence[str]) -> pa.Table:
    rows = index.read_row_group(group, list(columns), use_threads=False)
    for name in sorted(set(columns).difference(rows.column_names)):
        if name not in OPTIONAL_COLUMNS:
            raise DataError(f"{path} is not a Shardwright index: it has no column {name!r}.")
        rows = rows.append_column(name, pa.nulls(len(rows), COLUMNS[name]))
    return rows.select(list(columns))


class SortedColumn:
    """A column of names, read once and searched by halves. It takes their bytes and 16 more for each."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        chunks = [chunk for rows in tables for chunk in rows.column(0).cast(pa.large_string()).chunks]
        self._names = pa.chunked_array(chunks, pa.large_string()).combine_chunks()
        self._rows = pc.sort_indices(self._names).to_numpy()  # Stable, and UTF-8 sorts as Python's text does.

    def first(self, name: str) -> int | None:
        """The number of the first row that has the name."""
        at = bisect.bisect_left(self._rows, name, key=self._name_of)
        return int(self._rows[at]) if at < len(self._rows) and self._name_of(self._rows[at]) == name else None

    def _name_of(self, row: int) -> str:
        return str(self._names[row].as_py())
