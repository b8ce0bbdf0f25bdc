"""Amazon S3, and the servers that speak its protocol."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

from shardwright.formats.errors import ShardwrightError, StorageError, UsageError, needs_extra
from shardwright.formats.storage.objects import (
    TIMEOUT_S,
    Address,
    ObjectStore,
    PastTheEnd,
    Piece,
    Result,
    Transient,
    is_transient,
)
from shardwright.formats.storage.store import File
from shardwright.formats.storage.streams import SendPart

with needs_extra("aws", "An s3:// path"):
    import boto3
    import urllib3
    from boto3.s3.transfer import TransferConfig
    from botocore import exceptions
    from botocore.config import Config
    from botocore.parsers import ResponseParserError
    from botocore.retries.standard import RetryContext, ThrottledRetryableChecker, TransientRetryableChecker

COPY_BYTES = 1 << 30  # One request copies 5 GB at most.
# Beside those that botocore lists. A copy or a delete can report one under status 200.
_TRANSIENT_CODES = {
    "BadDigest",
    "IDPCommunicationError",
    "IncompleteBody",
    "InternalError",
    "OperationAborted",
    "ServiceUnavailable",
}
_SIGN_IN_OPERATIONS = ("AssumeRole", "CreateOAuth2Token", "CreateSession", "CreateToken", "GetRoleCredentials")
_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    exceptions.CredentialRetrievalError,
    urllib3.exceptions.HTTPError,
    ResponseParserError,  # S3's reference warns that a listing may arrive as invalid XML.
)
_SIGN_IN = "Check the AWS credentials (AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY) and the region."


class Store(ObjectStore):
    def connect(self) -> Any:
        config = Config(retries={"total_max_attempts": 1}, read_timeout=TIMEOUT_S, max_pool_connections=64)
        try:
            return boto3.Session().client("s3", config=config)
        except (exceptions.BotoCoreError, ValueError) as error:
            raise UsageError(f"The AWS configuration cannot be used: {error}. {_SIGN_IN}") from None

    def translate(self, at: Address, error: Exception) -> Exception | None:
        if isinstance(error, exceptions.ClientError):
            fault, status = error.response.get("Error", {}), error.response["ResponseMetadata"]["HTTPStatusCode"]
            refusal = _refusal(at, fault.get("Code", ""), fault.get("Message", ""), status)
            # Credentials are renewed inside a request, and a refused role or session says nothing about the object.
            if error.operation_name.startswith(_SIGN_IN_OPERATIONS) and not isinstance(refusal, Transient | UsageError):
                return StorageError(f"{at}: {str(error).rstrip('.')}. {_SIGN_IN}")
            return refusal
        if isinstance(error, _NETWORK_ERRORS):
            return Transient(str(error))
        if isinstance(error, exceptions.ParamValidationError):
            return UsageError(f"{at} is not a valid S3 address. Write s3://BUCKET/FOLDER.")
        if isinstance(error, exceptions.BotoCoreError | RuntimeError):  # The latter for credentials that stay expired.
            return StorageError(f"{at}: {error}. {_SIGN_IN}")
        if isinstance(error, OSError) and not str(error.filename).startswith("s3://"):  # such as a token's file
            return StorageError(f"{at}: {error}. {_SIGN_IN}")
        return None

    def send(self, at: Address, request: Callable[[], Result]) -> Result:
        try:
            return super().send(at, request)
        except _Expired:  # botocore drops such credentials, and fetches new ones for the next try where it can.
            return super().send(at, request)

    def _call(self, operation: str, at: Address, **arguments: Any) -> Any:
        return self.send(at, lambda: getattr(self.client, operation)(Bucket=at.bucket, Key=at.key, **arguments))

    def describe(self, at: Address) -> File:
        found = self.inspect(at)
        return File(at.key, found.size or 0, found.version)

    def inspect(self, at: Address) -> Piece:
        try:
            found = self._call("head_object", at)
        except _Unexplained:
            with suppress(PastTheEnd):
                return replace(self.get(at, 0, 1), data=b"")
            return replace(self.get(at, 0, None), data=b"")
        return Piece(b"", found["ETag"], found.get("ContentEncoding", ""), found["ContentLength"])

    def list_page(self, prefix: Address, deep: bool, size: int, token: str | None) -> tuple[list[File], str | None]:
        query = {"Bucket": prefix.bucket, "Prefix": prefix.key, "MaxKeys": size}
        if not deep:
            query["Delimiter"] = "/"
        if token:
            query["ContinuationToken"] = token
        page = self.send(prefix, lambda: self.client.list_objects_v2(**query))
        files = [File(found["Key"], found["Size"], found["ETag"]) for found in page.get("Contents", ())]
        return files, page["NextContinuationToken"] if page["IsTruncated"] else None

    def get(self, at: Address, offset: int, length: int | None, version: str | None = None) -> Piece:
        conditions = {"IfMatch": version} if version else {}
        if offset < 0:
            conditions["Range"] = f"bytes={offset}"
        elif offset or length:
            conditions["Range"] = f"bytes={offset}-{offset + length - 1 if length else ''}"

        def request() -> Piece:
            answer = self.client.get_object(Bucket=at.bucket, Key=at.key, **conditions)
            with closing(answer["Body"]) as body:
                data = body.read()
            size = int(answer["ContentRange"].rpartition("/")[2]) if "ContentRange" in answer else len(data)
            return Piece(data, answer["ETag"], answer.get("ContentEncoding", ""), size)

        return self.send(at, request)

    def put(self, at: Address, data: bytes) -> None:
        self._call("put_object", at, Body=data)

    @contextmanager
    def upload(self, at: Address) -> Iterator[SendPart]:
        # Parts may carry a checksum only if the upload announced it.
        sends_checksums = self.client.meta.config.request_checksum_calculation == "when_supported"
        checksum = {"ChecksumAlgorithm": "CRC32"} if sends_checksums else {}
        upload_id = self._call("create_multipart_upload", at, **checksum)["UploadId"]
        parts: list[dict[str, Any]] = []

        def send_part(part: bytes, is_last: bool) -> None:
            number = len(parts) + 1
            answer = self._call("upload_part", at, UploadId=upload_id, PartNumber=number, Body=part, **checksum)
            proof = {name: answer[name] for name in ("ETag", "ChecksumCRC32") if name in answer}
            parts.append({"PartNumber": number, **proof})
            if is_last:
                self._call("complete_multipart_upload", at, UploadId=upload_id, MultipartUpload={"Parts": parts})

        try:
            yield send_part
        except BaseException:
            with suppress(OSError, ShardwrightError):  # The first failure is the one to report.
                self._call("abort_multipart_upload", at, UploadId=upload_id)
            raise

    def copy_object(self, source: Address, target: Address) -> None:
        origin = {"Bucket": source.bucket, "Key": source.key}
        if self.describe(source).size <= COPY_BYTES:
            self._call("copy_object", target, CopySource=origin)
        else:
            in_parts = TransferConfig(multipart_threshold=COPY_BYTES, multipart_chunksize=COPY_BYTES)
            self._call("copy", target, CopySource=origin, Config=in_parts)

    def delete_object(self, at: Address) -> None:
        self._call("delete_object", at)

    def delete_objects(self, within: Address, keys: Sequence[str]) -> None:
        def request() -> None:
            objects = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
            for fault in self.client.delete_objects(Bucket=within.bucket, Delete=objects).get("Errors", ()):
                if fault["Code"] != "NoSuchKey":
                    raise _refusal(replace(within, key=fault["Key"]), fault["Code"], fault.get("Message", ""), 200)

        self.send(within, request)


class _Unexplained(StorageError):
    """A refusal without a reason, as all of HEAD's are. It may be about the object or about the credentials."""


