"""Finds and reads TFRecord files that other tools wrote, and guesses their splits from their names."""

import os
import re
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import BinaryIO

from shardwright.dataset.manifest import BUILD_FOLDER, MANIFEST, REJECTS
from shardwright.formats import DataError, UsageError, storage, tfrecord
from shardwright.formats.deflate import Compression
from shardwright.formats.names import is_stray, natural_key
from shardwright.schemas.encoding.wire import Features, parse
from shardwright.schemas.errors import SchemaError

_RECORD_SUFFIX = re.compile(r"\.(tfrec|tfrecords?|records?)(-\d+-of-\d+)?(\.(gz|gzip|zz|zlib))?$", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?[]")

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

UNKNOWN = "other"
"""The split of files that name none, among files that do."""

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("eval", "evaluation"), "eval"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def listed(paths: Paths) -> list[str]:
    """One path or several, as a list."""
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def is_dataset(path: str) -> bool:
    """Whether a folder is a dataset or part of one. One that lacks its manifest must not pass as loose files."""
    return storage.is_folder(path) and (
        any(storage.stat(storage.join(path, name)) for name in (MANIFEST, REJECTS))
        or storage.is_folder(storage.join(path, BUILD_FOLDER))
    )


def find_files(path: str) -> dict[str, int]:
    """The files that a path names, in natural order, with their sizes. It is a pattern only if nothing has its name."""
    if file := storage.stat(path):
        return {path: file.size}
    if storage.is_folder(path):
        found = {name: size for name, size in _matching(path, ["**", "*"]).items() if holds_records(name)}
        fault = f"this folder has no {MANIFEST} and no TFRecord file"
    elif (start := _start_of_pattern(path)) is not None:
        found, fault = _matching(path[:start], path[start:].split("/")), "no file matches this pattern"
    else:
        found, fault = {}, "there is no such file or folder"
    if not found:
        raise UsageError(f"{path}: {fault}. Give a dataset's folder, or TFRecord files.")
    return {name: found[name] for name in sorted(found, key=natural_key)}


def _start_of_pattern(path: str) -> int | None:
    """Where the first name with a wildcard starts, passing over folders that really have such a name, as `run[1]`."""
    for wildcard in _WILDCARD.finditer(path):
        end = path.find("/", wildcard.start())
        if end < 0 or not storage.is_folder(path[:end]):
            return path.rfind("/", 0, wildcard.start()) + 1
    return None


def _matching(top: str, pattern: Sequence[str]) -> dict[str, int]:
    def skip(folder: str) -> bool:
        parts = folder.split("/")
        return is_stray(parts[-1]) or not any(_matches(parts, pattern[:end]) for end in range(1, len(pattern) + 1))

    return {
        storage.join(top, folder.name, file.name): file.size
        for folder in storage.walk(top or ".", skip)
        for file in folder.files
        if not is_stray(file.name) and _matches(storage.join(folder.name, file.name).split("/"), pattern)
    }


def _matches(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return any(_matches(parts[start:], pattern[1:]) for start in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def holds_records(path: str) -> bool:
    """Whether a file is named like a TFRecord file, or starts with a sound record."""
    if _RECORD_SUFFIX.search(path):
        return True
    try:
        with closing(read_file(path)) as records:
            return next(records, None) is not None
    except (DataError, FileNotFoundError):
        return False


def guess_splits(files: Iterable[str]) -> dict[str, list[str]]:
    """The files of each split, `train` first. Where no file names a split, all are `train`."""
    paths = {file: storage.absolute(file) for file in files}
    shared = os.path.commonprefix(list(paths.values())).rpartition("/")[0]  # noqa: RUF071 (commonpath breaks URLs)
    named = {file: _splits_in(path[len(shared) :]) for file, path in paths.items()}
    _drop_shared_words(list(named.values()))
    by_folder = {file: _split_folders(path[len(shared) :]) for file, path in paths.items()}
    if len({own[-1] for own in by_folder.values() if own}) > 1:  # Then train/crash_test.tfrecord is in train.
        named |= {file: own for file, own in by_folder.items() if own}
    fallback = UNKNOWN if any(named.values()) else _SPLITS.get(shared.rpartition("/")[2].lower(), "train")
    splits: dict[str, list[str]] = {split: [] for split in (*_SPLITS.values(), UNKNOWN)}
    for file, words in named.items():
        splits[words[-1] if words else fallback].append(file)
    return {split: own for split, own in splits.items() if own}


def files_of(splits: Mapping[str, list[str]], split: str) -> list[str]:
    if split not in splits:
        raise UsageError(f"No file is named for the split {split!r}. The names give {', '.join(splits)}.")
    return splits[split]


def _drop_shared_words(named: list[list[str]]) -> None:
    """The words that all paths start or end with, as in test_run-train and test_run-val, tell no file from another."""
    if len(set(map(tuple, named))) <= 1:
        return
    for end in (0, -1):
        while all(len(words) > 1 for words in named) and len({words[end] for words in named}) == 1:
            for words in named:
                del words[end]


def _split_folders(path: str) -> list[str]:
    return [_SPLITS[folder] for folder in path.lower().split("/")[:-1] if folder in _SPLITS]


def _splits_in(path: str) -> list[str]:
    return [_SPLITS[word] for word in map(str.lower, _WORD.findall(path)) if word in _SPLITS]


@dataclass(frozen=True, slots=True)
class LocatedRecord:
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


def read_file(path: str) -> Generator[LocatedRecord, None, None]:
    with storage.open(path) as file:
        compression = compression_of(file)
        try:
            for number, stored in enumerate(tfrecord.read_records(file, compression)):
                yield LocatedRecord(path, compression, number, stored.offset, stored.payload)
        except tfrecord.DamagedRecord as error:
            raise DataError(f"{path}, {error}") from error


def compression_of(file: BinaryIO) -> Compression:
    """Detects a file's compression, and leaves it at its start."""
    compression = tfrecord.detect_compression(file.read(tfrecord.HEADER_BYTES))
    file.seek(0)
    return compression
