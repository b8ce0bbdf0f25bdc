"""Sends a user's code to workers, whose modules come from the very texts that the work is filed under."""

import io
import marshal
import sys
from collections.abc import Mapping, Sequence
from importlib import abc, machinery, util
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

from shardwright.transforms.users_code import Module


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps the file's name in the code of a script's functions, for tracebacks. cloudpickle alone drops it."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)


def pickled(value: object) -> bytes:
    _Pickler(file := io.BytesIO()).dump(value)
    return file.getvalue()


class _Loader(abc.SourceLoader):
    """A module keeps its file's name, so that a traceback shows the user's own file and line."""

    def __init__(self, module: Module) -> None:
        self.module = module

    def get_filename(self, name: str | None = None) -> str:
        return self.module.file

    def get_data(self, path: str) -> bytes:
        return self.module.text


class _Finder(abc.MetaPathFinder):
    def __init__(self) -> None:
        self.modules: dict[str, Module] = {}
        self.served: set[str] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> machinery.ModuleSpec | None:
        if module := self.modules.get(name):
            self.served.add(name)
            return util.spec_from_file_location(name, module.file, loader=_Loader(module))
        if any(other.startswith(f"{name}.") for other in self.modules):  # It is a folder without an `__init__.py`.
            self.served.add(name)
            return machinery.PathFinder.find_spec(name, path) or machinery.ModuleSpec(name, None, is_package=True)
        return None


_FINDER = _Finder()


def provide(modules: Mapping[str, Module]) -> None:
    """Has imports find these modules first. A worker may outlive a job, so other texts of them are forgotten."""
    if any(_FINDER.modules.get(name, module) != module for name, module in modules.items()):
        forget()
    _FINDER.modules.update(modules)
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def forget() -> None:
    """Undoes `provide`, and the imports that it has served."""
    while _FINDER.served:
        sys.modules.pop(_FINDER.served.pop(), None)
    _FINDER.modules.clear()
