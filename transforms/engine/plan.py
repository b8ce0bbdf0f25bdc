"""Plans a build in the launcher: chooses the sources, settles their splits, and makes tasks of what is left to do."""

import copy
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.dataset.manifest import Manifest
from shardwright.formats import DataError, UsageError, storage
from shardwright.formats.columns import Integers, with_columns
from shardwright.formats.processes.pool import Pool
from shardwright.formats.wording import counted, list_first_few
from shardwright.schemas import Schema
from shardwright.transforms.engine.balancing import Balance, classes_that_train_lacks
from shardwright.transforms.engine.encoder import Encoder
from shardwright.transforms.engine.grouping import Grouping, group_sources
from shardwright.transforms.engine.identity import recipe_id
from shardwright.transforms.engine.results import list_rejects
from shardwright.transforms.engine.reuse import EarlierWork
from shardwright.transforms.engine.source_table import FOR_GROUPING, SourceTable
from shardwright.transforms.engine.split_checks import SPLIT_COLUMNS, binding_dataset, require_same_splits
from shardwright.transforms.engine.spool import Maker
from shardwright.transforms.engine.state import WORK_FOLDER, Run, published
from shardwright.transforms.engine.state.stored import Stored, ValueFile
from shardwright.transforms.engine.summary import Changes, SplitSummary, Summary
from shardwright.transforms.engine.tasks import Task, decode_tasks
from shardwright.transforms.hashing import digest
from shardwright.transforms.inputs.archives import Archives
from shardwright.transforms.inputs.exclusions import Exclusions, WithoutRows
from shardwright.transforms.inputs.selection import select
from shardwright.transforms.inputs.splits import (
    TRAIN,
    PublishedSplits,
    Splitter,
    in_usual_order,
    require_filled,
)
from shardwright.transforms.inputs.survey import Survey
from shardwright.transforms.options import WriteOptions, name_shards
from shardwright.transforms.recipe import Digested, Inventory, Recipe, Reject
from shardwright.transforms.steps.running import Step, schema_after, with_step_names

_FILLED = "filled_splits"
"""Under this name a manifest's options list the splits that no source drew, and that were given one."""

_MOST_CORES_PER_MACHINE = 512


