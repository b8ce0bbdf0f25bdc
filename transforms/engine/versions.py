"""Tells which versions of Shardwright and its libraries run.

Work is filed under the launcher's versions, so a worker must have the same.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib import metadata, util
from pathlib import Path

from shardwright.formats.errors import UsageError

WORKER_FOLDERS = ("formats", "schemas", "dataset", "transforms")
CODE = "Shardwright's code"
_ABSENT = "not installed"


def source_files(folders: Iterable[str]) -> Iterator[tuple[str, Path]]:
    """Each file of some of Shardwright's packages, with its name in a wheel."""
    for folder in folders:
        spec = util.find_spec(f"shardwright.{folder}")
        assert spec is not None
        top = Path(str(spec.origin)).parent
        for file in sorted(top.rglob("*")):
            if file.is_file() and "__pycache__" not in file.parts and not file.name.startswith("."):
                yield f"shardwright/{folder}/{file.relative_to(top).as_posix()}", file


@cache
def version_of(name: str) -> str:
    """Returns the version of a distribution, or that of Shardwright's own code for `CODE`."""
    if name == CODE:
        files = (file for _, file in source_files(WORKER_FOLDERS) if file.suffix == ".py")
        return hashlib.blake2b(b"".join(map(Path.read_bytes, files)), digest_size=6).hexdigest()
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return _ABSENT


def require_same(launchers: Mapping[str, str]) -> None:
    """Refuses other versions than the launcher's. An extra that only the worker has is fine, as an image has all."""
    differences = [
        f"{name} is {version_of(name)} on a worker and {version} where the job was submitted"
        for name, version in launchers.items()
        if version not in (version_of(name), _ABSENT)
    ]
    if differences:
        raise UsageError(
            f"{'; '.join(differences)}. If the code has just changed, run again. "
            "Otherwise rebuild the workers' image, or restart them."
        )
