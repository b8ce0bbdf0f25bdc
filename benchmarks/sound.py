"""What `--audio` adds to a build of clips at 720p."""

from itertools import cycle
from pathlib import Path

import av

from benchmarks import footage
from benchmarks.measure import Bench, Failed
from benchmarks.results import OURS
from shardwright.dataset import open_dataset

_FRAMES, _LENGTH = 256, 32
_RATES = (16000, 48000)


def film(bench: Bench) -> Path:
    """The 720p workload of clips, with a film's sound as stereo AAC at 48 kHz."""
    silent = footage.encode(bench, bench.folder / "clips" / "720p.mp4", (1280, 720), _FRAMES, 2_500_000)
    path = silent.with_name("720p-sound.mp4")
    if path.exists():
        return path
    partial = path.with_name(f"partial-{path.name}")
    with av.open(str(bench.sample(footage.FILMS_720P[0]))) as source:
        frames = list(source.decode(audio=0))
    with av.open(str(silent)) as source, av.open(str(partial), "w") as container:
        video = container.add_stream_from_template(source.streams.video[0])
        sound = container.add_stream("aac", rate=48000, layout="stereo", bit_rate=128_000)
        packets = [packet for packet in source.demux(video=0) if packet.size]
        for packet in packets:
            packet.stream = video
        for start, frame in zip(range(0, _FRAMES * 48000 // footage.FPS, 1024), cycle(frames)):
            frame.pts = start
            packets += sound.encode(frame)
        packets += sound.encode()
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return partial.rename(path)


def cost(bench: Bench) -> None:
    count = bench.count(36)
    videos = footage.copies(film(bench), count)
    with_sound = {f"--audio {rate}": rate for rate in _RATES}

    def check(name: str, output: Path) -> None:
        clips = open_dataset(output)
        if len(clips) != count * _FRAMES // _LENGTH or (name in with_sound and not clips[0]["audio"].any()):
            raise Failed(f"{name} left out clips or their sound.")

    commands = {name: bench.build("clips", videos, "--audio", rate) for name, rate in with_sound.items()}
    commands = {OURS: bench.build("clips", videos), **commands}
    race = bench.race("clips with sound, 720p", f"{count} videos of {_FRAMES} frames", commands, check)
    for name in with_sound:
        race.expect(f"time with {name}, against none", race.speed_against(name), at_most=1.1)


BENCHMARKS = (cost,)
