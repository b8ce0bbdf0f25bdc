"""Files and folders on top of an object store, where a folder is only the start of some keys."""

import errno
import io
import itertools
import os
import posixpath
import random
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, BinaryIO, TypeVar, cast

from shardwright.formats import StorageError, UsageError, heartbeat
from shardwright.formats.names import as_unicode
from shardwright.formats.storage.encoded import compressions, unpack
from shardwright.formats.storage.store import File, Folder, limit_whole
from shardwright.formats.storage.streams import LEAST_READ_BYTES, MOST_READ_BYTES, PartWriter, RangeReader, SendPart
from shardwright.formats.storage.temporary import RecentCopies, TemporaryCopy

Result = TypeVar("Result")

TIMEOUT_S = 60
"""How long a connection may be silent before its request counts as failed."""

PAUSES_S = (0.1, 0.2, 0.5, 1, 2, 4, 8, 16)
_BATCH = 1000  # S3 lists or removes so many objects in one request.
_LONGEST_KEY_BYTES = 1024
_WORTH_KEEPING_BYTES = 1 << 20  # Or the images that a table names would push the table out.
_FOLDER_MARKERS = ("/", "_$folder$")  # as consoles and Hadoop leave them
_UNORDERED_BUCKETS = ("--x-s3", "--xa-s3")  # The names of S3's directory buckets and their access points end so.


class Transient(Exception):
    """A failure that the same request may not meet again."""


class PastTheEnd(StorageError):
    """A range starts where the object has no bytes."""


def is_transient(status: int) -> bool:
    return status in (408, 429) or (status >= 500 and status != 501)


@dataclass(frozen=True, slots=True)
class Address:
    scheme: str
    bucket: str
    key: str

    @classmethod
    def of(cls, url: str) -> "Address":
        """Nothing is unquoted: `?`, `#` and `%` are part of the key."""
        scheme, _, rest = url.partition("://")
        bucket, _, key = rest.partition("/")
        if not bucket:
            raise UsageError(f"{url} names no bucket. Write {scheme}://BUCKET/FOLDER.")
        if as_unicode(url) != url:
            raise UsageError(f"{as_unicode(url)} is not UTF-8, as every name in a bucket must be. Give another name.")
        return cls(scheme, bucket, key)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket}/{self.key}"

    def as_folder(self) -> "Address":
        return Address(self.scheme, self.bucket, f"{self.key.rstrip('/')}/" if self.key else "")

    def missing(self) -> FileNotFoundError:
        return FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))

    def forbidden(self) -> PermissionError:
        return PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(self))

    def no_bucket(self) -> UsageError:
        return UsageError(f"The bucket {self.scheme}://{self.bucket} does not exist. Check its name, or create it.")

    def changed(self) -> StorageError:
        return StorageError(f"{self} was replaced while it was being read. Run the same command again.")


@dataclass(frozen=True, slots=True)
class Piece:
    """Some of an object's stored bytes, and what the answer says of the whole.

    Attributes:
        version: The value with which `get` asks for more of the same object.
        encoding: The object's `Content-Encoding`.
        size: Of the whole object as it is stored, or None where the answer does not say.
    """

    data: bytes
    version: str
    encoding: str
    size: int | None


