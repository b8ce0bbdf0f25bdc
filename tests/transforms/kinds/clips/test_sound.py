"""A clip's sound is what plays with its frames. Frames carry their numbers, and the sound is a known tune."""

import av
import numpy as np
import pytest

from shardwright.transforms.kinds.clips.footage import Segment
from shardwright.transforms.kinds.clips.options import ClipSettings
from shardwright.transforms.kinds.clips.recipe import ClipRecipe
from shardwright.transforms.recipe import Record, Tally
from tests.support.media import number_of, write_frames, write_video
from tests.support.sounds import lag_ms, write_film
from tests.transforms.kinds.clips.clipping import made, rejection, source_of

RATE = 8000


def clips(path, **options):
    return [item.values for item in made(path, **{"audio": RATE, "frames": 10} | options) if isinstance(item, Record)]


def lags_ms(clip, time_of, length=400):
    """The lag of the sound at each frame that has any, given when a frame of that number was filmed."""
    stretches = (clip["audio"][offset : offset + length] for offset in clip["audio_offsets"])
    return [
        lag_ms(sound, time_of(number_of(jpeg)), RATE)
        for jpeg, sound in zip(clip["frames"], stretches, strict=True)
        if len(sound) == length and np.count_nonzero(abs(sound) > 0.01) > 0.9 * length
    ]


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    return write_film(tmp_path_factory.mktemp("film") / "v.mp4")


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("v.mp4", {"rate": 44100}),
        ("v.mp4", {"codec": "libmp3lame", "rate": 22050}),
        ("v.mov", {"codec": "pcm_s16le"}),
        ("v.mkv", {"codec": "libopus"}),
        ("v.mkv", {"codec": "ac3", "rate": 44100}),
        ("v.mkv", {"codec": "flac"}),
        ("v.ts", {"start_s": 3}),
        ("v.avi", {"codec": "pcm_s16le"}),
        ("edited.mp4", {"start_s": -0.2}),
        ("late sound.mp4", {"sound_s": [(0.313, 1.6)]}),
        ("late sound.mkv", {"sound_s": [(0.313, 1.6)]}),
        ("late picture.mp4", {"start_s": 0.52, "sound_s": [(0, 2.2)]}),
        ("gap.mkv", {"sound_s": [(0, 0.5), (0.7, 1.6)], "codec": "pcm_s16le"}),
    ],
    ids=str,
)
def test_sound_is_within_a_millisecond_of_every_frame(tmp_path, name, how):
    found = clips(write_film(tmp_path / name, 1.6, **how))
    lags = [lag for clip in found for lag in lags_ms(clip, lambda number: how.get("start_s", 0) + number / 25)]
    assert len(lags) >= 20
    assert max(lags) < 1
    assert {len(clip["audio"]) for clip in found} == {3200}


def test_sound_follows_a_recorder_whose_clock_drifts(tmp_path):
    (clip,) = clips(write_film(tmp_path / "v.mkv", 4, codec="pcm_s16le", rate=16000, clock=1.001), frames="all")
    lags = [lag_ms(clip["audio"][at : at + 80], at / RATE, RATE) for at in (800, 31000)]
    assert max(lags) < 1  # Counting samples would end 4 ms off.


def test_sound_follows_frames_at_an_uneven_rate(tmp_path):
    times_s = [0, 0.04, 0.3, 0.35, 0.9, 1.0, 1.1, 1.5]
    first, second = clips(write_film(tmp_path / "v.mp4", times_s=times_s), frames=4)
    assert first["audio_offsets"] == [0, 320, 2400, 2800]
    assert len(first["audio"]) == 7200
    assert max(lags_ms(first, times_s.__getitem__) + lags_ms(second, times_s.__getitem__)) < 1


def test_jitter_in_the_stamps_puts_no_clicks_in_the_sound(tmp_path):
    even, random = write_film(tmp_path / "even.mkv", codec="pcm_s16le"), np.random.default_rng(0)
    with av.open(str(even)) as given, av.open(str(tmp_path / "v.mkv"), "w") as changed:
        streams = [changed.add_stream_from_template(stream) for stream in given.streams]
        for packet in (packet for packet in given.demux() if packet.size):
            if packet.stream.type == "audio":
                packet.pts = packet.dts = max(0, packet.pts + int(random.integers(-3, 4)))
            packet.stream = streams[packet.stream.index]
            changed.mux(packet)
    clip = clips(tmp_path / "v.mkv", frames=20)[1]
    assert clip["audio_coverage"] == 1
    assert lag_ms(clip["audio"], 0.8, RATE) < 1


