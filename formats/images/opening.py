"""Has Pillow open a file of any format that is read, and tells what Pillow would pass over in it."""

import io
from typing import Any

from PIL import ExifTags, Image

from shardwright.formats.errors import BadInput

# Some of Pillow's others start a program.
FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "GIF", "JPEG2000", "AVIF")
_HEIF_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"hevm", b"hevs", b"mif1", b"msf1")
_PREVIEW_OR_MASK = 0b101  # In the NewSubfileType of a TIFF's page.
_JPEG_2000_START, _JPEG_2000_FIRST_DEPTH = b"\xff\x4f\xff\x51", 42  # The depth's place is counted from the start.


def open_image(name: str, data: bytes) -> Image.Image:
    """Reads the header. A file of several pictures is refused, since any one of them would be only a part of it."""
    image = _open_heif(name, data) if _is_heif(data) else Image.open(io.BytesIO(data), formats=FORMATS)
    if _has_several_pictures(image):
        raise BadInput(
            "several_images",
            f"{name} has several pages or frames. Save each as a file of its own, or build an animation as clips.",
        )
    return image


def has_more_than_8_bits(image: Any, data: bytes) -> bool:
    """Pillow's mode tells this only of grey images. It cuts the colours of the others to 8 bits."""
    if image.mode.startswith(("I", "F")):
        return True
    if image.format == "TIFF":
        return bool(max(image.tag_v2.get(ExifTags.Base.BitsPerSample, (1,))) > 8) and image.mode in ("RGB", "RGBA")
    if image.format == "JPEG2000":
        at = data.find(_JPEG_2000_START) + _JPEG_2000_FIRST_DEPTH
        return (int.from_bytes(data[at : at + 1]) & 0x7F) + 1 > 8
    if image.format == "PPM" and image.mode == "RGB":
        decoder, _, _, arguments = image.tile[0]
        return bool(decoder != "raw" and arguments[-1] > 255)
    return False


def _is_heif(data: bytes) -> bool:
    """An AVIF is a HEIF too, and may say so first, but Pillow reads it unaided."""
    return data[4:8] == b"ftyp" and data[8:12] in _HEIF_BRANDS and b"avif" not in data[: int.from_bytes(data[:4])]


def _open_heif(name: str, data: bytes) -> Image.Image:
    try:
        from pillow_heif import HeifImageFile
    except ImportError:
        raise BadInput("undecodable", f"{name} is a HEIC. To read it: pip install 'shardwright[heic]'") from None
    image: Image.Image = HeifImageFile(io.BytesIO(data))
    return image


def _has_several_pictures(image: Any) -> bool:
    # A JPEG's further pictures are previews, gain maps and the like, which Pillow counts under the name MPO.
    if image.format == "MPO" or not getattr(image, "is_animated", False):
        return False
    if image.format != "TIFF":
        return True
    for page in range(1, image.n_frames):
        image.seek(page)
        if not image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & _PREVIEW_OR_MASK:
            return True
    image.seek(0)
    return False
