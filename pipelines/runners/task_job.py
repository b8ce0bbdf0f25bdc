"""Runs a job of the simplest shape on any runner: independent tasks, and then one step that takes all their results."""

import json
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from shardwright.formats import DataError, ShardwrightError, StorageError, UsageError, storage
from shardwright.formats.processes import pool
from shardwright.pipelines import runners
from shardwright.pipelines.runners.graph import Graph
from shardwright.pipelines.runners.options import RunnerOptions
from shardwright.transforms.engine import versions

if TYPE_CHECKING:
    from shardwright.transforms.engine.graph import Workers

_POLL_S = 0.25
_REMOTE_PAUSE_S = 5.0


@dataclass(frozen=True)
class TaskJob:
    """Both functions run in child processes of the workers, and may run twice.

    Attributes:
        name: A word for the job in the engine's list.
        tasks: At least one.
        do_task: Does one task, and returns something small. Large results belong in storage.
        finish: Takes those results in the order of the tasks, and returns JSON values.
        preloads: The modules that a child process imports when it starts.
    """

    name: str
    tasks: Sequence[Any]
    do_task: Callable[[Any], Any]
    finish: Callable[[list[Any]], Any]
    preloads: Sequence[str] = ()


def run_job(
    job: TaskJob,
    options: RunnerOptions,
    beam_args: Sequence[str] = (),
    *,
    scratch: str,
    places: Mapping[str, str],
    on_progress: Callable[[float], object] | None = None,
) -> Any:
    """Returns what the job's `finish` gave, or raises the `DataError` or `UsageError` that ended the job.

    Args:
        scratch: A folder of this run alone that workers can write. It is deleted at the end.
        places: The paths that workers use, by their names in messages.
        on_progress: Is told the share of the tasks that are done.
    """
    if not job.tasks:
        raise ValueError("a job needs at least one task")
    with runners.choose(options, beam_args) as runner:
        runner.check(places)
        if runner.detaches or runner.rehearses:
            raise UsageError(f"{job.name} waits for its result, so it takes no --dry_run or --template_location.")
        graph = _TaskGraph(job, scratch)
        try:
            storage.write(graph.run.path("started"), b"")
            _wait(runner.start(graph), graph, on_progress)
            outcome = json.loads(storage.read(graph.run.path("outcome")))
        finally:
            with suppress(OSError, StorageError):  # The store may be what failed.
                storage.delete_tree(scratch)
    if "error" in outcome:
        raise (UsageError if outcome["is_usage"] else DataError)(outcome["error"])
    return outcome["result"]


@dataclass(frozen=True)
class _Element:
    """A task, or its result. Only a task has a name, by which it is dealt out."""

    number: int
    value: Any
    name: str | None = None


@dataclass(frozen=True)
class _Run:
    """What workers know of the job. Each step takes a group of keyed elements, as the stages of a build do."""

    scratch: str
    children: pool.Pool
    code_version: str

    def path(self, *names: str) -> str:
        return storage.join(self.scratch, *names)

    def is_over(self) -> bool:
        """A launcher that has ended has also removed the mark of its start."""
        return storage.stat(self.path("outcome")) is not None or storage.stat(self.path("started")) is None

    def do_tasks(self, workers: "Workers", group: tuple[int, Any]) -> Iterator[tuple[int, _Element]]:
        for results in workers.map(self._do_task, list(group[1])):
            yield from map(workers.keyed, results)

    def finish(self, group: tuple[int, Any]) -> Iterator[int]:
        results = {result.number: result.value for result in group[1]}
        if not self.is_over():
            with self._noting_errors():
                self._end(result=self._call("finish", [results[number] for number in range(len(results))]))
        yield len(results)

    def _do_task(self, task: _Element) -> list[_Element]:
        if storage.stat(self.path("started")) is None:
            raise FileNotFoundError(2, "this worker cannot see the job's scratch folder", self.scratch)
        if not self.is_over():
            with self._noting_errors():
                result = self._call("do_task", task.value)
                storage.write(self.path("done", str(task.number)), b"")
                return [_Element(task.number, result)]
        return []

    def _call(self, function: str, argument: Any) -> Any:
        versions.require_same({versions.CODE: self.code_version})
        try:
            with self.children.lease() as child:
                return child.call(_call_in_child, function, argument)
        except pool.Died as death:
            raise ShardwrightError(
                f"A process ended with {death}, perhaps for lack of memory. Try fewer --workers."
            ) from death

    @contextmanager
    def _noting_errors(self) -> Iterator[None]:
        """Bad data ends the run with its message, since raising would only bring retries."""
        try:
            yield
        except (DataError, UsageError) as error:
            self._end(error=str(error), is_usage=isinstance(error, UsageError))

    def _end(self, **outcome: Any) -> None:
        if not self.is_over():
            storage.write(self.path("outcome"), json.dumps(outcome).encode())


def _call_in_child(job: TaskJob, function: str, argument: Any) -> Any:
    return getattr(job, function)(argument)


class _TaskGraph(Graph):
    def __init__(self, job: TaskJob, scratch: str) -> None:
        self.id = uuid.uuid4().hex
        self.name = job.name
        self.tasks = job.tasks
        children = pool.Pool(replace(job, tasks=()), job.preloads, id=self.id)
        self.run = _Run(scratch, children, versions.version_of(versions.CODE))

    def add_to(self, pipeline: Any, workers: "Workers") -> None:
        import apache_beam as beam

        tasks = [_Element(number, task, f"task {number}") for number, task in enumerate(self.tasks)]
        keyed = tuple[int, _Element]
        _ = (
            pipeline
            | "ListTasks" >> beam.Create(tasks, reshuffle=False)
            | "Key" >> beam.Map(workers.keyed).with_output_types(keyed)
            | "Deal" >> beam.GroupByKey()
            | "DoTasks" >> beam.FlatMap(partial(self.run.do_tasks, workers)).with_output_types(keyed)
            | "Await" >> beam.GroupByKey()
            | "Finish" >> beam.FlatMap(self.run.finish)
        )

    def warming(self, cores: int) -> AbstractContextManager[None]:
        return self.run.children.warming(min(cores, len(self.tasks)))

    def is_over(self) -> bool:
        return self.run.is_over()


def _wait(execution: runners.Execution, graph: _TaskGraph, on_progress: Callable[[float], object] | None) -> None:
    due_at, pause_s = 0.0, _REMOTE_PAUSE_S if storage.is_remote(graph.run.scratch) else 0
    try:
        while not execution.wait(_POLL_S):
            if on_progress and time.monotonic() >= due_at:
                with suppress(StorageError):  # A missed look is no reason to cancel a job.
                    on_progress(min(1, len(storage.files(graph.run.path("done"))) / len(graph.tasks)))
                due_at = time.monotonic() + pause_s
    except BaseException:
        execution.stop()
        raise
