"""The launcher's side of a build: plans it, hands it to a runner, reports how far it is, and cleans up after it."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from shardwright.dataset.manifest import MANIFEST, REJECTS
from shardwright.formats import ShardwrightError, StorageError, UsageError, storage
from shardwright.pipelines import runners
from shardwright.pipelines.options import BuildOptions, read_job_file
from shardwright.pipelines.runners import Execution, Runner
from shardwright.transforms.engine import state
from shardwright.transforms.engine.identity import versions_of
from shardwright.transforms.engine.plan import Plan, Planner
from shardwright.transforms.engine.publish import conclude, finish_publishing
from shardwright.transforms.engine.state import BuildFailed, BuildFolder, Progress, Run, Started, Summary, published
from shardwright.transforms.engine.state.lock import is_held, locked
from shardwright.transforms.inputs.listing import existing_input
from shardwright.transforms.inputs.survey import Survey
from shardwright.transforms.options import WriteOptions, flag, parse_options
from shardwright.transforms.recipe import Job, Search, job_of
from shardwright.transforms.steps.loading import load_steps
from shardwright.transforms.steps.running import Step

__all__ = ["BuildFailed", "build", "build_status", "clean"]

Path = str | os.PathLike[str]
_OnProgress = Callable[[Progress], object] | None

_POLL_S = 0.25
_REMOTE_PAUSE_S = 2.0
_PAUSE_PER_LOOK = 20  # A look lists a mark for every task, so a large job is looked at less often.
_REPAIRS = 3


def build(
    job: str | Job[Any],
    input: Path,
    output: Path,
    *,
    config: Path | None = None,
    beam_args: Sequence[str] = (),
    on_progress: _OnProgress = None,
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
        steps = load_steps(settings.apply)
        runner.check(_places(root, folder, settings, steps))
        existing_input(root)
        if storage.stat(folder.output):
            raise UsageError(f"OUTPUT {folder.output} is a file. Name a folder.")
        writes = not (settings.dry_run or runner.rehearses)
        # The lock comes first where there may be a build to finish. Elsewhere a mistake leaves no folder behind.
        has_lock = writes and storage.is_folder(folder.path())
        if has_lock:
            held.enter_context(_taken_over(folder, by_force=settings.take_over))
        published.require_replaceable(folder, [MANIFEST, REJECTS])

        def make_plan() -> Plan | Summary:
            """Returns the summary where there is nothing to run. The listing is freed before the pipeline starts."""
            nonlocal has_lock
            survey = Survey(_search(root, folder, settings), settings)
            recipe, found = survey.prepare(job)
            if kind not in (None, recipe.kind):
                raise UsageError(f"The kind {kind!r} has a recipe whose kind is {recipe.kind!r}. Give both one name.")
            run = Run(folder.output, settings.only(WriteOptions), versions_of(recipe, settings))
            with survey.naming_other_layouts():
                planner = Planner(run, recipe, found, root, survey, steps)
            if not writes:
                return _rehearse(runner, planner)
            if not has_lock:
                held.enter_context(locked(folder))
                has_lock = True
            if unchanged := planner.find_unchanged():
                folder.note_started(Started(run_id=run.id, forecast=unchanged))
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


def _places(root: str, folder: BuildFolder, options: BuildOptions, steps: Sequence[Step]) -> dict[str, str]:
    named = {flag(name): path for name in options.read_by_workers if (path := getattr(options, name))}
    named |= {f"The file {name} of {step.name}": file.path for step in steps for name, file in step.files.items()}
    return {"INPUT": root, "OUTPUT": folder.output} | {name: storage.absolute(path) for name, path in named.items()}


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


def _execute(runner: Runner, plan: Plan, on_progress: _OnProgress) -> Summary:
    run = plan.run
    started = Started(run_id=run.id, cost_s=plan.work.cost_s if plan.work else 0, forecast=plan.forecast)
    execution = None
    try:
        run.folder.note_started(started)
        execution = runner.start(plan)
        running = plan.forecast.updated(state="running", job=execution.job, progress=0.0)
        if execution.page:
            running = running.updated(notices=(*running.notices, f"The job's page is {execution.page}"))
        if execution.job:
            run.folder.note_started(started.model_copy(update={"forecast": running, "detached": runner.detaches}))
        if runner.detaches:
            return running
        _wait(execution, run.folder, started, on_progress)
    except BaseException as error:
        if execution:
            execution.stop()
        with suppress(OSError, StorageError):  # The store may be what failed.
            run.stop(error)
            if not isinstance(error, Exception):
                state.attach_summary(error, run.folder.summarise_stop(run.folder.read_started() or started, error))
        raise
    summary = run.folder.read_ended(run.id)
    if summary is None:
        raise ShardwrightError(f"A later build took over {run.output}, so this one published nothing.")
    return summary


def _wait(execution: Execution, folder: BuildFolder, started: Started, on_progress: _OnProgress) -> None:
    due_at, least_s = 0.0, _REMOTE_PAUSE_S if storage.is_remote(folder.output) else 0
    while not execution.wait(_POLL_S):
        if on_progress and (began := time.monotonic()) >= due_at:
            with suppress(StorageError):  # A missed look is no reason to cancel a job.
                on_progress(folder.read_progress(started))
            due_at = began + max(least_s, _PAUSE_PER_LOOK * (time.monotonic() - began))


@contextmanager
def _storage_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"{state.describe(error)}. Finished work is kept: mend that, and run the same command again."
        ) from error


def build_status(output: Path, *, wait: bool = False, on_progress: _OnProgress = None) -> Summary:
    """How the latest build in a folder ended, or how far it is. With `wait`, this returns once it has ended."""
    folder = BuildFolder(storage.absolute(output))
    while True:
        began = time.monotonic()
        summary = _look(folder, on_progress)
        if summary.state != "running" or not wait:
            return summary
        time.sleep(max(_REMOTE_PAUSE_S, _PAUSE_PER_LOOK * (time.monotonic() - began)))


def _look(folder: BuildFolder, on_progress: _OnProgress) -> Summary:
    held = is_held(folder)  # Asked first, so that a build which ends just now is not taken for killed.
    started = folder.read_started()
    if started is None:
        raise UsageError(f"No build has started in {folder.output}.")
    progress = folder.read_progress(started)
    if ended := folder.read_ended(started.run_id):
        return ended
    if on_progress:
        on_progress(progress)
    notices = list(started.forecast.notices)
    if error := folder.read_worker_error(started.run_id):
        notices.append(f"A worker failed, and its engine may try again: {error}")
    if not held and started.forecast.runner == "direct":
        return folder.summarise_stop(started, KeyboardInterrupt())
    summary = started.forecast.updated(progress=progress.share, records=progress.records, notices=tuple(notices))
    if not held and progress.silent_s > state.SILENCE_S:
        error = (
            f"The job has finished no step for {progress.silent_s / 60:,.0f} minutes, and has probably died. "
            "Finished work is kept: run the same build again to continue."
        )
        return summary.updated(state="failed", exit_status=1, error=error)
    return summary.updated(state="running")


@contextmanager
def _taken_over(folder: BuildFolder, *, by_force: bool = False) -> Iterator[None]:
    """Holds a folder that was built in before, with its last run ended and its dataset whole."""
    published.manifest(folder)  # Refuses a newer format, whose state this code could misread.
    with locked(folder):
        started = folder.read_started()
        if started and not folder.read_ended(started.run_id):
            if started.detached and not (by_force or folder.is_silent()):
                raise UsageError(
                    f"The detached job {started.forecast.job} is writing to {folder.output}. "
                    "Follow it with `shardwright status`, or build with --take-over if it has died."
                )
            # Its workers may have outlived their launcher.
            folder.note_ended(started.run_id, folder.summarise_stop(started, KeyboardInterrupt()))
        finish_publishing(folder)
        yield


def clean(output: Path, *, cache: Path | None = None) -> int:
    """Removes the work of a build that did not publish, or the cache that is named, and returns the bytes freed."""
    folder = BuildFolder(storage.absolute(output))
    if not storage.is_folder(folder.path()):
        raise UsageError(f"Nothing was built in {folder.output}, so there is nothing to clean.")
    with _taken_over(folder):
        location = storage.absolute(cache) if cache else folder.default_cache
        freed = state.cache_size(location)
        state.clear_cache(location)
        folder.clear_scratch()
    return freed
