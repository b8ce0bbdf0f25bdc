"""An image field stores the pixels of ready bytes, and nothing about where they came from."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms, PngImagePlugin

from shardwright.schemas import Jpeg, Png

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 56, 3), np.uint8))
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
SECRET = "private"


def saved(format, **options):
    PHOTO.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def exif(orientation=1):
    tags = Image.Exif()
    tags.update({0x0112: orientation, 0x013B: SECRET, 0x0110: SECRET, 0x8825: {1: "N", 2: (48.0, 51.0, 29.0)}})
    return tags


def segment(marker, body):
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def stored(field, data):
    return field.encode(data).values[0]


@pytest.mark.parametrize(
    "options", [{}, {"progressive": True}, {"restart_marker_blocks": 2}, {"keep_rgb": True}, {"icc_profile": PROFILE}]
)
def test_a_jpeg_becomes_the_file_that_was_saved_without_metadata(options):
    plain = saved("JPEG", **options)
    tagged = saved("JPEG", exif=exif(), xmp=SECRET.encode(), comment=SECRET, **options)
    iptc, thumbnail = segment(0xED, b"Photoshop 3.0\0" + SECRET.encode()), segment(0xE0, b"JFXX\0\x10" + plain)
    late_comment, motion = segment(0xFE, SECRET.encode()), b"\0\0\0\x18ftypmp42" + tagged
    tagged = tagged[:2] + iptc + thumbnail + tagged[2:-2] + late_comment + tagged[-2:] + motion
    assert stored(Jpeg(), tagged) == stored(Jpeg(), plain) == plain


def test_a_png_becomes_the_file_that_was_saved_without_metadata():
    texts = PngImagePlugin.PngInfo()
    texts.add_text("Author", SECRET)
    texts.add_text("Comment", SECRET, zip=True)
    texts.add_itxt("XML:com.adobe.xmp", SECRET)
    texts.add(b"prVt", SECRET.encode(), after_idat=True)
    needed = {"icc_profile": PROFILE, "transparency": (1, 2, 3)}
    assert stored(Png(), saved("PNG", pnginfo=texts, exif=exif(), **needed) + b"trailer") == saved("PNG", **needed)


@pytest.mark.parametrize(("field", "format"), [(Jpeg(), "JPEG"), (Png(), "PNG")])
def test_the_orientation_is_the_one_tag_that_stays(field, format):
    data = stored(field, saved(format, exif=exif(orientation=6)))
    assert dict(Image.open(io.BytesIO(data)).getexif()) == {0x0112: 6}
    assert SECRET.encode() not in data


def test_damaged_exif_goes_like_any_other():
    plain = saved("JPEG")
    for body in (b"", b"MM", b"MM\0*\xff\xff\xff\xff", b"II*\0\x08\0\0\0\xff\xff"):
        assert stored(Jpeg(), plain[:2] + segment(0xE1, b"Exif\0\0" + body) + plain[2:]) == plain
