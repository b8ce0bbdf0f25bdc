"""What every field does with its declared shape, the fields that hold strings, and sequences of any field."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from shardwright.schemas.encoding.wire import Feature, ListType
from shardwright.schemas.errors import Mismatch, describe

Shape = tuple[int | None, ...]


def declare_size(name: str, size: object, least: int = 1) -> int | None:
    """Checks a declared size, and gives it as a plain integer."""
    if size is None:
        return None
    if isinstance(size, bool) or not isinstance(size, Integral) or int(size) < least:
        raise ValueError(f"{name} must be a whole number from {least}, or None (null) for any, not {size!r}")
    return int(size)


def declare_shape(shape: object) -> Shape:
    if not isinstance(shape, list | tuple):
        raise ValueError(f"shape must be a list of sizes, such as [3], not {shape!r}")
    sizes = tuple(declare_size("each size in shape", size) for size in shape)
    if sizes.count(None) > 1:
        raise ValueError(f"a record stores no shape, so only one size may be left open, not those of {sizes}")
    return sizes


def spell(shape: Shape) -> str:
    return str(shape).replace("None", "any")


@lru_cache(maxsize=1024)
def fits(shape: Shape, found: tuple[int, ...]) -> bool:
    return len(shape) == len(found) and all(size in (None, other) for size, other in zip(shape, found, strict=True))


def require_shape(shape: Shape, found: tuple[int, ...]) -> None:
    # An empty list has no way to show the sizes of the rows that it lacks.
    if not fits(shape, found) and not (found == (0,) and shape[:1] == (None,)):
        raise Mismatch(*(f"shape {spell(each)}" if each else "a single value" for each in (shape, found)))


def resolve(shape: Shape, count: int, unit: str = "value", per_value: int = 1) -> tuple[int, ...]:
    """The full shape of a flat list of `count` units, of which `per_value` make a value."""
    if not shape and count == per_value:  # Most fields are single values.
        return ()
    fixed = math.prod(size for size in shape if size is not None) * per_value
    is_open = None in shape
    if count % fixed if is_open else count != fixed:
        amount = f"{fixed} {unit}" if fixed == 1 else f"{fixed} {unit}s"
        expected = f"a multiple of {amount}" if is_open else amount
        raise Mismatch(f"{expected} for shape {spell(shape)}" if shape else expected, str(count))
    return tuple(count // fixed if size is None else size for size in shape)


class Field(ABC):
    """Maps one value to one feature and back, and raises `Mismatch` for what does not fit.

    Fields are frozen dataclasses whose attributes are their declaration, so they compare, pickle and turn into JSON.
    """

    list_type: ClassVar[ListType]
    _is_one_value: ClassVar[bool] = False  # Whether an array of any shape is stored as a single bytes value.

    if TYPE_CHECKING:  # Most fields declare these as arguments, for which a property would leave no room.

        @property
        def shape(self) -> Shape:
            """That of a decoded value."""

        @property
        def dtype(self) -> DTypeLike:
            """That of a decoded value, or "string" for text and bytes."""

    @abstractmethod
    def encode(self, value: Any) -> Feature: ...

    @abstractmethod
    def decode_values(self, values: Any) -> Any:
        """The value that a flat list of this field's type holds."""

    @property
    def stored_shape(self) -> Shape:
        """The shape in which TensorFlow parses the list."""
        return () if self._is_one_value else self.shape

    @property
    def stacks(self) -> bool:
        """Whether all values are arrays of one shape."""
        return self.dtype != "string" and None not in self.shape

    def decode(self, feature: Feature) -> Any:
        if feature.type not in (self.list_type, None):
            raise Mismatch(f"a list of {self.list_type}", f"a list of {feature.type}")
        return self.decode_values(feature.values)

    def _settle(self, **declared: object) -> None:
        """Replaces attributes with their one spelling, so that equal declarations are equal."""
        for name, value in declared.items():
            object.__setattr__(self, name, value)


@dataclass(frozen=True)
class _Strings(Field):
    shape: Shape = ()

    list_type = "bytes"
    dtype = "string"

    def __post_init__(self) -> None:
        self._settle(shape=declare_shape(self.shape))

    @abstractmethod
    def _to_bytes(self, value: object) -> bytes: ...

    @abstractmethod
    def _from_bytes(self, stored: bytes) -> str | bytes: ...

    def encode(self, value: Any) -> Feature:
        if not self.shape:
            return Feature("bytes", [self._to_bytes(value)])
        strings = np.asarray(_unbuffered(value), object)  # NumPy's own string types drop trailing zero bytes.
        require_shape(self.shape, strings.shape)
        return Feature("bytes", [self._to_bytes(string) for string in strings.flat])

    def decode_values(self, values: Any) -> Any:
        shape = resolve(self.shape, len(values))
        strings = [self._from_bytes(value) for value in values]
        return np.array(strings, object).reshape(shape).tolist() if shape else strings[0]


def _unbuffered(value: Any) -> Any:
    """NumPy would take a bytearray or a memoryview for a row of numbers."""
    if isinstance(value, list | tuple):
        return [_unbuffered(item) for item in value]
    return bytes(value) if isinstance(value, bytearray | memoryview) else value


@dataclass(frozen=True)
class Text(_Strings):
    """A `str`, stored as UTF-8; with a shape, lists of them."""

    def _to_bytes(self, value: object) -> bytes:
        if not isinstance(value, str):
            raise Mismatch("text", describe(value))
        try:
            return value.encode()
        except UnicodeEncodeError:
            raise Mismatch("text that UTF-8 can hold", describe(value)) from None

    def _from_bytes(self, stored: bytes) -> str:
        try:
            return stored.decode()
        except UnicodeDecodeError:
            raise Mismatch("UTF-8 text", describe(stored)) from None


