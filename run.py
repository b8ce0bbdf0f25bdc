"""Runs a command in the project's locked environment, and sets that up first. It needs only Python 3.11 or newer.

python3 run.py shardwright demo demo
python3 run.py pytest
"""

import os
import re
import subprocess
import sys
import venv
from pathlib import Path

PROJECT = Path(__file__).resolve().parent
TOOLS = PROJECT / ".tools"
UV = TOOLS / "bin" / "uv"
EXTRAS = {
    "array-record": r"--to[ =]array_record",
    "hdf5": r"\bbuild episodes\b",
    "pointclouds": r"\bbuild lidar\b",
    "meshes": r"\bbuild scenes\b",
    "ros": r"\bbuild egomotion\b",
    "aws": r"s3://",
    "gcp": r"gs://|--runner[ =]dataflow",
    "dask": r"--runner[ =]dask",
}


def install_uv() -> None:
    print(f"Installing uv in {TOOLS}", file=sys.stderr)
    venv.create(TOOLS, clear=True, symlinks=True, with_pip=True)
    subprocess.run([TOOLS / "bin" / "python", "-m", "pip", "install", "--quiet", "uv>=0.9"], check=True)


def needs(command: list[str]) -> list[str]:
    """uv's flags for what the command uses. The product alone is a far smaller download than the tests' TensorFlow."""
    words = " ".join(command)
    if command[0] == "shardwright":
        return [f"--extra={extra}" for extra, sign in EXTRAS.items() if re.search(sign, words)]
    services = ["--group=services"] if command[0] == "mypy" or "tests/services" in words else []
    return ["--group=test", "--group=lint", *services]


def main(command: list[str]) -> None:
    if not command:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036 - This runs before anything has checked the version.
        sys.exit(f"Shardwright needs Python 3.11 or newer, and this is {sys.version.split()[0]}.")
    if not UV.exists():
        install_uv()
    options = ["--frozen", "--project", str(PROJECT), "--python", sys.executable, *needs(command)]
    if (PROJECT / ".venv").exists():  # After the first time, uv has little to say but that it looked.
        options.append("--quiet")
    os.execv(UV, [UV, "run", *options, "--", *command])


if __name__ == "__main__":
    main(sys.argv[1:])
