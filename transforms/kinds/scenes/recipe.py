"""Turns a scene of any origin into its record."""

from collections.abc import Generator, Iterator, Mapping
from typing import Any

import numpy as np

from shardwright.formats.errors import BadInput
from shardwright.schemas import Schema
from shardwright.schemas.coded import Coded
from shardwright.schemas.kinds.scenes import Anchors, Targets, scene_schema
from shardwright.transforms.kinds.scenes.options import SceneSettings
from shardwright.transforms.kinds.scenes.scene import FARTHEST, Floats, Grid, Scene, cells_of
from shardwright.transforms.kinds.scenes.spec import Arrangement, PreparedFolder, RgbdFolder, SceneSpec, Synthetic
from shardwright.transforms.recipe import Recipe, Record, Reject, Source, Tally

# What each compact code stands for in the record.
_BITS = np.arange(2)
_LEVELS = np.arange(256) / 255
_DEPTHS = np.arange(FARTHEST + 1) / FARTHEST

_ROUNDING_VOXELS = 1  # How far an object's voxels may reach beyond its box without a remark.


class SceneRecipe(Recipe[SceneSpec, None]):
    """Makes one record of each source, under the source's name."""

    kind = "scenes"
    libraries = ("av", "embreex", "numpy", "opencv-python-headless", "pillow", "pillow-heif", "scipy", "trimesh")
    preloads = ("shardwright.transforms.kinds.scenes.from_prepared", "av")

    def __init__(self, settings: SceneSettings) -> None:
        self.settings = settings

    @property
    def schema(self) -> Schema:
        settings, (width, height) = self.settings, self.settings.size
        return scene_schema(settings.views, height, width, settings.grid, settings.map_scale, settings.max_objects)

    @property
    def options(self) -> Mapping[str, Any]:
        return self.settings.model_dump(mode="json", exclude_none=True)

    def records(self, source: Source[SceneSpec], span: None) -> Iterator[Record | Reject | Tally]:
        scene = yield from self._scene(source)
        _require_objects_in_boxes(scene)
        targets = Anchors.from_options(self.options).targets(scene.boxes)
        grids = np.zeros((self.settings.max_objects, *scene.occupancy.shape), bool)
        for place, grid in enumerate(scene.grids):
            grids[place] = grid
        values = {
            "images": Coded(scene.images, _LEVELS),
            "depths": Coded(scene.depths[..., None], _DEPTHS),
            "bboxes": scene.boxes,
            "num_obj": [len(scene.boxes)],
            "voxel": Coded(scene.occupancy, _BITS),
            "voxel_obj": Coded(grids, _BITS),
            "pos_equal_one": targets.positive,
            "neg_equal_one": targets.negative,
            "anchor_reg": targets.offsets,
            "intrinsics": scene.intrinsics,
            "world_from_camera": scene.world_from_camera,
            "voxel_from_world": scene.voxel_from_world,
            "filename": source.name,
        }
        yield Record(source.name, values)
        yield from self._remarks(scene, targets)

    def _scene(self, source: Source[SceneSpec]) -> Generator[Reject | Tally, None, Scene]:
        """Each origin is imported on use, since its libraries take up to a second to load and some are extras."""
        match source.spec:
            case PreparedFolder():
                from shardwright.transforms.kinds.scenes.from_prepared import prepared

                return prepared(source.spec, self.settings)
            case RgbdFolder():
                from shardwright.transforms.kinds.scenes.from_rgbd import fused

                return (yield from fused(source.spec, self.settings))
            case Arrangement():
                from shardwright.transforms.kinds.scenes.from_meshes import arranged

                return arranged(source.name, source.spec, self.settings)
            case Synthetic():
                from shardwright.transforms.kinds.scenes.from_meshes import synthesised

                return (yield from synthesised(source.spec, self.settings))

    def _remarks(self, scene: Scene, targets: Targets) -> Iterator[Tally]:
        last_voxel = self.settings.grid - 1
        for number, (box, grid) in enumerate(zip(scene.boxes, scene.grids, strict=True)):
            if number not in targets.owners:
                yield Tally("objects have no positive anchor of their own")
            if np.count_nonzero(grid) > _voxels_inside(box, grid):
                yield Tally("objects have some voxels outside their box")
            if (box[:3] + box[3:] / 2 >= last_voxel).any():
                yield Tally(f"boxes reach voxel {last_voxel}, which is the edge of the grid")


def _voxels_inside(box: Floats, grid: Grid) -> int:
    return int(np.count_nonzero(grid[cells_of(box, _ROUNDING_VOXELS)]))


def _require_objects_in_boxes(scene: Scene) -> None:
    """A box that misses its object would teach a detector to find things where there are none."""
    for number, (box, grid) in enumerate(zip(scene.boxes, scene.grids, strict=True), 1):
        filled, inside = np.count_nonzero(grid), _voxels_inside(box, grid)
        if not filled:
            raise BadInput(
                "empty_box",
                f"Box {number} holds no voxel. Check its axes and units, or leave it out if no view shows its object.",
            )
        if 2 * inside < filled:
            raise BadInput(
                "misplaced_box",
                f"Box {number} holds {inside:,} of its object's {filled:,} voxels. "
                "Boxes and grids must have the same order and the same axes.",
            )
