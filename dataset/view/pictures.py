"""Stored values as what a browser can show: text, and images as data URLs."""

import base64
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.images import codecs as image_codecs
from shardwright.formats.images.framing import Size
from shardwright.formats.images.resize import resize
from shardwright.schemas.inference import readable_text


def as_text(value: Any) -> str | None:
    """Text, or bytes that read as text, which is how a record with no schema holds it."""
    if isinstance(value, bytes):
        return readable_text(value)
    return value if isinstance(value, str) else None


def as_pixels(value: Any) -> NDArray[Any] | None:
    """The image that a value is: an array of an image's shape, or the bytes of a sound JPEG or PNG."""
    if isinstance(value, bytes) and (name := image_codecs.image_format(value)):
        with suppress(ValueError):
            return image_codecs.decode_jpeg(value) if name == "JPEG" else image_codecs.decode_png(value)
    if isinstance(value, np.ndarray) and value.ndim == 3 and value.shape[2] in (1, 3, 4) and value.size:
        return value if value.dtype.kind == "u" or min(value.shape[:2]) >= 8 else None
    return None


def picture(pixels: NDArray[Any], side: int, *, lossless: bool = False) -> str:
    """An image of at most `side` pixels each way. Any but 8-bit pixels are stretched from their least to their most."""
    if pixels.dtype != np.uint8:
        values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
        pixels = eight_bits((values - values.min()) / (np.ptp(values) or 1))
    height, width = pixels.shape[:2]
    if (scale := side / max(height, width)) < 1:
        pixels = resize(pixels, Size(max(1, round(width * scale)), max(1, round(height * scale))))
    if lossless or pixels.shape[2:] == (4,):
        return f"data:image/png;base64,{base64.b64encode(image_codecs.encode_png(pixels)).decode()}"
    return f"data:image/jpeg;base64,{base64.b64encode(image_codecs.encode_jpeg(pixels, 82)).decode()}"


def eight_bits(shares: NDArray[Any]) -> NDArray[np.uint8]:
    return np.asarray(np.rint(shares.clip(0, 1) * 255), np.uint8)
