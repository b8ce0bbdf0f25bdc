"""Works out what became of each source, lists the rejects, and decides whether there are few enough to publish."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, compress
from sqlite3 import Connection
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.dataset.manifest import REJECTS
from shardwright.formats import DataError, storage
from shardwright.formats.columns import Integers, Positions, with_columns
from shardwright.formats.names import as_unicode, natural_key
from shardwright.formats.scratch import scratch_database
from shardwright.formats.wording import list_first_few
from shardwright.transforms.engine.commit import current_keys, notes_table
from shardwright.transforms.engine.parts import ENTRIES, Footer, read_blocks
from shardwright.transforms.engine.spool import Note
from shardwright.transforms.engine.state import WORK_FOLDER, Run
from shardwright.transforms.engine.summary import Damaged, Summary
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import DUPLICATE, Dropped, Reject

# Public datasets always have some of these, so they count only when they are most of the sources.
_USUAL_REASONS = frozenset({"too_short"})
_SHOWN = 3
_TALLIED_NAMES = 4  # One more than a notice shows.
_NO_RECORDS = Note(None, "no_records", "it was read without a fault, and gave no record")
_AS_JSON = json.JSONEncoder(ensure_ascii=False).encode
_IN_ORDER = """
    SELECT source, reason, detail, max(is_row), iif(max(is_row) AND reason = 'invalid', sum(counts), max(counts)),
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
    """Holds the figures on a build's rejects.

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
        return summary.updated(
            rejects=self.by_reason.total(),
            new_rejects=self.new,
            rejects_by_reason=dict(sorted(self.by_reason.items())),
            first_rejects=tuple((reject.source, reject.detail) for reject in self.first),
        )


def list_rejects(
    run: Run, kind: str, unread: Iterable[Reject], others: Iterable[Rejected] = (), file: BinaryIO | None = None
) -> RejectCounts:
    """Writes the rejects to `file` as JSON Lines, in natural order and each once, and counts them.

    They pass through a scratch database, so there can be any number.
    """
    with scratch_database() as database:
        database.execute("CREATE TABLE rejects (source_order, detail_order, source, reason, detail, is_row, counts)")
        listed = (
            Rejected(as_unicode(each.source), each.reason, as_unicode(each.detail), counts=each.reason != DUPLICATE)
            for each in unread
        )
        for rejects in (listed, others):
            rows = ((natural_key(reject.source), natural_key(reject.detail), *reject) for reject in rejects)
            database.executemany("INSERT INTO rejects VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        _load_known(database, [storage.join(run.output, REJECTS), last_rejects_path(run, kind)])
        return _write_and_count(database.execute(_IN_ORDER), file)


def list_dropped(records: Iterable[Dropped], path: str) -> dict[str, int]:
    """Writes the records as JSON Lines, in natural order, unless there is none. Returns the count of each step."""
    with scratch_database() as database:
        database.execute("CREATE TABLE dropped (key_order, key, source, step)")
        rows = ((natural_key(record.key), record.key, record.source, record.step) for record in records)
        database.executemany("INSERT INTO dropped VALUES (?, ?, ?, ?)", rows)
        counts = dict(database.execute("SELECT step, count(*) FROM dropped GROUP BY step ORDER BY step"))
        if counts:
            with storage.create(path) as file:
                for _, key, source, step in database.execute("SELECT * FROM dropped ORDER BY 1, 2, 3, 4"):
                    file.write(_AS_JSON({"key": key, "source": source, "step": step}).encode() + b"\n")
    return counts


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


def _write_and_count(rows: Iterable[tuple[str, str, str, bool, int, bool]], file: BinaryIO | None) -> RejectCounts:
    """A source counts once however many rejects it has. Many rows may share a name, and each of them counts."""
    counts = RejectCounts()
    last_counted, seen = None, set[bool]()
    for source, reason, detail, is_row, times, is_known in rows:
        if times > 1:  # A PCollection can hold many records of one source with the same fault.
            detail += f" ({times:,} records)"
        if file:
            file.write(_AS_JSON({"source": source, "reason": reason, "detail": detail}).encode() + b"\n")
        counts.by_reason[reason] += 1
        counts.new += not is_known
        if len(counts.first) < _SHOWN:
            counts.first.append(Rejected(source, reason, detail, is_row))
        if not times:
            continue
        if is_row or source != last_counted:
            counts.rejected += times
            last_counted, seen = source, set()
        if (is_usual := reason in _USUAL_REASONS) not in seen:
            seen.add(is_usual)
            counts.usual += times * is_usual
            counts.unusual += times * (not is_usual)
    return counts


class Results:
    """Takes the footers of all parts that were made for some rows of a `SourceTable`.

    Attributes:
        footers: Of the parts that count. A source with one failed span loses them all.
        entries: One for each source, in their order, with its spans added up.
    """

    def __init__(self, footers: Sequence[Footer], sources: pa.Table) -> None:
        self.sources = sources
        self._positions = Positions(sources["source_id"].to_numpy())
        self.footers = [footer for footer in footers if footer.span is None]
        self.footers += _spans_that_count(footers)
        self.entries = self._add_up(pa.concat_tables([ENTRIES.empty_table(), *(f.entries for f in self.footers)]))
        self._tallies: Counter[str] = Counter()
        self._tallied: defaultdict[str, list[str]] = defaultdict(list)
        self._has_dropped = False

    def notes(self) -> Iterator[pa.Table]:
        return read_blocks(located for footer in self.footers for located in footer.locate("notes"))

    def rejects(self) -> Iterator[Rejected]:
        """Yields every reject under the name that its source has now. It also adds up the tallies."""
        is_barren = pc.equal(pc.add(self.entries["made"], self.entries["rejects"]), 0)
        barren = notes_table((id, _NO_RECORDS) for id in self.entries["source_id"].filter(is_barren).to_pylist())
        for notes in chain(self.notes(), [barren]):
            self._has_dropped |= notes["key"].null_count < len(notes)
            notes = notes.filter(notes["key"].is_null())
            owners = self._owners_of(notes)
            columns = [
                pc.coalesce(notes["source"], owners["name"]),
                notes["reason"],
                pc.binary_join_element_wise(owners["where"], notes["detail"], ": ", null_handling="skip"),
                pc.or_(owners["has_rows"].fill_null(True), owners["where"].is_valid()),
                notes["count"],
            ]
            for source, reason, detail, is_row, count in zip(*(each.to_pylist() for each in columns), strict=True):
                if reason is not None:
                    yield Rejected(source, reason, detail, is_row, bool(count))
                else:
                    self._tallies[detail] += count
                    self._tallied[detail] = sorted({*self._tallied[detail], source})[:_TALLIED_NAMES]

    def dropped(self) -> Iterator[Dropped]:
        """Yields every record that a step has dropped, once `rejects` has gone through the notes."""
        for notes in self.notes() if self._has_dropped else ():
            notes = notes.filter(notes["key"].is_valid())
            owners = self._owners_of(notes)
            columns = current_keys(notes["key"], owners["key"]), pc.coalesce(notes["source"], owners["name"])
            yield from map(Dropped, *(each.to_pylist() for each in (*columns, notes["detail"])))

    def tally_notices(self) -> list[str]:
        return [_tally_notice(what, count, self._tallied[what]) for what, count in sorted(self._tallies.items())]

    def weights(self) -> Integers:
        """Returns how many sources each one counts as, which for a file of rows is the number of those."""
        rows = self.entries["made"].to_numpy() + self.entries["rejects"].to_numpy()
        return np.where(self.sources["has_rows"].to_numpy(), np.maximum(rows, 1), 1)

    def require_few_rejects(self, counts: RejectCounts, total: int, options: WriteOptions) -> None:
        """Applies `--max-rejects`, where `total` is the number of sources or rows."""
        has_rows = self.sources["has_rows"].to_numpy()
        counted = counts.rejected if counts.usual > total / 2 else counts.unusual
        if counted > options.allowed_rejects(total):
            spared = " (too_short does not)" if counted < counts.rejected else ""
            noun = "rows" if counts.first[0].is_row else "sources"
            raise DataError(
                f"Too many rejects: {counted:,} of {total:,} {noun} count against --max-rejects {options.max_rejects}"
                f"{spared}. Fix them, or run again with --max-rejects {counted}, which reuses the finished work."
            )
        lost = np.flatnonzero(has_rows & self.entries["failed"].to_numpy())
        files = len(pc.unique(pc.coalesce(_file_of(self.sources["key"]), self.sources["name"]))) if len(lost) else 0
        if len(lost) > options.allowed_rejects(files):  # Nobody knows how many rows that is.
            name = self.sources["name"][lost[0]].as_py()
            detail = next(reject.detail for reject in self.rejects() if reject.source == name)
            raise DataError(
                f"{name} could not be read, so all its rows would be lost: {detail.rstrip('.')}. "
                "Fix it, or leave it out with --exclude."
            )

    def require_every_class(self, classes: Mapping[str, int], unread: Iterable[Reject]) -> None:
        """A class may have no source, but a model would never learn of one whose sources were all rejected."""
        labels = self.sources["labels"]
        wanted = {*pc.unique(pc.list_flatten(labels)).to_pylist(), *(id for each in unread for id in each.labels)}
        filled = pc.unique(pc.list_flatten(labels.filter(pc.greater(self.entries["made"], 0)))).to_pylist()
        lost = wanted.difference(filled)
        if names := [name for name, id in classes.items() if id in lost]:
            subject = f"class {names[0]}" if len(names) == 1 else f"{len(names):,} classes {list_first_few(names)}"
            raise DataError(
                f"Every source of the {subject} was rejected. Fix one, or leave them out with --exclude, "
                "which reuses the finished work."
            )

    def _owners_of(self, notes: pa.Table) -> pa.Table:
        numbers = self._positions.of(notes["source_id"].to_numpy())
        return self.sources.select(["name", "key", "where", "has_rows"]).take(pa.array(numbers, mask=numbers < 0))

    def _add_up(self, entries: pa.Table) -> pa.Table:
        numbers, count = self._positions.of(entries["source_id"].to_numpy()), len(self.sources)
        if missing := np.flatnonzero(np.bincount(numbers, minlength=count) == 0).tolist():
            raise Damaged(f"the finished work on {self.sources['name'][missing[0]]}")
        merged = entries.take(Positions(numbers).of(np.arange(count)))  # That is each source's first span.
        sums = {name: np.bincount(numbers, entries[name].to_numpy(), count) for name in ("records", "made", "rejects")}
        constant = {"placement": np.zeros(count), "span": np.zeros(count), "spans": np.ones(count)}
        return with_columns(merged, **sums, **constant).cast(ENTRIES)


def _file_of(row_keys: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring_regex(row_keys, ":[0-9]+$", "")


def _spans_that_count(footers: Iterable[Footer]) -> Iterator[Footer]:
    """Yields all spans of each source in order, or else its first failed one. A source that was read whole has none."""
    by_source: defaultdict[int, defaultdict[int, dict[int, Footer]]] = defaultdict(lambda: defaultdict(dict))
    whole = [np.empty(0, np.uint64)]
    for footer in footers:
        if footer.span:
            by_source[footer.entries["source_id"][0].as_py()][footer.span[1]][footer.span[0]] = footer
        else:
            whole.append(footer.entries["source_id"].to_numpy())
    is_whole = np.isin(np.array(list(by_source), np.uint64), np.concatenate(whole))
    for by_count in compress(by_source.values(), ~is_whole):
        # An earlier build may have cut the source otherwise, and left some of those spans.
        found = next((spans for count, spans in by_count.items() if len(spans) == count), {})
        spans = [found[index] for index in sorted(found)]
        yield from [span for span in spans if span.entries["failed"][0].as_py()][:1] or spans


def _tally_notice(what: str, count: int, sources: Collection[str]) -> str:
    """Words a tally. `what` is in the plural, so it cannot follow the number 1."""
    if count == 1:
        return f"{what[:1].upper()}{what[1:]} (once, in {list_first_few(sources)})."
    return f"{count:,} {what} (in {list_first_few(sources)})."
