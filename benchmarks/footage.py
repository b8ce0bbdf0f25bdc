"""Makes video workloads of any size from a few seconds of real footage."""

import os
from collections.abc import Iterator
from itertools import chain, cycle, islice
from pathlib import Path

import av

from benchmarks.measure import Bench

FPS = 25
FILMS_720P = ("bigbuckbunny.mp4", "cockatoo.mp4")
"""An animated film and a hand-held recording."""
PHONE_1080P = ("sample_edit_list.mp4",)
"""77 frames from a phone's camera. Their 10 bits are cut to 8, without tone mapping."""


def encode(
    bench: Bench,
    path: Path,
    size: tuple[int, int],
    frames: int,
    bit_rate: int,
    codec: str = "libx264",
    sources: tuple[str, ...] = FILMS_720P,
) -> Path:
    """The sources in turn, over and over, with B-frames and a keyframe every two seconds."""
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"partial-{path.name}")
    films = [bench.sample(name) for name in sources]
    with av.open(str(partial), "w") as container:
        options = {"preset": "veryfast", "x265-params": "log-level=none"}
        stream = container.add_stream(codec, rate=FPS, options=options)
        stream.width, stream.height = size
        stream.bit_rate, stream.codec_context.gop_size = bit_rate, 2 * FPS
        for frame in islice(chain.from_iterable(map(_opening, cycle(films))), frames):
            pixels = frame.reformat(*size, "yuv420p", interpolation="BICUBIC").to_ndarray()
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "yuv420p")))
        container.mux(stream.encode())
    return partial.rename(path)


def _opening(path: Path) -> Iterator[av.VideoFrame]:
    with av.open(str(path)) as container:
        yield from islice(container.decode(video=0), 128)


def copies(video: Path, count: int) -> Path:
    """A folder of class folders that holds the video under many names."""
    folder = video.with_name(f"{video.stem}-x{count}")
    for number in range(count):
        path = folder / f"class{number % 5}" / f"video{number}{video.suffix}"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            os.link(video, path)
    return folder


def repeated(video: Path, times: int) -> Path:
    """One long file that plays the video over and over, alone in a folder."""
    path = video.with_name(f"{video.stem}-long{times}") / video.name
    if path.exists():
        return path
    path.parent.mkdir(exist_ok=True)
    partial = video.with_name(f"partial-{video.name}")
    with av.open(str(partial), "w") as container:
        stream = None
        for turn in range(times):
            with av.open(str(video)) as source:
                original = source.streams.video[0]
                stream = stream or container.add_stream_from_template(original, opaque=True)
                shift = turn * round(original.frames / FPS / original.time_base)
                for packet in source.demux(original):
                    if packet.size:
                        packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
                        container.mux(packet)
    return partial.rename(path)
