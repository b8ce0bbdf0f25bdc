"""Time and memory at a tenth of a large job, and at its full size."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks import footage
from benchmarks.measure import Bench, Command
from shardwright.formats.images.codecs import encode_jpeg

_ROWS_AT_ONCE = 100_000


def _compare(bench: Bench, what: str, full: int, command: Callable[[int], Command]) -> None:
    sizes = bench.count(full) // 10, bench.count(full)
    commands = {f"{size:,}": command(size) for size in sizes}
    race = bench.race("scale", what, commands)
    tenth, whole = race.timings.values()
    race.expect("growth of time", whole.median_s / tenth.median_s, at_most=11)
    race.expect("growth of memory", whole.peak_mb / tenth.peak_mb, at_most=1.25)
    print(f"  memory grows by {(whole.peak_mb - tenth.peak_mb) * 1e6 / (sizes[1] - sizes[0]):,.0f} bytes for each")


def sources(bench: Bench) -> None:
    image = encode_jpeg(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8))

    def command(count: int) -> Command:
        folder = bench.folder / "scale" / f"images{count}"
        for number in range(0 if folder.exists() else count):
            (folder / f"class{number % 100}").mkdir(parents=True, exist_ok=True)
            (folder / f"class{number % 100}" / f"{number}.jpg").write_bytes(image)
        return bench.build("table", folder)

    _compare(bench, "small images in class folders", 100_000, command)


def records(bench: Bench) -> None:
    def command(count: int) -> Command:
        return bench.build("table", _rows(bench.folder / "scale" / f"rows{count}.csv", count))

    _compare(bench, "rows of one CSV file", 10_000_000, command)


def rejects(bench: Bench) -> None:
    def command(count: int) -> Command:
        table, schema = bench.folder / "scale" / f"rejects{count}.csv", bench.folder / "scale" / "numbers.yaml"
        table.parent.mkdir(parents=True, exist_ok=True)
        table.write_text("id,x\n0,0\n" + "".join(f"{number},word{number}\n" for number in range(count)))
        schema.write_text("id: int\nx: int\n")
        return [*bench.build("table", table, "--schema", schema), "--max-rejects", "100%"]

    _compare(bench, "rejected rows of one CSV file", 1_000_000, command)


def _rows(path: Path, count: int) -> Path:
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        random, partial = np.random.default_rng(0), path.with_suffix(".partial")
        schema = pa.schema([("id", pa.int64()), ("label", pa.int64()), ("score", pa.float32())])
        with pyarrow.csv.CSVWriter(partial, schema) as writer:
            for start in range(0, count, _ROWS_AT_ONCE):
                ids = np.arange(start, min(count, start + _ROWS_AT_ONCE))
                writer.write(
                    pa.table([ids, random.integers(10, size=len(ids)), random.random(len(ids), "f")], schema=schema)
                )
        shutil.move(partial, path)
    return path


def video(bench: Bench) -> None:
    ten_seconds = footage.encode(bench, bench.folder / "scale" / "film.mp4", (320, 240), 10 * footage.FPS, 400_000)
    _compare(
        bench,
        "seconds of one video",
        7200,
        lambda length: bench.build("clips", footage.repeated(ten_seconds, length // 10)),
    )


BENCHMARKS = (sources, records, rejects, video)
