"""The summary of a build, and how each kind of failure is put into one."""

import errno
import tempfile
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from shardwright.formats import ShardwrightError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class SplitSummary(BaseModel, frozen=True):
    sources: int
    records: int = 0
    shards: int = 0
    bytes: int = 0


class Changes(BaseModel, frozen=True):
    """Counts the sources that differ from the dataset which was replaced, as `shardwright diff` does.

    Attributes:
        relabelled: None where too many records differ to read them. Those sources are then among the other counts.
        left_train: Those of the moved ones that a model may have been trained on.
    """

    added: int = 0
    removed: int = 0
    changed: int = 0
    relabelled: int | None = 0
    moved: int = 0
    left_train: int = 0


class Estimate(BaseModel, frozen=True):
    value: int | float
    low: int | float
    high: int | float


class Projection(BaseModel, frozen=True):
    """What a trial foretells of the full build.

    Attributes:
        peak_disk: The bytes that it needs at once, for the cache, the new dataset and any old one.
        seconds: What it takes from here, with the work that is finished by now.
    """

    sources: int
    records: Estimate
    bytes: Estimate
    peak_disk: Estimate
    seconds: Estimate
    rejects: Estimate


class Summary(BaseModel, frozen=True):
    """How a build ended, or how far it is.

    Attributes:
        state: `planned` after a dry run, and `damaged` where cached work was found damaged and has to be redone.
            After a `trial`, the figures are those of its sample, and `projected` has those of the whole.
        sources: All inputs, the rejected ones too.
        built: The sources that this run decoded, or after a dry run would decode.
        reused: The sources that it took from a cache or from the published shards.
        first_label: Where labels start, if there are classes.
        new_rejects: The rejects that the last dataset published here, or else from this cache, did not have.
        first_rejects: The source and detail of a few of the rejects.
        rejects_file: Where the rejects are listed.
        not_read: How many files under INPUT were neither used nor rejected, by extension.
        dropped: The records that the user's steps left out, which `dropped.jsonl` lists.
        changes: None unless a dataset was there before.
        report: The page about a trial's sample.
        job: The engine's name for a job that is running.
        progress: The share of the decoding that is done, where the build is running or was stopped.
        source_noun: What the figures of a dry run count. A table's rows are known only once they are read.
    """

    state: Literal["published", "failed", "damaged", "interrupted", "planned", "running", "trial"]
    exit_status: int = 0
    error: str | None = None
    kind: str | None = None
    output: str | None = None
    sources: int = 0
    built: int = 0
    reused: int = 0
    records: int = 0
    bytes: int = 0
    splits: dict[str, SplitSummary] = {}
    classes: int = 0
    first_label: int | None = None
    rejects: int = 0
    new_rejects: int = 0
    rejects_by_reason: dict[str, int] = {}
    first_rejects: tuple[tuple[str, str], ...] = ()
    rejects_file: str | None = None
    not_read: dict[str, int] = {}
    dropped: int = 0
    dropped_by_step: dict[str, int] = {}
    changes: Changes | None = None
    projected: Projection | None = None
    report: str | None = None
    cache: str | None = None
    cache_bytes: int = 0
    notices: tuple[str, ...] = ()
    runner: str | None = None
    job: str | None = None
    progress: float | None = None
    source_noun: str = Field(default="source", exclude=True)

    def updated(self, **figures: Any) -> Self:
        return self.model_copy(update=figures)


class Damaged(Exception):
    """A file of finished work is gone, or is not as it was written. Its work has to be done again."""


class BuildFailed(ShardwrightError):
    """A build ran and published nothing. Its finished work is kept."""

    def __init__(self, summary: Summary) -> None:
        super().__init__(summary)
        self.summary = summary
        self.exit_status = summary.exit_status

    def __str__(self) -> str:
        return self.summary.error or ""


def describe(error: BaseException) -> str:
    if not (isinstance(error, OSError) and error.strerror):
        return str(error)
    if error.filename:
        return f"{error.filename}: {error.strerror}"
    if error.errno in _NO_ROOM:  # `storage` names every file that it writes, and the others have no name.
        return f"A temporary file in {tempfile.gettempdir()} (set TMPDIR to move them): {error.strerror}"
    return error.strerror


def attach_summary(error: BaseException, summary: Summary) -> None:
    """Has `stopped_by` give this summary for an error, which keeps its type on its way up."""
    vars(error)["summary"] = summary


def stopped_by(error: BaseException, output: str | None) -> Summary:
    """The summary of a build that an error or a signal ended."""
    if isinstance(summary := getattr(error, "summary", None), Summary):
        return summary
    if isinstance(error, Damaged):
        message = f"Finished work was damaged or removed during the build ({error}). Run it again to redo that work."
        return Summary(state="damaged", exit_status=1, error=message, output=output)
    if not isinstance(error, Exception):
        message = "Interrupted. Finished work is kept: run the same command again to continue."
        exit_status = getattr(error, "exit_status", 130)
        return Summary(state="interrupted", exit_status=exit_status, error=message, output=output)
    return Summary(state="failed", exit_status=getattr(error, "exit_status", 1), error=describe(error), output=output)
