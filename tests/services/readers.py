"""Runs other people's readers, which cannot share the project's environment. `.ci/install` makes theirs."""

import json
import os
import subprocess

import pytest

from tests.services.processes import TOOLS

_OFFLINE = {"NO_GCE_CHECK": "true", "AWS_EC2_METADATA_DISABLED": "true", "HF_HUB_OFFLINE": "1"}


def run_reader(environment, script, *arguments):
    """Runs a script in `garden`, `loaders` or `lidar`, and returns the JSON that it prints as its last line."""
    python = TOOLS / environment / "bin/python"
    if not python.exists():
        pytest.skip(f"run .ci/install {environment}")
    variables = os.environ | _OFFLINE | {"TF_CPP_MIN_LOG_LEVEL": "2", "PYTHONDONTWRITEBYTECODE": ""}
    ran = subprocess.run([python, "-P", script, *map(str, arguments)], capture_output=True, text=True, env=variables)
    assert ran.returncode == 0, ran.stderr[-4000:]
    return json.loads(ran.stdout.splitlines()[-1])
