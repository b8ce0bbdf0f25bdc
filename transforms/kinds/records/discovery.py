"""Finds the datasets, or else the TFRecord files, that some paths name."""

import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from shardwright.dataset.foreign import holds_records
from shardwright.dataset.index import INDEX_FOLDER
from shardwright.dataset.manifest import BUILD_FOLDER, MANIFEST, REJECTS, Manifest, NewerFormat, read_manifest
from shardwright.formats import DataError, UsageError, storage
from shardwright.formats.names import as_text, is_image, is_stray, is_video, natural_key
from shardwright.transforms.inputs.listing import existing_input
from shardwright.transforms.inputs.selection import NoInput


@dataclass(frozen=True)
class FoundDataset:
    name: str
    path: str
    manifest: Manifest


@dataclass(frozen=True)
class FoundFile:
    name: str
    path: str
    listed: storage.File


@dataclass
class Found:
    """Only one of the lists has entries. Their names are relative to INPUT, or to the folder that holds all INPUTs."""

    datasets: list[FoundDataset] = field(default_factory=list)
    files: list[FoundFile] = field(default_factory=list)


def find_inputs(paths: Sequence[str], skip: Callable[[str], bool]) -> Found:
    """Each path is a dataset, a TFRecord file, or a folder with either. `skip` tells the build's own folders."""
    roots = list(dict.fromkeys(map(existing_input, paths)))
    inputs: dict[str, Manifest | storage.File] = {}
    for root in roots:
        if skip(root):
            raise UsageError(f"{root} is both INPUT and OUTPUT. Build into another folder, so that nothing is lost.")
        own = dict(_inputs_in(root, skip))
        if not own:
            raise NoInput(f"No input found in {root}. Looked for datasets and TFRecord files.")
        inputs |= {path: own[path] for path in sorted(own, key=lambda path: natural_key(as_text(path)))}
    top, found = _shared_folder(roots, is_input=roots[0] in inputs), Found()
    for path, each in inputs.items():
        name = as_text(path.removeprefix(top).lstrip("/"))
        if isinstance(each, Manifest):
            found.datasets.append(FoundDataset(name, path, each))
        else:
            found.files.append(FoundFile(name, path, each))
    if found.datasets and found.files:
        raise UsageError(
            f"INPUT has both datasets, such as {found.datasets[0].name}, and TFRecord files without a manifest, such "
            f"as {found.files[0].name}. Build the files into a dataset of their own first, or name only the datasets."
        )
    return found


def _shared_folder(roots: Sequence[str], *, is_input: bool) -> str:
    if len(roots) == 1 and not is_input:
        return roots[0]
    return os.path.commonprefix(roots).rpartition("/")[0]  # noqa: RUF071 (commonpath breaks URLs)


def _inputs_in(root: str, skip: Callable[[str], bool]) -> Iterator[tuple[str, Manifest | storage.File]]:
    if not storage.is_folder(root) and (file := storage.stat(root)):
        if posixpath.basename(root) == MANIFEST:
            raise UsageError(f"{root} is a manifest. Give the folder of its dataset.")
        yield root, file
        return
    if manifest := _manifest_in(root):
        yield root, manifest
        return
    candidates: set[str] = set()

    def is_skipped(name: str) -> bool:
        parent, own_name = posixpath.split(name)
        if own_name == BUILD_FOLDER:
            candidates.add(parent)
        return is_stray(own_name) or skip(storage.join(root, name))

    folders = list(storage.walk(root, is_skipped))
    candidates |= {folder.name for folder in folders if any(file.name in (MANIFEST, REJECTS) for file in folder.files)}
    datasets: list[str] = []
    for name in sorted(candidates - {""}):
        if not _is_within(name, datasets) and (manifest := _manifest_in(storage.join(root, name))):
            datasets.append(name)
            yield storage.join(root, name), manifest
    for folder in (folder for folder in folders if not _is_within(folder.name, datasets)):
        for file in folder.files:
            path = storage.join(root, folder.name, file.name)
            if not (is_stray(file.name) or is_image(file.name) or is_video(file.name)) and holds_records(path):
                yield path, file


def _is_within(name: str, folders: Sequence[str]) -> bool:
    return any(f"{name}/".startswith(f"{folder}/") for folder in folders)


def _manifest_in(folder: str) -> Manifest | None:
    """Raises `DataError` for a dataset that is unfinished or damaged, which must not pass as loose files."""
    try:
        return read_manifest(folder)
    except NewerFormat:
        raise
    except DataError:
        has_lists = storage.stat(storage.join(folder, REJECTS)) and storage.files(storage.join(folder, INDEX_FOLDER))
        if has_lists or storage.is_folder(storage.join(folder, BUILD_FOLDER)):
            raise
    return None
