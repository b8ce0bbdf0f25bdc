"""Expands a bag's compressed chunks, messages and files, and refuses those that expand without end."""

import bz2
import io
import sys
from collections.abc import Callable
from typing import Any, BinaryIO

from shardwright.formats import heartbeat
from shardwright.formats.errors import BadInput, needs_extra

with needs_extra("ros", "Reading a ROS bag"):
    import lz4.frame

    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

MOST_CHUNK_BYTES = 256 << 20  # Recorders close a chunk at about 1 MiB, and the largest image fits too.
FREE_FILE_BYTES = 1 << 30
MOST_FILE_RATIO = 1000

_PIECE_BYTES = 1 << 20
_OPENERS: dict[str, Callable[[BinaryIO], Any]] = {"bz2": bz2.open, "lz4": lz4.frame.open, "zstd": zstd.open}


def expand_chunk(compression: str, data: bytes) -> bytes:
    """Expands a chunk or a message in memory, whatever size its header claims."""
    expanded = io.BytesIO()
    with _OPENERS[compression](io.BytesIO(data)) as stream:
        while piece := stream.read(_PIECE_BYTES):
            heartbeat.beat()
            expanded.write(piece)
            if expanded.tell() > MOST_CHUNK_BYTES:
                raise BadInput(
                    "too_large",
                    f"A chunk or message of {len(data):,} bytes expands to more than {MOST_CHUNK_BYTES >> 20} MiB.",
                )
    return expanded.getvalue()


def expand_file(name: str, packed: BinaryIO, target: BinaryIO) -> None:
    """Expands a Zstandard file. Its limit grows with what has been read, so a large file is refused as soon."""
    with zstd.open(packed) as stream:
        while piece := stream.read(_PIECE_BYTES):
            heartbeat.beat()
            target.write(piece)
            if target.tell() > FREE_FILE_BYTES + MOST_FILE_RATIO * packed.tell():
                raise BadInput(
                    "too_large",
                    f"{name} expands to more than {MOST_FILE_RATIO:,} times its size. "
                    "If that is right, unpack the bag with `ros2 bag convert`.",
                )
