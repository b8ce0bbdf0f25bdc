"""Lets PyTorch's default collation batch records whose sizes differ, which it otherwise refuses."""

import sys
from collections.abc import Iterable
from typing import Any

_COLLATION = "torch.utils.data._utils.collate"


class _Record(dict[str, Any]):
    """An ordinary dict to a user's own `collate_fn`."""


def for_torch(records: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    # The map is the documented way to extend `default_collate`. Filling it here reaches spawned workers too.
    if collation := sys.modules.get(_COLLATION):
        collation.default_collate_fn_map[_Record] = _collate
    return [_Record(record) for record in records]


def _collate(records: list[_Record], **_: object) -> dict[str, Any]:
    """Stacks what has one shape, and lists the rest, so that `batch[name][n]` is always record n's value."""
    collation = sys.modules[_COLLATION]
    batch = {}
    for name in dict.fromkeys(name for record in records for name in record):
        values = [record.get(name) for record in records]  # Plain records need not all have the same names.
        shapes = {getattr(value, "shape", None) for value in values}
        stacks = len(shapes) == 1 and None not in shapes
        batch[name] = collation.default_collate(values) if stacks else collation.default_convert(values)
    return batch
