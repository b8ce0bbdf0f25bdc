"""Reads records back from their parts, with neighbours sharing a read, and verifies each."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise, starmap

import numpy as np
import pyarrow as pa

from shardwright.formats import storage
from shardwright.formats.deflate import Chunk
from shardwright.formats.tfrecord import crc32c_of_each
from shardwright.formats.threads import map_requests
from shardwright.transforms.engine import parts
from shardwright.transforms.engine.stretches import SMALL_BYTES, Integers, inverse, joined, listed, starts_of, stretches
from shardwright.transforms.engine.windows import Window

# As much as is read in vain between two records, rather than asked for in two reads.
_LOCAL_GAP_BYTES, _REMOTE_GAP_BYTES = 8 << 10, 256 << 10


@dataclass(frozen=True)
class _Read:
    """A range of a part, and the records in it."""

    path: str
    data: bytes
    offsets: Integers
    lengths: Integers
    crcs: Integers

    def as_chunks(self) -> list[Chunk]:
        # Slices of bytes are copies, which let go of the gaps.
        data = self.data if self.lengths.sum() < len(self.data) else memoryview(self.data)
        records = [data[offset : offset + length] for offset, length in zip(self.offsets, self.lengths, strict=True)]
        self._verify(records)
        return records

    def as_array(self) -> pa.Array:
        records = stretches(self.data, self.offsets, self.lengths)
        self._verify(listed(records))
        return records

    def _verify(self, records: Iterable[Chunk]) -> None:
        if crc32c_of_each(records) != self.crcs.tolist():
            parts.discard(self.path)


def fetch(shelf: str, window: Window) -> list[Chunk]:
    """The stored bytes of each of the window's segments. Raises `DamagedPart`."""
    rows = window.rows
    order = np.lexsort([rows["offset"].to_numpy(), rows["part"].indices.to_numpy()])
    reads = _read(shelf, rows, order)
    read_as = inverse(order)
    before = starts_of(rows["length"].to_numpy())
    if before[-1] < SMALL_BYTES * len(rows):
        stored = joined(pa.concat_arrays([read.as_array() for read in reads]).take(read_as))
        return [stored[start:stop] for start, stop in pairwise(before[window.edges])]
    records = [record for read in reads for record in read.as_chunks()]
    segments = ([records[at] for at in read_as[start:stop]] for start, stop in pairwise(window.edges))
    return [segment[0] if len(segment) == 1 else b"".join(segment) for segment in segments]


def _read(shelf: str, rows: pa.RecordBatch, order: Integers) -> Iterator[_Read]:
    """`order` sorts the rows by part and offset."""
    gap = _REMOTE_GAP_BYTES if storage.is_remote(shelf) else _LOCAL_GAP_BYTES
    names = rows["part"]
    part, offset, length, crc = (
        column.to_numpy()[order] for column in (names.indices, rows["offset"], rows["length"], rows["crc"])
    )
    apart = (part[1:] != part[:-1]) | (offset[1:] - (offset + length)[:-1] > gap)
    edges = [0, *(np.flatnonzero(apart) + 1).tolist(), len(order)]

    def read(together: slice) -> _Read:
        path, starts = storage.join(shelf, names.dictionary[part[together.start]].as_py()), offset[together]
        wanted = int(starts[-1] + length[together][-1] - starts[0])
        data = parts.read_range(path, int(starts[0]), wanted)
        if len(data) < wanted:
            parts.discard(path)
        return _Read(path, data, starts - starts[0], length[together], crc[together])

    return map_requests(read, starmap(slice, pairwise(edges)), shelf)
