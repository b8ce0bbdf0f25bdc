"""The hashes behind splits, order and the cache. Changing one moves records in every user's next build."""

import hashlib
from collections.abc import Iterable

import numpy as np
import xxhash
from numpy.typing import NDArray


def digest(*values: object) -> str:
    """A name for some plain values, the same in every process."""
    return hashlib.blake2b(ascii(values).encode(), digest_size=16).hexdigest()


def hash64(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8).digest(), "little")


def record_hash(text: str) -> int:
    """For what every record has, such as its key. `hash64` would be a large share of a small row's cost."""
    return xxhash.xxh3_64_intdigest(text.encode())


def record_hashes(texts: Iterable[bytes]) -> NDArray[np.uint64]:
    """The `record_hash` of each text, given in UTF-8."""
    return np.fromiter(map(xxhash.xxh3_64_intdigest, texts), np.uint64)


def shuffled(hashes: NDArray[np.uint64], seed: int, purpose: str = "shuffle") -> NDArray[np.uint64]:
    """Places in a seeded order: SplitMix64's finaliser, so that a new seed needs no key hashed again."""
    mixed: NDArray[np.uint64] = hashes ^ np.uint64(hash64(f"{purpose}:{seed}"))
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return mixed ^ (mixed >> np.uint64(31))
