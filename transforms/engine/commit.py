"""Turns the records in a scratch file into a part."""

import os
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from shardwright.formats.deflate import Chunk
from shardwright.transforms.engine.parts import Entry, write_part
from shardwright.transforms.engine.run import Run
from shardwright.transforms.engine.spool import Spooled
from shardwright.transforms.engine.spool_rows import as_batch
from shardwright.transforms.engine.stretches import SMALL_BYTES, Integers, between, joined, starts_of
from shardwright.transforms.hashing import shuffled

_COPY_BYTES = 4 << 20
_SMALL_IN_MEMORY_BYTES = 64 << 20


def commit(
    run: Run, descriptor: int, entries: Sequence[Entry], pieces: Sequence[Spooled], splits: Sequence[str]
) -> str:
    """The pieces' records lie in the open file one after another. Gives the part's name.

    They are put in the order of the shards, so that a shard takes its share of the part in one read. Under another
    seed or other splits it only takes more reads.
    """
    table = _table(pieces)
    split_numbers = np.unique(splits, return_inverse=True)[1][table["piece"].to_numpy()]
    order = np.arange(len(table))
    if run.options.shuffle:
        order = np.argsort(shuffled(table["key_hash"].to_numpy(), run.options.seed))
    order = order[np.argsort(split_numbers[order], kind="stable")]
    records = _read(descriptor, starts_of(table["length"].to_numpy()), order)
    table = table.take(order)
    table = table.append_column("offset", [starts_of(table["length"].to_numpy())[:-1]])
    return write_part(run.shelf, entries, table, records)


def _table(pieces: Sequence[Spooled]) -> pa.Table:
    """A recipe gives either single records or batches, so these are in the order of the file."""
    singles = as_batch([record for piece in pieces for record in piece.singles])
    stored = pa.Table.from_batches([singles, *(batch for piece in pieces for batch in piece.batches)])
    counts = np.array([piece.records for piece in pieces])
    piece = np.arange(len(pieces)).repeat(counts)
    ordinal = np.arange(len(stored)) - starts_of(counts)[piece]
    return stored.append_column("piece", [piece.astype(np.int32)]).append_column("ordinal", [ordinal])


def _read(descriptor: int, edges: Integers, order: Integers) -> Iterator[Chunk]:
    """The records that lie between the edges, in that order."""
    if 0 < (total := int(edges[-1])) < min(SMALL_BYTES * len(order), _SMALL_IN_MEMORY_BYTES):
        yield joined(between(os.pread(descriptor, total, 0), edges).take(order))
        return
    for start, stop in zip(edges[order].tolist(), edges[order + 1].tolist(), strict=True):
        for at in range(start, stop, _COPY_BYTES):
            yield os.pread(descriptor, min(_COPY_BYTES, stop - at), at)
