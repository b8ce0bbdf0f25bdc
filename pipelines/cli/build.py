"""`shardwright build KIND`: a flag for each option of the job, the progress on standard error, and the summary.

Values reach the options model as they were typed, and it alone checks them.
"""

import logging
import os
import shlex
import sys
import textwrap
import time
import typing
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import Any

import click
from pydantic.fields import FieldInfo
from rich import progress as bars
from rich.console import Console
from rich.filesize import decimal

from shardwright.dataset.kind import find_kind
from shardwright.dataset.manifest import DROPPED
from shardwright.formats import storage
from shardwright.formats.tuning import importing
from shardwright.formats.wording import counted
from shardwright.pipelines.cli import say
from shardwright.pipelines.cli.diff import changes_line
from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.engine.state import Progress, to_json
from shardwright.transforms.engine.summary import Changes, Projection, Summary, attach_summary, stopped_by
from shardwright.transforms.options import flag
from shardwright.transforms.recipe import job_of

_FIRST_LINE_S = 3
_LINE_EVERY_S = 10
_REJECT_CHARACTERS = 300
_EXTENSIONS_SHOWN = 8
_MORE_INPUTS = "more_inputs"  # A job with this option takes several INPUTs, and finds all but the first in it.


class _Build(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        own = job_of(str(self.name)).options.model_fields.keys() - BuildOptions.model_fields.keys()
        for title, is_own in ((f"Options of {self.name}", True), ("Options of every build", False)):
            records = (each.get_help_record(ctx) for each in self.get_params(ctx) if (each.name in own) == is_own)
            with formatter.section(title):
                formatter.write_dl(list(filter(None, records)))


def command_for(kind: str) -> click.Command:
    def run(input: Any, output: str, config: str | None, json: bool, verbose: bool, **flags: Any) -> None:
        if takes_several:
            input, flags[_MORE_INPUTS] = input[0], input[1:]
        with failing_in(output, kind), launching(verbose) as context:
            from shardwright.pipelines.launch import build

            summary = build(kind, input, output, config=config, **context, **given_flags(flags))
        say(to_json(summary) if json else "\n".join(summary_lines(summary)))

    takes_several = _MORE_INPUTS in job_of(kind).options.model_fields
    inputs = click.Argument(["input"], nargs=-1 if takes_several else 1, required=True)
    parameters = [inputs, click.Argument(["output"]), *(each for each in flags_of(kind) if each.name != _MORE_INPUTS)]
    return _Build(kind, params=parameters, callback=run, help=find_kind(kind).description)


def flags_of(kind: str | None) -> list[click.Option]:
    """Returns those of a kind's build, or those that every build has."""
    model = job_of(kind).options if kind else BuildOptions
    return [
        *(_option(name, field) for name, field in model.model_fields.items()),
        click.Option(["--config"], metavar="FILE", help="A YAML job file of these options. Flags override it."),
        click.Option(["--json"], is_flag=True, help="Print only a summary object on standard output."),
        click.Option(["--verbose"], is_flag=True, help="Show Beam's log and the codecs' warnings."),
    ]


def given_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in flags.items() if value not in (None, ())}


@contextmanager
def launching(verbose: bool) -> Iterator[dict[str, Any]]:
    """Loads the launcher and sets up the log. It gives the arguments for Beam's flags and for showing progress."""
    with importing():
        import shardwright.pipelines.launch  # noqa: F401 - It loads faster in here.

    _set_up_logging(verbose)
    with show_progress() as update:
        yield {"beam_args": click.get_current_context().obj or (), "on_progress": update}


@contextmanager
def failing_in(output: str, kind: str | None = None) -> Iterator[None]:
    """Puts OUTPUT in the summary of any failure, and for a build of some `kind` also how far it had come."""
    try:
        yield
    except BaseException as error:
        summary = stopped_by(error, storage.absolute(output))
        if kind and summary.state == "interrupted":
            summary = summary.updated(progress=summary.progress or 0.0)
        attach_summary(error, summary.updated(kind=summary.kind or kind))
        raise


