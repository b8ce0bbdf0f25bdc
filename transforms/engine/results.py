"""Works out from the parts' footers what became of each source, and whether enough of them made it to publish."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.formats.columns import Integers, Positions, with_columns
from shardwright.formats.errors import DataError
from shardwright.transforms.engine.commit import notes_table
from shardwright.transforms.engine.parts import ENTRIES, Footer, read_blocks
from shardwright.transforms.engine.rejects import RejectCounts, Rejected
from shardwright.transforms.engine.spool import Note
from shardwright.transforms.engine.state.stored import Damaged
from shardwright.transforms.inputs.matching import list_first_few
from shardwright.transforms.options import WriteOptions

_NO_RECORDS = Note(None, "no_records", "it was read without a fault, and gave no record")
_TALLIED_NAMES = 4  # One more than a notice shows.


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

    def notes(self) -> Iterator[pa.Table]:
        return read_blocks(located for footer in self.footers for located in footer.locate("notes"))

    def rejects(self) -> Iterator[Rejected]:
        """Yields every reject under the name that its source has now. It also adds up the tallies."""
        is_barren = pc.equal(pc.add(self.entries["records"], self.entries["rejects"]), 0)
        barren = notes_table((id, _NO_RECORDS) for id in self.entries["source_id"].filter(is_barren).to_pylist())
        for notes in chain(self.notes(), [barren]):
            numbers = self._positions.of(notes["source_id"].to_numpy())
            owners = self.sources.select(["name", "where", "has_rows"]).take(pa.array(numbers, mask=numbers < 0))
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

    def tally_notices(self) -> list[str]:
        return [
            f"{count:,} {what} (in {list_first_few(self._tallied[what])})."
            for what, count in sorted(self._tallies.items())
        ]

    def weights(self) -> Integers:
        """Returns how many sources each one counts as, which for a file of rows is the number of those."""
        rows = self.entries["records"].to_numpy() + self.entries["rejects"].to_numpy()
        return np.where(self.sources["has_rows"].to_numpy(), np.maximum(rows, 1), 1)

    def require_few_rejects(self, counts: RejectCounts, total: int, options: WriteOptions) -> None:
        """Applies `--max-rejects`, where `total` is the number of sources or rows."""
        has_rows = self.sources["has_rows"].to_numpy()
        counted = counts.rejected if counts.usual > total / 2 else counts.unusual
        if counted > options.allowed_rejects(total):
            spared = " (too_short and missing do not)" if counted < counts.rejected else ""
            noun = "rows" if counts.first[0].is_row else "sources"
            raise DataError(
                f"Too many rejects: {counted:,} of {total:,} {noun} count against --max-rejects {options.max_rejects}"
                f"{spared}. Mend them, or run again with --max-rejects {counted}, which reuses the finished work."
            )
        lost = np.flatnonzero(has_rows & self.entries["failed"].to_numpy())
        files = len(pc.unique(pc.coalesce(_file_of(self.sources["key"]), self.sources["name"]))) if len(lost) else 0
        if len(lost) > options.allowed_rejects(files):  # Nobody knows how many rows that is.
            name = self.sources["name"][lost[0]].as_py()
            detail = next(reject.detail for reject in self.rejects() if reject.source == name)
            raise DataError(f"{name} could not be read, so all its rows would be lost: {detail}")

    def _add_up(self, entries: pa.Table) -> pa.Table:
        numbers, count = self._positions.of(entries["source_id"].to_numpy()), len(self.sources)
        if missing := np.flatnonzero(np.bincount(numbers, minlength=count) == 0).tolist():
            raise Damaged(f"the finished work on {self.sources['name'][missing[0]]}")
        merged = entries.take(Positions(numbers).of(np.arange(count)))  # That is each source's first span.
        sums = {name: np.bincount(numbers, entries[name].to_numpy(), count) for name in ("records", "rejects")}
        constant = {"label": np.zeros(count), "span": np.zeros(count), "spans": np.ones(count)}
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
