"""Plans a build in the launcher: chooses the sources and their splits, and makes tasks of what is left to do."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import xxhash

from shardwright.dataset.manifest import Manifest
from shardwright.formats import storage
from shardwright.formats.columns import with_columns
from shardwright.formats.processes.pool import Pool
from shardwright.schemas import Schema
from shardwright.transforms.engine.borders import name_shards
from shardwright.transforms.engine.earlier_work import EarlierWork
from shardwright.transforms.engine.identity import recipe_id
from shardwright.transforms.engine.moves import require_same_splits
from shardwright.transforms.engine.rejects import list_rejects
from shardwright.transforms.engine.sources import SourceTable
from shardwright.transforms.engine.spool import Encoder, Maker
from shardwright.transforms.engine.state import published
from shardwright.transforms.engine.state.run import WORK_FOLDER, Run
from shardwright.transforms.engine.state.stored import Stored, ValueFile
from shardwright.transforms.engine.state.summary import SplitSummary, Summary
from shardwright.transforms.engine.tasks import Decode, Task, batch_sources
from shardwright.transforms.hashing import digest
from shardwright.transforms.inputs.selection import select
from shardwright.transforms.inputs.splits import TRAIN, Splitter, in_usual_order, require_filled
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Recipe, Reject


@dataclass(frozen=True)
class Work:
    """Says what the first two stages have to do. All that grows with the input is in storage, and not in the graph.

    Attributes:
        cache_dir: The folder for the parts that this recipe makes.
        children: The processes that run the recipe.
        cost_s: Of all tasks, and `decoding_s` of those that need a child.
        sources: The rows of the `SourceTable`, with the column `is_reused`.
        rejects: The inputs that were rejected unread.
        fingerprint: Two builds that have the same one give the same dataset.
    """

    input: str
    recipe_id: str
    cache_dir: str
    children: Pool
    cost_s: float
    decoding_s: float
    tasks: Stored[list[Task]]
    sources: Stored[pa.Table]
    splitter: Stored[Splitter]
    rejects: Stored[Sequence[Reject]]
    fingerprint: str


@dataclass(frozen=True)
class Plan:
    """Holds all that the stages are given, beside their elements.

    Attributes:
        manifest: The dataset's, without its splits and rejects.
        forecast: The summary as far as it is known before any record is counted.
        split_file: The digest of `--split-file`.
        has_checked_splits: Whether its sources were compared with the published splits when it was planned.
        work: None where the records come from a PCollection.
    """

    run: Run
    manifest: Manifest
    forecast: Summary
    required_splits: frozenset[str]
    split_file: str
    has_checked_splits: bool = False
    work: Work | None = None

    @property
    def cost_s(self) -> float:
        """Roughly the seconds that all tasks take on one core."""
        return self.work.cost_s if self.work else 0


class Planner:
    """Works out a build, and raises what would stop it. It writes nothing but what `plan` is asked to store."""

    def __init__(self, run: Run, recipe: Recipe[Any, Any], found: Inventory[Any], root: str) -> None:
        self._run, self._recipe, self._root = run, recipe, root
        self.path = run.scratch("plan")
        choices = WriteOptions.model_validate({}) if found.settled else run.options
        self._found = select(found, choices)
        self._sources = sources = SourceTable.of(self._found.sources, root)
        self._splitter = Splitter(choices, sources, found.sources)
        sources.assign_splits(self._splitter, run.options)
        self._has_rows = bool(sources.rows["has_rows"].to_numpy().any())
        counts = sources.rows["split"].value_counts().to_pylist()
        self._counts = {each["values"]: each["counts"] for each in counts}
        if self._has_rows:  # Its rows may all be drawn out of train, and may fill any other split.
            self._required = self._splitter.required | (self._counts.keys() - {TRAIN})
        else:
            require_filled(
                self._splitter.required, self._counts, f"none of the {len(sources.rows):,} sources falls into it"
            )
            self._required = set(self._counts)
        name_shards(run.options.shard_name, dict.fromkeys(self._required, min(run.options.shards or 1, 2)))
        if not (self._has_rows or found.settled):
            named = sources.rows.select(["name", "row_hash", "split"]).rename_columns(["source", "row_hash", "split"])
            require_same_splits(run, self._splitter.file_digest, self._counts, map(pa.table, named.to_batches(1 << 14)))
        self._recipe_id = recipe_id(recipe, run.options)
        self._fingerprint = self._find_fingerprint()

    def find_unchanged(self) -> Summary | None:
        """Returns the summary of the published dataset, if it is the very one that this build would make."""
        ledger = published.read_ledger(self._run.folder)
        if ledger.summary is None or ledger.fingerprint != self._fingerprint:
            return None
        if published.intact_files(self._run.folder) != ledger.stamps.keys():
            return None
        figures = {"built": 0, "reused": ledger.summary.built + ledger.summary.reused, "new_rejects": 0}
        return ledger.summary.model_copy(update=figures)

    def plan(self, runner: str, workers: int, file: BinaryIO) -> Plan:
        """Looks for earlier work, and stores what workers need in `file`, which they will find at `path`."""
        run, values = self._run, ValueFile(self.path, file)
        recipe, options, rows = self._recipe, run.options, self._sources.rows
        cache_dir = storage.join(run.cache, WORK_FOLDER, self._recipe_id)
        earlier = EarlierWork(run, self._sources, cache_dir, self._recipe_id)
        tasks = [*self._decoding_tasks(earlier, workers, values), *earlier.tasks(values)]
        maker = Maker(recipe, Encoder(recipe.schema, options.compression, options.compression_level))
        kept = rows.drop_columns(["group", "description", "cost_s", "divisible", "pickle_offset", "pickle_length"])
        work = Work(
            input=self._root,
            recipe_id=self._recipe_id,
            cache_dir=cache_dir,
            children=Pool(maker, recipe.preloads, options.stall_timeout, run.id),
            cost_s=sum(task.cost_s for task in tasks),
            decoding_s=sum(task.cost_s for task in tasks if isinstance(task, Decode)),
            tasks=values.add(tasks),
            sources=values.add(with_columns(kept, is_reused=earlier.is_done)),
            splitter=values.add(self._splitter),
            rejects=values.add(self._found.rejects),
            fingerprint=self._fingerprint,
        )
        manifest = describe_dataset(recipe.kind, recipe.schema, recipe.options, self._found.classes, options)
        forecast = self._forecast(runner, int(earlier.is_done.sum()))
        required = frozenset(self._required)
        return Plan(run, manifest, forecast, required, self._splitter.file_digest, not self._has_rows, work)

    def _decoding_tasks(self, earlier: EarlierWork, workers: int, values: ValueFile) -> Iterator[Decode]:
        for numbers in batch_sources(self._sources.rows, np.flatnonzero(~earlier.is_done), workers):
            task = self._sources.task_for(numbers, values.add)
            yield replace(task, finished=frozenset(earlier.finished_spans.get(int(numbers[0]), ())))

    def _forecast(self, runner: str, reused: int) -> Summary:
        run, found, count = self._run, self._found, len(self._sources.rows)
        summary = Summary(
            state="planned",
            kind=self._recipe.kind,
            output=run.output,
            runner=runner,
            sources=count + len({reject.source for reject in found.rejects}),
            built=count - reused,
            reused=reused,
            splits={name: SplitSummary(sources=self._counts[name]) for name in in_usual_order(self._counts)},
            classes=len(found.classes),
            cache=run.cache,
            notices=(*found.notices, *self._splitter.notices),
            source_noun="file" if self._has_rows else "source",
        )
        return list_rejects(run, self._recipe.kind, found.rejects).add_to(summary)

    def _find_fingerprint(self) -> str:
        rows, found = self._sources.rows, self._found
        sources = [xxhash.xxh3_128_hexdigest(rows[column].to_numpy()) for column in ("source_id", "label")]
        options = self._run.options.model_dump(exclude={"cache", "stall_timeout"})
        return digest(self._run.output, self._recipe_id, options, sources, found.rejects, found.classes, found.notices)


def describe_dataset(
    kind: str, schema: Schema | None, shaping: Mapping[str, Any], classes: Mapping[str, int], options: WriteOptions
) -> Manifest:
    """Returns a manifest without splits. `shaping` are the options that shape a record."""
    return Manifest(
        kind=kind,
        compression=options.compression,
        schema=schema and schema.to_json(),
        options=dict(sorted({**shaping, **options.for_manifest()}.items())),
        classes=dict(sorted(classes.items(), key=lambda item: item[1])),
        splits={},
    )
