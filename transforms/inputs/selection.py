"""Which of the sources that were found a build takes."""

import dataclasses
from collections.abc import Sequence
from fnmatch import fnmatchcase
from itertools import accumulate
from typing import Any

from shardwright.formats.errors import DataError
from shardwright.formats.names import natural_key
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory


def select(found: Inventory[Any], options: WriteOptions) -> Inventory[Any]:
    """Applies `--include`, `--exclude` and `--limit`, and puts the sources in natural order."""

    def wanted(name: str) -> bool:
        return (not options.include or _matches(name, options.include)) and not _matches(name, options.exclude)

    if not found.sources:
        message = ["No input found.", f"Looked for {found.sought}."]
        if found.rejects:
            first = found.rejects[0]
            message = [f"Every input was rejected ({len(found.rejects):,}). The first, {first.source}: {first.detail}"]
        raise DataError(" ".join([*message, *found.notices]))
    sources = sorted((s for s in found.sources if wanted(s.name)), key=lambda source: natural_key(source.name))
    if not sources:
        raise DataError(
            f"--include and --exclude leave none of the {len(found.sources):,} sources. "
            f"They are matched against paths relative to INPUT, such as {found.sources[0].name}."
        )
    rejects = [reject for reject in found.rejects if wanted(reject.source)]
    if options.limit is not None and options.limit < len(sources):
        sources, rejects = sources[: options.limit], []
    return dataclasses.replace(found, sources=sources, rejects=rejects)


def _matches(name: str, globs: Sequence[str]) -> bool:
    if not globs:
        return False
    steps = name.split("/")
    candidates = {*steps, *accumulate(steps, "{}/{}".format)}
    globs = [glob.removeprefix("./").rstrip("/") for glob in globs]
    # Equality comes first so that a name with brackets in it can be given as it is.
    return any(glob == candidate or fnmatchcase(candidate, glob) for glob in globs for candidate in candidates)
