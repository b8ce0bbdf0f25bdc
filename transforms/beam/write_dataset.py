"""Writes any PCollection of mappings as a dataset."""

import os
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam

from shardwright.dataset.manifest import MANIFEST, REJECTS
from shardwright.formats import storage
from shardwright.formats.errors import DataError, UsageError
from shardwright.schemas import Schema
from shardwright.transforms.beam.spool_parts import PartName, SpoolParts
from shardwright.transforms.engine import cache, published, status
from shardwright.transforms.engine.folder import BuildFolder
from shardwright.transforms.engine.graph import CLUSTER_LANES, Spread, WriteShards
from shardwright.transforms.engine.lock import locked
from shardwright.transforms.engine.plan import Member, Plan, save_plan
from shardwright.transforms.engine.publish import finish_interrupted_switch
from shardwright.transforms.engine.run import Run
from shardwright.transforms.engine.summary import Summary
from shardwright.transforms.inputs.splits import RowSplits
from shardwright.transforms.option_types import parse_options
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Recipe, Record, Source

_NOT_FOR_COLLECTIONS = ("include", "exclude", "limit", "cache", "stall_timeout")
_READERS_COMPRESSION = {"clips": "none", "egomotion": "none", "magnification": "zlib"}


class WriteDataset(beam.PTransform):  # type: ignore[misc]  # Beam has no types.
    """Validates, shuffles, splits and shards its input, and gives a PCollection of one `Summary`.

        pipeline | beam.Create([("a", {"x": 1}), ("b", {"x": 2})]) | WriteDataset("out", Schema(x=Int()))

    An element is a mapping, a pair of a source's name and a mapping, or a `Reject`. All records of a source stay in
    one split; a bare mapping is its own source. Records go through storage, and never through Beam's shuffle. The
    pipeline fails if the data does, and the folder's old dataset then stays.

    Args:
        schema: Without one, each value's type chooses its feature.
        rejects: More to list, such as the `rejects` of an earlier step. Those of the step just before are included.
        classes: Class names with their labels, for the manifest.
        options: Those of a build, on splits, shards, compression and rejects.
    """

    def __init__(
        self,
        output: str | os.PathLike[str],
        schema: Schema | None = None,
        *,
        rejects: Any = None,
        classes: Mapping[str, int] | None = None,
        **options: Any,
    ) -> None:
        super().__init__()
        if idle := [name for name in _NOT_FOR_COLLECTIONS if name in options]:
            raise UsageError(f"WriteDataset has no option {idle[0]}, as it is given records and not files.")
        if not parse_options(WriteOptions, options).shuffle:
            raise UsageError("A PCollection has no order to keep, so WriteDataset always shuffles.")
        self._folder = BuildFolder(storage.absolute(output))
        self._schema = schema
        self._rejects = rejects
        self._classes = classes
        self._options = options
        published.require_replaceable(self._folder, [MANIFEST, REJECTS])

    def expand(self, elements: Any) -> Any:
        provenance = getattr(elements, "provenance", None)
        made_by = provenance.recipe if provenance else None
        if provenance and provenance.settled and self._options.get("splits"):
            raise UsageError("Give splits to the step that synthesises, or a photo or mesh would serve several.")
        recipe = _Given(self._schema, made_by)
        run = Run.new(self._folder.output, recipe, _with_defaults(recipe.kind, self._options))
        classes = dict(self._classes or (provenance.classes if provenance else {}))
        listed = self._rejects if self._rejects is not None else getattr(elements, "rejects", None)
        if listed is not None:
            elements = (elements, listed) | "WithRejects" >> beam.Flatten()
        # Without this, an empty input would pass without a word.
        nothing = elements.pipeline | "Nothing" >> beam.Create([(0, ("", ""))], reshuffle=False)
        parts = elements | "Spool" >> beam.ParDo(SpoolParts(run)).with_output_types(tuple[int, PartName])
        return (
            (parts, nothing)
            | "Parts" >> beam.Flatten()
            | "AwaitParts" >> beam.GroupByKey()
            | "Plan" >> beam.MapTuple(lambda _, made: _plan(run, made, classes)).with_output_types(tuple[int, bytes])
            | WriteShards(run, Spread(CLUSTER_LANES))
            | "Report" >> beam.Map(lambda _: _report(run))
        )


def _with_defaults(kind: str, given: Mapping[str, Any]) -> WriteOptions:
    """The defaults are what the kind's reader expects, as in its own build."""
    defaults: dict[str, Any] = {"compression": _READERS_COMPRESSION.get(kind, "gzip")}
    if kind == "scenes" and given.keys().isdisjoint({"shard_size", "shards"}):
        defaults["shard_records"] = 1
    return parse_options(WriteOptions, {**defaults, **given})


class _Given(Recipe[None, None]):
    """Describes records that the pipeline makes itself."""

    rows_are_sources = True

    def __init__(self, schema: Schema | None, made_by: Recipe[Any, Any] | None) -> None:
        self.kind = made_by.kind if made_by else "table"  # type: ignore[misc]
        self._schema = schema or (made_by.schema if made_by else None)
        self._options = made_by.options if made_by else {}

    @property
    def schema(self) -> Schema | None:
        return self._schema

    @property
    def options(self) -> Mapping[str, Any]:
        return self._options

    def records(self, source: Source[None], span: None) -> Iterator[Record]:
        raise TypeError("its records come from a PCollection")


def _plan(run: Run, parts: Iterable[PartName], classes: Mapping[str, int]) -> tuple[int, bytes]:
    members = [Member(identity, identity, split) for identity, split in sorted(parts) if identity]
    if not members:
        raise DataError(f"WriteDataset was given no records, so nothing was written to {run.output}.")
    if not status.read_ended(run.folder, run.id):
        by_row, splits = RowSplits.of(
            [Source(each.name, None, "", 0, split=each.split) for each in members], run.options
        )
        plan = Plan(members, splits.names, (), classes, (), frozenset(), by_row)
        with locked(run.folder):
            finish_interrupted_switch(run.folder)
            save_plan(run, plan, ())
            forecast = Summary(state="running", kind=run.recipe.kind, output=run.output, runner="beam")
            status.note_started(
                run.folder, status.Started(run_id=run.id, cost_s=0, at=time.time(), detached=False, forecast=forecast)
            )
    return 0, b""


def _report(run: Run) -> Summary:
    summary = status.read_ended(run.folder, run.id)
    if summary is None or summary.state != "published":
        raise DataError(summary.error if summary else f"A later build took over {run.output}.")
    cache.clear(run.cache)  # No later pipeline could reuse it.
    return summary.model_copy(update={"cache": None, "cache_bytes": 0})
