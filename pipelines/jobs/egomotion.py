"""`shardwright build egomotion`."""

from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.kinds.egomotion.options import EgomotionSettings
from shardwright.transforms.recipe import Job, Prepared, Search


class EgomotionOptions(BuildOptions, EgomotionSettings):
    pass


def _prepare(search: Search, options: EgomotionOptions) -> Prepared:
    from shardwright.transforms.kinds.egomotion.discovery import find_recordings
    from shardwright.transforms.kinds.egomotion.recipe import EgomotionRecipe

    recordings = find_recordings(search.root, options.conventions(), search.skip, only_describe=options.dry_run)
    return EgomotionRecipe(options.only(EgomotionSettings)), recordings


JOB = Job(EgomotionOptions, _prepare)
