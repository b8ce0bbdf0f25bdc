"""Arrays in `.npy` and binvox files, whose header is believed only as far as the file bears it out."""

import io
import math
import re
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.errors import BadInput

_LARGEST_EMPTY = 1 << 20  # A shape such as (n, 0) takes no bytes, but work for each of its rows.

_BINVOX_HEADER = re.compile(rb"#binvox 1\s*?\n((?:[^\n]{0,200}\n){0,20}?)data\r?\n")
_BINVOX_DIMENSIONS = re.compile(rb"^dim\s+([0-9]{1,9})\s+([0-9]{1,9})\s+([0-9]{1,9})\s*$", re.MULTILINE)


def parse_npy(data: bytes) -> NDArray[Any]:
    """Raises ValueError for anything but a whole array. A pickle is never loaded."""
    file, npy = io.BytesIO(data), np.lib.format
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
    except (SyntaxError, TokenError, TypeError, LookupError, RecursionError):
        raise ValueError("its header is damaged") from None
    if dtype.hasobject:
        raise ValueError("it holds a pickle, which is never loaded")
    held = len(data) - file.tell()
    claimed = math.prod(abs(size) or 1 for size in shape) * max(dtype.itemsize, 1)
    if claimed > (_LARGEST_EMPTY if 0 in shape else held):
        raise ValueError(f"its header claims the shape {shape}, and {held:,} bytes follow")
    return npy.read_array(io.BytesIO(data), allow_pickle=False)


def parse_binvox(name: str, data: bytes, side: int) -> NDArray[np.bool_]:
    """Returns the occupancy, indexed x, y, z, of a file that has a few lines of header and then run lengths.

    A grid of another `side` is refused before it takes any memory.
    """
    header = _BINVOX_HEADER.match(data)
    if not (header and (found := _BINVOX_DIMENSIONS.search(header[1]))):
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
