import av
import numpy as np
import pytest
from PIL import Image

from shardwright.transforms.kinds.clips.footage import Segment
from shardwright.transforms.kinds.clips.options import ClipSettings
from shardwright.transforms.kinds.clips.recipe import ClipRecipe
from shardwright.transforms.recipe import Tally
from tests.support.media import (
    decode_image,
    number_of,
    numbered_frame,
    write_audio,
    write_frames,
    write_video,
    write_video_with_a_hidden_frame,
    write_video_with_a_silent_frame,
)
from tests.transforms.kinds.clips.clipping import made, numbers, rejection, source_of

NOISE = list(np.random.default_rng(0).integers(0, 256, (24, 48, 64, 3), np.uint8))


def test_the_default_clip_is_what_readers_expect(tmp_path):
    recipe = ClipRecipe(ClipSettings())
    records = list(recipe.records(source_of(write_video(tmp_path / "é [1]|.MP4", 70), [Segment(26, "Diving")]), None))
    assert [record.key for record in records] == ["é [1]|.MP4#000000", "é [1]|.MP4#000032"]
    values = dict(records[1].values)
    frames, masks = values.pop("frames"), values.pop("masks")
    context = {"height": 128, "width": 128, "sequence_length": 32, "label": 26, "text": "Diving"}
    assert values == context | {"filename": "é [1]|.MP4"}
    assert [number_of(frame) for frame in frames] == list(range(32, 64))
    assert decode_image(frames[0])[20, 16].tolist() == pytest.approx((20, 30, 60), abs=6)
    assert np.array_equal([decode_image(mask) for mask in masks], np.zeros((32, 128, 128)))


def test_lower_quality_gives_smaller_frames(tmp_path):
    path = write_video(tmp_path / "v.mp4", NOISE[:1])
    low, high = (len(made(path, frames=1, size=64, quality=q)[0].values["frames"][0]) for q in (30, 95))
    assert low < high / 2


def test_a_folder_plays_in_natural_order_without_its_strays(tmp_path):
    folder = write_frames(tmp_path / "v", 12)
    for stray in (".DS_Store", "._frame1.png", "Thumbs.db", "README"):
        (folder / stray).write_text("stray")
    assert numbers(folder, frames=12) == [list(range(12))]


def test_a_folder_of_mixed_sizes_is_rejected_even_in_its_remainder(tmp_path):
    folder = write_frames(tmp_path / "v", 5)
    Image.new("RGB", (10, 20)).save(folder / "frame4.png")
    error = rejection(folder, frames=4)
    assert (error.reason, error.detail) == ("mixed_sizes", "frame4.png is 10x20, but frame0.png is 64x48.")


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda path: None, "missing"),
        (lambda path: path.symlink_to("gone.mp4"), "missing"),
        (lambda path: path.mkdir(), "missing"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("<html>404 Not Found</html>"), "undecodable"),
        (lambda path: path.write_bytes(bytes(5000)), "undecodable"),
        (lambda path: path.write_bytes(np.random.default_rng(0).bytes(5000)), "undecodable"),
        (lambda path: Image.new("RGB", (8, 8)).save(path, "JPEG"), "no_video"),
        (write_audio, "no_video"),
        (lambda path: write_video(path, 31), "too_short"),
    ],
)
def test_what_is_no_usable_video_is_rejected(tmp_path, make, reason):
    make(tmp_path / "v.mp4")
    assert rejection(tmp_path / "v.mp4").reason == reason


def test_the_real_audio_file_is_rejected(samples):
    assert rejection(samples / "video/androidx/sample_audio_only.mp4").detail == "The file holds sound but no video."


