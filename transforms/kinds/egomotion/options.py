"""The options of an ego-motion build."""

import math
from dataclasses import fields
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from shardwright.formats.images.framing import Fit, Size
from shardwright.formats.poses.conventions import AngleUnit, Conventions, QuaternionOrder, TimeUnit, parse_axes
from shardwright.transforms.option_types import Settings, SizeOption, numbers, shown_as

_Pixels = Annotated[int, Field(ge=0)]
_Offset = Annotated[Decimal, Field(allow_inf_nan=False, gt=-4e9, lt=4e9), BeforeValidator(str)]


def _finite(values: tuple[float, ...]) -> tuple[float, ...]:
    if not all(map(math.isfinite, values)):
        raise ValueError("all must be finite")
    return values


class EgomotionSettings(Settings):
    """The shape of a window, and then what a pose log may leave open."""

    size: SizeOption = Field(Size(416, 128), description="Size of a frame, as WIDTHxHEIGHT.")
    crop: Annotated[tuple[_Pixels, ...], numbers(4)] | None = Field(
        None,
        description="Pixels to cut from the edges first. [default: 219,218,0,0 for comma2k19, else none]",
        json_schema_extra=shown_as("TOP,BOTTOM,LEFT,RIGHT"),
    )
    fit: Fit | None = Field(
        None, description="How the rest takes the size. [default: crop about the centre; stretch for comma2k19]"
    )
    stride: int = Field(1, ge=1, description="Frames from one window's start to the next.")
    step: int = Field(1, ge=1, description="Frames from each of a window's four frames to the next.")
    quality: int = Field(95, ge=1, le=100, description="JPEG quality.")
    max_gap: float | None = Field(
        None,
        gt=0,
        le=1e6,
        description="No window spans a longer pause in the frames or the poses. "
        "[default: 2.5 times their usual interval, from 0.1 to 2.5]",
        json_schema_extra=shown_as("SECONDS"),
    )
    clock_offset: _Offset | Literal["start"] = Field(
        Decimal(0),
        description="Is added to the frames' times to give the log's. `start` puts the first frame on the first pose.",
        json_schema_extra=shown_as("SECONDS|start"),
    )
    axes: Annotated[str, AfterValidator(parse_axes)] | None = Field(
        None,
        description="Where the logged x, y and z point: flu is forward, left, up; rdf is right, down, forward.",
        json_schema_extra=shown_as("XYZ"),
    )
    quaternion: QuaternionOrder | None = Field(None, description="The order, where a table's header does not give it.")
    angles: AngleUnit | None = Field(None, description="The unit of a table's roll, pitch and yaw.")
    time_unit: TimeUnit | None = Field(None, description="Of a table's times. [default: s, or by a Unix time's size]")
    mount: Annotated[tuple[float, ...], numbers(6), AfterValidator(_finite)] | None = Field(
        None,
        description="The camera on the logged body: metres forward, right and down, then degrees.",
        json_schema_extra=shown_as("F,R,D,ROLL,PITCH,YAW"),
    )
    image_topic: str | None = Field(None, description="Of a bag that has several.")
    pose_topic: str | None = Field(None, description="Of a bag that has several.")

    def conventions(self) -> Conventions:
        offset = self.clock_offset
        as_given = self.model_dump(include={each.name for each in fields(Conventions)})
        return Conventions(**as_given, clock_offset_ns="start" if offset == "start" else round(offset * 10**9))
