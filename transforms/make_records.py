"""Gives a recipe's records as elements. They are made as a build makes them: in spans, and in child processes."""

import logging
import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from typing import Any

import apache_beam as beam
import numpy as np
from apache_beam.metrics import Metrics

from shardwright.formats import UsageError, tfrecord
from shardwright.formats.processes.pool import Pool, release
from shardwright.formats.threads import map_ordered, usable_cores
from shardwright.schemas import Schema, decode_plain
from shardwright.transforms.elements import Origin, SourceName, Values
from shardwright.transforms.engine.build_parts import decode
from shardwright.transforms.engine.encoder import PicklingEncoder
from shardwright.transforms.engine.graph import METRICS_NAMESPACE, Workers, refuse_dask
from shardwright.transforms.engine.parts import require_footer
from shardwright.transforms.engine.results import Results
from shardwright.transforms.engine.source_table import SourceTable
from shardwright.transforms.engine.spool import Maker
from shardwright.transforms.engine.state.stored import Held
from shardwright.transforms.engine.tasks import Decode, cut_into_spans, decode_tasks
from shardwright.transforms.inputs.archives import Archives
from shardwright.transforms.inputs.listing import existing_input, skip_nothing
from shardwright.transforms.inputs.selection import select
from shardwright.transforms.inputs.split_names import split_of
from shardwright.transforms.inputs.splits import TRAIN, Splitter
from shardwright.transforms.inputs.survey import Survey
from shardwright.transforms.options import WriteOptions, parse_options
from shardwright.transforms.recipe import Indivisible, Inventory, Recipe, Reject, Search, job_of

_CHOOSING = {"include", "exclude", "limit"}
_SPLITTING = {"splits", "split_file", "group_by", "seed"}
_STORING = {"compression", "compression_level", "shard_records"}
_PLANNED_WORKERS = 16
_IN_ORDER = WriteOptions(shuffle=False)


class MakeRecords(beam.PTransform):  # type: ignore[misc]  # Beam has no types.
    """Gives a pair of source and values for each record of a recipe. A source that fails gives none.

    The result has the attribute `rejects`, a PCollection of `Reject`.

    Args:
        archives: Those that the sources were found in.
    """

    def __init__(
        self,
        recipe: Recipe[Any, Any],
        found: Inventory[Any],
        options: WriteOptions | None = None,
        archives: Archives | None = None,
    ) -> None:
        super().__init__()
        self._recipe, self._found, self._archives = recipe, found, archives or Archives()
        self._options = options or WriteOptions(compression="gzip")
        self._taken = select(found, WriteOptions() if found.settled else self._options)
        self._sources = SourceTable.of(self._taken.sources, root="")
        self._splitter = Splitter(_IN_ORDER, self._sources)
        for notice in (*found.notices, *self._splitter.notices):
            logging.getLogger(__name__).warning("%s", notice)

    def expand(self, begin: Any) -> Any:
        refuse_dask(begin.pipeline, type(self).__name__)
        self._archives.share(self._found.sources)
        maker = Maker(self._recipe, PicklingEncoder(self._recipe.schema), mounts=self._archives.mounts)
        children = Pool(maker, self._recipe.preloads, self._options.stall_timeout)
        sources, workers = replace(self._sources), Workers.of(begin.pipeline)
        reader = _Reader(children, self._recipe.schema, ends_children=workers.threads is not None)
        sources.assign_splits(self._splitter, _IN_ORDER)
        planned = decode_tasks(sources, np.arange(len(sources.rows)), workers.threads or _PLANNED_WORKERS, Held, {})
        keyed = list(map(workers.keyed, planned))
        tasks = begin | "Tasks" >> beam.Create(keyed, reshuffle=False).with_output_types(tuple[int, Decode])
        results = tasks | "Deal" >> beam.GroupByKey() | "Make" >> beam.FlatMap(reader.read).with_output_types(Any)
        unread = begin | "Unread" >> beam.Create(self._taken.rejects, reshuffle=False).with_output_types(Any)

        pairs = results | "Pairs" >> beam.Filter(lambda result: not isinstance(result, Reject))
        failed = results | "Failed" >> beam.Filter(lambda result: isinstance(result, Reject))
        rejects = (failed, unread) | "Rejects" >> beam.Flatten() | "Log" >> beam.Map(_logged)
        recorded = _CHOOSING | (_SPLITTING if self._found.settled else set())
        chosen = {name: value for name, value in self._options.for_manifest().items() if name in recorded}
        pairs.rejects = rejects
        pairs.origin = Origin(
            self._recipe.kind,
            self._recipe.schema,
            self._found.classes,
            shaping={**self._recipe.options, **chosen},
            defaults=self._options.model_dump(include=_STORING | {"seed"}),
            splits=frozenset(sources.count_by_split()),
            has_split_folders=all((split_of(source.name) or TRAIN) == source.split for source in sources),
            rejects=lambda: rejects,
            members=self._sources,
            found=self._found.sources,
            is_synthetic=self._found.settled,
        )
        return pairs


