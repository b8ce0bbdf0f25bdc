"""Makes sure that shards are the ones that a manifest lists, for a reader that cannot compare each record's CRC.

That is a reader of an older dataset, whose index has none, and TensorFlow, which compares only a shard's first.
"""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from shardwright.dataset.index_rows import rows_at
from shardwright.dataset.manifest import (
    OPEN_AGAIN,
    Manifest,
    ShardInfo,
    listed_file,
    read_manifest,
    require_contents,
)
from shardwright.formats import storage
from shardwright.formats.errors import DataError
from shardwright.formats.threads import map_requests


class ShardVerifier:
    """Notices a rebuild by the manifest, and a shard that was copied over another by its size.

    A shard is read whole only if another has the same size, and the CRCs of their first records cannot tell them apart.
    """

    def __init__(self, path: str, manifest: Manifest) -> None:
        self._path = path
        self._manifest = manifest
        self._verified: dict[str, str] = {}  # the stamp that each shard then had
        self._first_rows: dict[str, dict[str, Any]] = {}
        self._by_size: defaultdict[int, list[tuple[str, ShardInfo]]] = defaultdict(list)
        for name, split in manifest.splits.items():
            for shard in split.shards:
                self._by_size[shard.bytes].append((name, shard))

    def require(self, split: str, shards: Sequence[ShardInfo]) -> None:
        """Raises `DataError` for a wrong shard. One that passed before and has not changed costs only a `stat`."""

        def stamp_of(shard: ShardInfo) -> str:
            return listed_file(storage.join(self._path, shard.path), shard).stamp

        stamps = list(map_requests(stamp_of, shards, self._path))
        unseen = [shard for shard, stamp in zip(shards, stamps, strict=True) if self._verified.get(shard.path) != stamp]
        if unseen:
            self.require_manifest()
        for shard in unseen:
            if self._has_lookalike(split, shard):
                require_contents(storage.join(self._path, shard.path), shard)
        self._verified.update((shard.path, stamp) for shard, stamp in zip(shards, stamps, strict=True))

    def require_manifest(self) -> None:
        """Raises `DataError` unless the manifest is still the one that was opened."""
        if read_manifest(self._path) != self._manifest:
            raise DataError(f"The manifest of {self._path} has changed. {OPEN_AGAIN}")

    def first_row(self, split: str, shard: ShardInfo) -> dict[str, Any]:
        """Returns the `size` and the `crc` of a shard's first record."""
        if shard.path not in self._first_rows:
            info = self._manifest.splits[split]
            starts = [0, *itertools.accumulate(each.records for each in info.shards[:-1])]
            rows = rows_at(storage.join(self._path, info.index.path), ("size", "crc"), starts, info)
            self._first_rows.update((each.path, row) for each, row in zip(info.shards, rows, strict=True))
        return self._first_rows[shard.path]

    def _has_lookalike(self, split: str, shard: ShardInfo) -> bool:
        return any(
            self.first_row(other_split, other)["crc"] == self.first_row(split, shard)["crc"]
            for other_split, other in self._by_size[shard.bytes]
            if other.sha256 != shard.sha256
        )
