import io

import numpy as np
import pytest
from PIL import Image

from shardwright.formats.images.codecs import decode_jpeg, decode_png, encode_jpeg, encode_png, jpeg_header, png_header


def noise(shape, dtype=np.uint8):
    return np.random.default_rng(0).integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def test_red_stays_red_in_a_jpeg():
    red = np.full((8, 16, 3), (250, 10, 10), np.uint8)
    np.testing.assert_allclose(np.array(Image.open(io.BytesIO(encode_jpeg(red)))), red, atol=3)


def test_quality_reaches_the_encoder():
    pixels = noise((16, 16, 3))
    ours = Image.open(io.BytesIO(encode_jpeg(pixels, 40)))
    assert ours.quantization == Image.open(io.BytesIO(saved(Image.fromarray(pixels), "JPEG", quality=40))).quantization


@pytest.mark.parametrize("shape", [(9, 14), (9, 14, 1), (9, 14, 3)])
def test_jpegs_decode_as_in_tensorflow(tf, shape):
    data = encode_jpeg(noise(shape))
    expected = tf.io.decode_jpeg(data, dct_method="INTEGER_ACCURATE").numpy()
    np.testing.assert_array_equal(decode_jpeg(data), expected, strict=True)
    assert jpeg_header(data) == (*expected.shape, 8)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_pngs_keep_every_value(tf, channels, dtype):
    pixels = noise((5, 14, channels), dtype)[:, ::-2]
    data = encode_png(pixels)
    np.testing.assert_array_equal(tf.io.decode_png(data, dtype=dtype).numpy(), pixels, strict=True)
    np.testing.assert_array_equal(decode_png(data), pixels, strict=True)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_other_peoples_pngs_decode_as_in_tensorflow(tf, mode):
    data = saved(Image.fromarray(noise((6, 7, 3))).convert(mode), "PNG")
    expected = tf.io.decode_png(data).numpy()
    np.testing.assert_array_equal(decode_png(data), expected, strict=True)
    assert png_header(data) == (*expected.shape, 8)


def test_a_progressive_jpeg_with_an_orientation_and_a_trailer_keeps_its_stored_shape():
    exif = Image.Exif()
    exif[0x0112] = 6
    data = saved(Image.fromarray(noise((6, 20, 3))), "JPEG", progressive=True, exif=exif) + b"\0" * 9
    assert jpeg_header(data) == (6, 20, 3, 8)
    assert decode_jpeg(data).shape == (6, 20, 3)


@pytest.mark.parametrize(("encode", "header"), [(encode_jpeg, jpeg_header), (encode_png, png_header)])
def test_an_image_that_is_cut_anywhere_is_refused(encode, header):
    data = encode(noise((8, 8, 3)))
    for size in range(len(data)):
        with pytest.raises(ValueError, match=r"cut short|bytes"):
            header(data[:size])


def test_the_other_format_is_named():
    with pytest.raises(ValueError, match="a PNG"):
        decode_jpeg(encode_png(noise((2, 2))))
    with pytest.raises(ValueError, match="a JPEG"):
        decode_png(encode_jpeg(noise((2, 2))))


def test_damaged_pixels_in_a_png_are_refused():
    data = bytearray(encode_png(noise((8, 8))))
    data[60] ^= 1
    with pytest.raises(ValueError, match="does not decode"):
        decode_png(bytes(data))


@pytest.mark.parametrize("encode", [encode_jpeg, encode_png])
@pytest.mark.parametrize("pixels", [np.zeros((4, 4, 3)), noise((4, 4, 2)), noise((4,)), noise((0, 4, 3))])
def test_arrays_that_are_no_image_are_refused(encode, pixels):
    with pytest.raises(ValueError, match="shape"):
        encode(pixels)
