"""What the launcher needs from a runner. Each runner's module is imported only when it is chosen."""

import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, cast

from shardwright.formats.errors import ShardwrightError, UsageError
from shardwright.pipelines.runners.options import RunnerOptions

if TYPE_CHECKING:  # `--help` imports this package for its options, and must not wait for the engine.
    from shardwright.pipelines.runners.graph import Graph

_CLASSES = {
    "direct": "local:LocalRunner",
    "dataflow": "dataflow:DataflowRunner",
    "flink": "portable:FlinkRunner",
    "spark": "portable:SparkRunner",
    "prism": "portable:PrismRunner",
    "dask": "dask:DaskRunner",
}


class RunnerError(ShardwrightError):
    """An engine refused a job, or failed while it ran one."""


class Execution(ABC):
    """A pipeline that was started.

    Attributes:
        job: What the engine calls it.
        page: The address of the engine's own page about it.
    """

    job: str | None = None
    page: str | None = None

    @abstractmethod
    def wait(self, seconds: float) -> bool:
        """Whether the pipeline has ended. Raises what ended it."""

    @abstractmethod
    def stop(self) -> None: ...


class Runner(ExitStack, ABC):
    """A context manager, which ends any server or cluster that it had to start.

    Attributes:
        detaches: Whether the launcher is done once the job is submitted.
        rehearses: Whether the job is only put together, and never run.
    """

    def __init__(self, options: RunnerOptions, beam_args: Sequence[str]) -> None:
        super().__init__()
        self.options = options
        self.beam_args = [argument for argument in beam_args if argument != "--"]  # Beam would drop all after it.
        self.detaches: bool = getattr(options, "detach", False)  # Only a build has this option.
        self.rehearses = False

    @abstractmethod
    def check(self, places: Mapping[str, str]) -> None:
        """Raises `UsageError` for a job that cannot work. `places` are the paths that workers use, by their names."""

    @property
    @abstractmethod
    def cores(self) -> int:
        """Roughly how many tasks run at once, which the plan is balanced for."""

    @abstractmethod
    def start(self, graph: "Graph") -> Execution: ...


def choose(options: RunnerOptions, beam_args: Sequence[str]) -> Runner:
    if any(argument.partition("=")[0] == "--runner" for argument in beam_args):
        raise UsageError("Give --runner before the bare --, as in --runner dataflow -- --project my-project.")
    return cast(Runner, pkgutil.resolve_name(f"{__name__}.{_CLASSES[options.runner]}")(options, beam_args))
