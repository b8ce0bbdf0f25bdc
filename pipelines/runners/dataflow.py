"""Google Cloud Dataflow."""

import math
import re
import time
from collections.abc import Mapping, Sequence
from typing import Any

from apache_beam.options.pipeline_options import GoogleCloudOptions, WorkerOptions
from apache_beam.runners.runner import PipelineState

from shardwright.formats import storage
from shardwright.formats.errors import UsageError, needs_extra
from shardwright.pipelines.runners import Execution
from shardwright.pipelines.runners.cluster import ClusterRunner, Submitted, brief
from shardwright.pipelines.runners.graph import Graph
from shardwright.pipelines.runners.options import RunnerOptions

# Without the last, Beam would create a bucket.
_REQUIRED = {"project": "my-project", "region": "us-central1", "temp_location": "gs://my-bucket/tmp"}
# Beam replaces a location of any other form, even a bare gs://bucket, and may create a bucket to do so.
_GCS_FOLDER = re.compile(r"gs://[a-z0-9][-_a-z0-9.]+[a-z0-9]/[^\r\n]*")
_USUAL_CORES_PER_WORKER = 4
_DEFAULT_DISK_GB = 25
_ASK_EVERY_S = 10
_MESSAGES_DELAY_S = 50  # A failed job's reason may arrive this long after its state, which Beam also allows for.
_MOST_MESSAGES = 5


class DataflowRunner(ClusterRunner):
    def __init__(self, options: RunnerOptions, beam_args: Sequence[str]) -> None:
        super().__init__(options, beam_args)
        self.rehearses = bool(self.given["dry_run"])
        # A Flex Template's launcher gives this option, and the service starts the job that is left there.
        self.detaches |= bool(self.given["template_location"])

    def check(self, places: Mapping[str, str]) -> None:
        # Google's launcher chooses a template's options, and may add one that only the service knows.
        if not self.given["template_location"]:
            self.arguments.refuse_unknown()
        if missing := [f"--{name} {example}" for name, example in _REQUIRED.items() if not self.given[name]]:
            raise UsageError(f"Dataflow needs more options. Add them after a bare --, as in: -- {' '.join(missing)}")
        for name in ("temp_location", "staging_location"):
            if self.given[name] and not _GCS_FOLDER.fullmatch(self.given[name]):
                raise UsageError(f"--{name} {self.given[name]} must be a folder in a bucket, as in gs://my-bucket/tmp.")
        for name, path in places.items():
            if not storage.is_remote(path):
                raise UsageError(f"{name} {path} is a local path, which Dataflow's workers cannot see. Use gs://.")
        with needs_extra("gcp", "--runner dataflow"):
            from apache_beam.runners.dataflow.internal import apiclient  # noqa: F401

    @property
    def cores(self) -> int:
        machines = self.given["max_num_workers"] or self.given["num_workers"]
        return machines * _USUAL_CORES_PER_WORKER if machines and not self.options.workers else super().cores

    def _disk_gb(self, graph: Graph) -> int:
        """Adds room for the largest copies of sources that one machine's cores could hold at once."""
        named = re.search(r"-(\d+)(-|$)", self.given["machine_type"] or "")  # as in n2-standard-8 or custom-8-32768
        cores = int(named[1]) if named else _USUAL_CORES_PER_WORKER
        return _DEFAULT_DISK_GB + math.ceil(sum(graph.disk_bytes[:cores]) / 1e9)

    def start(self, graph: Graph) -> Execution:
        from apache_beam.runners.dataflow import dataflow_runner

        cloud = self.beam_options.view_as(GoogleCloudOptions)
        cloud.job_name = self.given["job_name"] or self.job_name(graph).replace("_", "-")
        if graph.disk_bytes and not self.given["disk_size_gb"]:
            self.beam_options.view_as(WorkerOptions).disk_size_gb = self._disk_gb(graph)
        if not (self.given["sdk_container_image"] or self.given["worker_harness_container_image"]):
            self.stage_code()
        engine = dataflow_runner.DataflowRunner()
        result = self.submit(engine, graph)
        if not getattr(result, "has_job", False):  # A template's or a dry run's job has no id.
            return Submitted(self, graph, result, cloud.job_name, _ASK_EVERY_S)
        return _Job(self, graph, result, engine.dataflow_client)


class _Job(Submitted):
    """A job on the service. Beam collects its messages only while it does the waiting itself, so this fetches them."""

    def __init__(self, runner: DataflowRunner, graph: Graph, result: Any, client: Any) -> None:
        super().__init__(runner, graph, result, result.job_id(), _ASK_EVERY_S)
        self._client = client
        region, project = runner.given["region"], runner.given["project"]
        self.page = f"https://console.cloud.google.com/dataflow/jobs/{region}/{self.job}?project={project}"

    def _conclude(self, state: str) -> str | None:
        if self._graph.is_over():
            return None
        deadline = time.monotonic() + (_MESSAGES_DELAY_S if state == PipelineState.FAILED else 0)
        try:
            while not (errors := self._errors()) and time.monotonic() < deadline:
                time.sleep(1)
        except Exception as error:  # Google's clients have no common base for theirs.
            return f"its state is {state}, and its messages cannot be read ({brief(error)})"
        if len(errors) > _MOST_MESSAGES:  # The first ones hold the cause, and the last one the service's verdict.
            errors[_MOST_MESSAGES - 1 : -1] = [f"[{len(errors) - _MOST_MESSAGES} more]"]
        return "\n".join([f"its state is {state}", *map(brief, errors)])

    def _errors(self) -> list[str]:
        """Returns the job's error messages, oldest first and each once, though every worker may have sent it."""
        texts: list[str] = []
        token = None
        while True:
            page, token = self._client.list_messages(self.job, page_token=token, minimum_importance="JOB_MESSAGE_ERROR")
            texts += [message.message_text for message in page]
            if not token:
                return list(dict.fromkeys(texts))
