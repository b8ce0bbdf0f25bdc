"""Finds the folders of posed RGB-D frames, and reads their boxes, which lie along the axes of the poses' world."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from shardwright.formats import storage
from shardwright.formats.errors import BadInput, UsageError
from shardwright.formats.geometry.rgbd import Layout, layout_of
from shardwright.formats.inputs import input_text, name_of
from shardwright.formats.names import as_text
from shardwright.formats.tables import Row, Table, parse_table, read_table
from shardwright.transforms.inputs.image_lists import image_places
from shardwright.transforms.inputs.listing import Stamps, Tree, split_of
from shardwright.transforms.kinds.scenes.spec import Box, RgbdFolder
from shardwright.transforms.recipe import Inventory, Reject, Source

_OWN_BOXES = "boxes.csv"
_RGBD_COST_S = 3

_SPELLINGS = {
    "centre": ("centre_{}", "center_{}", "{}_centre", "{}_center", "c{}", "{}"),
    "size": ("size_{}", "{}_size", "extent_{}", "dim_{}", "d{}", "s{}"),
    "min": ("min_{}", "{}_min"),
    "max": ("max_{}", "{}_max"),
}
_AXES = {
    part: [[form.format(axis) + unit for form in forms for unit in ("", " (m)")] for axis in "xyz"]
    for part, forms in _SPELLINGS.items()
}
_SCENE = ("scene", "scene_id", "scene_name", "scan", "scan_id", "sequence", "folder")
_TURNS = ("yaw", "heading", "rotation", "angle", "roll", "pitch")
_HEADINGS = (*_SCENE, *(heading for part in _AXES.values() for axis in part for heading in axis))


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
            sources.append(
                Source(name, spec, _rgbd_stamps(tree, folder, layout, pose_log), _RGBD_COST_S, split=split_of(name))
            )
        except BadInput as error:
            rejects.append(Reject(name, error.reason, error.detail))
    return Inventory(sources, "", rejects, notices=notices)


def _rgbd_stamps(tree: Tree, folder: str, layout: Layout, pose_log: str | None) -> Stamps:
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


def read_boxes_by_scene(path: str) -> dict[str, tuple[Box, ...]]:
    """For the file that --boxes names, whose faults stop the build."""
    table = read_table(path, _HEADINGS)
    if (column := table.column(_SCENE)) is None:
        raise UsageError(f"{path} needs a column `scene` that names each box's folder. {table.describe_columns()}")
    scenes = defaultdict(list)
    for row, box in zip(table.rows, _boxes(table), strict=True):
        if not (scene := row.cell(column).replace("\\", "/").removeprefix("./").rstrip("/")):
            raise table.error(row, "the scene is empty. Name it in every row.")
        scenes[scene].append(box)
    return {scene: tuple(boxes) for scene, boxes in scenes.items()}


def read_own_boxes(path: str) -> tuple[Box, ...]:
    """For the table in a scene's folder, whose faults reject that scene alone."""
    try:
        table = parse_table(name_of(path), input_text(path), _HEADINGS)
        column = table.column(_SCENE)
        if (scenes := len({row.cell(column) for row in table.rows})) > 1:
            raise UsageError(f"{table.path} has the boxes of {scenes:,} scenes. Give it with --boxes.")
        return tuple(_boxes(table))
    except UsageError as error:
        raise BadInput("bad_box", str(error)) from None


def _boxes(table: Table) -> list[Box]:
    centres, corners = _columns(table, "centre", "size"), _columns(table, "min", "max")
    if not (columns := centres or corners):
        raise UsageError(
            f"{table.path} needs the columns x, y, z, size_x, size_y, size_z, or min_x, min_y, min_z, max_x, max_y, "
            f"max_z. {table.describe_columns()}"
        )
    turns = [column for turn in _TURNS if (column := table.column([turn])) is not None]

    def box(row: Row) -> Box:
        if turned := [column for column in turns if row.cell(column) and table.number(row, column)]:
            said = f"{table.header[turned[0]]} is {row.cell(turned[0])}"
            raise table.error(row, f"{said}, and a record's boxes cannot be turned. Give the box around it.")
        values = [table.number(row, column) for column in columns]
        if centres:
            return tuple(values)
        ends = list(zip(values[:3], values[3:], strict=True))
        return (*((low + high) / 2 for low, high in ends), *(high - low for low, high in ends))

    return [box(row) for row in table.rows]


def _columns(table: Table, *parts: str) -> list[int]:
    """Empty unless the table has all of them."""
    found = [table.column(headings) for part in parts for headings in _AXES[part]]
    return [] if None in found else [column for column in found if column is not None]
