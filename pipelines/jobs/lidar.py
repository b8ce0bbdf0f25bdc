"""`shardwright build lidar`."""

from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.kinds.lidar.options import LidarSettings
from shardwright.transforms.recipe import Job, Prepared, Search


class LidarOptions(BuildOptions, LidarSettings):
    pass


def _prepare(search: Search, options: LidarOptions) -> Prepared:
    from shardwright.transforms.kinds.lidar.discovery import find_sweeps
    from shardwright.transforms.kinds.lidar.recipe import LidarRecipe

    contents, found = find_sweeps(search, options.only(LidarSettings), options)
    return LidarRecipe(contents), found


JOB = Job(LidarOptions, _prepare)
