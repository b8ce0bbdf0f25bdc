"""What a build tells its caller: `--json` prints it, and `build` returns it."""

from typing import Literal

from pydantic import BaseModel, Field

from shardwright.formats.errors import ShardwrightError
from shardwright.transforms.engine.state.stored import Damaged


class SplitSummary(BaseModel, frozen=True):
    sources: int
    records: int = 0
    shards: int = 0
    bytes: int = 0


class Summary(BaseModel, frozen=True):
    """How a build ended, or how far it is.

    Attributes:
        state: `planned` after a dry run, and `damaged` where cached work was found damaged and has to be redone.
        sources: All inputs, the rejected ones too.
        built: The sources that this run decoded, or after a dry run would decode.
        reused: The sources that it took from a cache or from the published shards.
        new_rejects: The rejects that the last dataset published here, or else from this cache, did not have.
        first_rejects: The source and detail of a few of the rejects.
        rejects_file: Where the rejects are listed.
        job: The engine's name for a job that is running.
        progress: The share of a running job's decoding that is done.
        source_noun: What the figures of a dry run count. A table's rows are known only once they are read.
    """

    state: Literal["published", "failed", "damaged", "interrupted", "planned", "running"]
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
    rejects: int = 0
    new_rejects: int = 0
    rejects_by_reason: dict[str, int] = {}
    first_rejects: tuple[tuple[str, str], ...] = ()
    rejects_file: str | None = None
    cache: str | None = None
    cache_bytes: int = 0
    notices: tuple[str, ...] = ()
    runner: str | None = None
    job: str | None = None
    progress: float | None = None
    source_noun: str = Field(default="source", exclude=True)


class BuildFailed(ShardwrightError):
    """A build ran and published nothing. Its finished work is kept."""

    def __init__(self, summary: Summary) -> None:
        super().__init__(summary)
        self.summary = summary
        self.exit_status = summary.exit_status

    def __str__(self) -> str:
        return self.summary.error or ""


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def stopped_by(error: BaseException, output: str | None) -> Summary:
    """The summary of a build that an error or a signal ended."""
    if isinstance(error, BuildFailed):
        return error.summary
    if isinstance(error, Damaged):
        message = f"Finished work was damaged or removed during the build ({error}). Run it again to redo that work."
        return Summary(state="damaged", exit_status=1, error=message, output=output)
    if not isinstance(error, Exception):
        message = "Interrupted. Finished work is kept: run the same command again to continue."
        return Summary(
            state="interrupted", exit_status=getattr(error, "exit_status", 130), error=message, output=output
        )
    return Summary(state="failed", exit_status=getattr(error, "exit_status", 1), error=describe(error), output=output)
