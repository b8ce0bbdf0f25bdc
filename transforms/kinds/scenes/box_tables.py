"""Reads the tables that give the boxes of RGB-D scenes."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence

from shardwright.formats import storage
from shardwright.formats.errors import BadInput, UsageError
from shardwright.formats.inputs import input_text, name_of
from shardwright.formats.tables import Row, Table, heading_key, parse_table, read_table
from shardwright.transforms.kinds.scenes.spec import Box

OWN_BOXES = "boxes.csv"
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
_TURN = re.compile(r"((yaw|heading|rot(ation)?|angle|theta|roll|pitch)(angle)?[xyz]?|[rq][xyz])(deg.*|rad.*)?")
_HEADINGS = (*_SCENE, *(heading for part in _AXES.values() for axis in part for heading in axis))


def listed_boxes(path: str, names: Sequence[str]) -> tuple[dict[str, tuple[Box, ...]], list[str]]:
    """A row names a scene by its path under INPUT, or by its folder's name where no other has that."""
    called, exact = defaultdict(list), set(names)
    for name in names:
        for key in {_folded(name), _folded(posixpath.basename(name))}:
            called[key].append(name)
    listed: dict[str, tuple[Box, ...]] = {}
    unknown = []
    for scene, boxes in _read_boxes_by_scene(path).items():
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


def _read_boxes_by_scene(path: str) -> dict[str, tuple[Box, ...]]:
    """Reads the file that --boxes names, whose faults stop the build."""
    table = read_table(path, _HEADINGS)
    if (column := table.column(_SCENE)) is None:
        raise UsageError(f"{path} needs a column `scene` that names each box's folder. {table.describe_columns()}")
    scenes = defaultdict(list)
    for row, box in zip(table.rows, _boxes(table), strict=True):
        if not (scene := row.cell(column).replace("\\", "/").removeprefix("./").rstrip("/")):
            raise table.error(row, "the scene is empty. Name it in every row.")
        scenes[scene].append(box)
    return {scene: tuple(boxes) for scene, boxes in scenes.items()}


def own_table(folder: str, files: Iterable[str]) -> str:
    for name in files:
        if name.lower() == OWN_BOXES:
            return storage.join(folder, name)
    raise BadInput("no_objects", f"It has no {OWN_BOXES}, and no row of a --boxes table names it.")


def read_own_boxes(path: str) -> tuple[Box, ...]:
    """Reads the table in a scene's folder, whose faults reject that scene alone."""
    try:
        table = parse_table(name_of(path), input_text(path), _HEADINGS)
        column = table.column(_SCENE)
        if (scenes := len({row.cell(column) for row in table.rows})) > 1:
            raise UsageError(f"{table.path} has the boxes of {scenes:,} scenes. Give it with --boxes.")
        return tuple(_boxes(table))
    except UsageError as error:
        raise BadInput("bad_box", str(error)) from None


def _boxes(table: Table) -> list[Box]:
    """Reads a box from each row. Boxes lie along the axes of the pose log's world."""
    centres, corners = _columns(table, "centre", "size"), _columns(table, "min", "max")
    if not (columns := centres or corners):
        raise UsageError(
            f"{table.path} needs the columns x, y, z, size_x, size_y, size_z, or min_x, min_y, min_z, max_x, max_y, "
            f"max_z. {table.describe_columns()}"
        )
    turns = [column for column, heading in enumerate(table.header) if _TURN.fullmatch(heading_key(heading))]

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
