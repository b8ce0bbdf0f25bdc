"""The options of a detection build."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from shardwright.transforms.options import Location, Settings, SizeOption, option

_Ratios = Annotated[
    tuple[Annotated[float, Field(ge=0.01, le=100)], ...],
    BeforeValidator(lambda given: given.replace(",", " ").split() if isinstance(given, str) else given),
]


class DetectionInputs(Settings):
    """What is read. Only the launcher needs these."""

    annotations: Location | None = option(
        None, "Read only this file or folder of annotations. [default: all in INPUT]", "FILE|DIR"
    )
    semantic_masks: Location | None = option(
        None, "Build semantic segmentation from the masks in this folder. [default: if INPUT has no boxes]", "DIR"
    )
    classes: Location | None = option(
        None, "Fixes the ids. A list, a JSON map, or another dataset's manifest.json.", "FILE"
    )


class ImageSettings(Settings):
    """How an image is stored."""

    size: SizeOption | None = option(None, "Resize to one side, or WIDTHxHEIGHT. [default: as it is]")
    fit: Literal["stretch", "pad"] = option("stretch", "Stretch an image to that size, or pad it.")
    quality: int = option(95, "JPEG quality, for images that must be encoded again.", ge=1, le=100)
    drawn_on: Literal["shown", "stored"] = option(
        "shown", "Whether annotations lie on a photo as a viewer turns it, or as it is stored, if no size tells."
    )


class ObjectSettings(Settings):
    """What is stored of the objects, and the anchors that are matched with them."""

    instance_masks: bool = option(False, "Store a mask for each object.")
    targets: Literal["retinanet"] | None = option(None, "Store the anchors' targets too. It needs --size.")
    min_level: int = option(3, "The finest level of anchors, whose cells have 2 to this power pixels.", ge=1, le=10)
    max_level: int = option(7, "The coarsest level.", ge=1, le=10)
    num_scales: int = option(3, "Sizes of anchor in each level.", ge=1, le=8)
    aspect_ratios: _Ratios = option((0.5, 1.0, 2.0), "Width over height.", "RATIO,...", min_length=1, max_length=8)
    anchor_size: float = option(4.0, "The side of a level's smallest anchor, in cells.", gt=0, le=64)
    match_threshold: float = option(0.5, "An anchor with this IoU or more is positive.", gt=0, le=1)
    unmatched_threshold: float = option(0.5, "One with less is negative, and one in between is ignored.", gt=0, le=1)