@dataclass(frozen=True)
class Work:
    """Says what the first two stages have to do. All that grows with the input is in storage, and not in the graph.

    Attributes:
        cache_dir: The folder for the parts that this recipe makes.
        children: The processes that run the recipe.
        cost_s: The seconds that all tasks take on one core, and `decoding_s` those of the tasks that need a child.
        sources: The rows of the `SourceTable`, with the column `is_reused`.
        rejects: The inputs that were rejected unread.
        fingerprints: Two builds that share one give the same dataset.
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
    fingerprints: frozenset[str]


@dataclass(frozen=True)
class Plan:
    """Holds all that the stages are given, beside their elements.

    Attributes:
        manifest: The dataset's, without its splits and rejects.
        forecast: The summary as far as it is known before any record is counted.
        split_file: The digest of `--split-file`.
        has_checked_splits: Whether its sources were compared with the published splits when it was planned.
        drops_duplicates: Whether a record is left out if a later split has one that is identical.
        work: None where the records come from a PCollection.
        disk_bytes: The sizes of the largest temporary copies that workers will make of sources, in falling order.
    """

    run: Run
    manifest: Manifest
    forecast: Summary
    required_splits: frozenset[str]
    split_file: str
    has_checked_splits: bool = False
    work: Work | None = None
    disk_bytes: tuple[int, ...] = ()
    drops_duplicates: bool = True


class Planner:
    """Works out a build, and raises what would stop it. Only `plan` and `find_unchanged` write anything.

    Attributes:
        sources: Those that the build takes.
    """

    def __init__(
        self,
        run: Run,
        recipe: Recipe[Any, Any],
        found: Inventory[Any],
        root: str,
        survey: Survey | None = None,
        steps: Sequence[Step] = (),
        *,
        exclude_from: str | None = None,
        stratify: bool = False,
    ) -> None:
        self.run = run
        self._recipe = recipe
        self._steps = steps
        self._found = found
        self._survey = survey
        self._root = survey.root if survey else root
        self._archives = survey.archives if survey else Archives()
        self._stratify = stratify
        self._excluded = Exclusions.read(exclude_from)
        self._balancing: dict[str, Any] = {"stratify": True} if stratify else {}
        self._counts: dict[str, int] = {}
        self._required: frozenset[str] = frozenset()
        self._fingerprints = self._fingerprint_without_sources()
        # The sources are gone through only if the listing cannot show that nothing has changed. `plan` does the rest.
        self._has_sources = False
        of_dataset = published.read_ledger(run.folder).fingerprints
        if self._fingerprints.isdisjoint(of_dataset):
            self._take_sources()
        if self._fingerprints.isdisjoint(of_dataset):
            self._settle_splits()

    @property
    def path(self) -> str:
        return self.run.scratch("plan")

    def find_unchanged(self) -> Summary | None:
        """Returns the summary of the published dataset, if it is the very one that this build would make."""
        ledger = published.read_ledger(self.run.folder)
        if ledger.summary is None or self._fingerprints.isdisjoint(ledger.fingerprints):
            return None
        if published.intact_files(self.run.folder) != ledger.stamps.keys():
            return None
        reused = ledger.summary.built + ledger.summary.reused
        not_read = self._not_read if self._has_sources else ledger.summary.not_read
        summary = ledger.summary.updated(built=0, reused=reused, new_rejects=0, not_read=not_read, changes=Changes())
        if not self._fingerprints <= ledger.fingerprints:  # The listing differs, but only in files that are not read.
            known = {"fingerprints": self._fingerprints, "summary": summary}
            published.write_ledger(self.run.folder, ledger.model_copy(update=known))
        return summary

    def for_sample(self, numbers: Integers, output: str) -> "Planner":
        """Returns a planner for a dataset of only some sources, whose parts go to this one's cache. Call `plan` first.

        Such a dataset may lack splits and classes, and have any number of rejects.
        """
        sample = copy.copy(self)
        options = self.run.options.model_copy(update={"max_rejects": "100%", "cache": None})
        sample.run = Run(output, options, self.run.versions)
        no_labels = pa.repeat(pa.scalar([], pa.list_(pa.int64())), len(self.sources.rows))
        sample.sources = replace(self.sources, rows=with_columns(self.sources.rows, labels=no_labels))
        others = np.delete(np.arange(len(no_labels)), numbers)
        sample.sources.regroup({}, others.tolist(), self._splitter, options)
        sample._found = replace(self._found, rejects=())
        sample._counts, sample._required = sample.sources.count_by_split(), frozenset()
        return sample

    def class_notices(self) -> list[str]:
        """Names the classes that train will lack, as far as that is known before any source is rejected."""
        return classes_that_train_lacks(self.sources.rows, self._found.classes, self._stratify)

    def plan(self, runner: str, workers: int, file: BinaryIO, *, will_run: bool = True) -> Plan:
        """Looks for earlier work, and stores what workers need in `file`, which they will find at `path`."""
        if not self._has_sources:
            self._take_sources()
        if not self._counts:
            self._settle_splits()
        run, values = self.run, ValueFile(self.path, file)
        recipe, options, rows = self._recipe, run.options, self.sources.rows
        earlier = EarlierWork(run, self.sources, self._cache_dir, self._recipe_id)
        left = np.flatnonzero(~earlier.is_done)
        decodes = list(decode_tasks(self.sources, left, workers, values.add, earlier.finished_spans))
        tasks = [*decodes, *earlier.tasks(values)]
        schema = schema_after(self._steps, recipe.schema)
        if will_run:
            self._archives.share(self.sources.load(left), run.scratch())
        filtered = WithoutRows(recipe, self._excluded_rows) if self._excluded_rows else recipe
        encoder = Encoder(schema, options.compression, options.compression_level)
        maker = Maker(filtered, encoder, self._steps, self._archives.mounts)
        for_tasks = "group", "description", "cost_s", "divisible", "pickle_offset", "pickle_length"
        kept = rows.drop_columns([*FOR_GROUPING, *for_tasks])
        work = Work(
            input=self._root,
            recipe_id=self._recipe_id,
            cache_dir=self._cache_dir,
            children=Pool(maker, recipe.preloads, options.stall_timeout, run.id),
            cost_s=sum(task.cost_s for task in tasks),
            decoding_s=sum(task.cost_s for task in decodes),
            tasks=values.add(tasks),
            sources=values.add(with_columns(kept, is_reused=earlier.is_done)),
            splitter=values.add(self._splitter),
            rejects=values.add(self._found.rejects),
            fingerprints=self._fingerprints,
        )
        shaping = {**with_step_names(recipe.options, self._steps), **self._balancing}
        manifest = describe_dataset(recipe.dataset_kind, schema, shaping, self._found.classes, options)
        forecast = self._forecast(runner, int(earlier.is_done.sum())).updated(first_label=manifest.first_label)
        disk_bytes = tuple(sorted(self._found.disk_bytes, reverse=True)[:_MOST_CORES_PER_MACHINE])
        split_file = self._splitter.file_digest
        return Plan(run, manifest, forecast, self._required, split_file, not self._has_rows, work, disk_bytes)

    def _take_sources(self) -> None:
        """Makes the table of the sources that the options select, each with the split that it has on its own."""
        run, found, survey, excluded = self.run, self._found, self._survey, self._excluded
        choices = WriteOptions() if found.settled else run.options
        self._found = select(excluded.apply(found), WriteOptions() if found.is_chosen else choices)
        self.sources = SourceTable.of(survey.watch(self._found) if survey else self._found.sources, self._root)
        self._has_sources = True
        self._not_read = survey.count_not_read() if survey else {}
        self._splitter = Splitter(choices, self.sources, found.sources)
        self.sources.assign_splits(self._splitter, run.options)
        self._has_rows = bool(self.sources.rows["has_rows"].to_numpy().any())
        has_classes = found.classes and pc.list_flatten(self.sources.rows["labels"])
        if self._stratify and (found.settled or not has_classes):
            raise UsageError(
                "--stratify needs sources with classes, such as class folders or lists of labels give, and these have "
                "none. Leave it out, or choose the splits with --split-file."
            )
        self._excluded_rows = excluded if self._has_rows and excluded.names else None
        also_made_with = [step.identity for step in self._steps] + ([excluded.digest] if self._excluded_rows else [])
        self._recipe_id = recipe_id(self._recipe, run.options, also_made_with)
        self._cache_dir = storage.join(run.cache, WORK_FOLDER, self._recipe_id)
        self._fingerprints |= {self._fingerprint(self._recipe_id, self.sources.digest)}

    def _settle_splits(self) -> None:
        """Brings sources that belong together into one split. Synthetic samples have theirs from their pools."""
        if not (found := self._found).settled:
            rows, grouping = self.sources.rows, group_sources(self.sources, self._splitter)
            had_copies = set(rows["split"].filter(np.isin(rows["number"], list(grouping.left_out))).to_pylist())
            self.sources.regroup(grouping.moved, grouping.left_out, self._splitter, self.run.options)
            notices = [*found.notices, *grouping.notices, *self._balance(rows, grouping)]
            if emptied := had_copies - self.sources.count_by_split().keys():
                notices.append(f"Splits that held only copies of other files are left out: {list_first_few(emptied)}")
            self._found = replace(found, rejects=[*found.rejects, *grouping.left_out.values()], notices=notices)
        self._counts = self.sources.count_by_split()
        may_be_emptied = {TRAIN} if self._has_rows else set()  # The rows of a file may all be drawn out of train.
        self._required = frozenset(self._splitter.required | (self._counts.keys() - may_be_emptied))
        self._check_splits()

    def _balance(self, grouped: pa.Table, grouping: Grouping) -> list[str]:
        """Stratifies the splits and fills empty ones, and returns the notices. `grouped` are the rows before that."""
        options, stratify = self.run.options, self._stratify
        if self._has_rows or not options.splits:
            return []
        old = binding_dataset(self.run, {**options.for_manifest(), **self._balancing}, self._splitter.file_digest)
        filled_before = old.options.get(_FILLED, []) if old else []
        if not (stratify or filled_before or options.splits.keys() - self.sources.count_by_split().keys()):
            return []
        balance = Balance(self.sources.rows, grouping.groups(grouped, self._splitter), self._splitter, options)
        if old:
            with suppress(DataError):  # A damaged index must not stop its own repair.
                balance.hold(PublishedSplits(self.run.output), None if stratify else filled_before)
        if stratify:
            balance.stratify()
        filled = balance.fill(keep_classes_in_train=stratify)
        self.sources.regroup(balance.moved(), (), self._splitter, options)
        if not stratify and (filled or filled_before):
            self._balancing[_FILLED] = sorted({*filled_before, *filled})
        return [
            f"No source fell into {split}, so {name} went there, with any that belong with it."
            for split, name in filled.items()
        ]

    def _check_splits(self) -> None:
        """Raises the faults that show before any decoding. The splits of a file's rows are known only after it."""
        options, rows = self.run.options, self.sources.rows
        if not self._has_rows:
            cause = f"the input has {counted(len(rows), 'source')}, and none falls into it"
            require_filled(self._required, self._counts, cause)
        name_shards(options.shard_name, dict.fromkeys(self._required, min(options.shards or 1, 2)))
        if not (self._has_rows or self._found.settled):
            named = rows.select(["name", "row_hash", "split"]).rename_columns(SPLIT_COLUMNS)
            batches = map(pa.table, named.to_batches(1 << 14))
            stated = {**options.for_manifest(), **self._balancing}
            require_same_splits(self.run, stated, self._splitter.file_digest, self._counts, batches)

    def _forecast(self, runner: str, reused: int) -> Summary:
        run, found, count = self.run, self._found, len(self.sources.rows)
        summary = Summary(
            state="planned",
            kind=self._recipe.dataset_kind,
            output=run.output,
            runner=runner,
            sources=count + len({reject.source for reject in found.rejects}),
            built=count - reused,
            reused=reused,
            splits={name: SplitSummary(sources=self._counts[name]) for name in in_usual_order(self._counts)},
            classes=len(found.classes),
            not_read=self._not_read,
            cache=run.cache,
            notices=(*found.notices, *self._splitter.notices),
            source_noun="file" if self._has_rows else "source",
        )
        return list_rejects(run, self._recipe.dataset_kind, found.rejects).add_to(summary)

    def _fingerprint_without_sources(self) -> frozenset[str]:
        """Returns a fingerprint from the listing alone.

        There is none unless the sources are `Digested`, nor with `--split-file` or `--exclude-from`.
        """
        sources, options = self._found.sources, self.run.options
        if not (isinstance(sources, Digested) and self._survey) or options.split_file or self._excluded.names:
            return frozenset()
        made_with = recipe_id(self._recipe, options, [step.identity for step in self._steps])
        return frozenset({self._fingerprint(made_with, digest(sources.digest, self._survey.digest))})

    def _fingerprint(self, made_with: str, sources: str) -> str:
        options = self.run.options.model_dump(exclude={"cache", "stall_timeout", "split_file"}) | self._balancing
        found = self._found
        return digest(self.run.output, made_with, options, sources, found.rejects, found.classes, found.notices)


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
