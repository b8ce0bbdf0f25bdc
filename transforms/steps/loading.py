"""Turns what `--apply` names into steps that can be sent to workers, and raises `UsageError` for a wrong one."""

import ast
import difflib
import importlib
import inspect
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, partial
from importlib import metadata
from typing import Any

from shardwright.formats import UsageError, storage
from shardwright.schemas.schema import field_to_json
from shardwright.transforms.engine.versions import version_of
from shardwright.transforms.hashing import digest
from shardwright.transforms.steps import shipping
from shardwright.transforms.steps.declaration import declaration_of
from shardwright.transforms.steps.running import DeclaredFile, Step, users_traceback
from shardwright.transforms.users_code import Module, users_code

_NAMED = re.compile(r"(?P<module>[^()]+|.+\.py):(?P<name>\w+)(?P<arguments>\(.*\))?", re.DOTALL)
_FORMS = "Name a step as FILE.py:NAME or package.module:NAME."


def load_steps(given: Iterable[object]) -> tuple[Step, ...]:
    """Loads steps, each given as a callable, a name, or a mapping with one of those under `step` and parameters."""
    steps = tuple(map(_load, given))
    modules: dict[str, Module] = {}
    for name, module in (each for step in steps for each in step.modules.items()):
        if modules.setdefault(name, module).text != module.text:
            raise UsageError(f"The steps import both {modules[name].file} and {module.file} as {name}. Rename one.")
    return steps


def _load(given: object) -> Step:
    parameters = dict(given) if isinstance(given, Mapping) else {"step": given}
    target = parameters.pop("step", None)
    if isinstance(target, partial) and not target.args and not vars(target):  # One that @step has marked stays whole.
        parameters = target.keywords | parameters
        target = target.func
    if callable(target):
        return _describe(target, _name_of(target), parameters)
    if not (isinstance(target, str) and (named := _NAMED.fullmatch(target.strip()))):
        raise UsageError(f"--apply {given}: {_FORMS} In a job file, parameters stand beside `step: FILE.py:NAME`.")
    parameters = _arguments_in(named["arguments"] or "()", target) | parameters
    with _imported(named["module"]) as module:
        if not callable(found := getattr(module, named["name"], None)):
            raise UsageError(f"{named['module']} has no step {named['name']}.{_suggestion(module, named['name'])}")
        return _describe(found, named["name"], parameters)


def _arguments_in(text: str, target: str) -> dict[str, Any]:
    try:
        call = ast.parse(f"step{text}", mode="eval").body
        if isinstance(call, ast.Call) and not call.args and all(each.arg for each in call.keywords):
            return {str(each.arg): ast.literal_eval(each.value) for each in call.keywords}
    except (SyntaxError, ValueError):
        pass
    raise UsageError(f"--apply {target}: give each parameter a name and a plain value, as in (least=20, mode='fast').")


def _suggestion(module: object, name: str) -> str:
    own = vars(module)
    steps = [each for each in own if getattr(own[each], "__module__", None) == own["__name__"] and each[0] != "_"]
    if close := difflib.get_close_matches(name, steps, n=1):
        return f" Did you mean {close[0]}?"
    return f" It defines {', '.join(steps)}." if steps else ""


@contextmanager
def _imported(name: str) -> Iterator[object]:
    """Imports a file as Python runs a script, or a module as `python -m` does.

    The user's modules are forgotten afterwards, so that the next build in this process reads them as they are then.
    """
    is_file = name.endswith(".py")
    folder = os.path.dirname(os.path.abspath(os.path.expanduser(name))) if is_file else os.getcwd()
    shipping.forget()
    known = set(sys.modules)
    sys.path.insert(0, folder)
    importlib.invalidate_caches()
    try:
        yield _import(_provide_file(name) if is_file else name, name)
    finally:
        sys.path.remove(folder)
        for new in sys.modules.keys() - known:
            module = Module(getattr(sys.modules[new], "__file__", None) or "", b"")
            is_beside = module.file.startswith(os.path.join(folder, ""))
            if is_beside and not module.is_installed and not new.startswith("shardwright."):
                del sys.modules[new]
        shipping.forget()


