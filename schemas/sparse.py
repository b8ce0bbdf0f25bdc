"""The field for large arrays that are nearly empty, which are stored as their few rows and decode whole."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shardwright.schemas.encoding.wire import Feature, byte_view
from shardwright.schemas.errors import Mismatch
from shardwright.schemas.fields import Field, Shape, declare_shape, require_shape, resolve, spell
from shardwright.schemas.numeric import Raw

_MOST_BYTES = 2**31 - 1


@dataclass(frozen=True)
class SparseArray:
    """Stands for an array that holds `fill` everywhere but in some rows.

    A row runs along the last axis. In an array of one axis, it is a single value.

    Attributes:
        indices: The number of each of the `rows`, counted in C order. None comes twice.
    """

    shape: tuple[int, ...]
    indices: NDArray[Any]
    rows: NDArray[Any]
    fill: float = 0

    @classmethod
    def of(cls, array: NDArray[Any]) -> Self:
        """Keeps the rows that are not all zeros."""
        rows = array.reshape(-1, *row_shape(array.shape))
        is_set = (rows != 0) | np.signbit(rows)
        indices = np.flatnonzero(is_set.any(axis=1) if rows.ndim > 1 else is_set)
        return cls(array.shape, indices, rows[indices])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        array = np.full(self.shape, self.fill, self.rows.dtype) if self.fill else np.zeros(self.shape, self.rows.dtype)
        # NumPy moves a row several times faster as one opaque item than as a run of numbers.
        item = np.dtype((np.void, array.itemsize * math.prod(row_shape(self.shape))))
        array.reshape(-1).view(item)[self.indices] = self.rows.ravel().view(item)
        return np.asarray(array, dtype)


def row_shape(shape: Shape) -> tuple[int, ...]:
    return (shape[-1] or 1,) if len(shape) > 1 else ()


@dataclass(frozen=True)
class Sparse(Field):
    """An array of which only the rows that hold something are stored. It takes an array or a `SparseArray`.

    Its feature is four little-endian bytes values: the shape and the indices as int32, then the rows and the fill.

    >>> from shardwright.schemas import Schema
    >>> schema, heat = Schema(heat=Sparse("float32", (1000, 1000, 2))), np.zeros((1000, 1000, 2))
    >>> heat[3, 4] = 0.5, 1
    >>> stored = b"".join(schema.encode({"heat": heat}))
    >>> len(stored) < 100, schema.decode(stored)["heat"][3, 4].tolist()
    (True, [0.5, 1.0])
    """

    dtype: DTypeLike
    shape: Shape
    _: KW_ONLY
    min: float | None = None
    max: float | None = None

    list_type = "bytes"

    def __post_init__(self) -> None:
        shape = declare_shape(self.shape)
        if not shape or None in shape[1:]:
            raise ValueError(f"a sparse array needs a shape in which only the first size is open, not {spell(shape)}")
        fill = Raw(self.dtype, (), min=self.min, max=self.max)
        self._settle(shape=shape, dtype=fill.dtype, min=fill.min, max=fill.max)

    @cached_property
    def parts(self) -> tuple[Raw, Raw, Raw, Raw]:
        """The fields of the four stored values."""
        return (
            Raw("int32", (len(self.shape),), min=0),
            Raw("int32", (None,), min=0),
            Raw(self.dtype, (None, *row_shape(self.shape)), min=self.min, max=self.max),
            Raw(self.dtype, ()),
        )

    @property
    def stored_shape(self) -> Shape:
        return (4,)

    def encode(self, value: Any) -> Feature:
        if not isinstance(value, SparseArray):
            array = self.parts[2].domain.convert(value)
            require_shape(self.shape, array.shape)
            value = SparseArray.of(array if array.size else array.reshape(resolve(self.shape, 0)))
        given = value.shape, value.indices, value.rows, value.fill
        arrays = [part.domain.convert(each) for part, each in zip(self.parts, given, strict=True)]
        self._checked(*arrays)
        return Feature(
            "bytes", [byte_view(array.astype(array.dtype.newbyteorder("<"), copy=False)) for array in arrays]
        )

    def decode_values(self, values: Any) -> NDArray[Any]:
        resolve(self.stored_shape, len(values))
        arrays = [part.decode_values([stored]) for part, stored in zip(self.parts, values, strict=True)]
        return np.asarray(self._checked(*arrays))

    def _checked(self, sizes: NDArray[Any], indices: NDArray[Any], rows: NDArray[Any], fill: Any) -> SparseArray:
        shape, row = tuple(sizes.tolist()), row_shape(self.shape)
        require_shape(self.shape, shape)
        if math.prod(shape) * rows.itemsize > _MOST_BYTES:
            raise Mismatch("an array of less than 2 GiB", f"shape {shape}")
        require_shape((len(indices), *row), rows.shape)
        count = math.prod(shape) // math.prod(row)
        if len(indices) and indices.max() >= count:
            raise Mismatch(f"indices below {count}", str(indices.max()))
        if len(indices) < count:
            self.parts[2].domain.convert(fill)
        return SparseArray(shape, indices, rows, fill.item())
