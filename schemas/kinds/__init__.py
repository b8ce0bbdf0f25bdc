"""The built-in kinds of record, by which files that come with no manifest are checked."""

from collections.abc import Callable, Mapping
from typing import Any

from shardwright.formats.errors import UsageError
from shardwright.schemas.encoding.features import Features
from shardwright.schemas.kinds.clips import decode_clip
from shardwright.schemas.kinds.egomotion import decode_window
from shardwright.schemas.kinds.magnification import decode_sample
from shardwright.schemas.kinds.scenes import decode_scene
from shardwright.schemas.schema import Schema

Decoder = Callable[[Features], dict[str, Any]]
"""Gives a record's values, or raises `SchemaError`. A function, as a kind's sizes may come from the record itself."""

KINDS: Mapping[str, Decoder] = {
    "clips": decode_clip,
    "egomotion": decode_window,
    "scenes": decode_scene,
    "magnification": decode_sample,
}

ANY_KIND = "table"
"""Any Example or SequenceExample. Asking for it keeps files from being taken for one of the others."""


def decoder_of(kind: str) -> Decoder:
    if kind not in KINDS:
        raise UsageError(f"{kind!r} is not a built-in kind. Choose from {', '.join(KINDS)}, or give --schema FILE.")
    return KINDS[kind]


def choose_decoder(kind: str | None, schema: Schema | None) -> Decoder | None:
    """The decoder for whichever of the two is given."""
    if kind is None:
        return schema.decode_features if schema else None
    if schema:
        raise UsageError("Give --kind or --schema, not both.")
    return None if kind == ANY_KIND else decoder_of(kind)