@dataclass(frozen=True)
class Bytes(_Strings):
    """A `bytes` value, stored as it is; with a shape, lists of them."""

    def _to_bytes(self, value: object) -> bytes:
        if not isinstance(value, bytes | bytearray | memoryview):
            raise Mismatch("bytes", describe(value))
        return bytes(value)

    def _from_bytes(self, stored: bytes) -> bytes:
        return stored


@dataclass(frozen=True)
class Sequence:
    """A value of the field `of` per step. It makes its schema a SequenceExample.

    It takes a list or an array of steps. It decodes to one array where the steps have a fixed shape, else to a list.

    >>> from shardwright.schemas import Float, Schema
    >>> schema = Schema(track=Sequence(Float(shape=(2,))))
    >>> schema.decode(b"".join(schema.encode({"track": [[0, 1], [2, 3], [4, 5]]})))["track"].shape
    (3, 2)
    """

    of: Field
    length: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.of, Field):
            raise ValueError(f"the steps of a sequence must be a field that is no sequence, not {self.of!r}")
        object.__setattr__(self, "length", declare_size("length", self.length, least=0))

    @property
    def shape(self) -> Shape:
        return self.length, *self.of.shape

    def encode(self, steps: Any) -> list[Feature]:
        if not (isinstance(steps, list | tuple) or (isinstance(steps, np.ndarray) and steps.ndim)):
            raise Mismatch("a list or an array of steps", describe(steps))
        return self._each(steps, self.of.encode, lambda step, previous: step is previous)

    def decode(self, steps: list[Feature]) -> Any:
        values = self._each(steps, self.of.decode, self._same_array)
        if not self.of.stacks:
            return values
        stacked = np.empty((len(values), *filter(None, self.of.shape)), self.of.dtype)
        for step in reversed(range(len(values))):  # Each is let go once it is copied, so a video is not held twice.
            stacked[step] = values.pop()
        return stacked

    def _same_array(self, step: Feature, previous: Feature) -> bool:
        return self.of.stacks and step.type == previous.type == "bytes" and step.values == previous.values

    def _each(self, steps: Any, convert: Callable[[Any], Any], repeats: Callable[[Any, Any], bool]) -> list[Any]:
        """Converts the steps. One that repeats the step before it, as blank masks and padding do, costs nothing."""
        if self.length not in (None, len(steps)):
            raise Mismatch(f"{self.length} steps", str(len(steps)))
        converted: list[Any] = []
        previous = None
        try:
            for step in steps:
                converted.append(converted[-1] if converted and repeats(step, previous) else convert(step))
                previous = step
        except Mismatch as mismatch:
            mismatch.step = len(converted)
            raise
        return converted


@dataclass(frozen=True)
class Repeated(Field):
    """Any number of images or raw arrays in one feature, so that their record stays an Example.

    It takes and decodes to what a `Sequence` does.

    >>> from shardwright.schemas import Png, Schema
    >>> schema = Schema(masks=Repeated(Png(4, 6, 1)))
    >>> schema.decode(b"".join(schema.encode({"masks": np.zeros((3, 4, 6, 1), np.uint8)})))["masks"].shape
    (3, 4, 6, 1)
    """

    of: Field
    length: int | None = None

    list_type = "bytes"

    def __post_init__(self) -> None:
        if not (isinstance(self.of, Field) and self.of._is_one_value):
            raise ValueError(f"only images and raw arrays can be repeated, not {self.of!r}. Give others a shape")
        self._settle(length=declare_size("length", self.length))

    @property
    def shape(self) -> Shape:
        return self.length, *self.of.shape

    @property
    def dtype(self) -> DTypeLike:
        return self.of.dtype

    @property
    def stored_shape(self) -> Shape:
        return (self.length,)

    def encode(self, value: Any) -> Feature:
        return Feature("bytes", [item.values[0] for item in Sequence(self.of, self.length).encode(value)])

    def decode_values(self, values: Any) -> Any:
        return Sequence(self.of, self.length).decode([Feature("bytes", [value]) for value in values])


class _UnkeptSteps(Sequence):
    def decode(self, steps: list[Feature]) -> None:
        def validate(step: Feature) -> None:
            self.of.decode(step)

        self._each(steps, validate, self._same_array)


class _UnkeptItems(Repeated):
    def decode_values(self, values: Any) -> None:
        _UnkeptSteps(self.of, self.length).decode([Feature("bytes", [value]) for value in values])


def only_validating(field: Field | Sequence) -> Field | Sequence:
    """Has the steps or items of a field checked one by one and decode to None, since all could take gigabytes.

    A field that allows NaN stays as it is, so that its values can be looked through.
    """
    if not isinstance(field, Sequence | Repeated) or not getattr(field.of, "finite", True):
        return field
    return (_UnkeptSteps if isinstance(field, Sequence) else _UnkeptItems)(field.of, field.length)


def per_step(field: Field | Sequence) -> Field:
    """The field of each step of a sequence, or any other field itself."""
    return field.of if isinstance(field, Sequence) else field


def innermost(field: Field | Sequence) -> Field:
    """The field of a single value, within any `Sequence` and `Repeated`."""
    return innermost(field.of) if isinstance(field, Sequence | Repeated) else field
