"""The decorator with which a step says what it adds and what it needs."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar, overload

from shardwright.schemas import Field, Schema, Sequence

Target = TypeVar("Target", bound=Callable[..., Any])
Fields = Mapping[str, Field | Sequence]
Files = Mapping[str, str | os.PathLike[str]]

_ATTRIBUTE = "_shardwright_step"


@dataclass(frozen=True)
class Declaration:
    """Holds the arguments of `step`."""

    adds: Fields = field(default_factory=dict)
    batch: int | None = None
    files: Files = field(default_factory=dict)


@overload
def step(target: Target, /) -> Target: ...
@overload
def step(
    *, adds: Fields | None = None, batch: int | None = None, files: Files | None = None
) -> Callable[[Target], Target]: ...
def step(
    target: Any = None, /, *, adds: Fields | None = None, batch: int | None = None, files: Files | None = None
) -> Any:
    """Declares a function or a class as a step. It stays what it was, so that a test can still call it.

    A step takes a record's values and returns them, None to drop the record, or several. One that only drops records,
    or changes fields within their declarations, needs no decorator.

    Args:
        adds: The fields that it adds, or whose declarations it changes.
        batch: It takes a list of up to so many records, and returns a list with a result for each.
        files: The files that it reads, such as weights, by the name of the parameter that gets each one's path.
            A relative path starts at the folder of the step's own file.

    >>> from shardwright.schemas import Float
    >>> @step(adds={"double": Float()})
    ... def double(record):
    ...     return record | {"double": 2 * record["x"]}
    >>> double({"x": 1.5})
    {'x': 1.5, 'double': 3.0}
    """
    if batch is not None and (type(batch) is not int or batch < 1):
        raise ValueError(f"batch must be a whole number from 1, not {batch!r}")
    if not isinstance(files or {}, Mapping):
        raise ValueError(f'files must map parameters to paths, as {{"weights": "model.onnx"}} does, not {files!r}')
    declared = Declaration(dict(Schema(adds).fields) if adds else {}, batch, dict(files or {}))

    def declare(target: Any) -> Any:
        if not callable(target):
            raise ValueError("give the fields by name, as in @step(adds={...})")
        setattr(target, _ATTRIBUTE, declared)
        return target

    return declare if target is None else declare(target)


def declaration_of(target: object) -> Declaration:
    if isinstance(target, partial) and not hasattr(target, _ATTRIBUTE):
        return declaration_of(target.func)
    return getattr(target, _ATTRIBUTE, Declaration())
