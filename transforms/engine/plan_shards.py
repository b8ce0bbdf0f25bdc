"""The third stage: decides whether the dataset stands, and cuts each split's order into shards."""

import math
import os
import tempfile
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count, pairwise
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from shardwright.dataset.index import index_path
from shardwright.formats import DataError, UsageError, storage
from shardwright.formats.columns import Integers, starts_of, with_columns
from shardwright.formats.threads import map_requests
from shardwright.transforms.engine.balancing import classes_that_train_lacks
from shardwright.transforms.engine.commit import commit_part
from shardwright.transforms.engine.duplicates import Duplicates
from shardwright.transforms.engine.identity import input_changed
from shardwright.transforms.engine.parts import Footer, Part, require_footer
from shardwright.transforms.engine.plan import Plan
from shardwright.transforms.engine.results import RejectCounts, Results, list_dropped, list_rejects
from shardwright.transforms.engine.source_table import NO_SOURCES
from shardwright.transforms.engine.state import cache_size, published
from shardwright.transforms.engine.state.stored import Stored, ValueFile
from shardwright.transforms.engine.summary import BuildFailed, Damaged, Summary
from shardwright.transforms.hashing import digest
from shardwright.transforms.inputs.splits import in_usual_order, require_filled
from shardwright.transforms.options import DEFAULT_SHARD_BYTES, WriteOptions, name_shards

_ENVELOPE_BYTES = 20  # GZIP's header and trailer, the larger of the two
_PLACE = np.dtype([("place", "<u8"), ("length", "<i8")])


class Border(NamedTuple):
    """Points at the record that a shard starts with.

    Attributes:
        skip: How many records with the same place come before it, as equal records have.
        records: How many of the split come before it, and `bytes` their stored size.
    """

    place: int
    skip: int
    records: int
    bytes: int


class PlaceLists:
    """Fetches a part's list of places when it is first needed, and keeps it in a scratch file."""

    def __init__(self, footers: Sequence[Footer], scratch: IO[bytes]) -> None:
        self._footers = footers
        self._scratch = scratch
        self._offsets: dict[int, int] = {}

    def of(self, blocks: pa.Table) -> np.ndarray[tuple[int], np.dtype[np.void]]:
        """Returns the place and length of each record of some blocks, in the order of the shards."""
        part, start, rows, first, size = (
            blocks[name].to_numpy() for name in ("part", "start", "rows", "first", "bytes")
        )
        is_single = rows == 1
        self._fetch(sorted(set(part[~is_single].tolist()) - self._offsets.keys()))
        listed = b"".join(
            os.pread(self._scratch.fileno(), own_rows * _PLACE.itemsize, self._offsets[own] + at * _PLACE.itemsize)
            for own, at, own_rows in zip(part[~is_single], start[~is_single], rows[~is_single], strict=True)
        )
        singles = np.rec.fromarrays([first[is_single], size[is_single]], _PLACE)
        records = np.concatenate([np.frombuffer(listed, _PLACE), singles])
        return records[np.lexsort([records["length"], records["place"]])]

    def _fetch(self, parts: Sequence[int]) -> None:
        lists = map_requests(lambda part: next(self._footers[part].read("places")), parts, self._footers[0].path)
        for part, places in zip(parts, lists, strict=True):
            self._offsets[part] = self._scratch.tell()
            self._scratch.write(np.rec.fromarrays([column.to_numpy() for column in places.columns], _PLACE).tobytes())
        self._scratch.flush()


