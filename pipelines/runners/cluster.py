"""What the runners share whose workers are other processes: Beam's options, and following a submitted job."""

import contextlib
import io
import logging
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions, SetupOptions
from apache_beam.runners.runner import PipelineState

from shardwright.formats import storage
from shardwright.formats.errors import ShardwrightError, UsageError
from shardwright.pipelines.options import BuildOptions
from shardwright.pipelines.runners.package import build_wheel
from shardwright.pipelines.runners.runner import Execution, Runner, RunnerError
from shardwright.transforms.engine.graph import Workers, add_build
from shardwright.transforms.engine.plan import Plan
from shardwright.transforms.engine.state import status
from shardwright.transforms.engine.state.run import Run

_USUAL_CORES = 64
_MESSAGE_CHARACTERS = 1500
# A running job server cannot be asked for its version.
_USUAL_CAUSE = (
    f"Any job server must be of Beam {beam.__version__}, and workers must run that and Python "
    f"{sys.version_info.major}.{sys.version_info.minor}. Add --verbose to see Beam's log."
)


class ClusterRunner(Runner):
    def __init__(self, options: BuildOptions, beam_args: Sequence[str]) -> None:
        super().__init__(options, beam_args)
        self.title = options.runner.capitalize()
        self.beam_options = PipelineOptions(self.beam_args)
        complaint = io.StringIO()
        try:
            with contextlib.redirect_stderr(complaint):
                self.given: dict[str, Any] = self.beam_options.get_all_options()
        except SystemExit:
            raise UsageError(f"Beam's options: {complaint.getvalue().rpartition('error: ')[2].strip()}") from None

    @property
    def cores(self) -> int:
        return self.options.workers or _USUAL_CORES

    def require_visible(self, places: Mapping[str, str], advice: str) -> None:
        """Refuses a local path, unless the user says that every worker has it mounted."""
        for name, path in places.items():
            if not (storage.is_remote(path) or self.options.shared_disk):
                raise UsageError(f"{name} {path} is a local path, which {self.title}'s workers cannot see. {advice}")

    def wheel(self) -> Path:
        return build_wheel(Path(self._exits.enter_context(tempfile.TemporaryDirectory(prefix="shardwright-"))))

    def stage_code(self) -> None:
        """Has Beam's worker container install this very code and its libraries when it starts."""
        setup = self.beam_options.view_as(SetupOptions)
        setup.extra_packages = [str(self.wheel()), *(self.given["extra_packages"] or ())]

    def submit(self, engine: Any, plan: Plan, roots: int = 1) -> Any:
        """Gives Beam's `PipelineResult`."""
        # The launcher's `__main__` is a command line, which workers have no use for.
        self.beam_options.view_as(SetupOptions).save_main_session = False
        with self.refusals():
            pipeline = beam.Pipeline(engine, self.beam_options)
            add_build(pipeline, plan, Workers(roots=roots))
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
            raise RunnerError(f"{self.title} did not take the job: {_brief(error)}\n{_USUAL_CAUSE}") from error


class Submitted(Execution):
    """Asks for a job's state now and then. Beam's own stream of states ends after `--job_server_timeout`."""

    def __init__(self, run: Run, result: Any, job: str, title: str, ask_every_s: float) -> None:
        self.job = job
        self._run = run
        self._result = result
        self._title = title
        self._ask_every_s = ask_every_s
        self._asked_at = 0.0

    def wait(self, seconds: float) -> bool:
        time.sleep(seconds)
        if time.monotonic() - self._asked_at < self._ask_every_s:
            return False
        self._asked_at = time.monotonic()
        try:
            state = self._result.state
        except Exception as error:  # A job can outlive its job server, and still leaves word in OUTPUT.
            if status.is_over(self._run):
                return True
            if status.is_silent(self._run.folder):
                raise failure(self._run, self._title, f"it cannot be reached ({_brief(error)})") from error
            return False
        if not PipelineState.is_terminal(state):
            return False
        try:
            self._result.wait_until_finish()  # It also ends what Beam started for the job.
        except Exception as error:
            if not status.is_over(self._run):
                raise failure(self._run, self._title, error) from error
        if not status.is_over(self._run):
            raise failure(self._run, self._title, f"its state is {state}")
        return True

    def stop(self) -> None:
        # Where the engine cannot be told, its workers stop once they see that the run has ended.
        with contextlib.suppress(Exception):
            self._result.cancel()


def failure(run: Run, title: str, cause: object) -> RunnerError:
    """A worker's own words, where it left any, say more than the engine's stack trace."""
    said = status.read_worker_error(run.folder, run.id) or f"{_brief(cause)}\n{_USUAL_CAUSE}"
    return RunnerError(f"The {title} job failed: {said}\nFinished work is kept: run the same command to continue.")


def _brief(error: object) -> str:
    text = str(error).strip() or type(error).__name__
    half = _MESSAGE_CHARACTERS // 2
    return text if len(text) <= _MESSAGE_CHARACTERS else f"{text[:half]}\n[...]\n{text[-half:]}"
