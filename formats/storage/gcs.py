"""Google Cloud Storage."""

import base64
import http.client
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import google_crc32c

from shardwright.formats.errors import StorageError, UsageError, needs_extra
from shardwright.formats.storage import objects
from shardwright.formats.storage.objects import Address, ObjectStore, PastTheEnd, Piece, Result, Transient
from shardwright.formats.storage.store import File
from shardwright.formats.storage.streams import SendPart

with needs_extra("gcp", "A gs:// path"):
    import requests
    import urllib3
    from google.api_core.exceptions import GoogleAPICallError
    from google.auth.exceptions import GoogleAuthError, TransportError
    from google.cloud.storage import Client
    from google.cloud.storage.exceptions import DataCorruption

_ONCE: dict[str, Any] = {"retry": None, "timeout": objects.TIMEOUT_S}
_NETWORK_ERRORS = (
    ConnectionError,
    DataCorruption,
    TransportError,
    http.client.HTTPException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
)
_SIGN_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
_RESUME = 308
_SESSION_GONE = (404, 410)
_CONNECTIONS = 10  # as many as the library keeps open


class Store(ObjectStore):
    def connect(self) -> Any:
        # Otherwise the library asks about the bucket after each "not found", only to label its traces.
        os.environ.setdefault("DISABLE_GCS_PYTHON_CLIENT_OTEL_BUCKET_METADATA", "true")
        try:
            return Client(project=None)
        except GoogleAuthError as error:
            raise StorageError(f"A gs:// path needs Google credentials: {error} {_SIGN_IN}") from None

    def translate(self, at: Address, error: Exception) -> Exception | None:
        if isinstance(error, GoogleAPICallError):
            return _refusal(at, error.code or 0, error.message)
        if isinstance(error, _NETWORK_ERRORS) or (isinstance(error, GoogleAuthError) and error.retryable):
            return Transient(str(error))
        if isinstance(error, GoogleAuthError):
            return StorageError(f"{at}: the Google credentials were refused ({error}). {_SIGN_IN}")
        return None

    def _bucket(self, at: Address) -> Any:
        try:
            return self.client.bucket(at.bucket)
        except ValueError as error:
            raise UsageError(f"{at}: {error} Write gs://BUCKET/FOLDER.") from None

    def _blob(self, at: Address) -> Any:
        return self._bucket(at).blob(at.key)

    def _blob_with_metadata(self, at: Address) -> Any:
        blob = self._blob(at)
        self.send(at, lambda: blob.reload(**_ONCE))
        return blob

    def describe(self, at: Address) -> File:
        return _file(self._blob_with_metadata(at))

    def _send_to_bucket(self, at: Address, request: Callable[[], Result]) -> Result:
        """Sends a request that needs no object, so that "not found" can only mean the bucket."""
        try:
            return self.send(at, request)
        except FileNotFoundError:
            raise at.no_bucket() from None

    def list_page(self, prefix: Address, deep: bool, size: int, token: str | None) -> tuple[list[File], str | None]:
        fields = "items(name,size,generation,md5Hash,crc32c,kmsKeyName),nextPageToken"
        query = {"prefix": prefix.key, "delimiter": None if deep else "/", "page_size": size, "fields": fields}

        def request() -> tuple[list[File], str | None]:
            blobs = self.client.list_blobs(self._bucket(prefix), page_token=token, **query, **_ONCE)
            return list(map(_file, next(blobs.pages))), blobs.next_page_token

        return self._send_to_bucket(prefix, request)

    def get(self, at: Address, offset: int, length: int | None, version: str | None = None) -> Piece:
        def request() -> Piece:
            blob = self._blob(at)
            span = {"start": offset, "end": offset + length - 1 if length else None} if offset or length else {}
            pin = {"if_generation_match": int(version)} if version else {}
            # The library accepts gzip, so the store neither unpacks the object nor ignores the range.
            data: bytes = blob.download_as_bytes(raw_download=True, checksum=None, **span, **pin, **_ONCE)
            if version and blob.generation not in (None, int(version)):
                raise at.changed()
            is_whole = not offset and len(data) != length
            if is_whole and blob.crc32c and base64.b64decode(blob.crc32c) != google_crc32c.Checksum(data).digest():
                raise Transient("the bytes that arrived do not have the object's checksum")
            return Piece(data, str(blob.generation), blob.content_encoding or "", len(data) if is_whole else None)

        return self.send(at, request)

    def inspect(self, at: Address) -> Piece:
        blob = self._blob_with_metadata(at)
        return Piece(b"", str(blob.generation), blob.content_encoding or "", blob.size or 0)

    def put(self, at: Address, data: bytes) -> None:
        upload = partial(self._blob(at).upload_from_string, data, "application/octet-stream", checksum="crc32c")
        self._send_to_bucket(at, lambda: upload(**_ONCE))

    @contextmanager
    def upload(self, at: Address) -> Iterator[SendPart]:
        """Sends the parts itself, as the library's writer commits what it has when it is dropped."""
        begin = partial(self._blob(at).create_resumable_upload_session, checksum=None, **_ONCE)
        session, crc, sent = self._send_to_bucket(at, begin), google_crc32c.Checksum(), 0

        def send_part(part: bytes, is_last: bool) -> None:
            nonlocal sent
            crc.update(part)
            self.send(at, partial(_put_part, at, session, part, sent, crc.digest() if is_last else None))
            sent += len(part)

        try:
            yield send_part
        except BaseException:
            with suppress(requests.RequestException):  # A session that is left alone expires, and never is an object.
                requests.delete(session, timeout=objects.TIMEOUT_S)
            raise

    def copy_object(self, source: Address, target: Address) -> None:
        rewrite, token = partial(self._blob(target).rewrite, self._blob(source), **_ONCE), None
        try:
            while token := self.send(target, partial(rewrite, token=token))[0]:
                pass
        except FileNotFoundError:
            raise source.missing() from None

    def delete_object(self, at: Address) -> None:
        self.send(at, lambda: self._blob(at).delete(**_ONCE))

    def delete_objects(self, within: Address, keys: Sequence[str]) -> None:
        """Side by side, since a batch request reports only one of its failures and is billed by the object anyway."""

        def delete(key: str) -> None:
            with suppress(FileNotFoundError):
                self.delete_object(replace(within, key=key))

        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            list(pool.map(delete, keys))


