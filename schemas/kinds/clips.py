"""Clips: a run of video frames with a mask for each, and a label."""

import functools
from typing import Any

from shardwright.schemas import Features, Int, Jpeg, Png, RecordLayout, Schema, SchemaError, Sequence, Sizes, Text

_SIZE = Schema(height=Int(min=1), width=Int(min=1), sequence_length=Int(min=1))


def clip_schema(height: int = 128, width: int = 128, length: int = 32) -> Schema:
    """The clips of one size. Labels start at 1, and 0 means that there is none.

    >>> clip_schema(height=64, width=96, length=8).fields["frames"].shape
    (8, 64, 96, 3)
    """
    return Schema(
        height=Int(min=height, max=height),
        width=Int(min=width, max=width),
        sequence_length=Int(min=length, max=length),
        label=Int(min=0),
        text=Text(),
        filename=Text(),
        frames=Sequence(Jpeg(height, width, channels=3), length),
        masks=Sequence(Png(height, width, channels=1, max=1), length),
    )


def decode_clip(features: Features) -> dict[str, Any]:
    """Decodes anyone's clip, whose frames and masks must have the size that its own context gives."""
    return _as_readers_need(*map(int, _SIZE.decode_features(features).values())).decode_features(features)


@functools.lru_cache(maxsize=64)
def _as_readers_need(height: int, width: int, length: int) -> Schema:
    # Readers never ask for the file's name, and widen a grey frame to RGB.
    needed = {name: field for name, field in clip_schema(height, width, length).fields.items() if name != "filename"}
    return Schema(needed, frames=Sequence(Jpeg(height, width, channels=None), length))


def _measure(features: Features) -> Sizes:
    height, width, length = (int(features.context[name].values[0]) for name in ("height", "width", "sequence_length"))
    declared = clip_schema(height, width, length).fields
    return Sizes({name: declared[name] for name in ("label", "text")}, {"size": f"{width}x{height}", "frames": length})


def _require_label(features: Features) -> None:
    if features.single("label", "int64") == 0 and features.single("text", "bytes"):
        raise SchemaError("label", "a label from 1, as the clip names a class and its reader subtracts 1", "0")


LAYOUT = RecordLayout(
    features={"height", "width", "sequence_length", "label", "text"},
    feature_lists={"frames", "masks"},
    decode=decode_clip,
    measure=_measure,
    check=_require_label,
    first_label=1,
)
