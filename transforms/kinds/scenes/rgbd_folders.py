"""Finds the folders of posed RGB-D frames in a listing, and gives each its boxes."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from shardwright.formats import storage
from shardwright.formats.errors import BadInput, UsageError
from shardwright.formats.geometry.rgbd import Layout, layout_of
from shardwright.formats.names import as_text
from shardwright.transforms.inputs.image_lists import image_places
from shardwright.transforms.inputs.listing import Stamps, Tree, split_of
from shardwright.transforms.kinds.scenes.rgbd_boxes import read_boxes_by_scene, read_own_boxes
from shardwright.transforms.kinds.scenes.spec import Box, RgbdFolder
from shardwright.transforms.recipe import Inventory, Reject, Source

_OWN_BOXES = "boxes.csv"
_COST_S = 3


def find_rgbd(
    top: str, folders: Sequence[storage.Folder], box_table: str | None, pose_log: str | None
) -> Inventory[RgbdFolder]:
    """A scene's rows in `box_table` replace the table in its own folder."""
    tree = Tree(top, folders)
    scenes = {
        as_text(folder or posixpath.basename(top)): (folder, layout)
        for folder in sorted(tree.files)
        if (layout := layout_of(tree.files[folder], tree.subfolders[folder]))
    }
    listed, notices = _listed_boxes(box_table, list(scenes)) if box_table else ({}, [])
    sources, rejects = [], []
    for name, (folder, layout) in scenes.items():
        path = storage.join(top, folder)
        try:
            spec = RgbdFolder(path, layout, listed.get(name) or _own_boxes(path, tree.files[folder]), pose_log)
            sources.append(Source(name, spec, _stamps(tree, folder, layout, pose_log), _COST_S, split=split_of(name)))
        except BadInput as error:
            rejects.append(Reject(name, error.reason, error.detail))
    return Inventory(sources, "", rejects, notices=notices)


def _stamps(tree: Tree, folder: str, layout: Layout, pose_log: str | None) -> Stamps:
    """Stamps what `read_capture` opens, and the images. The boxes are in the spec."""
    files = sorted(tree.files[folder])
    colours = "color" if "color" in tree.subfolders[folder] else "image"
    match layout:
        case "tum":
            lists = ["rgb.txt", "depth.txt"]
            images = [place for name in lists for place in image_places(storage.join(tree.top, folder, name), "s")]
            names = ["groundtruth.txt", *lists, *images]
        case "redwood":
            logs = [pose_log] if pose_log else [name for name in files if name.lower().endswith(".log")]
            cameras = [name for name in files if name.lower().endswith(".json")]
            names = [colours, "depth", *logs, *cameras]
        case "scannet":
            names = [colours, "depth", "pose", "intrinsic/intrinsic_depth.txt", "intrinsic/intrinsic_color.txt"]
        case "7scenes":
            return tree.stamps("", [folder])
    return tree.stamps(folder, names)


def _own_boxes(folder: str, names: Iterable[str]) -> tuple[Box, ...]:
    for name in names:
        if name.lower() == _OWN_BOXES:
            return read_own_boxes(storage.join(folder, name))
    raise BadInput("no_objects", f"It has no {_OWN_BOXES}, and no row of a --boxes table names it.")


def _listed_boxes(path: str, names: Sequence[str]) -> tuple[dict[str, tuple[Box, ...]], list[str]]:
    """A row names a scene by its path under INPUT, or by its folder's name where no other has that."""
    called, exact = defaultdict(list), set(names)
    for name in names:
        for key in {_folded(name), _folded(posixpath.basename(name))}:
            called[key].append(name)
    listed: dict[str, tuple[Box, ...]] = {}
    unknown = []
    for scene, boxes in read_boxes_by_scene(path).items():
        meant = [scene] if scene in exact else called[_folded(scene)]
        if len(meant) == 1:
            listed[meant[0]] = listed.get(meant[0], ()) + boxes
        elif meant:
            raise UsageError(f"{path}: {len(meant):,} scenes are called {scene!r}. Give its path under INPUT.")
        else:
            unknown.append(posixpath.basename(scene))
    if not unknown:
        return listed, []
    return listed, [f"{len(unknown):,} of the scenes in --boxes were not found, such as {unknown[0]!r}."]


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
