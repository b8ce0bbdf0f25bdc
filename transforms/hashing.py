"""The hashes behind splits, order and the cache. Changing one moves records in every user's next build."""

import hashlib
import heapq
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import xxhash
from numpy.typing import NDArray

if TYPE_CHECKING:
    import pyarrow as pa

Item = TypeVar("Item")


def digest(*values: object) -> str:
    """A name for some plain values, the same in every process."""
    return hashlib.blake2b(ascii(values).encode(), digest_size=16).hexdigest()


def hash64(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def record_hash(text: str) -> int:
    """For what every record has, such as its key. `hash64` would be a large share of a small row's cost."""
    return xxhash.xxh3_64_intdigest(text.encode())


def sample_by_name(items: Iterable[Item], count: int, name_of: Callable[[Item], str]) -> list[Item]:
    """Returns a sample that does not depend on the items' order, and seldom on an added one."""
    return heapq.nsmallest(count, items, key=lambda item: record_hash(name_of(item)))


def hash_column(texts: "pa.Array") -> NDArray[np.uint64]:
    """Returns the `record_hash` of each text."""
    encoded = texts.cast("large_binary").to_numpy(zero_copy_only=False)
    return np.fromiter(map(xxhash.xxh3_64_intdigest, encoded), np.uint64, len(encoded))


def shuffled(hashes: NDArray[Any], seed: int, purpose: str = "shuffle") -> NDArray[np.uint64]:
    """Places in a seeded order: SplitMix64's finaliser, so that a new seed needs no key hashed again."""
    mixed: NDArray[np.uint64] = hashes ^ np.uint64(hash64(f"{purpose}:{seed}"))
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))
