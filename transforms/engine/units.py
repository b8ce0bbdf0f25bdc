"""Units of work: a few seconds' worth of sources or spans, which are committed together as one part."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from shardwright.transforms.recipe import Source

_LONGEST_S = 4.0
_SHORTEST_S = 0.1
_MOST_SOURCES = 512


@dataclass(frozen=True, slots=True)
class Piece:
    """A whole source, or span `index` of its `count` spans.

    Attributes:
        identity: What the source's finished work is filed under.
        finished: The (index, count) of each of its spans that the cache already holds.
    """

    source: Source[Any]
    identity: str
    split: str
    finished: frozenset[tuple[int, int]] = frozenset()
    span: Any = None
    index: int = 0
    count: int = 1

    @property
    def cost_s(self) -> float:
        return self.source.cost_s / self.count


@dataclass(frozen=True, slots=True)
class Unit:
    pieces: tuple[Piece, ...]

    @property
    def name(self) -> str:
        return f"{self.pieces[0].identity}.{self.pieces[0].index}.{self.pieces[0].count}"

    @property
    def cost_s(self) -> float:
        return sum(piece.cost_s for piece in self.pieces)


def batch(pieces: Sequence[Piece], workers: int) -> Iterator[Unit]:
    """Groups pieces into units, the costliest first. Units shrink as the work runs out, so workers end together."""
    left_s = sum(piece.cost_s for piece in pieces)
    taken: list[Piece] = []
    taken_s = 0.0
    for piece in sorted(pieces, key=lambda piece: -piece.cost_s):
        room_s = min(_LONGEST_S, max(_SHORTEST_S, left_s / (4 * workers)))
        if taken and (taken_s + piece.cost_s > room_s or len(taken) == _MOST_SOURCES):
            yield Unit(tuple(taken))
            left_s -= taken_s
            taken, taken_s = [], 0.0
        taken.append(piece)
        taken_s += piece.cost_s
    if taken:
        yield Unit(tuple(taken))
