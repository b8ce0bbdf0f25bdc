"""The cache of finished work. Retries, resuming and adding data all come down to asking what it holds."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from shardwright.formats import storage
from shardwright.formats.threads import map_requests
from shardwright.transforms.engine import parts
from shardwright.transforms.engine.parts import Entry, TableRange
from shardwright.transforms.engine.run import WORK_FOLDER, Run


@dataclass(frozen=True, slots=True)
class Finished:
    """A piece in the cache: entry `number` of a part's footer."""

    part: str
    table: TableRange
    number: int
    entry: Entry


Spans = Mapping[tuple[int, int], Finished]
"""The finished pieces of one source, by their (index, count)."""


def survey(run: Run, identities: Collection[str], *, settled_only: bool) -> dict[str, Spans]:
    """Finds the finished pieces of some sources.

    Args:
        settled_only: Leave out the rejects that deserve another try: those that could not be reached, and those that
            stalled under a shorter limit than this run has.
    """

    def is_settled(entry: Entry) -> bool:
        return not entry.unreached and (entry.stalled_s is None or entry.stalled_s >= run.options.stall_timeout)

    def merit(entry: Entry) -> tuple[bool, bool]:
        return is_settled(entry), not entry.failed

    names = sorted(file.name for file in storage.files(run.shelf) if file.name.endswith(parts.SUFFIX))
    footers = map_requests(parts.read_footer, (storage.join(run.shelf, name) for name in names), run.shelf)
    found: defaultdict[str, dict[tuple[int, int], Finished]] = defaultdict(dict)
    for name, footer in zip(names, footers, strict=True):
        if footer is None:
            continue
        for number, entry in enumerate(footer.entries):
            if entry.identity in identities and (is_settled(entry) or not settled_only):
                spans = found[entry.identity]
                other = spans.get((entry.index, entry.count))
                if other is None or merit(entry) > merit(other.entry):
                    spans[entry.index, entry.count] = Finished(name, footer.table, number, entry)
    return dict(found)


def whole(spans: Spans) -> Sequence[Finished] | None:
    """A source's pieces in order of time, or None while one is missing."""
    for count in sorted({count for _, count in spans}, reverse=True):
        if all((index, count) in spans for index in range(count)):
            return [spans[index, count] for index in range(count)]
    return None


def prune(run: Run, used: Collection[str]) -> None:
    """Removes all but the `used` parts, unless the cache was named and so may serve other builds."""
    if run.options.cache:
        return
    top = storage.join(run.cache, WORK_FOLDER)
    for folder in list(storage.walk(top)):
        path = storage.join(top, folder.name)
        unused = [storage.join(path, file.name) for file in folder.files if path != run.shelf or file.name not in used]
        list(map_requests(storage.delete, unused, top))
        _remove_if_empty(path)


def size(cache: str) -> int:
    return sum(file.size for folder in storage.walk(storage.join(cache, WORK_FOLDER)) for file in folder.files)


def clear(cache: str) -> None:
    storage.delete_tree(storage.join(cache, WORK_FOLDER))
    _remove_if_empty(cache)


def _remove_if_empty(folder: str) -> None:
    if not storage.is_remote(folder):
        with suppress(OSError):
            os.rmdir(folder)
