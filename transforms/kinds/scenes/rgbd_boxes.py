"""Reads 3-D boxes from a table. They lie along the axes of the pose log's world."""

from collections import defaultdict

from shardwright.formats.errors import BadInput, UsageError
from shardwright.formats.inputs import input_text, name_of
from shardwright.formats.tables import Row, Table, parse_table, read_table
from shardwright.transforms.kinds.scenes.spec import Box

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
