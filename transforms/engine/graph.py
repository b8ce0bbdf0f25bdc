"""The writer as Beam transforms: thin shells on the stages' functions.

The graph is one chain with `GroupByKey` between its stages. It has no tagged outputs, side inputs or `Reshuffle`,
which Dask's runner gets wrong without a word. Only descriptions of units and shards pass along it.
"""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Any

import apache_beam as beam
import cloudpickle
from apache_beam.metrics import Metrics

from shardwright.formats.errors import UsageError
from shardwright.formats.threads import map_unordered
from shardwright.transforms.engine import sandbox, status, versions
from shardwright.transforms.engine.assemble import assemble
from shardwright.transforms.engine.build import build_unit, divide_unit
from shardwright.transforms.engine.layout import lay_out
from shardwright.transforms.engine.plan import load_units
from shardwright.transforms.engine.publish import publish
from shardwright.transforms.engine.run import Run
from shardwright.transforms.engine.shard_plan import ShardPlan
from shardwright.transforms.engine.status import Done
from shardwright.transforms.engine.summary import stopped_by
from shardwright.transforms.engine.units import Unit

METRICS_NAMESPACE = "shardwright"
CLUSTER_LANES = 1 << 16
"""Far more than any cluster has cores. A lane without a task costs nothing."""

# An element is a lane with a pickled task. An empty one keeps the next stage running when there is no task for it.
_Element = tuple[int, bytes]
_Lane = tuple[int, Iterable[bytes]]
_TOKEN = (0, b"")
_MISMATCH_ADVICE = "If the code has just changed, run again. Otherwise rebuild the workers' image, or restart them."
_SCATTER = 40_503  # Keeps the spans of neighbouring lanes apart: 2**16 over the golden ratio.


@dataclass(frozen=True)
class Spread:
    """How work is dealt out.

    A cluster balances keys among its workers, so it gets many lanes with one task at a time in each. The local
    runner deals statically, so it gets one lane, whose tasks go to whichever of its `slots` is free.

    Attributes:
        roots: How many elements the chain starts from. Dask makes no more partitions than that.
    """

    lanes: int
    slots: int = 1
    roots: int = 1


_Step = Callable[[Run, Spread, Any], Iterable[_Element]]


def add_writer(pipeline: Any, run: Run, spread: Spread) -> None:
    """Adds all that follows a saved plan."""
    _ = pipeline | ReadUnits(run, spread) | BuildParts(run, spread) | WriteShards(run, spread)


class _Stage(beam.PTransform):  # type: ignore[misc]  # Beam has no types.
    def __init__(self, run: Run, spread: Spread) -> None:
        super().__init__()
        self._run = run
        self._spread = spread

    def _step(self, label: str, step: _Step) -> Any:
        return label >> beam.FlatMap(partial(_run_step, step, self._run, self._spread)).with_output_types(_Element)


class ReadUnits(_Stage):
    """Reads the units of a saved plan, and cuts their long sources into spans."""

    def expand(self, pipeline: Any) -> Any:
        return (
            pipeline
            | "Start" >> beam.Create(range(self._spread.roots), reshuffle=False)
            | self._step("Read", _read_units)
            | "Deal" >> beam.GroupByKey()
            | self._step("Divide", _divide)
        )


class BuildParts(_Stage):
    """Makes each unit's records and commits them to the cache."""

    def expand(self, units: Any) -> Any:
        return units | "Deal" >> beam.GroupByKey() | self._step("Build", _build)


class WriteShards(_Stage):
    """Waits for all parts, then lays out, assembles and publishes the dataset."""

    def expand(self, built: Any) -> Any:
        return (
            built
            | "AwaitParts" >> beam.GroupByKey()
            | self._step("LayOut", _lay_out)
            | "Deal" >> beam.GroupByKey()
            | self._step("Assemble", _assemble)
            | "AwaitShards" >> beam.GroupByKey()
            | self._step("Publish", _publish)
        )


def _run_step(step: _Step, run: Run, spread: Spread, element: Any) -> Iterator[_Element]:
    try:
        if differing := versions.differences(run.versions):
            if not status.is_over(run):
                error = f"{'; '.join(differing)}. " + _MISMATCH_ADVICE
                status.note_ended(run.folder, run.id, stopped_by(UsageError(error), run.output))
            return
        yield from step(run, spread, element)
    except sandbox.Cancelled:
        raise
    except Exception as error:
        status.note_worker_error(run, error)
        raise


def _deal(tasks: Iterable[object], spread: Spread, first_lane: int = 0) -> Iterator[_Element]:
    yield _TOKEN
    for number, task in enumerate(tasks, first_lane):
        yield number % spread.lanes, cloudpickle.dumps(task)


def _work(run: Run, spread: Spread, function: Callable[[Run, Any], Any], tasks: Iterable[Any]) -> Iterator[Any]:
    def unless_cancelled(task: Any) -> Any:
        sandbox.raise_if_cancelled(run.id)
        return function(run, task)

    return map_unordered(unless_cancelled, tasks, spread.slots)


def _tasks(lane: _Lane) -> list[Any]:
    return [pickle.loads(task) for task in lane[1] if task]


def _read_units(run: Run, spread: Spread, root: int) -> Iterable[_Element]:
    return _deal(load_units(run), spread) if root == 0 and not status.is_over(run) else ()


def _divide(run: Run, spread: Spread, lane: _Lane) -> Iterable[_Element]:
    divided = _work(run, spread, divide_unit, _tasks(lane))
    return _deal((unit for units in divided for unit in units), spread, first_lane=lane[0] * _SCATTER)


def _build(run: Run, spread: Spread, lane: _Lane) -> Iterable[_Element]:
    units: list[Unit] = sorted(_tasks(lane), key=lambda unit: -unit.cost_s)
    done: Done
    for done in _work(run, spread, build_unit, takewhile(lambda _: not status.is_over(run), units)):
        for name, amount in (("records", done.records), ("rejects", done.rejects), ("bytes", done.bytes)):
            Metrics.counter(METRICS_NAMESPACE, name).inc(amount)
    return [_TOKEN]


def _lay_out(run: Run, spread: Spread, lane: _Lane) -> Iterable[_Element]:
    sandbox.release(run.id)
    return _deal(lay_out(run), spread)


def _assemble(run: Run, spread: Spread, lane: _Lane) -> Iterable[_Element]:
    plans: list[ShardPlan] = _tasks(lane)
    cores_each = max(1, spread.slots // max(1, len(plans)))
    list(_work(run, spread, lambda run, plan: assemble(run, plan, cores_each), plans))
    return [_TOKEN]


def _publish(run: Run, spread: Spread, lane: _Lane) -> Iterable[_Element]:
    sandbox.raise_if_cancelled(run.id)
    publish(run)
    return [_TOKEN]
