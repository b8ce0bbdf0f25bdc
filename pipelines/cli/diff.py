"""`shardwright diff A B`: what differs between two datasets, as lines or as JSON."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from shardwright.dataset.diff import Comparison, SourceChange


@click.command()
@click.argument("old", metavar="A")
@click.argument("new", metavar="B")
@click.option("--json", "as_json", is_flag=True, help="Print only a JSON object.")
def diff(old: str, new: str, as_json: bool) -> None:
    """List what differs from dataset A to dataset B.

    That is their options, schemas and classes, and the sources that were added, removed, changed, relabelled or moved
    to another split. The exit status is 0 if they are equal, and otherwise 1.
    """
    from shardwright.dataset.diff import compare
    from shardwright.dataset.manifest import read_manifest
    from shardwright.pipelines.cli import say

    with compare(old, read_manifest(old), new, read_manifest(new)) as comparison:
        for line in _json_lines(comparison) if as_json else _lines(comparison):
            say(line)
    if not comparison.is_equal:
        raise click.exceptions.Exit(1)


def changes_line(counts: Mapping[str, int | None]) -> str:
    """Takes `Comparison.counts`, and leaves out those that are 0."""
    parts = [f"{count:,} {change}" for change, count in counts.items() if count and change != "left_train"]
    if counts["moved"]:
        parts[-1] += f" to another split ({counts['left_train']:,} left train)"
    return ", ".join(parts) or "none"


def _lines(comparison: "Comparison") -> Iterator[str]:
    from shardwright.dataset.diff import CHANGES

    if comparison.is_equal:
        yield "The datasets are equal."
        return
    for part, differences in comparison.settings.items():
        for name, (old, new) in differences.items():
            yield f"{part:<10}  {name}: {_shown(old)} -> {_shown(new)}"
    for change in CHANGES:
        yield from (f"{change:<10}  {_source_line(change, each)}" for each in comparison.sources(change))
    yield f"Changes to sources: {changes_line(comparison.counts)}"


def _source_line(change: str, each: "SourceChange") -> str:
    name = f"{each.source} (was {each.former_source})" if each.former_source else each.source
    if change == "moved":
        return f"{name}: {each.old_split} -> {each.new_split}"
    if change == "relabelled":
        old, new = (", ".join(map(str, labels or ["none"])) for labels in (each.old_labels, each.new_labels))
        return f"{name}: {old} -> {new}" if old != new else f"{name}: {new}, with other ids or in another order"
    return f"{name} in {each.new_split or each.old_split}"


def _shown(value: Any) -> str:
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _json_lines(comparison: "Comparison") -> Iterator[str]:
    """Yields one object with a line for each source, so that no list of them is held."""
    from shardwright.dataset.diff import CHANGES

    head: dict[str, Any] = {"equal": comparison.is_equal, "counts": comparison.counts}
    for part, differences in comparison.settings.items():
        head[part] = {name: {"old": old, "new": new} for name, (old, new) in differences.items()}
    yield json.dumps(head).removesuffix("}")
    for change in CHANGES:
        yield f', "{change}": ['
        for number, each in enumerate(comparison.sources(change)):
            stated = {name: value for name, value in asdict(each).items() if value is not None}
            yield ("," if number else " ") + json.dumps(stated)
        yield "]"
    yield "}"
