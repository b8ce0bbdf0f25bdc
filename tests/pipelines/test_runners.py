"""All about runners that needs no engine. tests/services/ runs the engines."""

import json
import socket
import subprocess
import sys
import threading
import time
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import metadata

import pytest

from shardwright.formats import UsageError
from shardwright.pipelines import BuildFailed, build, build_status
from shardwright.pipelines.runners.cluster import build_wheel
from shardwright.transforms.engine import identity
from shardwright.transforms.engine.state import BuildFolder, Started
from shardwright.transforms.engine.summary import Summary
from shardwright.transforms.engine.versions import CODE, version_of
from tests.support.lines import LINES, write_sources

POOL = ["--job_endpoint=127.0.0.1:1", "--environment_type=EXTERNAL"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"detach": True}, "--detach needs a cluster"),
        ({"beam_args": ["--runner=DataflowRunner"]}, "Give --runner before the bare --"),
        ({"runner": "flink", "detach": True}, "--detach needs a job server"),
        ({"runner": "flink", "beam_args": POOL}, "INPUT .* is a local path, which Flink's workers cannot see"),
        ({"runner": "spark", "beam_args": ["--spark_master_url=spark://127.0.0.1:1"]}, "Spark's workers cannot see"),
        ({"runner": "flink", "beam_args": ["--flink_job_server_jar=gone.jar"]}, "gone.jar does not exist"),
        ({"runner": "flink", "beam_args": ["--parallelism=many"]}, "invalid int value: 'many'"),
        ({"runner": "prism", "shared_disk": True, "beam_args": ["--job_endpoint=8099"]}, "must be HOST:PORT"),
        ({"beam_args": ["--num_workers=many"]}, "invalid int value: 'many'"),
        ({"beam_args": ["--maxNumWorkers=5"]}, r"no option --maxNumWorkers .* Did you mean --max_num_workers\?"),
        ({"beam_args": ["--zzz"]}, r"no option --zzz for this runner\.$"),
        ({"beam_args": ["--help"]}, "no option --help"),
        ({"beam_args": ["--", "--regoin=a"]}, "Did you mean --region"),
        ({"beam_args": ["--use_public_ips", "false"]}, "'false' after the bare -- belongs to no option"),
        ({"runner": "flink", "beam_args": ["--detach"]}, "--detach is an option of Shardwright's. Give it before"),
        (
            {"runner": "spark", "beam_args": ["--spark_submit_uber_jar", "--spark_rest_url=http://127.0.0.1:1"]},
            "Spark's workers cannot see",
        ),
    ],
)
def test_a_mistake_is_caught_before_anything_is_written(tmp_path, options, said):
    with pytest.raises(UsageError, match=said):
        build(LINES, tmp_path, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("runner", ["direct", "dataflow", "flink", "spark", "prism", "dask"])
def test_an_option_that_no_runner_knows_is_refused_with_the_nearest(tmp_path, runner):
    if runner == "dask":
        pytest.importorskip("distributed")
    with pytest.raises(UsageError, match=r"no option --max-workers .* Did you mean --max_num_workers\?"):
        build(LINES, tmp_path, tmp_path / "out", runner=runner, beam_args=["--max-workers", "50"])


def test_options_that_beam_knows_pass_in_each_spelling(tmp_path):
    write_sources(tmp_path / "in", 2)
    given = ["--job_name", "a", "--experiment=b", "--no_pipeline_type_check", "--parallelism", "-1"]
    assert build(LINES, tmp_path / "in", tmp_path / "out", dry_run=True, beam_args=given).state == "planned"


@pytest.mark.parametrize(
    ("runner", "option", "said"),
    [
        ("spark", "--job_endpoint=", "No job server answers"),
        ("flink", "--flink_master=", "No Flink cluster gave its version"),
        ("spark", "--spark_master_url=spark://", "No Spark master answers"),
        ("spark", "--spark_rest_url=http://", "No Spark cluster gave its version"),
    ],
)
def test_a_server_that_is_not_running(tmp_path, runner, option, said):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"{option}127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(UsageError, match=said):
            build(LINES, tmp_path, tmp_path / "out", runner=runner, shared_disk=True, beam_args=[address])


@pytest.mark.parametrize(
    ("runner", "option", "version", "given", "said"),
    [
        ("flink", "--flink_master", "1.2.1", [], r"runs Flink 1\.2\.1, and Beam .* only for .*1\.20"),
        ("flink", "--flink_master", "2.20.0", [], r"runs Flink 2\.20\.0, and Beam .* only for"),
        ("flink", "--flink_master", "1.20.3", ["--flink_version=2.0"], "so --flink_version 2.0 cannot work"),
        ("spark", "--spark_rest_url", "2.4.8", [], r"runs Spark 2\.4\.8, and Beam .* only for 3"),
    ],
)
def test_a_cluster_that_the_job_server_would_not_suit(tmp_path, runner, option, version, given, said):
    class Cluster(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"flink-version": version, "serverSparkVersion": version}).encode())

    with HTTPServer(("127.0.0.1", 0), Cluster) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        beam_args = [f"{option}=http://127.0.0.1:{server.server_port}/", *given]
        with pytest.raises(UsageError, match=said):
            build(LINES, tmp_path, tmp_path / "out", runner=runner, shared_disk=True, beam_args=beam_args)


