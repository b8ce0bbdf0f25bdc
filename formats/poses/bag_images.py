"""The pictures in ROS's `Image` and `CompressedImage` messages."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.images.codecs import limit_pixels
from shardwright.formats.images.files import ImageFile
from shardwright.formats.images.framing import Size
from shardwright.formats.video.folder import Still

# The channels of each encoding, and the conversion to RGB.
_ENCODINGS: dict[str, tuple[int, int | None]] = {
    **dict.fromkeys(("rgb8", "rgb16"), (3, None)),
    **dict.fromkeys(("bgr8", "bgr16", "8UC3"), (3, cv2.COLOR_BGR2RGB)),
    **dict.fromkeys(("mono8", "mono16", "8UC1"), (1, cv2.COLOR_GRAY2RGB)),
    **dict.fromkeys(("yuv422", "uyvy"), (2, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), (2, cv2.COLOR_YUV2RGB_YUY2)),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "bayer_rggb8": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGRBG2RGB),
}


def still_of(message: Any, number: int) -> Still:
    name = f"frame {number}"
    if hasattr(message, "format"):
        return ImageFile(name, message.data.tobytes())
    limit_pixels(name, message.width, message.height)
    return _RawImage(name, Size(message.width, message.height), message)


@dataclass(frozen=True)
class _RawImage:
    name: str
    size: Size
    message: Any

    def rgb(self) -> NDArray[np.uint8]:
        message, (width, height) = self.message, self.size
        if message.encoding not in _ENCODINGS:
            raise BadInput("undecodable", f"The images are {message.encoding}, which is not a known colour encoding.")
        channels, conversion = _ENCODINGS[message.encoding]
        depth = 2 if message.encoding.endswith("16") else 1
        row = width * channels * depth
        if message.step < row or len(message.data) != message.step * height or (channels == 2 and width % 2):
            raise BadInput("undecodable", f"{self.name} has {len(message.data):,} bytes, and is {self.size}.")
        pixels = np.ascontiguousarray(message.data.reshape(height, -1)[:, :row])
        if depth == 2:
            pixels = np.rint(pixels.view(">u2" if message.is_bigendian else "<u2") / 257).astype(np.uint8)
        pixels = pixels.reshape(height, width, channels)
        return pixels if conversion is None else np.asarray(cv2.cvtColor(pixels, conversion), np.uint8)
