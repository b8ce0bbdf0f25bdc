"""What a kind of object store has to provide, and the errors that all kinds share."""

import errno
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from shardwright.formats.errors import StorageError, UsageError
from shardwright.formats.storage.retrying import Result, Retrier
from shardwright.formats.storage.store import File
from shardwright.formats.storage.streams import Upload

DELETE_BATCH = 1000
"""As many objects as S3 removes in one request."""


class PastTheEnd(StorageError):
    """A range starts where the object has no bytes."""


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


class BucketClient(ABC):
    """One process's connection to a kind of store. Each `File` that it gives is named by its whole key."""

    def __init__(self) -> None:
        self._retrier = Retrier()

    def send(self, at: Address, request: Callable[[], Result]) -> Result:
        """Runs a request until it has a lasting outcome. No error of the library gets out, as few of them pickle."""

        def attempt() -> Result:
            try:
                return request()
            except Exception as error:
                if translated := self.translate(at, error):
                    raise translated from None
                raise

        return self._retrier.call(str(at), attempt)

    @abstractmethod
    def translate(self, at: Address, error: Exception) -> Exception | None:
        """What an error of the library means, with `Transient` for one worth another try. None for any other error."""

    @abstractmethod
    def describe(self, at: Address) -> File: ...

    @abstractmethod
    def listing(self, prefix: Address, *, deep: bool, page_size: int = 1000) -> Iterator[File]:
        """Yields a page at a time, in order of key except in a directory bucket."""

    @abstractmethod
    def get(self, at: Address, offset: int, length: int | None, version: str | None = None) -> bytes:
        """A negative offset counts from the end, and comes without a length."""

    @abstractmethod
    def get_head(self, at: Address, length: int) -> tuple[File, bytes]:
        """Describes an object, and gives its first bytes. The file's version is the one to give to `get`."""

    @abstractmethod
    def put(self, at: Address, data: bytes) -> None: ...

    @abstractmethod
    def begin_upload(self, at: Address) -> Upload: ...

    @abstractmethod
    def copy(self, source: Address, target: Address) -> None:
        """Copies within the store, at any size."""

    @abstractmethod
    def delete(self, at: Address) -> None: ...

    @abstractmethod
    def delete_many(self, within: Address, keys: Sequence[str]) -> None:
        """Removes up to `DELETE_BATCH` objects, whether or not they are there."""
