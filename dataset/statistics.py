"""Works out the exact statistics of any number of vectors, in flat memory."""

import math
from collections.abc import Iterator
from typing import IO

import numpy as np
from numpy.typing import NDArray

from shardwright.dataset.manifest import Statistics

_CHUNK_VALUES = 1 << 18
_SIGN = np.uint32(1 << 31)


class Vectors:
    """Keeps float32 vectors of one width in an empty file, and passes over them a few times to describe them.

    The result depends on their order alone, and not on how many were added at a time.

    >>> import io
    >>> vectors = Vectors(2, io.BytesIO())
    >>> vectors.add(np.array([[0, 10], [100, 10]]))
    >>> statistics = vectors.describe()
    >>> statistics.mean, statistics.std, statistics.q99
    ((50.0, 10.0), (50.0, 0.0), (99.0, 10.0))
    """

    def __init__(self, width: int, file: IO[bytes]) -> None:
        self._width = width
        self._file = file
        self.count = 0

    def add(self, values: NDArray[np.number]) -> None:
        """Takes vectors end to end. One that holds a NaN or an infinity is left out."""
        vectors = np.asarray(values, np.float32).reshape(-1, self._width)
        vectors = vectors[np.isfinite(vectors).all(axis=1)]
        self._file.write(vectors.tobytes())
        self.count += len(vectors)

    def describe(self) -> Statistics:
        """Returns the statistics of one or more vectors. Percentiles are interpolated as NumPy's are."""
        zeros = np.zeros(self._width)
        mean = sum((chunk.sum(axis=0, dtype=np.float64) for chunk in self._chunks()), zeros) / self.count
        squares = sum((np.square(chunk - mean).sum(axis=0) for chunk in self._chunks()), zeros)
        last = self.count - 1
        places = [0, last, 0.01 * last, 0.99 * last]
        ranks = sorted({rank for place in places for rank in (math.floor(place), math.ceil(place))})
        ranked = dict(zip(ranks, self._at_ranks(ranks), strict=True))

        def at(place: float) -> tuple[float, ...]:
            below, above = ranked[math.floor(place)], ranked[math.ceil(place)]
            return tuple(below + (above - below) * (place % 1))

        least, most, q01, q99 = map(at, places)
        std = np.sqrt(squares / self.count)
        return Statistics(count=self.count, mean=mean.tolist(), std=std.tolist(), min=least, max=most, q01=q01, q99=q99)

    def _chunks(self) -> Iterator[NDArray[np.float32]]:
        self._file.seek(0)
        while data := self._file.read(4 * self._width * math.ceil(_CHUNK_VALUES / self._width)):
            yield np.frombuffer(data, np.float32).reshape(-1, self._width)

    def _at_ranks(self, ranks: list[int]) -> NDArray[np.float64]:
        """Returns the rows that would have these numbers if each component were sorted.

        It is a radix selection: each pass counts the values that start with the bytes found so far, by their next byte.
        """
        found = np.zeros((len(ranks), self._width), np.uint32)
        remaining = np.repeat(ranks, self._width).reshape(found.shape)
        for shift in (24, 16, 8, 0):
            counts = np.zeros((len(ranks), self._width * 256), np.int64)
            for chunk in self._chunks():
                starts = _sort_keys(chunk) >> shift
                known, bins = starts >> 8, (starts & 255) + 256 * np.arange(self._width)
                for own, wanted in zip(counts, found, strict=True):
                    own += np.bincount(bins[known == wanted], minlength=len(own))
            by_byte = counts.reshape(*found.shape, 256)
            is_passed = by_byte.cumsum(axis=2) <= remaining[..., None]
            remaining -= (by_byte * is_passed).sum(axis=2)
            found = found << 8 | is_passed.sum(axis=2, dtype=np.uint32)
        return np.where(found & _SIGN, found ^ _SIGN, ~found).view(np.float32).astype(np.float64)


def _sort_keys(values: NDArray[np.float32]) -> NDArray[np.uint32]:
    """Returns integers that are in the same order as the floats."""
    bits = values.view(np.uint32)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)
