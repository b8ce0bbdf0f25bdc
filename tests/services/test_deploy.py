"""The files in deploy/, by the tools that need no container engine, and against each other."""

import json
import os
import re
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from google.cloud.dataflow_v1beta3 import TemplateMetadata

from deploy.dataflow.launcher import build_command
from shardwright.dataset.kind import kind_names
from tests.services.processes import TOOLS

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def run_tool(name, *arguments):
    program = TOOLS / "deploy" / "bin" / name
    if not program.exists():
        pytest.skip("run .ci/install deploy")
    env = os.environ | {"DATA": "/srv/data", "BEAM": "2.99.0"}
    done = subprocess.run([program, *arguments], cwd=DEPLOY, env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("name", ["Dockerfile", "flink/compose.yaml", "flink/kubernetes.yaml", "spark/compose.yaml"])
def test_beams_images_have_the_locked_version(name):
    packages = tomllib.loads((ROOT / "uv.lock").read_text())["package"]
    locked = {package["version"] for package in packages if package["name"] == "apache-beam"}
    assert set(re.findall(r"(?:ARG BEAM=|apache/beam_\S+:-?)(\d[\d.]+)", (DEPLOY / name).read_text())) == locked


def test_the_image_has_every_extra_that_workers_use():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    installed = re.findall(r'extras=(?:"\$extras,)?([\w,-]+)', (DEPLOY / "Dockerfile").read_text())
    assert set(",".join(installed).split(",")) == extras.keys() - {"tensorflow"}


def test_the_dockerfile_and_the_scripts_pass_their_linters():
    run_tool("hadolint", "--ignore", "DL3013", "Dockerfile")  # That rule would pin uv, which only reads the lock.
    run_tool("shellcheck", "dataflow/build.sh", *ROOT.glob(".ci/*"))


def test_the_image_is_given_every_source_folder():
    allowed = set(re.findall(r"^!(.+)", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE))
    assert {marker.parent.name for marker in ROOT.glob("*/py.typed")} == {n for n in allowed if (ROOT / n).is_dir()}


@pytest.mark.parametrize(("engine", "host"), [("flink", "taskmanager"), ("spark", "worker")])
def test_each_compose_worker_has_a_pool_on_localhost_and_the_artifacts(engine, host):
    config = run_tool("docker-compose", "-f", f"{engine}/compose.yaml", "--profile=submit", "config", "--format=json")
    services = json.loads(config)["services"]
    hosts = {name for name in services if name.startswith(host)}
    pools = [service for service in services.values() if service.get("command") == ["--worker_pool"]]
    assert len(hosts) == 2
    assert {pool["network_mode"] for pool in pools} == {f"service:{name}" for name in hosts}
    assert services["job-server"]["image"].endswith("_job_server:2.99.0")
    assert "--artifacts-dir=/artifacts" in services["job-server"]["command"]
    for name in (*hosts, "job-server"):
        assert [(each["source"], each["target"]) for each in services[name]["volumes"]] == [("artifacts", "/artifacts")]
    for service in (*pools, services["shardwright"]):
        assert [(each["source"], each["target"]) for each in service["volumes"]] == [("/srv/data", "/data")]


def test_the_kubernetes_manifest_fits_the_schema():
    report = run_tool("kubernetes-validate", "--strict", "flink/kubernetes.yaml")
    resources = list(filter(None, yaml.safe_load_all((DEPLOY / "flink" / "kubernetes.yaml").read_text())))
    assert report.count("passed for resource") == len(resources)


def test_the_templates_parameters_are_googles_format_and_the_launchers():
    parameters = TemplateMetadata.from_json((DEPLOY / "dataflow" / "metadata.json").read_text()).parameters
    patterns = {parameter.name: parameter.regexes for parameter in parameters}
    for kind in kind_names():
        values = {"kind": kind, "input": "gs://a/i", "output": "gs://a/o", "config": "gs://a/c", "options": "--seed 1"}
        assert values.keys() == patterns.keys()
        assert all(re.fullmatch(pattern, values[name]) for name in values for pattern in patterns[name])
        command = build_command([f"--{name}={value}" for name, value in values.items()])
        assert " ".join(command) == f"build {kind} gs://a/i gs://a/o --runner=dataflow --config=gs://a/c --seed 1 --"
