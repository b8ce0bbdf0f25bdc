"""Takes from a JPEG or a PNG all that can tell where, when, by whom or with what it was made.

The compressed pixels are copied as they are. What stays is listed here, so a kind of metadata that is unknown goes too.
"""

import re
import struct
import warnings

from shardwright.formats.images.codecs import image_format
from shardwright.formats.images.jpeg import describe_usual
from shardwright.formats.images.png import chunk, chunks

_ORIENTATION = 0x0112
_EXIF = b"Exif\0\0"

_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # Those that start a segment, or end the image.
_APP0, _APP1, _APP2, _APP14, _APP15, _COMMENT = 0xE0, 0xE1, 0xE2, 0xEE, 0xEF, 0xFE
_START_OF_SCAN, _END_OF_IMAGE = 0xDA, 0xD9
_JFIF_BYTES = 12  # Up to the size of its thumbnail.
_ADOBE_BYTES = 12

_PNG_SIGNATURE_BYTES, _CHUNK_FRAME_BYTES = 8, 12
_KEPT_CHUNKS = frozenset(
    {b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"acTL", b"fcTL", b"fdAT"}  # The pixels.
    | {b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"mDCV", b"cLLI", b"sBIT", b"bKGD", b"pHYs"}  # How to show them.
)


def without_metadata(data: bytes) -> bytes:
    """Keeps the pixels, their colour space and their orientation. Raises ValueError if the file breaks off."""
    if (usual := describe_usual(data)) and usual.is_bare:
        return data
    return _bare_jpeg(data) if image_format(data) == "JPEG" else _bare_png(data)


def _bare_jpeg(data: bytes) -> bytes:
    kept, at, is_in_scan = [data[:2]], 2, False
    while found := _MARKER.search(data, at):
        start = found.start()
        if is_in_scan:
            kept.append(data[at:start])
        marker = data[start + 1]
        if marker == _END_OF_IMAGE:  # What follows may be a motion photo's video, or further pictures.
            return b"".join([*kept, found[0]])
        at = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        is_in_scan = marker == _START_OF_SCAN
        if _APP0 <= marker <= _APP15:
            kept.append(_bare_application_segment(marker, data[start + 4 : at]))
        elif marker != _COMMENT:
            kept.append(data[start:at])
    raise ValueError("a JPEG that is cut short")


def _bare_application_segment(marker: int, body: bytes) -> bytes:
    """JFIF's and Adobe's segments tell a decoder whether the channels are YCbCr."""
    if marker == _APP0 and body.startswith(b"JFIF\0"):
        body = body[:_JFIF_BYTES] + b"\0\0"
    elif marker == _APP14 and body.startswith(b"Adobe"):
        body = body[:_ADOBE_BYTES]
    elif marker == _APP1 and body.startswith(_EXIF) and (orientation := _orientation_alone(body)):
        body = _EXIF + orientation
    elif not (marker == _APP2 and body.startswith(b"ICC_PROFILE\0")):
        return b""
    return struct.pack(">BBH", 0xFF, marker, 2 + len(body)) + body


def _bare_png(data: bytes) -> bytes:
    kept, at = [data[:_PNG_SIGNATURE_BYTES]], _PNG_SIGNATURE_BYTES
    for kind, body, _ in chunks(data):
        end = at + _CHUNK_FRAME_BYTES + len(body)
        if kind in _KEPT_CHUNKS:
            kept.append(data[at:end])
        elif kind == b"eXIf" and (orientation := _orientation_alone(bytes(body))):
            kept += chunk(kind, orientation)
        at = end
    return b"".join(kept)


def _orientation_alone(exif: bytes) -> bytes:
    """Returns EXIF data with no other tag, or nothing for a picture that is stored upright."""
    from PIL import Image

    tags = Image.Exif()
    try:
        with warnings.catch_warnings(action="ignore"):
            tags.load(exif)
            orientation = tags.get(_ORIENTATION)
    except (SyntaxError, ValueError, OSError, struct.error):  # No viewer could read an orientation from it either.
        return b""
    if not isinstance(orientation, int) or orientation not in range(2, 9):
        return b""
    alone = Image.Exif()
    alone[_ORIENTATION] = orientation
    return alone.tobytes().removeprefix(_EXIF)
