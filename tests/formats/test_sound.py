"""Sound files give the tune that they were made of, at any rate, or say what is wrong with them."""

import wave

import numpy as np
import pytest

from shardwright.formats import BadInput
from shardwright.formats.video.sound import rate_of, read_sound
from tests.support.media import write_video
from tests.support.sounds import tune, write_sound


def fault(path):
    with pytest.raises(BadInput) as caught:
        read_sound(str(path), 16000)
    return caught.value.reason


def error_of(samples, gain=1):
    """Against the tune at 16 kHz, away from the ends, where it starts and stops with a click."""
    return abs(samples - gain * tune(np.arange(len(samples)) / 16000))[800:7200].max()


@pytest.mark.parametrize(
    ("name", "how", "tolerance"),
    [
        ("a.wav", {"rate": 44100}, 0.001),
        ("a.wav", {"rate": 8000, "codec": "pcm_u8", "layout": "mono"}, 0.02),
        ("a.wav", {"codec": "pcm_s24le", "layout": "7.1"}, 0.001),
        ("a.wav", {"codec": "pcm_f32le", "rate": 16000}, 1e-6),
        ("a.aiff", {"codec": "pcm_s16be"}, 0.001),
        ("a.flac", {}, 0.001),
        ("a.mp3", {"rate": 44100}, 0.06),
        ("a.opus", {}, 0.06),
    ],
    ids=str,
)
def test_a_file_gives_its_sound_with_no_delay_and_no_padding(tmp_path, name, how, tolerance):
    path = write_sound(tmp_path / name, **how)
    samples = read_sound(str(path), 16000)
    assert (samples.dtype, len(samples), rate_of(str(path))) == (np.float32, 8000, how.get("rate", 48000))
    assert error_of(samples) < tolerance
    assert np.array_equal(read_sound(path.read_bytes(), 16000), samples)


def test_channels_are_averaged(tmp_path):
    assert error_of(read_sound(str(write_sound(tmp_path / "a.wav", gains=[1, 0])), 16000), gain=0.5) < 0.001


def test_samples_at_their_own_rate_are_exact(tmp_path):
    levels = np.random.default_rng(0).integers(-32768, 32768, 300_000, np.int16)
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(levels.tobytes())
    assert np.array_equal(read_sound(str(tmp_path / "a.wav"), 16000), levels / 32768)


def test_tones_above_half_the_rate_do_not_fold_back(tmp_path):
    samples = read_sound(str(write_sound(tmp_path / "a.wav", 1)), 2000)
    spectrum = abs(np.fft.rfft(samples * np.hanning(2000)))
    assert spectrum[2000 - 1733] < spectrum[211] / 1000


@pytest.mark.parametrize("name", ["a.wav", "a.flac", "a.mp3", "a.opus", "a.m4a"])
def test_a_file_that_is_cut_short_is_rejected(tmp_path, name):
    path = write_sound(tmp_path / name, 1.5)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert fault(path) in ("truncated", "undecodable")


def test_a_changed_byte_in_flac_is_found(tmp_path):
    data = bytearray((path := write_sound(tmp_path / "a.flac")).read_bytes())
    data[-len(data) // 4] ^= 1
    path.write_bytes(data)
    assert fault(path) in ("truncated", "undecodable")


def test_other_faults_are_named(tmp_path, monkeypatch):
    (tmp_path / "page.wav").write_text("<html>404</html>")
    assert fault(tmp_path / "page.wav") == "undecodable"
    assert fault(write_video(tmp_path / "v.mp4", 2)) == "no_sound"
    assert fault(write_sound(tmp_path / "loud.wav", codec="pcm_f32le", gains=[9, 9])) == "invalid"
    data = write_sound(tmp_path / "a.wav").read_bytes()
    (tmp_path / "a.wav").write_bytes(data[:24] + (2**30).to_bytes(4, "little") + data[28:])  # Its rate.
    assert fault(tmp_path / "a.wav") == "undecodable"
    monkeypatch.setattr("shardwright.formats.video.sound.MOST_SAMPLES", 7000)
    assert fault(write_sound(tmp_path / "long.wav")) == "too_large"
