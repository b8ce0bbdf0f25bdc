"""The fields that hold an encoded image."""

from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
import xxhash
from numpy.typing import DTypeLike, NDArray

from shardwright.formats.images import codecs as image_codecs
from shardwright.formats.images.codecs import ImageHeader
from shardwright.formats.images.metadata import without_metadata
from shardwright.schemas.encoding.wire import Feature, Features
from shardwright.schemas.errors import Mismatch, describe
from shardwright.schemas.fields import Field, Repeated, Sequence, Shape, declare_size, fits, innermost, resolve, spell
from shardwright.schemas.numeric import Domain, declare_bound, declare_dtype


@dataclass(frozen=True)
class _Image(Field):
    """Takes pixels, or ready bytes, which lose their metadata and are not decoded. Decodes to pixels."""

    height: int | None = None
    width: int | None = None
    channels: int | None = 3

    list_type = "bytes"
    _is_one_value = True
    _channel_counts: ClassVar[tuple[int, ...]]
    domain: ClassVar[Domain]

    def __post_init__(self) -> None:
        self._settle(**{name: declare_size(name, getattr(self, name)) for name in ("height", "width", "channels")})
        if self.channels not in (None, *self._channel_counts):
            raise ValueError(f"channels must be one of {self._channel_counts}, not {self.channels}")

    @abstractmethod
    def _header(self, data: bytes) -> ImageHeader: ...

    @abstractmethod
    def _compress(self, pixels: NDArray[Any]) -> bytes: ...

    @abstractmethod
    def _decompress(self, data: bytes) -> NDArray[Any]: ...

    @property
    def shape(self) -> Shape:
        return self.height, self.width, self.channels

    def encode(self, value: Any) -> Feature:
        if isinstance(value, bytes | bytearray | memoryview):
            return Feature("bytes", [self._ready(bytes(value))])
        pixels = np.atleast_3d(value) if isinstance(value, np.ndarray) and value.ndim >= 2 else None
        if (
            pixels is None
            or pixels.dtype.kind not in "biu"
            or not (pixels.size and fits(self.shape, pixels.shape) and pixels.shape[2] in self._channel_counts)
        ):
            raise Mismatch(f"{self._description()}, as bytes or an array of integers", describe(value))
        try:
            return Feature("bytes", [self._compress(self.domain.convert(pixels))])
        except ValueError as error:
            raise Mismatch(self._description(), f"that {error}") from None

    def decode_values(self, values: Any) -> NDArray[Any]:
        resolve((), len(values))
        try:
            return self._decompress(self._with_sound_header(values[0]))
        except ValueError as error:
            raise Mismatch(self._description(), str(error)) from None

    def _ready(self, data: bytes) -> bytes:
        try:
            return without_metadata(self._with_sound_header(data))
        except ValueError as error:
            raise Mismatch(self._description(), str(error)) from None

    def _with_sound_header(self, data: bytes) -> bytes:
        try:
            header = self._header(data)
        except ValueError as error:
            raise Mismatch(self._description(), str(error)) from None
        if not fits(self.shape, header[:3]):
            raise Mismatch(self._description(), f"one of shape {header[:3]}")
        bits = 8 if self.dtype == "uint8" else 16
        if header.bits != bits:
            raise Mismatch(f"{bits} bits a channel", str(header.bits))
        return data

    def _description(self) -> str:
        return f"a {type(self).__name__.upper()} of shape {spell(self.shape)}"


@dataclass(frozen=True)
class Jpeg(_Image):
    """An RGB or grey image as a JPEG. A size of None allows any. `quality` applies to pixels, not to ready bytes."""

    _: KW_ONLY
    quality: int = 95

    dtype = "uint8"
    domain = Domain(np.uint8, None, None)
    _channel_counts = (1, 3)
    _header = staticmethod(image_codecs.jpeg_header)
    _decompress = staticmethod(image_codecs.decode_jpeg)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.quality, bool) or self.quality not in range(1, 101):
            raise ValueError(f"quality must be a whole number from 1 to 100, not {self.quality!r}")
        self._settle(quality=int(self.quality))

    def _compress(self, pixels: NDArray[Any]) -> bytes:
        return image_codecs.encode_jpeg(pixels, self.quality)


@dataclass(frozen=True)
class Png(_Image):
    """A grey, RGB or RGBA image as a PNG of uint8 or uint16. A size of None allows any.

    The range is checked wherever there are pixels, so for ready bytes only when they are decoded.
    """

    _: KW_ONLY
    dtype: DTypeLike = "uint8"
    min: float | None = None
    max: float | None = None

    _channel_counts = (1, 3, 4)
    _header = staticmethod(image_codecs.png_header)
    _compress = staticmethod(image_codecs.encode_png)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._settle(
            dtype=declare_dtype(self.dtype, ("uint8", "uint16")),
            min=declare_bound("min", self.min),
            max=declare_bound("max", self.max),
        )
        self._settle(domain=Domain(self.dtype, self.min, self.max))

    def _decompress(self, data: bytes) -> NDArray[Any]:
        return self.domain.convert(image_codecs.decode_png(data))


class StoredImages:
    """Remembers the bytes that pictures were decoded from, so that one which comes back unchanged keeps them.

    Attributes:
        fields: The names of those that held pictures.
    """

    def __init__(self, earlier: "StoredImages | None" = None) -> None:
        self.fields: set[str] = set(earlier.fields) if earlier else set()
        self._by_pixels: dict[int, bytes] = dict(earlier._by_pixels) if earlier else {}

    def note(self, name: str, field: Field | Sequence, value: Any, record: Features) -> None:
        """Takes the value that a field of the record was decoded to."""
        if not isinstance(image := innermost(field), _Image):
            return
        self.fields.add(name)
        features = record.sequences[name] if isinstance(field, Sequence) else [record.context[name]]
        stored = (bytes(data) for feature in features for data in feature.values)
        digests = (_digest(image, pixels) for pixels in _pictures_in(field, value))
        self._by_pixels.update(zip(digests, stored, strict=True))

    def restore(self, field: Field | Sequence, value: Any) -> Any:
        """Returns the value with the stored bytes in the place of each picture that is known."""
        if not (self._by_pixels and isinstance(innermost(field), _Image)):
            return value
        if isinstance(field, Sequence | Repeated):
            has_steps = isinstance(value, list | tuple) or np.ndim(value) > 0
            return [self.restore(field.of, step) for step in value] if has_steps else value
        return self._by_pixels.get(_digest(field, value), value) if isinstance(value, np.ndarray) else value


def _pictures_in(field: Field | Sequence, value: Any) -> list[NDArray[Any]]:
    if isinstance(field, Sequence | Repeated):
        return [pixels for item in value for pixels in _pictures_in(field.of, item)]
    return [value]


def _digest(field: Field, pixels: NDArray[Any]) -> int:
    """Returns a hash of a picture, and of the way in which the field stores it."""
    way = type(field).__name__, getattr(field, "quality", None), field.dtype, pixels.dtype.str, pixels.shape
    hashed = xxhash.xxh3_128(repr(way).encode())
    hashed.update(pixels.tobytes())
    return hashed.intdigest()
