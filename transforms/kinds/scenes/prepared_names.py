"""What the files of a prepared scene are called."""

import re
from collections.abc import Iterable

from shardwright.formats.errors import BadInput

IMAGE = re.compile(r"image_([0-9]+)\.png", re.IGNORECASE)
DEPTH = re.compile(r"depth_([0-9]+)\.png", re.IGNORECASE)
OBJECT_GRID = re.compile(r"voxel_?([0-9]+)\.binvox", re.IGNORECASE)
WHOLE_GRID = "voxel_all.binvox"


def is_prepared(names: Iterable[str]) -> bool:
    """Either kind of file is enough, so that a scene which lacks the other gets a reject."""
    return any(IMAGE.fullmatch(name) or name.lower() == WHOLE_GRID for name in names)


def by_number(names: Iterable[str], pattern: re.Pattern[str]) -> dict[int, str]:
    """The names that match, in the order of their numbers."""
    found: dict[int, str] = {}
    for name in sorted(names):
        if match := pattern.fullmatch(name):
            if (number := int(match[1])) in found:
                raise BadInput("wrong_views", f"{found[number]} and {name} have the same number. Remove one.")
            found[number] = name
    return dict(sorted(found.items()))
