"""Publish: stage the index and the rejects, then switch from the old dataset to the new one.

The switch is written down before it starts and each of its steps can be repeated, so whoever comes next can finish it.
"""

from collections.abc import Iterator

import pyarrow as pa
from pydantic import BaseModel

from shardwright.dataset.index import COLUMNS, index_path, write_index
from shardwright.dataset.manifest import MANIFEST, REJECTS, FileInfo, Manifest, ShardInfo, SplitInfo
from shardwright.formats import storage
from shardwright.formats.threads import map_requests
from shardwright.transforms.engine import cache, published, status
from shardwright.transforms.engine.folder import BuildFolder, load, save
from shardwright.transforms.engine.layout import Layout, SplitLayout, end_as_damaged, load_layout
from shardwright.transforms.engine.run import Run
from shardwright.transforms.engine.staging import StagedShard, sha256_of
from shardwright.transforms.engine.summary import SplitSummary, Summary


class _Switch(BaseModel, frozen=True):
    """
    Attributes:
        moves: The staged name for each path of the dataset that changes.
        fingerprints: Of each split.
    """

    moves: dict[str, str]
    manifest: Manifest
    fingerprints: dict[str, str]


def publish(run: Run) -> None:
    if status.is_over(run):
        return
    folder = run.folder
    layout = load_layout(run)
    switch = load(run.scratch("switch.json"), _Switch) or (layout and _prepare(run, layout))
    if not (layout and switch and _carry_out(folder, switch)):
        end_as_damaged(run, "a shard could not be assembled")
        return
    cache.prune(run, layout.parts)
    if run.options.cache:
        storage.write(published.last_rejects_path(run), storage.read(run.scratch("rejects")))
    status.note_ended(folder, run.id, _summarise(run, layout.summary, switch.manifest))
    storage.delete(folder.path(published.UNPUBLISHED_REJECTS))
    folder.clear_work()


def finish_interrupted_switch(folder: BuildFolder) -> None:
    """Makes the folder hold a whole dataset again, if its last run was stopped in the middle of its switch."""
    started = status.read_started(folder)
    if started and (switch := load(folder.scratch(started.run_id, "switch.json"), _Switch)):
        _carry_out(folder, switch)


def _prepare(run: Run, layout: Layout) -> _Switch | None:
    intact = published.intact_splits(run.folder)
    splits = {}
    moves: dict[str, str] = {}
    for name, split in layout.splits.items():
        info = intact.get(split.fingerprint) if split.unchanged else _stage_split(run, name, split)
        if info is None:
            return None
        splits[name] = info
        if not split.unchanged:
            moves |= {path: f"{shard.fingerprint}.shard" for path, shard in split.shards.items()}
            moves[info.index.path] = f"{split.fingerprint}.index"
    rejects = storage.read(run.scratch("rejects"))
    if not _holds(storage.join(run.output, REJECTS), rejects):
        moves[REJECTS] = f"{run.id}.rejects"
        storage.write(run.folder.staged(moves[REJECTS]), rejects, durable=True)
    manifest = Manifest(
        kind=run.recipe.kind,
        compression=run.options.compression,
        schema=run.recipe.schema and run.recipe.schema.to_json(),
        options=dict(sorted({**run.recipe.options, **run.options.for_manifest()}.items())),
        classes=dict(sorted(layout.classes.items(), key=lambda item: item[1])),
        splits=splits,
        rejects=layout.summary.rejects_by_reason,
    )
    fingerprints = {name: split.fingerprint for name, split in layout.splits.items()}
    switch = _Switch(moves=moves, manifest=manifest, fingerprints=fingerprints)
    published.claim(run.folder, manifest.paths)
    save(run.scratch("switch.json"), switch, durable=True)
    return switch


def _stage_split(run: Run, name: str, split: SplitLayout) -> SplitInfo | None:
    """Joins the shards' rows into the split's index. None where a shard is missing."""
    receipts = map_requests(lambda plan: StagedShard(run, plan).receipt(), split.shards.values(), run.output)
    shards = []
    for (path, plan), receipt in zip(split.shards.items(), receipts, strict=True):
        if receipt is None:
            return None
        shards.append(ShardInfo(path=path, records=plan.records, bytes=receipt.bytes, sha256=receipt.sha256))

    def rows() -> Iterator[dict[str, pa.Array]]:
        for path, plan in split.shards.items():
            for batch in StagedShard(run, plan).index_rows():
                columns = [pa.repeat(name, len(batch)), pa.repeat(path, len(batch)), *batch.columns]
                yield dict(zip(COLUMNS, columns, strict=True))

    staged = run.folder.staged(f"{split.fingerprint}.index")
    with storage.create(staged, durable=True) as file:
        write_index(file, rows(), shards)
        size = file.tell()
    index = FileInfo(path=index_path(name), bytes=size, sha256=sha256_of(staged))
    records = sum(shard.records for shard in shards)
    return SplitInfo(records=records, sources=split.sources, shards=tuple(shards), index=index)


def _carry_out(folder: BuildFolder, switch: _Switch) -> bool:
    """False where a staged file has gone without arriving."""
    manifest_path, manifest = storage.join(folder.output, MANIFEST), switch.manifest
    sizes = {file.path: file.bytes for split in manifest.splits.values() for file in (*split.shards, split.index)}

    def move(path: str) -> bool:
        target = storage.join(folder.output, path)
        try:
            storage.move(folder.staged(switch.moves[path]), target)
        except FileNotFoundError:
            there = storage.stat(target)
            return there is not None and there.size == sizes.get(path, there.size)
        return True

    stale = [storage.join(folder.output, path) for path in published.owned(folder).difference(manifest.paths)]
    changes = bool(switch.moves or stale) or not _holds(manifest_path, manifest.to_bytes())
    if changes:
        storage.delete(manifest_path)
        list(map_requests(storage.delete, stale, folder.output))
        if not all(map_requests(move, switch.moves, folder.output)):
            return False
    splits = {switch.fingerprints[name]: split for name, split in manifest.splits.items()}
    published.record(folder, manifest.paths, splits)
    if changes:
        storage.write(manifest_path, manifest.to_bytes(), durable=True)
    return True


def _holds(path: str, data: bytes) -> bool:
    return storage.stat(path) is not None and storage.read(path) == data


def _summarise(run: Run, so_far: Summary, manifest: Manifest) -> Summary:
    splits = {
        name: SplitSummary(sources=split.sources, records=split.records, shards=len(split.shards), bytes=split.bytes)
        for name, split in manifest.splits.items()
    }
    figures = {
        "state": "published",
        "splits": splits,
        "records": sum(split.records for split in splits.values()),
        "bytes": sum(split.bytes for split in splits.values()),
        "rejects_file": storage.join(run.output, REJECTS),
        "cache_bytes": cache.size(run.cache),
    }
    return so_far.model_copy(update=figures)
