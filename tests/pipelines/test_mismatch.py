"""An image whose name tells other versions than the launcher's is refused, and deploy/ builds one that matches."""

import shlex
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.transforms.environments import DockerEnvironment

from shardwright.formats import UsageError
from shardwright.pipelines import build
from shardwright.pipelines.runners.mismatch import require_matching_image
from tests.support.lines import LINES

SCRIPT = Path(__file__).parents[2] / "deploy" / "build_image.py"
PYTHON = "{}.{}".format(*sys.version_info)
BEAM = metadata.version("apache-beam")


@pytest.mark.parametrize(
    ("runner", "option", "has"),
    [
        ("dataflow", f"--sdk_container_image=host:5000/ours:python{PYTHON}-beam2.60.0", "Beam 2.60.0"),
        ("dataflow", f"--sdk_container_image=gcr.io/v1beta3/beam_python3.9_sdk:{BEAM}", "Python 3.9"),
        ("dataflow", "--worker_harness_container_image=mirror/beam_python3.9_sdk:ours", "Python 3.9"),
        ("flink", "--environment_config=ours:python3.9-beam2.60.0@sha256:0a", "Python 3.9 and Beam 2.60.0"),
        ("spark", f"--environment_option=docker_container_image=ours:python{PYTHON}-beam2.60.0-2", "Beam 2.60.0"),
    ],
)
def test_an_image_of_other_versions_is_refused_before_anything_is_written(tmp_path, runner, option, has):
    with pytest.raises(UsageError, match=f"has {has}, and this is Python {PYTHON} with Beam {BEAM}"):
        build(LINES, tmp_path, tmp_path / "out", runner=runner, beam_args=[option])
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    "options",
    [
        [f"--sdk_container_image={DockerEnvironment.default_docker_image()}"],
        ["--sdk_container_image=ours:2.60.0"],
        [f"--sdk_container_image=mirror/beam_python{PYTHON}_sdk:1.0.0"],
        [f"--sdk_container_image=ours:python{PYTHON}-beam2.60.0", "--sdk_location=beam.tar.gz"],
        ["--environment_type=PROCESS", '--environment_config={"command": "/beam_python3.9_sdk/boot"}'],
    ],
)
def test_an_image_that_may_match_passes(options):
    assert require_matching_image(PipelineOptions(options).get_all_options()) is None


def run_script(script, *arguments):
    return subprocess.run([sys.executable, script, *arguments, "--dry-run"], capture_output=True, text=True)


def test_the_image_is_built_with_this_environments_versions():
    command = shlex.split(run_script(SCRIPT, "host:5000/ours", "--platform", "linux/amd64").stdout)
    arguments = dict(word.split("=", 2)[1:] for word in command if word.startswith("--build-arg="))
    assert (arguments["PYTHON"], arguments["BEAM"]) == (PYTHON, BEAM)
    assert {f"{name}=={metadata.version(name)}" for name in ("av", "trimesh", "rosbags")} < {*arguments["PINS"].split()}
    assert all(f"\nARG {name}=" in SCRIPT.with_name("Dockerfile").read_text() for name in arguments)
    assert command[-5:] == [
        f"--tag=host:5000/ours:python{PYTHON}-beam{BEAM}",
        "--tag=host:5000/ours:latest",
        "--platform",
        "linux/amd64",
        str(SCRIPT.resolve().parents[1]),
    ]


def test_no_image_is_built_from_a_clone_that_is_not_the_installed_code(tmp_path):
    (tmp_path / "deploy").mkdir()
    done = run_script(shutil.copy(SCRIPT, tmp_path / "deploy"), "ours")
    assert (done.returncode, done.stdout) == (1, "")
    assert "differs from the installed Shardwright" in done.stderr
