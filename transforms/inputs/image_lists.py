"""Finds where the images of a list such as TUM's `rgb.txt` lie, so that a source can name them."""

import posixpath

from shardwright.formats.errors import BadInput
from shardwright.formats.names import is_stray
from shardwright.formats.poses.conventions import TimeUnit
from shardwright.formats.poses.layouts import read_image_list


def image_places(path: str, unit: TimeUnit, under: str = "") -> list[str]:
    """Returns the folders that a list names. An image that is hidden, or in no folder, stands for itself.

    Args:
        under: The folder of the recording that the list's paths start from.
    """
    try:
        names = [posixpath.join(under, name) for name in read_image_list(path, unit)[1]]
    except BadInput:  # The recipe meets the same fault, and reports it.
        return []
    hidden = {name for name in names if any(map(is_stray, name.split("/")))}
    return sorted(hidden | {posixpath.dirname(name) or name for name in names if name not in hidden})
