"""The options that shape a scene."""

from typing import Annotated, Literal, Self

from pydantic import FiniteFloat, model_validator

from shardwright.formats.images.framing import Size
from shardwright.transforms.options import Settings, SizeOption, numbers, option

Up = Literal["z", "y", "x", "-z", "-y", "-x"]

_LARGEST_RECORD = 2**31 - 2**20
_Pair = Annotated[tuple[FiniteFloat, ...], numbers(2)]


class SceneSettings(Settings):
    views: int = option(54, "Views of a scene.", ge=1)
    size: SizeOption = option(Size(128, 128), "Size of a view: one side, or WIDTHxHEIGHT.")
    grid: int = option(128, "Voxels along each axis.", ge=8, le=512)
    max_objects: int = option(4, "The objects that a record has room for.", ge=1)
    map_scale: int = option(4, "Voxels along a cell of the anchor map.", ge=1)
    anchor_size: FiniteFloat = option(6, "An anchor's side, in cells.", gt=0)
    positive_overlap: float = option(0.6, "A cell is positive above this overlap.", gt=0, le=1)
    negative_overlap: float = option(0.4, "A cell is negative where all overlaps are below it.", ge=0, le=1)
    depth_range: _Pair = option((0, 20), "The distances that depths 0 and 1 stand for.", "NEAR,FAR")
    up: Up | None = option(None, "The axis that points up in meshes, or in a pose log's world. [default: the format's]")
    object_size: _Pair = option((20, 28), "The longest side of a synthesised object, in voxels.", "MIN,MAX")
    intrinsics: Annotated[tuple[FiniteFloat, ...], numbers(4)] | None = option(
        None, "The depth camera of RGB-D frames whose files have none, in pixels.", "FX,FY,CX,CY"
    )
    depth_scale: FiniteFloat | None = option(
        None, "Units of an RGB-D depth image in a metre. [default: 5000 for TUM, or else 1000]", gt=0
    )
    bounds: Annotated[tuple[FiniteFloat, ...], numbers(6)] | None = option(
        None, "The lowest and highest corner of what to fuse, in a pose log's world. [default: fitted]", "X,Y,Z,X,Y,Z"
    )

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.grid % self.map_scale or self.grid // self.map_scale < self.anchor_size + 2:
            raise ValueError("--grid must be a multiple of --map-scale, and leave a map that is wider than an anchor.")
        if self.negative_overlap > self.positive_overlap:
            raise ValueError("--negative-overlap must not exceed --positive-overlap.")
        if not 0 <= self.depth_range[0] < self.depth_range[1]:
            raise ValueError("--depth-range must be a distance and a larger one, as in 0,20.")
        if not 0 < self.object_size[0] <= self.object_size[1]:
            raise ValueError("--object-size must be two sizes, the smaller first, as in 20,28.")
        if self.intrinsics and min(self.intrinsics[:2]) <= 0:
            raise ValueError("--intrinsics must start with two positive focal lengths, as in 525,525,319.5,239.5.")
        if self.bounds and any(self.bounds[axis] >= self.bounds[axis + 3] for axis in range(3)):
            raise ValueError("--bounds must be the lowest x, y and z and then the highest, as in -2,-2,0,2,2,3.")
        values = self.grid**3 * (1 + self.max_objects) + 4 * self.views * self.size.width * self.size.height
        if 8 * values + 64 * (self.grid // self.map_scale) ** 2 > _LARGEST_RECORD:
            raise ValueError(
                f"a record would have {8 * values:,} bytes, and protobuf ends at 2 GiB. "
                "Lower --grid, --max-objects, --views or --size."
            )
        return self
