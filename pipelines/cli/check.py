"""`shardwright check`."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from shardwright.pipelines.cli.terminal import counted, say

if TYPE_CHECKING:
    from shardwright.dataset.check import Report

kind_option = click.option("--kind", metavar="KIND", help="The kind that the records are, such as clips.")
schema_option = click.option("--schema", "schema_file", metavar="FILE", help="A schema in JSON or YAML, or a manifest.")


def _labels(_context: click.Context, _option: click.Parameter, given: str | None) -> int | range | None:
    if given is None:
        return None
    if re.fullmatch(r"[0-9]{1,18}", given) and int(given):
        return int(given)
    if (ends := re.fullmatch(r"(-?[0-9]{1,18})\.\.([0-9]{1,18})", given)) and int(ends[1]) <= int(ends[2]):
        return range(int(ends[1]), int(ends[2]) + 1)
    raise click.BadParameter("give a count such as 10, or the first and last label, as in 1..1000.")


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@kind_option
@schema_option
@click.option("--classes", metavar="N", callback=_labels, help="Labels are 0 to N-1 (clips: 1 to N), or FIRST..LAST.")
@click.option("--label", metavar="NAME", help="The feature that --classes applies to. [default: *label, *labels]")
@click.option("--workers", type=click.IntRange(min=1), metavar="N", help="Processes to use. [default: all cores]")
@click.option("--json", "as_json", is_flag=True, help="Print only a JSON object.")
def check(
    paths: tuple[str, ...],
    kind: str | None,
    schema_file: str | None,
    classes: int | range | None,
    label: str | None,
    workers: int | None,
    as_json: bool,
) -> None:
    """Read every record and say what is wrong, and where.

    PATH is a dataset's folder, or anyone's TFRecord files by name, folder or pattern. The exit status is 1 if
    anything is wrong.
    """
    from shardwright.dataset.check import check_paths
    from shardwright.formats.threads import usable_cores
    from shardwright.schemas.schema import Schema

    schema = Schema.from_file(schema_file) if schema_file is not None else None
    workers = workers or usable_cores()
    with _progress_bar() as progress:
        report = check_paths(
            paths, kind=kind, schema=schema, classes=classes, label=label, workers=workers, progress=progress
        )
    say(json.dumps({"ok": report.ok, **asdict(report)}) if as_json else "\n".join(_report_lines(report)))
    if not report.ok:
        raise click.exceptions.Exit(1)


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Checking", total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _report_lines(report: "Report") -> Iterator[str]:
    from rich.filesize import decimal

    yield from map(str, report.faults)
    if unlisted := report.fault_count - len(report.faults):
        yield f"... and {unlisted:,} more."
    yield from (f"Note: {note}" for note in report.notes)
    read = f"{counted(report.records, 'record')} in {counted(report.files, 'file')}, {decimal(report.bytes)}"
    yield f"OK: {read}." if report.ok else f"FAILED: {counted(report.fault_count, 'fault')}. Read {read}."
