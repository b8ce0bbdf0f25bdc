"""Packs the running Shardwright as a wheel for workers, whether it runs from a checkout or from an installed wheel."""

from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from wheel.wheelfile import WheelFile

from shardwright.transforms.engine.state.versions import WORKER_FOLDERS, source_files

_WORKER_EXTRAS = ("", "aws", "gcp", "meshes", "ros")
_LEFT_TO_BEAM = ("apache-beam", "protobuf")  # A worker's harness has loaded them, in the versions that it needs.


def worker_requirements() -> list[str]:
    """The libraries that workers use, in the versions that are installed here: records depend on them."""
    pins = set()
    for requirement in map(Requirement, metadata.requires("shardwright") or ()):
        marker = requirement.marker
        wanted = marker is None or any(marker.evaluate({"extra": extra}) for extra in _WORKER_EXTRAS)
        if wanted and requirement.name not in _LEFT_TO_BEAM:
            installed = next(iter(metadata.distributions(name=requirement.name)), None)
            if installed:
                pins.add(f"{requirement.name}=={installed.version}")
    return sorted(pins)


def build_wheel(folder: Path) -> Path:
    version = metadata.version("shardwright")
    path = folder / f"shardwright-{version}-py3-none-any.whl"
    described = [
        *("Metadata-Version: 2.1", "Name: shardwright", f"Version: {version}"),
        *(f"Requires-Dist: {pin}" for pin in worker_requirements()),
    ]
    entry_points = metadata.distribution("shardwright").read_text("entry_points.txt")
    with WheelFile(path, "w") as wheel:
        for name, file in source_files((*WORKER_FOLDERS, "pipelines")):
            wheel.writestr(name, file.read_bytes())
        wheel.writestr(f"{wheel.dist_info_path}/METADATA", "\n".join(described) + "\n")
        wheel.writestr(f"{wheel.dist_info_path}/entry_points.txt", entry_points)
        wheel.writestr(
            f"{wheel.dist_info_path}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
    return path
