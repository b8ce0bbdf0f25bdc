"""What a synthetic sample drew from a pool, and its random numbers. Workers need this, but not the pools and Arrow."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from shardwright.formats.errors import BadInput
from shardwright.transforms.hashing import hash64
from shardwright.transforms.recipe import Reject

Spec = TypeVar("Spec")
Loaded = TypeVar("Loaded")


@dataclass(frozen=True, slots=True)
class Drawn(Generic[Spec]):
    """The files that one sample drew.

    Attributes:
        count: How many it needs.
        files: The name and the spec of each, and then of spares, which stand in for those that turn out to be bad.
    """

    count: int
    files: tuple[tuple[str, Spec], ...]

    def load(self, read: Callable[[Spec], Loaded]) -> Generator[Reject, None, list[Loaded]]:
        """Gives `count` files, and lists each bad one under its own name. Good ones repeat if the spares run out."""
        loaded: list[Loaded] = []
        bad: set[str] = set()
        for name, spec in self.files:
            if len(loaded) == self.count or name in bad:
                continue
            try:
                loaded.append(read(spec))
            except BadInput as error:
                if error.reason in ("missing", "unreadable"):  # This may pass, and a stand-in would be cached for good.
                    raise
                bad.add(name)
                yield Reject(name, error.reason, error.detail)
        if self.count and not loaded:
            raise BadInput("undecodable", f"All the files that it drew are bad, such as {self.files[0][0]}.")
        return [loaded[place % len(loaded)] for place in range(self.count)]


def random_for(seed: int, *what: object) -> np.random.Generator:
    """A stream of its own for each purpose and sample, so that no sample depends on the order of work."""
    return np.random.default_rng(hash64(repr((seed, *what))))
