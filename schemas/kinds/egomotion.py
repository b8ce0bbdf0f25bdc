"""Ego-motion: four frames, and where the camera is at the last three as seen from the first."""

from shardwright.formats.images.codecs import jpeg_header
from shardwright.schemas import Features, Field, Float, Int, Jpeg, RecordLayout, Schema, Sizes, Text

FRAMES = ("frame_one", "frame_two", "frame_three", "frame_four")
POSITIONS = ("plus_one_position", "plus_two_position", "plus_three_position")
ORIENTATIONS = ("plus_one_orientation", "plus_two_orientation", "plus_three_orientation")


def _needed(frame: Jpeg) -> dict[str, Field]:
    return {**dict.fromkeys(FRAMES, frame), **dict.fromkeys(POSITIONS + ORIENTATIONS, Float((3,))), "speed": Float()}


def egomotion_schema(height: int = 128, width: int = 416) -> Schema:
    """Positions are metres forward, right and down; orientations are roll, pitch and yaw in radians.

    `intrinsics` is fx, fy, cx and cy of the stored frames, or empty where the recording has none.
    """
    return Schema(_needed(Jpeg(height, width)), intrinsics=Float((None,)), stamps_ns=Int((4,)), filename=Text())


_AS_READERS_NEED = Schema(_needed(Jpeg(channels=None)))


def _measure(features: Features) -> Sizes:
    header = jpeg_header(features.single("frame_one", "bytes") or b"")
    return Sizes({}, {"size": f"{header.width}x{header.height}"})


LAYOUT = RecordLayout(features=set(_AS_READERS_NEED.fields), decode=_AS_READERS_NEED.decode_features, measure=_measure)
