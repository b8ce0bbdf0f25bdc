"""Identifies work by all that shapes its records, so that it is reused exactly when it would come out the same.

A recipe's id covers its code, options, libraries and steps. A source has two ids. Its `source_id` follows from a
listing alone, and is the shortcut. Its `contents_id` takes reading its files, and stays the same when INPUT is moved.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import xxhash

from shardwright.formats import DataError, heartbeat, storage
from shardwright.formats.names import as_text, is_stray
from shardwright.formats.storage.local import without_inode_time
from shardwright.formats.storage.store import BROKEN_LINK, FOLDER_STAMP, size_in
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
    numbers = {path: number for number, path in enumerate(paths) if path}
    for path in sorted(numbers, key=len, reverse=True):
        portable = portable.replace(ascii(path)[1:-1], f"<{numbers[path]}>")
    description = record_hash(portable)
    listed = record_hash(f"{exact}{source.stamp!a}")
    return description, description & DESCRIPTION_BITS | listed & ~DESCRIPTION_BITS


def contents_id(description: int, stamp: Mapping[str, str] | str, at_hand: Mapping[str, bytes] | None = None) -> int:
    """Reads those of the source's files that are not `at_hand`.

    In a bucket a stamp follows from the contents already, so nothing is read there.
    """
    if isinstance(stamp, str):
        return record_hash(f"{description}:{stamp!a}")
    contents = [str(description)]
    for path, own in stamp.items():
        if storage.is_remote(path):
            contents.append(own)
        elif own.startswith(FOLDER_STAMP):
            contents.append(_hash_folder(path, own))
        else:
            data = at_hand.get(path) if at_hand else None
            contents += without_inode_time(own), xxhash.xxh3_128_hexdigest(data) if data else _hash_file(path, own)
    return record_hash(" ".join(contents))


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


@lru_cache(maxsize=4096)  # Many sources may share one folder of frames.
def _hash_folder(path: str, stamp: str) -> str:
    files: list[storage.File] = []
    with suppress(PermissionError):
        files = sorted(file for file in storage.files(path) if not is_stray(file.name))
    hashes = [_hash_file(storage.join(path, file.name), file.stamp) for file in files]
    return digest([(file.name, without_inode_time(file.stamp)) for file in files], hashes)


@lru_cache(maxsize=4096)  # Many synthetic samples draw the same photos.
def _hash_file(path: str, stamp: str) -> str:
    if stamp.endswith(BROKEN_LINK):
        return BROKEN_LINK
    hashed, size = xxhash.xxh3_128(), size_in(stamp)
    # A folder may hold many small files, for which a buffer would cost as much as reading does.
    with suppress(FileNotFoundError, PermissionError), open(path, "rb", buffering=0) as file:
        for start in range(0, size, _READ_BYTES):
            hashed.update(file.read(min(_READ_BYTES, size - start)))
            heartbeat.beat()
    return hashed.hexdigest()
