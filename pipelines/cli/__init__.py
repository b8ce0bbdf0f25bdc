"""The `shardwright` command. It imports a command's code only to run it, so that `--help` answers at once."""

import atexit
import gc
import json
import os
import pkgutil
import re
import signal
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NoReturn

import click

from shardwright.formats.errors import ShardwrightError
from shardwright.formats.tuning import KEEP_MEMORY, collect_seldom, importing
from shardwright.formats.wording import counted
from shardwright.pipelines.cli.audit import audit
from shardwright.pipelines.cli.diff import diff
from shardwright.pipelines.cli.export import export
from shardwright.pipelines.cli.rebuild import rebuild

if TYPE_CHECKING:
    from shardwright.dataset.check.report import Report
    from shardwright.transforms.engine.summary import Summary

_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_REPORTS = {"check": "shardwright.dataset.check.report:Report", "audit": "shardwright.dataset.audit.report:Report"}

kind_option = click.option("--kind", metavar="KIND", help="The kind that the records are, such as clips.")
schema_option = click.option("--schema", "schema_file", metavar="FILE", help="A schema in JSON or YAML, or a manifest.")


def say(text: str, *, err: bool = False) -> None:
    """Prints lines, with any control character spelled out."""
    try:
        click.echo(_CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text), err=err)
    except OSError as error:
        error.filename = "Standard error" if err else "Standard output"
        raise


class _Stopped(BaseException):
    """SIGINT or SIGTERM arrived."""

    def __init__(self, number: int) -> None:
        self.exit_status = 128 + number


