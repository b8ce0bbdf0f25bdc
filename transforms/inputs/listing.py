"""Lists INPUT for every kind, and stamps the files that a source reads."""

import os
import pickle
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from itertools import accumulate

from shardwright.dataset.index import INDEX_FOLDER
from shardwright.dataset.manifest import BUILD_FOLDER, MANIFEST, REJECTS, NewerFormat, read_manifest
from shardwright.formats import DataError, UsageError, storage
from shardwright.formats.names import as_text, is_image, is_stray, is_video
from shardwright.formats.storage.archives.members import is_archive
from shardwright.formats.storage.store import BROKEN_LINK
from shardwright.transforms.inputs.split_names import split_folders
from shardwright.transforms.inputs.split_names import split_of as split_of
from shardwright.transforms.recipe import Inventory, Source, Spec

Stamps = dict[str, str]
"""A `Source.stamp`, or a part of one."""


class _SharedFolder(storage.Folder):
    """What is left of a folder that also holds files of a dataset."""


def existing_input(input: str | os.PathLike[str]) -> str:
    """The absolute path of INPUT, which must be a folder, a file, or a path in an archive."""
    root = storage.absolute(input)
    if not (storage.is_folder(root) or storage.stat(root) or split_at_archive(root)):
        raise UsageError(f"INPUT {root} does not exist.")
    return root


def split_at_archive(path: str) -> tuple[str, str] | None:
    """Returns the archive that an absolute path names or leads into, and the rest of the path."""
    for start in accumulate(path.split("/"), "{}/{}".format):
        if is_archive(start) and storage.stat(start):
            return start, path.removeprefix(start).strip("/")
    return None


def skip_nothing(path: str) -> bool:
    return False


class KeptListing:
    """Holds what `list_input` gave, each folder as a pickle, since an object for each file would not scale."""

    def __init__(self, root: str, skip: Callable[[str], bool]) -> None:
        self.top, folders = list_input(root, skip)
        self._question = root, skip
        self._pickles = [pickle.dumps((type(each), each.name, list(map(tuple, each.files)))) for each in folders]

    def __iter__(self) -> Iterator[storage.Folder]:
        for make_folder, name, files in map(pickle.loads, self._pickles):
            yield make_folder(name, list(map(storage.File._make, files)))

    @contextmanager
    def reused(self) -> Iterator[None]:
        """Answers for the store within the block, so that INPUT is listed once however often a kind looks at it."""
        token = _kept.set({self._question: self})
        try:
            yield
        finally:
            _kept.reset(token)


_kept: ContextVar[Mapping[tuple[str, Callable[[str], bool]], KeptListing]] = ContextVar("kept")


def folders_in(top: str, skip: Callable[[str], bool]) -> Iterator[storage.Folder]:
    """Yields the folders under `top`, without strays or any dataset's files. `skip` is asked about absolute paths."""
    kept = _kept.get({}).get((top, skip))
    return iter(kept) if kept and kept.top == top else _list_folders(top, skip)


def _list_folders(top: str, skip: Callable[[str], bool]) -> Iterator[storage.Folder]:
    """A manifest is read only if something else of a dataset lies beside it, so other folders cost no request."""
    likely_datasets: set[str] = set()

    def is_skipped(name: str) -> bool:
        parent, own_name = posixpath.split(name)
        if own_name in (INDEX_FOLDER, BUILD_FOLDER):
            likely_datasets.add(parent)
        return is_stray(own_name) or skip(storage.join(top, name))

    # A walk may reach a folder of shards before their manifest, so any folder that could be one waits for the end.
    waiting: list[storage.Folder] = []
    for listed in storage.walk(top, is_skipped):
        folder = storage.Folder(listed.name, [file for file in listed.files if not is_stray(file.name)])
        if all(is_image(file.name) or is_video(file.name) for file in folder.files):
            yield folder
        else:
            waiting.append(folder)
    in_datasets: set[str] = set()
    for folder in waiting:
        names = {file.name for file in folder.files}
        if MANIFEST in names and (REJECTS in names or folder.name in likely_datasets):
            paths = _paths_in_dataset(storage.join(top, folder.name))
            in_datasets.update(posixpath.join(folder.name, path) for path in paths)
    for folder in waiting:
        kept = [file for file in folder.files if posixpath.join(folder.name, file.name) not in in_datasets]
        yield folder if len(kept) == len(folder.files) else _SharedFolder(folder.name, kept)


