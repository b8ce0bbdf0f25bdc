"""How far a build is, and how it ended. Workers leave both in the build folder for whoever asks."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field

from shardwright.formats import storage
from shardwright.formats.errors import StorageError
from shardwright.transforms.engine.state.run import BuildFolder, load, save
from shardwright.transforms.engine.state.summary import Summary, describe

if TYPE_CHECKING:
    from shardwright.transforms.engine.state.run import Run

SILENCE_S = 30 * 60
"""A job that leaves no mark for this long is taken for dead. A cluster may need many minutes to start."""


class Started(BaseModel, frozen=True):
    """The latest run in a build folder. Only that one may publish.

    Attributes:
        forecast: The summary as far as the plan gives it.
    """

    run_id: str
    forecast: Summary
    cost_s: float = 0
    at: float = Field(default_factory=time.time)
    detached: bool = False


class _Ended(BaseModel, frozen=True):
    run_id: str
    summary: Summary


@dataclass(frozen=True)
class Progress:
    """
    Attributes:
        share: Of this run's tasks, by their estimated cost.
        records: Made by this run so far.
        silent_s: The time since a worker last finished a step.
    """

    share: float
    records: int
    rejects: int
    silent_s: float = 0


def note_started(folder: BuildFolder, started: Started) -> None:
    save(folder.path("started.json"), started)


def read_started(folder: BuildFolder) -> Started | None:
    return load(folder.path("started.json"), Started)


def note_done(run: "Run", step: str, cost_s: float = 0, records: int = 0, rejects: int = 0) -> None:
    """The figures are in the file's name, so one listing gives the whole run's progress."""
    name = f"{step}_{cost_s:.6f}_{records}_{rejects}_{time.time():.0f}"
    storage.write(run.scratch("done", name), b"")


def read_progress(folder: BuildFolder, started: Started) -> Progress:
    names = (file.name.split("_") for file in storage.files(folder.scratch(started.run_id, "done")))
    steps = {name[0]: list(map(float, name[1:])) for name in sorted(names) if len(name) == 5}.values()
    cost_s, records, rejects = (sum(step[column] for step in steps) for column in range(3))
    silent_s = time.time() - max(started.at, *(step[3] for step in steps), 0)
    share = min(1.0, cost_s / started.cost_s) if started.cost_s else 1.0
    return Progress(share, int(records), int(rejects), max(0, silent_s))


def is_silent(folder: BuildFolder) -> bool:
    started = read_started(folder)
    return started is None or read_progress(folder, started).silent_s > SILENCE_S


def note_worker_error(run: "Run", error: Exception) -> None:
    """A worker cannot know whether its engine will try again, so this does not end the run."""
    with suppress(OSError, StorageError):
        if read_started(run.folder):
            storage.write(run.scratch("error"), describe(error).encode(errors="backslashreplace"))


def read_worker_error(folder: BuildFolder, run_id: str) -> str | None:
    with suppress(OSError, StorageError):
        return storage.read(folder.scratch(run_id, "error")).decode()
    return None


def note_ended(folder: BuildFolder, run_id: str, summary: Summary) -> None:
    save(folder.path("ended.json"), _Ended(run_id=run_id, summary=summary))


def read_ended(folder: BuildFolder, run_id: str) -> Summary | None:
    ended = load(folder.path("ended.json"), _Ended)
    return ended.summary if ended and ended.run_id == run_id else None


def is_over(run: "Run") -> bool:
    """Whether the run has ended or a later one has taken its place. A stage that runs late then does nothing."""
    started = read_started(run.folder)
    if started is None:
        raise FileNotFoundError(2, "this worker cannot see the build's state", run.folder.path())
    return started.run_id != run.id or read_ended(run.folder, run.id) is not None
