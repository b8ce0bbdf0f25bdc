"""Refuses workers whose Python or Beam is known to differ from the launcher's, before a job is submitted to them.

Beam makes the same comparison, but only on a worker that has already started.
"""

import re
import sys
from collections.abc import Mapping
from importlib import metadata
from typing import Any

from shardwright.formats.errors import UsageError

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
BEAM = metadata.version("apache-beam")
# The tag that deploy/build_image.py gives an image, so that its name tells its versions.
IMAGE_TAG = f"python{PYTHON}-beam{BEAM}"

_IN_OUR_TAG = re.compile(r":python(?P<python>3\.\d+)-beam(?P<beam>2\.\d+\.\d+)(?![\w.])")
# Beam's own images are named in this way, on Docker Hub and in Google's registry. A copy may have any tag.
_IN_BEAMS_NAME = re.compile(r"\bbeam_python(?P<python>3\.\d+)_sdk[\w-]*(?::(?P<beam>2\.\d+\.\d+)(?![\w.]))?")


def require_matching_image(beam_options: Mapping[str, Any]) -> None:
    """Checks the workers' image that Beam's options name. An image whose name tells no versions passes."""
    for image in _images_in(beam_options):
        found = _IN_OUR_TAG.search(image) or _IN_BEAMS_NAME.search(image)
        if not found:
            continue
        differences = []
        if found["python"] != PYTHON:
            differences.append(f"Python {found['python']}")
        # With --sdk_location, a worker installs another Beam over the image's.
        keeps_its_beam = beam_options["sdk_location"] in ("default", "container")
        if keeps_its_beam and found["beam"] not in (None, BEAM):
            differences.append(f"Beam {found['beam']}")
        if differences:
            raise UsageError(
                f"The image {image} has {' and '.join(differences)}, and this is Python {PYTHON} with Beam {BEAM}. "
                "Beam's workers refuse a job from other versions. Submit from the image's versions, or build an "
                "image of these in Shardwright's clone: python deploy/build_image.py NAME"
            )


def _images_in(beam_options: Mapping[str, Any]) -> list[str]:
    images = [beam_options["sdk_container_image"], beam_options["worker_harness_container_image"]]
    if (beam_options["environment_type"] or "DOCKER").upper() == "DOCKER":
        images.append(beam_options["environment_config"])
        for option in beam_options["environment_options"] or ():
            name, _, value = option.partition("=")
            if name == "docker_container_image":
                images.append(value)
    return [image for image in images if image]


def require_matching_dask(client: Any) -> None:
    """Asks a Dask cluster for its Python. Beam need not match yet, as the job installs that on the cluster."""
    versions = client.get_versions()
    members = {"scheduler": versions["scheduler"]}
    members |= {f"worker {address}": answer for address, answer in versions["workers"].items()}
    for member, answer in members.items():
        python = ".".join(answer["packages"]["python"].split(".")[:2])
        if python != PYTHON:
            raise UsageError(
                f"The Dask {member} runs Python {python}, and this is Python {PYTHON}. Code that one has pickled "
                f"does not run on the other. Submit from Python {python}, or start the cluster with {PYTHON}."
            )
