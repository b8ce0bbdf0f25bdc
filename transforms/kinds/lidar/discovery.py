"""Recognises which layout INPUT has, and hands it to that layout's discovery."""

import re

from shardwright.formats import UsageError
from shardwright.schemas.kinds.lidar.targets import Targets
from shardwright.transforms.inputs.listing import Tree, list_input
from shardwright.transforms.kinds.lidar import find_kitti, find_nuscenes, find_plain
from shardwright.transforms.kinds.lidar.numbering import ClassRules
from shardwright.transforms.kinds.lidar.options import LidarSettings
from shardwright.transforms.kinds.lidar.spec import Contents, SweepSpec
from shardwright.transforms.options import WriteOptions, flag
from shardwright.transforms.recipe import Inventory, Search

# These hold two million of nuScenes' files, and none is ever read.
_OTHER_SENSORS = re.compile(r"/((samples|sweeps)/RADAR|sweeps/CAM)_[A-Z_]+$")


def find_sweeps(
    search: Search, settings: LidarSettings, options: WriteOptions
) -> tuple[Contents, Inventory[SweepSpec]]:
    """Returns what the records will hold, and their sources."""
    targets = Targets.named(settings.targets) if settings.targets else None
    rules = ClassRules(targets, settings.classes, search.published_classes)
    tree = Tree(*list_input(search.root, lambda path: search.skip(path) or bool(_OTHER_SENSORS.search(path))))
    frames, tables = find_kitti.folders_of_frames(tree), find_nuscenes.folders_of_tables(tree, options)
    if frames and tables:
        raise UsageError(
            f"INPUT has both KITTI's layout ({frames[0] or '.'}) and nuScenes' tables ({tables[0] or '.'}), whose "
            "points and classes differ. Build a dataset from each."
        )
    if frames:
        _refuse(settings, "has KITTI's layout", "sweeps", "sensor", "camera_name", "boxes")
        return find_kitti.find(tree, frames, settings, rules, options)
    if tables:
        _refuse(settings, "has nuScenes' tables", "boxes")
        return find_nuscenes.find(tree, tables, settings, rules)
    _refuse(settings, "has neither KITTI's layout nor nuScenes' tables", "sweeps", "sensor", "camera_name", "camera")
    return find_plain.find(tree, settings, rules, options)


def _refuse(settings: LidarSettings, layout: str, *names: str) -> None:
    for name in names:
        if getattr(settings, name):
            raise UsageError(f"INPUT {layout}, so {flag(name)} does not apply. Leave it out.")