def test_a_job_server_of_another_beam(tmp_path):
    with zipfile.ZipFile(tmp_path / "server.jar", "w") as jar:
        jar.writestr("org/apache/beam/sdk/sdk.properties", "version=2.7.0\nsdk_version=2.7.0\n")
    with pytest.raises(UsageError, match=r"is of Beam 2\.7, and this is Beam 2\.\d\d"):
        build(LINES, tmp_path, tmp_path / "out", runner="flink", beam_args=[f"--flink_job_server_jar={jar.filename}"])


def test_the_wheel_for_workers_holds_this_code_and_pins_its_libraries(tmp_path):
    zipfile.ZipFile(build_wheel(tmp_path)).extractall(tmp_path / "site")
    (described,) = metadata.distributions(path=[str(tmp_path / "site")])
    assert f"av=={metadata.version('av')}" in described.requires
    assert not [pin for pin in described.requires if pin.startswith(("tensorflow", "apache-beam"))]
    # -S leaves out the installed Shardwright.
    program = "from shardwright.transforms.engine.versions import *; print(version_of(CODE))"
    libraries = str(metadata.distribution("lazy_loader").locate_file(""))
    environment = {"PYTHONPATH": f"{tmp_path / 'site'}:{libraries}"}
    printed = subprocess.check_output([sys.executable, "-SPc", program], env=environment, text=True)
    assert printed.strip() == version_of(CODE)


def test_workers_with_other_code_make_nothing(tmp_path, monkeypatch):
    write_sources(tmp_path / "in", 2)
    monkeypatch.setattr(identity, "version_of", lambda name: "older")
    with pytest.raises(BuildFailed, match="on a worker and older where the job was submitted"):
        build(LINES, tmp_path / "in", tmp_path / "out")
    assert not list((tmp_path / "out").rglob("*.part"))
    assert build_status(tmp_path / "out").state == "failed"


@pytest.mark.parametrize(
    ("runner", "age_s", "state"), [("direct", 0, "interrupted"), ("flink", 600, "running"), ("flink", 7200, "failed")]
)
def test_the_status_of_a_run_whose_launcher_is_gone(tmp_path, runner, age_s, state):
    forecast = Summary(state="running", runner=runner)
    started = Started(run_id="a", cost_s=1, at=time.time() - age_s, detached=False, forecast=forecast)
    BuildFolder(str(tmp_path)).note_started(started)
    assert build_status(tmp_path).state == state


def test_a_detached_job_keeps_others_out_until_it_is_taken_over(tmp_path):
    write_sources(tmp_path / "in", 2)
    forecast = Summary(state="running", runner="flink", job="job-7")
    started = Started(run_id="a", cost_s=1, at=time.time(), detached=True, forecast=forecast)
    BuildFolder(str(tmp_path / "out")).note_started(started)
    with pytest.raises(UsageError, match=r"job-7 .* --take-over"):
        build(LINES, tmp_path / "in", tmp_path / "out")
    built = build(LINES, tmp_path / "in", tmp_path / "out", take_over=True)
    assert (built.records, build_status(tmp_path / "out")) == (10, built)
