"""Files and folders on top of an object store, where a folder is only the start of some keys."""

import io
import itertools
import os
import posixpath
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import BinaryIO, cast

from shardwright.formats.errors import ShardwrightError, UsageError
from shardwright.formats.storage.bucket import DELETE_BATCH, Address, BucketClient
from shardwright.formats.storage.store import File, Folder
from shardwright.formats.storage.streams import LEAST_READ_BYTES, PartWriter, RangeReader

_FOLDER_MARKERS = ("/", "_$folder$")  # as consoles and Hadoop leave them
_UNORDERED_BUCKETS = ("--x-s3", "--xa-s3")  # The names of S3's directory buckets and their access points end so.


class ObjectStore:
    def __init__(self, connect: Callable[[], BucketClient]) -> None:
        self._connect = connect
        self.disconnect()
        os.register_at_fork(after_in_child=self.disconnect)

    def disconnect(self) -> None:
        self._lock = threading.Lock()
        self._connected: BucketClient | None = None
        self._buckets_seen: set[str] = set()

    @property
    def _client(self) -> BucketClient:
        with self._lock:
            self._connected = self._connected or self._connect()
            return self._connected

    def stat(self, path: str) -> File | None:
        try:
            with self._object(path) as at:
                return replace(self._client.describe(at), name=posixpath.basename(at.key))
        except FileNotFoundError:
            return None

    def is_folder(self, path: str) -> bool:
        prefix = Address.of(path).as_folder()
        return any(self._client.listing(prefix, deep=True, page_size=1)) or not prefix.key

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
                trail[-1].files.append(replace(file, name=name))
        yield from (folder for folder in trail if folder.files)

    def open(self, path: str) -> BinaryIO:
        with self._object(path) as at:
            file, head = self._client.get_head(at, LEAST_READ_BYTES)

        def fetch(offset: int, length: int) -> bytes:
            data = self._client.get(at, offset, length, file.version)
            if len(data) != length:
                raise at.changed()
            return data

        return io.BufferedReader(RangeReader(file.size, head, fetch))

    def read(self, path: str, offset: int, length: int | None) -> bytes:
        with self._object(path) as at:
            # No range is empty, and a missing file must still be noticed.
            return self._client.get(at, offset, None if offset < 0 or length is None else max(length, 1))[:length]

    @contextmanager
    def create(self, path: str, durable: bool) -> Iterator[BinaryIO]:
        at = Address.of(path)
        with PartWriter(partial(self._client.put, at), partial(self._client.begin_upload, at)) as file:
            try:
                yield cast(BinaryIO, file)
                file.commit()
            except BaseException:
                with suppress(OSError, ShardwrightError):  # The first failure is the one to report.
                    file.abort()
                raise

    def copy(self, source: str, target: str) -> None:
        with self._object(source) as at:
            if source == target:  # S3 refuses to copy an object onto itself.
                self._client.describe(at)
            else:
                self._client.copy(at, Address.of(target))

    def delete(self, path: str) -> None:
        with suppress(FileNotFoundError), self._object(path) as at:
            self._client.delete(at)

    def delete_tree(self, folder: str) -> None:
        prefix = Address.of(folder).as_folder()
        keys = (file.name for file in self._client.listing(prefix, deep=True))
        while batch := list(itertools.islice(keys, DELETE_BATCH)):
            self._client.delete_many(prefix, batch)

    def _files(self, folder: str, deep: bool) -> Iterator[File]:
        prefix = Address.of(folder).as_folder()
        for file in self._client.listing(prefix, deep=deep):
            if not file.name.endswith(_FOLDER_MARKERS):
                yield replace(file, name=file.name.removeprefix(prefix.key))

    @contextmanager
    def _object(self, path: str) -> Iterator[Address]:
        """Makes sure that "not found" is about the object. Only a listing always tells that from a missing bucket."""
        at = Address.of(path)
        try:
            if not at.key or at.key.endswith("/"):
                raise at.missing()
            yield at
        except FileNotFoundError:
            if at.bucket not in self._buckets_seen:
                with suppress(PermissionError):
                    self.is_folder(path)
                self._buckets_seen.add(at.bucket)
            raise
