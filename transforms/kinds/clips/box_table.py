"""Reads `--boxes`: a table of video, frame and box."""

from collections.abc import Callable
from dataclasses import dataclass

from shardwright.formats.errors import UsageError
from shardwright.formats.tables import Row, Table, read_table
from shardwright.transforms.inputs.matching import NAME_HEADINGS, Matcher, some
from shardwright.transforms.kinds.clips.spec import Box

_Edges = tuple[float, float, float, float]
_FRAME_HEADINGS = ("frame", "frame_index", "frame_idx", "frame_id", "frame_number", "frame_no")
_LEFT = ("left", "x1", "xmin", "x", "bb_left")
_TOP = ("top", "y1", "ymin", "y", "bb_top")
_WIDTH = ("w", "width", "bb_width")
_HEIGHT = ("h", "height", "bb_height")


@dataclass(frozen=True)
class _Form:
    headings: tuple[tuple[str, ...], ...]
    edges: Callable[[float, float, float, float], _Edges]


# Corners come first: beside them, `width` and `height` are the picture's.
_FORMS = (
    _Form((("x0",), ("y0",), ("x1",), ("y1",)), lambda *edges: edges),
    _Form((_LEFT, _TOP, ("right", "x2", "xmax"), ("bottom", "y2", "ymax")), lambda *edges: edges),
    _Form((_LEFT, _TOP, _WIDTH, _HEIGHT), lambda x, y, w, h: (x, y, x + w, y + h)),
    _Form(
        (("cx", "x_center", "center_x"), ("cy", "y_center", "center_y"), _WIDTH, _HEIGHT),
        lambda x, y, w, h: (x - w / 2, y - h / 2, x + w / 2, y + h / 2),
    ),
)


def read_boxes(path: str, matcher: Matcher, first_frame: int | None) -> tuple[dict[str, tuple[Box, ...]], list[str]]:
    """The boxes of each source that has any, in order of frame, and notices."""
    corners = (heading for form in _FORMS for headings in form.headings for heading in headings)
    table = read_table(path, (*NAME_HEADINGS, *_FRAME_HEADINGS, *corners))
    name_column, frame_column, form, columns = _columns(table)
    sources: dict[str, str | None] = {}
    boxes: dict[str, set[Box]] = {}
    for row in table.rows:
        if (name := row.cell(name_column)) not in sources:
            sources[name] = matcher.find_row(table, row, name)
        if (source := sources[name]) and any(row.cell(column) for column in columns):
            left, top, right, bottom = form.edges(*(table.number(row, column) for column in columns))
            if right < left or bottom < top:
                raise table.error(
                    row, "the box ends before it begins. If these are a width and a height, head the columns x,y,w,h."
                )
            frame = _frame(table, row, frame_column, first_frame or 0)
            boxes.setdefault(source, set()).add(Box(frame, left, top, right, bottom))
    if not boxes:
        raise UsageError(f"{path} has a box for no source. It names {some(sources) or 'nothing'}.")
    if all(box.right < 2 and box.bottom < 2 for found in boxes.values() for box in found):
        raise UsageError(f"{path}: the boxes look like fractions of the picture. Give them in pixels.")

    notices = []
    if unmatched := [name for name, source in sources.items() if source is None]:
        notices.append(f"{path} has boxes for {len(unmatched):,} video(s) that were not found: {some(unmatched)}")
    if first_frame is None and min(box.frame for found in boxes.values() for box in found) == 1:
        notices.append(f"Frames count from 0, and {path} starts at 1. If it counts from 1, pass --boxes-first-frame 1.")
    return {source: tuple(sorted(found, key=_order)) for source, found in boxes.items()}, notices


def _order(box: Box) -> tuple[float, ...]:
    return box.frame, box.left, box.top, box.right, box.bottom


def _columns(table: Table) -> tuple[int, int, _Form, list[int]]:
    name, frame = table.column(NAME_HEADINGS), table.column(_FRAME_HEADINGS)
    for form in _FORMS:
        columns = [column for headings in form.headings if (column := table.column(headings)) is not None]
        if name is not None and frame is not None and len(columns) == len(form.headings):
            return name, frame, form, columns
    raise UsageError(
        f"{table.path} needs the columns video,frame and then left,top,right,bottom or x,y,w,h. "
        f"{table.describe_columns()}"
    )


def _frame(table: Table, row: Row, column: int, first: int) -> int:
    frame = table.number(row, column)
    if not frame.is_integer() or frame < first:
        raise table.error(row, f"the frame is {row.cell(column)}, and should be a whole number from {first}.")
    return int(frame) - first
