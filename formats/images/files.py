"""Reads image files as a viewer shows them."""

import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from shardwright.formats import BadInput, heartbeat
from shardwright.formats.images import jpeg, masks
from shardwright.formats.images.codecs import (
    decode_all_bits,
    decode_png,
    jpeg_header,
    limit_pixels,
    png_header,
    scan_ends_early,
)
from shardwright.formats.images.framing import MOST_PIXELS, Size
from shardwright.formats.images.levels import Levels, levels_for_8_bits
from shardwright.formats.images.opening import has_more_than_8_bits, open_image
from shardwright.formats.images.png import Png
from shardwright.formats.images.transparency import on_ground
from shardwright.formats.images.turns import Turn
from shardwright.formats.inputs import input_bytes, name_of

_UPRIGHT = Turn()
_SMALLEST = Size(1, 1)
_FILLER = (jpeg.FILLER, (jpeg.FILLER,) * 3)
_DECODING_ERRORS = (OSError, SyntaxError, ValueError, EOFError, TypeError, LookupError, RuntimeError, struct.error)


class Look(Protocol):
    """How the frames of a series are all brought to 8 bits of colour."""

    @property
    def levels(self) -> Levels: ...

    @property
    def ground(self) -> int: ...


def read_depth(path: str) -> NDArray[np.uint8] | NDArray[np.uint16]:
    """A PNG's first channel with all its bits, of which Pillow would drop half in a colour image."""
    name, data = name_of(path), input_bytes(path)
    png = _png_in(name, data)
    with _decoding_png(name):
        return np.atleast_3d(png.pixels() if png and png.is_plain else decode_png(data))[..., 0]


def to_grey(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """(height, width, 1), by the weights of BT.601."""
    import cv2

    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)[..., None]


