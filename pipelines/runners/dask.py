"""Dask, on a scheduler that is given or on a cluster of this machine's cores."""

import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

import cloudpickle

from shardwright.formats import storage
from shardwright.formats.errors import UsageError, needs_extra
from shardwright.formats.threads import usable_cores
from shardwright.pipelines.runners import Execution
from shardwright.pipelines.runners.cluster import ClusterRunner, Submitted, worker_requirements
from shardwright.pipelines.runners.graph import Graph
from shardwright.pipelines.runners.mismatch import require_matching_dask
from shardwright.pipelines.runners.options import RunnerOptions
from shardwright.transforms.engine.versions import CODE, version_of

with needs_extra("dask", "--runner dask"):
    import apache_beam as beam
    import distributed
    from apache_beam.runners.dask import dask_runner
    from apache_beam.runners.runner import PipelineState

    from shardwright.pipelines.runners import dask_install

_PARTITIONS_PER_CORE = 4
_CONNECT_S = 10


class DaskRunner(ClusterRunner):
    def __init__(self, options: RunnerOptions, beam_args: Sequence[str]) -> None:
        super().__init__(options, beam_args)
        self._scheduler = {name: self.given[name] for name in ("address", "scheduler_file") if self.given[name]}
        self._client: Any = None

    def check(self, places: Mapping[str, str]) -> None:
        self.arguments.refuse_unknown()
        if not self._scheduler:
            if self.detaches:
                raise UsageError("--detach needs a cluster that outlives this command: -- --dask_client_address URL")
            return
        try:
            self._client = self.enter_context(
                distributed.Client(**self._scheduler, timeout=self.given["timeout"] or _CONNECT_S)
            )
        except (OSError, ValueError) as error:
            raise UsageError(f"No Dask scheduler answers: {error}. Is it running?") from error
        require_matching_dask(self._client)
        for name, path in places.items():
            if not storage.is_remote(path):
                while not os.path.exists(path):  # OUTPUT may be new.
                    path = os.path.dirname(path)
                if blind := [worker for worker, sees in self._client.run(os.path.exists, path).items() if not sees]:
                    raise UsageError(
                        f"{name} is a local path, and the Dask worker {blind[0]} cannot see {path}. "
                        "Use s3:// or gs://, or mount it on every worker."
                    )

    @property
    def cores(self) -> int:
        present = sum(self._client.nthreads().values()) if self._client else usable_cores()
        return self.options.workers or present or super().cores

    def start(self, graph: Graph) -> Execution:
        settings = self.beam_options.view_as(dask_runner.DaskOptions)
        with self.refusals():
            if self._scheduler:
                self._install_on_workers()
            else:
                settings.address = self.enter_context(self._local_cluster()).scheduler_address
        # Dask balances partitions, and makes no more of them than the chain has first elements.
        settings.npartitions = self.given["npartitions"] or _PARTITIONS_PER_CORE * self.cores
        settings.partition_size = None
        result = self.submit(dask_runner.DaskRunner(), graph, roots=settings.npartitions)
        self.callback(result.client.close)
        if self.detaches:
            distributed.fire_and_forget(result.futures)
        return _Computing(self, graph, result, str(result.futures[0].key), ask_every_s=0)

    def _local_cluster(self) -> Any:
        quiet = logging.NOTSET if logging.getLogger("shardwright").isEnabledFor(logging.DEBUG) else logging.CRITICAL
        return distributed.LocalCluster(
            n_workers=self.cores, threads_per_worker=1, dashboard_address=None, silence_logs=quiet
        )

    def _install_on_workers(self) -> None:
        cloudpickle.register_pickle_by_value(dask_install)  # Workers cannot import it yet.
        needs = [f"apache-beam=={beam.__version__}", *worker_requirements()]
        install = dask_install.Install(self.wheel().read_bytes(), version_of(CODE), needs)
        self._client.run_on_scheduler(install.on_scheduler)
        self._client.register_plugin(install)


class _Computing(Submitted):
    def _state(self) -> str:
        """Beam's result for Dask learns of the end only by waiting for it."""
        return str(
            PipelineState.DONE if all(future.done() for future in self._result.futures) else PipelineState.RUNNING
        )
