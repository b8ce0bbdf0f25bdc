"""Finds the folders of posed RGB-D frames in a listing, and gives each its boxes."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

from shardwright.formats import storage
from shardwright.formats.errors import BadInput, UsageError
from shardwright.formats.geometry.rgbd.layouts import layout_of
from shardwright.formats.names import as_text
from shardwright.transforms.inputs.listing import split_of, stamp_of
from shardwright.transforms.kinds.scenes.rgbd_boxes import read_boxes_by_scene, read_own_boxes
from shardwright.transforms.kinds.scenes.spec import Box, RgbdFolder
from shardwright.transforms.recipe import Inventory, Reject, Source

_OWN_BOXES = "boxes.csv"
_COST_S = 3


class _Tree:
    """A listing by path. It also knows the folders that hold only other folders, which a listing leaves out."""

    def __init__(self, folders: Sequence[storage.Folder]) -> None:
        self.files = defaultdict(list, {folder.name: folder.files for folder in folders})
        self.subfolders: defaultdict[str, set[str]] = defaultdict(set)
        for path in self.files:
            while path:
                path, name = posixpath.split(path)
                self.subfolders[path].add(name)
        self.paths = sorted({*self.files, *self.subfolders})

    def files_under(self, folder: str) -> Iterator[tuple[str, storage.File]]:
        yield from ((posixpath.join(folder, file.name), file) for file in self.files[folder])
        for name in self.subfolders[folder]:
            yield from self.files_under(posixpath.join(folder, name))


def find_rgbd(
    top: str, folders: Sequence[storage.Folder], box_table: str | None, pose_log: str | None
) -> Inventory[RgbdFolder]:
    """A scene's rows in `box_table` replace the table in its own folder."""
    tree = _Tree(folders)
    scenes = {
        as_text(folder or posixpath.basename(top)): (folder, layout)
        for folder in tree.paths
        if (layout := layout_of({file.name for file in tree.files[folder]}, tree.subfolders[folder]))
    }
    listed, notices = _listed_boxes(box_table, list(scenes)) if box_table else ({}, [])
    sources, rejects = [], []
    for name, (folder, layout) in scenes.items():
        path = storage.join(top, folder)
        try:
            spec = RgbdFolder(path, layout, listed.get(name) or _own_boxes(path, tree.files[folder]), pose_log)
            sources.append(Source(name, spec, stamp_of(tree.files_under(folder)), _COST_S, split=split_of(name)))
        except BadInput as error:
            rejects.append(Reject(name, error.reason, error.detail))
    return Inventory(sources, "", rejects, notices=notices)


def _own_boxes(folder: str, files: Sequence[storage.File]) -> tuple[Box, ...]:
    for file in files:
        if file.name.lower() == _OWN_BOXES:
            return read_own_boxes(storage.join(folder, file.name))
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
