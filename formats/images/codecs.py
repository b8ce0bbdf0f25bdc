"""JPEG and PNG in memory. Pixels are (height, width, channels) in RGB order, as TensorFlow decodes them.

Bytes that are no sound image raise ValueError, with a phrase that names what they are instead. Codecs are imported
only to encode or decode; reading a header needs nothing.
"""

import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import MOST_PIXELS

_JPEG_START = b"\xff\xd8"
_JPEG_END = b"\xff\xd9"
_JPEG_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_JPEG_SEGMENT = struct.Struct(">BBH")
_JPEG_FRAME = struct.Struct(">BHHB")

_PNG_START = b"\x89PNG\r\n\x1a\n\x00\x00\x00\x0dIHDR"
_PNG_END = b"\x00\x00\x00\x00IEND\xaeB`\x82"
_PNG_HEADER = struct.Struct(">IIBB")
_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 2, 6: 4}  # by colour type; a palette decodes to RGB


class ImageHeader(NamedTuple):
    """What an image decodes to. `bits` is per channel, and depths below 8 are widened to 8."""

    height: int
    width: int
    channels: int
    bits: int


def limit_pixels(what: str, width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise BadInput("too_large", f"{what} is {width}x{height}, which is more than {MOST_PIXELS:,} pixels.")


def jpeg_header(data: bytes) -> ImageHeader:
    """Reads a JPEG's header and looks for its end marker, without decoding anything."""
    if not data.startswith(_JPEG_START):
        raise ValueError(_identify(data))
    at = len(_JPEG_START)
    try:
        while True:
            lead, marker, length = _JPEG_SEGMENT.unpack_from(data, at)
            if lead != 0xFF:
                raise ValueError("a JPEG with a damaged header")
            if marker in _JPEG_FRAME_MARKERS:
                break
            at += 1 if marker == 0xFF else 2 + length  # Any number of 0xFF may pad a marker.
        bits, height, width, channels = _JPEG_FRAME.unpack_from(data, at + _JPEG_SEGMENT.size)
    except struct.error:
        raise ValueError("a JPEG that is cut short") from None
    # Cameras append data after the end marker, and a thumbnail before the frame header has a marker of its own.
    if data.rfind(_JPEG_END, at) < 0:
        raise ValueError("a JPEG that is cut short")
    return ImageHeader(height, width, channels, bits)


def png_header(data: bytes) -> ImageHeader:
    """Reads a PNG's header and looks for its end marker, without decoding anything."""
    if not data.startswith(_PNG_START):
        raise ValueError(_identify(data))
    if data.rfind(_PNG_END, len(_PNG_START) + _PNG_HEADER.size) < 0:
        raise ValueError("a PNG that is cut short")
    width, height, bits, colour_type = _PNG_HEADER.unpack_from(data, len(_PNG_START))
    if colour_type not in _PNG_CHANNELS:
        raise ValueError("a PNG with a damaged header")
    return ImageHeader(height, width, _PNG_CHANNELS[colour_type], max(bits, 8))


def image_format(data: bytes) -> str | None:
    """`JPEG` or `PNG` where the bytes start like one."""
    return "JPEG" if data.startswith(_JPEG_START) else "PNG" if data.startswith(_PNG_START) else None


def _identify(data: bytes) -> str:
    if name := image_format(data):
        return f"a {name}"
    return f"{len(data)} bytes that start with {data[:8]!r}" if data else "no bytes"


def encode_jpeg(pixels: NDArray[np.uint8], quality: int = 95) -> bytes:
    """Encodes 8-bit RGB or grey pixels. Grey may leave out the axis of channels."""
    import cv2

    if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((), (1,), (3,)):
        raise ValueError(f"a JPEG holds uint8 with 1 or 3 channels, not {pixels.dtype} of shape {pixels.shape}")
    return _encode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])


def encode_png(pixels: NDArray[Any]) -> bytes:
    """Encodes grey, RGB or RGBA pixels of 8 or 16 bits. Grey may leave out the axis of channels."""
    if pixels.dtype not in (np.uint8, np.uint16) or pixels.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(
            f"a PNG holds uint8 or uint16 with 1, 3 or 4 channels, not {pixels.dtype} of shape {pixels.shape}"
        )
    return _encode(".png", pixels, [])


