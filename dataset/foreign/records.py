"""Reads a file of any compression from its start, and names the file, record and offset of what is wrong."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

from shardwright.formats import storage, tfrecord
from shardwright.formats.deflate import Compression
from shardwright.formats.errors import DataError
from shardwright.schemas.encoding.features import Features
from shardwright.schemas.encoding.parsing import parse
from shardwright.schemas.errors import SchemaError


class DamagedFile(DataError):
    """A file cannot be read from some record on."""


@dataclass(frozen=True, slots=True)
class Found:
    """A record and its place. `number` counts from 0 within the file, and `offset` bytes after decompression."""

    file: str
    compression: Compression
    number: int
    offset: int
    payload: bytes

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Adds the record's place to a fault in its values."""
        try:
            yield
        except SchemaError as error:
            raise DataError(f"{self.file}, record {self.number} at byte {self.offset}: {error}") from error

    def features(self) -> Features:
        with self.blamed():
            return parse(self.payload)


def read_file(path: str) -> Generator[Found, None, None]:
    with storage.open(path) as file:
        compression = compression_of(file)
        try:
            for number, stored in enumerate(tfrecord.read_records(file, compression)):
                yield Found(path, compression, number, stored.offset, stored.payload)
        except tfrecord.DamagedRecord as error:
            raise DamagedFile(f"{path}, {error}") from error


def compression_of(file: BinaryIO) -> Compression:
    """Detects a file's compression, and leaves it at its start."""
    compression = tfrecord.detect_compression(file.read(tfrecord.HEADER_BYTES))
    file.seek(0)
    return compression
