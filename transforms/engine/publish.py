"""The fifth stage: stages the index, commits the new dataset with one write, and then puts its files in place.

The commit is a manifest that points at the staged files. So OUTPUT holds a whole dataset at every moment, and whoever
comes next can finish from that manifest alone.
"""

import math
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from sqlite3 import Connection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.dataset.index import COLUMNS, ROW_GROUP, index_path, write_index
from shardwright.dataset.index_rows import read_rows
from shardwright.dataset.kind import load_component
from shardwright.dataset.manifest import DROPPED, MANIFEST, REJECTS, FileInfo, Manifest, SplitInfo, sha256_of
from shardwright.formats import UsageError, storage
from shardwright.formats.columns import Positions, in_batches, with_columns
from shardwright.formats.scratch import scratch_database
from shardwright.formats.threads import map_requests
from shardwright.transforms.engine import state
from shardwright.transforms.engine.changes import count_changes
from shardwright.transforms.engine.parts import Footer, PartWriter, create_part, read_blocks, require_footer
from shardwright.transforms.engine.plan import Plan
from shardwright.transforms.engine.plan_shards import Draft, failure
from shardwright.transforms.engine.results import last_rejects_path
from shardwright.transforms.engine.split_checks import SPLIT_COLUMNS, require_one_split_each, require_same_splits
from shardwright.transforms.engine.state import STAGED, BuildFolder, Run, published
from shardwright.transforms.engine.state.requests import note_request
from shardwright.transforms.engine.statistics import describe_split, described_fields
from shardwright.transforms.engine.summary import SplitSummary, Summary
from shardwright.transforms.engine.write_shards import Shard
from shardwright.transforms.hashing import digest
from shardwright.transforms.inputs.splits import in_usual_order


def publish(plan: Plan, shards: Iterable[Shard]) -> Summary | None:
    """Publishes the staged shards and returns the summary, or None if another run has taken over the folder."""
    run = plan.run
    finish_publishing(run.folder)  # A runner may run this stage again after it has committed.
    in_order = sorted({shard.plan.name: shard for shard in shards}.values(), key=lambda shard: shard.plan.number)
    draft = in_order[0].plan.draft.load()
    results, footer = require_footer(draft.results), f"{draft.results}.footer"
    manifest = _stage(plan, draft, results, in_order, footer)
    if not plan.has_checked_splits:
        _check_splits(plan, draft, manifest)
    changes = count_changes(run.folder, manifest)
    if run.is_over():
        return None

    note_request(run.folder, run.request, manifest)
    if plan.work:
        storage.copy(footer, published.footer_path(run.folder, manifest))
    _commit(run.folder, manifest, draft.rejects)
    summary = _summarise(run, draft.summary, manifest).updated(changes=changes)
    is_repeatable = pc.min(results.entries["stands_until_s"]).as_py() == math.inf
    ledger = published.Ledger(
        stamps=published.stamps_of(run.folder, manifest.in_place().paths),
        fingerprints=plan.work.fingerprints if plan.work and is_repeatable else frozenset(),
        split_file=plan.split_file,
        summary=summary,
    )
    published.write_ledger(run.folder, ledger)
    return conclude(run, summary)


def conclude(run: Run, summary: Summary) -> Summary:
    """Ends a run whose dataset is in place, and removes all that the dataset no longer needs."""
    folder, summary = run.folder, summary.updated(cache=run.cache)
    if run.options.cache:
        _copy_bytes(storage.join(run.output, REJECTS), last_rejects_path(run, str(summary.kind)))
        summary = summary.updated(cache_bytes=state.cache_size(run.cache))
    folder.note_ended(run.id, summary)
    if not run.options.cache or run.cache != folder.default_cache:
        state.clear_cache(folder.default_cache)
    storage.delete(folder.path(published.UNPUBLISHED_REJECTS))
    folder.clear_scratch()
    return summary


def finish_publishing(folder: BuildFolder) -> None:
    """Puts the files of a committed dataset in place, if its run was stopped before it had done so."""
    if manifest := published.manifest(folder):
        with suppress(FileNotFoundError):  # Someone has removed the staged files, so only a new build can help.
            _put_in_place(folder, manifest)


