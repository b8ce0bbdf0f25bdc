"""Values that are too large for the job graph or for an element, and so reach workers through storage."""

import hashlib
import pickle
from dataclasses import dataclass
from typing import BinaryIO, Generic, TypeVar, cast

from shardwright.formats import storage
from shardwright.transforms.engine.summary import Damaged

Value = TypeVar("Value")


@dataclass(frozen=True, slots=True)
class Stored(Generic[Value]):
    """Points at a pickled value. The digest travels with the job, so nothing that another wrote is ever unpickled."""

    path: str
    offset: int
    length: int
    sha256: bytes

    def load(self) -> Value:
        data = read_range(self.path, self.offset, self.length)
        if hashlib.sha256(data).digest() != self.sha256:
            raise Damaged(self.path)
        return cast(Value, pickle.loads(data))


@dataclass(frozen=True)
class ValueFile:
    """Stores many values in one open file, which saves a request for each."""

    path: str
    file: BinaryIO

    def add(self, value: Value) -> Stored[Value]:
        data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        stored: Stored[Value] = Stored(self.path, self.file.tell(), len(data), hashlib.sha256(data).digest())
        self.file.write(data)
        return stored


def read_range(path: str, offset: int, length: int) -> bytes:
    try:
        return storage.read(path, offset, length)
    except FileNotFoundError:
        raise Damaged(path) from None


@dataclass(frozen=True)
class Held(Generic[Value]):
    """Stands in for `Stored` where there is no OUTPUT to store a value in."""

    value: Value

    def load(self) -> Value:
        return self.value
