"""python3 run.py python -m benchmarks [NAME...] --samples DIR"""

import compileall
import importlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import click
import psutil

import shardwright
from benchmarks.measure import Bench, Failed
from benchmarks.results import save

_SUITES = [file.stem for file in sorted(Path(__file__).parent.glob("[a-z]*.py")) if "\nBENCHMARKS" in file.read_text()]
_SPEED = [
    *(f"{suite}.speed" for suite in ("startup", "clips", "egomotion", "scenes", "magnification", "table")),
    "clips.sustained",
    "clips.floor",
]


def _chosen(names: Iterable[str]) -> Iterator[tuple[str, Callable[[Bench], None]]]:
    for name in names:
        if name == "speed":
            yield from _chosen(_SPEED)
            continue
        suite, _, only = name.partition(".")
        if suite not in _SUITES:
            raise click.UsageError(f"There is no suite {suite}. Choose from speed, {', '.join(_SUITES)}.")
        known = {each.__name__: each for each in importlib.import_module(f"benchmarks.{suite}").BENCHMARKS}
        if only and only not in known:
            raise click.UsageError(f"{suite} has no benchmark {only}. Choose from {', '.join(known)}.")
        yield from ((f"{suite}.{own}", known[own]) for own in ([only] if only else known))


def _level_the_field(cores: int) -> None:
    """Every contender inherits the same cores, and finds its bytecode cached as an installed package would."""
    if hasattr(process := psutil.Process(), "cpu_affinity"):  # macOS has none.
        process.cpu_affinity(process.cpu_affinity()[:cores])
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    for folder in (Path(__file__).parent, *(each for top in shardwright.__path__ for each in Path(top).glob("*/"))):
        compileall.compile_dir(folder, quiet=1)


@click.command()
@click.argument("names", nargs=-1)
@click.option(
    "--samples",
    envvar="SHARDWRIGHT_SAMPLES",
    required=True,
    type=click.Path(exists=True, path_type=Path),
    help="A folder that holds the real files that docs/performance.md lists.",
)
@click.option("--folder", type=Path, default=Path(tempfile.gettempdir(), "shardwright-benchmarks"), help="Scratch.")
@click.option("--results", type=Path, help="The JSON file to add to.  [default: results.json in the scratch folder]")
@click.option("--peers", is_flag=True, help="Install other people's tools, and race them.")
@click.option("--against", type=Path, help="The Python of another Shardwright, to run beside each of our builds.")
@click.option("--rounds", default=3, type=click.IntRange(1), show_default=True)
@click.option("--scale", default=1.0, show_default=True, help="Multiplies the size of every workload.")
@click.option("--cores", default=os.cpu_count(), type=click.IntRange(1), show_default=True)
def main(names: tuple[str, ...], samples: Path, folder: Path, results: Path | None, **settings) -> None:
    """Runs all benchmarks, or those NAMES: `clips`, `clips.memory`, or `speed` for all the targets of speed."""
    chosen = dict(_chosen(names or _SUITES))
    bench, results = Bench(folder.resolve(), samples.resolve(), **settings), results or folder / "results.json"
    _level_the_field(bench.cores)
    print(f"{bench.machine}; medians of {bench.rounds}")
    failed = []
    for name, benchmark in chosen.items():
        try:
            benchmark(own := replace(bench))
        except Failed as error:
            print(f"{name}: {error}", file=sys.stderr, flush=True)
            failed.append(name)
        else:
            save(results, name, own.races)
    if failed:
        sys.exit(f"\nThese failed, and have no new figures in {results}: {', '.join(failed)}")
    print(f"\nFor tables and a chart: python -m benchmarks.report {results}")


main()
