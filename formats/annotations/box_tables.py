"""Reads a table with a row for each box. Its headings say how the four numbers are meant."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from shardwright.formats import storage
from shardwright.formats.annotations.objects import Annotation, Box, Collection, Object, is_yes, malformed, stated_size
from shardwright.formats.errors import BadInput, UsageError
from shardwright.formats.inputs import input_text
from shardwright.formats.names import is_photo
from shardwright.formats.tables import Row, Table, delimited, heading_key, parse_table, whole_number
from shardwright.formats.tables.numbers import is_number

MOST_TABLE_BYTES = 64 << 20

_IMAGE = ("filename", "file", "image_name", "image_path", "file_path", "image", "path", "img", "image_id", "frame")
_CLASS = ("class", "class_name", "label", "label_name", "category", "category_name", "name")
_CLASS_ID = ("class_id", "category_id", "label_id")
_LEFT, _TOP = ("xmin", "x1", "left", "xtl", "bbox_x"), ("ymin", "y1", "top", "ytl", "bbox_y")
_RIGHT, _BOTTOM = ("xmax", "x2", "right", "xbr"), ("ymax", "y2", "bottom", "ybr")
_CENTRE_X, _CENTRE_Y = ("x_center", "center_x", "cx", "xc"), ("y_center", "center_y", "cy", "yc")
_WIDTH = ("bbox_width", "box_width", "bbox_w", "box_w", "bw", "w", "width")
_HEIGHT = ("bbox_height", "box_height", "bbox_h", "box_h", "bh", "h", "height")
_IMAGE_WIDTH, _IMAGE_HEIGHT = ("image_width", "img_width", "width"), ("image_height", "img_height", "height")
_FLAGS = (("iscrowd", "is_group_of"), ("difficult",), ("truncated", "is_truncated"))
_SPLIT = ("split", "subset", "set")
_KERAS_HEADER = ("path", "x1", "y1", "x2", "y2", "class")  # keras-retinanet's file has these columns, and no header.
_ONLY_CLASS = "object"
_LARGEST_SHARE = 1.5  # A share of the image may overshoot, and no box in pixels ends so near the origin.


@dataclass(frozen=True)
class _Form:
    """A way to give a box: the headings of its four numbers, and what they come to."""

    headings: tuple[tuple[str, ...], ...]
    to_box: Callable[[float, float, float, float], Box]


def _from_corner(left: float, top: float, width: float, height: float) -> Box:
    return left, top, left + width, top + height


_BARE = _Form((("x",), ("y",), _WIDTH, _HEIGHT), _from_corner)
_FORMS = (
    _Form((_LEFT, _TOP, _RIGHT, _BOTTOM), lambda left, top, right, bottom: (left, top, right, bottom)),
    _Form((_CENTRE_X, _CENTRE_Y, _WIDTH, _HEIGHT), lambda x, y, w, h: _from_corner(x - w / 2, y - h / 2, w, h)),
    _Form((_LEFT, _TOP, _WIDTH, _HEIGHT), _from_corner),
    _BARE,
)
_HEADINGS = (*_IMAGE, *_CLASS, *(heading for form in _FORMS for own in form.headings for heading in own))


def read_box_table(name: str, path: str) -> Collection | None:
    """Returns None for a table of something else. Raises `BadInput` for one of boxes that cannot be read."""
    start = storage.read(path, 0, delimited.HEAD_BYTES).decode("latin-1").replace("\0", "").lstrip("ï»¿ÿþ")
    head = start.replace("\r\n", "\n").replace("\r", "\n")
    separator, header = delimited.find_layout(head, _HEADINGS)
    is_keras = header is None and any(map(_is_keras_row, delimited.split_rows(head, separator)))
    keys = set(map(heading_key, _KERAS_HEADER if is_keras else header.cells if header else ()))
    forms = (form for form in _FORMS if all(keys & set(map(heading_key, own)) for own in form.headings))
    if (form := next(forms, None)) is None:
        return None
    if storage.size(path) > MOST_TABLE_BYTES:
        raise BadInput("too_large", f"{name} is over 64 MiB. Divide it into several files.")
    try:
        table = parse_table(name, input_text(path), _HEADINGS)
        reader = _Reader(replace(table, header=_KERAS_HEADER) if is_keras else table, form)
    except UsageError as error:
        raise malformed(str(error)) from None
    return reader.read()


def _is_keras_row(row: Row) -> bool:
    return len(row.cells) == 6 and is_photo(row.cell(0)) and all(map(is_number, row.cells[1:5]))


def _are_shares(numbers: Sequence[float]) -> bool:
    """Says whether a box can only be in shares of the image. One such as 0, 0, 1, 1 may also be a pixel."""
    return max(numbers) <= _LARGEST_SHARE and any(number % 1 for number in numbers)


class _Reader:
    def __init__(self, table: Table, form: _Form) -> None:
        self._table, self._form = table, form
        self._image, self._split = table.column(_IMAGE), table.column(_SPLIT)
        self._class, self._class_id = table.column(_CLASS), table.column(_CLASS_ID)
        self._box = [column for own in form.headings if (column := table.column(own)) is not None]
        self._flags = [table.column(own) for own in _FLAGS]
        sides = table.column(_IMAGE_WIDTH), table.column(_IMAGE_HEIGHT)
        self._size = [column for column in sides if column is not None and column not in self._box]
        if self._image is None:
            raise malformed(f"{table.path} needs a column 'filename' for the images. {table.describe_columns()}")
        if self._class is None and self._class_id is None:
            self._require_no_other_text()

    def read(self) -> Collection:
        by_image: dict[str, list[Row]] = {}
        for row in self._table.rows:
            by_image.setdefault(row.cell(self._image), []).append(row)
        strays = [f"Line {row.number} names no image." for row in by_image.pop("", ())]
        is_relative = self._is_relative()
        if is_relative and self._form is _BARE:
            raise malformed(
                f"{self._table.path}: x and y may be a centre or a corner. Call them cx and cy, or xmin and ymin."
            )
        numbered = {(row.cell(self._class), whole_number(row.cell(self._class_id))) for row in self._table.rows}
        classes = sorted((name, id) for name, id in numbered if name and id is not None)
        annotations = (self._annotation(image, rows, is_relative) for image, rows in by_image.items())
        return Collection(annotations, classes, strays, omits_empty=True)

    def _require_no_other_text(self) -> None:
        """Without a column of classes all boxes are of one, unless another column may be that under a strange name."""
        known = {self._image, self._split, *self._box, *self._flags, *self._size}
        if others := [heading for column, heading in enumerate(self._table.header) if heading and column not in known]:
            raise malformed(
                f"{self._table.path} has no column 'class'. Rename the one that holds the classes, or if all boxes "
                f"are of one class, remove the others: {', '.join(others[:8])}."
            )

    def _is_relative(self) -> bool:
        """Says whether the boxes are shares of the image. Most rows decide, so a mistyped one spoils only itself."""
        in_shares = in_pixels = 0
        for row in self._table.rows:
            with suppress(UsageError):
                numbers = self._numbers(row, self._box)
                in_shares += _are_shares(numbers)
                in_pixels += max(numbers) > _LARGEST_SHARE
        return in_shares >= in_pixels

    def _numbers(self, row: Row, columns: Sequence[int]) -> list[float]:
        return [self._table.number(row, column) for column in columns]

    def _annotation(self, image: str, rows: Sequence[Row], is_relative: bool) -> Annotation:
        try:
            objects = tuple(self._objects(rows, is_relative))
            sized = (row for row in rows if len(self._size) == 2 and all(map(row.cell, self._size)))
            sizes = {stated_size(*self._numbers(row, self._size)) for row in sized}
            splits = {row.cell(self._split) for row in rows} - {""}
            if len(sizes) > 1 or len(splits) > 1:
                raise self._table.error(rows[0], f"the image's rows differ in {'size' if len(sizes) > 1 else 'split'}.")
        except UsageError as error:
            return Annotation(image, fault=str(error).removeprefix(f"{self._table.path}, "))
        return Annotation(image, objects, next(iter(sizes), None), is_relative, split=next(iter(splits), None))

    def _objects(self, rows: Sequence[Row], is_relative: bool) -> Iterator[Object]:
        """A row with neither a class nor a box stands for an image without objects."""
        has_classes = self._class is not None or self._class_id is not None
        for row in rows:
            name = row.cell(self._class) or row.cell(self._class_id)
            if not (name or any(map(row.cell, self._box))):
                continue
            if has_classes and not name:
                raise self._table.error(row, "the box has no class.")
            numbers = self._numbers(row, self._box)
            if _are_shares(numbers) and not is_relative:
                raise self._table.error(row, "the box is in shares of the image, and most others are in pixels.")
            if max(numbers) > _LARGEST_SHARE and is_relative:
                raise self._table.error(row, "the box is in pixels, and most others are in shares of the image.")
            box = self._form.to_box(*numbers)
            is_crowd, is_difficult, is_truncated = (is_yes(row.cell(column)) for column in self._flags)
            yield Object(name or _ONLY_CLASS, box, b"", None, is_crowd, is_difficult, is_truncated)
