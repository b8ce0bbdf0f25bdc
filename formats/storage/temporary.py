"""Temporary copies of files that cannot be read by range where they lie."""

import os
import tempfile
import threading
import weakref
from collections.abc import Hashable, Iterable

from shardwright.formats import heartbeat

STEP_BYTES = 1 << 20

_KEPT_COPIES = 4


class TemporaryCopy:
    """Holds some contents in a file without a name, which any thread or forked process may read."""

    def __init__(self, pieces: Iterable[bytes]) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - It is closed when its last reader is gone.
        weakref.finalize(self, self._file.close)
        for piece in pieces:
            heartbeat.beat()
            self._file.write(piece)
        self._file.flush()
        self.size = self._file.tell()

    def read(self, offset: int, length: int | None) -> bytes:
        """Reads up to `length` bytes. A negative offset counts from the end."""
        start, stop = bounds(self.size, offset, length)
        steps = range(start, stop, STEP_BYTES)  # One call gives 2 GiB at most.
        return b"".join(os.pread(self._file.fileno(), min(STEP_BYTES, stop - at), at) for at in steps)


class RecentCopies:
    """Keeps the copies that were used last, since each span of a table or a video opens its file anew."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._copies: dict[Hashable, TemporaryCopy] = {}  # The latest used comes last.

    def get(self, key: Hashable) -> TemporaryCopy | None:
        with self._lock:
            if copy := self._copies.pop(key, None):
                self._copies[key] = copy
            return copy

    def keep(self, key: Hashable, copy: TemporaryCopy) -> TemporaryCopy:
        with self._lock:
            self._copies[key] = copy
            if len(self._copies) > _KEPT_COPIES:
                del self._copies[next(iter(self._copies))]
        return copy


def bounds(size: int, offset: int, length: int | None) -> tuple[int, int]:
    """Returns where a read starts and stops in a file of `size` bytes. A negative offset counts from the end."""
    start, stop, _ = slice(offset, None).indices(size)
    return start, stop if length is None else min(stop, start + length)
