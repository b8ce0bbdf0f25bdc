"""The five stages as Beam transforms.

The graph is one chain of keyed elements, with a `GroupByKey` before each stage's work. It has no tagged outputs, side
inputs or `Reshuffle`, which Dask's runner gets wrong without a word. Records travel through storage, never along it.
"""

import pickle
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar, cast

import apache_beam as beam
import cloudpickle
import pyarrow as pa
from apache_beam.metrics import Metrics

from shardwright.formats.errors import DataError, UsageError
from shardwright.formats.processes import pool
from shardwright.formats.threads import map_ordered, usable_cores
from shardwright.transforms.engine import versions
from shardwright.transforms.engine.build_parts import build_parts
from shardwright.transforms.engine.parts import Part
from shardwright.transforms.engine.plan import Plan
from shardwright.transforms.engine.plan_shards import ShardPlan, plan_shards
from shardwright.transforms.engine.publish import publish
from shardwright.transforms.engine.state import Run
from shardwright.transforms.engine.statistics import described_fields
from shardwright.transforms.engine.summary import BuildFailed, Damaged, Summary
from shardwright.transforms.engine.tasks import Decode, Task, cut_into_spans
from shardwright.transforms.engine.write_shards import Shard, write_shard
from shardwright.transforms.hashing import record_hash

Element = TypeVar("Element")
Result = TypeVar("Result")

METRICS_NAMESPACE = "shardwright"

_CLUSTER_KEYS = 1 << 16  # This is far more than any cluster has cores, and a key without an element costs nothing.


@dataclass(frozen=True)
class Workers:
    """Says how a runner is given work.

    A cluster balances keys among its workers, so it gets many keys and one element at a time under each. The local
    runner deals out work statically, so it gets one key, whose elements go to whichever of some threads is free.

    Attributes:
        threads: The number of the local runner's threads, or None on a cluster.
        roots: How many elements the chain starts from. Dask makes no more partitions than that.
    """

    threads: int | None = None
    roots: int = 1

    @classmethod
    def of(cls, pipeline: Any) -> "Workers":
        """Returns the workers that suit the runner of a user's own pipeline."""
        is_local = type(pipeline.runner).__name__.endswith(("FnApiRunner", "DirectRunner"))
        return cls(threads=usable_cores() if is_local else None)

    def keyed(self, element: Element) -> tuple[int, Element]:
        """Pairs an element with the key that it is dealt out by. Those without a name are all awaited in one place."""
        name = None if self.threads else getattr(element, "name", None)
        return record_hash(name) % _CLUSTER_KEYS if name else 0, element

    def map(self, function: Callable[[Element], Result], elements: list[Element]) -> Iterator[Result]:
        return map_ordered(function, elements, self.threads or 1, ahead=len(elements))


def refuse_dask(pipeline: Any, transform: str) -> None:
    if type(pipeline.runner).__name__ == "DaskRunner":
        raise UsageError(
            f"{transform} cannot run on Dask, whose Beam runner loses records from a graph that branches. "
            "Use `shardwright build --runner dask`, or another runner."
        )


_StageFunction = Callable[[Plan, Workers, list[Any]], Iterable[Any]]


def add_build(pipeline: Any, plan: Plan, workers: Workers) -> None:
    """Adds the whole graph of a build whose plan is stored."""
    _ = (
        pipeline
        | ReadTasks(plan, workers)
        | BuildParts(plan, workers)
        | PlanShards(plan, workers)
        | WriteShards(plan, workers)
        | Publish(plan, workers)
    )


class _PackedPlan:
    """Holds a plan as compressed bytes.

    Beam pickles each transform several times and compresses it with bzip2, which takes seconds for a wide schema.
    """

    def __init__(self, plan: Plan) -> None:
        self._data = zlib.compress(cloudpickle.dumps(plan), 1)

    def __getstate__(self) -> dict[str, bytes]:
        return {"_data": self._data}

    @cached_property
    def plan(self) -> Plan:
        return cast(Plan, pickle.loads(zlib.decompress(self._data)))


class _Stage(beam.PTransform):  # type: ignore[misc]  # Beam has no types.
    def __init__(self, plan: Plan, workers: Workers) -> None:
        super().__init__()
        self._plan = plan
        self._workers = workers

    def _for_each_group(self, label: str, function: _StageFunction, gives: Any) -> Any:
        """Returns a transform that runs `function(plan, workers, elements)` on each group, and keys its results."""
        transform = beam.FlatMap(partial(_run_on_group, function, _PackedPlan(self._plan), self._workers))
        return label >> transform.with_output_types(tuple[int, gives])