def _provide_file(path: str) -> str:
    """Returns a module's name for the file. Its own could be that of a library."""
    try:
        file = os.path.abspath(os.path.expanduser(path))
        with open(file, "rb") as source:
            text = source.read()
    except OSError as error:
        raise UsageError(f"The file of steps {path} cannot be read: {error.strerror}.") from None
    name = f"steps_{digest(text)}"
    shipping.provide({name: Module(file, text)})
    return name


def _import(module: str, shown: str) -> object:
    if not all(map(str.isidentifier, module.split("."))):
        raise UsageError(f"{shown} is not a Python file or a module. {_FORMS}")
    try:
        return importlib.import_module(module)
    except (Exception, SystemExit) as error:  # A user's module can raise anything.
        raise UsageError(f"{shown} cannot be imported.\n{users_traceback(error)}") from None


def _describe(target: Any, name: str, parameters: Mapping[str, Any]) -> Step:
    declared, home = declaration_of(target), getattr(_innermost(target), "__module__", None) or ""
    folder = os.path.dirname(getattr(sys.modules.get(home), "__file__", None) or "")
    paths = {each: _beside(folder, os.fspath(path)) for each, path in declared.files.items()}
    for each in paths.keys() & parameters.keys():
        if not isinstance(parameters[each], str | os.PathLike):
            raise UsageError(f"The step {name} reads a file as {each}. Give its path, not {parameters[each]!r}.")
        paths[each] = os.fspath(parameters[each])
    parameters = {each: value for each, value in parameters.items() if each not in paths}
    _require_signature(target, name, {**parameters, **paths})
    files = {each: DeclaredFile.at(storage.absolute(path), name) for each, path in paths.items()}
    try:
        pickled = shipping.pickled((target, parameters))
        code = users_code((target, sorted(parameters.items())), home)
    except Exception as error:  # Pickling runs the user's code.
        raise UsageError(
            f"The step {name} cannot be sent to workers ({error}). Make it a class, and open or load things in `setup`."
        ) from None
    contents = sorted((each, file.contents) for each, file in files.items())
    adds = {each: field_to_json(field) for each, field in declared.adds.items()}
    identity = digest(name, code.digest(), contents, adds, declared.batch, _versions_of(code.libraries))
    modules = {each: module for each, module in code.modules.items() if each != "__main__" and not module.is_installed}
    return Step(name, identity, declared.adds, declared.batch, pickled, modules, files)


def _innermost(target: Any) -> Any:
    return _innermost(target.func) if isinstance(target, partial) else target


def _name_of(target: Any) -> str:
    return getattr(_innermost(target), "__name__", type(_innermost(target)).__name__)


def _beside(folder: str, path: str) -> str:
    return path if storage.is_remote(path) else os.path.join(folder, os.path.expanduser(path))


def _require_signature(target: Any, name: str, parameters: Mapping[str, Any]) -> None:
    """A function takes the record and then the parameters. A class takes the parameters, and is then called."""
    is_class = isinstance(target, type)
    if is_class and not any("__call__" in vars(base) for base in target.__mro__):
        raise UsageError(f"The class {name} is not a step, since it has no method __call__ to take a record.")
    try:
        inspect.signature(target).bind(*(() if is_class else [None]), **parameters)
    except TypeError as error:
        given = ", ".join([*(() if is_class else ["a record"]), *parameters]) or "no parameters"
        raise UsageError(f"The step {name}{inspect.signature(target)} cannot take {given}: {error}.") from None
    except ValueError:  # Some built-in callables have no signature.
        pass


def _versions_of(libraries: set[str]) -> list[tuple[str, str]]:
    """Returns the versions of the distributions that hold some modules. Finding them is slow, so NumPy is known."""
    holders = _distributions_by_module() if libraries - {"numpy"} else {"numpy": ["numpy"]}
    return sorted((name, version_of(name)) for library in libraries for name in holders.get(library, ()))


_distributions_by_module = cache(metadata.packages_distributions)
