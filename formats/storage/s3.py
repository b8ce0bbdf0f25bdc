"""Amazon S3, and the servers that speak its protocol."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from shardwright.formats.errors import StorageError, UsageError, needs_extra
from shardwright.formats.storage.bucket import Address, BucketClient, PastTheEnd
from shardwright.formats.storage.retrying import TIMEOUT_S, Transient, is_transient
from shardwright.formats.storage.store import File
from shardwright.formats.storage.streams import Upload

with needs_extra("aws", "An s3:// path"):
    import boto3
    import urllib3
    from boto3.s3.transfer import TransferConfig
    from botocore import exceptions
    from botocore.config import Config
    from botocore.retries.standard import RetryContext, ThrottledRetryableChecker

COPY_BYTES = 1 << 30  # One request copies 5 GB at most.
_TRANSIENT_CODES = {"BadDigest", "IncompleteBody", "InternalError", "OperationAborted", "RequestTimeout"}
_NETWORK_ERRORS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    exceptions.CredentialRetrievalError,
    urllib3.exceptions.HTTPError,
)
_SIGN_IN = "Check the AWS credentials (AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY) and the region."


class S3Client(BucketClient):
    def __init__(self) -> None:
        super().__init__()
        config = Config(retries={"total_max_attempts": 1}, read_timeout=TIMEOUT_S, max_pool_connections=64)
        try:
            self._s3 = boto3.Session().client("s3", config=config)
        except (exceptions.BotoCoreError, ValueError) as error:
            raise UsageError(f"The AWS configuration cannot be used: {error}. {_SIGN_IN}") from None
        self._sends_checksums = self._s3.meta.config.request_checksum_calculation == "when_supported"

    def translate(self, at: Address, error: Exception) -> Exception | None:
        if isinstance(error, exceptions.ClientError):
            fault, status = error.response.get("Error", {}), error.response["ResponseMetadata"]["HTTPStatusCode"]
            return _refusal(at, fault.get("Code", ""), fault.get("Message", ""), status)
        if isinstance(error, _NETWORK_ERRORS):
            return Transient(str(error))
        if isinstance(error, exceptions.ParamValidationError):
            return UsageError(f"{at} is no valid S3 address. Write s3://BUCKET/FOLDER.")
        if isinstance(error, exceptions.BotoCoreError | RuntimeError):  # The latter for credentials that stay expired.
            return StorageError(f"{at}: {error}. {_SIGN_IN}")
        return None

    def call(self, operation: str, at: Address, **arguments: Any) -> Any:
        return self.send(at, lambda: getattr(self._s3, operation)(Bucket=at.bucket, Key=at.key, **arguments))

    def describe(self, at: Address) -> File:
        try:
            found = self.call("head_object", at)
        except _Unexplained:
            return self.get_head(at, 1)[0]
        return File(at.key, found["ContentLength"], found["ETag"])

    def listing(self, prefix: Address, *, deep: bool, page_size: int = 1000) -> Iterator[File]:
        query = {"Bucket": prefix.bucket, "Prefix": prefix.key, "MaxKeys": page_size}
        if not deep:
            query["Delimiter"] = "/"
        while True:
            page = self.send(prefix, lambda: self._s3.list_objects_v2(**query))
            yield from (File(found["Key"], found["Size"], found["ETag"]) for found in page.get("Contents", ()))
            if not page["IsTruncated"]:
                return
            query["ContinuationToken"] = page["NextContinuationToken"]

    def get(self, at: Address, offset: int, length: int | None, version: str | None = None) -> bytes:
        conditions = {"IfMatch": version} if version else {}
        if offset < 0:
            conditions["Range"] = f"bytes={offset}"
        elif offset or length:
            conditions["Range"] = f"bytes={offset}-{offset + length - 1 if length else ''}"
        try:
            return self._get(at, **conditions)[1]
        except PastTheEnd:
            return b""

    def get_head(self, at: Address, length: int) -> tuple[File, bytes]:
        try:
            return self._get(at, Range=f"bytes=0-{length - 1}")
        except PastTheEnd:
            return self._get(at)

    def _get(self, at: Address, **conditions: str) -> tuple[File, bytes]:
        def request() -> tuple[File, bytes]:
            answer = self._s3.get_object(Bucket=at.bucket, Key=at.key, **conditions)
            with closing(answer["Body"]) as body:
                data = body.read()
            size = int(answer["ContentRange"].rpartition("/")[2]) if "ContentRange" in answer else len(data)
            return File(at.key, size, answer["ETag"]), data

        return self.send(at, request)

    def put(self, at: Address, data: bytes) -> None:
        self.call("put_object", at, Body=data)

    def begin_upload(self, at: Address) -> Upload:
        # Parts may carry a checksum only if the upload announced it.
        return _Multipart(self, at, {"ChecksumAlgorithm": "CRC32"} if self._sends_checksums else {})

    def copy(self, source: Address, target: Address) -> None:
        origin = {"Bucket": source.bucket, "Key": source.key}
        if self.describe(source).size <= COPY_BYTES:
            self.call("copy_object", target, CopySource=origin)
        else:
            in_parts = TransferConfig(multipart_threshold=COPY_BYTES, multipart_chunksize=COPY_BYTES)
            self.call("copy", target, CopySource=origin, Config=in_parts)

    def delete(self, at: Address) -> None:
        self.call("delete_object", at)

    def delete_many(self, within: Address, keys: Sequence[str]) -> None:
        def request() -> None:
            objects = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
            for fault in self._s3.delete_objects(Bucket=within.bucket, Delete=objects).get("Errors", ()):
                if fault["Code"] != "NoSuchKey":
                    at = Address(within.scheme, within.bucket, fault["Key"])
                    raise _refusal(at, fault["Code"], fault.get("Message", ""), 200)

        self.send(within, request)


class _Unexplained(StorageError):
    """A refusal without a reason, as all of HEAD's are. It may be about the object or about the credentials."""


def _is_throttling(code: str) -> bool:
    failure = RetryContext(attempt_number=1, parsed_response={"Error": {"Code": code}})
    return bool(ThrottledRetryableChecker().is_retryable(failure))


def _refusal(at: Address, code: str, message: str, status: int) -> Exception:
    if code in _TRANSIENT_CODES or is_transient(status) or _is_throttling(code):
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
    kind = _Unexplained if code == str(status) else StorageError
    return kind(f"{at}: S3 answered {code} ({message.rstrip('.')}). {advice}")


class _Multipart(Upload):
    def __init__(self, client: S3Client, at: Address, checksum: dict[str, str]) -> None:
        self._client = client
        self._at = at
        self._checksum = checksum
        self._id = client.call("create_multipart_upload", at, **checksum)["UploadId"]
        self._parts: list[dict[str, Any]] = []

    def add(self, part: bytes) -> None:
        number = len(self._parts) + 1
        answer = self._call("upload_part", PartNumber=number, Body=part, **self._checksum)
        proof = {name: answer[name] for name in ("ETag", "ChecksumCRC32") if name in answer}
        self._parts.append({"PartNumber": number, **proof})

    def finish(self, part: bytes) -> None:
        self.add(part)
        self._call("complete_multipart_upload", MultipartUpload={"Parts": self._parts})

    def abort(self) -> None:
        self._call("abort_multipart_upload")

    def _call(self, operation: str, **arguments: Any) -> Any:
        return self._client.call(operation, self._at, UploadId=self._id, **arguments)
