"""Turns `Image` and `CompressedImage` messages of every encoding into 8-bit RGB."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.images.codecs import limit_pixels
from shardwright.formats.images.files import ImageFile
from shardwright.formats.images.framing import Size
from shardwright.formats.images.png import has_16_bits
from shardwright.formats.poses.bags import depth

_FROM_OPENCV = {1: cv2.COLOR_GRAY2RGB, 3: cv2.COLOR_BGR2RGB, 4: cv2.COLOR_BGRA2RGB}
_MATRIX_TYPES = {"8U": "u1", "8S": "i1", "16U": "u2", "16S": "i2", "32S": "i4", "32F": "f4", "64F": "f8"}

# The channels and the conversion to RGB of the encodings whose names end in 8 or 16.
_COLOURS = {
    "mono": (1, cv2.COLOR_GRAY2RGB),
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGRBG2RGB),
}
_PLANAR = ("nv12", "nv21", "nv24")


@dataclass(frozen=True, slots=True)
class _Encoding:
    dtype: str
    channels: int
    to_rgb: int | None


_ENCODINGS = {
    **{f"{name}{bits}": _Encoding(f"u{bits // 8}", *colour) for name, colour in _COLOURS.items() for bits in (8, 16)},
    **{
        f"{name}C{channels}": _Encoding(dtype, channels, to_rgb)
        for name, dtype in _MATRIX_TYPES.items()
        for channels, to_rgb in _FROM_OPENCV.items()
    },
    **{f"{name}C": _Encoding(dtype, 1, cv2.COLOR_GRAY2RGB) for name, dtype in _MATRIX_TYPES.items()},
    **dict.fromkeys(("yuv422", "uyvy"), _Encoding("u1", 2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), _Encoding("u1", 2, cv2.COLOR_YUV2RGB_YUY2)),
}


class BagImage(ABC):
    """A message's picture, whose pixels wait until they are asked for.

    Attributes:
        is_deep: Whether its samples may be other than bytes.
        white: The sample that becomes 255 in such a picture.
    """

    name: str
    size: Size
    is_deep: bool
    white: float

    @abstractmethod
    def _samples(self) -> tuple[NDArray[Any], int | None]:
        """Returns the values as they were recorded, and OpenCV's conversion of them to RGB."""

    def least_white(self) -> float:
        """Returns the top of the smallest range that holds its samples, or 0 unless it is deep.

        No message says how many bits a camera fills, and one of 12 bits would be nearly black in a range of 16.
        """
        if not self.is_deep:
            return 0
        samples, _ = self._samples()
        if samples.ndim == 3:
            samples = samples[..., :3]  # Alpha is no brightness.
        is_float = samples.dtype.kind == "f"
        brightest = float(samples.max(initial=0, where=np.isfinite(samples)) if is_float else samples.max())
        if is_float and brightest <= 1:
            return 1
        bits = 2 if is_float else 8
        while 2**bits - 1 < brightest and bits < 64:
            bits += 2
        return float(2**bits - 1)

    def rgb(self) -> NDArray[np.uint8]:
        samples, to_rgb = self._samples()
        if samples.dtype != np.uint8:
            white = self.white or self.least_white()
            levels = np.nan_to_num(samples * (255 / white), posinf=0)  # Infinite depth is no measurement.
            samples = np.rint(levels.clip(0, 255)).astype(np.uint8)
        try:
            return samples if to_rgb is None else np.asarray(cv2.cvtColor(samples, to_rgb), np.uint8)
        except cv2.error:
            raise BadInput("undecodable", f"{self.name} is {self.size}, which its encoding does not allow.") from None


def image_of(message: Any, number: int, white: float = 0) -> BagImage:
    """`white` is the largest `least_white` of the recording, so that all its frames are scaled alike."""
    name = f"frame {number}"
    image: BagImage
    if not hasattr(message, "format"):
        image = _RawImage(name, message)
    elif "compressedDepth" in message.format:
        image = _DepthImage(name, message)
    else:
        image = _CompressedImage(name, message)
    image.white = white
    return image


