"""Tells which code runs: Shardwright's, its libraries' and a user's, in which an edit counts as a new version.

Work is filed under the launcher's versions, so a worker must have the same.
"""

import ast
import dis
import hashlib
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib import metadata, util
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import cloudpickle

from shardwright.formats.errors import UsageError

WORKER_FOLDERS = ("formats", "schemas", "dataset", "transforms")
CODE = "Shardwright's code"

_MACHINERY = ("_abc_", "__abstract", "__dataclass", "__dict__", "__weakref__", "__orig_", "__parameters", "__annot")
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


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
    """Of a distribution, or of `CODE`."""
    if name == CODE:
        files = (file for _, file in source_files(WORKER_FOLDERS) if file.suffix == ".py")
        return hashlib.blake2b(b"".join(map(Path.read_bytes, files)), digest_size=6).hexdigest()
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return "(not installed)"


def require_same(launchers: Mapping[str, str]) -> None:
    differences = [
        f"{name} is {version_of(name)} on a worker and {version} where the job was submitted"
        for name, version in launchers.items()
        if version_of(name) != version
    ]
    if differences:
        raise UsageError(
            f"{'; '.join(differences)}. If the code has just changed, run again. "
            "Otherwise rebuild the workers' image, or restart them."
        )


def users_code(recipe: type) -> list[object]:
    """Returns the text of the modules that define a user's recipe, and of the user's own modules that they import."""
    pending = [each.__module__ for each in recipe.__mro__ if not each.__module__.startswith("shardwright.")]
    own_package = recipe.__module__.partition(".")[0]
    code: dict[str, object] = {}
    while pending:
        name = pending.pop()
        if name in code or name.startswith("shardwright."):
            continue
        if name == "__main__" and not os.path.isfile(getattr(sys.modules[name], "__file__", "")):
            code[name] = list(_typed_in(vars(sys.modules[name]), recipe, pending))
        elif (file := _file_of(name)) and (name.partition(".")[0] == own_package or not file.startswith(_INSTALLED)):
            code[name] = text = Path(file).read_bytes()
            pending += _imports(text, name if file.endswith("__init__.py") else name.rpartition(".")[0])
    return [code[name] for name in sorted(code)]


def _file_of(module: str) -> str | None:
    """Finds a module's source without importing it, or the package that holds it."""
    file = getattr(sys.modules.get(module), "__file__", None)
    package, _, name = module.rpartition(".")
    if file is None and not package and module not in sys.modules:
        file = spec.origin if (spec := util.find_spec(module)) else None
    elif file is None and (inside := package and _file_of(package)) and inside.endswith("__init__.py"):
        candidates = Path(inside).with_name(f"{name}.py"), Path(inside).parent / name / "__init__.py"
        file = next((str(each) for each in candidates if each.is_file()), None)
    return file if file and file.endswith(".py") else None


def _imports(text: bytes, package: str) -> Iterator[str]:
    """Yields all that a module imports, in its functions too. Names that are no modules are among them."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            yield (module := util.resolve_name("." * node.level + (node.module or ""), package))
            yield from (f"{module}.{alias.name}" for alias in node.names)


def _typed_in(names: Mapping[str, object], recipe: type, modules: list[str]) -> Iterator[object]:
    """Yields the compiled code of a recipe that has no file, as in a notebook, with the globals that it uses.

    The modules that this code uses are added to `modules`.
    """
    pending: list[object] = list(recipe.__mro__)
    seen: set[int] = set()
    while pending:
        value = pending.pop()
        if isinstance(value, str | bytes | int | float | None):
            yield repr(value)
        elif id(value) in seen:
            continue
        elif isinstance(value, CodeType):
            yield value.co_code, value.co_names
            pending += [*value.co_consts, *(names[name] for name in value.co_names if name in names)]
            modules += (step.argval for step in dis.get_instructions(value) if step.opname == "IMPORT_NAME")
        elif inner := getattr(value, "fget", None) or getattr(value, "__wrapped__", None):  # It is a decorator's.
            pending.append(inner)
        elif isinstance(value, ModuleType):
            modules.append(value.__name__)
        elif isinstance(value, FunctionType | type) and value.__module__ != "__main__":
            modules.append(value.__module__)
        elif isinstance(value, FunctionType):
            pending += [value.__code__, value.__defaults__, *(cell.cell_contents for cell in value.__closure__ or ())]
        elif isinstance(value, type):
            pending += [member for name, member in vars(value).items() if not name.startswith(_MACHINERY)]
        elif isinstance(value, tuple | list):
            pending += [len(value), *value]
        else:  # Such as an array. Where equal values do not pickle alike, work is only done again.
            yield cloudpickle.dumps(value)
        seen.add(id(value))
