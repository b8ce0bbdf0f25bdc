"""Declares a detector's grid and anchors, by a preset's name or in a YAML file, and makes its inputs and targets."""

import math
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Annotated, Any, Self

import numpy as np
import pydantic
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt, ValidationError, model_validator

from shardwright.formats import UsageError, storage
from shardwright.schemas import Field, Raw
from shardwright.schemas.kinds.lidar.anchors import IGNORED, AnchorMap, Floats
from shardwright.schemas.kinds.lidar.voxels import MOST_CELLS, Grid, voxelise
from shardwright.schemas.sparse import Sparse, SparseArray

_MOST_ANCHORS = 20_000_000
_Overlap = Annotated[float, pydantic.Field(gt=0, le=1)]


class _Declared(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class AnchorClass(_Declared):
    """The anchors of one class.

    Attributes:
        size: dx, dy and dz in metres.
        bottom: The z on which they stand.
        positive: The overlap from which one is positive.
        negative: The overlap below which one is background.
        includes: Patterns for other names that the input has for this class, such as `human.pedestrian.*`.
    """

    name: Annotated[str, pydantic.Field(min_length=1)]
    size: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    bottom: float
    positive: _Overlap
    negative: _Overlap
    includes: tuple[str, ...] = ()


class Targets(_Declared):
    """A grid of voxels, and the anchors on it. Their classes have the labels 1, 2 and so on, in the order given.

    Attributes:
        range: The lowest x, y and z of the grid, and then the highest.
        max_voxels: The limit for stored records and for evaluation. None keeps all.
        max_training_voxels: The limit in training, if it is another.
        stride: The voxels along x and y for each place of the anchor map.
        align_center: Whether anchors stand in the middle of their cells. Otherwise they reach both ends of the range.
    """

    range: tuple[float, float, float, float, float, float]
    voxel_size: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    points_per_voxel: Annotated[int, pydantic.Field(ge=1, le=1000)]
    max_voxels: PositiveInt | None = None
    max_training_voxels: PositiveInt | None = None
    stride: PositiveInt
    headings: Annotated[tuple[float, ...], pydantic.Field(min_length=1)] = (0, 1.57)
    align_center: bool = False
    anchors: Annotated[tuple[AnchorClass, ...], pydantic.Field(min_length=1)]

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if not all(1 <= count < MOST_CELLS for count in self._extent.round()):
            raise ValueError("range must be the lowest x, y and z and then the highest, at least a voxel apart")
        columns, rows, layers = self.grid.cells
        if columns * rows * layers >= MOST_CELLS:
            raise ValueError(f"a grid of {columns} x {rows} x {layers} has 2^31 cells or more. Use larger voxels")
        if columns % self.stride or rows % self.stride:
            raise ValueError(f"stride {self.stride} must divide the grid's {columns} x {rows} cells")
        if (count := math.prod(self.map_shape)) > _MOST_ANCHORS:
            raise ValueError(f"{count:,} anchors are more than {_MOST_ANCHORS:,}. Use a larger stride")
        if len({each.name.casefold() for each in self.anchors}) < len(self.anchors):
            raise ValueError("two of the anchors have one name")
        if any(each.negative > each.positive for each in self.anchors):
            raise ValueError("an anchor's negative overlap must not exceed its positive one")
        return self

    @classmethod
    def named(cls, name: str) -> "Targets":
        """Returns a preset, or what the YAML or JSON file at this path declares. Raises `UsageError`."""
        from shardwright.formats.documents import parse_yaml
        from shardwright.formats.tables import read_text

        if name.lower() in PRESETS:
            return PRESETS[name.lower()]
        if not storage.stat(storage.absolute(name)):
            raise UsageError(f"The targets {name} are neither a file nor one of {', '.join(PRESETS)}.")
        try:
            declared = parse_yaml(read_text(name))
        except ValueError as error:
            raise UsageError(f"{name} cannot be read as YAML: {' '.join(str(error).split())}") from None
        if not isinstance(declared, dict):
            raise UsageError(f"{name} must map settings to values. The settings are {', '.join(cls.model_fields)}.")
        try:
            return cls.model_validate(declared)
        except ValidationError as error:
            fault = error.errors()[0]
            where = [f"item {step + 1}" if isinstance(step, int) else step for step in fault["loc"]]
            what = fault["msg"].removeprefix("Value error, ")
            raise UsageError(f"{', '.join([name, *where])}: {what[0].lower()}{what[1:]}.") from None

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "Targets | None":
        """Takes a manifest's `options`, and returns the targets that the dataset was built with, if any."""
        return cls.model_validate(options["targets"]) if "targets" in options else None

    @property
    def _extent(self) -> NDArray[np.float64]:
        return np.asarray(np.subtract(self.range[3:], self.range[:3]) / self.voxel_size)

    @property
    def grid(self) -> Grid:
        return Grid(self.range[:3], self.voxel_size, tuple(map(round, self._extent.tolist())))

    @property
    def map_shape(self) -> tuple[int, int, int, int]:
        """The rows (y), columns (x), classes and headings, to which an array over all anchors can be reshaped."""
        columns, rows, _ = self.grid.cells
        return rows // self.stride, columns // self.stride, len(self.anchors), len(self.headings)

    @cached_property
    def anchor_map(self) -> AnchorMap:
        rows, columns, *_ = self.map_shape
        shapes = [
            [(0, 0, each.bottom + each.size[2] / 2, *each.size, heading) for heading in self.headings]
            for each in self.anchors
        ]
        thresholds = np.array([(each.positive, each.negative) for each in self.anchors], np.float32)
        return AnchorMap(self._places(0, columns), self._places(1, rows), np.array(shapes, np.float32), *thresholds.T)

    def _places(self, axis: int, count: int) -> Floats:
        low, high = self.range[axis], self.range[axis + 3]
        margin = (high - low) / count / 2 if self.align_center else 0
        return np.linspace(low + margin, high - margin, count).astype(np.float32)

    def label_of(self, class_name: str) -> int:
        """Returns the label that the anchors give a class, whatever its case, or 0 if it has no anchors."""
        name, numbered = class_name.casefold(), list(enumerate(self.anchors, 1))
        named = [label for label, each in numbered if each.name.casefold() == name]
        included = [label for label, each in numbered if any(fnmatchcase(name, g.casefold()) for g in each.includes)]
        return next(iter(named or included), 0)

    def covers(self, boxes: Floats, labels: NDArray[Any]) -> NDArray[np.bool_]:
        """Marks the boxes that get targets: those of the anchors' classes whose centres are in the range."""
        low, high = np.array(self.range, np.float32).reshape(2, 3)
        is_in_range = ((boxes[:, :3] >= low) & (boxes[:, :3] <= high)).all(axis=1)
        return np.asarray(is_in_range & (labels >= 1) & (labels <= len(self.anchors)))

    def fields(self, channels: int) -> dict[str, Field]:
        """Returns the fields of what `make` gives."""
        anchors = math.prod(self.map_shape)
        return {
            "voxels": Sparse("float32", (None, self.points_per_voxel, channels)),
            "voxel_coords": Raw("int32", (None, 3), min=0),
            "points_per_voxel": Raw("int32", (None,), min=1, max=self.points_per_voxel),
            "anchor_labels": Sparse("int32", (anchors,), min=IGNORED, max=len(self.anchors)),
            "box_targets": Sparse("float32", (anchors, 7)),
            "direction_bins": Sparse("int32", (anchors,), min=0, max=1),
        }

    def make(
        self, points: Floats, boxes: Floats, labels: NDArray[Any], *, labelled: bool = True, training: bool = False
    ) -> dict[str, SparseArray | NDArray[Any]]:
        """Returns a sweep's voxels and targets. `np.asarray` makes any of them dense.

        Where a sweep is not `labelled`, nothing is known to be background, so all its anchors are ignored.
        """
        limit = self.max_training_voxels if training and self.max_training_voxels else self.max_voxels
        voxels = voxelise(points, self.grid, self.points_per_voxel, limit)
        is_covered = self.covers(boxes, labels)
        marks, box_targets, direction_bins = self.anchor_map.assign(boxes[is_covered], labels[is_covered])
        return {
            "voxels": voxels.points,
            "voxel_coords": voxels.coords,
            "points_per_voxel": voxels.counts,
            "anchor_labels": marks if labelled else SparseArray(marks.shape, marks.indices, marks.rows, IGNORED),
            "box_targets": box_targets,
            "direction_bins": direction_bins,
        }


_KITTI_ANCHORS = (
    AnchorClass(name="Car", size=(3.9, 1.6, 1.56), bottom=-1.78, positive=0.6, negative=0.45),
    AnchorClass(name="Pedestrian", size=(0.8, 0.6, 1.73), bottom=-0.6, positive=0.5, negative=0.35),
    AnchorClass(name="Cyclist", size=(1.76, 0.6, 1.73), bottom=-0.6, positive=0.5, negative=0.35),
)

PRESETS = {
    "pointpillars": Targets(
        range=(0, -39.68, -3, 69.12, 39.68, 1),
        voxel_size=(0.16, 0.16, 4),
        points_per_voxel=32,
        max_voxels=40_000,
        max_training_voxels=16_000,
        stride=2,
        anchors=_KITTI_ANCHORS,
    ),
    "second": Targets(
        range=(0, -40, -3, 70.4, 40, 1),
        voxel_size=(0.05, 0.05, 0.1),
        points_per_voxel=5,
        max_voxels=40_000,
        max_training_voxels=16_000,
        stride=8,
        anchors=_KITTI_ANCHORS,
    ),
    "voxelnet": Targets(
        range=(0, -40, -3, 70.4, 40, 1),
        voxel_size=(0.2, 0.2, 0.4),
        points_per_voxel=35,
        stride=2,
        anchors=_KITTI_ANCHORS,
    ),
}
