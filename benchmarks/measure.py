"""Times whole commands, start-up included, and watches the memory of all their processes."""

import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

import psutil

from benchmarks.results import Race, Timing

OUTPUT = "<output>"
"""In a command, stands for a folder that is empty at each run."""

Command = Sequence[str | Path | int]
Check = Callable[[str, Path], None]
"""Is given a contender's name and output folder, and raises `Failed` if work was left undone."""

_SAMPLE_S = 0.25
_OURS, _OTHER = "shardwright.pipelines", ", other version"


class Failed(Exception):
    """A contender did not do the job, so its time would mean nothing."""


@dataclass(frozen=True)
class Bench:
    """
    Attributes:
        folder: Where workloads are made, and kept for the next run.
        samples: Real videos, photos and meshes to make them from.
        scale: Multiplies the size of every workload.
        peers: Whether to install and run other people's tools.
        against: The Python of another Shardwright, which then runs beside each of our builds.
        races: Those run so far.
    """

    folder: Path
    samples: Path
    rounds: int
    scale: float
    cores: int
    peers: bool
    against: Path | None = None
    races: list[Race] = field(default_factory=list, init=False)

    @property
    def machine(self) -> str:
        software = f"Python {platform.python_version()}, Beam {version('apache-beam')}"
        return f"{self.cores} cores, {platform.machine()}, {software}, scale {self.scale:g}"

    def count(self, usual: int) -> int:
        return max(1, round(usual * self.scale))

    def sample(self, name: str) -> Path:
        for path in self.samples.rglob(name):
            return path
        raise Failed(f"{self.samples} holds no {name}. docs/performance.md says where to get it.")

    def build(self, kind: str, input: Path, *options: str | Path | int, workers: int | None = None) -> Command:
        """Shardwright's command. It fails on any reject, as that would be work left undone."""
        fixed = "--workers", workers or self.cores, "--max-rejects", 0
        return [sys.executable, "-m", _OURS, "build", kind, input, OUTPUT, *options, *fixed]

    def race(
        self, job: str, workload: str, commands: Mapping[str, Command], check: Check | None = None, rounds: int = 0
    ) -> Race:
        """Runs the commands in turn, round after round, so that a drift in the machine's speed touches all alike."""
        print(f"\n{job}: {workload}", flush=True)
        rivals = {name: [self.against, *own[1:]] for name, own in commands.items() if self.against and _OURS in own}
        commands = {**commands, **{name + _OTHER: command for name, command in rivals.items()}}
        runs: dict[str, list[Timing]] = {name: [] for name in commands}
        output = self.folder / "output"
        for _ in range(rounds or self.rounds):
            for name, command in commands.items():
                runs[name].append(run(command, output))
                if check:
                    check(name.removesuffix(_OTHER), output)
        shutil.rmtree(output)
        timings = {name: _together(own) for name, own in runs.items()}
        for name, took in timings.items():
            memory = f"memory {took.peak_mb:,.0f} MB (largest process {took.largest_mb:,.0f})"
            print(f"  {name:<22} {took}, {memory}, output {took.output_mb:,.1f} MB", flush=True)
        for name in rivals:
            other = timings.pop(name + _OTHER)
            print(f"  {name} takes {timings[name].median_s / other.median_s:.2f} times as long as the other version")
        return self.keep(job, workload, timings)

    def keep(self, job: str, workload: str, timings: dict[str, Timing]) -> Race:
        self.races.append(race := Race(job, workload, self.machine, timings))
        return race


def baseline(name: str, *arguments: str | Path | int, python: str | Path = sys.executable) -> Command:
    return [python, "-m", f"benchmarks.baselines.{name}", *arguments]


def shards(output: Path) -> list[Path]:
    return sorted([*output.rglob("*.tfrecord*"), *output.glob("*.tar")])


def run(command: Command, output: Path) -> Timing:
    """Empties `output`, and runs the command once."""
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir(parents=True)
    arguments = [str(argument).replace(OUTPUT, str(output)) for argument in command]
    peak = largest = 0
    with tempfile.TemporaryFile("w+") as log, ThreadPoolExecutor(1) as waiter:
        began = time.perf_counter()
        process = psutil.Popen(arguments, stdin=subprocess.DEVNULL, stdout=log, stderr=subprocess.STDOUT)
        # A wait with a timeout polls, and would see the end up to 40 ms late.
        ending = waiter.submit(lambda: (process.wait(), time.perf_counter()))
        while not wait([ending], _SAMPLE_S).done:
            with suppress(psutil.Error):
                sizes = [each.memory_info().rss for each in (process, *process.children(recursive=True))]
                peak, largest = max(peak, sum(sizes)), max(largest, *sizes)
        status, ended = ending.result()
        if status:
            log.seek(0)
            raise Failed(f"{' '.join(arguments)} failed:\n{log.read()[-3000:]}")
    written = sum(path.stat().st_size for path in shards(output))
    return Timing([round(ended - began, 3)], *(round(size / 1e6, 2) for size in (peak, largest, written)))


def _together(runs: Sequence[Timing]) -> Timing:
    peaks = max(each.peak_mb for each in runs), max(each.largest_mb for each in runs)
    return Timing([each.median_s for each in runs], *peaks, runs[0].output_mb)
