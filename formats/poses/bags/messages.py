"""Opens a bag of any format, on a disk or in a bucket, and gives the messages of its topics."""

import posixpath
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any, BinaryIO

from shardwright.formats import heartbeat, storage
from shardwright.formats.errors import BadInput, needs_extra
from shardwright.formats.inputs import input_text
from shardwright.formats.poses.bags.compression import expand_chunk
from shardwright.formats.poses.bags.copies import rejecting_damage, seekable
from shardwright.formats.poses.bags.ros1 import Ros1Reader

with needs_extra("ros", "Reading a ROS bag"):
    from rosbags.highlevel import AnyReader
    from rosbags.rosbag2 import storage_mcap
    from rosbags.typesys import Stores, get_typestore

# The library's own have no limit, and this table is the only way to give it others.
storage_mcap.DECOMPRESSORS["lz4"] = lambda data, _size: expand_chunk("lz4", data)
storage_mcap.DECOMPRESSORS["zstd"] = lambda data, _size: expand_chunk("zstd", data)


class Bag:
    """An open bag. Every fault of its files raises `BadInput`."""

    def __init__(self, path: str, reader: Any) -> None:
        self._path = path
        self._reader = reader
        self._has_compressed_messages = reader.is2 and reader.readers[0].compression_mode == "message"
        if self._has_compressed_messages:  # They are expanded here, within the limit.
            folder = reader.readers[0].storage
            folder.metadata = folder.metadata._replace(compression_mode=None)

    def topics(self, types: Collection[str] | None = None) -> list[str]:
        """Lists the topics that have messages, of some types such as `Image`, or of any."""
        used = (each for each in self._reader.connections if each.msgcount)
        return sorted({each.topic for each in used if types is None or each.msgtype.split("/")[-1] in types})

    def messages(self, topics: Collection[str], start_ns: int | None = None) -> Iterator[tuple[str, int, Any]]:
        """Yields the topic, the time of arrival and the body of each message."""
        connections = [each for each in self._reader.connections if each.topic in topics]
        with rejecting_damage(self._path):
            for connection, arrival_ns, stored in self._reader.messages(connections, start=start_ns):
                heartbeat.beat()
                data = expand_chunk("zstd", stored) if self._has_compressed_messages else stored
                yield connection.topic, arrival_ns, self._reader.deserialize(data, connection.msgtype)

    def first(self, topic: str) -> Any:
        for _, _, message in self.messages([topic]):
            return message
        raise lost(topic)


@contextmanager
def open_bag(path: str) -> Iterator[Bag]:
    with ExitStack() as exits:
        path = exits.enter_context(seekable(path))
        place = _RemotePath(path) if storage.is_remote(path) else Path(path)
        with rejecting_damage(path):
            reader = AnyReader([place], default_typestore=get_typestore(Stores.LATEST))
            if not reader.is2:
                reader.readers = [Ros1Reader(place)]
            exits.enter_context(reader)
        yield Bag(path, reader)


def lost(topic: str) -> BadInput:
    return BadInput("undecodable", f"The bag is damaged: it lists messages on {topic} that it does not hold.")


def stamp_ns(message: Any) -> int:
    return int(message.header.stamp.sec * 10**9 + message.header.stamp.nanosec)


@dataclass(frozen=True)
class _RemotePath:
    """A file or folder in a bucket, with as much of `pathlib.Path` as the library asks for."""

    url: str

    def __str__(self) -> str:
        return self.url

    def __repr__(self) -> str:
        return repr(self.url)

    def __truediv__(self, name: str | PurePath) -> "_RemotePath":
        return _RemotePath(storage.join(self.url, str(name)))

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.url)[1]

    def exists(self) -> bool:
        return storage.stat(self.url) is not None or self.is_dir()

    def is_dir(self) -> bool:
        return storage.is_folder(self.url)

    def open(self, mode: str) -> BinaryIO:
        return storage.open(self.url)

    def read_text(self) -> str:
        return input_text(self.url)
