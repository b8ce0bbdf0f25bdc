"""One attempt at writing a dataset, and the layout of the folders in which it keeps its state and its work."""

import os
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from shardwright.dataset.manifest import BUILD_FOLDER
from shardwright.formats import storage
from shardwright.transforms.options import WriteOptions

Model = TypeVar("Model", bound=BaseModel)

WORK_FOLDER = "shardwright-work"
"""The one folder of a cache that Shardwright writes to or deletes from."""


@dataclass(frozen=True)
class BuildFolder:
    output: str

    def path(self, *names: str) -> str:
        return storage.join(self.output, BUILD_FOLDER, *names)

    def staged(self, name: str = "") -> str:
        """Where a finished file waits to be published. It outlives a run that is killed."""
        return self.path("staged", name)

    def scratch(self, run_id: str, *names: str) -> str:
        """Where a file of one run is kept until that run ends."""
        return self.path("runs", run_id, *names)

    def clear_scratch(self) -> None:
        for name in ("staged", "runs", "damaged"):
            storage.delete_tree(self.path(name))

    @property
    def default_cache(self) -> str:
        return storage.join(self.output, ".cache")


def cache_size(cache: str) -> int:
    return sum(file.size for folder in storage.walk(storage.join(cache, WORK_FOLDER)) for file in folder.files)


def clear_cache(cache: str) -> None:
    storage.delete_tree(storage.join(cache, WORK_FOLDER))
    if not storage.is_remote(cache):
        with suppress(OSError):  # It stays if it holds someone else's files.
            os.rmdir(cache)


def load(path: str, model: type[Model]) -> Model | None:
    """Reads a piece of state. One that is damaged counts as missing, and the work behind it is done again."""
    try:
        return model.model_validate_json(storage.read(path))
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        return None


def save(path: str, state: BaseModel, *, durable: bool = False) -> None:
    storage.write(path, state.model_dump_json().encode(), durable=durable)


@dataclass(frozen=True)
class Run:
    """Says where and how a dataset is written.

    Attributes:
        versions: Of the launcher's code and libraries, which workers must have too.
    """

    output: str
    options: WriteOptions
    versions: Mapping[str, str]
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def folder(self) -> BuildFolder:
        return BuildFolder(self.output)

    def scratch(self, *names: str) -> str:
        """Returns the path of a file that is kept until the run ends."""
        return self.folder.scratch(self.id, *names)

    @property
    def cache(self) -> str:
        return storage.absolute(self.options.cache) if self.options.cache else self.folder.default_cache
