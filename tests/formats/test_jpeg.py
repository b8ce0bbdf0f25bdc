"""The quick way to decode a JPEG gives what Pillow gives, or leaves the file to it."""

import io
import random

import numpy as np
import pytest
from PIL import Image

from shardwright.formats.images import jpeg
from shardwright.formats.images.framing import Size


def saved(**options):
    pixels = np.random.default_rng(0).integers(256, size=(9, 11, 3), dtype=np.uint8)
    Image.fromarray(pixels).resize((67, 50)).save(file := io.BytesIO(), "JPEG", **options)
    return file.getvalue()


def by_pillow(data, at_least):
    image = Image.open(io.BytesIO(data))
    image.draft(None, at_least)
    return np.asarray(image)


@pytest.mark.parametrize("at_least", [None, Size(40, 20), Size(30, 20), Size(10, 10), Size(1, 1)])
@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"restart_marker_rows": 1}])
def test_the_pixels_are_pillows(options, at_least):
    data = saved(**options)
    assert jpeg.describe_usual(data).size == (67, 50)
    assert np.array_equal(jpeg.decode_usual(data, Size(67, 50), at_least), by_pillow(data, at_least))


def test_no_file_passes_that_pillow_refuses_or_that_is_cut_short():
    whole, choose, passed = saved(), random.Random(0), 0
    for _ in range(400):
        data = bytearray(whole)
        data[choose.randrange(len(whole))] = choose.choice([255, choose.randrange(256)])
        usual = jpeg.describe_usual(data := bytes(data))
        if usual and (pixels := jpeg.decode_usual(data, usual.size, Size(1, 1))) is not None:
            assert np.array_equal(pixels, by_pillow(data, Size(1, 1)))
            passed += 1
    assert 50 < passed < 400
    assert jpeg.decode_usual(whole[:-500] + b"\xff\xd9", Size(67, 50), None) is None


def test_only_a_file_with_nothing_but_pixels_is_bare():
    turned = Image.Exif()
    turned[0x0112] = 6
    files = [saved(), saved(comment="Oslo"), saved() + b"a video", saved(exif=turned), saved(icc_profile=b"profile")]
    described = [jpeg.describe_usual(data)[1:] for data in files]
    assert described == [(False, True), (False, False), (False, False), (True, False), (False, False)]
    assert jpeg.describe_usual(saved(progressive=True)) is None
