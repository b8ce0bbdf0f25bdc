"""The options that all jobs share, and how a wrong one is explained. Each serves Python, flags and job files."""

import difflib
import math
import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    field_validator,
    model_validator,
)

from shardwright.formats.errors import UsageError
from shardwright.formats.images.framing import MOST_PIXELS, Size
from shardwright.transforms.inputs.split_names import check_split_name

if TYPE_CHECKING:
    from pydantic_core import ErrorDetails

_LONGEST_SIDE = 16384
_SIZE = re.compile(r"\s*([0-9]{1,9})\s*(?:[xX×]\s*([0-9]{1,9})\s*)?")


def _parse_size(value: object) -> Size:
    match = _SIZE.fullmatch("x".join(map(str, value)) if isinstance(value, tuple | list) else str(value))
    if not match:
        raise ValueError(f"{value!r} is not a size. Give one side, as in 128, or WIDTHxHEIGHT, as in 416x128.")
    size = Size(int(match[1]), int(match[2] or match[1]))
    if not 1 <= min(size) <= max(size) <= _LONGEST_SIDE:
        raise ValueError(f"each side must be from 1 to {_LONGEST_SIDE} pixels, and {size} is not.")
    if size.width * size.height > MOST_PIXELS:
        raise ValueError(f"{size} is more than {MOST_PIXELS:,} pixels.")
    return size


SizeOption = Annotated[Size, PlainValidator(_parse_size), PlainSerializer(str, return_type=str)]
"""Takes `128`, `"416x128"` or `(416, 128)`, and is written as `"416x128"`."""


class Settings(BaseModel):
    """Holds checked options, which cannot change. An unknown one is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid")


def option(default: Any, help: str, metavar: str | None = None, **limits: Any) -> Any:
    """Declares an option as a pydantic field. `metavar` is the word that stands for its value in `--help`."""
    return Field(default, description=help, json_schema_extra={"metavar": metavar} if metavar else None, **limits)


def comma_separated(given: object) -> object:
    """Reads names from one text or from several, each of which may hold more than one."""
    if given is None:
        return ()
    items = [given] if isinstance(given, str | int | float) else given
    if not isinstance(items, list | tuple):
        return given
    return tuple(name.strip() for item in items for name in str(item).split(",") if name.strip())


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


DEFAULT_SHARD_BYTES = 256_000_000

Compression = Literal["none", "gzip", "zlib"]
Location = Annotated[str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)]
Strings = Annotated[tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)]

WAYS_TO_CUT = frozenset({"shard_size", "shards", "shard_records"})

_SHAPE_THE_DATA = {
    *("splits", "group_by", "include", "exclude", "limit", "seed", "shuffle"),
    *("shard_size", "shards", "shard_records", "shard_name", "compression_level"),
}


def compressed_by_default(compression: Compression) -> Any:
    """Returns the option `compression` with a kind's own default."""
    return option(compression, "The compression of the shards.")


