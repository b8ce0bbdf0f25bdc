"""Reads the table that `--boxes` names, and matches each row to its source."""

from collections.abc import Callable

from shardwright.formats import UsageError
from shardwright.formats.tables import Row, Table, read_table
from shardwright.formats.wording import list_first_few
from shardwright.transforms.inputs.matching import NAME_HEADINGS, Matcher
from shardwright.transforms.kinds.clips.footage import Box

_FRAME_HEADINGS = ("frame", "frame_index", "frame_idx", "frame_id", "frame_number", "frame_no")
_LEFT = ("left", "x1", "xmin", "x", "bb_left")
_TOP = ("top", "y1", "ymin", "y", "bb_top")
_WIDTH = ("w", "width", "bb_width")
_HEIGHT = ("h", "height", "bb_height")
_CENTRE = ("cx", "x_center", "center_x"), ("cy", "y_center", "center_y")
_ToEdges = Callable[[float, float, float, float], tuple[float, float, float, float]]
# The headings of each way to give a box. Corners come first: beside them, `width` and `height` are the picture's.
_BOX_FORMS: dict[tuple[tuple[str, ...], ...], _ToEdges] = {
    (("x0",), ("y0",), ("x1",), ("y1",)): lambda *edges: edges,
    (_LEFT, _TOP, ("right", "x2", "xmax"), ("bottom", "y2", "ymax")): lambda *edges: edges,
    (_LEFT, _TOP, _WIDTH, _HEIGHT): lambda x, y, w, h: (x, y, x + w, y + h),
    (*_CENTRE, _WIDTH, _HEIGHT): lambda x, y, w, h: (x - w / 2, y - h / 2, x + w / 2, y + h / 2),
}


def read_boxes(path: str, matcher: Matcher, first_frame: int | None) -> tuple[dict[str, tuple[Box, ...]], list[str]]:
    """Returns the boxes of each source that has a row, in order of frame, and notices."""
    corners = (heading for form in _BOX_FORMS for headings in form for heading in headings)
    table = read_table(path, (*NAME_HEADINGS, *_FRAME_HEADINGS, *corners))
    name_column, frame_column, to_edges, columns = _box_columns(table)
    sources: dict[str, str | None] = {}
    boxes: dict[str, set[Box]] = {}
    for row in table.rows:
        if (name := row.cell(name_column)) not in sources:
            sources[name] = matcher.find_row(table, row, name)
        if source := sources[name]:
            is_empty = not any(row.cell(column) for column in columns)
            left, top, right, bottom = to_edges(*(0 if is_empty else table.number(row, column) for column in columns))
            if is_empty and not row.cell(frame_column):  # The video has no foreground at all.
                boxes.setdefault(source, set())
                continue
            if right < left or bottom < top:
                raise table.error(
                    row, "the box ends before it begins. If these are a width and a height, head the columns x,y,w,h."
                )
            frame = _frame_number(table, row, frame_column, first_frame or 0)
            boxes.setdefault(source, set()).add(Box(frame, left, top, right, bottom))
    if not any(box.right > box.left for found in boxes.values() for box in found):
        raise UsageError(f"{path} has a box for no source. It names {list_first_few(sources) or 'nothing'}.")
    if all(box.right < 2 and box.bottom < 2 for found in boxes.values() for box in found):
        raise UsageError(f"{path}: the boxes look like fractions of the picture. Give them in pixels.")

    notices = []
    if unmatched := [name for name, source in sources.items() if source is None]:
        notices.append(f"{path} names videos that were not found ({len(unmatched):,}): {list_first_few(unmatched)}")
    if first_frame is None and min(box.frame for found in boxes.values() for box in found) == 1:
        raise UsageError(
            f"{path} begins at frame 1, and may count from 0 or from 1. Pass --boxes-first-frame 0 or "
            "--boxes-first-frame 1."
        )
    return {source: tuple(sorted(found)) for source, found in boxes.items()}, notices


def _box_columns(table: Table) -> tuple[int, int, _ToEdges, list[int]]:
    name, frame = table.column(NAME_HEADINGS), table.column(_FRAME_HEADINGS)
    for form, to_edges in _BOX_FORMS.items():
        columns = [column for headings in form if (column := table.column(headings)) is not None]
        if name is not None and frame is not None and len(columns) == len(form):
            return name, frame, to_edges, columns
    raise UsageError(
        f"{table.path} needs the columns video,frame and then left,top,right,bottom or x,y,w,h. "
        f"{table.describe_columns()}"
    )


def _frame_number(table: Table, row: Row, column: int, first: int) -> int:
    frame = table.number(row, column)
    if not frame.is_integer() or frame < first:
        raise table.error(row, f"the frame is {row.cell(column)}, and should be a whole number from {first}.")
    return int(frame) - first
