"""A million small rows of seven columns, as GZIP. The time includes inferring their types."""

import zlib
from pathlib import Path

import numpy as np

from benchmarks.measure import OUTPUT, Bench, baseline, run, shards
from benchmarks.results import FLOOR, OURS, PLAIN

_ROWS = 1_000_000
_CITIES = ("Lagos", "Osaka", "Lima", "Zürich", "Pune", "Perth", "Quebec", "Cairo")
_WORDS = ("late", "paid", "gift", "bulk", "new", "repeat", "fragile", "express", "returned", "online")


def rows(folder: Path, count: int) -> Path:
    path = folder / "table" / f"{count}.csv"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        drawn = np.random.default_rng(0).integers((10, 5000, 10**5, 10**6, 8, 10, 10), size=(count, 7)).tolist()
        lines = (
            f"u{n:07},{label},{items},{cents / 100},{score / 1e6:.6f},{_CITIES[city]},{_WORDS[a]} {_WORDS[b]}\n"
            for n, (label, items, cents, score, city, a, b) in enumerate(drawn)
        )
        path.write_text("id,label,count,price,score,city,note\n" + "".join(lines), encoding="utf-8")
    return path


def _records(bench: Bench, table: Path) -> Path:
    """The rows as one shuffled, uncompressed TFRecord file."""
    folder = table.with_suffix(".records")
    if not (folder / "manifest.json").exists():
        run(bench.build("table", table, "--compression", "none", "--shards", 1), folder)
    return shards(folder)[0]


def speed(bench: Bench) -> None:
    table = rows(bench.folder, count := bench.count(_ROWS))
    race = bench.race(
        "table",
        f"{count:,} rows of CSV",
        {
            OURS: bench.build("table", table),
            PLAIN: baseline("table_beam", table, OUTPUT, bench.cores),
            FLOOR: baseline("table_floor", table, records := _records(bench, table), bench.cores),
        },
    )
    race.expect(f"times {PLAIN}", race.speed_against(PLAIN), at_least=10)
    # The plain pipeline keeps the rows in order, which compresses better. This is the level that TensorFlow uses.
    one_stream_mb = len(zlib.compress(records.read_bytes())) / 1e6
    race.expect(
        "size against the shuffled rows in one stream", race.timings[OURS].output_mb / one_stream_mb, at_most=1.25
    )


def memory(bench: Bench) -> None:
    count = bench.count(_ROWS)
    commands = {f"{n:,} rows": bench.build("table", rows(bench.folder, n)) for n in (count // 10, count)}
    race = bench.race("table", "ten times the rows", commands)
    small, large = race.timings.values()
    race.expect("growth of the largest process", large.largest_mb / small.largest_mb, at_most=1.2)


BENCHMARKS = (speed, memory)
