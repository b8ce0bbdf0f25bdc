"""Reads a point cloud from a `.bin`, `.npy`, `.pcd` or `.ply` file. Every fault of the file raises `BadInput`."""

import io
import re
import struct
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.arrays import parse_npy
from shardwright.formats.errors import BadInput, needs_extra
from shardwright.formats.inputs import input_bytes, name_of
from shardwright.formats.pointclouds.channels import WIDTHS, evident_width, guess_width

CLOUD_EXTENSIONS = (".bin", ".npy", ".pcd", ".ply")
XYZ = ("x", "y", "z")
XYZI = (*XYZ, "intensity")

_FARTHEST_M = 100_000  # Beyond it, float32 is coarser than a centimetre.
_WHOLE_IN_32_BITS = 2**24
_INTENSITY = ("i", "reflectance", "reflectivity", "remission", "scalar_intensity")
_PARSING_ERRORS = (ValueError, LookupError, TypeError, RuntimeError, OverflowError, MemoryError, struct.error)

Points = NDArray[np.float32]
_Fields = Mapping[str, NDArray[Any]]


@dataclass(frozen=True)
class Channels:
    """The values that each point is to have. A file that names its values gives these, and any other all it has.

    Attributes:
        is_stated: Whether the user has given them.
    """

    names: tuple[str, ...]
    is_stated: bool = False


class Cloud(NamedTuple):
    """A file's points, and how many of its cells were rays without a return."""

    points: Points
    misses: int = 0


def is_cloud(name: str) -> bool:
    return name.lower().endswith(CLOUD_EXTENSIONS)


def without_cloud_extension(name: str) -> str:
    return re.sub(r"(\.pcd\.bin|\.bin|\.npy|\.pcd|\.ply)$", "", name, flags=re.IGNORECASE)


def numbered_channels(count: int) -> tuple[str, ...]:
    """Returns names for the values of a file that gives none."""
    return (*XYZI[:count], *(f"channel_{number}" for number in range(len(XYZI), count)))


def require_reader(name: str) -> None:
    """Raises `UsageError` if the library for a file's format is not installed."""
    with needs_extra("pointclouds", "Reading .pcd and .ply files"):
        if name.lower().endswith(".pcd"):
            import pypcd4  # noqa: F401
        elif name.lower().endswith(".ply"):
            import trimesh  # noqa: F401


