"""Looks after an output folder from outside a build: follows its progress, takes it over, and cleans it."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from shardwright.formats import storage
from shardwright.formats.errors import StorageError, UsageError
from shardwright.transforms.engine.publish import finish_publishing
from shardwright.transforms.engine.state import published, status
from shardwright.transforms.engine.state.lock import is_held, locked
from shardwright.transforms.engine.state.run import BuildFolder, cache_size, clear_cache
from shardwright.transforms.engine.state.status import Progress, Started
from shardwright.transforms.engine.state.summary import Summary, stopped_by

_REMOTE_PAUSE_S = 2.0
_PAUSE_PER_LOOK = 20  # A look lists a mark for every unit, so a large job is looked at less often.


class ProgressPoll:
    """Can be called as often as one likes. It reports the progress whenever another look is due."""

    def __init__(self, folder: BuildFolder, started: Started, report: Callable[[Progress], object] | None) -> None:
        self._folder = folder
        self._started = started
        self._report = report
        self._due_at = 0.0

    def __call__(self) -> None:
        began = time.monotonic()
        if self._report is None or began < self._due_at:
            return
        with suppress(StorageError):  # A missed look is no reason to cancel a job.
            self._report(status.read_progress(self._folder, self._started))
        least_s = _REMOTE_PAUSE_S if storage.is_remote(self._folder.output) else 0
        self._due_at = began + max(least_s, _PAUSE_PER_LOOK * (time.monotonic() - began))


def build_status(
    output: str | os.PathLike[str], *, wait: bool = False, on_progress: Callable[[Progress], object] | None = None
) -> Summary:
    """How the latest build in a folder ended, or how far it is. With `wait`, this returns once it has ended."""
    folder = BuildFolder(storage.absolute(output))
    while True:
        began = time.monotonic()
        summary = _look(folder, on_progress)
        if summary.state != "running" or not wait:
            return summary
        time.sleep(max(_REMOTE_PAUSE_S, _PAUSE_PER_LOOK * (time.monotonic() - began)))


def _look(folder: BuildFolder, on_progress: Callable[[Progress], object] | None) -> Summary:
    held = is_held(folder)  # Asked first, so that a build which ends just now is not taken for killed.
    started = status.read_started(folder)
    if started is None:
        raise UsageError(f"No build has started in {folder.output}.")
    progress = status.read_progress(folder, started)
    if ended := status.read_ended(folder, started.run_id):
        return ended
    if on_progress:
        on_progress(progress)
    notices = list(started.forecast.notices)
    if error := status.read_worker_error(folder, started.run_id):
        notices.append(f"A worker failed, and its engine may try again: {error}")
    figures = {"progress": progress.share, "records": progress.records, "state": "running"}
    if not held and started.forecast.runner == "direct":
        return stopped_by(KeyboardInterrupt(), folder.output).model_copy(update={"progress": progress.share})
    if not held and progress.silent_s > status.SILENCE_S:
        error = (
            f"The job has finished no step for {progress.silent_s / 60:,.0f} minutes, and has probably died. "
            "Finished work is kept: run the same build again to continue."
        )
        figures |= {"state": "failed", "exit_status": 1, "error": error}
    return started.forecast.model_copy(update={**figures, "notices": tuple(notices)})


@contextmanager
def taken_over(folder: BuildFolder, *, by_force: bool = False) -> Iterator[None]:
    """Holds a folder that was built in before, with its last run ended and its dataset whole."""
    published.manifest(folder)  # Refuses a newer format, whose state this code could misread.
    with locked(folder):
        started = status.read_started(folder)
        if started and not status.read_ended(folder, started.run_id):
            if started.detached and not (by_force or status.is_silent(folder)):
                raise UsageError(
                    f"The detached job {started.forecast.job} is writing to {folder.output}. "
                    "Follow it with `shardwright status`, or build with --take-over if it has died."
                )
            # Its workers may have outlived their launcher.
            status.note_ended(folder, started.run_id, stopped_by(KeyboardInterrupt(), folder.output))
        finish_publishing(folder)
        yield


def clean(output: str | os.PathLike[str], *, cache: str | os.PathLike[str] | None = None) -> int:
    """Removes the work of a build that did not publish, or the cache that is named, and returns the bytes freed."""
    folder = BuildFolder(storage.absolute(output))
    if not storage.is_folder(folder.path()):
        raise UsageError(f"Nothing was built in {folder.output}, so there is nothing to clean.")
    with taken_over(folder):
        location = storage.absolute(cache) if cache else folder.default_cache
        freed = cache_size(location)
        clear_cache(location)
        folder.clear_scratch()
    return freed
