"""The state of a build in `OUTPUT/.shardwright`: which run is at work there, how far it is, and how it ended.

Beside it, `published` knows the dataset's files and `requests` how it was built. `lock` keeps other builds out, and
`stored` passes on large values.
"""

import json
import os
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic import BaseModel, Field

from shardwright.dataset.manifest import BUILD_FOLDER
from shardwright.formats import StorageError, storage
from shardwright.transforms.engine.summary import BuildFailed, Summary, describe, stopped_by
from shardwright.transforms.options import WriteOptions

Model = TypeVar("Model", bound=BaseModel)

STAGED = f"{BUILD_FOLDER}/staged"
"""Where in OUTPUT a finished file waits to be published. It outlives a run that is killed."""

WORK_FOLDER = "shardwright-work"
"""The one folder of a cache that Shardwright writes to or deletes from."""

SILENCE_S = 30 * 60
"""A job that leaves no mark for this long is taken for dead. A cluster may need many minutes to start."""


class Request(BaseModel, frozen=True):
    """What a build was asked to do.

    Attributes:
        kind: None for a job that was given as an object.
        options: Those that were stated, as JSON values and with absolute paths.
        withheld: The names of further options, whose values are code or may be secret. So may Beam's.
    """

    kind: str | None
    input: str
    options: dict[str, Any]
    withheld: tuple[str, ...] = ()
    has_beam_args: bool = False


class Started(BaseModel, frozen=True):
    """The latest run in a build folder. Only that one may publish. Its `forecast` is the summary that the plan gave."""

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
    """Says how far a run is.

    Attributes:
        share: Of this run's tasks, by their estimated cost.
        records: Made by this run so far.
        silent_s: The time since a worker last finished a task.
    """

    share: float
    records: int
    rejects: int
    silent_s: float = 0


@dataclass(frozen=True)
class BuildFolder:
    """Reads and writes the state that is kept inside OUTPUT."""

    output: str

    def path(self, *names: str) -> str:
        return storage.join(self.output, BUILD_FOLDER, *names)

    def scratch(self, run_id: str, *names: str) -> str:
        """Where a file of one run is kept until that run ends."""
        return self.path("runs", run_id, *names)

    def clear_scratch(self) -> None:
        for folder in (storage.join(self.output, STAGED), self.path("runs"), self.path("damaged"), self.trial):
            storage.delete_tree(folder)

    @property
    def trial(self) -> str:
        """The folder for a trial's sample and its report."""
        return self.path("trial")

    @property
    def default_cache(self) -> str:
        return storage.join(self.output, ".cache")

    def note_started(self, started: Started) -> None:
        save(self.path("started.json"), started)

    def read_started(self) -> Started | None:
        return load(self.path("started.json"), Started)

    def note_ended(self, run_id: str, summary: Summary) -> None:
        save(self.path("ended.json"), _Ended(run_id=run_id, summary=summary))

    def read_ended(self, run_id: str) -> Summary | None:
        ended = load(self.path("ended.json"), _Ended)
        return ended.summary if ended and ended.run_id == run_id else None

    def read_progress(self, started: Started) -> Progress:
        names = (file.name.split("_") for file in storage.files(self.scratch(started.run_id, "done")))
        steps = {name[0]: list(map(float, name[1:])) for name in sorted(names) if len(name) == 5}.values()
        cost_s, records, rejects = (sum(step[column] for step in steps) for column in range(3))
        silent_s = time.time() - max(started.at, *(step[3] for step in steps), 0)
        share = min(1.0, cost_s / started.cost_s) if started.cost_s else 1.0
        return Progress(share, int(records), int(rejects), max(0, silent_s))

    def summarise_stop(self, started: Started, error: BaseException) -> Summary:
        """The summary of a run that an error or a signal ended, with how far it had come."""
        if isinstance(error, BuildFailed):
            return error.summary
        progress, forecast = self.read_progress(started), started.forecast
        return stopped_by(error, self.output).updated(
            kind=forecast.kind,
            runner=forecast.runner,
            job=forecast.job,
            progress=progress.share,
            records=progress.records,
        )

    def is_silent(self) -> bool:
        started = self.read_started()
        return started is None or self.read_progress(started).silent_s > SILENCE_S

    def read_worker_error(self, run_id: str) -> str | None:
        with suppress(OSError, StorageError):
            return storage.read(self.scratch(run_id, "error")).decode()
        return None


def cache_size(cache: str) -> int:
    return sum(file.size for folder in storage.walk(storage.join(cache, WORK_FOLDER)) for file in folder.files)


def clear_cache(cache: str) -> None:
    storage.delete_tree(storage.join(cache, WORK_FOLDER))
    if not storage.is_remote(cache):
        with suppress(OSError):  # It stays if it holds someone else's files.
            os.rmdir(cache)


def load(path: str, model: type[Model]) -> Model | None:
    """Reads a piece of state. One that is damaged counts as missing, and the work behind it is done again."""
    try:
        return model.model_validate(json.loads(storage.read(path)))
    except (FileNotFoundError, NotADirectoryError, ValueError, RecursionError):
        return None


def save(path: str, state: BaseModel, *, durable: bool = False) -> None:
    storage.write(path, to_json(state).encode(), durable=durable)


def to_json(state: BaseModel) -> str:
    """Gives one line of ASCII. Pydantic's own JSON cannot hold a path that is not UTF-8."""
    return json.dumps(state.model_dump(mode="json"), separators=(",", ":"))


@dataclass(frozen=True)
class Run:
    """Says where and how a dataset is written.

    Attributes:
        versions: Of the launcher's code and libraries, which workers must have too.
        request: What to keep for `rebuild`. A pipeline of the user's own has none.
        replaces: Whether the published dataset is discarded, so that its splits bind nothing.
    """

    output: str
    options: WriteOptions
    versions: Mapping[str, str]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    request: Request | None = None
    replaces: bool = False

    @property
    def folder(self) -> BuildFolder:
        return BuildFolder(self.output)

    def scratch(self, *names: str) -> str:
        """Returns the path of a file that is kept until the run ends."""
        return self.folder.scratch(self.id, *names)

    @property
    def cache(self) -> str:
        return storage.absolute(self.options.cache) if self.options.cache else self.folder.default_cache

    def note_done(self, task: str, cost_s: float = 0, records: int = 0, rejects: int = 0) -> None:
        """The figures are in the file's name, so one listing gives the whole run's progress."""
        storage.write(self.scratch("done", f"{task}_{cost_s:.6f}_{records}_{rejects}_{time.time():.0f}"), b"")

    def note_worker_error(self, error: Exception) -> None:
        """A worker cannot know whether its engine will try again, so this does not end the run."""
        with suppress(OSError, StorageError):
            if self.folder.read_started():
                storage.write(self.scratch("error"), describe(error).encode(errors="backslashreplace"))

    def stop(self, error: BaseException) -> None:
        """Ends the run with an error. A step that runs twice may fail after the run is over, which changes nothing."""
        if not self.is_over() and (started := self.folder.read_started()):
            self.folder.note_ended(self.id, self.folder.summarise_stop(started, error))

    def is_over(self) -> bool:
        """Whether the run has ended or a later one has taken its place. A stage that runs late then does nothing."""
        started = self.folder.read_started()
        if started is None:
            raise FileNotFoundError(2, "this worker cannot see the build's state", self.folder.path())
        return started.run_id != self.id or self.folder.read_ended(self.id) is not None
