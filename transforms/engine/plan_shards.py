"""The third stage: decides whether the dataset stands, and cuts each split's order into shards."""

import tempfile
import uuid
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from shardwright.dataset.index import index_path
from shardwright.formats import storage
from shardwright.formats.columns import starts_of, with_columns
from shardwright.formats.errors import DataError, UsageError
from shardwright.formats.threads import map_requests
from shardwright.transforms.engine.borders import Border, PlaceLists, SplitOrder, name_shards
from shardwright.transforms.engine.commit import commit_part
from shardwright.transforms.engine.identity import input_changed
from shardwright.transforms.engine.parts import Footer, Part, require_footer
from shardwright.transforms.engine.plan import Plan
from shardwright.transforms.engine.rejects import RejectCounts, list_rejects
from shardwright.transforms.engine.results import Results
from shardwright.transforms.engine.sources import NO_SOURCES
from shardwright.transforms.engine.state import published
from shardwright.transforms.engine.state.run import cache_size
from shardwright.transforms.engine.state.stored import Damaged, Stored, ValueFile
from shardwright.transforms.engine.state.summary import BuildFailed, Summary, stopped_by
from shardwright.transforms.hashing import digest
from shardwright.transforms.inputs.splits import in_usual_order, require_filled


@dataclass(frozen=True)
class Draft:
    """Holds what publishing needs beside the shards.

    Attributes:
        rejects: The path of the new `rejects.jsonl`.
        results: The path of a part with the entries and notes of all sources.
    """

    summary: Summary
    rejects: str
    results: str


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
    """Raises `BuildFailed`, with the figures so far, where the data does not make a dataset."""
    run, work, paths = plan.run, plan.work, {part.path for part in parts}
    if None in paths:
        raise Damaged("a part or a shard did not match its checksum")
    if work and not (storage.is_folder(work.input) or storage.stat(work.input)):
        raise input_changed(work.input)
    footers = list(map_requests(require_footer, sorted(filter(None, paths)), run.cache))
    results = Results(footers, work.sources.load() if work else NO_SOURCES)
    blocks = record_blocks(results.footers)

    attempt = run.scratch(uuid.uuid4().hex)  # An engine may run this stage twice at once.
    with storage.create(f"{attempt}.rejects") as file:
        counts = list_rejects(run, plan.manifest.kind, work.rejects.load() if work else (), results.rejects(), file)
    summary = _summarise(plan, results, counts, pc.sum(blocks["rows"]).as_py() or 0)
    try:
        if not blocks:
            raise _no_records(counts)
        results.require_few_rejects(counts, summary.sources, run.options)
        require_filled(
            plan.required_splits,
            pc.unique(blocks["split"]).to_pylist(),
            "nothing falls into it, or all that does was rejected",
        )
        commit_part(f"{attempt}.results", None, -1, results.notes() if work else (), results.entries)
        with storage.create(f"{attempt}.plans") as file:
            values = ValueFile(f"{attempt}.plans", file)
            draft = values.add(Draft(summary, f"{attempt}.rejects", f"{attempt}.results"))
            return list(_cut(plan, results.footers, blocks, values, draft))
    except (DataError, UsageError) as error:
        raise failure(plan, summary, f"{attempt}.rejects", error) from None


def failure(plan: Plan, summary: Summary, rejects: str, error: DataError | UsageError) -> BuildFailed:
    """Keeps the list of rejects for the user to look at, and returns the error that says where."""
    listed = plan.run.folder.path(published.UNPUBLISHED_REJECTS)
    storage.copy(rejects, listed)
    ended = stopped_by(error, plan.run.output)
    message = f"{ended.error}\nNothing was published"
    message += ", and the earlier dataset is as it was." if published.manifest(plan.run.folder) else "."
    if summary.rejects:
        message += f" The rejects are listed in {listed}"
    figures = {"state": "failed", "exit_status": ended.exit_status, "error": message, "rejects_file": listed}
    return BuildFailed(summary.model_copy(update=figures | {"cache_bytes": cache_size(plan.run.cache)}))


def _no_records(counts: RejectCounts) -> DataError:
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
    notices = (*plan.forecast.notices, *results.tally_notices())
    figures = {"sources": read + unread, "built": read - reused, "reused": reused, "notices": notices}
    return counts.add_to(plan.forecast).model_copy(update=figures)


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
    run, paths = plan.run, pa.array([footer.path for footer in footers])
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