class WriteOptions(BaseModel):
    """Holds the options that every dataset is written with."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    splits: dict[str, float] | None = option(
        None,
        "Shares of the sources, by seeded hash: train=0.8,val=0.1,test=0.1. "
        "Where the input has splits, this divides only train.",
        "NAME=SHARE,...",
    )
    split_file: Location | None = option(
        None, "A table of source and split, or a dataset whose sources stay where it has them.", "FILE|DATASET"
    )
    group_by: str | None = option(None, "Sources with the same first capture (or match) stay in one split.", "REGEX")
    include: Strings = option((), "Take only sources whose path, name or folder matches.", "GLOB")
    exclude: Strings = option((), "Leave out sources that match.", "GLOB")
    limit: int | None = option(None, "Take only the first N sources, in natural order.", ge=1)
    seed: int = option(0, "Decides the splits and the shuffle.")
    shuffle: bool = option(True, "Unshuffled, records are in order of source name, then time.")
    shard_size: Annotated[ByteSize, Field(gt=0)] | None = option(
        None, "The most that a shard holds. [default: 256MB]", "SIZE"
    )
    shards: int | None = option(None, "Shards per split, in place of a size.", ge=1)
    shard_records: int | None = option(None, "Records per shard, in place of a size.", ge=1)
    shard_name: str = option("{split}-{index:05}-of-{count:05}.tfrecord", "The shards' file names.", "TEMPLATE")
    compression: Compression = compressed_by_default("none")
    compression_level: int = option(1, "From 1, the fastest, to 9, the smallest.", ge=1, le=9)
    max_rejects: str = option(
        "10%", "A share of the sources, or a count. With more rejects nothing is published.", "N|N%"
    )
    cache: Location | None = option(
        None, "Keeps finished work for other builds to share. [default: OUTPUT/.cache, until it is published]", "DIR"
    )
    stall_timeout: int = option(
        120, "A source whose decoding makes no progress for this long is rejected.", "SECONDS", ge=1
    )

    @field_validator("splits", mode="before")
    @classmethod
    def _parse_splits(cls, given: object) -> object:
        if not isinstance(given, str):
            return given
        pairs = [[side.strip() for side in item.split("=")] for item in given.split(",") if item.strip()]
        if any(len(pair) != 2 for pair in pairs):
            raise ValueError("write names with their shares, such as train=0.8,val=0.1,test=0.1")
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a split is named twice")
        return dict(pairs)

    @field_validator("splits")
    @classmethod
    def _check_splits(cls, shares: Mapping[str, float] | None) -> dict[str, float] | None:
        if shares is None:
            return None
        if not all(share > 0 for share in shares.values()):
            raise ValueError("every share must be above 0")
        if not math.isclose(total := sum(shares.values()), 1, abs_tol=0.002):
            raise ValueError(f"the shares add up to {total:g}, and must add up to 1")
        # Sorted, so that writing the same shares in another order moves no source.
        return {check_split_name(name): shares[name] for name in sorted(shares)}

    @field_validator("group_by")
    @classmethod
    def _check_pattern(cls, pattern: str | None) -> str | None:
        try:
            re.compile(pattern or "")
        except re.error as error:
            raise ValueError(f"not a regular expression: {error}") from error
        return pattern

    @field_validator("shard_name")
    @classmethod
    def _check_template(cls, template: str) -> str:
        try:
            steps = template.format(split="train", index=0, count=1).split("/")
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise ValueError("it can use {split}, {index} and {count}, as in {split}-{index:05}.tfrecord") from error
        if any(step[:1] in ("", ".") for step in steps) or steps[0] in ("index", "manifest.json", "rejects.jsonl"):
            raise ValueError("it must name a visible file inside OUTPUT, other than the manifest, index and rejects")
        return template

    @field_validator("compression", mode="before")
    @classmethod
    def _any_case(cls, given: object) -> object:
        return given.lower() if isinstance(given, str) else given

    @field_validator("max_rejects", mode="before")
    @classmethod
    def _check_limit(cls, given: object) -> str:
        if not re.fullmatch(r"[0-9]+|[0-9]*\.?[0-9]+%", limit := str(given).replace(" ", "")):
            raise ValueError("give a count, such as 5, or a share, such as 2.5%")
        return limit

    @model_validator(mode="after")
    def _one_way_to_cut(self) -> Self:
        if sum(getattr(self, way) is not None for way in WAYS_TO_CUT) > 1:
            raise ValueError("give only one of --shard-size, --shards and --shard-records")
        return self

    def only(self, base: type[Options]) -> Options:
        """The options that one base class declares. Workers get these, and none that only the launcher needs."""
        return base.model_construct(**{name: getattr(self, name) for name in base.model_fields})

    def allowed_rejects(self, sources: int) -> float:
        return float(self.max_rejects[:-1]) * sources / 100 if self.max_rejects[-1] == "%" else int(self.max_rejects)

    def for_manifest(self) -> dict[str, Any]:
        """Those that shape the data and name no file."""
        options = self.model_dump(mode="json", include=_SHAPE_THE_DATA)
        if self.shards is None and self.shard_records is None:
            options["shard_size"] = int(self.shard_size or DEFAULT_SHARD_BYTES)
        if self.compression == "none":
            del options["compression_level"]
        return {name: value for name, value in options.items() if value not in (None, [])}


def name_shards(template: str, counts: Mapping[str, int]) -> dict[str, list[str]]:
    """Returns the file names for so many shards in each split."""
    names = {
        split: [template.format(split=split, index=index, count=count) for index in range(count)]
        for split, count in counts.items()
    }
    if any(len(set(own)) < len(own) for own in names.values()):
        raise UsageError(f"--shard-name {template} gives several shards one name. Add {{index}}, or use --shards 1.")
    if len({name.casefold() for own in names.values() for name in own}) < sum(counts.values()):
        raise UsageError(f"--shard-name {template} gives shards of different splits one name. Add {{split}}.")
    return names
