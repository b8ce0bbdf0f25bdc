"""Every format is read alike: whole or not at all, with its levels apart and its drawing visible."""

import io
import sys

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from shardwright.formats.errors import BadInput
from shardwright.formats.images.files import ImageFile
from shardwright.formats.images.framing import Framing, Size
from shardwright.formats.names import is_image, is_photo, is_video
from shardwright.formats.video.reel import frame_folder

FORMATS = ["JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "PPM", "JPEG2000", "AVIF", "HEIF"]
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
RAMP = np.tile(np.arange(40), (40, 1))


def encoded(pixels, format, **options):
    image, file = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels), io.BytesIO()
    if format == "HEIF":
        pillow_heif.from_pillow(image).save(file, **options)
    else:
        image.save(file, format, **options)
    return file.getvalue()


def reason(data):
    with pytest.raises(BadInput, match="photo") as caught:
        ImageFile("photo", data).rgb()
    return caught.value.reason


def drawing(ink):
    pixels = np.full((32, 32, 4), (*ink, 0), np.uint8)
    pixels[8:24, 8:24, 3] = 255
    return pixels


def test_a_gif_is_a_photo_only_where_no_video_is_sought():
    assert all(map(is_image, ["a.AVIF", "a.heic", "a.jp2", "a.jfif"]))
    assert (is_photo("a.gif"), is_video("a.gif"), is_image("a.gif")) == (True, True, False)


@pytest.mark.parametrize("format", FORMATS)
def test_each_format_gives_its_colours(format):
    pixels = ImageFile("photo", encoded(np.full((24, 40, 3), (30, 140, 220), np.uint8), format)).rgb()
    assert pixels.shape == (24, 40, 3)
    assert np.abs(pixels - np.array([30, 140, 220])).max() <= 3


@pytest.mark.parametrize("format", ["AVIF", "HEIF"])
def test_a_phones_portrait_is_turned_once(format):
    pixels, exif = np.zeros((32, 64, 3), np.uint8), Image.Exif()
    pixels[:, :32], exif[0x0112] = 255, 6
    image = ImageFile("photo", encoded(pixels, format, exif=exif.tobytes()))
    assert image.size == (32, 64)
    assert np.abs(image.rgb() - np.rot90(pixels, -1).astype(int)).mean() < 3


def test_a_heic_without_its_library_names_the_extra(monkeypatch):
    data = encoded(NOISE, "HEIF")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(BadInput, match=r"shardwright\[heic\]"):
        ImageFile("photo", data)


@pytest.mark.parametrize("format", FORMATS)
def test_a_file_that_is_cut_anywhere_is_refused(format):
    data = encoded(NOISE, format)
    for twentieths in range(1, 20):
        assert reason(data[: len(data) * twentieths // 20]) in ("truncated", "undecodable")


@pytest.mark.parametrize("ending", [b"\xff\xd9", bytes(20_000)], ids=["closed", "padded"])
def test_half_a_jpeg_is_refused_however_it_ends(ending):
    data = encoded(NOISE, "JPEG")
    assert reason(data[: len(data) * 2 // 3] + ending) == "truncated"


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_jpeg_that_is_truly_grey_is_read(options):
    assert (ImageFile("photo", encoded(np.full((20, 20, 3), 128, np.uint8), "JPEG", **options)).rgb() == 128).all()


@pytest.mark.parametrize("format", ["GIF", "PNG", "WEBP", "TIFF", "AVIF"])
def test_several_pages_or_frames_are_refused(format):
    data = encoded(NOISE, format, save_all=True, append_images=[Image.fromarray(255 - NOISE)])
    assert reason(data) == "several_images"


@pytest.mark.parametrize("format", ["MPO", "TIFF"])
def test_a_preview_is_no_second_picture(format):
    preview = Image.new("RGB", (8, 6))
    preview.encoderinfo = {"tiffinfo": {254: 1}}
    data = encoded(NOISE, format, save_all=True, append_images=[preview])
    assert ImageFile("photo", data).rgb().shape == NOISE.shape


@pytest.mark.parametrize("format", ["PNG", "GIF", "WEBP", "TIFF", "JPEG2000", "AVIF", "HEIF"])
@pytest.mark.parametrize(("ink", "ground"), [((0, 0, 0), 255), ((255, 255, 255), 0), ((200, 40, 40), 0)])
def test_a_drawing_is_laid_on_a_ground_that_shows_it(format, ink, ground):
    pixels = ImageFile("photo", encoded(drawing(ink), format)).rgb().astype(int)
    assert np.abs(pixels[16, 16] - ink).max() <= 6
    assert np.abs(pixels[1, 1] - ground).max() <= 6


def test_a_drawing_of_16_bits_is_shown_as_one_of_8():
    data = cv2.imencode(".png", drawing((0, 0, 0)).astype(np.uint16) * 257)[1].tobytes()
    assert ImageFile("photo", data).rgb()[[1, 16], 16].tolist() == [[255] * 3, [0] * 3]


@pytest.mark.parametrize("suffix", [".png", ".tif", ".pnm", ".jp2"])
@pytest.mark.parametrize("colours", [[0], [0, 100, 200]], ids=["grey", "colour"])
def test_deep_samples_come_whole_and_their_levels_stay_apart_in_8_bits(suffix, colours):
    samples = (7000 + 5 * RAMP[..., None] + colours).astype(np.uint16)
    lossless = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] if suffix == ".jp2" else []
    image = ImageFile("photo", cv2.imencode(suffix, samples[..., ::-1], lossless)[1].tobytes())
    np.testing.assert_array_equal(image.samples(), samples, strict=True)
    assert len(np.unique(image.rgb()[..., 0])) == 40


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_samples_are_turned_as_those_of_8_bits_are(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    deep = ImageFile("photo", encoded(NOISE[..., 0].astype(np.uint16), format, exif=exif))
    assert np.array_equal(deep.samples(), ImageFile("photo", encoded(NOISE, format, exif=exif)).rgb()[..., :1])


def test_floats_are_stretched_past_their_gaps():
    samples = np.float32([[-5, 0, 20, np.nan, -3.4e38]])
    assert ImageFile("photo", encoded(samples, "TIFF")).rgb()[0, :, 0].tolist() == [0, 51, 255, 0, 0]


def frames_of(folder, frames):
    names = {number: f"frame{number}.png" for number in range(len(frames))}
    for name, frame in zip(names.values(), frames, strict=True):
        Image.fromarray(frame).save(folder / name)
    reel = frame_folder(str(folder), names, Framing(Size(32, 32)))
    return [picture.rgb() for picture in reel.pictures(reel.timeline(), range(len(frames)))]


def test_the_frames_of_a_folder_share_their_levels(tmp_path):
    frames = frames_of(tmp_path, [np.full((32, 32), value, np.uint16) for value in (7020, 7000, 7100)])
    assert [frame[0, 0, 0] for frame in frames] == [51, 0, 255]


def test_the_frames_of_a_folder_share_their_ground(tmp_path):
    frames = frames_of(tmp_path, [np.zeros((32, 32, 4), np.uint8), drawing((0, 0, 0)), drawing((200, 40, 40))])
    assert [frame[0, 0, 0] for frame in frames] == [255, 255, 255]
