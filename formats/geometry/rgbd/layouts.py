"""Tells the layouts of RGB-D frames apart, by names alone."""

import re
from collections.abc import Collection
from typing import Literal

Layout = Literal["tum", "redwood", "scannet", "7scenes"]

UNITS_PER_METRE: dict[Layout, float] = {"tum": 5000, "redwood": 1000, "scannet": 1000, "7scenes": 1000}
SEVEN_SCENES_FILE = re.compile(r"(?P<stem>frame-[0-9]+)\.(?P<end>color\.(?:png|jpg)|depth\.png|pose\.txt)")


def layout_of(files: Collection[str], folders: Collection[str]) -> Layout | None:
    """Given the names directly in a folder. A scene that lacks its poses is recognised, so that it gets a reject."""
    if "rgb.txt" in files and "depth.txt" in files:
        return "tum"
    if "depth" in folders and ("color" in folders or "image" in folders):
        return "scannet" if "pose" in folders else "redwood"
    return "7scenes" if any(map(SEVEN_SCENES_FILE.fullmatch, files)) else None
