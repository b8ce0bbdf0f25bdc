"""Objects as files: read by range, and written in parts."""

import errno
import io
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _typeshed import ReadableBuffer, WriteableBuffer

LEAST_READ_BYTES = 256 << 10
MOST_READ_BYTES = 8 << 20
PART_BYTES = 8 << 20
_PARTS_PER_DOUBLING = 1000  # S3 takes 10,000 parts at most.

SendPart = Callable[[bytes, bool], None]
"""Uploads the next part of an object, given whether it is the last. The object exists only once that has arrived."""


class RangeReader(io.RawIOBase):
    """Reads ahead twice as far each time that reading goes on, and only a little after a seek.

    Args:
        head: The object's first bytes. They are kept, since readers come back to a header.
        fetch: Gives the bytes at an offset, of a length.
    """

    def __init__(self, size: int, head: bytes, fetch: Callable[[int, int], bytes]) -> None:
        self.size = size
        self._head = head
        self._fetch = fetch
        self._position = 0
        self._start, self._window = 0, head

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        target = memoryview(buffer).cast("B")
        if self._position >= self.size:
            return 0
        data = self._ahead(len(target))[: len(target)]
        target[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _ahead(self, wanted: int) -> memoryview:
        if self._position < len(self._head):
            return memoryview(self._head)[self._position :]
        gap = self._position - self._start - len(self._window)
        if self._position < self._start or gap >= 0:
            goes_on = 0 <= gap < LEAST_READ_BYTES  # A demuxer steps over the sound between frames.
            ahead = min(2 * len(self._window), MOST_READ_BYTES) if goes_on else 0
            length = min(max(wanted, ahead, LEAST_READ_BYTES), self.size - self._position)
            self._start, self._window = self._position, self._fetch(self._position, length)
        return memoryview(self._window)[self._position - self._start :]


class PartWriter(io.BufferedIOBase):
    """Holds one part at most. Only `commit` makes the object: closing or dropping the file never does."""

    def __init__(self, put: Callable[[bytes], None], begin: Callable[[], SendPart]) -> None:
        self._put = put
        self._begin = begin
        self._send: SendPart | None = None
        self._pending = bytearray()
        self._parts = 0
        self._written = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, buffer: "ReadableBuffer") -> int:
        if self.closed:
            raise ValueError("write to closed file")
        whole = memoryview(buffer)
        rest = whole.cast("B") if whole.nbytes else memoryview(b"")
        while len(rest) > (room := (PART_BYTES << self._parts // _PARTS_PER_DOUBLING) - len(self._pending)):
            self._pending += rest[:room]
            rest = rest[room:]
            self._send = self._send or self._begin()
            self._send(self._take(), False)
            self._parts += 1
        self._pending += rest
        self._written += whole.nbytes
        return whole.nbytes

    def commit(self) -> None:
        if self._send:
            self._send(self._take(), True)
        else:
            self._put(self._take())

    def _take(self) -> bytes:
        part, self._pending = bytes(self._pending), bytearray()
        return part