def _check_splits(plan: Plan, draft: Draft, manifest: Manifest) -> None:
    """Reads the staged indexes, as the splits of rows and of a PCollection's records are known only now."""

    def sources() -> Iterator[pa.Table]:
        for split in manifest.splits.values():
            yield from read_rows(storage.join(plan.run.output, split.index.path), SPLIT_COLUMNS)

    try:
        if plan.work is None and len(manifest.splits) > 1:
            require_one_split_each(sources())
        require_same_splits(plan.run, manifest.options, plan.split_file, manifest.splits, sources())
    except UsageError as error:
        raise failure(plan, draft.summary, draft.rejects, error) from None


def _stage(plan: Plan, draft: Draft, results: Footer, shards: Sequence[Shard], footer_path: str) -> Manifest:
    """Stages each split's index and the dataset's footer, and returns the manifest that points at the staged files."""
    splits = {}
    with create_part(footer_path) as footer:
        footer.entries, footer.about["recipe"] = results.entries, plan.work.recipe_id if plan.work else ""
        for notes in results.read("notes"):
            footer.add("notes", notes)
        for records in (rows for part in draft.left_out if plan.work for rows in part.read("records")):
            footer.add("records", records.drop_columns("detail"))
        for name in in_usual_order({shard.plan.split for shard in shards}):
            splits[name] = _stage_split(plan, [shard for shard in shards if shard.plan.split == name], footer)
    counts = {"rejects": draft.summary.rejects_by_reason, "dropped": draft.summary.dropped_by_step}
    manifest = plan.manifest.model_copy(update={"splits": splits, **counts})
    return manifest.model_copy(update={"attachments": _stage_attachments(plan.run, draft, manifest)})


def _stage_attachments(run: Run, draft: Draft, manifest: Manifest) -> tuple[FileInfo, ...]:
    """Stages the list of dropped records, and the files that the kind keeps beside its shards."""
    paths = {DROPPED: draft.dropped} if manifest.dropped else {}
    attach = load_component(manifest.kind, "attachments", Callable)  # type: ignore[arg-type]
    for number, (name, data) in enumerate(attach(manifest.in_place()).items() if attach else ()):
        paths[name] = f"{draft.results}.attachment{number}"
        storage.write(paths[name], data)
    published.require_replaceable(run.folder, paths)
    files = []
    for name, path in sorted(paths.items()):
        staged = f"{STAGED}/{digest(name, sha256 := sha256_of(path))}.attachment"
        size = _copy_bytes(path, storage.join(run.output, staged))
        files.append(FileInfo(path=staged, final_path=name, bytes=size, sha256=sha256))
    return tuple(files)


def _stage_split(plan: Plan, shards: Sequence[Shard], footer: PartWriter) -> SplitInfo:
    split, entry_of = shards[0].plan.split, Positions(footer.entries["source_id"].to_numpy())
    infos = tuple(shard.info for shard in shards)
    records, named_records = sum(info.records for info in infos), 0
    name = f"{STAGED}/{digest(split, [(shard.plan.name, shard.plan.fingerprint) for shard in shards])}.index"
    path = storage.join(plan.run.output, name)

    def index_rows(sources: Connection) -> Iterator[Mapping[str, pa.Array]]:
        """On the way it gives the footer its rows, and collects the sources. Each row of a table counts as one."""
        nonlocal named_records
        for rows in in_batches(_rows_of(shards), ROW_GROUP):
            entries = entry_of.of(rows["source_id"].to_numpy()).astype(np.int32)
            footer.add("owners", with_columns(rows.select(["order", "checksum", "content"]), entry=entries), split)
            named = rows["source"].filter(rows["order"].is_valid())
            named_records += len(named)
            sources.executemany("INSERT INTO sources VALUES (?)", zip(pc.unique(named).to_pylist()))
            yield {each: pa.repeat(split, len(rows)) if each == "split" else rows[each] for each in COLUMNS}

    with scratch_database() as database, storage.create(path, durable=True) as file:
        database.execute("CREATE TABLE sources (name)")
        write_index(file, index_rows(database), infos)
        size = file.tell()
        (sources,) = database.execute("SELECT count(DISTINCT name) FROM sources").fetchone()
    index = FileInfo(path=name, final_path=index_path(split), bytes=size, sha256=sha256_of(path))
    statistics = describe_split((shard.rows for shard in shards), described_fields(plan.manifest))
    sources += records - named_records
    return SplitInfo(records=records, sources=sources, shards=infos, index=index, statistics=statistics)


