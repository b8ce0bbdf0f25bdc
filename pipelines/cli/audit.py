"""`shardwright audit`: its flags, and its findings as lines of text."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import click

from shardwright.formats.tuning import importing
from shardwright.formats.wording import counted
from shardwright.pipelines.cli.runner_flags import runner_flags, showing_job

if TYPE_CHECKING:
    from shardwright.dataset.audit.report import ClassGap, DeadSource, Pair, Report

Finding = TypeVar("Finding")

_LISTED = 20
_VERBS = {"equal": "equals", "near": "nearly equals", "overlap": "overlaps"}


@click.command()
@click.argument("dataset")
@click.option("--html", metavar="FILE", help="Write a page that shows each pair side by side.")
@click.option("--exclude-to", metavar="FILE", help="Add the sources to leave out to a list for build --exclude-from.")
@click.option("--pictures", multiple=True, metavar="NAME", help="A field to compare. [default: all but masks, depths]")
@click.option("--label", metavar="NAME", help="The field of the classes. [default: *label, *labels, *class, *target]")
@click.option("--json", "as_json", is_flag=True, help="Print only a JSON object, which lists every finding.")
@runner_flags
@click.option("--scratch", metavar="DIR", help="For thumbnails. [default: TMPDIR; on a cluster DATASET/.shardwright]")
def audit(dataset: str, as_json: bool, verbose: bool, **options: Any) -> None:
    """Find leaks between splits, conflicts of labels, missing classes, and blank or frozen records.

    The exit status is 1 if there is a leak or a conflict.
    """
    from shardwright.pipelines.cli import say

    with importing():
        from shardwright.pipelines.audit import audit

    beam_args = click.get_current_context().obj or ()
    with showing_job("Auditing", verbose=verbose) as on_progress:
        report = audit(dataset, beam_args=beam_args, on_progress=on_progress, **options)
    say(to_json(report, ok=report.ok) if as_json else "\n".join(_lines(report, options["html"], options["exclude_to"])))
    if not report.ok:
        raise click.exceptions.Exit(1)


def to_json(report: "Report", **more: object) -> str:
    """Gives one line of ASCII. Each finding becomes a dict only while it is written, as there may be a million."""
    import json

    return json.dumps(more | vars(report), default=lambda each: {name: getattr(each, name) for name in each.__slots__})


def _lines(report: "Report", page: str | None, exclude_to: str | None) -> Iterator[str]:
    yield from _section("The same in two splits", report.leaks, _leak)
    yield from _section("The same under two labels", report.conflicts, _conflict)
    yield from _section("Missing classes", report.missing_classes, lambda gap: f"{gap.split} has no {gap.name}")
    yield from _section("Scarce classes", report.scarce_classes, _scarce)
    yield from _section("Blank", report.blank, _dead)
    yield from _section("Frozen", report.frozen, _dead)
    yield from (f"Note: {note}" for note in report.notes)
    if page:
        yield f"Wrote {page}."
    sources = counted(len(report.exclude), "source")
    if exclude_to and report.exclude:
        yield f"{exclude_to} lists the {sources} to leave out. Rebuild with --exclude-from {exclude_to}."
    elif report.exclude:
        yield f"--exclude-to FILE lists the {sources} to leave out."
    read = counted(report.records, "record")
    if report.pictures:
        read += f", with {counted(report.pictures, 'picture')} in {', '.join(report.picture_fields)}"
    leaks, conflicts = counted(len(report.leaks), "leak"), counted(len(report.conflicts), "conflict")
    yield f"OK: no leak and no conflict in {read}." if report.ok else f"FAILED: {leaks} and {conflicts} in {read}."


def _section(title: str, findings: Sequence[Finding], describe: Callable[[Finding], str]) -> Iterator[str]:
    if findings:
        yield f"{title}:"
        yield from (f"  {describe(finding)}" for finding in findings[:_LISTED])
    if len(findings) > _LISTED:
        yield f"  ... and {len(findings) - _LISTED:,} more, which --json lists."


def _leak(pair: "Pair") -> str:
    return f"{pair.first.source} ({pair.first.split}) {_VERBS[pair.match]} {pair.second.source} ({pair.second.split})"


def _conflict(pair: "Pair") -> str:
    first, second = (f"{place.source} ({', '.join(place.labels)})" for place in (pair.first, pair.second))
    return f"{first} {_VERBS[pair.match]} {second}"


def _scarce(gap: "ClassGap") -> str:
    return f"{gap.split} has {gap.records:,} of {gap.name}, where about {gap.expected:,} would be usual"


def _dead(dead: "DeadSource") -> str:
    share = f" in {dead.records:,} of {dead.of_records:,} records" if dead.of_records > 1 else ""
    return f"{dead.first.source} ({dead.first.split}): {dead.first.field}{share}"
