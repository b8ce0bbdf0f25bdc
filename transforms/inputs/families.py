"""Recognises sources that were cut or copied from one original by the names that well-known collections give them."""

import re
from typing import NamedTuple

_PATTERNS = {
    "UCF101's groups": r"(?:^|/)(v_[A-Za-z]+_g[0-9]+)_c[0-9]+",
    # The seconds have leading zeros, which tells them from a date and a time.
    "segments of one YouTube video": r"(?:^|/)([0-9A-Za-z_-]{11})_0[0-9]{5}_0[0-9]{5}(?:\.\w+)?(?:/|$)",
    "KITTI's drives": r"([0-9]{4}_[0-9]{2}_[0-9]{2}_drive_[0-9]{4})",
    "comma2k19's routes": r"([0-9a-f]{16})[|_]([0-9]{4}-[0-9]{2}-[0-9]{2}--[0-9]{2}-[0-9]{2}-[0-9]{2})",
    "Roboflow's copies of one photo": r"(?:^|/)([^/]+)\.rf\.[0-9A-Za-z]{20,32}\.\w+$",
}
_RULES = {rule: re.compile(pattern) for rule, pattern in _PATTERNS.items()}


class Family(NamedTuple):
    """The `rule` that applied, in words for the summary, and the `name` that the original has."""

    rule: str
    name: str


def family_of(path: str) -> Family | None:
    """Returns the family that a path relative to INPUT belongs to, or None.

    >>> family_of("Diving/v_Diving_g01_c03.avi")
    Family(rule="UCF101's groups", name='v_Diving_g01')
    """
    for rule, pattern in _RULES.items():
        if match := pattern.search(path):
            return Family(rule, "_".join(match.groups()))
    return None
