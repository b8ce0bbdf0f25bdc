"""What an image field makes of deep and transparent files."""

import io

import numpy as np
import pytest
from PIL import Image

from shardwright.formats.errors import BadInput
from shardwright.schemas import Jpeg, Png
from shardwright.transforms.kinds.table.deep_images import deep_field
from shardwright.transforms.kinds.table.media import load_deep_image, load_image

COUNTS = (7000 + np.arange(48).reshape(6, 8)).astype(np.uint16)
GREY_16 = Png(channels=1, dtype="uint16")


def encoded(pixels, format, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def read_back(data, field):
    return field.decode_values(field.encode(load_image("a", data, field, "stretch")).values)


@pytest.mark.parametrize(("format", "dtype"), [("PNG", "u2"), ("TIFF", "u2"), ("TIFF", ">u2"), ("TIFF", "f4")])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_field_of_16_bits_keeps_the_values_of_any_format(format, dtype, channels):
    pixels = read_back(encoded(COUNTS.astype(dtype), format), Png(channels=channels, dtype="uint16"))
    assert np.array_equal(pixels, np.dstack([COUNTS] * channels))


def test_a_mask_keeps_its_ids_or_is_refused():
    assert np.array_equal(read_back(encoded(COUNTS - 7000, "PNG"), Png(channels=1))[..., 0], COUNTS - 7000)
    with pytest.raises(BadInput, match="dtype: uint16"):
        read_back(encoded(COUNTS, "PNG"), Png(channels=1))
    with pytest.raises(BadInput, match=r"\.npy"):
        read_back(encoded(COUNTS / np.float32(7), "TIFF"), GREY_16)


@pytest.mark.parametrize("field", [Png(), Png(channels=1), Jpeg()])
def test_a_transparent_colour_is_treated_as_alpha_is(field):
    keyed = np.full((8, 8, 3), (0, 255, 0), np.uint8)
    keyed[:4] = 0
    with_alpha = np.dstack([keyed, 255 - keyed[..., 1]])
    pixels = read_back(encoded(keyed, "PNG", transparency=(0, 255, 0)), field)
    assert np.array_equal(pixels, read_back(encoded(with_alpha, "WEBP", lossless=True), field))
    assert pixels[0].max() < 8 < 247 < pixels[-1].min()


@pytest.mark.parametrize("values", [COUNTS, COUNTS / np.float32(-300), (COUNTS - 7000).astype(np.uint8)])
def test_the_range_of_a_deep_record_gives_back_its_files_values(values):
    pixels, (black, white) = load_deep_image("a", encoded(values, "TIFF"), GREY_16, "stretch")
    assert pixels.dtype == np.uint16
    np.testing.assert_allclose(black + pixels[..., 0] / 65535 * (white - black), values, atol=1e-5)


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ([], GREY_16),
        ([np.zeros((2, 2), np.uint8)], GREY_16),
        ([np.uint8([[[9, 0, 0]]])], Png(dtype="uint16")),
        ([np.zeros((2, 2), np.uint8)] * 2, None),
    ],
)
def test_class_folders_have_16_bits_where_half_their_images_do(tmp_path, others, expected):
    for number, pixels in enumerate([COUNTS, *others]):
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    (tmp_path / "damaged.png").write_bytes(b"no image")
    assert deep_field((path.name, str(path)) for path in tmp_path.iterdir()) == expected
