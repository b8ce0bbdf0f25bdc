import numpy as np
import pytest
from PIL import Image

from shardwright.formats.errors import BadInput
from shardwright.formats.images.files import ImageFile
from shardwright.formats.images.framing import Size
from shardwright.formats.images.resize import resize

NOISE = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
# What a viewer does for each EXIF orientation.
TURNS = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: lambda a: np.rot90(a, -1),
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: np.rot90,
}


def saved(path, image, **options):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path, **options)
    return ImageFile(str(path))


@pytest.mark.parametrize("name", ["a.png", "a.tiff", "a.webp"])
@pytest.mark.parametrize("orientation", TURNS)
def test_exif_orientation_is_applied_once(tmp_path, orientation, name):
    exif = Image.Exif()
    exif[0x0112] = orientation
    image, expected = saved(tmp_path / name, NOISE, exif=exif, lossless=True), TURNS[orientation](NOISE)
    assert image.size == expected.shape[1::-1]
    assert np.array_equal(image.rgb(), expected)
    assert np.array_equal(image.rgb(), expected)


def test_the_eight_real_orientations_show_one_picture(samples):
    images = [ImageFile(str(samples / f"images/exif/Landscape_{n}.jpg")) for n in TURNS]
    upright = np.asarray(Image.open(samples / "images/exif/Landscape_1.jpg").reduce(30), int)
    for image in images:
        assert image.size == (1800, 1200)
        assert np.abs(resize(image.rgb(), Size(60, 40)) - upright).mean() < 2


@pytest.mark.parametrize(
    ("name", "pixel", "expected"),
    [
        ("grey.png", np.uint8(77), (77, 77, 77)),
        ("deep.png", np.uint16(100 * 257), (100, 100, 100)),
        ("deep.pgm", np.uint16(100 * 257), (100, 100, 100)),
        ("float.tiff", np.float32(0.2), (51, 51, 51)),
        ("alpha.png", np.uint8([200, 100, 50, 51]), (40, 20, 10)),
    ],
)
def test_other_pixel_types_become_rgb(tmp_path, name, pixel, expected):
    rgb = saved(tmp_path / name, np.full((2, 2, *pixel.shape), pixel)).rgb()
    assert rgb.dtype == np.uint8
    assert rgb.tolist() == [[list(expected)] * 2] * 2


@pytest.mark.parametrize(
    ("damage", "reason"),
    [(lambda data: b"", "empty"), (lambda data: data[: len(data) // 2], "truncated"), (bytes.hex, "undecodable")],
)
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp"])
def test_a_bad_image_is_named_with_its_fault(tmp_path, name, damage, reason):
    saved(path := tmp_path / name, NOISE)
    data = damage(path.read_bytes())
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    with pytest.raises(BadInput, match=name) as caught:
        ImageFile(str(path)).rgb()
    assert caught.value.reason == reason


@pytest.mark.parametrize("size", [Size(31, 23), Size(31, 400)])
def test_shrinking_does_not_alias(size):
    lines = np.zeros((240, 320), np.uint8)
    lines[:, ::2] = 255
    assert np.abs(resize(lines, size) - 127.5).max() < 16
