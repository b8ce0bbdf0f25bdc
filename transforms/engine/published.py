"""What Shardwright has published in a folder: the files that are its own to replace, and the splits still intact."""

import json
import posixpath
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress

from pydantic import BaseModel

from shardwright.dataset.manifest import REJECTS, Manifest, NewerFormat, SplitInfo, read_manifest
from shardwright.formats import storage
from shardwright.formats.errors import DataError, UsageError
from shardwright.transforms.engine.folder import BuildFolder, load, save
from shardwright.transforms.engine.run import WORK_FOLDER, Run
from shardwright.transforms.hashing import digest

UNPUBLISHED_REJECTS = "unpublished-rejects.jsonl"


class _Split(BaseModel, frozen=True):
    info: SplitInfo
    stamp: str


class _Ledger(BaseModel, frozen=True):
    """`splits` go by their fingerprints."""

    owned: frozenset[str] = frozenset()
    splits: dict[str, _Split] = {}


def _ledger(folder: BuildFolder) -> _Ledger:
    return load(folder.path("published.json"), _Ledger) or _Ledger()


def manifest(folder: BuildFolder) -> Manifest | None:
    try:
        return read_manifest(folder.output)
    except NewerFormat:
        raise
    except DataError:
        return None


def owned(folder: BuildFolder) -> frozenset[str]:
    current = manifest(folder)
    return _ledger(folder).owned.union(current.paths if current else ())


def claim(folder: BuildFolder, paths: Iterable[str]) -> None:
    """Notes files as Shardwright's before they are written, so that they stay so while there is no manifest."""
    ledger = _Ledger(owned=owned(folder).union(paths), splits=_ledger(folder).splits)
    save(folder.path("published.json"), ledger, durable=True)


def record(folder: BuildFolder, paths: Iterable[str], splits: Mapping[str, SplitInfo]) -> None:
    """Notes the dataset that is now in place, with its splits by fingerprint."""
    stamped = {mark: _Split(info=info, stamp=_stamp(folder, info)) for mark, info in splits.items()}
    save(folder.path("published.json"), _Ledger(owned=frozenset(paths), splits=stamped))


def intact_splits(folder: BuildFolder) -> dict[str, SplitInfo]:
    """The published splits whose files nobody has touched since, by fingerprint."""
    splits = _ledger(folder).splits
    return {mark: split.info for mark, split in splits.items() if _stamp(folder, split.info) == split.stamp}


def require_replaceable(folder: BuildFolder, paths: Collection[str]) -> None:
    if foreign := sorted(_stamps(folder, paths).keys() - owned(folder)):
        raise UsageError(
            f"{storage.join(folder.output, foreign[0])} is in the way, and this Shardwright did not write it. "
            "Move it, or choose another OUTPUT."
        )


def known_rejects(run: Run) -> set[tuple[str, str]]:
    """The source and reason of each reject of the last dataset published here, or else from this cache."""
    for path in (storage.join(run.output, REJECTS), last_rejects_path(run)):
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError):
            return {(line["source"], line["reason"]) for line in map(json.loads, storage.read(path).splitlines())}
    return set()


def last_rejects_path(run: Run) -> str:
    return storage.join(run.cache, WORK_FOLDER, f"{run.recipe.kind}-last-rejects.jsonl")


def _stamp(folder: BuildFolder, split: SplitInfo) -> str:
    return digest(sorted(_stamps(folder, [file.path for file in (*split.shards, split.index)]).items()))


def _stamps(folder: BuildFolder, paths: Collection[str]) -> dict[str, str]:
    """Of those paths that exist. It lists their folders, as asking for each would be a request per shard."""
    present = {
        posixpath.join(parent, file.name): file.stamp
        for parent in set(map(posixpath.dirname, paths))
        for file in storage.files(storage.join(folder.output, parent))
    }
    return {path: present[path] for path in paths if path in present}
