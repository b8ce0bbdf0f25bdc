"""Google Cloud Dataflow."""

import re
from collections.abc import Mapping, Sequence

from apache_beam.options.pipeline_options import GoogleCloudOptions

from shardwright.formats import storage
from shardwright.formats.errors import UsageError, needs_extra
from shardwright.pipelines.options import BuildOptions
from shardwright.pipelines.runners import Execution
from shardwright.pipelines.runners.cluster import ClusterRunner, Submitted
from shardwright.transforms.engine.plan import Plan

# Without the last, Beam would create a bucket.
_REQUIRED = {"project": "my-project", "region": "us-central1", "temp_location": "gs://my-bucket/tmp"}
# Beam replaces a location of any other form, even a bare gs://bucket, and may create a bucket to do so.
_GCS_FOLDER = re.compile(r"gs://[a-z0-9][-_a-z0-9.]+[a-z0-9]/[^\r\n]*")
_USUAL_CORES_PER_WORKER = 4
_ASK_EVERY_S = 10


class DataflowRunner(ClusterRunner):
    def __init__(self, options: BuildOptions, beam_args: Sequence[str]) -> None:
        super().__init__(options, beam_args)
        self.rehearses = bool(self.given["dry_run"])
        # A Flex Template's launcher gives this option, and the service starts the job that is left there.
        self.detaches |= bool(self.given["template_location"])

    def check(self, places: Mapping[str, str]) -> None:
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

    def start(self, plan: Plan) -> Execution:
        from apache_beam.runners.dataflow import dataflow_runner

        cloud = self.beam_options.view_as(GoogleCloudOptions)
        cloud.job_name = self.given["job_name"] or self.job_name(plan).replace("_", "-")
        if not (self.given["sdk_container_image"] or self.given["worker_harness_container_image"]):
            self.stage_code()
        result = self.submit(dataflow_runner.DataflowRunner(), plan)
        job = result.job_id() if getattr(result, "has_job", False) else cloud.job_name
        return Submitted(plan.run, result, job, self.title, _ASK_EVERY_S)
