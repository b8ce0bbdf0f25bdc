"""The fields that hold numbers: in an int64 list, in a float list, or as the bytes of an array."""

import functools
import math
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shardwright.schemas.coded import Coded
from shardwright.schemas.encoding.wire import Feature, byte_view
from shardwright.schemas.errors import Mismatch, describe
from shardwright.schemas.fields import Field, Shape, declare_shape, require_shape, resolve

_INTEGERS = ("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
_FLOATS = ("float16", "float32", "float64")
_INT64_MAX = 2**63 - 1
_WHOLE_IN_32_BITS = 2**24
_FEW = 16  # So few numbers are compared sooner in Python than NumPy starts.


def declare_dtype(dtype: Any, allowed: tuple[str, ...]) -> str:
    try:
        name = None if dtype is None else str(np.dtype(dtype).name)
    except (TypeError, ValueError, SyntaxError):
        name = None
    if name is None or name not in allowed:
        raise ValueError(f"dtype must be one of {', '.join(allowed)}, not {dtype!r}")
    return name


def declare_bound(name: str, bound: object) -> float | None:
    if bound is None:
        return None
    with suppress(OverflowError):  # An integer may be too long for any float.
        if isinstance(bound, Real) and not isinstance(bound, bool) and math.isfinite(bound):
            return int(bound) if isinstance(bound, Integral) else float(bound)
    raise ValueError(f"{name} must be a finite number, not {bound!r}")


def lost_in_32_bits(numbers: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Marks the numbers that a float32 does not give back as written. It gives back 0.1, but not 48.1234567."""
    with np.errstate(all="ignore"):
        narrow = numbers.astype(np.float32)
        lost: NDArray[np.bool_] = (narrow != numbers) & np.isfinite(numbers)
        doubted = lost & (abs(numbers) < _WHOLE_IN_32_BITS)
        given, narrow = numbers[doubted], narrow[doubted]
        # Most numbers have up to seven digits, and rounding to those is many times quicker than printing.
        scale = 10.0 ** (6 - np.floor(np.log10(abs(given))))
        differs = np.rint(narrow * scale) / scale != given
    if differs.any():
        import pyarrow as pa

        printed = pa.array(narrow[differs]).cast(pa.string()).cast(pa.float64()).to_numpy()
        differs[differs] = printed != given[differs]
    lost[doubted] = differs
    return lost


def require_whole_part(value: Any) -> None:
    """Refuses a number, such as a time or an id, that 32 bits would change before its decimal point."""
    given = np.asarray(value)
    if not given.size or max(map(abs, _extremes(given))) < _WHOLE_IN_32_BITS:
        return
    with np.errstate(over="ignore"):
        ruined = (abs(given) >= _WHOLE_IN_32_BITS) & (abs(given) < 2.0**64) & (given.astype(np.float32) != given)
    if ruined.any():
        expected = 'a number that 32 bits hold (Raw("float64", shape) in a schema keeps all 64, and Float() rounds)'
        raise Mismatch(expected, _first(given, ruined))


class Domain:
    """The numbers that a field allows: those that its dtype can hold, within its range."""

    def __init__(self, dtype: DTypeLike, low: float | None, high: float | None, finite: bool = True) -> None:
        self.dtype: np.dtype[Any] = np.dtype(dtype)
        self._finite = finite
        self._is_float = self.dtype.kind == "f"
        if self._is_float:
            # Bounds are rounded as values are, or 0.1 would exceed a maximum of 0.1.
            with np.errstate(over="ignore"):
                self.low: float = -math.inf if low is None else np.array(low, self.dtype).item()
                self.high: float = math.inf if high is None else np.array(high, self.dtype).item()
        else:
            self.low, self.high = self._limits(self.dtype)
            self.low = self.low if low is None else max(low, self.low)
            self.high = self.high if high is None else min(high, self.high)
        if self.low > self.high:
            raise ValueError(f"no {self.dtype} lies between min {low} and max {high}")

    @staticmethod
    @functools.cache
    def _limits(dtype: np.dtype[Any]) -> tuple[int, int]:
        return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)

    def convert(self, value: Any) -> NDArray[Any]:
        """The value as an array of the dtype, which is the value itself where it is one already."""
        try:
            array = np.asarray(value)
        except ValueError:
            raise Mismatch("rows of equal length", describe(value)) from None
        if not array.size:
            return np.empty(array.shape, self.dtype)
        if array.dtype.kind not in ("biuf" if self._is_float else "biu"):
            raise Mismatch("numbers" if self._is_float else f"integers that fit {self.dtype}", describe(value))
        if self._is_float:
            return self._convert_floats(array)
        least, most = self._limits(array.dtype)
        if least < self.low or most > self.high:
            self._require_range(array, *_extremes(array))
        return array.astype(self.dtype, copy=False)

    def _convert_floats(self, given: NDArray[Any]) -> NDArray[Any]:
        array = given
        if given.dtype != self.dtype:
            with np.errstate(over="ignore"):
                array = given.astype(self.dtype)
        least, most = _extremes(array)
        if not (math.isfinite(least) and math.isfinite(most)):
            if (overflowed := np.isinf(array) & np.isfinite(given)).any():
                raise Mismatch(f"numbers that fit {self.dtype}", _first(given, overflowed))
            if self._finite:
                raise Mismatch("finite numbers", _first(array, ~np.isfinite(array)))
            least, most = np.fmin.reduce(array, None), np.fmax.reduce(array, None)  # These pass over NaN.
        self._require_range(array, least, most)
        return array

    def _require_range(self, array: NDArray[Any], least: float, most: float) -> None:
        if least < self.low or most > self.high:
            is_low = least < self.low
            low, high = (self.dtype.type(bound) if self._is_float else bound for bound in (self.low, self.high))
            expected = f"{low!s}" if low == high else f"at least {low!s}" if is_low else f"at most {high!s}"
            raise Mismatch(expected, _first(array, array == (least if is_low else most)))


def _extremes(array: NDArray[Any]) -> tuple[float, float]:
    """The least and the greatest value, or NaN where there is one. A large array is not copied."""
    if array.size <= _FEW:
        values = array.ravel().tolist()
        if not math.isnan(sum(values)):  # Python's `min` and `max` may pass over a NaN.
            return min(values), max(values)
    return array.min().item(), array.max().item()


def _first(array: NDArray[Any], wrong: NDArray[np.bool_]) -> str:
    place = np.unravel_index(wrong.argmax(), wrong.shape)
    return f"{array[place]!s} at {[int(index) for index in place]}" if place else str(array[()])


class _Numbers(Field):
    shape: Shape
    dtype: DTypeLike
    min: float | None
    max: float | None
    domain: Domain

    def _declare(self, dtypes: tuple[str, ...], finite: object = True) -> None:
        if not isinstance(finite, bool):
            raise ValueError(f"finite must be true or false, not {finite!r}")
        self._settle(
            shape=declare_shape(self.shape),
            dtype=declare_dtype(self.dtype, dtypes),
            min=declare_bound("min", self.min),
            max=declare_bound("max", self.max),
        )
        self._settle(domain=Domain(self.dtype, self.min, self.max, finite))

    def _array(self, value: Any) -> NDArray[Any]:
        array = self.domain.convert(value)
        require_shape(self.shape, array.shape)
        return array

    def decode_values(self, values: Any) -> Any:
        return self.domain.convert(np.asarray(values).reshape(resolve(self.shape, len(values))))[()]


@dataclass(frozen=True)
class Int(_Numbers):
    """Integers in an int64 list. They must fit `dtype`, and decode to it. Floats are refused, even whole ones."""

    shape: Shape = ()
    dtype: DTypeLike = "int64"
    _: KW_ONLY
    min: float | None = None
    max: float | None = None

    list_type = "int64"

    def __post_init__(self) -> None:
        self._declare(_INTEGERS)
        self.domain.high = min(self.domain.high, _INT64_MAX)

    def encode(self, value: Any) -> Feature:
        if type(value) is int and not self.shape and self.domain.low <= value <= self.domain.high:
            return Feature("int64", [value])  # Most values are such, and NumPy would take ten times as long.
        return Feature("int64", self._array(value).reshape(-1))


@dataclass(frozen=True)
class Float(_Numbers):
    """Numbers in a float list, which has 32 bits whatever `dtype` they decode to. `Raw` keeps all 64.

    NaN and infinities are refused unless `finite` is False. With float64, so is a number whose whole part would change.
    """

    shape: Shape = ()
    dtype: DTypeLike = "float32"
    _: KW_ONLY
    min: float | None = None
    max: float | None = None
    finite: bool = True

    list_type = "float"

    def __post_init__(self) -> None:
        self._declare(_FLOATS, self.finite)
        if self.dtype == "float64":
            self._settle(domain=Domain(np.float32, self.min, self.max, self.finite))

    def encode(self, value: Any) -> Feature:
        array = self._array(value)
        if self.dtype == "float64":
            require_whole_part(value)
        return Feature("float", array.reshape(-1))

    def decode_values(self, values: Any) -> Any:
        return super().decode_values(values).astype(self.dtype, copy=False)


@dataclass(frozen=True)
class Raw(_Numbers):
    """An array as one bytes value, little-endian and in C order. It decodes to a read-only view of those bytes.

    It takes an array, its ready bytes or a `Coded` one. One with the right dtype and order is not copied.
    """

    dtype: DTypeLike
    shape: Shape
    _: KW_ONLY
    min: float | None = None
    max: float | None = None
    finite: bool = True

    list_type = "bytes"
    _is_one_value = True

    def __post_init__(self) -> None:
        self._declare(_INTEGERS + _FLOATS, self.finite)

    def encode(self, value: Any) -> Feature:
        if isinstance(value, Coded):
            require_shape(self.shape, value.codes.shape)
            return Feature("bytes", [value.stored(self.domain.convert(value.table).astype(self._stored_dtype))])
        array = self._view(value) if isinstance(value, bytes) else value
        return Feature("bytes", [byte_view(self._array(array).astype(self._stored_dtype, copy=False))])

    def decode_values(self, values: Any) -> Any:
        resolve((), len(values))
        return self.domain.convert(self._view(values[0]))[()]

    @property
    def _stored_dtype(self) -> np.dtype[Any]:
        return self.domain.dtype.newbyteorder("<")

    def _view(self, stored: bytes) -> NDArray[Any]:
        dtype = self._stored_dtype
        return np.ndarray(resolve(self.shape, len(stored), "byte", dtype.itemsize), dtype, stored)


def writable(value: Any) -> Any:
    """Raw arrays decode to read-only views, of which PyTorch warns and which a change in place would refuse."""
    if isinstance(value, list):
        return [writable(item) for item in value]
    return value.copy() if isinstance(value, np.ndarray) and not value.flags.writeable else value