class _RawImage(BagImage):
    def __init__(self, name: str, message: Any) -> None:
        limit_pixels(name, message.width, message.height)
        self.name, self.size, self._message = name, Size(message.width, message.height), message
        if message.encoding not in _ENCODINGS and message.encoding not in _PLANAR:
            raise BadInput(
                "undecodable",
                f"The images are {message.encoding}, which is not an encoding of grey or colour pictures.",
            )
        self.is_deep = message.encoding not in _PLANAR and _ENCODINGS[message.encoding].dtype != "u1"
        if message.encoding in ("nv12", "nv21") and len(message.data) == message.step * message.height:
            self.size = Size(message.width, message.height * 2 // 3)  # This driver counts the rows of both planes.

    def _samples(self) -> tuple[NDArray[Any], int | None]:
        message, (width, height) = self._message, self.size
        if message.encoding == "nv24":
            return self._nv24(), None
        if message.encoding in _PLANAR:
            to_rgb = cv2.COLOR_YUV2RGB_NV12 if message.encoding == "nv12" else cv2.COLOR_YUV2RGB_NV21
            return self._rows(height * 3 // 2, message.step, width), to_rgb
        encoding = _ENCODINGS[message.encoding]
        dtype = np.dtype(encoding.dtype).newbyteorder(">" if message.is_bigendian else "<")
        rows = self._rows(height, message.step, width * encoding.channels * dtype.itemsize)
        return rows.view(dtype).reshape(height, width, encoding.channels), encoding.to_rgb

    def _rows(self, count: int, step: int, used: int) -> NDArray[np.uint8]:
        data = self._message.data
        if step < used or len(data) != step * count or not used * count:
            raise BadInput("undecodable", f"{self.name} has {len(data):,} bytes, and is {self.size}.")
        return np.ascontiguousarray(data.reshape(count, step)[:, :used])

    def _nv24(self) -> NDArray[Any]:
        """OpenCV lacks this layout, so each pixel is converted as a pair of YUYV."""
        width, height = self.size
        step = max(width, len(self._message.data) // max(3 * height, 1))
        planes = self._rows(3 * height, step, step)
        y, uv = planes[:height, :width], planes[height:].reshape(height, step, 2)[:, :width]
        pairs = np.stack([y, uv[..., 0], y, uv[..., 1]], axis=2).reshape(height, 2 * width, 2)
        return np.ascontiguousarray(cv2.cvtColor(pairs, cv2.COLOR_YUV2RGB_YUY2)[:, ::2])


class _CompressedImage(BagImage):
    """Its format reads `jpeg`, or `rgb8; jpeg compressed bgr8` with the camera's encoding and the one compressed."""

    def __init__(self, name: str, message: Any) -> None:
        self._data = message.data.tobytes()
        self._file = ImageFile(name, self._data)
        self.name, self.size = name, self._file.size
        self._original, _, self._stored = message.format.partition(";")
        encoding = _ENCODINGS.get(self._original)
        self.is_deep = has_16_bits(self._data) or (encoding is not None and encoding.dtype != "u1")

    def _samples(self) -> tuple[NDArray[Any], int | None]:
        is_mosaic = self._original.startswith("bayer") and not re.search("compressed (bgr|rgb)", self._stored)
        demosaic = _ENCODINGS[self._original].to_rgb if is_mosaic and self._original in _ENCODINGS else None
        samples = _all_bits(self.name, self._data) if self.is_deep else self._file.rgb()
        if samples.ndim == 2:
            return samples, demosaic or cv2.COLOR_GRAY2RGB
        if demosaic:
            return np.ascontiguousarray(samples[..., 0]), demosaic
        # OpenCV took the channels for BGR when it compressed them, so those that were RGB changed places.
        return samples, cv2.COLOR_BGR2RGB if "compressed rgb" in self._stored else None


class _DepthImage(BagImage):
    is_deep = True

    def __init__(self, name: str, message: Any) -> None:
        self.name, self._format, data = name, message.format, message.data.tobytes()
        self._header, self._data = data[: depth.HEADER.size], data[depth.HEADER.size :]
        self._is_rvl = "compressedDepth rvl" in self._format and len(self._data) >= depth.RVL_SIZE.size
        self.size = Size(*depth.RVL_SIZE.unpack_from(self._data)) if self._is_rvl else ImageFile(name, self._data).size
        limit_pixels(name, *self.size)

    def _samples(self) -> tuple[NDArray[Any], int | None]:
        try:
            samples = depth.decode_rvl(self._data) if self._is_rvl else _all_bits(self.name, self._data)
        except ValueError:
            raise BadInput("undecodable", f"{self.name} is damaged or cut short.") from None
        if self._format.startswith("32F"):
            return depth.metres(samples, self._header), cv2.COLOR_GRAY2RGB
        return samples, cv2.COLOR_GRAY2RGB


def _all_bits(name: str, data: bytes) -> NDArray[Any]:
    """Decodes to grey or RGB, where Pillow would cut colours to 8 bits."""
    samples = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if samples is None:
        raise BadInput("undecodable", f"{name} is damaged or cut short.")
    return samples if samples.ndim == 2 else np.ascontiguousarray(samples[..., ::-1])