def _set_up_logging(verbose: bool) -> None:
    if verbose:
        logging.basicConfig(level=logging.INFO)
        logging.getLogger("shardwright").setLevel(logging.DEBUG)
    else:
        logging.disable(logging.CRITICAL)
        warnings.simplefilter("ignore")


def _option(name: str, field: FieldInfo) -> click.Option:
    """A flag that is not given has the value None or (), so that a job file or the model's default can apply."""
    text = field.description or ""
    if field.annotation is bool:
        switch = f"{flag(name)}/{flag('no_' + name)}" if field.default else flag(name)
        return click.Option([switch, name], is_flag=True, default=None, help=text)
    if field.default not in (None, ()):
        text += f" [default: {','.join(map(str, field.default)) if type(field.default) is tuple else field.default}]"
    repeats = field.default == ()
    return click.Option([flag(name), name], multiple=repeats, metavar=_metavar(name, field), help=text)


def _metavar(name: str, field: FieldInfo) -> str:
    if isinstance(field.json_schema_extra, dict):
        return str(field.json_schema_extra["metavar"])
    types = _types_in(field.annotation)
    if choices := [member for member in types if isinstance(member, str)]:
        return "|".join(choices)
    return "N" if int in types or float in types else name.rpartition("_")[2].upper()


def _types_in(annotation: Any) -> list[Any]:
    inner = typing.get_args(annotation)
    return [member for each in inner for member in _types_in(each)] if inner else [annotation]


@contextmanager
def show_progress() -> Iterator[Callable[[Progress], None]]:
    """A bar on a terminal, and elsewhere a plain line now and then."""
    began: float | None = None
    next_line_s = _FIRST_LINE_S
    columns = (
        bars.SpinnerColumn(),
        bars.BarColumn(bar_width=24),
        bars.TextColumn("{task.description}", markup=False),
    )
    terminal = sys.stderr.isatty()
    bar = bars.Progress(*columns, console=Console(stderr=True), transient=True, refresh_per_second=4)
    task = bar.add_task("Finding the sources", total=None)

    def update(progress: Progress) -> None:
        nonlocal began, next_line_s
        began = began or time.monotonic()
        elapsed_s = time.monotonic() - began
        if terminal:
            bar.update(task, total=1.001, completed=progress.share, description=progress_line(progress, elapsed_s))
        elif elapsed_s >= next_line_s and (progress.share or elapsed_s >= _LINE_EVERY_S):
            next_line_s = int(elapsed_s) + _LINE_EVERY_S
            print(progress_line(progress, elapsed_s), file=sys.stderr, flush=True)

    with bar if terminal else nullcontext():
        yield update


def progress_line(progress: Progress, elapsed_s: float) -> str:
    parts = [f"{progress.share:4.0%}", counted(progress.records, "record")]
    if progress.rejects:
        parts.append(counted(progress.rejects, "reject"))
    if progress.share > 0.9999:
        parts.append("writing the shards")
    elif progress.share and elapsed_s:
        left = timedelta(seconds=round(elapsed_s * (1 - progress.share) / progress.share))
        parts += [f"{progress.records / elapsed_s:,.1f} records/s", f"{left} left"]
    return "  ".join(parts)


