"""Builds the workers' image with the Python, Beam and libraries of the environment that runs this script.

Run it in the environment that submits the jobs. It prints the image's name.
"""

import argparse
import shlex
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from shardwright.pipelines.runners.cluster import worker_requirements
from shardwright.pipelines.runners.mismatch import BEAM, IMAGE_TAG, PYTHON
from shardwright.transforms.engine.versions import WORKER_FOLDERS, source_files

CLONE = Path(__file__).resolve().parents[1]


def pinned_libraries() -> list[str]:
    """Returns the versions that the image must share with this environment. Dask's client and cluster must agree."""
    dask = [found for name in ("dask", "distributed") for found in metadata.distributions(name=name)]
    return [*worker_requirements(), *(f"{found.name}=={found.version}" for found in dask)]


def require_the_clones_code() -> None:
    """Stops if the installed code is not the clone's, since the image's workers would then refuse its jobs."""
    for name, installed in source_files(WORKER_FOLDERS):
        in_clone = CLONE / name.removeprefix("shardwright/")
        if not in_clone.is_file() or in_clone.read_bytes() != installed.read_bytes():
            sys.exit(f"{in_clone} differs from the installed Shardwright. Install this clone first: pip install .")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Any other option after the name goes to docker build.", allow_abbrev=False
    )
    parser.add_argument("--dry-run", action="store_true", help="print Docker's command and build nothing")
    parser.add_argument("name", help=f"the image's name; without a tag it gets {IMAGE_TAG} and latest")
    given, docker_options = parser.parse_known_args()
    require_the_clones_code()

    has_tag = ":" in given.name.rpartition("/")[2]  # A colon before the last slash gives a registry's port.
    names = [given.name] if has_tag else [f"{given.name}:{IMAGE_TAG}", f"{given.name}:latest"]
    arguments = {"PYTHON": PYTHON, "BEAM": BEAM, "PINS": " ".join(pinned_libraries()), "IMAGE": names[0]}
    command = ["docker", "build", f"--file={CLONE / 'deploy' / 'Dockerfile'}"]
    command += [f"--build-arg={name}={value}" for name, value in arguments.items()]
    command += [f"--tag={name}" for name in names]
    command += [*docker_options, str(CLONE)]
    if given.dry_run:
        print(shlex.join(command))
        return
    try:
        built = subprocess.run(command, stdout=sys.stderr, check=False)
    except FileNotFoundError:
        sys.exit("Docker is not on PATH. Install it, or add --dry-run to see the command for another builder.")
    if built.returncode:
        sys.exit(built.returncode)
    print(names[0])


if __name__ == "__main__":
    main()
