"""Makes command-line flags from an options model. Values reach the model as typed, and it alone checks them."""

import typing
from typing import Any, Literal

import click
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from shardwright.transforms.option_types import flag


def flags_for(model: type[BaseModel]) -> list[click.Parameter]:
    """A flag that is not given has the value None or (), so that a job file or the model's default can apply."""
    return [_option(name, field) for name, field in model.model_fields.items()]


def _option(name: str, field: FieldInfo) -> click.Option:
    text = field.description or ""
    if field.annotation is bool:
        switch = f"{flag(name)}/{flag('no_' + name)}" if field.default else flag(name)
        return click.Option([switch, name], is_flag=True, default=None, help=text)
    if field.default not in (None, ()):
        text += f" [default: {','.join(map(str, field.default)) if type(field.default) is tuple else field.default}]"
    repeats = field.default == ()
    return click.Option([flag(name), name], multiple=repeats, metavar=_metavar(name, field), help=text)


def _metavar(name: str, field: FieldInfo) -> str:
    if isinstance(field.json_schema_extra, dict):
        return str(field.json_schema_extra["metavar"])
    kinds = _kinds(field.annotation)
    if choices := [kind for kind in kinds if isinstance(kind, str)]:
        return "|".join(choices)
    return "N" if int in kinds or float in kinds else name.rpartition("_")[2].upper()


def _kinds(annotation: Any) -> list[Any]:
    inner = typing.get_args(annotation)
    if typing.get_origin(annotation) is Literal:
        return list(inner)
    return [kind for each in inner for kind in _kinds(each)] if inner else [annotation]
