"""Flink, Spark and Prism, which all take a job through Beam's job server protocol."""

import json
import os
import re
import socket
import urllib.request
import zipfile
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path
from typing import Any, ClassVar

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.portability.api import beam_job_api_pb2 as job_api
from apache_beam.runners.portability import flink_runner, job_server, prism_runner, spark_runner

from shardwright.formats import UsageError, storage
from shardwright.pipelines.runners import Execution
from shardwright.pipelines.runners.cluster import ClusterRunner, Submitted, brief
from shardwright.pipelines.runners.graph import Graph

_ASK_EVERY_S = 1
_CONNECT_S = 10
_TESTED_FLINK = "1.20"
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

    @property
    def advice(self) -> str:
        # A running job server cannot be asked for its version.
        lines = [f"The job server must be of Beam {beam.__version__}. {super().advice}"]
        ways_to_share = ("job_endpoint", "artifacts_dir", f"{self.options.runner}_submit_uber_jar")
        if self.master and not any(self.given[name] for name in ways_to_share):
            lines.append("Workers on other machines need --artifacts_dir DIR, a folder that they and this one mount.")
        return "\n".join(lines)

    def add_default(self, name: str, value: object) -> None:
        """Sets one of Beam's options, unless the user gave it."""
        if f"--{name}" not in self.arguments.named:
            self.beam_args.append(f"--{name}={value}")
            self.beam_options = PipelineOptions(self.beam_args)

    @property
    def environment(self) -> str:
        on_cluster = self.given["job_endpoint"] or self.master
        return str(self.given["environment_type"] or ("DOCKER" if on_cluster else "LOOPBACK")).upper()

    def check(self, places: Mapping[str, str]) -> None:
        self.arguments.refuse_unknown(self._flags_of_engine)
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
        self._check_server()

    def _flags_of_engine(self) -> list[str]:
        """Returns the flags that Beam's Python does not know and the job server does."""
        return []

    def _choose_server(self) -> None:
        """Has Beam start the job server that suits the cluster."""

    def _check_server(self) -> None:
        if endpoint := self.given["job_endpoint"]:
            _require_running("job server", "--job_endpoint", endpoint, "localhost:8099")
        elif not (server := self.given[self.server_option]):
            self._choose_server()
        elif "://" not in server:
            if not os.path.exists(server):
                raise UsageError(f"--{self.server_option} {server} does not exist.")
            _require_same_beam(server)

    def start(self, graph: Graph) -> Execution:
        self.add_default("job_name", self.job_name(graph))
        self.add_default("environment_type", self.environment)
        has_image = self.given["sdk_container_image"] or (
            self.environment == "DOCKER" and (self.given["environment_config"] or self.given["environment_options"])
        )
        if self.environment != "LOOPBACK" and not has_image:
            self.stage_code()
        result = self.submit(self.engine(), graph)
        return _Job(self, graph, result, result._job_id, _ASK_EVERY_S)  # Beam has no public name for it.


class _Job(Submitted):
    def _conclude(self, state: str) -> str | None:
        """Beam's streams may have timed out long ago, and it would report that. New ones replay the job's messages."""
        result = self._result
        result._message_stream = result._job_service.GetMessageStream(job_api.JobMessagesRequest(job_id=self.job))
        result._state_stream = result._job_service.GetStateStream(job_api.GetJobStateRequest(job_id=self.job))
        return super()._conclude(state)


