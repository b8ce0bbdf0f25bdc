"""Reads Pascal VOC's XML, which is about one image, and CVAT's, which is about many."""

import math
import re
from collections.abc import Iterator
from typing import NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from shardwright.formats.annotations.objects import (
    Annotation,
    Collection,
    Object,
    around_turned,
    coordinate,
    extent,
    is_yes,
    malformed,
    stated_size,
)
from shardwright.formats.annotations.outlines import outline_of
from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import decode

MOST_XML_BYTES = 64 << 20

_KNOWN_ROOT = re.compile(rb"<\0*a\0*n\0*n\0*o\0*t\0*a\0*t\0*i\0*o\0*n", re.IGNORECASE)  # In UTF-8 or UTF-16.
_DECLARED_ENCODING = re.compile(rb"<\?xml[^>]*encoding=.(?!utf)", re.IGNORECASE)
_VOC_SIDES = ("xmin", "ymin", "xmax", "ymax")
_CVAT_SIDES = ("xtl", "ytl", "xbr", "ybr")
_CVAT_SHAPES = ("box", "polygon", "ellipse", "mask")


def read_xml(name: str, data: bytes, *, with_outlines: bool) -> Collection | Annotation | None:
    """Returns None for XML of another kind. Raises `BadInput` for a damaged file that is of one of these."""
    if not _KNOWN_ROOT.search(data):
        return None
    root = _parse(name, data)
    if root.tag == "annotation":
        return _read_voc(root, with_outlines)
    if root.tag == "annotations" and root.find("track") is not None:
        raise malformed(f"{name} holds CVAT's tracks through a video. Export the task as 'CVAT for images' or COCO.")
    if root.tag == "annotations" and root.find("image") is not None:
        names = dict.fromkeys(_text(label, "name") for label in root.iterfind("meta/*/labels/label"))
        return Collection(_cvat_images(root, with_outlines), [(each, id) for id, each in enumerate(names, 1)])
    return None


def _parse(name: str, data: bytes) -> Element:
    def refuse_entity(*_: object) -> NoReturn:
        raise malformed(f"{name} declares an XML entity, which no labelling tool does. Remove its DOCTYPE.")

    if len(data) > MOST_XML_BYTES:
        raise BadInput("too_large", f"{name} is over 64 MiB. Export it as COCO, or in several files.")
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler = lambda tag, attributes: builder.start(tag.lower(), attributes)
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler, parser.EntityDeclHandler, parser.buffer_text = builder.data, refuse_entity, True
    try:
        parser.Parse(data if _DECLARED_ENCODING.match(data) else decode(name, data).lstrip(), True)
    except expat.ExpatError as error:
        raise malformed(f"{name} is not valid XML: {error}.") from None
    except (ValueError, LookupError):  # The parser knows only Unicode and encodings of one byte.
        raise malformed(f"{name} is in an encoding that cannot be read. Save it as UTF-8.") from None
    return builder.close()


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _read_voc(root: Element, with_outlines: bool) -> Annotation:
    sides = (coordinate(f"the {side}", _text(root, f"size/{side}") or "0") for side in ("width", "height"))
    listed = enumerate(root.iterfind("object"), 1)
    objects = tuple(_voc_object(f"object {number}", element, with_outlines) for number, element in listed)
    return Annotation(_text(root, "filename"), objects, stated_size(*sides))


def _voc_object(where: str, element: Element, with_outlines: bool) -> Object:
    """The coordinates are taken as they stand, as TensorFlow's own tool takes them. A `part` is no object."""
    if not (name := _text(element, "name")):
        raise malformed(f"{where} has no name.")
    left, top, right, bottom = (
        coordinate(f"the {side} of {where}", element.findtext(f"bndbox/{side}")) for side in _VOC_SIDES
    )
    rotations = (each for each in element.iterfind("attributes/attribute") if _text(each, "name") == "rotation")
    degrees = next((coordinate(f"the rotation of {where}", _text(each, "value")) for each in rotations), 0)
    corners = element.iterfind("polygon/*") if with_outlines else ()  # Roboflow lists x1, y1, x2 and so on.
    polygon = [coordinate(f"{each.tag} of {where}", each.text) for each in corners if not len(each)]
    return Object(
        name,
        around_turned((left, top, right, bottom), degrees),
        outline_of([polygon]) if polygon else b"",
        is_difficult=is_yes(_text(element, "difficult")),
        is_truncated=is_yes(_text(element, "truncated")),
    )


def _cvat_images(root: Element, with_outlines: bool) -> Iterator[Annotation]:
    for image in root.iterfind("image"):
        name, shapes = image.get("name", ""), [each for each in image if each.tag in _CVAT_SHAPES]
        try:
            size = stated_size(*(coordinate(f"the {side}", image.get(side, "0")) for side in ("width", "height")))
            objects = tuple(_cvat_object(f"object {n}", shape, with_outlines) for n, shape in enumerate(shapes, 1))
        except BadInput as error:
            yield Annotation(name, fault=error.detail)
        else:
            yield Annotation(name, objects, size, split=image.get("subset"), marks=len(image) - len(shapes))


def _cvat_object(where: str, shape: Element, with_outlines: bool) -> Object:
    def numbers(*names: str) -> list[float]:
        return [coordinate(f"{name} of {where}", shape.get(name)) for name in names]

    if not (name := shape.get("label", "").strip()):
        raise malformed(f"{where} has no label.")
    if shape.tag == "polygon":
        polygon = [coordinate(f"a point of {where}", text) for text in re.split("[,;]", shape.get("points", ""))]
        return Object(name, extent(polygon), outline_of([polygon]) if with_outlines else b"")
    if shape.tag == "mask":
        left, top, width, height = numbers("left", "top", "width", "height")
        return Object(name, (left, top, left + width, top + height))
    degrees = coordinate(f"the rotation of {where}", shape.get("rotation", "0"))
    if shape.tag == "ellipse":
        x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
        cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
        across, down = math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos)
        return Object(name, (x - across, y - down, x + across, y + down))
    left, top, right, bottom = numbers(*_CVAT_SIDES)
    return Object(name, around_turned((left, top, right, bottom), degrees))
