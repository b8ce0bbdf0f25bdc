"""Finds the numbers that occur twice among more than memory should hold."""

import math
import tempfile
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import xxhash
from numpy.typing import NDArray

from shardwright.formats.columns import as_list

_SORTED_AT_ONCE = 1 << 22
_READ_BYTES = 8 << 20


def repeated_hashes(chunks: Iterable[NDArray[np.uint64]]) -> NDArray[np.uint64]:
    """Returns them in order. They wait in a temporary file, of which each pass takes those with one remainder."""
    with tempfile.TemporaryFile() as file:
        count = sum(file.write(chunk.tobytes()) for chunk in chunks) // 8
        passes = math.ceil(count / _SORTED_AT_ONCE)
        repeated = [np.empty(0, np.uint64)]
        for remainder in range(passes):
            file.seek(0)
            read = (np.frombuffer(data, np.uint64) for data in iter(lambda: file.read(_READ_BYTES), b""))
            own = np.concatenate([hashes[hashes % passes == remainder] for hashes in read])
            own.sort()
            repeated.append(own[1:][own[1:] == own[:-1]])
    return np.unique(np.concatenate(repeated))


def may_repeat(columns: Iterable[pa.ChunkedArray]) -> bool:
    """Says whether some texts hold one twice. By a chance that is tiny, it says so although they do not."""
    texts = (as_list(column.combine_chunks().cast(pa.large_binary()).fill_null(b"")) for column in columns)
    hashes = (np.fromiter(map(xxhash.xxh3_64_intdigest, own), np.uint64, len(own)) for own in texts)
    return bool(len(repeated_hashes(hashes)))
