"""`OUTPUT/.shardwright`, where a build keeps its state. All stages talk through it, so any process can follow one."""

from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from shardwright.dataset.manifest import BUILD_FOLDER
from shardwright.formats import storage

Model = TypeVar("Model", bound=BaseModel)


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

    def clear_work(self) -> None:
        storage.delete_tree(self.staged())
        storage.delete_tree(self.path("runs"))

    @property
    def default_cache(self) -> str:
        return storage.join(self.output, ".cache")


def load(path: str, model: type[Model]) -> Model | None:
    """Reads a piece of state. One that is damaged counts as missing, and the work behind it is done again."""
    try:
        return model.model_validate_json(storage.read(path))
    except (FileNotFoundError, NotADirectoryError, ValidationError):
        return None


def save(path: str, state: BaseModel, *, durable: bool = False) -> None:
    storage.write(path, state.model_dump_json().encode(), durable=durable)
