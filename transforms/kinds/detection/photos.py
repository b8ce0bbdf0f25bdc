"""Stores an image upright and in its final size, and carries boxes and masks along."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from shardwright.formats import BadInput
from shardwright.formats.annotations.objects import Box
from shardwright.formats.images.codecs import encode_jpeg, encode_png, image_format, jpeg_header
from shardwright.formats.images.files import ImageFile
from shardwright.formats.images.framing import Framing, Size
from shardwright.formats.images.metadata import without_metadata
from shardwright.formats.images.resize import on_canvas, resize, resize_nearest
from shardwright.formats.images.turns import Turn
from shardwright.formats.inputs import input_bytes
from shardwright.transforms.kinds.detection.options import ImageSettings
from shardwright.transforms.recipe import Tally

_LOSSY_EXTENSIONS = (".avif", ".heic", ".heif", ".hif", ".webp", ".jp2", ".j2k", ".j2c", ".jpf", ".jpx")


class StoredPhoto:
    """An image as its record holds it. An undamaged JPEG or PNG that needs no change keeps its compressed pixels.

    Attributes:
        frame: The size of the picture on which it was annotated.
        size: The size in which it is stored.
        encoded: The stored file, without metadata.
    """

    def __init__(self, path: str, settings: ImageSettings, stated: Size | None, stated_by: str) -> None:
        """Raises `BadInput` if the size that is `stated_by` its annotation or mask is not the picture's."""
        data = input_bytes(path)
        self._image = image = ImageFile(path, data)
        as_stored = Size(image.size.height, image.size.width) if image.turn.transposes else image.size
        if stated and stated not in (image.size, as_stored):
            raise BadInput("wrong_size", f"{stated_by} is for {stated} pixels, and the image has {image.size}.")
        self._size_tells = bool(stated) and as_stored != image.size
        is_on_stored = stated == as_stored if self._size_tells else settings.drawn_on == "stored"
        self.frame, self._turn = (as_stored, image.turn) if is_on_stored else (image.size, Turn())
        self.size = settings.size or image.size
        self._placement = Framing(self.size, settings.fit).place(image.size)
        self._target = self._placement.target
        self.encoded = self._unchanged(data) or self._encode(path, data, settings.quality)

    @property
    def format(self) -> str:
        return "png" if image_format(self.encoded) == "PNG" else "jpeg"

    @property
    def area_scale(self) -> float:
        return self._target.width * self._target.height / (self.frame.width * self.frame.height)

    def tallies(self) -> Iterator[Tally]:
        if not self._image.is_upright and self._size_tells:
            yield Tally("images were turned upright, with their annotations")
        elif not self._image.is_upright:
            yield Tally("images were turned upright, and --drawn-on decided how their annotations lie")
        if self._image.is_deep:
            yield Tally("images of more than 8 bits were scaled to 8, as the detection record holds no more")

    def follow_box(self, box: Box) -> Box:
        """Takes a box in the pixels of `frame`, and returns it in the stored image, from 0 to 1."""
        (left, top, right, bottom), (width, height), target = box, self.frame, self._target
        left, top, right, bottom = self._turn.box(left / width, top / height, right / width, bottom / height)
        if target.size == self.size:
            return left, top, right, bottom
        xs = [(target.left + x * target.width) / self.size.width for x in (left, right)]
        ys = [(target.top + y * target.height) / self.size.height for y in (top, bottom)]
        return xs[0], ys[0], xs[1], ys[1]

    def follow_mask(self, mask: NDArray[np.uint8], padding: int) -> NDArray[np.uint8]:
        """Takes a mask of the size `frame`."""
        scaled = resize_nearest(self._turn.pixels(mask), self._target.size)
        if self._target.size == self.size:
            return scaled
        canvas = np.full((self.size.height, self.size.width), padding, np.uint8)
        canvas[self._target.slices] = scaled
        return canvas

    def _unchanged(self, data: bytes) -> bytes | None:
        image, kind = self._image, image_format(data)
        if not kind or not image.is_upright or image.is_deep or image.size != self.size:
            return None
        if kind == "PNG" and image.has_transparency:
            if image.rgba()[..., 3].min() < 255:  # A trainer would show the colours that lie hidden there.
                return None
        else:
            image.require_undamaged()
        with suppress(ValueError):  # It decodes, but is not laid out as the standard says.
            if kind == "PNG" or jpeg_header(data).channels != 4:
                return without_metadata(data)
        self._image = ImageFile(image.name, data)  # That one is set to decode at an eighth.
        return None

    def _encode(self, path: str, data: bytes, quality: int) -> bytes:
        size = self._target.size
        pixels = resize(self._image.rgb(Size(2 * size.width, 2 * size.height)), size)
        pixels = on_canvas(pixels, self._placement)
        is_lossy = image_format(data) == "JPEG" or posixpath.splitext(path)[1].lower() in _LOSSY_EXTENSIONS
        return encode_jpeg(pixels, quality) if is_lossy else encode_png(pixels)
