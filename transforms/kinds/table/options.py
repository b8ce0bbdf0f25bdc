"""The options of `build table`."""

import codecs
import warnings
from typing import Literal

from pydantic import field_validator

from shardwright.formats.images.framing import Fit
from shardwright.schemas.sound_rates import HIGHEST_RATE, LOWEST_RATE
from shardwright.transforms.options import Location, Settings, SizeOption, option

# The option hides only a deprecated method of pydantic's.
warnings.filterwarnings("ignore", 'Field name "schema" in "RowSettings"', UserWarning)


class RowSettings(Settings):
    schema: Location | None = option(  # type: ignore[assignment]
        None, "The fields and their columns, in YAML or JSON. [default: inferred, and printed]", "FILE"
    )
    key: str | None = option(None, "The column that names a row. Rows of one name stay in one split.", "COLUMN")
    encoding: str | None = option(
        None, "The encoding of text without a byte-order mark, such as cp1252. [default: UTF-8]", "NAME"
    )
    decimal: Literal["point", "comma"] | None = option(
        None, "The decimal mark, which settles what 1,234 means. [default: what the first rows show]"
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
    size: SizeOption | None = option(None, "For class folders: resize to one side, or WIDTHxHEIGHT.")
    fit: Fit = option("stretch", "Stretch an image to that size, crop it about its centre, or pad it.")
    layout: Literal["classification"] | None = option(
        None, "For class folders: write Model Garden's record, uncompressed and with labels from 0."
    )
    quality: int = option(95, "For class folders: JPEG quality, where an image is encoded again.", ge=1, le=100)
    classes: Location | None = option(
        None, "For class folders: fixes the ids. A list, a JSON map, or another dataset's manifest.json.", "FILE"
    )


class SoundSettings(Settings):
    audio: int | None = option(
        None,
        "Store sound files as mono at this many samples a second. [default for class folders: their highest]",
        "RATE",
        ge=LOWEST_RATE,
        le=HIGHEST_RATE,
    )
