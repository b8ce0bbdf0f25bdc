"""Chooses which of the sources that were found a build takes."""

import dataclasses
import heapq
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import TypeVar

from shardwright.formats.errors import DataError
from shardwright.formats.names import natural_key
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Source

Spec = TypeVar("Spec")


class NoInput(DataError):
    """INPUT holds nothing that the kind reads."""


def select(found: Inventory[Spec], options: WriteOptions) -> Inventory[Spec]:
    """Applies `--include`, `--exclude` and `--limit`. The result's sources can be gone through once."""
    sources = _wanted_sources(found, options)
    rejects = [reject for reject in found.rejects if is_wanted(reject.source, options)]
    if options.limit is None:
        return dataclasses.replace(found, sources=sources, rejects=rejects)
    first = heapq.nsmallest(options.limit + 1, sources, key=natural_order)
    is_cut = len(first) > options.limit
    return dataclasses.replace(found, sources=first[: options.limit], rejects=[] if is_cut else rejects)


def natural_order(source: Source[Spec]) -> bytes:
    return natural_key(source.row.key if source.row else source.name)


def _wanted_sources(found: Inventory[Spec], options: WriteOptions) -> Iterator[Source[Spec]]:
    seen, taken, example = 0, 0, ""
    for source in found.sources:
        seen, example = seen + 1, example or source.name
        if source.row or is_wanted(source.name, options):  # A row was chosen with its file.
            taken += 1
            yield source
    if not seen:
        if not found.rejects:
            raise NoInput(" ".join([f"No input found. Looked for {found.sought}.", *found.notices]))
        first = found.rejects[0]
        message = f"Every input was rejected ({len(found.rejects):,}). The first, {first.source}: {first.detail}"
        raise DataError(" ".join([message, *found.notices]))
    if not taken:
        raise DataError(
            f"--include and --exclude leave none of the {seen:,} sources. "
            f"They are matched against paths relative to INPUT, such as {example}."
        )


def is_wanted(name: str, options: WriteOptions) -> bool:
    if options.exclude and _matches(name, options.exclude):
        return False
    return not options.include or _matches(name, options.include)


def _matches(name: str, globs: Sequence[str]) -> bool:
    steps = name.split("/")
    candidates = {*steps, *accumulate(steps, "{}/{}".format)}
    globs = [glob.removeprefix("./").rstrip("/") for glob in globs]
    # Equality comes first so that a name with brackets in it can be given as it is.
    return any(glob == candidate or fnmatchcase(candidate, glob) for glob in globs for candidate in candidates)