def find_channels(path: str) -> tuple[tuple[str, ...], list[str]]:
    """Returns the channels that a file suggests, and the names of its other fields."""
    name, data = name_of(path), input_bytes(path)
    if name.lower().endswith(".bin"):
        return numbered_channels(guess_width(np.frombuffer(data, "<f4", len(data) // 4))), []
    held, _ = _parse(name, data)
    if isinstance(held, np.ndarray):
        return numbered_channels(held.shape[1]), []
    chosen = XYZI if "intensity" in held else XYZ
    return chosen, [field for field in held if field not in chosen]


def read_cloud(path: str, channels: Channels) -> Cloud:
    name, data = name_of(path), input_bytes(path)
    held, is_organised = (_bare(name, data, channels), False) if name.lower().endswith(".bin") else _parse(name, data)
    if isinstance(held, np.ndarray):
        if held.shape[1] != len(channels.names):
            raise _wrong_width(name, held.shape[1], channels)
        values = held
    elif absent := [channel for channel in channels.names if channel not in held]:
        raise BadInput(
            "wrong_channels", f"{name} has no field {absent[0]}, only {', '.join(held)}. Choose some with --channels."
        )
    else:
        values = np.column_stack([held[channel] for channel in channels.names])
    count = len(values)
    if is_organised:  # Such a cloud has a cell for every ray, and marks those without a return by NaN.
        values = values[~np.isnan(values[:, :3]).all(axis=1)]
    return Cloud(_as_points(name, values, channels), count - len(values))


def _bare(name: str, data: bytes, channels: Channels) -> Points:
    values, width = np.frombuffer(data, "<f4", len(data) // 4), len(channels.names)
    if (evident := evident_width(values, width, is_stated=channels.is_stated)) != width:
        raise _wrong_width(name, evident, channels)
    if len(data) % (4 * width):
        raise BadInput(
            "truncated",
            f"{name} has {len(data):,} bytes, which is not a whole number of points of {width} float32 values. "
            "It is cut off, or has another number of channels.",
        )
    return values.reshape(-1, width)


def _wrong_width(name: str, width: int, channels: Channels) -> BadInput:
    return BadInput(
        "wrong_channels",
        f"{name} holds points of {width} values, where {len(channels.names)} are expected. "
        f"If all clouds are like it, give --channels {width}.",
    )


def _as_points(name: str, values: NDArray[Any], channels: Channels) -> Points:
    if not len(values):
        raise BadInput("empty", f"{name} has no points.")
    if not (values.min() >= -_FARTHEST_M and values.max() <= _FARTHEST_M):  # NaN fails both.
        _require_storable(name, values, channels)
    return np.ascontiguousarray(values, np.float32)


def _require_storable(name: str, values: NDArray[Any], channels: Channels) -> None:
    def first(is_wrong: NDArray[np.bool_]) -> str:
        point, channel = np.argwhere(is_wrong)[0]
        return f"In {name}, {channels.names[channel]} of point {point:,} is {values[point, channel]!s}"

    if (is_wrong := ~np.isfinite(values)).any():
        raise BadInput("not_finite", f"{first(is_wrong)}. Remove such points ({is_wrong.any(axis=1).sum():,} in all).")
    if (is_wrong := abs(values[:, :3]) > _FARTHEST_M).any():
        raise BadInput(
            "out_of_range", f"{first(is_wrong)}. Points must be metres from the sensor, and in a .bin file float32."
        )
    with np.errstate(over="ignore"):
        is_wrong = (abs(values) >= _WHOLE_IN_32_BITS) & (values.astype(np.float32) != values)
    if is_wrong.any():
        raise BadInput("out_of_range", f"{first(is_wrong)}, which float32 cannot hold. Make it relative, or omit it.")


def _parse(name: str, data: bytes) -> tuple[NDArray[Any] | _Fields, bool]:
    """Returns a file's rows or its named fields, and whether it is organised as an image."""
    require_reader(name)
    extension = name.rpartition(".")[2].lower()
    try:
        with warnings.catch_warnings(action="ignore"):
            if extension == "pcd":
                return _parse_pcd(name, data)
            return _parse_ply(name, data) if extension == "ply" else _parse_array(name, data), False
    except _PARSING_ERRORS as error:
        fault = " ".join(str(error).split())[:200].rstrip(".")
        raise BadInput("undecodable", f"{name} is cut off, or is not a {extension.upper()} file: {fault}.") from None


def _parse_array(name: str, data: bytes) -> NDArray[Any] | _Fields:
    array = parse_npy(data)
    if array.dtype.names:
        return _named({field: array[field] for field in array.dtype.names}, array.size)
    if array.ndim != 2 or array.shape[1] not in WIDTHS or array.dtype.kind not in "fiu":
        raise BadInput(
            "wrong_channels",
            f"{name} holds {array.dtype} of shape {array.shape}. "
            f"A cloud has a row of {WIDTHS[0]} to {WIDTHS[-1]} numbers for each point.",
        )
    return array.astype(np.promote_types(array.dtype, np.float32), copy=False)


def _parse_pcd(name: str, data: bytes) -> tuple[_Fields, bool]:
    from pypcd4 import PointCloud

    if re.search(rb"^DATA\s+ascii", data[:4096], re.MULTILINE):  # The library takes only single spaces.
        data = b"\n".join(b" ".join(line.split()) for line in data.splitlines())
    cloud = PointCloud.from_fileobj(io.BytesIO(data))
    rows = np.atleast_1d(cloud.pc_data)
    _require_count(name, len(rows), cloud.metadata.points)
    return _named({field: rows[field] for field in rows.dtype.names or ()}, len(rows)), cloud.metadata.height > 1


def _parse_ply(name: str, data: bytes) -> _Fields:
    from trimesh.exchange.ply import load_ply

    vertices = load_ply(io.BytesIO(data), fix_texture=False, skip_materials=True)["metadata"]["_ply_raw"]["vertex"]
    if not vertices["length"]:
        raise BadInput("empty", f"{name} has no points.")
    _require_count(name, len(vertices["data"]["x"]), vertices["length"])
    return _named({field: vertices["data"][field] for field in vertices["properties"]}, vertices["length"])


def _require_count(name: str, found: int, stated: int) -> None:
    if found != stated:
        reason = "truncated" if found < stated else "undecodable"
        raise BadInput(reason, f"{name} holds {found:,} points, and its header says {stated:,}.")


def _named(fields: _Fields, count: int) -> _Fields:
    """Keeps the fields that are one number for each point, in lower case, and knows intensity by its other names."""
    named = {
        field.lower(): values.ravel()
        for field, values in fields.items()
        if values.size == count and values.dtype.kind in "fiub" and not field.startswith("#")  # That is padding.
    }
    if "intensity" not in named and (other := next((field for field in _INTENSITY if field in named), None)):
        named["intensity"] = named.pop(other)
    return named