class _Kinds(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        from shardwright.dataset.kind import kind_names

        return kind_names()

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        with importing():
            from shardwright.pipelines.cli.build import command_for

            return command_for(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from shardwright.dataset.kind import BrokenKind, find_kind

        rows = []
        for name in self.list_commands(ctx):
            try:
                rows.append((name, find_kind(name).description))
            except BrokenKind as error:
                rows.append((name, str(error)))
        with formatter.section("Kinds"):
            formatter.write_dl(rows)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="shardwright")
def cli() -> None:
    """Turns raw data into validated, shuffled, sharded TFRecords.

    Exit status: 0 done, 1 the data or the storage failed, 2 wrong usage.
    """


@cli.group(cls=_Kinds, subcommand_metavar="KIND INPUT OUTPUT [OPTIONS]", options_metavar="")
def build() -> None:
    """Build a dataset from the files in INPUT."""


cli.add_command(audit)
cli.add_command(diff)
cli.add_command(export)
cli.add_command(rebuild)


@cli.command()
@click.argument("folder", metavar="DIR")
def demo(folder: str) -> None:
    """Make sample inputs in DIR, and build, check and view every kind."""
    from shardwright.pipelines.demo import run_demo

    run_demo(folder)


@cli.command()
@click.argument("output")
@click.option("--cache", metavar="DIR", help="A shared cache to empty, in place of OUTPUT's own.")
def clean(output: str, cache: str | None) -> None:
    """Remove the cache of finished work. The dataset stays whole."""
    from rich.filesize import decimal

    from shardwright.pipelines.launch import clean

    say(f"Removed {decimal(clean(output, cache=cache))} of finished work.")


@cli.command()
@click.argument("output")
@click.option("--wait", is_flag=True, help="Follow a running build until it ends.")
@click.option("--json", "as_json", is_flag=True, help="Print only a summary object on standard output.")
def status(output: str, wait: bool, as_json: bool) -> None:
    """Say how far the build in OUTPUT is, or how it ended.

    The exit status is 0 while it runs and once it has published, and otherwise 1.
    """
    from shardwright.pipelines.cli.build import failing_in, show_progress, summary_lines
    from shardwright.pipelines.status import build_status
    from shardwright.transforms.engine.state import to_json

    with failing_in(output), show_progress() as update:
        summary = build_status(output, wait=wait, on_progress=update if wait else None)
    lines = [*summary_lines(summary), *filter(None, [summary.error])]
    say(to_json(summary) if as_json else "\n".join(lines))
    if summary.exit_status:
        raise click.exceptions.Exit(1)


def _labels(_context: click.Context, _option: click.Parameter, given: str | None) -> int | range | None:
    if given is None:
        return None
    if re.fullmatch(r"[0-9]{1,18}", given) and int(given):
        return int(given)
    if (ends := re.fullmatch(r"(-?[0-9]{1,18})\.\.([0-9]{1,18})", given)) and int(ends[1]) <= int(ends[2]):
        return range(int(ends[1]), int(ends[2]) + 1)
    raise click.BadParameter("give a count such as 10, or the first and last label, as in 1..1000.")


@cli.command()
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
    from rich.console import Console
    from rich.progress import Progress

    from shardwright.dataset.check import check_paths
    from shardwright.formats.threads import usable_cores
    from shardwright.schemas.schema import Schema

    schema = Schema.from_file(schema_file) if schema_file is not None else None
    workers = workers or usable_cores()
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Checking", total=None)

        def progress(done: int, total: int) -> None:
            bar.update(task, completed=done, total=total)

        report = check_paths(
            paths, kind=kind, schema=schema, classes=classes, label=label, workers=workers, progress=progress
        )
    say(json.dumps({"ok": report.ok, **asdict(report)}) if as_json else "\n".join(_report_lines(report)))
    if not report.ok:
        raise click.exceptions.Exit(1)


def _report_lines(report: "Report") -> Iterator[str]:
    from rich.filesize import decimal

    yield from map(str, report.faults)
    if unlisted := report.fault_count - len(report.faults):
        yield f"... and {unlisted:,} more."
    yield from (f"Note: {note}" for note in report.notes)
    read = f"{counted(report.records, 'record')} in {counted(report.files, 'file')}, {decimal(report.bytes)}"
    yield f"OK: {read}." if report.ok else f"FAILED: {counted(report.fault_count, 'fault')}. Read {read}."


@cli.command()
@click.argument("path")
@click.option("--record", type=int, metavar="N", help="The first record to show, counted from 0. [default: 0]")
@click.option("--key", metavar="KEY", help="The first record to show, by its key in the dataset.")
@click.option("--count", "-n", type=click.IntRange(min=1), default=1, metavar="N", help="How many. [default: 1]")
@click.option("--split", metavar="NAME", help="The split. [default: a dataset's train, or all files]")
@kind_option
@schema_option
@click.option("--export-schema", "target", metavar="FILE", help="Write the schema instead: .pbtxt (TFX), .yaml, .json.")
def show(
    path: str,
    record: int | None,
    key: str | None,
    count: int,
    split: str | None,
    kind: str | None,
    schema_file: str | None,
    target: str | None,
) -> None:
    """Print records as JSON, with large values summarised.

    PATH is a dataset's folder, or anyone's TFRecord files by name, folder or pattern.
    """
    from shardwright.dataset.export.schema import export_schema
    from shardwright.dataset.inspection import choose_decoder
    from shardwright.dataset.show import show_records
    from shardwright.schemas.schema import Schema

    if record is not None and key is not None:
        raise click.UsageError("Give --record or --key, not both.")
    schema = Schema.from_file(schema_file) if schema_file is not None else None
    if target is not None:
        if (record, key, split, kind, count) != (None, None, None, None, 1):
            raise click.UsageError("--export-schema describes all records, and takes no other option than --schema.")
        say(" ".join([f"Wrote the schema to {target}.", *export_schema(path, target, schema)]))
        return
    first = (record or 0) if key is None else key
    decoder = choose_decoder(kind, schema)
    for shown in show_records(path, first, count, split=split, decoder=decoder, recognise=kind is None):
        values = ",\n".join(f"    {_json(name)}: {_json(value)}" for name, value in shown.pop("values").items())
        place = "".join(f"  {_json(name)}: {_json(value)},\n" for name, value in shown.items())
        say(f'{{\n{place}  "values": {{\n{values}\n  }}\n}}')


def _json(value: Any) -> str:
    """JSON on one line, in which letters of any script are themselves and all that is not printable is escaped."""
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in json.dumps(value, ensure_ascii=False))


