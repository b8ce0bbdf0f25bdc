import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from shardwright.formats.errors import BadInput
from shardwright.formats.images.files import ImageFile, read_depth
from shardwright.formats.images.png import Png

READERS = [lambda path: ImageFile(path).rgb(), lambda path: ImageFile(path).mask(), read_depth]
# Bits, colour type and the bytes in a row of four pixels.
KINDS = [(8, 0, 4), (16, 0, 8), (8, 2, 12), (16, 2, 24), (8, 3, 4), (8, 4, 8), (8, 6, 16), (2, 0, 1)]


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(rows, bits=8, colour_type=2, size=(4, 6), interlaced=0):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", *size, bits, colour_type, 0, 0, interlaced))
    palette = chunk(b"PLTE", bytes(768)) if colour_type == 3 else b""
    return b"\x89PNG\r\n\x1a\n" + header + palette + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def put(folder, data):
    (folder / "a.png").write_bytes(data)
    return str(folder / "a.png")


def test_images_of_every_plain_kind_and_filter_decode_in_turn_as_in_libpng():
    random = np.random.default_rng(0)
    for bits, colour_type, pixel_bytes in [(8, 0, 1), (16, 0, 2), (8, 2, 3), (8, 6, 4)] * 2:
        for width, height in [(1, 1), (37, 20), (37, 20), (64, 33), (254, 257), (300, 240)]:
            rows = random.integers(0, 256, (height, 1 + width * pixel_bytes), np.uint8)
            rows[:, 0] %= 5
            data = png(rows.tobytes(), bits, colour_type, (width, height))
            expected = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
            expected = expected[..., [2, 1, 0, 3][:pixel_bytes]] if colour_type else expected
            np.testing.assert_array_equal(Png(data).pixels(), expected, strict=True)


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize(("bits", "colour_type", "row_bytes"), KINDS)
def test_missing_rows_and_unknown_filters_are_refused(tmp_path, read, bits, colour_type, row_bytes):
    row = bytes(1 + row_bytes)
    assert read(put(tmp_path, png(row * 6, bits, colour_type))).shape[:2] == (6, 4)
    for rows in (row * 5, row * 5 + b"\x05" + row[1:]):
        with pytest.raises(BadInput, match=r"a\.png") as caught:
            read(put(tmp_path, png(rows, bits, colour_type)))
        assert caught.value.reason == "undecodable"


def test_an_interlaced_image_must_have_all_its_passes(tmp_path):
    # The rows of 3×3 pixels, numbered in reading order, as the PNG specification deals them to its passes.
    rows = [bytes([0, *pixels]) for pixels in ([1], [3], [7, 9], [2], [8], [4, 5, 6])]
    whole, short = (png(b"".join(kept), 8, 0, (3, 3), interlaced=1) for kept in (rows, rows[:-1]))
    assert ImageFile(put(tmp_path, whole)).rgb()[..., 0].tolist() == [[1, 2, 3], [4, 5, 6], [7, 8, 9]]
    with pytest.raises(BadInput, match="11 of its 15 bytes"):
        ImageFile(put(tmp_path, short)).rgb()


def test_no_flipped_bit_changes_the_pixels_unnoticed():
    pixels = np.random.default_rng(0).integers(0, 256, (6, 4, 3), np.uint8)
    data = png(b"".join(b"\0" + row.tobytes() for row in pixels))
    for place in range(len(data) - len(chunk(b"IEND", b""))):
        with pytest.raises(BadInput):
            ImageFile("a.png", data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]).rgb()


def test_a_wrong_checksum_of_the_stream_is_refused():
    stream = zlib.compress(bytes(78))
    data = png(bytes(78)).replace(chunk(b"IDAT", stream), chunk(b"IDAT", stream[:-1] + b"\xff"))
    with pytest.raises(BadInput, match="does not decode"):
        ImageFile("a.png", data).rgb()


def test_data_past_the_last_row_is_ignored_as_in_libpng():
    assert ImageFile("a.png", png(bytes(78) + b"\x09" * 100_000)).rgb().tolist() == np.zeros((6, 4, 3)).tolist()


def test_an_orientation_in_xmp_is_applied():
    notes = PngImagePlugin.PngInfo()
    notes.add_itxt("XML:com.adobe.xmp", '<rdf:Description tiff:Orientation="6"/>')
    Image.new("RGB", (4, 6)).save(file := io.BytesIO(), "PNG", pnginfo=notes)
    assert ImageFile("a.png", file.getvalue()).rgb().shape == (4, 6, 3)