class SplitOrder:
    """Knows the order of a split's records by its blocks, and finds where one shard ends and the next begins.

    The footers give each block's range of places with its counts, which is enough to narrow a border down to the few
    blocks that straddle it. Only for those are the places of single records looked at.

    Args:
        blocks: With the number of their `part`, and the number that their first record has in it as `start`.
    """

    def __init__(self, blocks: pa.Table, places: PlaceLists) -> None:
        self._blocks = blocks.sort_by([("first", "ascending"), ("checksum", "ascending")]).combine_chunks()
        self._places = places
        self._first, self._last = self._blocks["first"].to_numpy(), self._blocks["last"].to_numpy()
        self._reach = np.maximum.accumulate(self._last)
        by_last = np.argsort(self._last)
        self._sorted_last = self._last[by_last]
        weights = {name: self._blocks[name].to_numpy() for name in ("rows", "bytes")}
        # At any place, the blocks that have begun hold at least as much as precedes it, and those that have ended less.
        self._begun = {name: starts_of(weight) for name, weight in weights.items()}
        self._ended = {name: starts_of(weight[by_last]) for name, weight in weights.items()}
        self.end = Border(2**64 - 1, 1, int(self._begun["rows"][-1]), int(self._begun["bytes"][-1]))

    def borders(self, options: WriteOptions) -> Iterator[Border]:
        """Yields the start of each shard, and then the end of the last. No shard is empty."""
        border, most_bytes = Border(0, 0, 0, 0), self._most_bytes(options)
        for shard in count():
            yield border
            if border.records == self.end.records:
                return
            if options.shard_records:
                border = self._after("rows", border.records + options.shard_records)
            elif options.shards:
                each, extra = divmod(self.end.records, min(options.shards, self.end.records))
                border = self._after("rows", border.records + each + (shard < extra))
            elif (full := self._after("bytes", border.bytes + most_bytes)).records > border.records:
                border = full
            else:  # A record above the size gets a shard to itself.
                border = self._after("rows", border.records + 1)

    def blocks_between(self, start: Border, stop: Border) -> pa.Table:
        """Returns the blocks that hold a shard's records, in the order of their first places."""
        return self._blocks.take(self._overlapping(start.place, stop.place if stop.skip else stop.place - 1))

    def _most_bytes(self, options: WriteOptions) -> int:
        envelope = 0 if options.compression == "none" else _ENVELOPE_BYTES
        most = max(1, (options.shard_size or DEFAULT_SHARD_BYTES) - envelope)
        # 300 MB becomes two shards of 150, and not one of 256 and one of 44.
        even = self.end.bytes // math.ceil(self.end.bytes / most)
        return min(most, even + int(self._blocks["largest"].to_numpy().max()))

    def _after(self, unit: str, amount: int) -> Border:
        """Returns the first record that does not fit into the split's first so many rows or bytes."""
        if amount >= self._begun[unit][-1]:
            return self.end
        low = self._first[self._begun[unit].searchsorted(amount, "right") - 1]
        high = self._sorted_last[self._ended[unit].searchsorted(amount, "right") - 1]
        near = self._places.of(self._blocks.take(self._overlapping(low, high)))
        ended = self._sorted_last.searchsorted(low)
        before = {
            "rows": self._ended["rows"][ended] + np.arange(len(near) + 1),
            "bytes": self._ended["bytes"][ended] + starts_of(near["length"]),
        }
        at = int(before[unit].searchsorted(amount, "right")) - 1
        place = near["place"][at]
        skip = at - near["place"].searchsorted(place)
        return Border(int(place), int(skip), int(before["rows"][at]), int(before["bytes"][at]))

    def _overlapping(self, low: int, high: int) -> Integers:
        start, stop = self._reach.searchsorted(np.uint64(low)), self._first.searchsorted(np.uint64(high), "right")
        return start + np.flatnonzero(self._last[start:stop] >= np.uint64(low))


@dataclass(frozen=True)
class Draft:
    """Holds what publishing needs beside the shards.

    Attributes:
        rejects: The path of the new `rejects.jsonl`, and `dropped` that of `dropped.jsonl` if there is one.
        results: The path of a part with the entries and notes of all sources.
        left_out: The parts with records that are duplicates.
    """

    summary: Summary
    rejects: str
    dropped: str
    results: str
    left_out: Sequence[Footer]


@dataclass(frozen=True)
class ShardPlan:
    """The element that stands for a shard yet to be written: a range of its split's order.

    Attributes:
        name: Its path in the dataset, and `number` its place in the split.
        blocks: Those that hold its records, each with the `path` of its part.
        fingerprint: Two plans that have the same one give the same file.
    """

    name: str
    split: str
    number: int
    start: Border
    records: int
    blocks: Stored[pa.Table]
    fingerprint: str
    draft: Stored[Draft]


def plan_shards(plan: Plan, parts: Iterable[Part]) -> list[ShardPlan]:
    """Checks the parts' results and returns a plan for each shard. Raises `BuildFailed` if they make no dataset."""
    run, work, paths = plan.run, plan.work, {part.path for part in parts}
    if None in paths:
        raise Damaged("a part or a shard did not match its checksum")
    if work and not (storage.is_folder(work.input) or storage.stat(work.input)):
        raise input_changed(work.input)
    footers = list(map_requests(require_footer, sorted(filter(None, paths)), run.cache))
    results = Results(footers, work.sources.load() if work else NO_SOURCES)
    blocks = record_blocks(results.footers)

    attempt = run.scratch(uuid.uuid4().hex)  # A runner may run this stage twice at once.
    duplicates = Duplicates(results.footers, blocks if plan.drops_duplicates else blocks[:0], attempt)
    footers = [*results.footers, *duplicates.remainders]
    if duplicates.replaced:
        blocks = record_blocks(footers)
        blocks = blocks.take(np.delete(np.arange(len(blocks)), duplicates.replaced))
    unread = work.rejects.load() if work else ()
    with storage.create(f"{attempt}.rejects") as file:
        counts = list_rejects(run, plan.manifest.kind, unread, chain(results.rejects(), duplicates.rejects()), file)
    summary = _summarise(plan, results, counts, pc.sum(blocks["rows"]).as_py() or 0)
    dropped = list_dropped(results.dropped(), f"{attempt}.dropped")
    summary = summary.updated(dropped=sum(dropped.values()), dropped_by_step=dropped)
    try:
        if not blocks:
            raise _no_records(counts, dropped)
        results.require_few_rejects(counts, summary.sources, run.options)
        results.require_every_class(plan.manifest.classes, unread)
        filled = pc.unique(blocks["split"]).to_pylist()
        require_filled(plan.required_splits, filled, "nothing falls into it, or all that does was rejected")
        commit_part(f"{attempt}.results", None, -1, results.notes() if work else (), results.entries)
        with storage.create(f"{attempt}.plans") as file:
            values = ValueFile(f"{attempt}.plans", file)
            lists = f"{attempt}.rejects", f"{attempt}.dropped", f"{attempt}.results"
            draft = values.add(Draft(summary, *lists, duplicates.left_out))
            return list(_cut(plan, footers, blocks, values, draft))
    except (DataError, UsageError) as error:
        raise failure(plan, summary, f"{attempt}.rejects", error) from None


