"""How many planted copies an audit finds, how many of its pairs are right, and how long it takes."""

import json
import resource
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import peers, planted
from benchmarks.measure import OUTPUT, Bench, Command, baseline, run
from benchmarks.results import OURS, Race
from shardwright.dataset.manifest import read_manifest
from shardwright.dataset.reader import Dataset

_PEERS = ("imagededup", "cleanvision")
_INSTALLS = ("--no-deps imagededup==0.3.3.post2", "cleanvision==0.3.7 pywavelets scikit-learn")
_ROWS_AT_ONCE = 10_000


@dataclass(frozen=True)
class _Result:
    """`recalls` are those of each change, and `cpu_s` counts all of a contender's processes."""

    precision: float
    recall: float
    recalls: dict[str, float]
    cpu_s: float


def _made(folder: Path, make: Callable[[Path], object]) -> Path:
    if not folder.exists():
        shutil.rmtree(partial := folder.with_suffix(".partial"), ignore_errors=True)
        partial.mkdir(parents=True)
        make(partial)
        partial.rename(folder)
    return folder


def _write_files(files: Iterable[tuple[str, bytes]], folder: Path) -> None:
    for name, data in files:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(data)


def _write_table(files: Iterable[tuple[str, bytes]], folder: Path) -> None:
    """The label is a hash of the original's number, so that labels are searched too and copies are in no conflict."""
    schema = pa.schema({"name": pa.string(), "split": pa.string(), "label": pa.int64(), "image": pa.binary()})
    rows = iter(files)
    with pq.ParquetWriter(folder / "pictures.parquet", schema) as writer:
        while batch := list(islice(rows, _ROWS_AT_ONCE)):
            names, images = zip(*batch, strict=True)
            labels = [int(Path(name).stem.rpartition("-")[2]) * 7919 % 997 for name in names]
            writer.write_table(pa.table([names, [name.partition("/")[0] for name in names], labels, images], schema))


def _built(bench: Bench, kind: str, folder: Path, *options: str | int) -> Path:
    dataset = folder.with_suffix(".dataset")
    if not (dataset / "manifest.json").exists():
        run(bench.build(kind, folder, *options), dataset)
    return dataset


def _contenders(bench: Bench, dataset: Path, folder: Path | None = None) -> dict[str, Command]:
    """The other tools read the files in `folder`, and an audit reads the dataset that holds the same bytes."""
    commands = {OURS: baseline("audit_pairs", "shardwright", dataset, OUTPUT, bench.cores)}
    for peer in _PEERS if bench.peers and folder else ():
        python = peers.environment(bench, " and ".join(_PEERS), "audit_pairs", _INSTALLS)
        commands[peer] = baseline("audit_pairs", peer, folder, OUTPUT, bench.cores, python=python)
    return commands


def _cpu_s() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _score(pairs: Iterable[list[str]], dataset: Path, cpu_s: float) -> _Result:
    """Counts only the pairs of one source in train and one in val."""
    found = {tuple(sorted(pair)) for pair in pairs if sum(name.startswith("train/") for name in pair) == 1}
    val = Dataset(str(dataset), read_manifest(dataset), "val")
    names = {name for rows in val.read_index(["source"]) for name in rows["source"].to_pylist()}
    by_change = defaultdict(list)
    for name in sorted(filter(planted.original_of, names)):
        by_change[Path(name).name.partition("-")[0]].append((planted.original_of(name), name) in found)
    right = sum(map(sum, by_change.values()))
    recalls = {change: sum(hits) / len(hits) for change, hits in by_change.items()}
    return _Result(right / max(1, len(found)), right / sum(map(len, by_change.values())), recalls, cpu_s)


def _race(
    bench: Bench, workload: str, commands: Mapping[str, Command], datasets: Mapping[str, Path], rounds: int = 0
) -> tuple[Race, dict[str, _Result]]:
    results: dict[str, _Result] = {}
    used_s = [_cpu_s()]

    def check(name: str, output: Path) -> None:
        used_s.append(_cpu_s())
        pairs = json.loads((output / "pairs.json").read_text())
        results[name] = _score(pairs, datasets[name], used_s[-1] - used_s[-2])

    race = bench.race("audit", workload, commands, check, rounds)
    for name, result in results.items():
        each = ", ".join(f"{change} {recall:.3f}" for change, recall in result.recalls.items())
        print(f"  {name:<22} CPU {result.cpu_s:.1f} s, precision {result.precision:.3f}, recall {result.recall:.3f}")
        print(f"  {'':<22} {each}")
    return race, results


def _race_on_files(
    bench: Bench, name: str, workload: str, files: Iterable[tuple[str, bytes]], rounds: int = 0
) -> tuple[Race, dict[str, _Result]]:
    folder = _made(bench.folder / "audit" / name, lambda folder: _write_files(files, folder))
    commands = _contenders(bench, dataset := _built(bench, "table", folder), folder)
    return _race(bench, workload, commands, dict.fromkeys(commands, dataset), rounds)


def photos(bench: Bench) -> None:
    files = planted.with_copies(planted.real_pictures(bench), 1, planted.CHANGES)
    race, results = _race_on_files(bench, "photos", "real photos and frames, with five changed copies", files, 1)
    # cleanvision takes only equal hashes, so it is hardly ever wrong and finds a third. imagededup is the one to beat.
    rival = results.get("imagededup", _Result(precision=0.99, recall=0.8, recalls={}, cpu_s=0))
    race.expect("precision", results[OURS].precision, at_least=round(rival.precision, 3))
    race.expect("recall", results[OURS].recall, at_least=round(rival.recall, 3))


def clips(bench: Bench) -> None:
    folder = _made(bench.folder / "audit" / "videos", lambda folder: planted.videos(bench, folder))
    dataset = _built(bench, "clips", folder, "--frames", 16)
    race, results = _race(bench, "overlapping stretches of real video", _contenders(bench, dataset), {OURS: dataset}, 1)
    race.expect("precision", results[OURS].precision, at_least=0.99)
    race.expect("recall", results[OURS].recall, at_least=0.9)


def speed(bench: Bench) -> None:
    count = bench.count(10_000)
    files = planted.with_copies(planted.collages(bench, count), 100, planted.CHANGES)
    race, results = _race_on_files(bench, f"collages{count}", f"{count:,} photos of 500x375", files)
    for peer in sorted(results.keys() - {OURS}):
        race.expect(f"times {peer}", race.speed_against(peer), at_least=3)
        race.expect(f"times {peer}, in CPU time", results[peer].cpu_s / results[OURS].cpu_s, at_least=3)


def scale(bench: Bench) -> None:
    datasets = {}
    for count in (bench.count(1_000_000) // 10, bench.count(1_000_000)):
        files = planted.with_copies(planted.collages(bench, count, (64, 48)), 200, ["cropped", "brightened"])
        folder = _made(
            bench.folder / "audit" / f"small{count}", lambda folder, files=files: _write_table(files, folder)
        )
        datasets[f"{count:,}"] = _built(bench, "table", folder, "--key", "name", "--compression", "none")
    commands = {name: _contenders(bench, dataset)[OURS] for name, dataset in datasets.items()}
    race, results = _race(bench, "pictures of 64x48 in 997 classes", commands, datasets, 1)
    tenth, whole = results.values()
    race.expect("growth of CPU time", whole.cpu_s / tenth.cpu_s, at_most=13)
    race.expect("memory in MB", max(each.peak_mb for each in race.timings.values()), at_most=1500)


BENCHMARKS = (photos, clips, speed, scale)
