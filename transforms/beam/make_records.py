"""Each kind's records, with the values that its schema takes. The options are those of the kind's build."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from pydantic import BaseModel

from shardwright.transforms.beam.sourced import FromSources, Values
from shardwright.transforms.inputs.listing import existing_input, skip_nothing
from shardwright.transforms.kinds.clips.discovery import find_footage
from shardwright.transforms.kinds.clips.inputs import ClipInputs
from shardwright.transforms.kinds.clips.recipe import ClipRecipe
from shardwright.transforms.kinds.clips.settings import ClipSettings
from shardwright.transforms.kinds.egomotion.discovery import find_recordings
from shardwright.transforms.kinds.egomotion.recipe import EgomotionRecipe
from shardwright.transforms.kinds.egomotion.settings import EgomotionSettings
from shardwright.transforms.kinds.magnification.discovery import draw_samples, find_samples
from shardwright.transforms.kinds.magnification.recipe import PackingRecipe, SynthesisRecipe
from shardwright.transforms.kinds.magnification.settings import FrameSettings, SynthesisSettings
from shardwright.transforms.kinds.scenes.discovery import draw_scenes, find_scenes
from shardwright.transforms.kinds.scenes.recipe import SceneRecipe
from shardwright.transforms.kinds.scenes.settings import SceneSettings
from shardwright.transforms.option_types import parse_options
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Recipe, Record, Reject, Source


class MakeRecords(FromSources):
    """The records of any recipe."""

    def __init__(self, recipe: Recipe[Any, Any], found: Inventory[Any]) -> None:
        super().__init__(found, partial(_records, recipe), recipe)


def _records(recipe: Recipe[Any, Any], source: Source[Any]) -> Iterator[Values | Reject]:
    for made in recipe.records(source, None):
        if isinstance(made, Record):
            yield made.values
        elif isinstance(made, Reject):
            yield made


class MakeClips(MakeRecords):
    """`pipeline | MakeClips("videos", frames=16) | WriteDataset("out")`"""

    def __init__(self, input: Any, **options: Any) -> None:
        inputs = parse_options(ClipInputs, _take(options, ClipInputs))
        recipe = ClipRecipe(parse_options(ClipSettings, options))
        super().__init__(recipe, find_footage(existing_input(input), inputs, {}, skip_nothing))


class MakeEgomotion(MakeRecords):
    """`pipeline | MakeEgomotion("drives", stride=2) | WriteDataset("out")`"""

    def __init__(self, input: Any, **options: Any) -> None:
        settings = parse_options(EgomotionSettings, options)
        found = find_recordings(existing_input(input), settings.conventions(), skip_nothing)
        super().__init__(EgomotionRecipe(settings), found)


class MakeScenes(MakeRecords):
    """The large arrays are `Coded`, and `np.asarray` expands them. In synthesis, give `splits` and `seed` here."""

    def __init__(
        self,
        input: Any,
        *,
        synthesize: int | None = None,
        boxes: str | None = None,
        pose_log: str | None = None,
        **options: Any,
    ) -> None:
        root, pools = existing_input(input), _pool_options(options, synthesize)
        settings = parse_options(SceneSettings, options)
        found: Inventory[Any]
        if synthesize:
            found = draw_scenes(root, skip_nothing, synthesize, settings.max_objects, pools)
        else:
            found = find_scenes(root, skip_nothing, boxes, pose_log)
        super().__init__(SceneRecipe(settings), found)


class MakeMagnification(MakeRecords):
    """In synthesis, give `splits` and `seed` here."""

    def __init__(
        self, input: Any, *, synthesize: int | None = None, objects: str | None = None, **options: Any
    ) -> None:
        root, pools = existing_input(input), _pool_options(options, synthesize)
        settings = parse_options(SynthesisSettings, _take(options, SynthesisSettings) if synthesize else {})
        frames = parse_options(FrameSettings, options)
        if synthesize:
            found = draw_samples(root, objects, skip_nothing, synthesize, settings, pools)
            super().__init__(SynthesisRecipe(frames, settings), found)
        else:
            shape, prepared = find_samples(root, skip_nothing, frames)
            super().__init__(PackingRecipe(frames, shape), prepared)


def _take(options: dict[str, Any], model: type[BaseModel]) -> dict[str, Any]:
    """Removes the model's options from `options`, so that the last model to parse them refuses any that are unknown."""
    return {name: options.pop(name) for name in model.model_fields if name in options}


def _pool_options(options: dict[str, Any], synthesize: int | None) -> WriteOptions:
    """Synthesis deals its photos or meshes to the splits before it draws, so that none serves two."""
    names = ("splits", "split_file", "group_by", "seed") if synthesize else ()
    return parse_options(WriteOptions, {name: options.pop(name) for name in names if name in options})
