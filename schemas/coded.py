"""Large arrays of few distinct values, which are stored without ever being whole in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.deflate import Chunk, zeros
from shardwright.formats.tfrecord import Part, Streamed
from shardwright.schemas.encoding.wire import byte_view
from shardwright.schemas.errors import Mismatch

_BLOCK = 4096  # Values. A shorter run of zeros is not worth a segment of its own.
_SLICE = 8 * _BLOCK  # Small enough to stay in the processor's cache until it is compressed.


@dataclass(frozen=True)
class Coded:
    """Stands for the array `table[codes]`, as the value of a `Raw` field. The codes are booleans or unsigned."""

    codes: NDArray[Any]
    table: NDArray[Any]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.table.take(self.codes), dtype)

    def stored(self, table: NDArray[Any]) -> Part:
        """The bytes, given the table as it is stored."""
        if table.ndim != 1:
            raise Mismatch("a flat table", f"one of shape {table.shape}")
        codes = self.codes.ravel()
        codes = codes.view(np.uint8) if codes.dtype == bool else codes
        if codes.dtype.kind != "u" or not self._codes_are_below(len(table)):
            raise Mismatch(f"unsigned codes below {len(table)}", f"{codes.dtype} up to {codes.max(initial=0)}")
        if len(codes) <= _SLICE:
            return byte_view(table.take(codes))
        return Streamed(
            len(codes) * table.itemsize, lambda: _expand(codes, table), (byte_view(codes), byte_view(table))
        )

    def _codes_are_below(self, limit: int) -> bool:
        """Their type mostly settles it, which saves a pass over them."""
        most = 1 if self.codes.dtype == bool else np.iinfo(self.codes.dtype).max
        return bool(most < limit or self.codes.max(initial=0) < limit)


def _expand(codes: NDArray[Any], table: NDArray[Any]) -> Iterator[Chunk]:
    blocks = codes[: len(codes) // _BLOCK * _BLOCK].reshape(-1, _BLOCK)
    code_0_is_zeros = not any(table[:1].tobytes())
    are_empty = (np.bitwise_or.reduce(blocks.view(np.uint64), axis=1) == 0) & code_0_is_zeros  # Eight bytes at a time.
    look_up, start = _look_up_in(table), 0
    for is_empty, run in groupby([*are_empty.tolist(), False]):
        stop = min(len(codes), start + _BLOCK * len(list(run)))
        if is_empty:
            yield from zeros((stop - start) * table.itemsize)
        else:
            for at in range(start, stop, _SLICE):
                yield byte_view(look_up(codes[at : min(stop, at + _SLICE)]))
        start = stop


def _look_up_in(table: NDArray[Any]) -> Callable[[NDArray[Any]], NDArray[Any]]:
    """A cast or a division is two to five times as fast as indexing, so one is used where it gives the same bytes."""
    every_code, last = np.arange(len(table)), max(1, len(table) - 1)
    if table.tobytes() == every_code.astype(table.dtype).tobytes():
        return lambda codes: codes.astype(table.dtype)
    if table.tobytes() == (every_code / last).tobytes():
        return lambda codes: np.divide(codes, last, dtype=np.float64)
    return lambda codes: table.take(codes, mode="clip")
