"""Gathers records that are read one by one into the `Rows` that the engine takes."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

from shardwright.transforms.recipe import Rows

Other = TypeVar("Other")

SPAN_ROWS = 50_000
SPAN_BYTES = 256 << 20
"""A source that has more records or bytes than these is cut into spans."""

COPIED_BYTES_PER_S = 200e6
SECONDS_PER_ROW = 2e-5

_BATCH_ROWS, _BATCH_BYTES = 10_000, 4 << 20


class Row(NamedTuple):
    """One row of `Rows`. Identical records have the same `content`."""

    key: str
    payload: bytes
    source: str
    row_hash: int | None
    content: bytes


def in_batches(rows: Iterable[Row | Other]) -> Iterator[Rows | Other]:
    """All that is no `Row` is passed on as it is."""
    batch: list[Row] = []
    size = 0
    for row in rows:
        if not isinstance(row, Row):
            yield row
            continue
        batch.append(row)
        size += len(row.payload)
        if len(batch) == _BATCH_ROWS or size >= _BATCH_BYTES:
            yield _as_columns(batch)
            batch, size = [], 0
    if batch:
        yield _as_columns(batch)


def _as_columns(batch: list[Row]) -> Rows:
    import pyarrow as pa

    keys, payloads, sources, row_hashes, contents = zip(*batch, strict=True)
    return Rows(
        keys=pa.array(keys, pa.string()),
        payloads=pa.array(payloads, pa.large_binary()),
        sources=pa.array(sources, pa.string()),
        anonymous=pa.array(contents, pa.large_binary()),
        row_hashes=pa.array(row_hashes, pa.uint64()),
    )
