"""`shardwright build clips`."""

from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.kinds.clips.options import ClipInputs, ClipSettings
from shardwright.transforms.recipe import Job, Prepared, Search


class ClipOptions(BuildOptions, ClipInputs, ClipSettings):
    read_by_workers = ("cache", "masks")


def _prepare(search: Search, options: ClipOptions) -> Prepared:
    from shardwright.transforms.kinds.clips.discovery import find_footage
    from shardwright.transforms.kinds.clips.recipe import ClipRecipe

    settings = options.only(ClipSettings)
    footage = find_footage(search.root, options, search.published_classes, search.skip, settings)
    return ClipRecipe(settings, columns=footage.columns, has_masks=bool(options.masks or options.boxes)), footage


JOB = Job(ClipOptions, _prepare)
