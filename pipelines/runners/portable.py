"""Flink, Spark and Prism, which all take a job through Beam's job server protocol."""

import os
import re
import socket
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability import flink_runner, prism_runner, spark_runner

from shardwright.formats import UsageError, storage
from shardwright.pipelines.runners import Execution
from shardwright.pipelines.runners.cluster import ClusterRunner, Submitted
from shardwright.transforms.engine.plan import Plan

_ASK_EVERY_S = 1
_CONNECT_S = 10
_JAR_PROPERTIES = "org/apache/beam/sdk/sdk.properties"
_IN_PROPERTIES = re.compile(rb"sdk_version=(\d+\.\d+)")
_IN_GO_PROGRAM = re.compile(rb"\tgithub\.com/apache/beam/sdks/v2\tv(\d+\.\d+)")


class _PortableRunner(ClusterRunner):
    """An engine behind a job server, which is running already or is started for the build.

    Attributes:
        server_option: Beam's option for the file of a job server to start, where no `--job_endpoint` is given.
    """

    engine: ClassVar[Any]
    server_option: ClassVar[str]

    @property
    def master(self) -> str | None:
        """The cluster that a job server of our own would submit to, or None for an engine inside that server."""
        return None

    def defaults(self) -> dict[str, object]:
        """Options of the engine, which apply where the user does not give them."""
        return {}

    @property
    def environment(self) -> str:
        on_cluster = self.given["job_endpoint"] or self.master
        return str(self.given["environment_type"] or ("DOCKER" if on_cluster else "LOOPBACK")).upper()

    def check(self, places: Mapping[str, str]) -> None:
        endpoint = self.given["job_endpoint"]
        if self.detaches and (not endpoint or self.environment == "LOOPBACK"):
            raise UsageError(
                "--detach needs a job server and workers that outlive this command. After a bare --, give "
                "--job_endpoint HOST:PORT and an --environment_type other than LOOPBACK."
            )
        for name, path in places.items():
            if not (self.environment == "LOOPBACK" or storage.is_remote(path) or self.options.shared_disk):
                raise UsageError(
                    f"{name} {path} is a local path, which {self.title}'s workers cannot see. "
                    "Use s3:// or gs://, or add --shared-disk if they all have it mounted."
                )
        if endpoint:
            _require_running(endpoint)
        elif (server := self.given[self.server_option]) and "://" not in server:
            if not os.path.exists(server):
                raise UsageError(f"--{self.server_option} {server} does not exist.")
            _require_same_beam(server)

    def start(self, plan: Plan) -> Execution:
        named = {argument.partition("=")[0] for argument in self.beam_args}
        defaults = {"job_name": self.job_name(plan), "environment_type": self.environment, **self.defaults()}
        added = [f"--{name}={value}" for name, value in defaults.items() if f"--{name}" not in named]
        self.beam_options = PipelineOptions([*self.beam_args, *added])
        has_image = self.given["sdk_container_image"] or (
            self.environment == "DOCKER" and (self.given["environment_config"] or self.given["environment_options"])
        )
        if self.environment != "LOOPBACK" and not has_image:
            self.stage_code()
        result = self.submit(self.engine(), plan)
        return Submitted(plan.run, result, result._job_id, self.title, _ASK_EVERY_S)  # Beam has no public name for it.


class FlinkRunner(_PortableRunner):
    engine = flink_runner.FlinkRunner
    server_option = "flink_job_server_jar"

    @property
    def master(self) -> str | None:
        master: str = self.given["flink_master"]
        return None if master in flink_runner.MAGIC_HOST_NAMES else master

    def defaults(self) -> dict[str, object]:
        return {"parallelism": self.options.workers} if self.options.workers else {}


class SparkRunner(_PortableRunner):
    engine = spark_runner.SparkRunner
    server_option = "spark_job_server_jar"

    @property
    def master(self) -> str | None:
        master: str = self.given["spark_master_url"]
        return None if master.startswith("local") else master


class PrismRunner(_PortableRunner):
    engine = prism_runner.PrismRunner
    server_option = "prism_location"


def _require_running(endpoint: str) -> None:
    host, _, port = endpoint.rpartition(":")
    if not (host and port.isdigit()):
        raise UsageError(f"--job_endpoint {endpoint} must be HOST:PORT, as in localhost:8099.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()
    except (OSError, OverflowError) as error:
        raise UsageError(f"No job server answers at {endpoint} ({error}). Start one, or mend --job_endpoint.") from None


def _require_same_beam(server: str) -> None:
    """For a job server's jar or Prism's program. One that does not give its version passes."""
    if zipfile.is_zipfile(server):
        with zipfile.ZipFile(server) as jar:
            found = _IN_PROPERTIES.search(jar.read(_JAR_PROPERTIES)) if _JAR_PROPERTIES in jar.namelist() else None
    else:
        found = _IN_GO_PROGRAM.search(Path(server).read_bytes())
    version = found and found[1].decode()
    if version and not beam.__version__.startswith(f"{version}."):
        raise UsageError(
            f"The job server {server} is of Beam {version}, and this is Beam {beam.__version__}. "
            f"They must match: use another build of the server, or pip install 'apache-beam=={version}.*'"
        )
