"""Reads a table's schema file: a schema whose fields also say where their values come from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_args

from shardwright.formats.documents import read_declaration
from shardwright.formats.errors import UsageError
from shardwright.formats.images.framing import Fit
from shardwright.schemas import Jpeg, Png, Schema, Sequence
from shardwright.schemas.fields import Field, per_step

_SETTINGS = ("column", "path", "fit")


@dataclass(frozen=True, slots=True)
class Binding:
    """
    Attributes:
        columns: One whose cell is the value, or several whose cells make a list.
        folder: Where the cells are paths, the folder that they start from, relative to the table's own.
    """

    name: str
    field: Field | Sequence
    columns: tuple[str, ...]
    folder: str | None = None
    fit: Fit = "stretch"


def read_bindings(path: str) -> tuple[Binding, ...]:
    return bind(read_declaration(path), path)


def bind(declared: Any, origin: str = "The schema") -> tuple[Binding, ...]:
    settings = {}
    if isinstance(declared, Mapping):
        declared = {
            name: dict(each) if isinstance(each, Mapping) else {"type": each} for name, each in declared.items()
        }
        settings = {name: {key: each.pop(key) for key in _SETTINGS if key in each} for name, each in declared.items()}
    fields = Schema.from_json(declared, origin).fields
    return tuple(_binding(name, field, settings[name], f"{origin}, field {name!r}") for name, field in fields.items())


def _binding(name: str, field: Field | Sequence, settings: Mapping[str, Any], where: str) -> Binding:
    is_image = isinstance(per_step(field), Jpeg | Png)
    column, path, fit = settings.get("column", name), settings.get("path", is_image), settings.get("fit", "stretch")
    columns = column if isinstance(column, list) else [column]
    if not columns or not all(isinstance(each, str) for each in columns):
        raise UsageError(f"{where}: column must be a name or a list of names, not {column!r}. Put a number in quotes.")
    if not isinstance(path, bool | str) or (is_image and path is False):
        raise UsageError(f"{where}: path must be true, or the folder that the paths start from, not {path!r}.")
    if fit not in get_args(Fit) or ("fit" in settings and not is_image):
        raise UsageError(f"{where}: fit is for jpeg and png, and is one of {', '.join(get_args(Fit))}.")
    return Binding(name, field, tuple(columns), None if path is False else "" if path is True else path, fit)
