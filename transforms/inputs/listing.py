"""What every job's search for sources shares."""

import hashlib
import os
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence

from shardwright.formats import storage
from shardwright.formats.errors import UsageError
from shardwright.formats.names import as_text, is_stray
from shardwright.transforms.inputs.split_file import USUAL_SPLITS
from shardwright.transforms.recipe import Inventory, Source


def existing_input(input: str | os.PathLike[str]) -> str:
    """The absolute path of INPUT, which must be a folder or a file."""
    root = storage.absolute(input)
    if not (storage.is_folder(root) or storage.stat(root)):
        raise UsageError(f"INPUT {root} does not exist.")
    return root


def skip_nothing(path: str) -> bool:
    return False


def folders_in(top: str, skip: Callable[[str], bool]) -> Iterator[storage.Folder]:
    """The folders under `top` without their strays. `skip` is asked about absolute paths."""
    for folder in storage.walk(top, lambda name: is_stray(posixpath.basename(name)) or skip(storage.join(top, name))):
        yield storage.Folder(folder.name, [file for file in folder.files if not is_stray(file.name)])


def stamp_of(files: Iterable[tuple[str, storage.File]]) -> str:
    """One stamp for several files, each with a name that tells it from the others."""
    listing = "\0".join(sorted(f"{as_text(name)}\0{file.stamp}" for name, file in files))
    return hashlib.blake2b(listing.encode(), digest_size=12).hexdigest()


def split_of(name: str) -> str | None:
    """The split of a source in a top folder such as `train/`."""
    top, inside, _ = name.partition("/")
    return USUAL_SPLITS.get(top.lower()) if inside else None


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
                sources.append(Source(as_text(name), storage.join(top, name), file.stamp, cost_s, split=split_of(name)))
    return Inventory(sources, f"files that end in {' '.join(sorted(extensions))}")


def list_input(root: str, skip: Callable[[str], bool]) -> tuple[str, Iterable[storage.Folder]]:
    """The folder that names are relative to, and what it holds. INPUT may be a single file."""
    if file := storage.stat(root):
        return posixpath.dirname(root), [storage.Folder("", [file])]
    return root, folders_in(root, skip)
