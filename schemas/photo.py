"""The field for photos that are kept as they came, be that as a JPEG or as a PNG."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.images import codecs
from shardwright.schemas.fields import spell
from shardwright.schemas.images import Jpeg


@dataclass(frozen=True)
class Photo(Jpeg):
    """A `Jpeg` that also takes the ready bytes of a PNG. Either may be grey, and all decode to RGB.

    TensorFlow's `decode_jpeg` and `decode_image` read both formats, and drop an alpha channel as this field does.
    """

    @staticmethod
    def _header(data: bytes) -> codecs.ImageHeader:
        if codecs.image_format(data) == "PNG":
            return codecs.png_header(data)._replace(channels=3)
        header = codecs.jpeg_header(data)
        return header._replace(channels=3) if header.channels == 1 else header

    @staticmethod
    def _decompress(data: bytes) -> NDArray[Any]:
        pixels = codecs.decode_png(data) if codecs.image_format(data) == "PNG" else codecs.decode_jpeg(data)
        return np.ascontiguousarray(pixels[..., :3]) if pixels.shape[2] >= 3 else pixels[..., :1].repeat(3, axis=2)

    def _description(self) -> str:
        return f"a JPEG or PNG of shape {spell(self.shape)}"
