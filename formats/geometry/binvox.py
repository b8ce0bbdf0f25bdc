"""binvox files: a few lines of header, then run lengths of a cube of voxels."""

import re

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput

_HEADER = re.compile(rb"#binvox 1\s*?\n((?:[^\n]{0,200}\n){0,20}?)data\r?\n")
_DIMENSIONS = re.compile(rb"^dim\s+([0-9]{1,9})\s+([0-9]{1,9})\s+([0-9]{1,9})\s*$", re.MULTILINE)


def parse_binvox(name: str, data: bytes, side: int) -> NDArray[np.bool_]:
    """Occupancy indexed x, y, z. A grid of another `side` is refused before it takes any memory."""
    header = _HEADER.match(data)
    if not (header and (found := _DIMENSIONS.search(header[1]))):
        raise BadInput("undecodable", f"{name} does not start with a header of binvox version 1.")
    if (dimensions := tuple(map(int, found.groups()))) != (side,) * 3:
        raise BadInput("wrong_size", f"{name} is {'x'.join(map(str, dimensions))}, and --grid is {side}.")
    runs = np.frombuffer(data, np.uint8, offset=header.end())
    values, lengths = runs[: len(runs) // 2 * 2].reshape(-1, 2).T
    if (count := int(lengths.sum(dtype=np.int64))) != side**3:
        reason = "truncated" if count < side**3 else "undecodable"
        raise BadInput(reason, f"{name} holds {count:,} voxels, where {side**3:,} were expected.")
    stored = np.repeat(values != 0, lengths).reshape(side, side, side)
    # The file runs through y fastest, then z, then x. Reordering is slow, so the empty slabs are spared it.
    grid, occupied = np.zeros_like(stored), stored.any(axis=(1, 2))
    grid[occupied] = stored[occupied].transpose(0, 2, 1)
    return grid
