"""The options of `build table`."""

import codecs
import warnings
from typing import Literal

from pydantic import Field, field_validator

from shardwright.formats.images.framing import Fit
from shardwright.transforms.option_types import Settings, SizeOption, shown_as
from shardwright.transforms.options import Location

# The option hides only a deprecated method of pydantic's.
warnings.filterwarnings("ignore", 'Field name "schema" in "RowSettings"', UserWarning)


class RowSettings(Settings):
    schema: Location | None = Field(  # type: ignore[assignment]
        None,
        description="The fields and their columns, in YAML or JSON. [default: inferred, and printed]",
        json_schema_extra=shown_as("FILE"),
    )
    key: str | None = Field(
        None,
        description="The column that names a row. Rows of one name stay in one split.",
        json_schema_extra=shown_as("COLUMN"),
    )
    encoding: str | None = Field(
        None,
        description="Of text without a byte-order mark, such as cp1252. [default: UTF-8]",
        json_schema_extra=shown_as("NAME"),
    )
    decimal: Literal["point", "comma"] | None = Field(
        None, description="The decimal mark, which settles what 1,234 means. [default: what the first rows show]"
    )

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "".encode(name or "utf-8")
        except (LookupError, ValueError):
            raise ValueError("no such encoding. Give one such as cp1252, latin-1 or shift_jis") from None
        return name and codecs.lookup(name).name


class ImageSettings(Settings):
    size: SizeOption | None = Field(None, description="For class folders: resize to one side, or WIDTHxHEIGHT.")
    fit: Fit = Field("stretch", description="Stretch an image to that size, crop it about its centre, or pad it.")
    quality: int = Field(95, ge=1, le=100, description="For class folders: of the JPEGs that must be encoded.")
    classes: Location | None = Field(
        None,
        description="For class folders: fixes the ids. A list, a JSON map, or another dataset's manifest.json.",
        json_schema_extra=shown_as("FILE"),
    )
