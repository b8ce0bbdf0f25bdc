"""Reads image files as a viewer shows them."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from shardwright.formats import BadInput, heartbeat
from shardwright.formats.images import masks
from shardwright.formats.images.codecs import decode_png, limit_pixels, png_header
from shardwright.formats.images.framing import MOST_PIXELS, Size
from shardwright.formats.images.png import Png, has_16_bits
from shardwright.formats.inputs import input_bytes, name_of

FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF")  # Some of Pillow's others start a program.
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations


def stored_rgb(path: str) -> NDArray[np.uint8]:
    """An image's upright colours with any alpha dropped, and 16 bits rounded to 8."""
    name, data = name_of(path), input_bytes(path)
    png = _png_in(name, data) if has_16_bits(data) else None
    if png and not png.may_be_turned:  # Pillow would cut colours to 8 bits, and not round them.
        with _decoding_png(name):
            pixels = decode_png(data)
        colours = pixels[..., :3] if png.header.channels >= 3 else pixels[..., [0, 0, 0]]
        return np.asarray(np.rint(colours / 257), np.uint8)
    return ImageFile(path, data).rgb(keep_hidden=True)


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
    """

    def __init__(self, path: str, data: bytes | None = None) -> None:
        """With `data`, the path only names the image."""
        heartbeat.beat()
        self.name = name_of(path)
        self._data = input_bytes(path) if data is None else data
        self._png = _png_in(self.name, self._data)
        if self._png and self._png.is_plain:
            self.size = Size(self._png.header.width, self._png.header.height)
            return
        with self._decoding():
            width, height = self._image.size
            # Pillow turns a TIFF itself, and gives its upright size from the start.
            turned = self._image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
            self.size = Size(height, width) if turned and self._image.format != "TIFF" else Size(width, height)

    def rgb(self, at_least: Size | None = None, *, keep_hidden: bool = False) -> NDArray[np.uint8]:
        """Eight bits a channel.

        Args:
            at_least: Lets a JPEG decode at a half, a quarter or an eighth of its size, which is far quicker.
            keep_hidden: Ignore alpha. Otherwise what is transparent is shown over black.
        """
        if self._png and self._png.is_plain and self._png.header.channels == 3:
            with _decoding_png(self.name):
                return self._png.pixels()
        if at_least:
            self._image.draft(None, at_least if self._image.size == self.size else (at_least.height, at_least.width))
        image = self._upright()
        if image.mode.startswith(("I", "F")):
            grey = np.nan_to_num(np.asarray(image)) * (255.0 if image.mode == "F" else 255 / 65535)
            image = Image.fromarray(np.rint(grey).clip(0, 255).astype(np.uint8))
        elif image.has_transparency_data and not keep_hidden:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
        with self._decoding():
            return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))

    def rgba(self) -> NDArray[np.uint8]:
        with self._decoding():
            return np.asarray(self._upright().convert("RGBA"))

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
            image = Image.open(io.BytesIO(self._data), formats=FORMATS)
        limit_pixels(self.name, *image.size)
        return image

    def _upright(self) -> Image.Image:
        with self._decoding():
            ImageOps.exif_transpose(self._image, in_place=True)
        return self._image

    @contextmanager
    def _decoding(self) -> Iterator[None]:
        """The bytes are in memory by now, so an `OSError` is Pillow's word for bad data."""
        try:
            with warnings.catch_warnings(action="ignore"):
                yield
        except Image.DecompressionBombError:
            raise BadInput("too_large", f"{self.name} has more than {MOST_PIXELS:,} pixels.") from None
        except UnidentifiedImageError:
            raise BadInput("undecodable", f"{self.name} is in no known image format.") from None
        except (OSError, SyntaxError, ValueError, EOFError, TypeError) as error:
            if "truncated" in str(error).lower():
                raise BadInput("truncated", f"{self.name} is cut short. Copy it again.") from None
            raise BadInput("undecodable", f"{self.name} is damaged: {error}.") from None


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