class ImageFile:
    """An image whose header has been read. Every fault of the file raises `BadInput`.

    Attributes:
        size: Its size once it is turned by its EXIF orientation.
        turn: What that orientation does to the stored pixels.
        is_upright: Whether it is stored as it is shown.
        is_deep: Whether its samples have more than 8 bits.
        has_transparency: Whether it has an alpha channel, or names colours that are transparent.
        usual_jpeg: Describes it if it is a JPEG of the usual kind.
    """

    def __init__(self, path: str, data: bytes | None = None, *, series: Look | None = None) -> None:
        """With `data`, the path only names the image. Without a `series`, it has levels and a ground of its own."""
        heartbeat.beat()
        self.name = name_of(path)
        self._data = input_bytes(path) if data is None else data
        self._series = series
        self.turn = _UPRIGHT
        self.usual_jpeg = jpeg.describe_usual(self._data)
        self._png = None if self.usual_jpeg else _png_in(self.name, self._data)
        if self._png and self._png.is_plain:
            self.size = Size(self._png.header.width, self._png.header.height)
        elif self.usual_jpeg and not self.usual_jpeg.may_be_turned:
            self.size = self.usual_jpeg.size
        else:
            with self._decoding():
                width, height = self._image.size
                self.turn = Turn.of(self._image.getexif().get(ExifTags.Base.Orientation, 1))
            # Pillow turns a TIFF itself, and gives its upright size from the start.
            turned = self.turn.transposes and self._image.format != "TIFF"
            self.size = Size(height, width) if turned else Size(width, height)
        self.is_upright = self.turn == _UPRIGHT
        self.is_deep = self.has_transparency = False
        if self._png:
            self.is_deep, self.has_transparency = self._png.header.bits > 8, self._png.has_transparency
        elif not self.usual_jpeg:
            self.is_deep = has_more_than_8_bits(self._image, self._data)
            self.has_transparency = self._image.has_transparency_data

    def rgb(self, at_least: Size | None = None) -> NDArray[np.uint8]:
        """Eight bits a channel, with anything transparent laid on a ground.

        Args:
            at_least: Lets a JPEG decode at a half, a quarter or an eighth of its size, which is far quicker.
        """
        if self.has_transparency or self.is_deep:
            pixels = self.rgba()
            is_opaque = pixels[..., 3].min() == 255
            return on_ground(pixels, self._series.ground if self._series and not is_opaque else None)
        if self._png and self._png.is_plain and self._png.header.channels == 3:
            with _decoding_png(self.name):
                return self._png.pixels()
        if self.usual_jpeg:
            stored = Size(at_least.height, at_least.width) if at_least and self.turn.transposes else at_least
            if (decoded := jpeg.decode_usual(self._data, self.usual_jpeg.size, stored)) is not None:
                return decoded if self.is_upright else self.turn.pixels(decoded)
        if at_least:
            self._image.draft(None, at_least if self._image.size == self.size else (at_least.height, at_least.width))
        image = self._upright()
        with self._decoding():
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))

    def require_undamaged(self) -> None:
        """Decodes it only to find damage. A JPEG is decoded at an eighth of its size, which still reads every byte."""
        self.rgb(_SMALLEST)

    def rgba(self) -> NDArray[np.uint8]:
        if not self.is_deep:
            with self._decoding():
                return np.asarray(self._upright().convert("RGBA"))
        samples = self.samples()
        colours = samples[..., :3]
        levels = self._series.levels if self._series else levels_for_8_bits([colours])
        pixels = np.full((*samples.shape[:2], 4), 255, np.uint8)
        pixels[..., :3] = levels.scale(colours, np.uint8)
        if samples.shape[2] == 4:
            pixels[..., 3] = np.rint(samples[..., 3] / 257)
        return pixels

    def samples(self) -> NDArray[Any]:
        """The upright values of a deep image as they are stored, with an axis of 1, 3 or 4 channels."""
        if self._png:
            with _decoding_png(self.name):
                samples = self._png.pixels() if self._png.is_plain else decode_png(self._data)
            samples = np.atleast_3d(samples)
            return self.turn.pixels(samples[..., [0, 0, 0, 1]] if samples.shape[2] == 2 else samples)
        # Pillow gives grey samples whole, but rescales those of a PGM or a JPEG 2000 that has fewer than 16 bits.
        if self._image.mode == "F" or (self._image.mode.startswith("I") and self._image.format == "TIFF"):
            samples = np.atleast_3d(np.asarray(self._upright()))
            return samples.astype(samples.dtype.newbyteorder("="), copy=False)
        with self._decoding():
            return decode_all_bits(self._data)

    def palette_indices(self) -> NDArray[np.uint8] | None:
        if (self._png and self._png.is_plain) or self._image.mode != "P":
            return None
        return np.asarray(self._upright())

    def instances(self, most: int) -> list[NDArray[np.bool_]]:
        """The mask of each index of a palette image, as VOC numbers its objects. Any other image is one mask."""
        foreground = self.mask()
        if self._image.mode != "P":
            return [foreground]
        indices = np.asarray(self._image)
        return [indices == index for index in np.unique(indices[foreground])[:most]]

    def mask(self, among_ids: Callable[[], bool] = bool) -> NDArray[np.bool_]:
        """Its `masks.foreground`."""
        return masks.foreground(self._upright(), among_ids)

    def class_ids(self) -> NDArray[Any] | None:
        """Its `masks.class_ids`."""
        return masks.class_ids(self._upright())

    def is_white_on_black(self) -> bool:
        return masks.is_white_on_black(self._upright())

    def holds_ids(self) -> bool:
        return masks.holds_ids(self._upright())

    @cached_property
    def _image(self) -> Image.Image:
        if self._png:
            with _decoding_png(self.name):
                if self._png.is_plain:
                    return Image.fromarray(self._png.pixels())
                self._png.filtered_rows()  # Pillow would show missing rows as black.
        with self._decoding():
            image = open_image(self.name, self._data)
        limit_pixels(self.name, *image.size)
        return image

    def _upright(self) -> Image.Image:
        with self._decoding():
            self._image.load()
            if self._image.format in ("JPEG", "MPO") and self._lacks_its_end():
                raise BadInput("truncated", f"{self.name} lacks the end of its picture. Copy it again.")
            if not self.is_upright:
                ImageOps.exif_transpose(self._image, in_place=True)
        return self._image

    def _lacks_its_end(self) -> bool:
        """Pillow decodes a JPEG that was cut short and then closed, or whose download left zeros for the rest."""
        if self._data.endswith(bytes(16)):
            try:
                jpeg_header(self._data)
            except ValueError:
                return True
        return self._image.getpixel((-1, -1)) in _FILLER and scan_ends_early(self._data)

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        """The bytes are in memory by now, so an `OSError` is Pillow's word for bad data."""
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except BadInput:
            raise
        except Image.DecompressionBombError:
            raise BadInput("too_large", f"{self.name} has more than {MOST_PIXELS:,} pixels.") from None
        except UnidentifiedImageError:
            raise BadInput("undecodable", f"{self.name} is in no known image format.") from None
        except _DECODING_ERRORS as error:
            if "truncated" in str(error).lower():
                raise BadInput("truncated", f"{self.name} is cut short. Copy it again.") from None
            raise BadInput("undecodable", f"{self.name} is damaged: {str(error).strip().rstrip('.')}.") from None


def _png_in(name: str, data: bytes) -> Png | None:
    try:
        png_header(data)
    except ValueError:  # It is another format, or is cut short, which its decoder then reports.
        return None
    with _decoding_png(name):
        png = Png(data)
    limit_pixels(name, png.header.width, png.header.height)
    return png


@contextmanager
def _decoding_png(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise BadInput("undecodable", f"{name} is {error}.") from None
