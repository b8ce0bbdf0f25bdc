"""Amazon S3, and the servers that speak its protocol."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import Any

from shardwright.formats.errors import ShardwrightError, StorageError, UsageError, needs_extra
from shardwright.formats.storage.objects import TIMEOUT_S, Address, ObjectStore, PastTheEnd, Transient, is_transient
from shardwright.formats.storage.store import File
from shardwright.formats.storage.streams import SendPart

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
            return _refusal(at, fault.get("Code", ""), fault.get("Message", ""), status)
        if isinstance(error, _NETWORK_ERRORS):
            return Transient(str(error))
        if isinstance(error, exceptions.ParamValidationError):
            return UsageError(f"{at} is no valid S3 address. Write s3://BUCKET/FOLDER.")
        if isinstance(error, exceptions.BotoCoreError | RuntimeError):  # The latter for credentials that stay expired.
            return StorageError(f"{at}: {error}. {_SIGN_IN}")
        return None

    def _call(self, operation: str, at: Address, **arguments: Any) -> Any:
        return self.send(at, lambda: getattr(self.client, operation)(Bucket=at.bucket, Key=at.key, **arguments))

    def describe(self, at: Address) -> File:
        try:
            found = self._call("head_object", at)
        except _Unexplained:
            with suppress(PastTheEnd):
                return self.get_head(at, 1)[0]
            return self._get(at)[0]
        return File(at.key, found["ContentLength"], found["ETag"])

    def list_page(self, prefix: Address, deep: bool, size: int, token: str | None) -> tuple[list[File], str | None]:
        query = {"Bucket": prefix.bucket, "Prefix": prefix.key, "MaxKeys": size}
        if not deep:
            query["Delimiter"] = "/"
        if token:
            query["ContinuationToken"] = token
        page = self.send(prefix, lambda: self.client.list_objects_v2(**query))
        files = [File(found["Key"], found["Size"], found["ETag"]) for found in page.get("Contents", ())]
        return files, page["NextContinuationToken"] if page["IsTruncated"] else None

    def get(self, at: Address, offset: int, length: int | None, version: str | None = None) -> bytes:
        conditions = {"IfMatch": version} if version else {}
        if offset < 0:
            conditions["Range"] = f"bytes={offset}"
        elif offset or length:
            conditions["Range"] = f"bytes={offset}-{offset + length - 1 if length else ''}"
        return self._get(at, **conditions)[1]

    def get_head(self, at: Address, length: int) -> tuple[File, bytes]:
        return self._get(at, Range=f"bytes=0-{length - 1}")

    def _get(self, at: Address, **conditions: str) -> tuple[File, bytes]:
        def request() -> tuple[File, bytes]:
            answer = self.client.get_object(Bucket=at.bucket, Key=at.key, **conditions)
            with closing(answer["Body"]) as body:
                data = body.read()
            size = int(answer["ContentRange"].rpartition("/")[2]) if "ContentRange" in answer else len(data)
            return File(at.key, size, answer["ETag"]), data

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
