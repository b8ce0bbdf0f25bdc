"""When each frame of a video is shown."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.int64]

NO_STAMP = -(2**63)
_DEEPEST_REORDER = 64  # Frames. A stamp that is further out of place means that the clock was reset.
_COARSEST_ROUNDING_NS = 2_000_000  # A longer tick is the frame period itself, and so is exact.


def _pack(values: ArrayLike) -> bytes:
    """Compresses rising integers, which take a few bytes in all where their steps are regular."""
    return zlib.compress(np.diff(np.asarray(values, np.int64), prepend=0).tobytes(), 1)


def _unpack(packed: bytes) -> Integers:
    return np.frombuffer(zlib.decompress(packed), np.int64).cumsum()


@dataclass(frozen=True, slots=True)
class Timeline:
    """The times of a run of frames. Frames are numbered from 0 in display order, and time counts from frame 0.

    Attributes:
        frames: The numbers of the frames described: all, or those of a `window`.
        total: The frames in the whole video.
        tick_s: The unit of stamps.
        origin: The stamp of frame 0.
        stamped: Whether a decoded frame can be told by its stamp. Otherwise frames can only be counted.
        slip: The most ticks by which a frame's time is off its stamp, as it is after a reset of the clock.
    """

    frames: range
    total: int
    tick_s: Fraction
    origin: int
    stamped: bool
    _edges: bytes = field(repr=False)
    _keyframes: bytes = field(repr=False)
    slip: int = 0

    @classmethod
    def steady(cls, total: int, period_s: Fraction) -> Self:
        """Evenly spaced frames, of which each can be read by itself."""
        return cls(range(total), total, period_s, 0, True, _pack(np.arange(total + 1)), _pack(np.arange(total)))

    @classmethod
    def from_stamps(
        cls,
        stamps: Sequence[int],
        tick_s: Fraction,
        *,
        period: int,
        longest_gap: int | None = None,
        key_stamps: Sequence[int] = (),
        trusted: bool = True,
    ) -> Self:
        """Orders a stream's stamps, and bridges those that are absent, repeated or reset with the usual step.

        Args:
            period: The ticks from frame to frame, where the stamps do not tell.
            longest_gap: A longer step is a jump of the clock, and no pause.
            trusted: Whether decoded frames are expected to carry these stamps, in rising order.
        """
        given = np.asarray(stamps, np.int64)
        order = np.argsort(given, kind="stable")
        if NO_STAMP not in given and np.abs(order - np.arange(len(given))).max() <= _DEEPEST_REORDER:
            given = given[order]
        steps = np.diff(given)
        sound = (steps > 0) & (given[:-1] != NO_STAMP) & (given[1:] != NO_STAMP)
        if longest_gap:
            sound &= steps <= longest_gap
        usual = int(np.median(steps[sound])) if sound.any() else period
        origin = 0 if given[0] == NO_STAMP else int(given[0])
        edges = np.concatenate([[origin], np.where(sound, steps, usual), [usual]]).cumsum()
        stamped = trusted and np.array_equal(edges[:-1], given)
        keyframes = np.flatnonzero(np.isin(given, key_stamps if stamped else ()))
        slip = int(np.abs(edges[:-1] - given)[given != NO_STAMP].max(initial=0))
        return cls(range(len(given)), len(given), tick_s, origin, stamped, _pack(edges), _pack(keyframes), slip)

    def stamps(self) -> Integers:
        return _unpack(self._edges)[:-1]

    def edges_ns(self) -> Integers:
        """When each frame appears, and then when the last one goes."""
        ticks, tick_ns = _unpack(self._edges) - self.origin, self.tick_s * 10**9
        whole, part = divmod(tick_ns.numerator, tick_ns.denominator)
        return ticks * whole + (ticks * float(part) // tick_ns.denominator).astype(np.int64)

    @property
    def rounding_ns(self) -> int:
        """How late a frame may seem only because the container rounds its stamps, as Matroska does to 1 ms."""
        tick_ns = int(self.tick_s * 10**9)
        return max(1000, tick_ns * 3 // 4 if tick_ns <= _COARSEST_ROUNDING_NS else 0)

    def keyframes(self) -> Integers:
        """The frames that reading can start at. Frame 0 is one without being listed."""
        return _unpack(self._keyframes)

    def keyframe_before(self, number: int) -> int:
        """The last frame, up to and including `number`, that reading can start at."""
        keyframes = self.keyframes()
        return int(keyframes[keyframes <= number].max(initial=0))

    def windows(self, parts: Sequence[range]) -> list[Self]:
        """Small timelines to send to workers, one for reading each part. A part must start at a keyframe or 0."""
        edges, keyframes, first = _unpack(self._edges), self.keyframes(), self.frames.start
        return [
            replace(
                self,
                frames=part,
                _edges=_pack(edges[part.start - first : part.stop - first + 1]),
                _keyframes=_pack(keyframes[slice(*keyframes.searchsorted([part.start, part.stop]))]),
            )
            for part in parts
        ]
