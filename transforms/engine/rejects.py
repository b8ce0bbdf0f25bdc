"""Sorts, counts and writes a build's rejects. They pass through a scratch database, so there can be any number."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from sqlite3 import Connection
from typing import BinaryIO, NamedTuple

from shardwright.dataset.manifest import REJECTS
from shardwright.formats import storage
from shardwright.formats.names import as_unicode, natural_key
from shardwright.formats.scratch import scratch_database
from shardwright.transforms.engine.state.run import WORK_FOLDER, Run
from shardwright.transforms.engine.state.summary import Summary
from shardwright.transforms.recipe import Reject

# Public datasets always have some of these, so they count only when they are most of the sources.
_USUAL_REASONS = frozenset({"too_short", "missing"})
_SHOWN = 3
_AS_JSON = json.JSONEncoder(ensure_ascii=False).encode
_IN_ORDER = """
    SELECT source, reason, detail, max(is_row), max(counts),
        EXISTS (SELECT 1 FROM known WHERE known.source = rejects.source AND known.reason = rejects.reason)
    FROM rejects GROUP BY source_order, detail_order, reason ORDER BY source_order, detail_order, reason
"""


class Rejected(NamedTuple):
    """A reject, with whether it is of a row and whether it counts towards `--max-rejects`."""

    source: str
    reason: str
    detail: str
    is_row: bool = False
    counts: bool = True


@dataclass
class RejectCounts:
    """
    Attributes:
        new: The rejects that the previous dataset did not have.
        rejected: How many sources or rows have a reject that counts. Of these, `usual` have one that is to be
            expected, and `unusual` have another.
    """

    by_reason: Counter[str] = field(default_factory=Counter)
    first: list[Rejected] = field(default_factory=list)
    new: int = 0
    rejected: int = 0
    usual: int = 0
    unusual: int = 0

    def add_to(self, summary: Summary) -> Summary:
        figures = {
            "rejects": self.by_reason.total(),
            "new_rejects": self.new,
            "rejects_by_reason": dict(sorted(self.by_reason.items())),
            "first_rejects": tuple((reject.source, reject.detail) for reject in self.first),
        }
        return summary.model_copy(update=figures)


def list_rejects(
    run: Run, kind: str, unread: Iterable[Reject], others: Iterable[Rejected] = (), file: BinaryIO | None = None
) -> RejectCounts:
    """Writes the rejects to `file` as JSON Lines, in natural order and each once, and counts them."""
    with scratch_database() as database:
        database.execute("CREATE TABLE rejects (source_order, detail_order, source, reason, detail, is_row, counts)")
        listed = (Rejected(as_unicode(each.source), each.reason, as_unicode(each.detail)) for each in unread)
        for rejects in (listed, others):
            rows = ((natural_key(reject.source), natural_key(reject.detail), *reject) for reject in rejects)
            database.executemany("INSERT INTO rejects VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        _load_known(database, [storage.join(run.output, REJECTS), last_rejects_path(run, kind)])
        return _count(_write(database.execute(_IN_ORDER), file))


def last_rejects_path(run: Run, kind: str) -> str:
    """Returns where a named cache keeps the rejects of the last dataset that was built from it."""
    return storage.join(run.cache, WORK_FOLDER, f"{kind}-last-rejects.jsonl")


def _load_known(database: Connection, paths: Iterable[str]) -> None:
    """Reads the first of the files that is there and sound."""
    database.execute("CREATE TABLE known (source, reason)")
    for path in paths if database.execute("SELECT 1 FROM rejects").fetchone() else ():
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError), storage.open(path) as file:
            known = ((str(line["source"]), str(line["reason"])) for line in map(json.loads, file))
            database.executemany("INSERT INTO known VALUES (?, ?)", known)
            break
    database.execute("CREATE INDEX by_source ON known (source, reason)")


def _write(
    rows: Iterable[tuple[str, str, str, bool, bool, bool]], file: BinaryIO | None
) -> Iterator[tuple[Rejected, bool]]:
    for source, reason, detail, is_row, counts, is_known in rows:
        if file:
            file.write(_AS_JSON({"source": source, "reason": reason, "detail": detail}).encode() + b"\n")
        yield Rejected(source, reason, detail, is_row, counts), is_known


def _count(rejects: Iterable[tuple[Rejected, bool]]) -> RejectCounts:
    """A source counts once however many rejects it has. Many rows may share a name, and each of them counts."""
    counts = RejectCounts()
    last_counted, seen = None, set[bool]()
    for reject, is_known in rejects:
        counts.by_reason[reject.reason] += 1
        counts.new += not is_known
        if len(counts.first) < _SHOWN:
            counts.first.append(reject)
        if not reject.counts:
            continue
        if reject.is_row or reject.source != last_counted:
            counts.rejected += 1
            last_counted, seen = reject.source, set()
        if (is_usual := reject.reason in _USUAL_REASONS) not in seen:
            seen.add(is_usual)
            counts.usual += is_usual
            counts.unusual += not is_usual
    return counts