class _JavaRunner(_PortableRunner):
    """An engine with options of its own, and a job server for each of its versions.

    Attributes:
        jar_server: Beam's class that starts a job server from a jar.
    """

    jar_server: ClassVar[Any]

    def _flags_of_engine(self) -> list[str]:
        self._check_server()
        endpoint = self.given["job_endpoint"]
        server = job_server.ExternalJobServer(endpoint, _CONNECT_S) if endpoint else self.jar_server(self.beam_options)
        try:
            service = server.start()
            try:
                request = job_api.DescribePipelineOptionsRequest()
                described = service.DescribePipelineOptions(request, timeout=self.given["job_server_timeout"])
            finally:
                server.stop()
        except Exception as error:
            raise UsageError(f"The job server could not be asked for {self.title}'s options: {brief(error)}") from error
        return [f"--{option.name}" for option in described.options]

    def _use_server_for(self, version: str) -> None:
        """Takes the job server for a cluster's version, of which Beam names only the first one or two numbers."""
        option = f"{self.options.runner}_version"
        published = self.arguments.choices(option)
        suitable = next((each for each in published if f"{version}.".startswith(f"{each}.")), None)
        runs = f"The cluster runs {self.title} {version}"
        if not suitable:
            raise UsageError(
                f"{runs}, and Beam {beam.__version__} has job servers only for {', '.join(published)}. "
                f"Use such a cluster, or give a job server of your own with --{self.server_option}."
            )
        if f"--{option}" in self.arguments.named and self.given[option] != suitable:
            raise UsageError(f"{runs}, so --{option} {self.given[option]} cannot work. Leave it out.")
        self.add_default(option, suitable)

    def _ask_cluster(self, option: str, url: str, key: str) -> str:
        """Returns one value from the cluster's REST interface, whose address is that of an option."""
        try:
            with urllib.request.urlopen(url, timeout=_CONNECT_S) as answer:
                return str(json.load(answer)[key])
        except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
            raise UsageError(
                f"No {self.title} cluster gave its version at {url} ({brief(error)}). Start it, or fix --{option}, "
                f"which names its REST port. With --{self.server_option} it is not asked."
            ) from None


class FlinkRunner(_JavaRunner):
    engine = flink_runner.FlinkRunner
    jar_server = flink_runner.FlinkJarJobServer
    server_option = "flink_job_server_jar"

    @property
    def master(self) -> str | None:
        master: str = self.given["flink_master"]
        return None if master in flink_runner.MAGIC_HOST_NAMES else master

    def _choose_server(self) -> None:
        """Beam would take its newest, whatever the cluster runs."""
        if self.master:
            url = f"{self.engine.add_http_scheme(self.master).rstrip('/')}/v1/config"
            self._use_server_for(self._ask_cluster("flink_master", url, "flink-version"))
        elif _TESTED_FLINK in self.arguments.choices("flink_version"):
            self.add_default("flink_version", _TESTED_FLINK)

    def start(self, graph: Graph) -> Execution:
        if self.options.workers:
            self.add_default("parallelism", self.options.workers)
        return super().start(graph)


class SparkRunner(_JavaRunner):
    engine = spark_runner.SparkRunner
    jar_server = spark_runner.SparkJarJobServer
    server_option = "spark_job_server_jar"

    @property
    def master(self) -> str | None:
        master: str = self.given["spark_master_url"]
        if self.given["spark_submit_uber_jar"] and self.given["spark_rest_url"]:
            master = self.given["spark_rest_url"]
        return None if master.startswith("local") else master

    def _choose_server(self) -> None:
        """A master tells its version only on its REST port. Spark would try a master that is down for a minute."""
        if rest := self.given["spark_rest_url"]:
            url = f"{rest.rstrip('/')}/v1/submissions/status/none"
            self._use_server_for(self._ask_cluster("spark_rest_url", url, "serverSparkVersion"))
        elif (master := self.master or "").startswith("spark://") and "," not in master:  # Standbys may be down.
            _require_running("Spark master", "--spark_master_url", master, "spark://localhost:7077")


class PrismRunner(_PortableRunner):
    engine = prism_runner.PrismRunner
    server_option = "prism_location"


def _require_running(server: str, option: str, endpoint: str, example: str) -> None:
    host, _, port = endpoint.removeprefix("spark://").rpartition(":")
    if not (host and port.isdigit()):
        raise UsageError(f"{option} {endpoint} must be HOST:PORT, as in {example}.")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_S).close()
    except (OSError, OverflowError) as error:
        raise UsageError(f"No {server} answers at {endpoint} ({error}). Start one, or fix {option}.") from None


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
