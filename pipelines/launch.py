"""The launcher's side of a build: plans it, hands it to a runner, and cleans up after it."""

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from shardwright.dataset.manifest import MANIFEST, REJECTS
from shardwright.formats import ShardwrightError, StorageError, UsageError, storage
from shardwright.pipelines import runners
from shardwright.pipelines.options import BuildOptions, read_job_file
from shardwright.pipelines.rebuilding import Guard, describe_request, repeated_options, request_to_repeat
from shardwright.pipelines.runners import Runner
from shardwright.pipelines.runners.graph import BuildGraph
from shardwright.pipelines.status import OnProgress, follow
from shardwright.transforms.engine import state
from shardwright.transforms.engine.identity import versions_of
from shardwright.transforms.engine.plan import Plan, Planner
from shardwright.transforms.engine.publish import conclude, finish_publishing
from shardwright.transforms.engine.state import BuildFolder, Run, Started, published
from shardwright.transforms.engine.state.lock import locked
from shardwright.transforms.engine.state.requests import note_request
from shardwright.transforms.engine.summary import BuildFailed, Summary, attach_summary, describe
from shardwright.transforms.inputs.archives import ArchiveFolders
from shardwright.transforms.inputs.classes import KeptClasses, check_published
from shardwright.transforms.inputs.listing import existing_input
from shardwright.transforms.inputs.survey import Survey
from shardwright.transforms.options import WriteOptions, flag, parse_options
from shardwright.transforms.recipe import Job, Search, job_of
from shardwright.transforms.steps.loading import load_steps
from shardwright.transforms.steps.running import Step, with_step_names

__all__ = ["BuildFailed", "build", "clean", "rebuild"]

Path = str | os.PathLike[str]


_REPAIRS = 3


