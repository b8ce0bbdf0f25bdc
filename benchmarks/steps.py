"""What a user's step costs when it does nothing."""

from benchmarks import footage
from benchmarks.measure import Bench
from benchmarks.results import OURS

_WITH_A_STEP = "with a step"


def overhead(bench: Bench) -> None:
    """Small videos decode fastest, so a step's cost shows most on them."""
    file = bench.folder / "clips" / "240p.mp4"
    video = footage.encode(bench, file, (320, 240), 256, 400_000, sources=footage.FILMS_720P)
    videos = footage.copies(video, count := bench.count(200))
    steps = bench.folder / "nothing.py"
    steps.write_text("def keep(record):\n    return record\n")
    commands = {
        OURS: bench.build("clips", videos),
        _WITH_A_STEP: bench.build("clips", videos, "--apply", f"{steps}:keep"),
    }
    race = bench.race("clips, 240p", f"{count} videos of 256 frames", commands)
    race.expect("time with a step that does nothing", race.speed_against(_WITH_A_STEP), at_most=1.05)


BENCHMARKS = (overhead,)
