"""What Shardwright has published in a folder: which files are its own to replace, and which are still intact."""

import posixpath
from collections.abc import Collection

from pydantic import BaseModel

from shardwright.dataset.manifest import FileInfo, Manifest, NewerFormat, read_manifest
from shardwright.formats import DataError, UsageError, storage
from shardwright.transforms.engine.state import BuildFolder, load, save
from shardwright.transforms.engine.summary import Summary
from shardwright.transforms.hashing import digest

UNPUBLISHED_REJECTS = "unpublished-rejects.jsonl"


class Ledger(BaseModel, frozen=True):
    """Holds what is known of the dataset but cannot be in its manifest, which is the same on every machine.

    Attributes:
        owned: Further files that are Shardwright's own, while it replaces one dataset by another.
        stamps: Of the dataset's files, as they were published.
        fingerprints: Those of the plan which gave the dataset. There are none if that plan could give another.
        split_file: The digest of its `--split-file`.
    """

    owned: frozenset[str] = frozenset()
    stamps: dict[str, str] = {}
    fingerprints: frozenset[str] = frozenset()
    split_file: str = ""
    summary: Summary | None = None


def read_ledger(folder: BuildFolder) -> Ledger:
    return load(folder.path("published.json"), Ledger) or Ledger()


def write_ledger(folder: BuildFolder, ledger: Ledger) -> None:
    save(folder.path("published.json"), ledger, durable=True)


def manifest(folder: BuildFolder) -> Manifest | None:
    try:
        return read_manifest(folder.output)
    except NewerFormat:
        raise
    except DataError:
        return None


def name_of(dataset: Manifest) -> str:
    """Returns a name for the files that go with this very dataset, and that no other can be taken for."""
    return digest(dataset.in_place().to_bytes())


def footer_path(folder: BuildFolder, dataset: Manifest) -> str:
    """Returns the path of the part that says which source made each of the dataset's records."""
    return folder.path("footers", name_of(dataset))


def note_owned(folder: BuildFolder, paths: Collection[str]) -> None:
    """Claims files before they are written, so that an interrupted publish can be finished or tidied up."""
    write_ledger(folder, read_ledger(folder).model_copy(update={"owned": _owned(folder).union(paths)}))


def _owned(folder: BuildFolder) -> frozenset[str]:
    current = manifest(folder)
    return read_ledger(folder).owned.union(current.in_place().paths if current else ())


def require_replaceable(folder: BuildFolder, paths: Collection[str]) -> None:
    if foreign := sorted(stamps_of(folder, paths).keys() - _owned(folder)):
        raise UsageError(
            f"{storage.join(folder.output, foreign[0])} is in the way, and this Shardwright did not write it. "
            "Move it, or choose another OUTPUT."
        )


def intact_files(folder: BuildFolder) -> set[str]:
    """Returns the published files that nobody has touched since, and in which no damage was found."""
    stamps = read_ledger(folder).stamps
    now, damaged = stamps_of(folder, stamps), _damage_marks(folder)
    return {path for path, stamp in stamps.items() if now.get(path) == stamp and digest(path) not in damaged}


def note_damaged(folder: BuildFolder, path: str) -> None:
    """Has the next plan do the work in a published shard again. The shard stays until a new one replaces it."""
    storage.write(folder.path("damaged", digest(path)), b"")


def damaged_files(folder: BuildFolder, files: Collection[FileInfo]) -> set[str]:
    present, damaged = stamps_of(folder, [file.path for file in files]), _damage_marks(folder)
    return {file.path for file in files if file.path not in present or digest(file.path) in damaged}


def stamps_of(folder: BuildFolder, paths: Collection[str]) -> dict[str, str]:
    """Returns the stamps of those paths that exist. It lists their folders, which saves a request for each."""
    present = {
        posixpath.join(parent, file.name): file.stamp
        for parent in set(map(posixpath.dirname, paths))
        for file in storage.files(storage.join(folder.output, parent))
    }
    return {path: present[path] for path in paths if path in present}


def _damage_marks(folder: BuildFolder) -> set[str]:
    return {file.name for file in storage.files(folder.path("damaged"))}