def _rows_of(shards: Sequence[Shard]) -> Iterator[pa.Table]:
    footers = map_requests(require_footer, (shard.rows for shard in shards), shards[0].rows)
    blocks = [
        (shard, located) for shard, footer in zip(shards, footers, strict=True) for located in footer.locate("index")
    ]
    for (shard, _), rows in zip(blocks, read_blocks(located for _, located in blocks), strict=True):
        yield with_columns(rows, shard=pa.repeat(shard.plan.name, len(rows)))


def _commit(folder: BuildFolder, staged: Manifest, rejects: str) -> None:
    """Replaces the old dataset by the staged one. A file that is the same in both is left where it is."""
    old, intact = published.manifest(folder), published.intact_files(folder)
    has_same_rejects = REJECTS in intact and sha256_of(rejects) == sha256_of(storage.join(folder.output, REJECTS))
    kept = {(file.path, file.sha256) for file in old.files if file.path in intact} if old else set()
    if has_same_rejects:
        storage.delete(_staged_rejects(folder, staged))
    else:  # The manifest does not point at the rejects, so a staged index shows that they are still to come.
        _copy_bytes(rejects, _staged_rejects(folder, staged))
        kept.discard((staged.files[-1].published_path, staged.files[-1].sha256))
    manifest = staged.in_place(lambda file: (file.final_path, file.sha256) in kept)
    published.note_owned(folder, manifest.in_place().paths)
    if old:  # A first dataset has no reader to keep serving, and its manifest appears last as a sign that it is there.
        _write_manifest(folder, manifest)
    _put_in_place(folder, manifest)
    _write_manifest(folder, manifest.in_place())


def _put_in_place(folder: BuildFolder, manifest: Manifest) -> None:
    """Each step can be repeated. The staged files stay until the manifest no longer points at them."""
    output, final = folder.output, manifest.in_place()
    copies = [(storage.join(output, file.path), file.final_path) for file in manifest.files if file.final_path]
    if storage.stat(rejects := _staged_rejects(folder, manifest)):
        copies.append((rejects, REJECTS))
    stale = [storage.join(output, path) for path in published.read_ledger(folder).owned.difference(final.paths)]
    footer = published.footer_path(folder, manifest)
    stale += {folder.path("footers", file.name) for file in storage.files(folder.path("footers"))} - {footer}
    list(map_requests(storage.delete, stale, output))
    list(map_requests(lambda copy: storage.copy(copy[0], storage.join(output, copy[1])), copies, output))
    if manifest != final:
        _write_manifest(folder, final)
    list(map_requests(storage.delete, (staged for staged, _ in copies), output))


def _copy_bytes(source: str, target: str) -> int:
    """Returns the size. Unlike `storage.copy`, it works between stores, and the copy's stamp outlives the source."""
    with storage.open(source) as original, storage.create(target, durable=True) as file:
        shutil.copyfileobj(original, file)
        return file.tell()


def _staged_rejects(folder: BuildFolder, manifest: Manifest) -> str:
    return storage.join(folder.output, STAGED, f"{published.name_of(manifest)}.rejects")


def _write_manifest(folder: BuildFolder, manifest: Manifest) -> None:
    if published.manifest(folder) != manifest:
        storage.write(storage.join(folder.output, MANIFEST), manifest.to_bytes(), durable=True)


def _summarise(run: Run, so_far: Summary, manifest: Manifest) -> Summary:
    splits = {
        name: SplitSummary(sources=split.sources, records=split.records, shards=len(split.shards), bytes=split.bytes)
        for name, split in manifest.splits.items()
    }
    records, size = sum(split.records for split in splits.values()), sum(split.bytes for split in splits.values())
    rejects_file = storage.join(run.output, REJECTS)
    return so_far.updated(state="published", splits=splits, records=records, bytes=size, rejects_file=rejects_file)
