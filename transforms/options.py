"""The options that every dataset is written with. Each is declared once, for Python, flags and job files."""

import math
import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, field_validator, model_validator

from shardwright.transforms.inputs.split_file import check_split_name
from shardwright.transforms.option_types import shown_as

DEFAULT_SHARD_BYTES = 256_000_000

Compression = Literal["none", "gzip", "zlib"]
Model = TypeVar("Model", bound=BaseModel)
Location = Annotated[str, BeforeValidator(lambda value: os.fspath(value) if isinstance(value, os.PathLike) else value)]
Strings = Annotated[tuple[str, ...], BeforeValidator(lambda value: (value,) if isinstance(value, str) else value)]

_SHAPE_THE_DATA = {
    *("splits", "group_by", "include", "exclude", "limit", "seed", "shuffle"),
    *("shard_size", "shards", "shard_records", "shard_name", "compression_level"),
}


def compressed_by_default(compression: Compression) -> Any:
    """The field, for a kind to give it the default that its reader expects."""
    return Field(compression, description="Of the shards.")


class WriteOptions(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    splits: dict[str, float] | None = Field(
        None,
        description="Shares of the sources, by seeded hash: train=0.8,val=0.1,test=0.1. "
        "Where the input has splits, this divides only train.",
        json_schema_extra=shown_as("NAME=SHARE,..."),
    )
    split_file: Location | None = Field(
        None,
        description="A table of source and split, or a dataset whose sources stay where it has them.",
        json_schema_extra=shown_as("FILE|DATASET"),
    )
    group_by: str | None = Field(
        None,
        description="Sources with the same first capture (or match) stay in one split.",
        json_schema_extra=shown_as("REGEX"),
    )
    include: Strings = Field(
        (), description="Take only sources whose path, name or folder matches.", json_schema_extra=shown_as("GLOB")
    )
    exclude: Strings = Field((), description="Leave out sources that match.", json_schema_extra=shown_as("GLOB"))
    limit: int | None = Field(None, ge=1, description="Take only the first N sources, in natural order.")
    seed: int = Field(0, description="Decides the splits and the shuffle.")
    shuffle: bool = Field(True, description="Unshuffled, records are in order of source name, then time.")
    shard_size: Annotated[ByteSize, Field(gt=0)] | None = Field(
        None, description="The most that a shard holds. [default: 256MB]", json_schema_extra=shown_as("SIZE")
    )
    shards: int | None = Field(None, ge=1, description="Shards per split, in place of a size.")
    shard_records: int | None = Field(None, ge=1, description="Records per shard, in place of a size.")
    shard_name: str = Field(
        "{split}-{index:05}-of-{count:05}.tfrecord",
        description="The shards' file names.",
        json_schema_extra=shown_as("TEMPLATE"),
    )
    compression: Compression = compressed_by_default("none")
    compression_level: int = Field(1, ge=1, le=9, description="From 1, the fastest, to 9, the smallest.")
    max_rejects: str = Field(
        "10%",
        description="A share of the sources, or a count. With more rejects nothing is published.",
        json_schema_extra=shown_as("N|N%"),
    )
    cache: Location | None = Field(
        None,
        description="Keeps finished work for other builds to share. [default: OUTPUT/.cache, until it is published]",
        json_schema_extra=shown_as("DIR"),
    )
    stall_timeout: int = Field(
        120,
        ge=1,
        description="A source whose decoding makes no progress for this long is rejected.",
        json_schema_extra=shown_as("SECONDS"),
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
        if sum(way is not None for way in (self.shard_size, self.shards, self.shard_records)) > 1:
            raise ValueError("give only one of --shard-size, --shards and --shard-records")
        return self

    def only(self, base: type[Model]) -> Model:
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