def summary_lines(summary: Summary) -> Iterator[str]:
    """Yields the summary of a build that published, is running, was only planned, or failed on its data."""
    output = _short(summary.output or ".")
    if summary.state == "published":
        yield f"Built {counted(summary.records, 'record')} ({summary.kind}, {decimal(summary.bytes)}) in {output}"
        yield from _split_lines(summary)
    elif summary.state == "planned":
        yield f"Would build {summary.kind} in {output}. Nothing was written."
        yield from _split_lines(summary)
    elif summary.state == "trial":
        made = f"{counted(summary.records, 'record')} ({summary.kind}, {decimal(summary.bytes)})"
        yield f"The trial made {made}. Nothing was published."
    elif summary.state == "running":
        job = f" as the {summary.runner} job {summary.job}" if summary.job else ""
        done = f"{summary.progress or 0:.0%} decoded, {counted(summary.records, 'record')} so far"
        yield f"Building {summary.kind} in {output}{job}: {done}"
    if summary.sources:
        classes = f", in {counted(summary.classes, 'class', 'classes')}" if summary.classes else ""
        if classes and summary.first_label is not None:
            classes += f" with labels from {summary.first_label}"
        decoded = "to decode" if summary.state in ("planned", "running") else "decoded"
        yield f"Sources: {summary.sources:,}{classes} ({summary.built:,} {decoded}, {summary.reused:,} reused)"
    if summary.changes:
        yield _changes_line(summary.changes)
    if summary.rejects:
        yield from _reject_lines(summary)
    if summary.not_read:
        yield _not_read_line(summary.not_read)
    if summary.dropped:
        steps = ", ".join(f"{count:,} by {step}" for step, count in summary.dropped_by_step.items())
        listed = f", listed in {storage.join(output, DROPPED)}" if summary.state == "published" else ""
        yield f"Dropped: {steps}{listed}"
    if summary.cache and summary.cache_bytes:
        yield f"Cache:   {decimal(summary.cache_bytes)} in {_short(summary.cache)}"
    for notice in summary.notices:
        yield f"Note:    {notice}"
    if summary.projected:
        yield from _projection_lines(summary.projected, summary.source_noun)
    if summary.report:
        yield f"Report:  {_short(summary.report)}"
    if summary.state == "published":
        yield f"Next:    shardwright check {shlex.quote(output)}"
        yield f"         shardwright view {shlex.quote(output)} --html report.html"
    elif summary.state == "running":
        yield f"Next:    shardwright status {shlex.quote(output)} --wait"
    elif summary.state == "trial":
        yield "Next:    the same command without --trial, which reuses this work"


def _changes_line(changes: Changes) -> str:
    caveat = " (too many to tell which were relabelled)" if changes.relabelled is None else ""
    return f"Changes: {changes_line(changes.model_dump())}{caveat}"


def _projection_lines(projected: Projection, noun: str) -> Iterator[str]:
    formats: dict[str, tuple[str, Callable[[Any], str]]] = {
        "records": ("records", "{:,}".format),
        "bytes": ("size", decimal),
        "peak_disk": ("peak disk", decimal),
        "seconds": ("time", lambda seconds: str(timedelta(seconds=round(seconds)))),
        "rejects": ("rejects", "{:,}".format),
    }
    yield f"Projected for all {counted(projected.sources, noun)}:"
    for name, (title, show) in formats.items():
        estimate = getattr(projected, name)
        yield f"  {title:<9}  {show(estimate.value):>11}  ({show(estimate.low)} to {show(estimate.high)})"


def _split_lines(summary: Summary) -> Iterator[str]:
    width = max(map(len, summary.splits), default=0)
    for name, split in summary.splits.items():
        if summary.state == "published":
            made = f"{counted(split.records, 'record'):>15}  {counted(split.shards, 'shard'):>10}"
            yield f"  {name:<{width}}  {made}  {decimal(split.bytes):>9}  from {counted(split.sources, 'source')}"
        else:
            yield f"  {name:<{width}}  {counted(split.sources, summary.source_noun)}"


def _reject_lines(summary: Summary) -> Iterator[str]:
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in summary.rejects_by_reason.items())
    file = summary.rejects_file if summary.state == "published" else None  # A failed build's error names it.
    yield f"Rejects: {reasons} ({summary.new_rejects:,} new)" + (f", listed in {_short(file)}" if file else "")
    for source, detail in summary.first_rejects:
        line = detail if detail.startswith(source.partition(":")[0]) else f"{source}: {detail}"
        yield "  " + textwrap.shorten(line, _REJECT_CHARACTERS, placeholder=" ...")


def _not_read_line(counts: dict[str, int]) -> str:
    shown = [f"{count:,} {extension}" for extension, count in list(counts.items())[:_EXTENSIONS_SHOWN]]
    if others := sum(list(counts.values())[_EXTENSIONS_SHOWN:]):
        shown.append(f"{others:,} more")
    return f"Not read: {counted(sum(counts.values()), 'file')} ({', '.join(shown)})"


def _short(path: str) -> str:
    if storage.is_remote(path) or (relative := os.path.relpath(path)).startswith(("..", "-", "~")):
        return path
    return relative
