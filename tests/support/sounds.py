"""Videos and sound files whose sound is a known function of time, so that any stretch of it shows when it was."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from tests.support.media import numbered_frame

_SOUND_CODECS = {".wav": "pcm_s16le", ".flac": "flac", ".mp3": "libmp3lame", ".opus": "libopus", ".m4a": "aac"}
_TONES_HZ = (211.3, 337.7, 523.9, 809.1, 1201.7, 1733.3)
_SEARCHED_S = 0.05


def tune(times_s):
    """Tones that share no period."""
    return (sum(np.sin(2 * np.pi * hz * np.asarray(times_s)) for hz in _TONES_HZ) / 8).astype(np.float32)


def lag_ms(samples, start_s, rate):
    """How far the samples are from being the tune from `start_s` on. They must be that tune at some time near it."""
    reach = round(_SEARCHED_S * rate)
    around = tune(start_s + np.arange(-reach, len(samples) + reach) / rate)
    place = np.correlate(around, samples).argmax()
    assert np.corrcoef(around[place : place + len(samples)], samples)[0, 1] > 0.9
    return abs(place - reach) * 1000 / rate


def _sound_packets(stream, stretches_s, gains=None, clock=1):
    """Encodes the tune during these stretches, stamped with its own times, as a clock of that speed samples it."""
    rate, channels = stream.rate, stream.layout.nb_channels
    stream.codec_context.open()
    size = stream.codec_context.frame_size or 1024
    for start_s, end_s in stretches_s:
        total = round((end_s - start_s) * rate * clock)
        for first in range(0, total, size):
            count = size if (start_s, end_s) != stretches_s[-1] else min(size, total - first)
            times_s = start_s + (first + np.arange(count)) / (rate * clock)
            interleaved = np.outer(tune(times_s), gains or [1] * channels).astype(np.float32).reshape(1, -1)
            frame = av.AudioFrame.from_ndarray(interleaved, "flt", stream.layout.name)
            frame.sample_rate, frame.time_base, frame.pts = rate, Fraction(1, rate), round(times_s[0] * rate)
            yield from stream.encode(frame)
    yield from stream.encode()


def write_sound(path, seconds=0.5, *, rate=48000, layout="stereo", codec=None, gains=None):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec or _SOUND_CODECS[path.suffix], rate=rate, layout=layout)
        container.mux(list(_sound_packets(stream, [(0, seconds)], gains)))
    return path


def write_film(path, seconds=2, *, fps=25, start_s=0, times_s=None, sound_s=None, codec="aac", rate=48000, clock=1):
    """Writes numbered frames and the tune, which both go by the container's clock.

    Args:
        start_s: When frame 0 is shown. In MP4, an edit list cuts off all that is before 0.
        times_s: When each frame is shown, in place of a steady `fps`.
        sound_s: The stretches that have sound. By default it lasts as long as the frames.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    times_s = times_s or [start_s + number / fps for number in range(round(seconds * fps))]
    with av.open(str(path), "w") as container:
        video = container.add_stream("mpeg4" if path.suffix == ".avi" else "libx264", rate=fps)
        video.options = {"bf": "2"} if path.suffix == ".avi" else {"preset": "veryfast", "sc_threshold": "0"}
        video.width, video.height, video.codec_context.gop_size, video.codec_context.thread_count = 64, 48, 12, 1
        tick = video.codec_context.time_base = Fraction(1, fps if path.suffix == ".avi" else 1000)
        sound = container.add_stream(codec, rate=rate, layout="stereo")
        packets = list(_sound_packets(sound, sound_s or [(start_s, start_s + seconds)], clock=clock))
        for number, time_s in enumerate(times_s):
            frame = av.VideoFrame.from_ndarray(numbered_frame(number))
            frame.pts, frame.time_base = round(time_s / tick), tick
            packets += video.encode(frame)
        packets += video.encode()
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path
