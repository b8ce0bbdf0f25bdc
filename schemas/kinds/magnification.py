"""Motion magnification: frames as raw bytes, whose shape only the manifest gives, and a factor."""

from collections.abc import Mapping
from typing import Any

from shardwright.schemas import Features, Field, Float, Raw, Schema, SchemaError, Sequence, Text
from shardwright.schemas.layout import Decoder, RecordLayout, Sizes, whole_root

FRAMES = ("frameA", "frameB", "frameC", "amplified")
FACTOR = "amplification_factor"


def frame_names(*, frame_c: bool) -> tuple[str, ...]:
    return tuple(name for name in FRAMES if frame_c or name != "frameC")


def magnification_schema(
    height: int = 384, width: int = 384, channels: int = 3, *, frame_c: bool = True, synthetic: bool = False
) -> Schema:
    """A synthetic sample also has its group, and a row for each layer from the background up.

    Displacements are in pixels to the right and down.
    """
    fields: dict[str, Field] = dict.fromkeys(frame_names(frame_c=frame_c), Raw("uint8", (height, width, channels)))
    fields |= {FACTOR: Float(), "filename": Text()}
    if synthetic:
        fields |= {"group": Text(), "displacements": Float((None, 2)), "colour_changes": Float((None, channels))}
    return Schema(fields)


def decode_sample(features: Features) -> dict[str, Any]:
    """Decodes anyone's sample. Its frames stay flat, and must be of one length."""
    frames = frame_names(frame_c="frameC" in features.context)
    sample = Schema(dict.fromkeys(frames, Raw("uint8", (None,))), **{FACTOR: Float()}).decode_features(features)
    for name in frames:
        if len(sample[name]) != len(sample["frameA"]):
            raise SchemaError(name, f"{len(sample['frameA']):,} bytes, as frameA has", f"{len(sample[name]):,}")
    return sample


def _measure(features: Features) -> Sizes:
    count = len(features.single("frameA", "bytes") or b"")
    for channels in (3, 1):  # No count is both a square and three times one.
        if side := whole_root(count / channels):
            fields: dict[str, Field | Sequence] = {"displacements": Float((None, 2))}
            fields |= {"colour_changes": Float((None, channels))}
            fields |= dict.fromkeys(FRAMES, Raw("uint8", (side, side, channels)))
            return Sizes(fields, {"size": f"{side}x{side}", "grey": channels == 1})
    return Sizes(dict.fromkeys(FRAMES, Raw("uint8", (count,))))


def _sampled_decoders(schema: Schema, options: Mapping[str, Any]) -> tuple[Decoder, ...]:
    """No shape is stored, so all records must share the one that the sample showed."""
    frame = schema.fields["frameA"]
    if isinstance(frame, Raw):
        return decode_sample, Schema(frameA=frame).decode_features
    return (decode_sample,)


LAYOUT = RecordLayout(
    features={*frame_names(frame_c=False), FACTOR},
    decode=decode_sample,
    measure=_measure,
    sampled_decoders=_sampled_decoders,
)
