"""What the launcher needs from a runner."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Self

from shardwright.formats.errors import ShardwrightError
from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.engine.plan import Plan


class RunnerError(ShardwrightError):
    """An engine refused a job, or failed while it ran one."""


class Execution(ABC):
    """A pipeline that was started.

    Attributes:
        job: What the engine calls it.
    """

    job: str | None = None

    @abstractmethod
    def wait(self, seconds: float) -> bool:
        """Whether the pipeline has ended. Raises what ended it."""

    @abstractmethod
    def stop(self) -> None: ...


class Runner(ABC):
    """A context manager, which ends any server or cluster that it had to start.

    Attributes:
        detaches: Whether the launcher is done once the job is submitted.
        rehearses: Whether the job is only put together, and never run.
    """

    def __init__(self, options: BuildOptions, beam_args: Sequence[str]) -> None:
        self.options = options
        self.beam_args = list(beam_args)
        self.detaches = options.detach
        self.rehearses = False
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    @abstractmethod
    def check(self, places: Mapping[str, str]) -> None:
        """Raises `UsageError` for a job that cannot work. `places` are the paths that workers use, by their names."""

    @property
    @abstractmethod
    def cores(self) -> int:
        """Roughly how many tasks run at once, which the plan is balanced for."""

    @abstractmethod
    def start(self, plan: Plan) -> Execution:
        """Starts the graph of a plan that is stored."""
