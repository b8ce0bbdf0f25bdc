"""What the runners share whose workers are other processes: Beam's options, a wheel, and following a job."""

import contextlib
import logging
import tempfile
import time
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions
from apache_beam.runners.runner import PipelineState
from packaging.requirements import Requirement
from wheel.wheelfile import WheelFile

from shardwright.formats.errors import ShardwrightError, UsageError
from shardwright.pipelines.runners import Execution, Runner, RunnerError
from shardwright.pipelines.runners.beam_options import BeamArguments
from shardwright.pipelines.runners.graph import Graph
from shardwright.pipelines.runners.mismatch import BEAM, PYTHON, require_matching_image
from shardwright.pipelines.runners.options import RunnerOptions
from shardwright.transforms.engine.graph import Workers
from shardwright.transforms.engine.versions import WORKER_FOLDERS, source_files

_USUAL_CORES = 64
_MESSAGE_CHARACTERS = 1500
_NOT_FOR_WORKERS = ("dask", "tensorflow")  # Every other extra goes to the workers, if it is installed here.
_LEFT_TO_BEAM = ("apache-beam", "protobuf")  # A worker's harness has loaded them, in the versions that it needs.


class ClusterRunner(Runner):
    def __init__(self, options: RunnerOptions, beam_args: Sequence[str]) -> None:
        super().__init__(options, beam_args)
        self.title = options.runner.capitalize()
        self.arguments = BeamArguments(self.beam_args, options)
        self.beam_options = PipelineOptions(self.beam_args)
        self.given: dict[str, Any] = self.beam_options.get_all_options()
        require_matching_image(self.given)

    @property
    def cores(self) -> int:
        return self.options.workers or _USUAL_CORES

    @property
    def advice(self) -> str:
        """What to look at after a failure that no worker explained."""
        return f"Workers must run Beam {BEAM} and Python {PYTHON}. Add --verbose to see Beam's log."

    def job_name(self, graph: Graph) -> str:
        return f"shardwright-{graph.name}-{graph.id[:8]}"

    def wheel(self) -> Path:
        return build_wheel(Path(self.enter_context(tempfile.TemporaryDirectory(prefix="shardwright-"))))

    def stage_code(self) -> None:
        """Has Beam's worker container install this very code and its libraries when it starts."""
        setup = self.beam_options.view_as(SetupOptions)
        setup.extra_packages = [str(self.wheel()), *(self.given["extra_packages"] or ())]

    def submit(self, engine: Any, graph: Graph, roots: int = 1) -> Any:
        """Gives Beam's `PipelineResult`."""
        # The launcher's `__main__` is a command line, which workers have no use for.
        self.beam_options.view_as(SetupOptions).save_main_session = False
        with self.refusals():
            try:
                pipeline = beam.Pipeline(engine, self.beam_options)
            except ValueError as error:  # Beam validates its options here.
                raise UsageError(f"Beam's options: {error}") from error
            graph.add_to(pipeline, Workers(roots=roots))
            return pipeline.run()

    @contextlib.contextmanager
    def refusals(self) -> Iterator[None]:
        """Beam and its engines raise all kinds of exception for a job that they do not take."""
        try:
            yield
        except ShardwrightError:
            raise
        except Exception as error:
            logging.getLogger(__name__).debug("The job was not submitted", exc_info=True)
            raise RunnerError(f"{self.title} did not take the job: {brief(error)}\n{self.advice}") from error


class Submitted(Execution):
    """Asks for a job's state now and then. Beam's own stream of states ends after `--job_server_timeout`."""

    def __init__(self, runner: ClusterRunner, graph: Graph, result: Any, job: str, ask_every_s: float) -> None:
        self.job = job
        self._graph = graph
        self._result = result
        self._runner = runner
        self._ask_every_s = ask_every_s
        self._asked_at = 0.0

    def wait(self, seconds: float) -> bool:
        time.sleep(seconds)
        if time.monotonic() - self._asked_at < self._ask_every_s:
            return False
        self._asked_at = time.monotonic()
        try:
            state = self._state()
        except Exception as error:  # A job can outlive its job server, and still leaves word in storage.
            if self._graph.is_over():
                return True
            if self._graph.is_silent():
                raise self._failure(f"it cannot be reached ({brief(error)})") from error
            return False
        if not PipelineState.is_terminal(state):
            return False
        cause = self._conclude(state)
        if not self._graph.is_over():
            raise self._failure(cause or f"its state is {state}")
        return True

    def _state(self) -> str:
        return str(self._result.state)

    def _conclude(self, state: str) -> str | None:
        """Ends what Beam started for a job that is over, and returns the engine's account of a failure."""
        try:
            self._result.wait_until_finish()
        except Exception as error:
            logging.getLogger(__name__).debug("The job ended in the state %s", state, exc_info=True)
            return brief(error)
        return None

    def stop(self) -> None:
        # Where the engine cannot be told, its workers stop once they see that the run has ended.
        with contextlib.suppress(Exception):
            self._result.cancel()

    def _failure(self, cause: str) -> RunnerError:
        """A worker's own words come first. The engine's follow, since a retry may have got past the worker's error."""
        title = self._runner.title
        if said := self._graph.read_worker_error():
            lines = [f"The {title} job failed: {said}", f"{title} reports: {cause}"]
        else:
            lines = [f"The {title} job failed: {cause}", self._runner.advice]
        if self.page:
            lines.append(f"Its logs are at {self.page}")
        return RunnerError("\n".join([*lines, self._graph.way_on]))


def brief(error: object) -> str:
    """Returns an engine's message without the middle of a long stack trace."""
    text = str(error).strip() or type(error).__name__
    half = _MESSAGE_CHARACTERS // 2
    return text if len(text) <= _MESSAGE_CHARACTERS else f"{text[:half]}\n[...]\n{text[-half:]}"


def worker_requirements() -> list[str]:
    """The libraries that workers use, in the versions that are installed here: records depend on them."""
    pins = set()
    extras = {"", *metadata.metadata("shardwright").get_all("Provides-Extra", [])}.difference(_NOT_FOR_WORKERS)
    for requirement in map(Requirement, metadata.requires("shardwright") or ()):
        marker = requirement.marker
        wanted = marker is None or any(marker.evaluate({"extra": extra}) for extra in extras)
        if wanted and requirement.name not in _LEFT_TO_BEAM:
            installed = next(iter(metadata.distributions(name=requirement.name)), None)
            if installed:
                pins.add(f"{requirement.name}=={installed.version}")
    return sorted(pins)


def build_wheel(folder: Path) -> Path:
    version = metadata.version("shardwright")
    path = folder / f"shardwright-{version}-py3-none-any.whl"
    described = [
        *("Metadata-Version: 2.1", "Name: shardwright", f"Version: {version}"),
        *(f"Requires-Dist: {pin}" for pin in worker_requirements()),
    ]
    entry_points = metadata.distribution("shardwright").read_text("entry_points.txt")
    with WheelFile(path, "w") as wheel:
        for name, file in source_files((*WORKER_FOLDERS, "pipelines")):
            wheel.writestr(name, file.read_bytes())
        wheel.writestr(f"{wheel.dist_info_path}/METADATA", "\n".join(described) + "\n")
        wheel.writestr(f"{wheel.dist_info_path}/entry_points.txt", entry_points)
        wheel.writestr(
            f"{wheel.dist_info_path}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
    return path
