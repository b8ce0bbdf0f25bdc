"""Identifies work by all that shapes its records, so that it is reused exactly when it would come out the same.

A recipe's id covers its code, options, libraries and steps. A source has two ids. Its `source_id` follows from a
listing alone, and is the shortcut. Its `contents_id` takes reading its files, and stays the same when INPUT is moved.
"""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import xxhash

from shardwright.formats import DataError, heartbeat, storage
from shardwright.formats.names import as_text, is_stray
from shardwright.formats.storage.store import BROKEN_LINK, FOLDER_STAMP
from shardwright.formats.threads import map_requests
from shardwright.transforms.engine.versions import CODE, version_of
from shardwright.transforms.hashing import digest, record_hash
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Recipe, Source
from shardwright.transforms.users_code import users_code

DESCRIPTION_BITS = 0xFFFFFF << 40
"""These bits of a `source_id` come from the description alone, and so hint at the sources that may only have moved."""

_READ_BYTES = 1 << 20


def versions_of(recipe: Recipe[Any, Any] | None, options: WriteOptions) -> dict[str, str]:
    """Returns the versions of all code that can change a record's stored bytes."""
    compressors = ("isal", "zlib-ng") if options.compression != "none" else ()
    return {name: version_of(name) for name in (CODE, *(recipe.libraries if recipe else ()), *compressors)}


def recipe_id(recipe: Recipe[Any, Any], options: WriteOptions, step_ids: Sequence[str] = ()) -> str:
    made_with = digest(
        recipe.version,
        users_code(type(recipe), type(recipe).__module__).digest(),
        list(step_ids),
        sorted(recipe.options.items()),
        recipe.schema and recipe.schema.to_json(),
        options.compression != "none" and (options.compression, options.compression_level),
        versions_of(recipe, options),
    )
    return f"{recipe.kind}-{made_with}"


def describe_source(source: Source[Any], root: str) -> tuple[int, int]:
    """Returns a hash of the source's description, which holds wherever INPUT lies, and its `source_id`."""
    exact = portable = ascii((None if source.row else source.name, source.spec))
    paths = [root] if isinstance(source.stamp, str) else [*source.stamp, root]
    for number, path in sorted(enumerate(filter(None, paths)), key=lambda numbered: -len(numbered[1])):
        portable = portable.replace(ascii(path)[1:-1], f"<{number}>")
    description = record_hash(portable)
    listed = record_hash(ascii((exact, source.stamp)))
    return description, description & DESCRIPTION_BITS | listed & ~DESCRIPTION_BITS


def contents_id(description: int, stamp: Mapping[str, str] | str) -> int:
    """Reads the source's files. In a bucket a stamp follows from the contents already, so nothing is read there."""
    contents = [stamp] if isinstance(stamp, str) else [_contents(*listed) for listed in stamp.items()]
    return record_hash(ascii((description, contents)))


def require_unchanged(stamps: Sequence[Mapping[str, str] | str]) -> None:
    """Raises `DataError` if a file or folder is no longer as it was listed."""
    listed = {path: stamp for own in stamps if not isinstance(own, str) for path, stamp in own.items()}
    changes = map_requests(_has_changed, listed.items(), next(iter(listed), ""))
    for path, has_changed in zip(listed, changes, strict=True):
        heartbeat.beat()
        if has_changed:
            raise input_changed(path)


def input_changed(path: str) -> DataError:
    return DataError(
        f"{as_text(path)} was changed, moved or removed during the build. Run the build again once INPUT is at rest, "
        "which reuses the finished work."
    )


def _has_changed(listed: tuple[str, str]) -> bool:
    path, stamp = listed
    with suppress(PermissionError):  # Its source is rejected, and tried again by the next build.
        if stamp.startswith(FOLDER_STAMP):
            return storage.Folder("", storage.files(path)).stamp != stamp
        if not stamp.endswith(BROKEN_LINK):
            return getattr(storage.stat(path), "stamp", None) != stamp
    return False


@lru_cache(maxsize=4096)  # Many synthetic samples draw the same photos.
def _contents(path: str, stamp: str) -> str:
    if storage.is_remote(path):
        return stamp
    hashed = xxhash.xxh3_128()
    files = [path]
    if stamp.startswith(FOLDER_STAMP):
        with suppress(FileNotFoundError, PermissionError):
            files = sorted(entry.path for entry in os.scandir(path) if entry.is_file() and not is_stray(entry.name))
    for name in files:  # A folder may hold many small files, for which a buffer would cost as much as reading does.
        with suppress(FileNotFoundError, PermissionError), open(name, "rb", buffering=0) as file:
            found = os.fstat(file.fileno())
            hashed.update(ascii((name.removeprefix(path), found.st_size, found.st_mtime_ns)).encode())
            for start in range(0, found.st_size, _READ_BYTES):
                hashed.update(file.read(min(_READ_BYTES, found.st_size - start)))
                heartbeat.beat()
    return hashed.hexdigest()
