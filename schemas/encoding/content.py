"""Tells when two records are identical. A build keeps such records out of two splits, and `check` looks for them."""

from functools import lru_cache

import numpy as np
import xxhash

from shardwright.formats.tfrecord import Streamed
from shardwright.schemas.encoding.wire import Feature, Features, ListType

DISTINCTIVE_BYTES = 256
"""Two records with this much content are not equal by chance."""

ORIGIN = "filename"
"""The feature that says where a record came from, which is no part of its content."""

_ORIGINS = frozenset(  # The layouts that other programs read have names of their own for it.
    {ORIGIN, "video/filename", "clip/data_path", "image/filename", "image/source_id"}
    | {"episode_metadata/file_path", "episode_metadata/episode_id"}
)

_NUMBERS = {"float": (np.float32, 4), "int64": (np.int64, 1)}  # Most integers are small, and count as one byte.


class Content:
    """A hash of a record's features, in whatever order they are stored."""

    def __init__(self, features: Features) -> None:
        self._hash = xxhash.xxh3_128()
        self._size = 0
        for name in sorted(features.context.keys() - _ORIGINS):
            self.add(name, features.context[name])
        for name in sorted(features.sequences):
            self._hash.update(f"{len(name)}:{name} has {len(features.sequences[name])} steps".encode())
            for feature in features.sequences[name]:
                self.add(name, feature)

    @property
    def is_distinctive(self) -> bool:
        return self._size >= DISTINCTIVE_BYTES

    def digest(self) -> bytes:
        return self._hash.digest()

    def add(self, name: str, feature: Feature) -> None:
        list_type, values = feature
        self._hash.update(_heading(name, list_type, len(values)))
        if list_type in _NUMBERS:
            dtype, size = _NUMBERS[list_type]
            self._hash.update(np.asarray(values, dtype).tobytes())
            self._size += len(values) * size
            return
        for value in values:
            self._hash.update(b"%d:" % len(value))
            for chunk in value.made_from if isinstance(value, Streamed) else [value]:
                self._hash.update(chunk)
            self._size += len(value)


@lru_cache(maxsize=1 << 14)
def _heading(name: str, list_type: ListType | None, count: int) -> bytes:
    contents = f"holds {count} {list_type}" if count else "is empty"
    return f"{len(name)}:{name} {contents}".encode()
