"""Clips: a run of video frames with masks, labels and perhaps sound, as a plain record or as a MediaSequence."""

import functools
from typing import Any

from shardwright.schemas import (
    Features,
    Field,
    Float,
    Int,
    Jpeg,
    Png,
    RecordLayout,
    Schema,
    SchemaError,
    Sequence,
    Sizes,
    Sound,
    Text,
)

COVERAGE = "audio_coverage"
"""In both layouts, the share of a clip's sound that its video has. The rest is silence."""

# The keys of a MediaSequence that are read back.
FRAMES, STAMPS, MASKS = "image/encoded", "image/timestamp", "CLASS_SEGMENTATION/image/encoded"
LABELS, LABEL_NAMES, START = "clip/label/index", "clip/label/text", "clip/start/timestamp"
WAVEFORM, CAPTIONS = "WAVEFORM/feature/floats", "caption/string"

_SIZE = Schema(height=Int(min=1), width=Int(min=1), sequence_length=Int(min=1))
_ANY_MEDIA_SEQUENCE = Schema({LABELS: Int((None,), min=0), FRAMES: Sequence(Jpeg(channels=None))})


def clip_schema(height: int = 128, width: int = 128, length: int | None = 32) -> Schema:
    """The clips of one size, and of any length if that is None. Labels start at 1, and 0 means that there is none.

    >>> clip_schema(height=64, width=96, length=8).fields["frames"].shape
    (8, 64, 96, 3)
    """
    return Schema(
        height=Int(min=height, max=height),
        width=Int(min=width, max=width),
        sequence_length=Int(min=length or 1, max=length),
        label=Int(min=0),
        text=Text(),
        filename=Text(),
        frames=Sequence(Jpeg(height, width, channels=3), length),
        masks=Sequence(Png(height, width, channels=1, max=1), length),
    )


def clip_sound_schema(rate: int, samples: int | None, length: int | None) -> Schema:
    """What sound adds to `clip_schema`. `audio_offsets` has the sample at which each frame is shown."""
    return Schema(
        {"audio": Sound((samples,), rate=rate), "audio_rate": Int(min=rate, max=rate), COVERAGE: Float(min=0, max=1)},
        audio_offsets=Sequence(Int(min=0), length),
    )


def media_sequence_schema(
    height: int,
    width: int,
    length: int | None,
    *,
    rate: int | None = None,
    samples: int | None = None,
    has_masks: bool = False,
) -> Schema:
    """The record that DMVR, Model Garden and MediaPipe read. Labels start at 0, and times are in microseconds.

    Args:
        rate: That of its sound, if it has any. All of it is in one step, since DMVR reads no other.
    """
    fields: dict[str, Field | Sequence] = {
        LABELS: Int((None,), min=0),
        LABEL_NAMES: Text((None,)),
        "clip/label/string": Text((None,)),
        START: Int(min=0),
        "clip/end/timestamp": Int(min=0),
        "clip/data_path": Text(),
        "video/filename": Text(),
        "image/frame_rate": Float(min=0),
        "image/height": Int(min=height, max=height),
        "image/width": Int(min=width, max=width),
        "image/channels": Int(min=3, max=3),
        "image/format": Text(),
        "image/colorspace": Text(),
        FRAMES: Sequence(Jpeg(height, width, channels=3), length),
        STAMPS: Sequence(Int(min=0), length),
    }
    if has_masks:
        fields |= {
            "CLASS_SEGMENTATION/image/format": Text(),
            MASKS: Sequence(Png(height, width, channels=1, max=1), length),
            "CLASS_SEGMENTATION/image/timestamp": Sequence(Int(min=0), length),
        }
    if rate:
        fields |= {
            "WAVEFORM/feature/sample_rate": Float(min=rate, max=rate),
            "WAVEFORM/feature/packet_rate": Float(min=0),
            "WAVEFORM/feature/num_channels": Int(min=1, max=1),
            "WAVEFORM/feature/num_samples": Int(min=samples or 0, max=samples),
            COVERAGE: Float(min=0, max=1),
            WAVEFORM: Sequence(Sound((samples,), rate=rate), 1),
            "WAVEFORM/feature/timestamp": Sequence(Int(min=0), 1),
        }
    return Schema(fields)


def decode_clip(features: Features) -> dict[str, Any]:
    """Decodes anyone's clip. The frames and masks of a plain one must have the size that its own context gives."""
    if FRAMES in features.sequences and "frames" not in features.sequences:
        return _ANY_MEDIA_SEQUENCE.decode_features(features)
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
        raise SchemaError("label", "a label from 1, as the clip names a class and 0 stands for none", "0")


LAYOUT = RecordLayout(
    features={"height", "width", "sequence_length", "label", "text"},
    feature_lists={"frames", "masks"},
    decode=decode_clip,
    measure=_measure,
    check=_require_label,
    first_label=1,
)
