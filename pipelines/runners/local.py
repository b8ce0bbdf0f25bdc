"""Beam's in-process runner, with a decoding process for each core."""

import logging
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import nullcontext

from shardwright.formats.errors import UsageError
from shardwright.formats.processes import pool
from shardwright.formats.threads import usable_cores
from shardwright.formats.tuning import importing
from shardwright.pipelines.runners import Execution, Runner
from shardwright.pipelines.runners.graph import Graph

_BEAM_STEPS = logging.getLogger("apache_beam.runners.common")


class LocalRunner(Runner):
    def check(self, places: Mapping[str, str]) -> None:
        if self.detaches:
            raise UsageError("--detach needs a cluster, since the local runner ends with this command. Add --runner.")
        if self.beam_args:  # Beam is otherwise imported only once there is work, and while the decoders start.
            from shardwright.pipelines.runners.beam_options import BeamArguments

            BeamArguments(self.beam_args, self.options).refuse_unknown()

    @property
    def cores(self) -> int:
        return self.options.workers or usable_cores()

    def start(self, graph: Graph) -> Execution:
        return _InThread(graph, self.cores, self.beam_args)


class _InThread(Execution):
    """A pipeline that runs in a thread of this process, which leaves the main thread to show progress."""

    def __init__(self, graph: Graph, cores: int, beam_args: Sequence[str]) -> None:
        self._graph = graph
        self._error: BaseException | None = None
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._execute, args=(cores, beam_args), daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> bool:
        ended = self._ended.wait(seconds)
        if ended and self._error:
            raise self._error
        return ended

    def stop(self) -> None:
        pool.cancel(self._graph.id)
        self._ended.wait()

    def _execute(self, cores: int, beam_args: Sequence[str]) -> None:
        _BEAM_STEPS.addFilter(self._is_of_another_thread)
        try:
            first_time = "apache_beam" not in sys.modules
            with self._graph.warming(cores), importing() if first_time else nullcontext():
                import apache_beam as beam
                from apache_beam.options.pipeline_options import PipelineOptions
                from apache_beam.runners.portability.fn_api_runner import FnApiRunner

                from shardwright.transforms.engine.graph import Workers

                # By class, since the name DirectRunner first tries to download Prism.
                pipeline = beam.Pipeline(FnApiRunner(), PipelineOptions(list(beam_args)))
                self._graph.add_to(pipeline, Workers(threads=cores))
            pipeline.run().wait_until_finish()
        except BaseException as error:
            # Beam raises a copy with the step's name added to the message.
            while "[while running" in str(error) and (original := error.__cause__ or error.__context__):
                error = original
            self._error = error
        finally:
            pool.release(self._graph.id)
            _BEAM_STEPS.removeFilter(self._is_of_another_thread)
            self._ended.set()

    def _is_of_another_thread(self, record: logging.LogRecord) -> bool:
        """Beam logs a traceback of each error that it raises, and `wait` raises that again."""
        return record.thread != self._thread.ident