@cli.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--html", "page_file", metavar="FILE", required=True, help="Where to write the page.")
@click.option(
    "--records", type=click.IntRange(min=1), metavar="N", help="How many to read. [default: 2000, fewer if large]"
)
@click.option(
    "--samples", type=click.IntRange(min=1), metavar="N", help="How many to show. [default: 3 to 24, by kind]"
)
@click.option("--seed", type=int, default=0, metavar="N", help="Chooses the records. [default: 0]")
def view(paths: tuple[str, ...], page_file: str, records: int | None, samples: int | None, seed: int) -> None:
    """Write one page of charts and samples that works offline.

    PATH is a dataset's folder, or anyone's TFRecord files by name, folder or pattern.
    """
    from rich.filesize import decimal

    from shardwright.dataset.view.files import require_page_name
    from shardwright.dataset.view.page import render_page
    from shardwright.formats import storage

    require_page_name(page_file)
    page = render_page(paths, records=records, samples=samples, seed=seed)
    storage.write(page_file, page)
    say(f"Wrote {page_file}, {decimal(len(page))}.")


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    command = next(iter(arguments), None)
    building = command in ("build", "rebuild")
    runs_beam = building or command in ("audit", "export")
    end = arguments.index("--") if runs_beam and "--" in arguments else len(arguments)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)
    os.environ.update(KEEP_MEMORY | os.environ)  # In time for Arrow, which is not loaded yet.
    collect_seldom()
    atexit.register(gc.freeze)  # A last collection of all that Beam imported would only delay the exit.
    try:
        exit_status = cli.main(arguments[:end], "shardwright", standalone_mode=False, obj=arguments[end + 1 :])
    except (Exception, _Stopped) as error:
        summary = _report(error, building)
        exit_status = summary.exit_status
        if "--json" in arguments[:end]:
            with suppress(OSError):  # Standard output may be what failed.
                say(_failure_json(summary, command))
    sys.exit(exit_status)


def _stop(number: int, frame: object) -> NoReturn:
    signal.signal(number, signal.SIG_DFL)  # A second one ends the process at once, which is as safe.
    raise _Stopped(number)


def _report(error: BaseException, building: bool) -> "Summary":
    """Explains a failure on standard error, and returns its summary."""
    from shardwright.pipelines.cli.build import summary_lines
    from shardwright.transforms.engine.summary import stopped_by

    summary = stopped_by(error, None)
    if isinstance(error, click.ClickException):
        error.show()
        return summary.updated(exit_status=error.exit_code, error=error.format_message())
    if not isinstance(error, ShardwrightError | OSError | _Stopped):  # A bug, here or in a user's code.
        traceback.print_exception(error)
        return summary.updated(error=f"{type(error).__name__}: {error}")
    if isinstance(error, _Stopped) and not building:
        summary = summary.updated(error="Interrupted.")
    prefix = "Error: " if isinstance(error, Exception) else ""
    say("\n".join([*summary_lines(summary), f"{prefix}{summary.error}"]), err=True)
    return summary


def _failure_json(summary: "Summary", command: str | None) -> str:
    """Has the keys that the command prints when it succeeds, and `exit_status` and `error`."""
    from shardwright.transforms.engine.state import to_json

    if command not in _REPORTS:
        return to_json(summary)
    empty = asdict(pkgutil.resolve_name(_REPORTS[command])())
    return json.dumps({"ok": False, **empty, "exit_status": summary.exit_status, "error": summary.error})
