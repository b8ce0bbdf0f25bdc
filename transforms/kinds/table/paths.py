"""Finds the files that cells name."""

import posixpath
from contextlib import suppress

from shardwright.formats import storage
from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import name_of
from shardwright.formats.names import as_text


def locate(folder: str, cell: str) -> str:
    """The absolute path. A table is data, so it cannot lead out of the bucket, or off the disk, that `folder` is on."""
    cell = cell.strip().replace("\\", "/")
    store, inside = _store_and_path(folder)
    if storage.is_remote(cell):
        named, cell = _store_and_path(cell)
    else:
        named = "" if cell.startswith("/") else store
    if named != store:
        raise BadInput("invalid", "it lies in another store than the field's folder. Give that with path: in --schema.")
    if "\0" in cell or max(map(len, cell.encode().split(b"/"))) > 255:
        raise BadInput("invalid", "no file can have such a name.")
    return store + posixpath.normpath(posixpath.join(inside, cell))


def _store_and_path(path: str) -> tuple[str, str]:
    if not storage.is_remote(path):
        return "", path
    scheme, _, rest = path.partition("://")
    bucket, _, key = rest.partition("/")
    return f"{scheme}://{bucket}", f"/{key}"


class Neighbours:
    """Lists each folder once, to find its files and to name the one that a wrong path probably means."""

    def __init__(self) -> None:
        self._folders: dict[str, dict[str, list[storage.File]]] = {}

    def like(self, path: str) -> list[storage.File]:
        """The files that differ from the path at most in letter case and extension."""
        name = posixpath.basename(path).casefold()
        if (folder := posixpath.dirname(path)) not in self._folders:
            by_stem = self._folders[folder] = {}
            with suppress(NotADirectoryError, PermissionError):
                for file in sorted(storage.files(folder), key=lambda file: file.name):
                    by_stem.setdefault(posixpath.splitext(file.name.casefold())[0], []).append(file)
        stems = dict.fromkeys([name, posixpath.splitext(name)[0]])
        return [file for stem in stems for file in self._folders[folder].get(stem, ())]

    def find(self, path: str) -> storage.File:
        """Describes the file, or raises `BadInput`."""
        near = self.like(path)
        exact = next((file for file in near if file.name == posixpath.basename(path)), None)
        if file := exact or (near and storage.stat(path)):  # Some file systems ignore letter case.
            return file
        names = " or ".join(as_text(file.name) for file in near[:3])
        raise BadInput("missing", f"{name_of(path)} does not exist." + (f" Did you mean {names}?" if names else ""))