def build(
    job: str | Job[Any],
    input: Path,
    output: Path,
    *,
    config: Path | None = None,
    beam_args: Sequence[str] = (),
    on_progress: OnProgress = None,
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
    given = (read_job_file(os.fspath(config)) if config else {}) | options
    return _Launch(job, input, output, given, beam_args, on_progress).run()


def rebuild(
    output: Path,
    *,
    input: Path | None = None,
    job: Job[Any] | None = None,
    config: Path | None = None,
    beam_args: Sequence[str] = (),
    on_progress: OnProgress = None,
    **options: Any,
) -> Summary:
    """Repeats the build that made the dataset in a folder, as `shardwright rebuild` does. Classes keep their ids.

        summary = rebuild("out", frames=8, limit=None)

    Args:
        input: Where INPUT is now, if it has moved.
        job: Is needed only if that build was given a job, and not the name of a kind.
        options: They override those of that build, and None takes one away. The rest is as in `build`.
    """
    with _storage_errors():
        last = request_to_repeat(BuildFolder(storage.absolute(output)))
    if not (chosen := job or last.kind):
        raise UsageError(f"{output} was built by a job of your own. Call rebuild from Python, with job=.")
    overrides = (read_job_file(os.fspath(config)) if config else {}) | options
    given = repeated_options(last, overrides, beam_args)
    return _Launch(chosen, input or last.input, output, given, beam_args, on_progress, overrides.keys()).run()


class _Launch:
    """One call of `build` or `rebuild`.

    Args:
        overrides: For `rebuild`, the options that were given to it.
    """

    def __init__(
        self,
        job: str | Job[Any],
        input: Path,
        output: Path,
        given: Mapping[str, Any],
        beam_args: Sequence[str],
        on_progress: OnProgress,
        overrides: Collection[str] | None = None,
    ) -> None:
        self._began = time.monotonic()
        self._kind = job if isinstance(job, str) else None
        self._job = job_of(job) if isinstance(job, str) else job
        self._given, self._beam_args, self._on_progress, self._overrides = given, beam_args, on_progress, overrides
        self._settings: BuildOptions = parse_options(self._job.options, given)
        self._root, self._folder = storage.absolute(input), BuildFolder(storage.absolute(output))
        self._held = ExitStack()
        self._has_lock = False

    def run(self) -> Summary:
        settings, folder = self._settings, self._folder
        with _storage_errors(), self._held:
            runner = self._held.enter_context(runners.choose(settings, self._beam_args))
            steps = load_steps(settings.apply)
            runner.check(_places(self._root, folder, settings, steps))
            self._require_input()
            if storage.stat(folder.output):
                raise UsageError(f"OUTPUT {folder.output} is a file. Name a folder.")
            writes = not (settings.dry_run or runner.rehearses)
            # The lock comes first where there may be a build to finish. Elsewhere a mistake leaves no folder behind.
            if writes and storage.is_folder(folder.path()):
                self._held.enter_context(_taken_over(folder, by_force=settings.take_over))
                self._has_lock = True
            published.require_replaceable(folder, [MANIFEST, REJECTS])
            if not writes:
                return self._rehearse(runner, self._planner(steps))
            attempt = self._try if settings.trial else self._build
            for _ in range(1 + _REPAIRS):
                summary = attempt(runner, steps)
                if summary.state != "damaged":  # Damaged work is deleted or marked, so a new plan has it done again.
                    break
        if summary.state not in ("published", "running", "trial"):
            raise BuildFailed(summary)
        return summary

    def _require_input(self) -> None:
        try:
            existing_input(self._root)
        except ShardwrightError as error:
            if self._overrides is None:
                raise
            raise type(error)(f"{error} If it has moved, say where to with --input.") from None

    def _planner(self, steps: Sequence[Step], archive_folders: ArchiveFolders | None = None) -> Planner:
        """Finds the sources, and stops a build that would discard the published dataset or its class ids unasked."""
        settings, folder = self._settings, self._folder
        request = describe_request(self._kind, self._root, settings, self._given, self._beam_args)
        is_deliberate = settings.replace or settings.trial or self._overrides is not None
        guard = Guard(None if is_deliberate else published.manifest(folder), folder, request, settings, self._given)
        guard.check_request()
        search = self._search()
        survey = Survey(search, settings, archive_folders)
        recipe, found = survey.prepare(self._job)
        if self._kind not in (None, recipe.kind):
            raise UsageError(f"The kind {self._kind!r} has a recipe whose kind is {recipe.kind!r}. Give both one name.")
        guard.check_sources(recipe.dataset_kind, with_step_names(recipe.options, steps), found)
        if self._overrides is not None and "classes" not in self._overrides:
            check_published(found.classes, search.published_classes)
        unsaid = {name: value for name, value in found.defaults.items() if name not in settings.model_fields_set}
        writing = settings.only(WriteOptions).model_copy(update=unsaid)
        run = Run(folder.output, writing, versions_of(recipe, writing), request=request, replaces=settings.replace)
        with survey.naming_other_layouts():
            choices: dict[str, Any] = {"exclude_from": settings.exclude_from, "stratify": settings.stratify}
            return Planner(run, recipe, found, self._root, survey, steps, **choices)

    def _search(self) -> Search:
        current = None if self._settings.replace else published.manifest(self._folder)
        classes = current.classes if current else {}
        own = {_resolved(path) for path in (self._folder.output, self._settings.cache) if path}
        is_rebuild = self._overrides is not None
        return Search(self._root, lambda path: _resolved(path) in own, KeptClasses(classes) if is_rebuild else classes)

    def _rehearse(self, runner: Runner, planner: Planner) -> Summary:
        plan = _unstored_plan(runner, planner)
        if not self._settings.dry_run:
            runner.start(BuildGraph(plan))
        return plan.forecast.updated(notices=(*plan.forecast.notices, *planner.class_notices()))

    def _begin(self, steps: Sequence[Step]) -> Planner:
        """Plans the build, and takes the folder's lock once the plan has raised no error."""
        cache = storage.absolute(self._settings.cache or self._folder.default_cache)
        copies = storage.join(cache, state.WORK_FOLDER, "archives")
        planner = self._planner(steps, ArchiveFolders(self._folder.path("archives"), copies))
        if not self._has_lock:
            self._held.enter_context(locked(self._folder))
            self._has_lock = True
        if published.manifest(self._folder) is None:
            note_request(self._folder, planner.run.request)
        return planner

    def _build(self, runner: Runner, steps: Sequence[Step]) -> Summary:
        planner, folder = self._begin(steps), self._folder
        if unchanged := planner.find_unchanged():
            note_request(folder, planner.run.request, published.manifest(folder))
            folder.note_started(Started(run_id=planner.run.id, forecast=unchanged))
            return conclude(planner.run, unchanged)
        storage.delete_tree(folder.path("runs"))
        plan = _stored_plan(runner, planner)
        del planner  # The listing is freed before the pipeline starts.
        return _execute(runner, plan, self._on_progress)

    def _try(self, runner: Runner, steps: Sequence[Step]) -> Summary:
        from shardwright.pipelines.trial import Trial

        planner = self._begin(steps)
        trial = Trial(planner, _unstored_plan(runner, planner), self._settings.trial or 0)
        summary = _execute(runner, _stored_plan(runner, trial.planner), self._on_progress)
        return trial.conclude(summary, runner.cores, time.monotonic() - self._began)


def _places(root: str, folder: BuildFolder, options: BuildOptions, steps: Sequence[Step]) -> dict[str, str]:
    named: dict[str, str] = {}
    for name in options.read_by_workers:
        if isinstance(value := getattr(options, name), tuple):
            named |= {f"{flag(name)} {path}": path for path in value}
        elif value:
            named[flag(name)] = value
    named |= {f"The file {name} of {step.name}": file.path for step in steps for name, file in step.files.items()}
    return {"INPUT": root, "OUTPUT": folder.output} | {name: storage.absolute(path) for name, path in named.items()}


def _resolved(path: str) -> str:
    return storage.absolute(path) if storage.is_remote(path) else os.path.realpath(storage.absolute(path))


def _stored_plan(runner: Runner, planner: Planner) -> Plan:
    with storage.create(planner.path) as file:
        return planner.plan(runner.options.runner, runner.cores, file)


def _unstored_plan(runner: Runner, planner: Planner) -> Plan:
    """Returns a plan whose figures hold, but which no worker could follow."""
    with open(os.devnull, "wb") as nowhere:
        return planner.plan(runner.options.runner, runner.cores, nowhere, will_run=runner.rehearses)


def _execute(runner: Runner, plan: Plan, on_progress: OnProgress) -> Summary:
    run = plan.run
    started = Started(run_id=run.id, cost_s=plan.work.cost_s if plan.work else 0, forecast=plan.forecast)
    execution = None
    try:
        run.folder.note_started(started)
        execution = runner.start(BuildGraph(plan))
        running = plan.forecast.updated(state="running", job=execution.job, progress=0.0)
        if execution.page:
            running = running.updated(notices=(*running.notices, f"The job's page is {execution.page}"))
        if execution.job:
            run.folder.note_started(started.model_copy(update={"forecast": running, "detached": runner.detaches}))
        if runner.detaches:
            return running
        follow(execution, run.folder, started, on_progress)
    except BaseException as error:
        if execution:
            execution.stop()
        with suppress(OSError, StorageError):  # The store may be what failed.
            run.stop(error)
            if not isinstance(error, Exception):
                attach_summary(error, run.folder.summarise_stop(run.folder.read_started() or started, error))
        raise
    summary = run.folder.read_ended(run.id)
    if summary is None:
        raise ShardwrightError(f"A later build took over {run.output}, so this one published nothing.")
    return summary


@contextmanager
def _storage_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StorageError(
            f"{describe(error)}. Finished work is kept: fix that, and run the same command again."
        ) from error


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
