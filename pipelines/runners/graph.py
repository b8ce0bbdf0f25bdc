"""What a runner needs from a job, and how a build provides it."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from shardwright.transforms.engine.plan import Plan

if TYPE_CHECKING:
    from shardwright.transforms.engine.graph import Workers


class Graph(ABC):
    """One run of a Beam job. Its workers leave the outcome in storage, since not every engine can hand one back.

    Attributes:
        id: That of the run, and of its pool of child processes.
        name: A word for the job in the engine's list, such as `audit`.
        disk_bytes: The sizes of the largest files that workers copy to their own disks, from the largest down.
        way_on: What a user can do after the engine has failed.
    """

    id: str
    name: str
    disk_bytes: Sequence[int] = ()
    way_on = "Run the same command again once that is fixed."

    @abstractmethod
    def add_to(self, pipeline: Any, workers: "Workers") -> None: ...

    @abstractmethod
    def warming(self, cores: int) -> AbstractContextManager[None]:
        """Starts the local runner's child processes while the block imports Beam."""

    @abstractmethod
    def is_over(self) -> bool:
        """Whether the workers have left the outcome."""

    def is_silent(self) -> bool:
        """Whether a job that cannot be asked for its state should be given up."""
        return True

    def read_worker_error(self) -> str | None:
        """Returns a fault that a worker noted before it raised it to the engine."""
        return None


class BuildGraph(Graph):
    """The graph of a build whose plan is stored."""

    way_on = "Finished work is kept: run the same command to continue."

    def __init__(self, plan: Plan) -> None:
        self.id = plan.run.id
        self.name = plan.manifest.kind
        self.disk_bytes = plan.disk_bytes
        self._plan = plan

    def add_to(self, pipeline: Any, workers: "Workers") -> None:
        from shardwright.transforms.engine.graph import add_build

        add_build(pipeline, self._plan, workers)

    def warming(self, cores: int) -> AbstractContextManager[None]:
        """Starts as many decoding processes as the work will keep busy for a second."""
        work = self._plan.work
        return work.children.warming(min(cores, math.ceil(work.decoding_s))) if work else nullcontext()

    def is_over(self) -> bool:
        return self._plan.run.is_over()

    def is_silent(self) -> bool:
        return self._plan.run.folder.is_silent()

    def read_worker_error(self) -> str | None:
        return self._plan.run.folder.read_worker_error(self.id)
