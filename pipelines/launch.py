"""Runs a job from end to end: plans it here, hands the rest to a runner, and reports how it ended."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from shardwright.dataset.manifest import MANIFEST, REJECTS
from shardwright.formats import storage
from shardwright.formats.errors import ShardwrightError, StorageError, UsageError
from shardwright.pipelines import runners
from shardwright.pipelines.options import BuildOptions, read_job_file
from shardwright.pipelines.runners import Runner
from shardwright.pipelines.upkeep import ProgressPoll, taken_over
from shardwright.transforms.engine.identity import versions_of
from shardwright.transforms.engine.plan import Plan, Planner
from shardwright.transforms.engine.publish import conclude
from shardwright.transforms.engine.state import published, status
from shardwright.transforms.engine.state.lock import locked
from shardwright.transforms.engine.state.run import BuildFolder, Run
from shardwright.transforms.engine.state.status import Progress, Started
from shardwright.transforms.engine.state.summary import BuildFailed, Summary, describe, stopped_by
from shardwright.transforms.inputs.listing import existing_input
from shardwright.transforms.job import Job, Search, job_of
from shardwright.transforms.option_types import flag, parse_options
from shardwright.transforms.options import WriteOptions

__all__ = ["BuildFailed", "build"]

Path = str | os.PathLike[str]

_POLL_S = 0.25
_REPAIRS = 3


def build(
    job: str | Job[Any],
    input: Path,
    output: Path,
    *,
    config: Path | None = None,
    beam_args: Sequence[str] = (),
    on_progress: Callable[[Progress], object] | None = None,
    **options: Any,
) -> Summary:
    """Builds a dataset, as `shardwright build` does.

        summary = build("clips", "videos", "out", frames=16, splits={"train": 0.9, "val": 0.1})

    Args:
        job: The name of a kind, or a job of your own.
        config: A job file, whose options the keyword arguments override.
        beam_args: Beam's own flags.
        on_progress: Called a few times a second while the pipeline runs.
        options: The job's options, named as its flags are.

    Raises:
        ShardwrightError: For any expected failure; `BuildFailed` where there is a summary of the work.
    """
    kind, job = (job, job_of(job)) if isinstance(job, str) else (None, job)
    settings = parse_options(job.options, (read_job_file(os.fspath(config)) if config else {}) | options)
    root, folder = storage.absolute(input), BuildFolder(storage.absolute(output))
    with _storage_errors(), ExitStack() as held:
        runner = held.enter_context(runners.choose(settings, beam_args))
        runner.check(_places(root, folder, settings))
        _require_places(root, folder)
        writes = not (settings.dry_run or runner.rehearses)
        # The lock comes first where there may be a build to finish. Elsewhere a mistake leaves no folder behind.
        has_lock = writes and storage.is_folder(folder.path())
        if has_lock:
            held.enter_context(taken_over(folder, by_force=settings.take_over))
        published.require_replaceable(folder, [MANIFEST, REJECTS])

        def make_plan() -> Plan | Summary:
            """Returns the summary where there is nothing to run. The listing is freed before the pipeline starts."""
            nonlocal has_lock
            recipe, found = job.prepare(_search(root, folder, settings), settings)
            if kind not in (None, recipe.kind):
                raise UsageError(f"The kind {kind!r} has a recipe whose kind is {recipe.kind!r}. Give both one name.")
            run = Run(folder.output, settings.only(WriteOptions), versions_of(recipe, settings))
            planner = Planner(run, recipe, found, root)
            if not writes:
                return _rehearse(runner, planner)
            if not has_lock:
                held.enter_context(locked(folder))
                has_lock = True
            if unchanged := planner.find_unchanged():
                status.note_started(folder, Started(run_id=run.id, forecast=unchanged))
                return conclude(run, unchanged)
            storage.delete_tree(folder.path("runs"))
            with storage.create(planner.path) as file:
                return planner.plan(settings.runner, runner.cores, file)

        for _ in range(1 + _REPAIRS):
            planned = make_plan()
            summary = _execute(runner, planned, on_progress) if isinstance(planned, Plan) else planned
            if summary.state != "damaged":  # Damaged work is deleted or marked, so a new plan has it done again.
                break
    if summary.state not in ("published", "running", "planned"):
        raise BuildFailed(summary)
    return summary


def _places(root: str, folder: BuildFolder, options: BuildOptions) -> dict[str, str]:
    named = {flag(name): path for name in options.read_by_workers if (path := getattr(options, name))}
    return {"INPUT": root, "OUTPUT": folder.output} | {name: storage.absolute(path) for name, path in named.items()}


def _require_places(root: str, folder: BuildFolder) -> None:
    existing_input(root)
    if storage.stat(folder.output):
        raise UsageError(f"OUTPUT {folder.output} is a file. Name a folder.")


def _search(root: str, folder: BuildFolder, options: BuildOptions) -> Search:
    current = published.manifest(folder)
    own = {_resolved(path) for path in (folder.output, options.cache) if path}
    return Search(root, lambda path: _resolved(path) in own, current.classes if current else {})


def _resolved(path: str) -> str:
    return storage.absolute(path) if storage.is_remote(path) else os.path.realpath(storage.absolute(path))


def _rehearse(runner: Runner, planner: Planner) -> Summary:
    with open(os.devnull, "wb") as nowhere:
        plan = planner.plan(runner.options.runner, runner.cores, nowhere)
    if not runner.options.dry_run:
        runner.start(plan)
    return plan.forecast


def _execute(runner: Runner, plan: Plan, on_progress: Callable[[Progress], object] | None) -> Summary:
    run = plan.run
    started = Started(run_id=run.id, cost_s=plan.cost_s, forecast=plan.forecast)
    execution = None
    try:
        status.note_started(run.folder, started)
        execution = runner.start(plan)
        running = started.forecast.model_copy(update={"state": "running", "job": execution.job, "progress": 0.0})
        if execution.job:
            status.note_started(
                run.folder, started.model_copy(update={"forecast": running, "detached": runner.detaches})
            )
        if runner.detaches:
            return running
        look = ProgressPoll(run.folder, started, on_progress)
        while not execution.wait(_POLL_S):
            look()
    except BaseException as error:
        if execution:
            execution.stop()
        with suppress(OSError, StorageError):  # The store may be what failed.
            if not status.is_over(run):
                status.note_ended(run.folder, run.id, stopped_by(error, run.output))
        raise
    summary = status.read_ended(run.folder, run.id)
    if summary is None:
        raise ShardwrightError(f"A later build took over {run.output}, so this one published nothing.")
    return summary


@contextmanager
def _storage_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"{describe(error)}. Finished work is kept: mend that, and run the same command again."
        ) from error
