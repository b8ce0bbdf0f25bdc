"""How well a trial of 5% foretells the full build that follows it, on the other benchmarks' kinds of input."""

import json
import math
import os
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import clips, egomotion, footage, renders, table
from benchmarks.measure import OUTPUT, Bench, Command, Failed
from benchmarks.results import Timing

_SHARE = 0.05


def _summary(command: Command, output: Path) -> tuple[dict, float]:
    arguments = [str(argument).replace(OUTPUT, str(output)) for argument in (*command, "--json")]
    began = time.perf_counter()
    ended = subprocess.run(arguments, capture_output=True, text=True)
    if ended.returncode:
        raise Failed(f"{' '.join(arguments)} failed:\n{ended.stderr[-3000:]}")
    return json.loads(ended.stdout), time.perf_counter() - began


def _foretell(bench: Bench, job: str, workload: str, count: int, command: Command) -> None:
    """Each round draws another sample. The figures are the worst of all rounds."""
    print(f"\n{job}: {workload}", flush=True)
    output, seconds, errors = bench.folder / "output", {"trial": [], "full build": []}, {"bytes": [], "seconds": []}
    for seed in range(bench.rounds):
        shutil.rmtree(output, ignore_errors=True)
        trial, trial_s = _summary([*command, "--seed", seed, "--trial", math.ceil(count * _SHARE)], output)
        full, full_s = _summary([*command, "--seed", seed], output)
        seconds["trial"].append(round(trial_s, 3))
        seconds["full build"].append(round(full_s, 3))
        for name, actual in (("bytes", full["bytes"]), ("seconds", full_s)):
            value, low, high = trial["projected"][name].values()
            print(f"  {name}: {actual:,.1f}, projected {value:,.1f} ({low:,.1f} to {high:,.1f})", flush=True)
            errors[name].append(abs(value / actual - 1))
    shutil.rmtree(output)
    race = bench.keep(f"trial of {job}", workload, {name: Timing(own) for name, own in seconds.items()})
    race.expect("error of the projected bytes", max(errors["bytes"]), at_most=0.15)
    race.expect("error of the projected time", max(errors["seconds"]), at_most=0.3)


def _in_classes(folder: Path, count: int, file_of: Callable[[int], Path]) -> Path:
    """Links files into eight class folders of very different sizes."""
    for number in range(0 if folder.exists() else count):
        file, own = file_of(number), folder / f"class{int(8 * (number / count) ** 2)}"
        own.mkdir(parents=True, exist_ok=True)
        os.link(file, own / f"{number}{file.suffix}")
    return folder


def videos(bench: Bench) -> None:
    count, video = bench.count(100), clips._video(bench, "240p")
    lengths = [video, *(footage.repeated(video, times) for times in (2, 4))]
    drawn = np.random.default_rng(0).choice(3, count, p=[0.6, 0.3, 0.1])
    folder = _in_classes(bench.folder / "trial" / f"videos{count}", count, lambda number: lengths[drawn[number]])
    _foretell(bench, "clips", f"{count} videos of 256 to 1,024 frames", count, bench.build("clips", folder))


def images(bench: Bench) -> None:
    count, top, random = bench.count(6000), bench.folder / "trial", np.random.default_rng(0)
    photos = sorted((bench.samples / "images" / "photos").iterdir())
    crops = [top / f"crop{number}.jpg" for number in range(200)]
    top.mkdir(parents=True, exist_ok=True)
    for number, crop in enumerate(crops):
        if not crop.exists():
            with Image.open(photos[number % len(photos)]) as photo:
                photo.convert("RGB").crop((0, 0, *(random.uniform(0.3, 1, 2) * photo.size).astype(int))).save(
                    crop, quality=90
                )
    folder = _in_classes(top / f"images{count}", count, lambda _: crops[random.integers(len(crops))])
    _foretell(bench, "table", f"{count:,} crops of photos", count, bench.build("table", folder, "--size", 224))


def rows(bench: Bench) -> None:
    count, files = bench.count(50_000), 20
    folder = bench.folder / "trial" / f"rows{count}"
    for number in range(0 if folder.exists() else files):
        folder.mkdir(parents=True, exist_ok=True)
        os.link(table.rows(bench.folder, count), folder / f"{number}.csv")
    _foretell(bench, "table", f"{files} files of {count:,} rows", files, bench.build("table", folder))


def recordings(bench: Bench) -> None:
    count = bench.count(40)
    command = bench.build("egomotion", egomotion._segments(bench, count, 1))
    _foretell(bench, "egomotion", f"{count} segments of 150 frames", count, command)


def scenes(bench: Bench) -> None:
    count = bench.count(60)
    command = bench.build("scenes", renders.mesh_folder(bench), "--synthesize", count)
    _foretell(bench, "scenes", f"{count} from meshes", count, command)


def magnification(bench: Bench) -> None:
    count = bench.count(500)
    command = bench.build("magnification", bench.samples / "images" / "photos", "--synthesize", count)
    _foretell(bench, "magnification", f"{count} synthesised samples", count, command)


BENCHMARKS = (videos, images, rows, recordings, scenes, magnification)