class _MakeKind(MakeRecords):
    """Takes the options of the kind's build that choose sources and shape records."""

    kind: str

    def __init__(self, input: str | os.PathLike[str], **options: Any) -> None:
        job = job_of(self.kind)
        settings = parse_options(job.options, options)
        if "apply" in options:
            raise UsageError(f"{type(self).__name__} has no option apply. Follow it with `| Apply(step)`.")
        survey = Survey(Search(existing_input(input), skip_nothing, {}), settings)
        recipe, found = survey.prepare(job)
        own = {*_CHOOSING, "stall_timeout", *(_SPLITTING if found.settled else ())}
        if misplaced := sorted(options.keys() & WriteOptions.model_fields.keys() - own):
            raise UsageError(f"{type(self).__name__} has no option {misplaced[0]}. Give it to WriteDataset.")
        super().__init__(recipe, found, settings.only(WriteOptions), survey.archives)


class MakeClips(_MakeKind):
    """Gives the records that `shardwright build clips` would write.

    `pipeline | MakeClips("videos", frames=16) | WriteDataset("out")`
    """

    kind = "clips"


class MakeEgomotion(_MakeKind):
    """Gives the records that `shardwright build egomotion` would write.

    `pipeline | MakeEgomotion("drives", stride=2) | WriteDataset("out")`
    """

    kind = "egomotion"


class MakeScenes(_MakeKind):
    """Gives the records that `shardwright build scenes` would write.

    The large arrays are `Coded`, and `np.asarray` expands them. In synthesis, give `splits` and `seed` here.
    """

    kind = "scenes"


class MakeMagnification(_MakeKind):
    """Gives the records that `shardwright build magnification` would write.

    In synthesis, give `splits` and `seed` here.
    """

    kind = "magnification"


@dataclass(frozen=True)
class _Reader:
    """Builds the parts of some tasks in a temporary folder, and then reads them.

    A source with one bad span must give no record, so its spans share this worker's cores and are awaited here.

    Attributes:
        ends_children: Whether it is given all tasks at once, as on the local runner.
    """

    children: Pool
    schema: Schema | None
    ends_children: bool

    def read(self, group: tuple[int, Iterable[Decode]]) -> Iterator[tuple[str, Values] | Reject]:
        with tempfile.TemporaryDirectory(prefix="shardwright-") as folder:
            build = partial(self._build, folder)
            spans = (span for task in group[1] for span in cut_into_spans(self.children, task))
            for _, own in groupby(map_ordered(build, spans, usable_cores()), lambda built: built[0].whole().name):
                tasks, paths = zip(*own, strict=True)
                yield from self._elements(tasks[0], paths if all(paths) else [build(tasks[0].whole())[1]])
                for path in filter(None, paths):
                    os.remove(path)
        if self.ends_children:
            release(self.children.id)

    def _build(self, folder: str, task: Decode) -> tuple[Decode, str | None]:
        """Returns the task with the path of its part. A span that needs its source read whole has none."""
        try:
            path = os.path.join(folder, task.name)
            return task, decode(self.children, task, Splitter(_IN_ORDER), _IN_ORDER, path).path
        except Indivisible:
            return task, None

    def _elements(self, task: Decode, paths: Sequence[Any]) -> Iterator[tuple[str, Values] | Reject]:
        sources = task.sources.load()
        results = Results(list(map(require_footer, paths)), sources)
        yield from (Reject(each.source, each.reason, each.detail) for each in results.rejects())
        owners = {source["source_id"]: source for source in sources.select(["source_id", "split", "group"]).to_pylist()}
        for block in (block for footer in results.footers for block in footer.read("records")):
            for record in block.to_pylist():
                values = self._values(record, owners[record["source_id"]])
                yield values.source, values

    def _values(self, record: Mapping[str, Any], owner: Mapping[str, Any]) -> Values:
        payload, is_row = tfrecord.unframe(record["data"]), record["order"] is None
        if is_row:  # Rows come serialized.
            values = Values(self.schema.decode(payload) if self.schema else decode_plain(payload))
        else:
            values = Values(pickle.loads(payload))
        values.key, values.source = record["key"], SourceName(record["source"], owner["split"], owner["group"])
        values.is_row, values.row_hash = is_row, record["row_hash"]
        return values


def _logged(reject: Reject) -> Reject:
    Metrics.counter(METRICS_NAMESPACE, "rejects").inc()
    logging.getLogger(__name__).warning("%r is rejected as %s: %s", reject.source, reject.reason, reject.detail)
    return reject