def _file(blob: Any) -> File:
    # A composed object has no MD5, and a listing gives no digest of one that is encrypted with the customer's key.
    digest = None if blob.kms_key_name else blob.md5_hash or blob.crc32c
    return File(blob.name, blob.size or 0, digest or str(blob.generation))


def _refusal(at: Address, status: int, message: str) -> Exception:
    if objects.is_transient(status):
        return Transient(f"{status} ({message})")
    match status:
        case 401:
            return StorageError(f"{at}: the Google credentials were refused, or have expired. {_SIGN_IN}")
        case 403 if "does not have storage." in message:  # Billing and quotas give 403 too.
            return at.forbidden()
        case 404:
            return at.missing()
        case 412:
            return at.changed()
        case 416:
            return PastTheEnd(f"{at}: {message}")
    return StorageError(f"{at}: Cloud Storage answered {status} ({message}). Fix that, and run the command again.")


def _put_part(at: Address, session: str, part: bytes, start: int, final_crc: bytes | None) -> None:
    """The session's URL is its own credential, and the store passes over bytes that it is sent twice."""
    last = start + len(part) - 1
    headers = {"Content-Range": f"bytes {start}-{last}/{last + 1 if final_crc else '*'}"}
    if final_crc:
        headers["X-Goog-Hash"] = f"crc32c={base64.b64encode(final_crc).decode()}"
    try:
        answer = requests.put(session, part, headers=headers, timeout=objects.TIMEOUT_S, allow_redirects=False)
    except requests.RequestException as error:
        raise Transient(type(error).__name__) from None  # Its message would show the session's URL.
    if answer.status_code in _SESSION_GONE:
        raise StorageError(f"{at}: Cloud Storage dropped the upload before it was whole. Run the same command again.")
    if not answer.ok:
        raise _refusal(at, answer.status_code, answer.text)
    if answer.status_code == _RESUME and (final_crc or answer.headers.get("Range") != f"bytes=0-{last}"):
        raise Transient("a part arrived incomplete")
