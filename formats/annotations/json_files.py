"""Reads COCO's JSON, which is about many images, and labelme's, which is about one.

Most of a COCO file is polygons. They stay text until a worker draws them, so reading takes little memory.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from shardwright.formats.annotations.objects import (
    Annotation,
    Box,
    Collection,
    Object,
    around_turned,
    extent,
    malformed,
    stated_size,
)
from shardwright.formats.annotations.outlines import box_around, outline_of
from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import decode, encoding_of

_Parsed = TypeVar("_Parsed")
_Id = int | float | str

_ARRAY_START = re.compile(rb"\s*\[")
_LABEL_STUDIO = re.compile(rb'"(rectangle|polygon)labels"')
_KNOWN_KEY = re.compile(rb'"(annotations|categories|images|shapes)"\s*:\s*\[')
_AT_BYTE = re.compile(r" \(byte ([0-9]+)\)")
_NO_OUTLINE = re.compile(rb'[\s\[\]]*|null|""|\{\s*\}')
_NOT_OBJECTS = {"caption", "segments_info"}  # COCO's captions and panoptic segments come in files of the same shape.
_CIRCLE_POINTS = 64


class _Document(Struct):
    images: Raw = Raw()
    annotations: Raw = Raw()
    categories: Raw = Raw()
    shapes: Raw = Raw()


class _Image(Struct, gc=False):
    id: _Id
    file_name: str = ""
    coco_url: str | None = None  # LVIS has only this.
    width: float | None = None
    height: float | None = None


class _Category(Struct):
    id: int
    name: str | int
    supercategory: Any = None


class _Owner(Struct, gc=False):
    image_id: _Id | None = None
    category_id: _Id | None = None


class _Entry(Struct, gc=False):
    category_id: int
    bbox: list[float] | None = None
    segmentation: Raw = Raw()
    area: float | None = None
    iscrowd: bool | float | None = None
    attributes: Any = None


class _Shape(Struct):
    label: str
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | None = None


class _Labelme(Struct, rename="camel"):
    shapes: list[_Shape]
    image_path: str = ""
    image_width: float | None = None
    image_height: float | None = None


def read_json(name: str, data: bytes, *, with_outlines: bool) -> Collection | Annotation | None:
    """Returns None for JSON that holds no objects of images. Raises `BadInput` for a damaged file that should."""
    if encoding_of(name, data[:4]) != "utf-8":
        data = decode(name, data).encode(errors="backslashreplace")
    if _ARRAY_START.match(data) and _LABEL_STUDIO.search(data):
        raise malformed(f"{name} is in Label Studio's own format. Export the project as COCO, Pascal VOC or YOLO.")
    if _ARRAY_START.match(data) or not _KNOWN_KEY.search(data):
        return None
    document = _parse(name, data, _Document)
    if document.shapes:
        return _read_labelme(_parse(name, data, _Labelme), with_outlines)
    if document.images and document.annotations and document.categories:
        return _read_coco(name, document, with_outlines)
    return None


def _parse(where: str, data: bytes | Raw, into: type[_Parsed]) -> _Parsed:
    try:
        return msgspec.json.decode(data, type=into, strict=False)
    except msgspec.ValidationError as error:
        raise malformed(f"{where}: {error}.") from None
    except msgspec.DecodeError as error:
        at = _AT_BYTE.search(str(error))
        line = bytes(data).count(b"\n", 0, int(at[1])) + 1 if at else None
        raise malformed(
            f"{where}, line {line}: {error}." if line else f"{where} is cut short. Copy it again."
        ) from None
    except UnicodeDecodeError:
        raise malformed(f"{where} is not UTF-8 text. Save it as UTF-8.") from None
    except RecursionError:
        raise malformed(f"{where} is nested too deeply.") from None


def _read_coco(name: str, document: _Document, with_outlines: bool) -> Collection | None:
    entries = _parse(f"{name}, annotations", document.annotations, list[Raw])
    if entries and _NOT_OBJECTS & _parse(f"{name}, annotation 1", entries[0], dict[str, Raw]).keys():
        return None
    images: dict[str, _Image] = {}
    for image in _parse(f"{name}, images", document.images, list[_Image]):
        first = images.setdefault(_key(image.id), image)
        if first != image:
            raise malformed(f"{name} gives the id {image.id} to two images, {first.file_name} and {image.file_name}.")
    by_image: defaultdict[str, list[Raw]] = defaultdict(list)
    used, strays = set[str](), []
    for number, entry in enumerate(entries, 1):
        owner = _parse(f"{name}, annotation {number}", entry, _Owner)
        used.add(_key(owner.category_id))
        if (key := _key(owner.image_id)) in images:
            by_image[key].append(entry)
        else:
            strays.append(f"Annotation {number} has the image_id {owner.image_id}, which no image has.")
    categories = _parse(f"{name}, categories", document.categories, list[_Category])
    classes = [
        (str(each.name).strip() or str(each.id), each.id)
        for each in categories
        if not _is_heading(each, categories, used)
    ]
    names: dict[int, str] = {}
    for class_name, number in classes:
        if names.setdefault(number, class_name) != class_name:
            raise malformed(f"{name} gives the id {number} to two categories, {names[number]!r} and {class_name!r}.")
    return Collection(_annotations(images, by_image, names, with_outlines), classes, strays)


def _key(id: _Id | None) -> str:
    """Files that were joined or went through pandas have 7, "7" and 7.0 for one id."""
    return str(int(id) if isinstance(id, float) and id.is_integer() else id)


def _is_heading(category: _Category, categories: Sequence[_Category], used: set[str]) -> bool:
    """Roboflow gives the id 0 to the name of the whole set, and others give it to the background."""
    if category.id != 0 or "0" in used:
        return False
    is_parent = any(other.supercategory == category.name for other in categories if other is not category)
    return is_parent or str(category.name).strip("_").lower() == "background"


def _annotations(
    images: Mapping[str, _Image], by_image: dict[str, list[Raw]], names: Mapping[int, str], with_outlines: bool
) -> Iterator[Annotation]:
    for key, image in images.items():
        path, objects, fault = image.file_name or image.coco_url or "", [], ""
        try:
            for number, entry in enumerate(by_image.pop(key, ()), 1):
                objects.append(_coco_object(f"object {number}", entry, names, with_outlines))
        except BadInput as error:
            fault = error.detail
        id = int(key) if key.isascii() and key.isdecimal() and len(key) < 19 else None
        yield Annotation(path, tuple(objects), stated_size(image.width, image.height), id=id, fault=fault)


def _coco_object(where: str, raw: Raw, names: Mapping[int, str], with_outlines: bool) -> Object:
    entry = _parse(where, raw, _Entry)
    if entry.category_id not in names:
        raise malformed(f"{where} has the category_id {entry.category_id}, which no category has.")
    outline = bytes(entry.segmentation) if with_outlines or not entry.bbox else b""
    if _NO_OUTLINE.fullmatch(outline):
        outline = b""
    box: Box
    if entry.bbox and len(entry.bbox) == 4:
        left, top, width, height = entry.bbox
        degrees = entry.attributes.get("rotation") if isinstance(entry.attributes, dict) else None
        box = around_turned((left, top, left + width, top + height), degrees if isinstance(degrees, int | float) else 0)
    elif outline and not entry.bbox:
        box = box_around(outline)
    else:
        raise malformed(f"{where} has no bbox of four numbers.")
    return Object(names[entry.category_id], box, outline if with_outlines else b"", entry.area, bool(entry.iscrowd))


def _read_labelme(document: _Labelme, with_outlines: bool) -> Annotation:
    """Shapes with one label and one group are the parts of one object. Points and lines are no objects."""
    groups: dict[object, list[_Shape]] = {}
    for number, shape in enumerate(document.shapes):
        if shape.shape_type not in ("point", "points", "line", "linestrip"):
            groups.setdefault(number if shape.group_id is None else (shape.label, shape.group_id), []).append(shape)
    objects = []
    for shapes in groups.values():
        polygons = list(map(_polygon, shapes))
        box = extent([value for polygon in polygons for value in polygon])
        is_drawn = with_outlines and all(shape.shape_type != "mask" for shape in shapes)
        objects.append(Object(shapes[0].label.strip(), box, outline_of(polygons) if is_drawn else b""))
    marks = len(document.shapes) - sum(map(len, groups.values()))
    size = stated_size(document.image_width, document.image_height)
    return Annotation(document.image_path, tuple(objects), size, marks=marks)


def _polygon(shape: _Shape) -> list[float]:
    points = shape.points
    if shape.shape_type in ("rectangle", "mask") and len(points) == 2:
        (left, top), (right, bottom) = points
        points = [(left, top), (right, top), (right, bottom), (left, bottom)]
    elif shape.shape_type == "circle" and len(points) == 2:
        (x, y), radius = points[0], math.dist(*points)
        angles = (step * math.tau / _CIRCLE_POINTS for step in range(_CIRCLE_POINTS))
        points = [(x + radius * math.cos(angle), y + radius * math.sin(angle)) for angle in angles]
    return [value for point in points for value in point]
