"""Every encoding of `sensor_msgs` gives the colour that the camera saw."""

import io
import struct
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from shardwright.formats import BadInput
from shardwright.formats.poses.bags.images import image_of
from tests.support.media import decode_image
from tests.transforms.kinds.egomotion import recordings as write
from tests.transforms.kinds.egomotion.known_path import run

R, G, B = COLOUR = 200, 120, 40
GREY = G, G, G
Y, U, V = 131, 81, 169  # The same colour in BT.601.
MOSAICS = {"rggb": [[R, G], [G, B]], "bggr": [[B, G], [G, R]], "gbrg": [[G, B], [R, G]], "grbg": [[G, R], [B, G]]}
PIXELS = {"rgb": [R, G, B], "bgr": [B, G, R], "rgba": [R, G, B, 255], "bgra": [B, G, R, 255], "mono": [G]}
TILES = {name: [pixel * 2] * 2 for name, pixel in PIXELS.items()} | {f"bayer_{k}": v for k, v in MOSAICS.items()}


def raw(encoding, rows, height=6):
    is_bigendian, rows = rows.dtype.byteorder == ">", rows.view(np.uint8)
    fields = {"is_bigendian": is_bigendian, "step": rows.shape[1], "data": rows.ravel()}
    return SimpleNamespace(width=8, height=height, encoding=encoding, **fields)


def compressed(format, data):
    return SimpleNamespace(format=format, data=np.frombuffer(data, np.uint8))


def encoded(ending, pixels):
    """As `image_transport` does it."""
    return cv2.imencode(ending, pixels, [cv2.IMWRITE_JPEG_QUALITY, 100] if ending == ".jpg" else [])[1].tobytes()


def assert_colour(message, colour, atol=1):
    image = image_of(message, 0)
    assert image.size == (8, 6)
    np.testing.assert_allclose(image.rgb(), np.full((6, 8, 3), colour), atol=atol)


@pytest.mark.parametrize("name", TILES)
@pytest.mark.parametrize(("dtype", "white"), [("u1", 255), ("<u2", 65535), (">u2", 65535), ("<u2", 4095)])
def test_named_encodings(name, dtype, white):
    rows = np.rint(np.tile(TILES[name], (3, 4)) / 255 * white).astype(dtype)
    assert_colour(raw(f"{name}{8 * rows.itemsize}", rows), GREY if name == "mono" else COLOUR)


@pytest.mark.parametrize(("channels", "name"), [(1, "mono"), (3, "bgr"), (4, "bgra")])
@pytest.mark.parametrize(
    ("matrix", "dtype", "white"),
    [
        ("8U", "u1", 255),
        ("16U", "u2", 65535),
        ("16S", "i2", 1023),
        ("32S", "i4", 2**20 - 1),
        ("32F", "f4", 1),
        ("32F", ">f4", 255),
        ("64F", "f8", 15),
    ],
)
def test_matrix_types(channels, name, matrix, dtype, white):
    rows = (np.tile(TILES[name], (3, 4)) / 255 * white).astype(dtype)
    assert_colour(raw(f"{matrix}C{channels}", rows), GREY if channels == 1 else COLOUR)


@pytest.mark.parametrize(
    ("encoding", "rows", "height"),
    [
        ("yuv422", [[U, Y, V, Y] * 4] * 6, 6),
        ("yuv422_yuy2", [[Y, U, Y, V] * 4] * 6, 6),
        ("nv12", [[Y] * 8] * 6 + [[U, V] * 4] * 3, 6),
        ("nv21", [[Y] * 8 + [0, 0]] * 6 + [[V, U] * 4 + [0, 0]] * 3, 6),
        ("nv21", [[Y] * 8] * 6 + [[V, U] * 4] * 3, 9),
        ("nv24", [[Y] * 8] * 6 + [[U, V] * 4] * 12, 6),
    ],
)
def test_yuv(encoding, rows, height):
    assert_colour(raw(encoding, np.array(rows, np.uint8), height), COLOUR, atol=2)