def _encode(extension: str, pixels: NDArray[Any], settings: list[int]) -> bytes:
    import cv2

    if pixels.ndim < 2 or not pixels.size:
        raise ValueError(f"pixels of shape {pixels.shape} are no image")
    done, encoded = cv2.imencode(extension, _swap_red_and_blue(pixels), settings)
    if not done:
        raise ValueError(f"pixels of shape {pixels.shape} are too many for a {extension} file")
    return encoded.tobytes()


def decode_jpeg(data: bytes) -> NDArray[np.uint8]:
    """Decodes to one channel or three. Like TensorFlow, it leaves an EXIF orientation unapplied."""
    import cv2

    colour = cv2.IMREAD_GRAYSCALE if _bounded("JPEG", jpeg_header(data)).channels == 1 else cv2.IMREAD_COLOR_RGB
    return _decode("JPEG", data, colour | cv2.IMREAD_IGNORE_ORIENTATION)


def decode_jpeg_reduced(data: bytes, least_side: int) -> NDArray[np.uint8]:
    """As `decode_jpeg`, at a half, quarter or eighth of the size where that leaves both sides `least_side` long."""
    import cv2

    header = _bounded("JPEG", jpeg_header(data))
    reduction = reduction_flag(min(header.height, header.width) // least_side)
    colour = cv2.IMREAD_GRAYSCALE if header.channels == 1 else cv2.IMREAD_COLOR_RGB
    return _decode("JPEG", data, colour | reduction | cv2.IMREAD_IGNORE_ORIENTATION)


def reduction_flag(most: int) -> int:
    """Returns OpenCV's flag for decoding a JPEG at the smallest size that is at least 1 / `most` of its own."""
    import cv2

    if most >= 8:
        return cv2.IMREAD_REDUCED_GRAYSCALE_8
    if most >= 4:
        return cv2.IMREAD_REDUCED_GRAYSCALE_4
    return cv2.IMREAD_REDUCED_GRAYSCALE_2 if most >= 2 else 0


def decode_png(data: bytes) -> NDArray[Any]:
    """Decodes to the channels and bits that `png_header` gives."""
    import cv2

    channels = _bounded("PNG", png_header(data)).channels
    pixels = _swap_red_and_blue(_decode("PNG", data, cv2.IMREAD_UNCHANGED))
    # OpenCV widens grey with alpha to four channels, and makes an alpha channel of a transparent colour.
    return pixels[..., [0, 3]] if channels == 2 else pixels[..., :channels]


def decode_all_bits(data: bytes) -> NDArray[Any]:
    """Decodes a TIFF, PPM or JPEG 2000 to grey, RGB or RGBA of its own depth. Limit the image's size first."""
    import cv2

    return _swap_red_and_blue(_decode("picture", data, cv2.IMREAD_UNCHANGED))


def scan_ends_early(data: bytes) -> bool:
    """Whether a JPEG's data runs out before its picture does. libjpeg only warns of that, and Pillow does not tell."""
    import av

    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options, decoder.thread_count = {"err_detect": "explode"}, 1
    try:
        decoder.decode(av.Packet(data))
    except av.FFmpegError as error:
        return isinstance(error, av.InvalidDataError)
    return False


def _bounded(name: str, header: ImageHeader) -> ImageHeader:
    if header.width * header.height > MOST_PIXELS:
        raise ValueError(f"a {name} of {header.width}x{header.height}, which is more than {MOST_PIXELS:,} pixels")
    return header


def _decode(name: str, data: bytes, flags: int) -> NDArray[Any]:
    import cv2

    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:  # raised for a size beyond OpenCV's limit; other faults give None
        pixels = None
    if pixels is None:
        raise ValueError(f"a {name} that does not decode")
    return np.atleast_3d(pixels)


def _swap_red_and_blue(pixels: NDArray[Any]) -> NDArray[Any]:
    import cv2

    if pixels.shape[2:] in ((), (1,)):
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