@pytest.mark.parametrize(
    ("options", "starts_s", "length_s"),
    [
        ({"fps": 10, "frames": 5}, [0, 0.5, 1, 1.5], 0.5),
        ({"frames": 10, "stride": 15}, [0, 0.6, 1.2], 0.4),
        ({"frames": 5, "step": 4}, [0, 0.8], 0.8),
        ({"frames": 3, "sample": "uniform"}, [0], 2),
        ({"frames": "all", "fps": 3}, [0], 2),
        ({"frames": "all", "segments": [Segment(start_s=1.2), Segment(start_s=0.4, end_s=1.2)]}, [0.4, 1.2], 0.8),
    ],
    ids=str,
)
def test_a_clip_has_the_sound_of_the_time_that_it_covers(film, options, starts_s, length_s):
    for clip, start_s in zip(clips(film, **options), starts_s, strict=True):
        assert len(clip["audio"]) == length_s * RATE
        assert lag_ms(clip["audio"], start_s, RATE) < 0.2


def test_padding_is_silent_and_takes_no_sound_from_beyond_its_segment(film):
    (clip,) = clips(film, fps=10, pad=True, segments=[Segment(start_s=0.2, end_s=0.6)])
    assert lag_ms(clip["audio"][:3200], 0.2, RATE) < 0.2
    assert (len(clip["audio"]), clip["audio"][3200:].any(), clip["audio_coverage"]) == (8000, False, 0.4)


@pytest.mark.parametrize(
    ("name", "codec"), [("v.mp4", "aac"), ("v.mkv", "libopus"), ("v.ts", "mp2"), ("v.mkv", "libmp3lame")]
)
def test_spans_give_the_same_sound(tmp_path, monkeypatch, name, codec):
    monkeypatch.setattr("shardwright.formats.video.sound._FAR_S", 0)  # So that even this film is sought in.
    source = source_of(write_film(tmp_path / name, 4, codec=codec))
    recipe = ClipRecipe(ClipSettings(size=16, frames=4, step=3, audio=RATE), span_s=0.0002)
    spans = recipe.divide(source)
    assert len(spans) > 3

    def stored(spans):
        records = (item for span in spans for item in recipe.records(source, span) if isinstance(item, Record))
        return {record.key: b"".join(recipe.schema.encode(record.values)) for record in records}

    assert stored(spans) == stored([None])


def test_silence_is_marked_where_the_sound_has_ended(tmp_path):
    path = write_film(tmp_path / "v.mov", 1.2, sound_s=[(0, 0.5)], codec="pcm_s16le")
    assert [clip["audio_coverage"] for clip in clips(path)] == [1, 0.25, 0]
    assert Tally("clips have no sound, and hold silence with audio_coverage 0") in made(path, audio=RATE, frames=10)


@pytest.mark.parametrize("write", [write_video, write_frames])
def test_a_source_without_sound_is_rejected_or_marked(tmp_path, write):
    path = write(tmp_path / "v.mp4", 10)
    assert rejection(path, audio=RATE, frames=10, folder_fps=25).reason == "no_sound"
    (clip,) = clips(path, keep_soundless=True, folder_fps=25)
    assert (clip["audio_coverage"], len(clip["audio"]), clip["audio"].any()) == (0, 3200, False)


def test_a_video_whose_clock_is_reset_is_rejected(tmp_path):
    path = write_film(tmp_path / "v.ts", 1)
    path.write_bytes(path.read_bytes() * 2)
    assert rejection(path, audio=RATE, frames=10).reason == "bad_timestamps"


def test_damaged_sound_is_rejected(tmp_path, film):
    with av.open(str(film)) as container:
        packet = list(container.demux(audio=0))[48]
    data = bytearray(film.read_bytes())
    data[packet.pos : packet.pos + packet.size] = b"\x0f" * packet.size
    (tmp_path / "v.mp4").write_bytes(data)
    assert rejection(tmp_path / "v.mp4", audio=RATE).detail == "The sound is damaged at 1.00 s."


@pytest.mark.parametrize("name", ["sample_edit_list.mp4", "bt601.mov", "bigbuckbunny.mp4", "cockatoo.mp4"])
def test_real_sound_is_what_a_plain_decoder_has_at_that_time(samples, name):
    (path,) = samples.rglob(name)
    with av.open(str(path)) as container:
        origin_s = next(container.decode(video=0)).time
    with av.open(str(path)) as container:
        frames = list(container.decode(audio=0))
    rate, whole = frames[0].sample_rate, np.concatenate([frame.to_ndarray().mean(axis=0) for frame in frames])
    (clip,) = clips(path, audio=rate, fps=10, frames=3, segments=[Segment(start_s=0.3, end_s=0.6)])
    start = round((origin_s + 0.3 - frames[0].time) * rate)
    expected = whole[start : start + len(clip["audio"])]
    assert np.std(clip["audio"] - expected) <= 0.1 * np.std(expected)  # AAC adds noise of its own choosing.
