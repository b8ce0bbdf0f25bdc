"""Images in class folders: small ones that keep their bytes, photos that are resized, and the same in archives."""

import shutil
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import peers
from benchmarks.measure import OUTPUT, Bench, Check, Command, Failed, baseline, run, shards
from benchmarks.results import FLOOR, OURS

_SMALL_IMAGES, _PHOTOS, _CLASSES = 100_000, 3000, 100
_SMALL, _PHOTO, _SIDE = (64, 64), (1600, 1200), 224
_SAME_PIXELS = "floor with the same pixels"
_LIST = "import os, sys; [file.stat() for folder in os.scandir(sys.argv[1]) for file in os.scandir(folder)]"
_PEERS = {
    peers.TFDS: ("images_tfds", "tensorflow-datasets==4.9.10 tensorflow-cpu importlib-resources pillow"),
    "img2dataset": ("images_img2dataset", "img2dataset==1.47.0"),
    "webdataset": ("images_webdataset", "webdataset==1.0.2 pillow"),
}


def class_folders(bench: Bench, count: int, size: tuple[int, int]) -> Path:
    """JPEGs at quality 90, each of another piece of a real photo."""
    folder = bench.folder / "images" / f"{count}-{size[0]}"
    if not folder.exists():
        draft, choose = folder.with_suffix(".draft"), np.random.default_rng(0)
        photos = [
            Image.open(bench.sample(name)).convert("RGB") for name in ("astronaut.png", "coffee.png", "chelsea.png")
        ]
        photos = [photo.resize((3 * size[0] // 2 + 300, 3 * size[1] // 2 + 300)) for photo in photos]
        for number in range(count):
            left, top = choose.integers(0, (size[0] // 2 + 300, size[1] // 2 + 300)).tolist()
            path = draft / f"class{number % _CLASSES}" / f"{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            photos[number % len(photos)].crop((left, top, left + size[0], top + size[1])).save(path, quality=90)
        draft.rename(folder)
    return folder


def _holds(images: Path) -> Check:
    """No contender encodes them anew, and compressing saves little but their headers."""
    least_bytes = 0.5 * sum(path.stat().st_size for path in images.glob("*/*.jpg"))

    def check(name: str, output: Path) -> None:
        if sum(path.stat().st_size for path in shards(output)) < least_bytes:
            raise Failed(f"{name} wrote too little to hold the images.")

    return check


def small(bench: Bench) -> None:
    images = class_folders(bench, count := bench.count(_SMALL_IMAGES), _SMALL)
    commands = {OURS: bench.build("table", images), FLOOR: baseline("images_floor", images, OUTPUT, bench.cores)}
    for name, (script, installs) in _PEERS.items() if bench.peers else ():
        python = peers.environment(bench, name, script, (installs,))
        commands[name] = baseline(script, images, OUTPUT, bench.cores, python=python)
    run(commands[FLOOR], bench.folder / "output")  # Otherwise only the first contender would read from the disk.
    race = bench.race("images", f"{count:,} images of 64×64", commands, _holds(images))
    for name in _PEERS if bench.peers else ():
        race.expect(f"times {name}", race.speed_against(name), at_least=1)
    race.expect("share of the floor", race.speed_against(FLOOR), at_least=0.5)


def photos(bench: Bench) -> None:
    images = class_folders(bench, count := bench.count(_PHOTOS), _PHOTO)
    commands = {
        OURS: bench.build("table", images, "--size", _SIDE),
        FLOOR: baseline("images_floor", images, OUTPUT, bench.cores, _SIDE),
        _SAME_PIXELS: baseline("images_floor", images, OUTPUT, bench.cores, _SIDE, 2),
    }
    race = bench.race("images", f"{count:,} photos of 1600×1200, resized to {_SIDE}", commands)
    race.expect("share of the floor", race.speed_against(FLOOR), at_least=0.85)
    race.expect(f"share of the {_SAME_PIXELS}", race.speed_against(_SAME_PIXELS), at_least=0.85)


def archives(bench: Bench) -> None:
    images = class_folders(bench, count := bench.count(_SMALL_IMAGES), _SMALL)
    commands: dict[str, Command] = {"folder": bench.build("table", images)}
    for format, extension in {"zip": "zip", "tar": "tar", "gztar": "tar.gz"}.items():
        if not (archive := Path(f"{images}.{extension}")).exists():
            shutil.move(shutil.make_archive(f"{images}-draft", format, images), archive)
        commands[extension] = bench.build("table", archive)
    bench.race("images", f"{count:,} images of 64×64, from archives", commands)


def unchanged(bench: Bench) -> None:
    """The listing is a process that imports nothing, and asks for each file's size and times."""
    images = class_folders(bench, count := bench.count(_SMALL_IMAGES), _SMALL)
    dataset = images.with_suffix(".dataset")
    run(command := bench.build("table", images), dataset)
    commands = {
        OURS: [dataset if word == OUTPUT else word for word in command],
        "listing": [sys.executable, "-c", _LIST, images],
    }
    race = bench.race("images", f"a rebuild of {count:,} images with nothing changed", commands)
    ours, listing = race.timings.values()
    race.expect("seconds more than listing them", ours.median_s - listing.median_s, at_most=3)
    shutil.rmtree(dataset)


BENCHMARKS = (small, photos, archives, unchanged)
