import itertools
from fractions import Fraction

import av
import numpy as np
import pytest

from shardwright.formats.images.framing import Framing, Size
from shardwright.formats.video.reader import Video
from tests.support.media import number_of, write_video

LOSSLESS = {"crf": "0"}
COLOURS = np.array([(200, 30, 40), (40, 190, 60), (30, 50, 210), (235, 235, 235), (15, 15, 15), (220, 170, 120)])
BT601, BT709, BT2020 = (0.299, 0.114), (0.2126, 0.0722), (0.2627, 0.0593)


def read(path, size=(32, 24), fit="stretch", frames=None):
    with Video(str(path), Framing(Size(*size), fit)) as video:
        timeline = video.timeline()
        return [picture.rgb() for picture in video.pictures(timeline, range(frames or timeline.total))]


def tagged(**tags):
    def prepare(stream):
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)

    return prepare


def stripes(path, rgb, shares, *, full=False, bits=8, height=16, **tags):
    """A stripe for each colour, from 0 to 1, turned into Y'CbCr by the equations of ITU-T H.273."""
    (red, blue), (r, g, b) = shares, np.transpose(rgb)
    y = red * r + (1 - red - blue) * g + blue * b
    cb, cr = (b - y) / (2 - 2 * blue), (r - y) / (2 - 2 * red)
    if full:
        levels = np.array([y, cb, cr]) * (2**bits - 1) + np.array([[0], [1], [1]]) * 2 ** (bits - 1)
    else:
        levels = np.array([16 + 219 * y, 128 + 224 * cb, 128 + 224 * cr]) * 2 ** (bits - 8)
    layout, sample = ("yuv420p", "u1") if bits == 8 else ("yuv420p10le", "<u2")
    frame = av.VideoFrame(128 * len(rgb), height, layout)
    for plane, row in zip(frame.planes, levels, strict=True):
        lines = np.frombuffer(plane, sample).reshape(plane.height, -1)
        lines[:, : plane.width] = np.rint(row).repeat(plane.width // len(rgb))
    frame.color_range = color_range = 2 if full else 1
    write_video(path, [frame], pix_fmt=layout, options={"qp": "0"}, prepare=tagged(color_range=color_range, **tags))
    return read(path, (8 * len(rgb), 4))[0][2, 4::8].astype(int)


@pytest.mark.parametrize(
    "name", ["v.mp4", "v.mov", "v.mkv", "v.webm", "v.avi", "v.ts", "v.flv", "v.mpg", "v.wmv", "v.h264", "v.hevc"]
)
def test_frames_come_in_display_order(tmp_path, name):
    assert [number_of(image) for image in read(write_video(tmp_path / name, 30))] == list(range(30))


@pytest.mark.parametrize("name", ["v.mp4", "v.mkv", "v.avi"])
def test_a_title_that_is_not_utf8_does_no_harm(tmp_path, name):
    path = write_video(tmp_path / name, 3, prepare=lambda stream: stream.container.metadata.update(title="Cafe?"))
    assert path.read_bytes().count(b"Cafe?") == 1
    path.write_bytes(path.read_bytes().replace(b"Cafe?", "Café!".encode("latin-1")))
    assert [number_of(image) for image in read(path)] == [0, 1, 2]


@pytest.mark.parametrize("fit", ["stretch", "crop", "pad"])
@pytest.mark.parametrize(("swap", "p", "q"), list(itertools.product([False, True], [1, -1], [1, -1])))
def test_every_display_matrix_is_applied(tmp_path, swap, p, q, fit):
    a, b, c, d = (0, p, q, 0) if swap else (p, 0, 0, q)
    stored = np.random.default_rng(0).integers(0, 256, (16, 26, 1), np.uint8).repeat(3, axis=2)
    matrix = [a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30]
    path = write_video(tmp_path / "v.mp4", [stored], options=LOSSLESS, prepare=lambda s: s.set_display_matrix(matrix))
    # ISO 14496-12 shows the point (x, y) at (ax + cy, bx + dy).
    y, x = np.indices(stored.shape[:2])
    across, down = a * x + c * y, b * x + d * y
    shown = np.zeros((np.ptp(down) + 1, np.ptp(across) + 1, 3), int)
    shown[down - down.min(), across - across.min()] = stored
    if fit == "crop":
        shown = shown[5:21] if swap else shown[:, 5:21]
    elif fit == "pad":
        shown = np.pad(shown, [(0, 0), (5, 5), (0, 0)] if swap else [(5, 5), (0, 0), (0, 0)])
    assert np.abs(read(path, shown.shape[1::-1], fit)[0] - shown).max() <= 2


@pytest.mark.parametrize("bits", [8, 10])
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(("colorspace", "shares"), [(1, BT709), (6, BT601), (9, BT2020)])
def test_the_streams_matrix_and_range_are_respected(tmp_path, colorspace, shares, full, bits):
    shown = stripes(tmp_path / "v.mp4", COLOURS / 255, shares, full=full, bits=bits, colorspace=colorspace)
    assert np.abs(shown - COLOURS).max() <= 2


@pytest.mark.parametrize(("height", "shares"), [(480, BT601), (720, BT709)])
def test_an_unnamed_matrix_goes_by_size(tmp_path, height, shares):
    assert np.abs(stripes(tmp_path / "v.mp4", COLOURS / 255, shares, height=height) - COLOURS).max() <= 2


@pytest.mark.parametrize(("transfer", "grey", "white", "peak"), [(18, 0.38, 0.75, 1), (16, 0.38, 0.58, 0.752)])
def test_hdr_keeps_mid_grey_and_squeezes_highlights(tmp_path, transfer, grey, white, peak):
    """The signal levels of HLG and PQ are from ITU-R BT.2408. Its grey is 26 nits to a white of 203: 100 in sRGB."""
    levels = np.array([0, grey, white, peak])[:, None].repeat(3, axis=1)
    shown = stripes(tmp_path / "v.mp4", levels, BT2020, bits=10, colorspace=9, color_primaries=9, color_trc=transfer)
    assert np.ptp(shown, axis=1).max() <= 1
    assert shown[[0, 1, 3], 0] == pytest.approx([0, 100, 255], abs=3)
    assert 215 < shown[2, 0] < 245


@pytest.mark.parametrize("turn", [0, 90])
@pytest.mark.parametrize(("fit", "side"), [("crop", 32), ("pad", 16)])
def test_a_square_stays_square_where_pixels_are_not(tmp_path, fit, side, turn):
    stored = np.zeros((64, 64, 3), np.uint8)
    stored[16:48, 24:40] = 255

    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)
        stream.set_display_rotation(turn)

    (image,) = read(write_video(tmp_path / "v.mp4", [stored], options=LOSSLESS, prepare=prepare), (64, 64), fit)
    expected = np.pad(np.ones((side, side), bool), (64 - side) // 2)
    assert np.array_equal(image[..., 1] > 128, expected)


@pytest.mark.parametrize(("codec", "layout"), [("libx264", "yuv420p"), ("ffv1", "bgr0"), ("ffv1", "gray")])
@pytest.mark.parametrize("size", [(31, 23), (31, 400)])
def test_shrinking_does_not_alias(tmp_path, size, codec, layout):
    lines = np.zeros((240, 320, 3), np.uint8)
    lines[:, ::2] = 255
    path = write_video(tmp_path / "v.mkv", [lines], codec=codec, pix_fmt=layout)
    assert np.abs(read(path, size)[0] - 127.5).max() < 16


def test_real_videos_turn_as_ffmpeg_turns_them(samples):
    for name in ["internal_emulator_transformer_output_180_rotated.mp4", "pixel-motion-photo-2-hevc-tracks.mp4"]:
        path = samples / "video/androidx" / name
        with av.open(str(path)) as container:
            frame = next(container.decode(video=0))
            small = frame.to_ndarray(width=64, height=64, format="rgb24", interpolation="AREA")
        expected = np.rot90(small, frame.rotation // 90).astype(int)
        assert np.abs(read(path, (64, 64), frames=1)[0] - expected).mean() < 4


REAL_FRAME_COUNTS = {
    "sample_edit_list.mp4": 77,
    "pixel-motion-photo-2-hevc-tracks.mp4": 58,
    "*_180_rotated.mp4": 149,
    "*_firstpts_10_sec.mp4": 120,
    "*_non_reference_3b.mp4": 120,
    "*_pyramid_3b.mp4": 120,
    "*_vp9.mp4": 120,
    "sample.mkv": 30,
    "sample.flv": 30,
    "sample.avi": 96,
    "sample_av1.mp4": 30,
    "bear-vp9-odd-dimensions.webm": 30,
    "sample_h264.ts": 30,
    "bt601.mov": 30,
    "*_320w_240h_5s.mp4": 300,
    "bikes.mp4": 250,
    "carphone_pristine.mp4": 120,
    "bigbuckbunny.mp4": 132,
    "cockatoo.mp4": 280,
    "realshort.mp4": 36,
}


@pytest.mark.parametrize(("pattern", "count"), REAL_FRAME_COUNTS.items())
def test_real_videos_give_every_frame_that_decodes(samples, pattern, count):
    (path,) = samples.glob(f"video/*/{pattern}")
    with Video(str(path), Framing(Size(8, 8))) as video:
        timeline = video.timeline()
        assert sum(1 for _ in video.pictures(timeline, timeline.frames)) == count
