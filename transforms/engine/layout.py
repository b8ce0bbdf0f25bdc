"""Lay out: decide whether the dataset stands, order its records, and write a plan for each shard."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import BinaryIO

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from shardwright.dataset.index import index_path
from shardwright.dataset.manifest import FORMAT_VERSION, MANIFEST
from shardwright.formats import storage
from shardwright.formats.errors import DataError, UsageError
from shardwright.transforms.engine import cache, published, status
from shardwright.transforms.engine.cutting import cut, name_shards
from shardwright.transforms.engine.folder import load, save
from shardwright.transforms.engine.ordering import Ordering
from shardwright.transforms.engine.parts import DamagedPart
from shardwright.transforms.engine.plan import Plan, load_plan
from shardwright.transforms.engine.run import Run
from shardwright.transforms.engine.shard_plan import PLAN_ROWS, SHARD_PLAN, ShardPlan, plans_path
from shardwright.transforms.engine.summary import Summary
from shardwright.transforms.engine.verdict import Verdict, as_json_lines, judge, require_publishable
from shardwright.transforms.hashing import digest
from shardwright.transforms.inputs.matching import some
from shardwright.transforms.inputs.splits import empty_split


class SplitLayout(BaseModel, frozen=True):
    """
    Attributes:
        shards: By file name.
        unchanged: Whether the output holds this very split already.
    """

    sources: int
    shards: dict[str, ShardPlan]
    fingerprint: str
    unchanged: bool


class Layout(BaseModel, frozen=True):
    """All that Publish needs, with the summary as far as it is known."""

    splits: dict[str, SplitLayout]
    classes: dict[str, int]
    parts: frozenset[str]
    summary: Summary


def lay_out(run: Run) -> list[ShardPlan]:
    """Gives the shards to assemble. Where the data fails it ends the run, as raising would only bring retries."""
    if status.is_over(run):
        return []
    layout = load_layout(run) or _decide(run)
    splits = layout.splits.values() if layout else ()
    return [shard for split in splits if not split.unchanged for shard in split.shards.values()]


def load_layout(run: Run) -> Layout | None:
    return load(run.scratch("layout.json"), Layout)


def end_as_damaged(run: Run, what: object) -> None:
    if status.is_over(run):  # A second execution of the same step finished first, and tidied up.
        return
    error = f"Cached work was damaged or removed during the build ({what}). Run it again to redo that work."
    status.note_ended(run.folder, run.id, Summary(state="damaged", exit_status=1, error=error, output=run.output))


def _decide(run: Run) -> Layout | None:
    plan = load_plan(run)
    try:
        verdict = judge(run, plan)
        summary = _summarise(run, plan, verdict)
        try:
            require_publishable(run, plan, verdict)
            splits = _lay_out_splits(run, plan, verdict)
        except (DataError, UsageError) as error:
            _end_as_failed(run, summary, verdict, error)
            return None
    except DamagedPart as error:
        end_as_damaged(run, error)
        return None
    storage.write(run.scratch("rejects"), as_json_lines(verdict.rejects))
    layout = Layout(splits=splits, classes=dict(plan.classes), parts=verdict.parts, summary=summary)
    save(run.scratch("layout.json"), layout)
    return layout


def _summarise(run: Run, plan: Plan, verdict: Verdict) -> Summary:
    tallies = (f"{counts.total():,} {what} (in {some(counts)})." for what, counts in sorted(verdict.tallies.items()))
    started = status.read_started(run.folder)
    known: dict[str, object] = {"runner": started and started.forecast.runner, "notices": (*plan.notices, *tallies)}
    if plan.by_row:
        known |= {"sources": verdict.rows.total(), "built": verdict.rows[False], "reused": verdict.rows[True]}
    return plan.forecast(run, verdict.rejects).model_copy(update=known)


def _end_as_failed(run: Run, summary: Summary, verdict: Verdict, error: DataError | UsageError) -> None:
    listed = run.folder.path(published.UNPUBLISHED_REJECTS)
    storage.write(listed, as_json_lines(verdict.rejects))
    kept = ", and the earlier dataset is as it was" if storage.stat(storage.join(run.output, MANIFEST)) else ""
    changes = {
        "state": "failed",
        "exit_status": error.exit_status,
        "error": f"{error}\nNothing was published{kept}."
        + (f" The rejects are listed in {listed}" * bool(verdict.rejects)),
        "rejects_file": listed,
        "cache_bytes": cache.size(run.cache),
    }
    status.note_ended(run.folder, run.id, summary.model_copy(update=changes))


def _lay_out_splits(run: Run, plan: Plan, verdict: Verdict) -> dict[str, SplitLayout]:
    shards = _write_shard_plans(run, plan, verdict)
    if plan.by_row and (empty := sorted(plan.by_row.required - shards.keys())):
        raise empty_split(empty[0], "no row falls into it")
    names = name_shards(run.options.shard_name, {split: len(plans) for split, plans in shards.items()})
    paths = [path for split in shards for path in (*names[split], index_path(split))]
    published.require_replaceable(run.folder, paths)
    intact = published.intact_splits(run.folder)
    sources = Counter(source.member.split for source in verdict.accepted)
    splits = {}
    for split, plans in shards.items():
        fingerprint = digest(FORMAT_VERSION, split, names[split], [shard.fingerprint for shard in plans])
        splits[split] = SplitLayout(
            sources=sum(shard.records for shard in plans) if plan.by_row else sources[split],
            shards=dict(zip(names[split], plans, strict=True)),
            fingerprint=fingerprint,
            unchanged=fingerprint in intact,
        )
    return splits


def _write_shard_plans(run: Run, plan: Plan, verdict: Verdict) -> Mapping[str, Sequence[ShardPlan]]:
    """All plans go in one file, so that many small shards do not cost a request each here."""
    ordering = Ordering(run, plan, verdict.accepted)
    members = [source.member for source in verdict.accepted]
    parts, sources = pa.array(ordering.parts), pa.array([member.name for member in members])
    identities = np.array([int(member.identity[:16], 16) for member in members], np.uint64)

    def write_one(file: BinaryIO, tables: Iterable[pa.Table]) -> ShardPlan:
        offset, records = file.tell(), 0
        contents = hashlib.blake2b(run.shelf.rpartition("/")[2].encode(), digest_size=16)
        with pa.ipc.new_stream(pa.PythonFile(file, "w"), SHARD_PLAN) as writer:
            for table in tables:
                used = table["part"].combine_chunks().dictionary_encode()
                named = {
                    "part": pa.DictionaryArray.from_arrays(used.indices, parts.take(used.dictionary)),
                    "source": table["row_source"] if plan.by_row else sources.take(table["source"]),
                }
                columns = [named.get(column, table[column]) for column in SHARD_PLAN.names]
                writer.write_table(pa.table(columns, schema=SHARD_PLAN), max_chunksize=PLAN_ROWS)
                marks = [identities[table["source"].to_numpy()], table["key_hash"].to_numpy(), table["crc"].to_numpy()]
                contents.update(np.stack(marks, axis=1).tobytes())
                records += len(table)
        return ShardPlan(fingerprint=contents.hexdigest(), records=records, offset=offset)

    plans = {}
    with storage.create(plans_path(run)) as file:
        for split, tables in groupby(ordering.rows(), key=lambda table: int(table["split"][0].as_py())):
            slices = cut(tables, ordering.extents[split], run.options)
            shards = (map(itemgetter(1), own) for _, own in groupby(slices, key=itemgetter(0)))
            plans[plan.splits[split]] = [write_one(file, shard) for shard in shards]
    return plans
