"""Tells when two records are identical. A build keeps such records out of two splits, and `check` looks for them."""

import numpy as np
import xxhash

from shardwright.formats.tfrecord import Streamed
from shardwright.schemas.encoding.wire import Feature, Features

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
        if not (count := len(feature.values)):
            self._hash.update(f"{len(name)}:{name} is empty".encode())
            return
        self._hash.update(f"{len(name)}:{name} holds {count} {feature.type}".encode())
        if feature.type in _NUMBERS:
            dtype, size = _NUMBERS[feature.type]
            self._hash.update(np.asarray(feature.values, dtype).tobytes())
            self._size += count * size
            return
        for value in feature.values:
            self._hash.update(b"%d:" % len(value))
            for chunk in value.made_from if isinstance(value, Streamed) else [value]:
                self._hash.update(chunk)
            self._size += len(value)
