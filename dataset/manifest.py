"""`manifest.json`, which says what a dataset holds. The files that it lists are written before it is."""

import hashlib
import json
import os
from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, computed_field, field_validator

from shardwright.formats import DataError, storage

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
REJECTS = "rejects.jsonl"
DROPPED = "dropped.jsonl"
BUILD_FOLDER = ".shardwright"

OPEN_AGAIN = "If the dataset was rebuilt, open it again. Otherwise copy it whole, or build it again."
"""The way out of every error about a file that is not what the manifest lists."""


class NewerFormat(DataError):
    """A later Shardwright wrote the dataset, so this one may neither read nor replace it."""


class _Listed(BaseModel):
    model_config = ConfigDict(frozen=True, validate_by_name=True, serialize_by_alias=True)


class FileInfo(_Listed):
    """A file of the dataset.

    Attributes:
        path: Where to read it, within the dataset. While publishing is unfinished, that may be a staged file.
        final_path: The path that a staged file will get.
    """

    path: str
    final_path: str | None = Field(default=None, exclude_if=lambda path: path is None)
    bytes: int
    sha256: str

    @field_validator("path", "final_path")
    @classmethod
    def _stays_inside(cls, path: str | None) -> str | None:
        if path is not None and (storage.is_remote(path) or not {"", ".", ".."}.isdisjoint(path.split("/"))):
            raise ValueError("must be a path inside the dataset")
        return path

    @property
    def published_path(self) -> str:
        """Its path once publishing is finished, by which the index names a shard."""
        return self.final_path or self.path


class ShardInfo(FileInfo):
    records: int


class Statistics(_Listed):
    """Describes each component of the `count` vectors in a field. `q01` and `q99` are the 1st and 99th percentiles."""

    count: int
    mean: tuple[float, ...]
    std: tuple[float, ...]
    min: tuple[float, ...]
    max: tuple[float, ...]
    q01: tuple[float, ...]
    q99: tuple[float, ...]


class SplitInfo(_Listed):
    records: int
    sources: int
    shards: tuple[ShardInfo, ...]
    index: FileInfo
    statistics: dict[str, Statistics] = Field(default_factory=dict, exclude_if=lambda fields: not fields)

    @property
    def bytes(self) -> int:
        return sum(shard.bytes for shard in self.shards)


class Manifest(_Listed):
    """It holds no time, host or absolute path, so equal builds give equal bytes.

    Attributes:
        record_schema: `Schema.to_json()`, stored as `schema`.
        options: The options that shape the data.
        classes: Class names with their labels.
        rejects: The number of lines of `rejects.jsonl` for each reason.
        dropped: The same of `dropped.jsonl`, for each step.
        attachments: The dataset's other files, such as that one or a label map.
    """

    format_version: int = FORMAT_VERSION
    kind: str
    compression: Literal["none", "gzip", "zlib"]
    record_schema: Any = Field(alias="schema")
    options: dict[str, Any]
    classes: dict[str, int] = Field(default_factory=dict)
    splits: dict[str, SplitInfo]
    rejects: dict[str, int] = Field(default_factory=dict)
    dropped: dict[str, int] = Field(default_factory=dict, exclude_if=lambda counts: not counts)
    attachments: tuple[FileInfo, ...] = Field(default=(), exclude_if=lambda files: not files)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def first_label(self) -> int | None:
        """Where labels start. A layout that counts from 0 says so in its options, as no class need have that id."""
        if not self.classes:
            return None
        return int(self.options.get("first_label", min(1, *self.classes.values())))

    @property
    def files(self) -> list[FileInfo]:
        """The attachments, and then the shards and the index of every split."""
        return [*self.attachments, *(file for split in self.splits.values() for file in (*split.shards, split.index))]

    @property
    def paths(self) -> list[str]:
        """Every file of the dataset, this one too. A staged file is there under both its paths."""
        listed = (path for file in self.files for path in (file.path, file.final_path) if path)
        return [*listed, REJECTS, MANIFEST]

    @property
    def is_interim(self) -> bool:
        """Whether publishing is unfinished. Unlisted files and `rejects.jsonl` may then be the previous dataset's."""
        return any(file.final_path for file in self.files)

    def in_place(self, has_arrived: Callable[[FileInfo], bool] = lambda file: True) -> Self:
        """Returns the manifest that points at the final paths of the staged files, or of those that have arrived."""

        def placed(file: FileInfo) -> FileInfo:
            final = {"path": file.published_path, "final_path": None}
            return file.model_copy(update=final) if has_arrived(file) else file

        splits = {
            name: split.model_copy(update={"shards": tuple(map(placed, split.shards)), "index": placed(split.index)})
            for name, split in self.splits.items()
        }
        return self.model_copy(update={"splits": splits, "attachments": tuple(map(placed, self.attachments))})

    def to_bytes(self) -> bytes:
        unlabelled = None if self.classes else {"classes", "first_label"}
        return self.model_dump_json(indent=2, exclude=unlabelled).encode() + b"\n"


def read_manifest(dataset: str | os.PathLike[str]) -> Manifest:
    """Reads the manifest of the dataset in a folder, or raises a `DataError` that says why there is none.

    >>> manifest = read_manifest("clips")
    >>> manifest.kind, manifest.compression
    ('clips', 'none')
    """
    dataset = os.fspath(dataset)
    path = storage.join(dataset, MANIFEST)
    try:
        stored = json.loads(storage.read(path))
    except (FileNotFoundError, NotADirectoryError):
        if storage.is_folder(storage.join(dataset, BUILD_FOLDER)):
            raise DataError(
                f"{dataset} has no {MANIFEST}: its build is still running, failed or was interrupted. "
                "Run the same build again to finish it."
            ) from None
        raise DataError(f"{dataset} is not a Shardwright dataset: it has no {MANIFEST}.") from None
    except ValueError as error:
        raise DataError(f"{path} is not valid JSON: {error}") from error
    version = stored.get("format_version") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise DataError(f"{path} is not a Shardwright manifest: it has no format_version.")
    if version > FORMAT_VERSION:
        raise NewerFormat(
            f"{path} has format version {version}, and this Shardwright reads up to {FORMAT_VERSION}. Upgrade it."
        )
    try:
        return Manifest.model_validate(stored)
    except ValidationError as error:
        fault = error.errors()[0]
        raise DataError(f"{path}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from error


def not_as_listed(path: str) -> DataError:
    return DataError(f"{path} is not the file that the manifest lists. {OPEN_AGAIN}")


def listed_file(path: str, listed: FileInfo) -> storage.File:
    """Describes a file of a dataset, or raises `DataError` if it is missing or has another size."""
    if (file := storage.stat(path)) is None:
        raise DataError(f"{path} is missing. {OPEN_AGAIN}")
    if file.size != listed.bytes and storage.size(path) != listed.bytes:
        raise not_as_listed(path)
    return file


def require_contents(path: str, listed: FileInfo) -> None:
    """Raises `DataError` unless a file has the listed SHA-256. It is read again only when it has changed."""
    if _remembered_sha256(path, listed_file(path, listed).stamp) != listed.sha256:
        raise not_as_listed(path)


@lru_cache(maxsize=1 << 14)
def _remembered_sha256(path: str, stamp: str) -> str:
    return sha256_of(path)


def sha256_of(path: str) -> str:
    with storage.open(path) as file:
        return str(hashlib.file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]  # It has `readinto`.