def failure(plan: Plan, summary: Summary, rejects: str, error: DataError | UsageError) -> BuildFailed:
    """Keeps the list of rejects for the user to look at, and returns the error that says where."""
    listed = plan.run.folder.path(published.UNPUBLISHED_REJECTS)
    storage.copy(rejects, listed)
    message = f"{error}\nNothing was published"
    message += ", and the earlier dataset is as it was." if published.manifest(plan.run.folder) else "."
    if summary.rejects:
        message += f" The rejects are listed in {listed}"
    failed = summary.updated(state="failed", exit_status=error.exit_status, error=message)
    return BuildFailed(failed.updated(rejects_file=listed, cache_bytes=cache_size(plan.run.cache)))


def _no_records(counts: RejectCounts, dropped: Mapping[str, int]) -> DataError:
    if dropped:
        steps = " and ".join(f"{step} dropped {count:,}" for step, count in dropped.items())
        return DataError(f"No record is left, as {steps}. A step drops a record whenever it does not return it.")
    if not counts.first:
        return DataError("There were no records to write.")
    first = counts.first[0]
    return DataError(f"No record was made, as every source was rejected. The first, {first.source}: {first.detail}")


def _summarise(plan: Plan, results: Results, counts: RejectCounts, records: int) -> Summary:
    if plan.work:
        weights = results.weights()
        reused = int(weights[results.sources["is_reused"].to_numpy()].sum())
        read, unread = int(weights.sum()), plan.forecast.sources - len(weights)
    else:  # The records of a PCollection count as rows do.
        read, reused, unread = records + counts.rejected, 0, 0
    fruitful = results.sources.select(["labels", "split"]).filter(pc.greater(results.entries["records"], 0))
    lacking = classes_that_train_lacks(fruitful, plan.manifest.classes, "stratify" in plan.manifest.options)
    notices = (*plan.forecast.notices, *results.tally_notices(), *lacking)
    summary = counts.add_to(plan.forecast)
    return summary.updated(sources=read + unread, built=read - reused, reused=reused, notices=notices)


def record_blocks(footers: Sequence[Footer]) -> pa.Table:
    """Returns the blocks of all parts, as `SplitOrder` takes them."""
    tables = []
    for number, footer in enumerate(footers):
        blocks = footer.blocks_of("records")
        starts = starts_of(blocks["rows"].to_numpy())[:-1]
        tables.append(with_columns(blocks, part=np.full(len(blocks), number, np.int32), start=starts))
    return pa.concat_tables(tables).combine_chunks() if tables else pa.table({"rows": pa.array([], pa.int64())})


def _cut(
    plan: Plan, footers: Sequence[Footer], blocks: pa.Table, values: ValueFile, draft: Stored[Draft]
) -> Iterator[ShardPlan]:
    run, paths = plan.run, pa.array([os.fsencode(footer.path) for footer in footers])  # They need not be UTF-8.
    with tempfile.TemporaryFile() as scratch:
        places = PlaceLists(footers, scratch)
        splits = in_usual_order(pc.unique(blocks["split"]).to_pylist())
        orders = {split: SplitOrder(blocks.filter(pc.equal(blocks["split"], split)), places) for split in splits}
        borders = {split: list(order.borders(run.options)) for split, order in orders.items()}
    names = name_shards(run.options.shard_name, {split: len(borders[split]) - 1 for split in splits})
    published.require_replaceable(run.folder, [path for split in splits for path in (*names[split], index_path(split))])
    for split in splits:
        for number, (start, stop) in enumerate(pairwise(borders[split])):
            own, records = orders[split].blocks_between(start, stop), stop.records - start.records
            contents = xxhash.xxh3_128_hexdigest(own["checksum"].to_numpy())
            compression = run.options.compression, run.options.compression_level
            fingerprint = digest(run.versions, compression, contents, start[:2], records)
            stored = values.add(with_columns(own, path=paths.take(own["part"]).dictionary_encode()))
            yield ShardPlan(names[split][number], split, number, start, records, stored, fingerprint, draft)