@pytest.mark.parametrize("pattern", MOSAICS)
@pytest.mark.parametrize(("bits", "ending"), [(8, ".jpg"), (8, ".png"), (16, ".png")])
def test_compressed_mosaics(pattern, bits, ending):
    mosaic = (np.tile(MOSAICS[pattern], (3, 4)) * (257 if bits == 16 else 1)).astype(f"u{bits // 8}")
    assert_colour(compressed(f"bayer_{pattern}{bits}; {ending[1:]} compressed ", encoded(ending, mosaic)), COLOUR, 2)


@pytest.mark.parametrize(
    ("format", "pixel", "dtype"),
    [
        ("png", (B, G, R), "u1"),
        ("rgb8; png compressed bgr8", (B, G, R), "u1"),
        ("bgr8; png compressed rgb8", (R, G, B), "u1"),
        ("bayer_rggb8; png compressed bgr8", (B, G, R), "u1"),
        ("rgb16; png compressed bgr16", (B * 4, G * 4, R * 4), "u2"),
        ("png", (B * 257, G * 257, R * 257), "u2"),
    ],
)
def test_compressed_colours(format, pixel, dtype):
    assert_colour(compressed(format, encoded(".png", np.full((6, 8, 3), pixel, dtype))), COLOUR)


def test_a_tiff_of_floats():
    Image.fromarray(np.full((6, 8), G / 17, np.float32)).save(file := io.BytesIO(), "TIFF")
    assert_colour(compressed("32FC1; tiff compressed ", file.getvalue()), GREY)


def rvl(pixels):
    """A plain encoder, after Wilson's "Fast Lossless Depth Image Compression"."""
    numbers, previous, rest = [], 0, pixels.ravel().tolist()
    while rest:
        zeros = next((n for n, value in enumerate(rest) if value), len(rest))
        rest = rest[zeros:]
        measured = rest.index(0) if 0 in rest else len(rest)
        numbers += [zeros, measured]
        for value in rest[:measured]:
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
        rest = rest[measured:]
    nibbles = ""
    for number in numbers:
        *lower, top = reversed(f"{number:o}")
        nibbles += "".join(f"{int(digit) + 8:x}" for digit in lower) + top
    words = [int(nibbles[n : n + 8].ljust(8, "0"), 16) for n in range(0, len(nibbles), 8)]
    return struct.pack(f"<II{len(words)}I", *pixels.shape[::-1], *words)


@pytest.mark.parametrize("codec", ["", " png", " rvl"])
@pytest.mark.parametrize("encoding", ["16UC1", "32FC1"])
def test_compressed_depth(codec, encoding):
    random = np.random.default_rng(1)
    metres = random.uniform(0.5, 9.9, (6, 8))
    is_measured = random.random((6, 8)) < 0.7
    scale = 100 * 101
    shift = 1 - scale / 10
    stored, white_m = (metres * 1000, 16.383) if encoding == "16UC1" else (scale / metres + shift, 15)
    stored = (stored * is_measured).astype(np.uint16)
    data = struct.pack("<iff", 0, scale, shift) + (rvl(stored) if codec == " rvl" else encoded(".png", stored))
    format = f"{encoding}; compressedDepth{codec}"
    assert_colour(compressed(format, data), (metres * is_measured / white_m * 255)[..., None])
    for length in (0, 15, 24, len(data) - 16):
        with pytest.raises(BadInput):
            image_of(compressed(format, data[:length]), 0).rgb()


def test_floats_without_a_measurement_are_black():
    rows = np.tile(np.array([np.nan, np.inf, -np.inf, 0.4], np.float32), (6, 2))
    assert_colour(raw("32FC1", rows), np.tile([0, 0, 0, 102], (6, 2))[..., None])


def test_all_frames_of_a_bag_share_one_range(tmp_path):
    def deepen(messages, new, header):
        levels = iter([100, 400, 4000, 1000])
        for ns, topic, message in messages:
            if "image" in topic:
                data = np.full(48 * 64, next(levels), "<u2").view(np.uint8)
                yield ns, "/depth/image", replace(message, encoding="16UC1", step=128, data=data)
            else:
                yield ns, topic, message

    (record,), _ = run(write.bag(tmp_path / "a.bag", 4, edit=deepen))
    greys = [decode_image(record[f"frame_{word}"]).mean() for word in ("one", "two", "three", "four")]
    np.testing.assert_allclose(greys, np.array([100, 400, 4000, 1000]) / 4095 * 255, atol=1)