class _Expired(StorageError):
    """S3 says that the credentials have expired."""


def _botocore_retries(code: str) -> bool:
    failure = RetryContext(attempt_number=1, parsed_response={"Error": {"Code": code}})
    return any(checker().is_retryable(failure) for checker in (ThrottledRetryableChecker, TransientRetryableChecker))


def _refusal(at: Address, code: str, message: str, status: int) -> Exception:
    if code in _TRANSIENT_CODES or is_transient(status) or _botocore_retries(code):
        return Transient(f"{code} ({message})")
    match code:
        case "NoSuchKey" | "404":
            return at.missing()
        case "NoSuchBucket":
            return at.no_bucket()
        case "AccessDenied":
            return at.forbidden()
        case "PreconditionFailed":
            return at.changed()
        case "InvalidRange":
            return PastTheEnd(f"{at}: {message}")
        case "InvalidObjectState":
            return StorageError(f"{at} is archived. Restore it, or leave it out with --exclude.")
    advice = _SIGN_IN if status in (301, 400, 401, 403) else "Run the same command again."
    text = f"{at}: S3 answered {code} ({message.rstrip('.')}). {advice}"
    if code.startswith("ExpiredToken"):
        return _Expired(text)
    return _Unexplained(text) if code == str(status) else StorageError(text)