def _paths_in_dataset(folder: str) -> list[str]:
    try:
        return read_manifest(folder).paths
    except NewerFormat:
        raise
    except DataError:  # It is some other program's manifest.
        return []


def file_stamps(path: str, file: storage.File | None) -> Stamps:
    """Stamps the file at an absolute path, unless it is absent."""
    return {path: file.stamp} if file and file.version != BROKEN_LINK else {}


def folder_stamps(top: str, folder: storage.Folder) -> Stamps:
    """Stamps a folder that `folders_in` gave. Beside a dataset, which changes on its own, it stamps each file."""
    path = storage.join(top, folder.name)
    if not isinstance(folder, _SharedFolder):
        return {path: folder.stamp}
    stamps: Stamps = {}
    for file in sorted(folder.files, key=lambda file: file.name):
        stamps |= file_stamps(storage.join(path, file.name), file)
    return stamps


class Tree:
    """A listing that can be looked up by paths relative to its `top`.

    Attributes:
        files: Each folder's files by name. It has the folders that hold only other folders too.
        subfolders: The names of the folders in each.
    """

    def __init__(self, top: str, folders: Iterable[storage.Folder]) -> None:
        self.top = top
        self._folders = {folder.name: folder for folder in folders}
        self.subfolders: defaultdict[str, set[str]] = defaultdict(set)
        for path in self._folders:
            while path:
                path, name = posixpath.split(path)
                self.subfolders[path].add(name)
        self.files: dict[str, dict[str, storage.File]] = {path: {} for path in self.subfolders}
        for path, folder in self._folders.items():
            self.files[path] = {file.name: file for file in folder.files}

    def stamps(self, folder: str, names: Iterable[str]) -> Stamps:
        """Stamps those files and folders under `folder` that exist, in the order given."""
        stamps: Stamps = {}
        for name in names:
            relative = posixpath.join(folder, name)
            path = storage.join(self.top, relative)
            parent, own_name = posixpath.split(relative)
            if relative in self._folders:
                stamps |= folder_stamps(self.top, self._folders[relative])
            elif any(map(is_stray, name.split("/"))):  # The listing passed over it.
                stamps |= file_stamps(path, storage.stat(path))
            else:
                stamps |= file_stamps(path, self.files.get(parent, {}).get(own_name))
        return stamps


def with_folder_splits(sources: Sequence[Source[Spec]]) -> list[Source[Spec]]:
    """Puts each source that has no split yet in that of its folders, such as `val/` or `drives/city_test/`."""
    splits = split_folders({posixpath.dirname(source.name) for source in sources})
    return [replace(source, split=source.split or split_of(source.name, splits)) for source in sources]


def find_files(
    root: str, extensions: Sequence[str], skip: Callable[[str], bool] = skip_nothing, cost_s: float = 0.05
) -> Inventory[str]:
    """Makes a source of each file with one of the extensions, in any case. Its `spec` is its absolute path."""
    top, folders = list_input(root, skip)
    sources = []
    for folder in folders:
        for file in folder.files:
            if file.name.lower().endswith(tuple(extensions)):
                name = posixpath.join(folder.name, file.name)
                path = storage.join(top, name)
                sources.append(Source(as_text(name), path, file_stamps(path, file), cost_s))
    return Inventory(with_folder_splits(sources), f"files that end in {' '.join(sorted(extensions))}")


def list_input(root: str, skip: Callable[[str], bool]) -> tuple[str, Iterable[storage.Folder]]:
    """The folder that names are relative to, and what it holds. INPUT may be a single file."""
    if file := storage.stat(root):
        return posixpath.dirname(root), [storage.Folder("", [file])]
    return root, folders_in(root, skip)