@pytest.mark.parametrize(
    "script",
    ["#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\n{}\n#EXT-X-ENDLIST\n", "ffconcat version 1.0\nfile real.ts\n"],
)
def test_a_playlist_is_not_followed(tmp_path, monkeypatch, script):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "v.mp4").write_text(script.format(write_video(tmp_path / "real.ts")))
    assert rejection(tmp_path / "v.mp4").reason == "undecodable"


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        *[
            (f"v.{kind}", None)
            for kind in ("mp4", "mkv", "webm", "avi", "flv", "wmv", "ts", "m2ts", "mpg", "ogv", "mxf")
        ],
        ("v.mp4", {"movflags": "faststart"}),
        ("v.mkv", {"live": "1"}),
        ("v.mp4", {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
def test_a_file_that_is_cut_short_is_rejected(tmp_path, name, flags):
    path = write_video(tmp_path / name, NOISE, container_options=flags, audio_s=1 if name == "v.ts" else 0)
    assert len(made(path, frames=2)) == 12
    data = path.read_bytes()
    cuts = [int(len(data) * share) | 1 for share in np.linspace(0.3, 0.9, 12)]
    reasons = []
    for length in cuts:
        path.write_bytes(data[:length])
        reasons.append(rejection(path, frames=2).reason)
    # A program stream that ends inside a start code looks padded, and only the decoder notices.
    assert set(reasons) == ({"truncated", "undecodable"} if name == "v.mpg" else {"truncated"})


@pytest.mark.parametrize(("name", "codec", "layout"), [("v.gif", "gif", "rgb8"), ("v.y4m", "rawvideo", "yuv420p")])
def test_a_file_that_states_no_length_may_not_end_within_a_frame(tmp_path, name, codec, layout):
    path = write_video(tmp_path / name, NOISE, codec=codec, pix_fmt=layout)
    assert len(made(path, frames=2)) == 12
    path.write_bytes(path.read_bytes()[:-1000])
    assert rejection(path, frames=2).reason == "truncated"


def test_damage_in_the_middle_is_rejected_with_its_time(tmp_path):
    path = write_video(tmp_path / "v.mp4", NOISE, options={"bf": "0"})
    with av.open(str(path)) as container:
        packet = list(container.demux(video=0))[10]
        start, length = packet.pos, packet.size
    data = bytearray(path.read_bytes())
    data[start : start + length] = b"\xff" * length
    path.write_bytes(data)
    error = rejection(path, frames=2)
    assert (error.reason, error.detail) == ("undecodable", "The video is damaged at 0.40 s.")


@pytest.mark.parametrize("options", [{}, {"fps": 25}])
def test_joined_transport_streams_play_on_across_a_new_clock_and_size(tmp_path, options):
    first = write_video(tmp_path / "a.ts", 20).read_bytes()
    second = write_video(tmp_path / "b.ts", [numbered_frame(n, (96, 64)) for n in range(20, 40)]).read_bytes()
    (tmp_path / "v.ts").write_bytes(first + second)
    assert numbers(tmp_path / "v.ts", frames=40, **options) == [list(range(40))]


def test_a_transport_stream_may_be_padded_but_not_lose_a_packet(tmp_path):
    data = (path := write_video(tmp_path / "v.ts", NOISE, gop=99)).read_bytes()
    path.write_bytes(data + bytes(100))
    assert len(made(path, frames=2)) == 12
    middle = len(data) // 376 * 188
    path.write_bytes(data[:middle] + data[middle + 5 * 188 :])
    assert rejection(path, frames=2).reason == "undecodable"


@pytest.mark.parametrize("options", [{}, {"fps": 25}])
@pytest.mark.parametrize(("silent", "time"), [(9, "0.36 s"), (19, "0.76 s")])
def test_a_frame_that_the_decoder_passes_over_is_damage(tmp_path, silent, time, options):
    error = rejection(write_video_with_a_silent_frame(tmp_path / "v.mp4", 20, silent), frames=3, **options)
    assert error.reason == "undecodable"
    assert time in error.detail


def test_a_frame_that_is_not_meant_to_be_shown_is_no_damage(tmp_path):
    path = write_video_with_a_hidden_frame(tmp_path / "v.mkv", 10, hidden=4)
    assert numbers(path, frames=3) == [[0, 1, 2], [3, 5, 6], [7, 8, 9]]
    assert made(path, frames=3)[-1] == Tally("videos have packets that show no frame")


@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
def test_matroska_may_not_skip_a_damaged_part(tmp_path, filler):
    path = write_video(tmp_path / "v.mkv", NOISE, codec="mjpeg", pix_fmt="yuvj420p")
    with av.open(str(path)) as container:
        start = list(container.demux(video=0))[15].pos - 3  # The header of its block
    data = bytearray(path.read_bytes())
    data[start : start + 7] = filler * 7
    path.write_bytes(data)
    assert rejection(path, frames=2).reason == "undecodable"