class ReadTasks(_Stage):
    """Gives each `Task` of the plan, with long sources cut into spans."""

    def expand(self, pipeline: Any) -> Any:
        # An impulse starts sooner, but Dask needs an element for each of its partitions.
        roots = beam.Impulse() if self._workers.threads else beam.Create(range(self._workers.roots), reshuffle=False)
        return (
            pipeline
            | "Start" >> roots
            | self._for_each_group("Read", _read_tasks, Task)
            | "Deal" >> beam.GroupByKey()
            | self._for_each_group("CutIntoSpans", _cut_into_spans, Task)
        )


class BuildParts(_Stage):
    """Does each `Task`, and gives a `Part` with its finished records."""

    def expand(self, tasks: Any) -> Any:
        return tasks | "Deal" >> beam.GroupByKey() | self._for_each_group("Build", _build_parts, Part)


class PlanShards(_Stage):
    """Waits for every `Part`, applies the reject limit, and gives a `ShardPlan` for each range of the order."""

    def expand(self, parts: Any) -> Any:
        return parts | "Await" >> beam.GroupByKey() | self._for_each_group("Plan", _plan_shards, ShardPlan)


class WriteShards(_Stage):
    """Stages the file of each `ShardPlan`, and gives it as a `Shard`."""

    def expand(self, plans: Any) -> Any:
        return plans | "Deal" >> beam.GroupByKey() | self._for_each_group("Write", _write_shards, Shard)


class Publish(_Stage):
    """Waits for every `Shard`, publishes the dataset, and gives its `Summary`."""

    def expand(self, shards: Any) -> Any:
        return shards | "Await" >> beam.GroupByKey() | self._for_each_group("Publish", _publish, Summary)


def _read_tasks(plan: Plan, workers: Workers, roots: list[int | bytes]) -> Iterable[Task]:
    """Loads the stored tasks. Only the first root does so: the number 0, or the empty impulse."""
    return plan.work.tasks.load() if plan.work and not any(roots) else ()


def _cut_into_spans(plan: Plan, workers: Workers, tasks: list[Task]) -> Iterator[Task]:
    def cut(task: Task) -> Iterable[Task]:
        return cut_into_spans(plan.work.children, task) if plan.work and isinstance(task, Decode) else [task]

    return (task for spans in workers.map(cut, tasks) for task in spans)


def _build_parts(plan: Plan, workers: Workers, tasks: list[Task]) -> Iterator[Part]:
    def build(task: Task) -> list[Part]:
        with _noting_errors(plan.run):
            if plan.work and _goes_on(plan.run):
                return build_parts(plan.run, plan.work, task)
        return []

    for parts in workers.map(build, sorted(tasks, key=lambda task: -task.cost_s)):
        for part in parts:
            for name, amount in (("records", part.records), ("rejects", part.rejects), ("bytes", part.bytes)):
                Metrics.counter(METRICS_NAMESPACE, name).inc(amount)
            yield part


def _plan_shards(plan: Plan, workers: Workers, parts: list[Part]) -> list[ShardPlan]:
    pool.release(plan.run.id)
    return plan_shards(plan, parts)


def _write_shards(plan: Plan, workers: Workers, plans: list[ShardPlan]) -> Iterator[Shard]:
    cores = max(1, (workers.threads or 1) // len(plans))
    return workers.map(partial(write_shard, plan.run, described_fields(plan.manifest), cores=cores), plans)


def _publish(plan: Plan, workers: Workers, shards: list[Shard]) -> list[Summary]:
    summary = publish(plan, shards)
    return [summary] if summary else []


def _run_on_group(function: _StageFunction, packed: _PackedPlan, workers: Workers, group: Any) -> Iterator[Any]:
    """Runs a stage's function on one group and keys its results. A late or repeated call finds the run over."""
    plan = packed.plan
    with _noting_errors(plan.run):
        if _goes_on(plan.run):
            versions.require_same(plan.run.versions)
            pa.system_memory_pool().release_unused()  # What the last stage's threads freed is of no use to this one's.
            elements = list(group[1]) if isinstance(group, tuple) else [group]
            yield from map(workers.keyed, function(plan, workers, elements))


def _goes_on(run: Run) -> bool:
    pool.raise_if_cancelled(run.id)
    return not run.is_over()


@contextmanager
def _noting_errors(run: Run) -> Iterator[None]:
    """Bad data ends the run with a summary, since raising would only bring retries. Other faults are raised."""
    try:
        yield
    except (DataError, UsageError, BuildFailed, Damaged) as error:
        run.stop(error)
    except pool.Cancelled:
        raise
    except Exception as error:
        run.note_worker_error(error)
        raise