class ObjectStore(ABC):
    """A subclass makes the requests, each through `send`. A `File` that it gives is named by its whole key."""

    def __init__(self) -> None:
        self._buckets_seen: set[str] = set()
        self._disconnect()
        os.register_at_fork(after_in_child=self._disconnect)

    def _disconnect(self) -> None:
        self._lock = threading.Lock()
        self._client: Any = None
        self._unpacked = RecentCopies()

    @property
    def client(self) -> Any:
        """The library's client, of which each process has its own."""
        with self._lock:
            self._client = self._client or self.connect()
            return self._client

    def send(self, at: Address, request: Callable[[], Result]) -> Result:
        """Repeats a request until it has a lasting outcome. No error of the library gets out, as few of them pickle.

        The libraries' own retries are off, since boto3's do not cover a body that is cut short.
        """
        with heartbeat.waiting():
            for pause_s in (*PAUSES_S, 0):
                try:
                    return request()
                except Exception as error:
                    fault = self.translate(at, error) or error
                if not isinstance(fault, Transient):
                    raise fault
                time.sleep(pause_s * random.uniform(0.5, 1))  # Or throttled workers would all come back together.
        raise StorageError(
            f"{at}: the store failed {len(PAUSES_S) + 1} times in a row, last with: {str(fault).rstrip('.')}. "
            "Check the store and the network, and run the same command again."
        )

    def stat(self, path: str) -> File | None:
        with suppress(FileNotFoundError), self._object(path) as at:
            return self.describe(at)._replace(name=posixpath.basename(at.key))
        return None

    def is_encoded(self, path: str) -> bool:
        with self._object(path) as at:
            return bool(compressions(self.inspect(at).encoding))

    def is_folder(self, path: str) -> bool:
        prefix = Address.of(path).as_folder()
        return any(self._listing(prefix, deep=True, page_size=1)) or not prefix.key

    def files(self, folder: str) -> list[File]:
        return list(self._files(folder, deep=False))

    def walk(self, top: str, skip: Callable[[str], bool]) -> Iterator[Folder]:
        """Takes one listing for the whole tree, and holds only the folders that the listing is inside."""
        listing: Iterable[File] = self._files(top, deep=True)
        if Address.of(top).bucket.endswith(_UNORDERED_BUCKETS):
            listing = sorted(listing, key=lambda file: file.name)
        trail = [Folder("", [])]
        skipped: str | None = None
        for file in listing:
            if skipped and file.name.startswith(skipped):
                continue
            while len(trail) > 1 and not file.name.startswith(f"{trail[-1].name}/"):
                if (left := trail.pop()).files:
                    yield left
            *folders, name = file.name.split("/")
            for depth in range(len(trail), len(folders) + 1):
                if folders[depth - 1] in ("", ".", ".."):
                    raise UsageError(f"{top}/{file.name}: a folder's name cannot be empty, '.' or '..'. Rename it.")
                if skip(inner := "/".join(folders[:depth])):
                    skipped = f"{inner}/"
                    break
                trail.append(Folder(inner, []))
            else:
                trail[-1].files.append(file._replace(name=name))
        yield from (folder for folder in trail if folder.files)

    def open(self, path: str) -> BinaryIO:
        with self._object(path) as at:
            return io.BufferedReader(self._contents(at, LEAST_READ_BYTES))

    def read(self, path: str, offset: int, length: int | None) -> bytes:
        with self._object(path) as at:
            try:  # No range is empty, and a missing file must still be noticed.
                piece = self.get(at, offset, None if offset < 0 or length is None else max(length, 1))
            except PastTheEnd:  # A compressed object has more bytes than it stores.
                piece = self.inspect(at)
            if not compressions(piece.encoding):
                return piece.data[:length]
            unpacked = self._unpacked.get((at, piece.version)) or self._unpack(at, *self._head(at, LEAST_READ_BYTES))
            return unpacked.read(offset, length)

    def read_whole(self, path: str) -> bytes:
        """Asking for the size first would double the requests for small files, so the first range tells it."""
        with self._object(path) as at, io.BufferedReader(contents := self._contents(at, MOST_READ_BYTES)) as file:
            limit_whole(path, contents.size)
            return file.read(contents.size)

    def _contents(self, at: Address, head_bytes: int) -> RangeReader:
        head, stored = self._head(at, head_bytes)
        if not compressions(head.encoding):
            return stored
        unpacked = self._unpacked.get((at, head.version)) or self._unpack(at, head, stored)
        return RangeReader(unpacked.size, b"", unpacked.read)

    def _head(self, at: Address, length: int) -> tuple[Piece, RangeReader]:
        """Fetches an object's first bytes, and also gives a reader of all the stored bytes of that version."""
        try:
            head = self.get(at, 0, length)
        except PastTheEnd:
            head = Piece(b"", "", "", 0)
        size = head.size
        if size is None:
            whole = self.inspect(at)
            if whole.version != head.version:
                raise at.changed()
            size = whole.size

        def fetch(offset: int, length: int) -> bytes:
            with suppress(PastTheEnd):
                if len(data := self.get(at, offset, length, head.version).data) == length:
                    return data
            raise at.changed()

        return head, RangeReader(size or 0, head.data, fetch)

    def _unpack(self, at: Address, head: Piece, stored: RangeReader) -> TemporaryCopy:
        with io.BufferedReader(stored) as file:
            unpacked = TemporaryCopy(unpack(posixpath.basename(at.key), head.encoding, file, stored.size))
        if unpacked.size >= _WORTH_KEEPING_BYTES:
            self._unpacked.keep((at, head.version), unpacked)
        return unpacked

    @contextmanager
    def create(self, path: str, durable: bool) -> Iterator[BinaryIO]:
        at = Address.of(path)
        with ExitStack() as exits:
            file = exits.enter_context(PartWriter(partial(self.put, at), lambda: exits.enter_context(self.upload(at))))
            yield cast(BinaryIO, file)
            file.commit()

    def copy(self, source: str, target: str) -> None:
        with self._object(source) as at:
            if source == target:  # S3 refuses to copy an object onto itself.
                self.describe(at)
            else:
                self.copy_object(at, Address.of(target))

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError), self._object(path) as at:
            self.delete_object(at)

    def delete_tree(self, folder: str) -> None:
        prefix = Address.of(folder).as_folder()
        keys = (file.name for file in self._listing(prefix, deep=True))
        while batch := list(itertools.islice(keys, _BATCH)):
            self.delete_objects(prefix, batch)

    def _listing(self, prefix: Address, *, deep: bool, page_size: int = _BATCH) -> Iterator[File]:
        token = None
        while True:
            files, token = self.list_page(prefix, deep, page_size, token)
            yield from files
            if not token:
                return

    def _files(self, folder: str, deep: bool) -> Iterator[File]:
        prefix = Address.of(folder).as_folder()
        for file in self._listing(prefix, deep=deep):
            if not file.name.endswith(_FOLDER_MARKERS):
                yield file._replace(name=file.name.removeprefix(prefix.key))

    @contextmanager
    def _object(self, path: str) -> Iterator[Address]:
        """Makes sure that "not found" is about the object. Only a listing always tells that from a missing bucket."""
        at = Address.of(path)
        try:
            if not at.key or at.key.endswith("/") or len(at.key.encode()) > _LONGEST_KEY_BYTES:
                raise at.missing()
            yield at
        except FileNotFoundError:
            if at.bucket not in self._buckets_seen:
                with suppress(PermissionError):
                    self.is_folder(path if len(at.key.encode()) < _LONGEST_KEY_BYTES else str(replace(at, key="")))
                self._buckets_seen.add(at.bucket)
            raise

    @abstractmethod
    def connect(self) -> Any: ...

    @abstractmethod
    def translate(self, at: Address, error: Exception) -> Exception | None:
        """Says what an error of the library means, with `Transient` for one worth another try. None for any other."""

    @abstractmethod
    def describe(self, at: Address) -> File: ...

    @abstractmethod
    def list_page(self, prefix: Address, deep: bool, size: int, token: str | None) -> tuple[list[File], str | None]:
        """Gives files in order of key, except in a directory bucket, and the token of the next page if there is one."""

    @abstractmethod
    def get(self, at: Address, offset: int, length: int | None, version: str | None = None) -> Piece:
        """A negative offset counts from the end, and comes without a length."""

    @abstractmethod
    def inspect(self, at: Address) -> Piece:
        """Gives a piece with no bytes, and with the object's size."""

    @abstractmethod
    def put(self, at: Address, data: bytes) -> None: ...

    @abstractmethod
    def upload(self, at: Address) -> AbstractContextManager[SendPart]:
        """Begins an upload in parts, which is abandoned if the block raises."""

    @abstractmethod
    def copy_object(self, source: Address, target: Address) -> None:
        """Copies within the store, at any size."""

    @abstractmethod
    def delete_object(self, at: Address) -> None: ...

    @abstractmethod
    def delete_objects(self, within: Address, keys: Sequence[str]) -> None:
        """Removes objects, whether or not they are there."""
