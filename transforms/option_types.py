"""Kinds of value that the options of several jobs take, and how a wrong one is explained."""

import difflib
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, PlainValidator, ValidationError

from shardwright.formats.errors import UsageError
from shardwright.formats.images.framing import MOST_PIXELS, Size

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

_LONGEST_SIDE = 16384
_SIZE = re.compile(r"\s*([0-9]{1,9})\s*(?:[xX×]\s*([0-9]{1,9})\s*)?")


def _parse(value: object) -> Size:
    match = _SIZE.fullmatch("x".join(map(str, value)) if isinstance(value, tuple | list) else str(value))
    if not match:
        raise ValueError(f"{value!r} is not a size. Give one side, as in 128, or WIDTHxHEIGHT, as in 416x128.")
    size = Size(int(match[1]), int(match[2] or match[1]))
    if not 1 <= min(size) <= max(size) <= _LONGEST_SIDE:
        raise ValueError(f"each side must be from 1 to {_LONGEST_SIDE} pixels, and {size} is not.")
    if size.width * size.height > MOST_PIXELS:
        raise ValueError(f"{size} is more than {MOST_PIXELS:,} pixels.")
    return size


SizeOption = Annotated[Size, PlainValidator(_parse), PlainSerializer(str, return_type=str)]
"""Takes `128`, `"416x128"` or `(416, 128)`, and is written as `"416x128"`."""


class Settings(BaseModel):
    """Holds checked options, which cannot change. An unknown one is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")


def shown_as(metavar: str) -> dict[str, Any]:
    """For a field's `json_schema_extra`: the word that stands for its value in `--help`."""
    return {"metavar": metavar}


def numbers(count: int) -> BeforeValidator:
    """Lets a tuple of so many numbers be given as `1,2,3`."""

    def split(given: object) -> object:
        parts = given.replace(",", " ").split() if isinstance(given, str) else given
        if not isinstance(parts, list | tuple) or len(parts) != count:
            raise ValueError(f"give {count} numbers with commas between them")
        return parts

    return BeforeValidator(split)


Options = TypeVar("Options", bound=BaseModel)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parse_options(model: type[Options], given: Mapping[str, Any]) -> Options:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        raise UsageError("\n".join(_explain(model, fault) for fault in error.errors())) from None


def _explain(model: type[BaseModel], fault: "ErrorDetails") -> str:
    message = fault["msg"].removeprefix("Value error, ")
    if not fault["loc"]:
        return message
    name = str(fault["loc"][0])
    if fault["type"] == "extra_forbidden":
        close = difflib.get_close_matches(name, model.model_fields, n=1)
        return f"There is no option {name}." + (f" Did you mean {close[0]}?" if close else "")
    return f"{flag(name)} {str(fault['input'])[:200]}: {message[0].lower()}{message[1:]}"
