"""The options of an ego-motion build."""

from dataclasses import fields
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, FiniteFloat

from shardwright.formats.images.framing import Fit, Size
from shardwright.formats.poses.conventions import AngleUnit, Conventions, QuaternionOrder, TimeUnit, parse_axes
from shardwright.transforms.options import Settings, SizeOption, numbers, option

_Pixels = Annotated[int, Field(ge=0)]
_Offset = Annotated[Decimal, Field(allow_inf_nan=False, gt=-4e9, lt=4e9), BeforeValidator(str)]


class EgomotionSettings(Settings):
    """The shape of a window, and then what a pose log may leave open."""

    size: SizeOption = option(Size(416, 128), "Size of a frame, as WIDTHxHEIGHT.")
    crop: Annotated[tuple[_Pixels, ...], numbers(4)] | None = option(
        None,
        "Pixels to cut from the edges first. [default: 219,218,0,0 for comma2k19, else none]",
        "TOP,BOTTOM,LEFT,RIGHT",
    )
    fit: Fit | None = option(
        None, "How the rest takes the size. [default: crop about the centre; stretch for comma2k19]"
    )
    stride: int = option(1, "Frames from one window's start to the next.", ge=1)
    step: int = option(1, "Frames from each of a window's four frames to the next.", ge=1)
    quality: int = option(95, "JPEG quality.", ge=1, le=100)
    max_gap: float | None = option(
        None,
        "No window spans a longer pause in the frames or the poses. "
        "[default: 2.5 times their usual interval, from 0.1 to 2.5]",
        "SECONDS",
        gt=0,
        le=1e6,
    )
    clock_offset: _Offset | Literal["start"] = option(
        Decimal(0),
        "Is added to the frames' times to give the log's. `start` puts the first frame on the first pose.",
        "SECONDS|start",
    )
    axes: Annotated[str, AfterValidator(parse_axes)] | None = option(
        None, "Where the logged x, y and z point: flu is forward, left, up; rdf is right, down, forward.", "XYZ"
    )
    quaternion: QuaternionOrder | None = option(None, "The order, where a table's header does not give it.")
    angles: AngleUnit | None = option(None, "The unit of a table's roll, pitch and yaw.")
    time_unit: TimeUnit | None = option(None, "The unit of a table's times. [default: s, or by a Unix time's size]")
    mount: Annotated[tuple[FiniteFloat, ...], numbers(6)] | None = option(
        None, "The camera on the logged body: metres forward, right and down, then degrees.", "F,R,D,ROLL,PITCH,YAW"
    )
    image_topic: str | None = option(None, "The image topic to read, if a ROS bag has several.")
    pose_topic: str | None = option(None, "The pose topic to read, if a ROS bag has several.")

    def conventions(self) -> Conventions:
        offset = self.clock_offset
        as_given = self.model_dump(include={each.name for each in fields(Conventions)})
        return Conventions(**as_given, clock_offset_ns="start" if offset == "start" else round(offset * 10**9))
