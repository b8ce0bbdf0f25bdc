"""Reads the splits in `ImageSets/`, whose files list the ids of frames. KITTI has them, and folders made like it."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field

from shardwright.formats import UsageError, storage
from shardwright.formats.pointclouds.clouds import without_cloud_extension
from shardwright.formats.tables import read_table
from shardwright.transforms.inputs.listing import Tree
from shardwright.transforms.inputs.matching import path_parts
from shardwright.transforms.inputs.split_names import TRAIN, split_named

_HEADINGS = ("id", "frame", "frame_id", "file", "filename", "name", "index")


def frame_id(name: str) -> str:
    """Returns what a cloud's file name and its line in a list share. A spreadsheet saves 000007 as 7."""
    stem = without_cloud_extension(name)
    if not stem.isdecimal():
        return stem
    return stem.lstrip("0") or "0"


@dataclass
class ImageSets:
    """The lists that apply to a folder.

    Attributes:
        lists: For each split, the ids as `frame_id` gives them and as they are written.
        paths: The files that were read.
    """

    lists: dict[str, dict[str, str]] = field(default_factory=dict)
    paths: list[str] = field(default_factory=list)

    def splits(self, *, has_own_test_folder: bool) -> Mapping[str, tuple[str, str]]:
        """Returns the split and the spelling of each id outside a test folder.

        KITTI numbers its test frames from 0 again, so a list of them that mostly repeats the others' ids is ignored.
        """
        train, val, test = (self.lists.get(split, {}) for split in (TRAIN, "val", "test"))
        others = train.keys() | val.keys()
        if has_own_test_folder or 2 * len(test.keys() & others) > min(len(test), len(others)):
            test = {}
        for split, ids in (("val", val), ("test", test)):
            if both := sorted(train.keys() & ids.keys()):
                raise UsageError(
                    f"{posixpath.dirname(self.paths[0])} lists {train[both[0]]} for both train and {split} "
                    f"({len(both):,} in all), which would leak. Take them out of one list."
                )
        lists = {TRAIN: train, "val": val, "test": test}
        return {key: (split, written) for split, ids in lists.items() for key, written in ids.items()}


def read_image_sets(tree: Tree, folder: str) -> ImageSets:
    """Reads the lists in `folder`, or else in the nearest folder above it that has any."""
    while (own := posixpath.join(folder, "ImageSets")) not in tree.files:
        if not folder:
            return ImageSets()
        folder = posixpath.dirname(folder)
    found = ImageSets()
    for name in sorted(tree.files[own]):
        # trainval.txt repeats the two others.
        if (split := split_named(name)) and not (split == TRAIN and "val" in name.lower()):
            found.paths.append(path := storage.join(tree.top, own, name))
            if tree.files[own][name].size:
                written = [step for row in read_table(path, _HEADINGS).rows for step in path_parts(row.cell(0))[-1:]]
                found.lists.setdefault(split, {}).update((frame_id(each), each) for each in written)
    return found
