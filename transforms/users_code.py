"""Finds all of a user's own code behind a recipe or a step, so that an edit counts as a new version of it."""

import ast
import dis
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib import util
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import cloudpickle

from shardwright.transforms.hashing import digest

_MACHINERY = ("_abc_", "__abstract", "__dataclass", "__dict__", "__weakref__", "__orig_", "__parameters", "__annot")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")


class Module(NamedTuple):
    file: str
    text: bytes

    @property
    def is_installed(self) -> bool:
        return _is_installed(self.file)

    @property
    def is_package(self) -> bool:
        return self.file.endswith("__init__.py")


@dataclass
class UsersCode:
    """Holds what an object's behaviour follows from.

    Attributes:
        modules: The user's modules that define it, and those of the user's that they import, by name.
        values: Its state, and the compiled code and the variables of what is not imported but pickled whole.
        libraries: The top-level names of the other modules that it imports.
    """

    modules: dict[str, Module] = field(default_factory=dict)
    values: list[object] = field(default_factory=list)
    libraries: set[str] = field(default_factory=set)

    def digest(self) -> str:
        return digest([self.modules[name].text for name in sorted(self.modules)], self.values)


def users_code(root: object, home: str) -> UsersCode:
    """Takes any object. The package of the module `home` counts as the user's, even if it is installed."""
    pending: list[str] = []
    code = UsersCode(values=list(_values_in(root, pending)))
    while pending:
        name = pending.pop()
        package, parent = name.partition(".")[0], name.rpartition(".")[0]
        if name in code.modules or package == "shardwright":
            continue
        file = _file_of(name)
        if file and (package == home.partition(".")[0] or not _is_installed(file)):
            code.modules[name] = module = Module(file, Path(file).read_bytes())
            pending += _imports(module.text, name if module.is_package else parent)
            pending += [parent] if parent else []
        else:
            code.libraries.add(package)
    code.libraries -= {*sys.stdlib_module_names, "__main__", *(name.partition(".")[0] for name in code.modules)}
    return code


def _file_of(module: str) -> str | None:
    """Finds a module's source without importing it, or the package that holds it."""
    file = getattr(sys.modules.get(module), "__file__", None)
    package, _, name = module.rpartition(".")
    if file is None and not package and module not in sys.modules:
        file = spec.origin if (spec := util.find_spec(module)) else None
    elif file is None and package:
        candidates = (
            Path(folder, end) for folder in _folders_of(package) for end in (f"{name}.py", f"{name}/__init__.py")
        )
        file = next((str(each) for each in candidates if each.is_file()), None)
    return file if file and file.endswith(".py") and Path(file).is_file() else None


def _folders_of(package: str) -> list[str]:
    """Returns where a package's modules lie. It need not have an `__init__.py`."""
    parent, _, name = package.rpartition(".")
    if package in sys.modules:
        return list(getattr(sys.modules[package], "__path__", ()))
    if parent:
        return [str(Path(folder, name)) for folder in _folders_of(parent)]
    return list(spec.submodule_search_locations or ()) if (spec := util.find_spec(package)) else []


def _imports(text: bytes, package: str) -> Iterator[str]:
    """Yields all that a module imports, in its functions too. Names that are no modules are among them."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            yield (module := util.resolve_name("." * node.level + (node.module or ""), package))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _values_in(root: object, modules: list[str]) -> Iterator[object]:
    """Yields plain values that describe an object alike in every process, which its pickle does not.

    The modules that it uses are added to `modules`.
    """
    pending, seen = [root], {}
    while pending:
        value = pending.pop()
        if isinstance(value, str | bytes | int | float | None):
            yield repr(value)
        elif id(value) not in seen:
            seen[id(value)] = value  # This keeps it alive, so that no other gets its id.
            pending += _parts_of(value, modules)


def _parts_of(value: Any, modules: list[str]) -> list[object]:
    if isinstance(value, ModuleType):
        modules.append(value.__name__)
        return [value.__name__]
    if isinstance(value, FunctionType | type):
        modules.append(value.__module__)
        return [value.__qualname__, *_definition_of(value)]
    if isinstance(value, CodeType):
        modules += (step.argval for step in dis.get_instructions(value) if step.opname == "IMPORT_NAME" and step.argval)
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property | staticmethod | classmethod):
        return [getattr(value, "fget", None), getattr(value, "__wrapped__", None)]
    if isinstance(value, tuple | list):
        return [len(value), *value]
    if isinstance(value, set | frozenset):
        return [len(value), *sorted(value, key=repr)]
    if isinstance(value, Mapping):
        return [len(value), *value.items()]
    if hasattr(value, "__dict__") and not _is_from_a_library(type(value)):
        return [type(value), value.__getstate__()]
    # Such as an array. Where equal values do not pickle alike, work is only done again.
    return [cloudpickle.dumps(value), getattr(value, "__wrapped__", None) or getattr(value, "func", None)]


def _definition_of(value: FunctionType | type) -> list[object]:
    """Identifies a function or class by its definition.

    One that can be imported is known by its module's text. That of a script, a notebook or a function is not.
    """
    bases = list(value.__bases__) if isinstance(value, type) else []
    if value.__module__ != "__main__" and "<" not in value.__qualname__:
        return [
            *bases,
            *(_closure_of(value) if isinstance(value, FunctionType) and not _is_from_a_library(value) else ()),
        ]
    if isinstance(value, type):
        return [*bases, *(member for name, member in vars(value).items() if not name.startswith(_MACHINERY))]
    used = [value.__globals__[name] for name in _names_in(value.__code__) if name in value.__globals__]
    return [value.__code__, value.__defaults__, value.__kwdefaults__, vars(value), *used, *_closure_of(value)]


def _closure_of(function: FunctionType) -> list[object]:
    return [cell.cell_contents for cell in function.__closure__ or ()]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_from_a_library(value: FunctionType | type) -> bool:
    file = getattr(sys.modules.get(value.__module__), "__file__", None)
    return value.__module__ != "__main__" and (file is None or _is_installed(file))


def _is_installed(file: str) -> bool:
    """Goes by the folder's name, since a virtual environment can also see the system's packages and the user's."""
    return file.startswith(_STANDARD_LIBRARY) or not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
