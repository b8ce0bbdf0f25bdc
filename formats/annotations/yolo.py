"""Reads YOLO's text, which has a line for each object, and the YAML in which Ultralytics describes a dataset."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import yaml

from shardwright.formats.annotations.objects import Annotation, Object, coordinate, extent, malformed
from shardwright.formats.annotations.outlines import outline_of
from shardwright.formats.documents import yaml_tree
from shardwright.formats.tables import whole_number

_LINE = re.compile(r"\s*[0-9]+(\.0+)?(\s+[-+]?[0-9.,]+([eE][-+]?[0-9]+)?){4,}\s*")
_NAMES_KEY = re.compile(r"^\W*names\W*:", re.MULTILINE)
_SPLIT_KEYS: tuple[str, ...] = ("train", "val", "valid", "test")
_BOX_NUMBERS = 4


@dataclass(frozen=True)
class Description:
    """What a dataset says of itself.

    Attributes:
        names: Those of the classes, by their numbers from 0.
        splits: The folders or lists of each split, as they are written.
        has_keypoints: Whether the numbers after a line's box are keypoints, and not the rest of a polygon.
    """

    names: Mapping[int, str]
    splits: Mapping[str, list[str]]
    has_keypoints: bool = False


def has_objects(text: str) -> bool:
    """Whether a text has a line of YOLO's, which tells it from a caption or a list."""
    return any(map(_LINE.fullmatch, text.split("\n", 20)[:20]))


def read_yolo(text: str, description: Description | None, *, with_outlines: bool) -> Annotation:
    """Without a description, each class is named by its number."""
    lines = ((number, line.split()) for number, line in enumerate(text.split("\n"), 1))
    objects = [
        _object(f"line {number}", words, description, with_outlines)
        for number, words in lines
        if words and not words[0].startswith("#")
    ]
    return Annotation("", tuple(objects), is_relative=True)


def _object(where: str, words: list[str], description: Description | None, with_outlines: bool) -> Object:
    index = whole_number(words[0])
    if index is None or index < 0 or len(words) <= _BOX_NUMBERS:
        raise malformed(f"{where} is {' '.join(words)[:60]!r}, and not a class's number with a box or a polygon.")
    if description and index not in description.names:
        raise malformed(f"{where} has the class {index}, and the names go from 0 to {max(description.names)}.")
    name = description.names[index] if description else str(index)
    numbers = [coordinate(f"a value in {where}", word) for word in words[1:]]
    # One more number after a box is a track's id or a confidence.
    if len(numbers) <= _BOX_NUMBERS + 1 or (description and description.has_keypoints):
        x, y, width, height = numbers[:_BOX_NUMBERS]
        return Object(name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    if len(numbers) % 2:
        raise malformed(f"{where} has {len(numbers)} coordinates. If some are keypoints, put kpt_shape in the YAML.")
    return Object(name, extent(numbers), outline_of([numbers]) if with_outlines else b"")


def read_description(name: str, text: str) -> Description | None:
    """Returns None for YAML that names no classes. Values are taken as typed, so a class `no` is not False."""
    if not _NAMES_KEY.search(text):
        return None
    try:
        top = yaml_tree(text)
    except ValueError as error:
        raise malformed(f"{name} cannot be read as YAML: {' '.join(str(error).split())}") from None
    entries = {str(key.value).lower(): node for key, node in top.value} if isinstance(top, yaml.MappingNode) else {}
    listed = entries.get("names")
    if isinstance(listed, yaml.MappingNode):
        numbered = [(whole_number(str(key.value)), node) for key, node in listed.value]
    elif isinstance(listed, yaml.SequenceNode):
        numbered = list(enumerate(listed.value))
    else:
        return None
    names = {id: node.value.strip() for id, node in numbered if id is not None and isinstance(node, yaml.ScalarNode)}
    if not names or len(names) < len(numbered) or min(names) < 0:
        raise malformed(f"{name}: names must be a list of classes, or a map to them from their numbers.")
    splits = {split: _texts(entries[split]) for split in _SPLIT_KEYS if split in entries}
    return Description(names, splits, "kpt_shape" in entries)


def _texts(node: yaml.Node) -> list[str]:
    nodes = node.value if isinstance(node, yaml.SequenceNode) else [node]
    return [each.value for each in nodes if isinstance(each, yaml.ScalarNode) and each.value]
