"""Reads a stretch of a ROS 1 bag without touching the rest of it."""

import heapq
import io
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from shardwright.formats.errors import needs_extra
from shardwright.formats.poses.bags.compression import expand_chunk

with needs_extra("ros", "Reading a ROS bag"):
    from rosbags.rosbag1.reader import Header, Reader, RecordType, read_bytes, read_uint32

_KEPT_BYTES = 32 << 20  # A converter writes topic after topic, so reading by time goes back and forth between chunks.


class _Entry(NamedTuple):
    """A message in a chunk's index. Entries sort by time, and then by their place in the file."""

    arrival_ns: int
    chunk_position: int
    offset: int
    connection_id: int


class Ros1Reader(Reader):  # type: ignore[misc]
    """Reads each chunk's index along with the chunk.

    The library's reader visits every chunk when it opens a bag. In a bucket, each span would pay a request for each.
    """

    def open(self) -> None:
        self._kept: dict[int, bytes] = {}
        super().open()
        counts: Counter[int] = Counter()
        for chunk in self.chunk_infos:
            counts.update(chunk.connection_counts)
        self.connections: list[Any] = [each._replace(msgcount=counts[each.id]) for each in self.connections]

    def read_chunk(self) -> None:
        """Does nothing, so that `open` reads no chunk."""

    def read_index_data(self, position: int, indexes: object) -> None:
        """Does nothing, so that `open` reads no chunk's index."""

    def messages(
        self, connections: Collection[Any], start: int | None = None, stop: int | None = None
    ) -> Iterator[tuple[Any, int, bytes]]:
        wanted = {each.id: each for each in connections}
        for entry in self._entries(wanted, start or 0):
            if stop is not None and entry.arrival_ns >= stop:
                return
            yield wanted[entry.connection_id], entry.arrival_ns, self._message(entry)

    def _entries(self, wanted: Collection[int], start_ns: int) -> Iterator[_Entry]:
        """Yields entries in order. A chunk is read only once no earlier message is waiting."""
        waiting: list[_Entry] = []
        for chunk in sorted(self.chunk_infos, key=lambda chunk: (chunk.start_time, chunk.pos)):
            if chunk.end_time <= start_ns or chunk.connection_counts.keys().isdisjoint(wanted):
                continue
            while waiting and (waiting[0].arrival_ns, waiting[0].chunk_position) < (chunk.start_time, chunk.pos):
                yield heapq.heappop(waiting)
            self._load(chunk.pos)
            indexes: dict[int, list[Any]] = defaultdict(list)
            for _ in chunk.connection_counts:  # They follow the chunk.
                super().read_index_data(chunk.pos, indexes)
            for connection_id in wanted:
                for arrival_ns, position, offset in indexes[connection_id]:
                    if arrival_ns >= start_ns:
                        heapq.heappush(waiting, _Entry(arrival_ns, position, offset, connection_id))
        yield from sorted(waiting)

    def _load(self, position: int) -> bytes:
        """Reads and keeps a chunk's records, and leaves the file at its end."""
        self.bio.seek(position)
        compression = Header.read(self.bio, RecordType.CHUNK).get_string("compression")
        records: bytes = read_bytes(self.bio, read_uint32(self.bio))
        if compression != "none":
            records = expand_chunk(compression, records)
        while sum(map(len, self._kept.values())) > _KEPT_BYTES:
            del self._kept[next(iter(self._kept))]
        self._kept[position] = records
        return records

    def _message(self, entry: _Entry) -> bytes:
        records = io.BytesIO(self._kept.get(entry.chunk_position) or self._load(entry.chunk_position))
        records.seek(entry.offset)
        while (header := Header.read(records)).get_uint8("op") == RecordType.CONNECTION:
            records.seek(read_uint32(records), os.SEEK_CUR)
        if (header.get_uint32("conn"), header.get_time("time")) != (entry.connection_id, entry.arrival_ns):
            raise ValueError("a message is not where the index says.")
        return bytes(read_bytes(records, read_uint32(records)))
