"""Follows a build by what its folder says: how far it is, and how it ended."""

import os
import time
from collections.abc import Callable
from contextlib import suppress

from shardwright.formats import StorageError, UsageError, storage
from shardwright.pipelines.runners import Execution
from shardwright.transforms.engine import state
from shardwright.transforms.engine.state import BuildFolder, Progress, Started
from shardwright.transforms.engine.state.lock import is_held
from shardwright.transforms.engine.summary import Summary

OnProgress = Callable[[Progress], object] | None

_POLL_S = 0.25
_REMOTE_PAUSE_S = 2.0
_PAUSE_PER_LOOK = 20  # A look lists a mark for every task, so a large job is looked at less often.


def build_status(output: str | os.PathLike[str], *, wait: bool = False, on_progress: OnProgress = None) -> Summary:
    """How the latest build in a folder ended, or how far it is. With `wait`, this returns once it has ended."""
    folder = BuildFolder(storage.absolute(output))
    while True:
        began = time.monotonic()
        summary = _look(folder, on_progress)
        if summary.state != "running" or not wait:
            return summary
        time.sleep(max(_REMOTE_PAUSE_S, _PAUSE_PER_LOOK * (time.monotonic() - began)))


def _look(folder: BuildFolder, on_progress: OnProgress) -> Summary:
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
            f"The job has finished no task for {progress.silent_s / 60:,.0f} minutes, and has probably died. "
            "Finished work is kept: run the same build again to continue."
        )
        return summary.updated(state="failed", exit_status=1, error=error)
    return summary.updated(state="running")


def follow(execution: Execution, folder: BuildFolder, started: Started, on_progress: OnProgress) -> None:
    """Waits for a job that this process has started, and reports its progress meanwhile."""
    due_at, least_s = 0.0, _REMOTE_PAUSE_S if storage.is_remote(folder.output) else 0
    while not execution.wait(_POLL_S):
        if on_progress and (began := time.monotonic()) >= due_at:
            with suppress(StorageError):  # A missed look is no reason to cancel a job.
                on_progress(folder.read_progress(started))
            due_at = began + max(least_s, _PAUSE_PER_LOOK * (time.monotonic() - began))
