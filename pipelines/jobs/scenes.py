"""`shardwright build scenes`."""

from typing import Any

from pydantic import model_validator

from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.kinds.scenes.options import SceneSettings
from shardwright.transforms.options import Compression, compressed_by_default, option
from shardwright.transforms.recipe import Job, Prepared, Search


class SceneOptions(BuildOptions, SceneSettings):
    synthesize: int | None = option(None, "Draw this many scenes from the meshes in INPUT.", ge=1)
    boxes: str | None = option(None, "A table of the boxes of RGB-D scenes, with a scene column.", "FILE")
    pose_log: str | None = option(
        None, "The log to read in each Redwood scene's folder. [default: trajectory.log, or the only one]", "NAME"
    )
    compression: Compression = compressed_by_default("gzip")
    shard_records: int | None = option(None, "Records per shard. [default: 1]", ge=1)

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
