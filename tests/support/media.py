"""Small videos and frame folders whose frames carry their own number, which survives scaling and lossy coding."""

import io
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image

_BITS = 12
_CODECS = {".webm": "libvpx-vp9", ".avi": "mpeg4", ".hevc": "libx265", ".mpg": "mpeg2video", ".wmv": "wmv2"}
_CODECS |= {".ogv": "libvpx", ".mxf": "mpeg2video"}
_QUICK = {
    "libx264": {"preset": "veryfast", "crf": "18", "sc_threshold": "0"},
    "libx265": {"preset": "ultrafast", "x265-params": "log-level=none:pools=none"},
    "libvpx": {"deadline": "realtime", "cpu-used": "8"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8"},
}


def numbered_frame(number, size=(64, 48)):
    """An RGB image of 4 by 3 light or dark cells, one for each bit of the number."""
    bits = (number >> np.arange(_BITS) & 1).reshape(3, 4)
    cells = np.where(bits[..., None], (230, 220, 200), (20, 30, 60)).astype(np.uint8)
    return np.array(Image.fromarray(cells).resize(size, Image.Resampling.NEAREST))


def number_of(image):
    """Reads the number back from an array or from an encoded image, of any size."""
    image = decode_image(image) if isinstance(image, bytes) else np.asarray(image)
    height, width = image.shape[:2]
    centres = image[np.ix_(np.arange(1, 6, 2) * height // 6, np.arange(1, 8, 2) * width // 8)]
    bits = centres.reshape(_BITS, -1).mean(axis=1) > 128
    return int(bits @ (1 << np.arange(_BITS)))


def decode_image(data):
    return np.array(Image.open(io.BytesIO(data)))


def write_video(
    path,
    frames=40,
    *,
    size=(64, 48),
    fps=25,
    times_ms=None,
    codec=None,
    gop=12,
    pix_fmt="yuv420p",
    options=None,
    container_options=None,
    prepare=None,
    audio_s=0,
):
    """Writes a video in the container that its extension names, and returns its path.

    Args:
        frames: How many numbered frames to write, or the images themselves as RGB arrays or PyAV frames.
        times_ms: When each frame is shown, in place of a steady `fps`.
        prepare: Is called with the stream before encoding, to set a display matrix or colour tags.
        audio_s: The length of a silent sound track.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    images = [numbered_frame(n, size) for n in range(frames)] if isinstance(frames, int) else frames
    images = [av.VideoFrame.from_ndarray(image) if isinstance(image, np.ndarray) else image for image in images]
    codec = codec or _CODECS.get(path.suffix.lower(), "libx264")
    with av.open(str(path), "w", container_options=container_options or {}) as container:
        stream = container.add_stream(codec, rate=fps, options=_QUICK.get(codec, {}) | (options or {}))
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = images[0].width, images[0].height, pix_fmt
        encoder.gop_size, encoder.thread_count = gop, 1
        encoder.time_base = tick = Fraction(1, 1000) if times_ms else 1 / Fraction(fps)
        if prepare:
            prepare(stream)
        if audio_s:
            _add_silence(container, audio_s)
        for number, frame in enumerate(images):
            frame.pts, frame.time_base = times_ms[number] if times_ms else number, tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_video_with_a_silent_frame(path, frames, silent, **how):
    """The container lists frame `silent`, and the decoder passes over it without a word. It must end a group of 10."""
    settings = "log-level=none:pools=none:bframes=0:scenecut=0:open-gop=0"
    path = write_video(path, frames, codec="libx265", gop=10, options={"x265-params": settings}, **how)
    with av.open(str(path)) as container:
        start = list(container.demux(video=0))[silent].pos
    data = bytearray(path.read_bytes())
    data[start + 4] = 48 << 1  # A kind of unit that HEVC leaves unspecified.
    path.write_bytes(data)
    return path


def write_video_with_a_hidden_frame(path, frames, hidden, **how):
    """Frame `hidden` only serves as a reference, as VP8 allows. The container lists it, and it is not shown."""
    whole = write_video(Path(path).with_suffix(".ivf"), frames, codec="libvpx", gop=hidden + 1, **how)
    with av.open(str(whole)) as given, av.open(str(path), "w", format="matroska") as changed:
        stream = changed.add_stream_from_template(given.streams.video[0])
        for number, packet in enumerate(packet for packet in given.demux(video=0) if packet.size):
            if number == hidden:
                packet.update(bytes([bytes(packet)[0] & ~0x10]) + bytes(packet)[1:])  # The flag `show_frame`.
            packet.stream = stream
            changed.mux(packet)
    whole.unlink()
    return Path(path)


def write_audio(path, seconds=1):
    """Writes a file that has sound and no picture."""
    with av.open(str(path), "w") as container:
        _add_silence(container, seconds)
    return Path(path)


def write_frames(folder, frames=40, *, size=(64, 48), name="frame{}.png", first=0):
    """Writes numbered frames from 0 on, under names that count from `first`, and returns the folder."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(frames):
        Image.fromarray(numbered_frame(number, size)).save(folder / name.format(first + number))
    return folder


def _add_silence(container, seconds):
    stream = container.add_stream("aac", rate=22050, layout="mono")
    frame = av.AudioFrame.from_ndarray(np.zeros((1, round(22050 * seconds)), np.float32), "fltp", "mono")
    frame.sample_rate, frame.pts = 22050, 0
    container.mux(stream.encode(frame) + stream.encode())
