"""`shardwright build scenes`."""

from typing import Any

from pydantic import Field, model_validator

from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.job import Job, Prepared, Search
from shardwright.transforms.kinds.scenes.options import SceneSettings
from shardwright.transforms.option_types import shown_as
from shardwright.transforms.options import Compression, compressed_by_default


class SceneOptions(BuildOptions, SceneSettings):
    synthesize: int | None = Field(None, ge=1, description="Draw this many scenes from the meshes in INPUT.")
    boxes: str | None = Field(
        None,
        description="A table of the boxes of RGB-D scenes, with a scene column.",
        json_schema_extra=shown_as("FILE"),
    )
    pose_log: str | None = Field(
        None,
        description="The log to read in each Redwood scene's folder. [default: trajectory.log, or the only one]",
        json_schema_extra=shown_as("NAME"),
    )
    compression: Compression = compressed_by_default("gzip")
    shard_records: int | None = Field(None, ge=1, description="Records per shard. [default: 1, as the reader expects]")

    @model_validator(mode="before")
    @classmethod
    def _one_record_a_shard(cls, given: Any) -> Any:
        chosen = any(given.get(way) is not None for way in ("shard_size", "shards", "shard_records"))
        return given if chosen else {**given, "shard_records": 1}


def _prepare(search: Search, options: SceneOptions) -> Prepared:
    from shardwright.transforms.kinds.scenes.discovery import draw_scenes, find_scenes
    from shardwright.transforms.kinds.scenes.recipe import SceneRecipe

    recipe = SceneRecipe(options.only(SceneSettings))
    if options.synthesize:
        return recipe, draw_scenes(search.root, search.skip, options.synthesize, options.max_objects, options)
    return recipe, find_scenes(search.root, search.skip, options.boxes, options.pose_log)


JOB = Job(SceneOptions, _prepare)
