"""Opens the archives that INPUT and the options name, and decides where their files lie among the others."""

import os
import posixpath
import re
import shutil
import tempfile
import uuid
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, TypeVar

from shardwright.formats import DataError, UsageError, storage
from shardwright.formats.names import as_text, is_stray, natural_key
from shardwright.formats.storage.archives.archive import Archive, list_archive
from shardwright.formats.storage.archives.catalog import Catalog
from shardwright.formats.storage.archives.members import EXTENSION, Allowance, BadArchive, Member, is_archive
from shardwright.formats.storage.archives.mount import Mount, crc32_of
from shardwright.formats.storage.store import BROKEN_LINK
from shardwright.formats.threads import map_ordered, usable_cores
from shardwright.transforms.inputs.listing import existing_input, skip_nothing, split_at_archive
from shardwright.transforms.inputs.selection import is_wanted
from shardwright.transforms.inputs.split_names import split_mentioned, split_named
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Source

Options = TypeVar("Options", bound=WriteOptions)

SHARD_NUMBER = re.compile(
    r"^[0-9]{5,}$|[-_.]([0-9]{3,}|[0-9]+-of-[0-9]+)$|[-_. ]?(part|shard|chunk|batch)s?[-_. ]?[0-9]+(-of-[0-9]+)?$"
    r"|((?<=data)|(?<=images)|(?<=videos)|(?<=train)|(?<=val)|(?<=test))[-_.][0-9]+$",
    re.IGNORECASE,
)
"""Matches the end of `00042`, `cats-042`, `part2` and `train-2`, but of no class such as `7`, `n01440764` or `c_1`."""

_NOTES = re.compile(r"(readme|licen[cs]e|copying|notice)(\.(txt|md|rst|html|pdf))?", re.IGNORECASE)
_NAMES_A_PATH = re.compile("FILE|DIR|DATASET|INPUT")  # in the word that stands for an option's value
_TIMES_THE_REST = 2  # An archive and the folder that it was unpacked to are about as large as each other.


@dataclass(frozen=True)
class ArchiveFolders:
    """Says where a build keeps the listings of archives, which outlast it, and their plain copies, which do not."""

    listings: str
    copies: str


class Archives:
    """Mounts archives for one build. They can be read for as long as this, or its `mounts`, is held.

    Args:
        exclude: The patterns of `--exclude`. An archive in a folder that matches one is not opened.
        folders: Without them, all is kept in TMPDIR.

    Attributes:
        mounts: Each comes after those that it reads from.
        named: For each archive that INPUT or an option names, what `_mount_file` returned.
    """

    def __init__(self, exclude: Sequence[str] = (), folders: ArchiveFolders | None = None) -> None:
        self.mounts: list[Mount] = []
        self.notices: list[str] = []
        self._choices = WriteOptions(exclude=tuple(exclude))
        self._is_temporary = folders is None
        self._folders = folders or self._temporary_folders()
        self.named: dict[str, tuple[str, str]] = {}
        self._keys: set[str] = set()

    def _temporary_folders(self) -> ArchiveFolders:
        top = storage.join(tempfile.gettempdir(), f"shardwright-{uuid.uuid4().hex}")  # It is made on first use.
        weakref.finalize(self, shutil.rmtree, top, ignore_errors=True)
        return ArchiveFolders(storage.join(top, "listings"), storage.join(top, "copies"))

    def open_path(self, path: str) -> str:
        """Returns the path that reads an archive, or a file or folder in one. Any other is returned as it is."""
        if storage.is_in_archive(path) or not (split := split_at_archive(path)):
            return path
        archive, inner = split
        if archive not in self.named:
            self.named[archive] = self._mount_file(archive)
        root, top = self.named[archive]
        places = [storage.join(top, inner), storage.join(root, inner)] if inner else [root]
        if found := next(filter(_exists, places), None):
            return found
        raise UsageError(f"{as_text(archive)} holds no {as_text(inner) or 'file'}.")

    def open_options(self, options: Options) -> Options:
        """Lets a kind's own options name an archive, a path in one, or a path in a folder of archives that is open."""
        opened = {}
        for name in options.model_fields_set - WriteOptions.model_fields.keys() - {"apply"}:
            value, extra = getattr(options, name), type(options).model_fields[name].json_schema_extra
            if value and isinstance(extra, dict) and _NAMES_A_PATH.search(str(extra.get("metavar"))):
                opened[name] = (
                    self._open_value(value) if isinstance(value, str) else tuple(map(self._open_value, value))
                )
        return options.model_copy(update=opened)

    def _open_value(self, value: str) -> str:
        """Takes `FILE` or `SPLIT=FILE`."""
        split, equals, file = value.partition("=")
        for before, given in [("", value), *([(split + equals, file)] if file else [])]:
            absolute = storage.absolute(given)
            path = self.open_path(absolute)
            for mount in self.mounts:
                inner = mount.root + path.removeprefix(mount.origin)
                if path.startswith(f"{mount.origin}/") and _exists(inner):
                    path = inner
            if path != absolute:
                return before + path
        return value

    def open_folder(self, root: str, skip: Callable[[str], bool]) -> str:
        """Returns the path that reads a folder of archives as if they were unpacked. Any other is returned as it is.

        The archives that come out of those are opened too, as ImageNet's are, but no deeper ones.
        """
        if not storage.is_in_archive(root):
            if not (archives := self._find_archives(root, skip)):
                return root
            root = self._mount_folder(root, archives, skip, None)
            stored_bytes = sum(file.size for file in archives.values())
        else:
            stored_bytes = sum(map(storage.size, self.named))
        inner = self._find_archives(root, skip)
        return self._mount_folder(root, inner, skip, Allowance(stored_bytes)) if inner else root

    def open_input(self, input: str | os.PathLike[str]) -> str:
        """Returns the path that reads INPUT, whatever it is."""
        return self.open_folder(self.open_path(existing_input(input)), skip_nothing)

    def share(self, sources: Iterable[Source[Any]], scratch: str = "") -> None:
        """Makes ready what workers need to read some sources. Only then can the `mounts` be pickled.

        Args:
            scratch: A folder that lasts as long as the workers do. Without `folders`, they need none.
        """
        if not self.mounts:
            return
        paths: Iterable[str] = (path for each in sources if not isinstance(each.stamp, str) for path in each.stamp)
        for mount in reversed(self.mounts):
            paths = mount.make_copies(paths)
        for number, mount in enumerate(self.mounts):
            mount.share(None if self._is_temporary else storage.join(scratch, f"catalog{number}"))
        for file in storage.files(self._folders.listings):
            if file.name not in self._keys:
                storage.delete(storage.join(self._folders.listings, file.name))

    def _find_archives(self, top: str, skip: Callable[[str], bool]) -> dict[str, storage.File]:
        """Returns the archives under a folder by name, or none where they only lie among its data, as backups do."""
        archives, other_bytes = {}, 0
        for folder in _walk(top, skip):
            for file in folder.files:
                name = posixpath.join(folder.name, file.name)
                if _is_aside(file.name) or not is_wanted(as_text(name), self._choices):
                    continue
                if not is_archive(name):
                    other_bytes += file.size
                elif storage.join(top, name) not in self.named:  # An option has opened it, so it is no part of INPUT.
                    archives[name] = file
        return archives if sum(file.size for file in archives.values()) > _TIMES_THE_REST * other_bytes else {}

    def _list(self, path: str, file: storage.File, shared: Allowance | None) -> tuple[Archive, dict[str, Member]]:
        allowance = shared or Allowance(file.size)
        archive, members = list_archive(path, file, allowance, self._folders.listings, self._folders.copies)
        self._keys.add(archive.key)
        return archive, members

    def _mount_file(self, path: str) -> tuple[str, str]:
        """Returns the folder of the archive's name, as which it is read, and the folder that is its own top."""
        file = storage.stat(path)
        assert file
        try:
            archive, members = self._list(path, file, None)
        except BadArchive as error:
            raise DataError(f"{as_text(path)} {error}.") from None
        stem, catalog = _stem(path), Catalog.empty()
        folder = "" if _tops_of(members) == {f"{stem}/"} else stem
        catalog.add_archive(archive, members, folder)
        self.mounts.append(mount := Mount(path, catalog, self._folders.copies))
        return storage.join(mount.root, stem), storage.join(mount.root, folder)

    def _mount_folder(
        self, top: str, files: Mapping[str, storage.File], skip: Callable[[str], bool], shared: Allowance | None
    ) -> str:
        def listed(name: str) -> tuple[Archive, dict[str, Member]]:
            try:
                if files[name].version == BROKEN_LINK:
                    raise BadArchive("is a link to nothing. Fix it")
                return self._list(storage.join(top, name), files[name], shared)
            except BadArchive as error:
                raise DataError(f"{as_text(name)} {error}, or leave it out with --exclude.") from None

        opened = {*(storage.join(top, name) for name in files), *self.named}
        beside = [_without(opened, top, folder) for folder in _walk(top, skip)]
        names, layout = sorted(files, key=natural_key), _Layout(files, beside)
        while True:
            catalog = Catalog.empty()
            catalog.add_folders(beside)
            for name, (archive, members) in zip(names, map_ordered(listed, names, usable_cores()), strict=True):
                folder = layout.folder_for(name, _tops_of(members))
                were_free = catalog.add_archive(archive, members, folder)
                if not were_free and (taken := _first_taken(catalog, top, folder, members)):
                    self.notices.append(layout.keep_apart(name, taken))
                    break
            else:
                self.mounts.append(mount := Mount(top, catalog, self._folders.copies))
                return mount.root


class _Layout:
    """Decides the folder that each archive in a folder of archives is read into. Names are relative to INPUT."""

    def __init__(self, archives: Collection[str], beside: Iterable[storage.Folder]) -> None:
        self._folders = {above for each in beside for above in accumulate(each.name.split("/"), "{}/{}".format)}
        self._apart: set[str] = set()
        self._stems: dict[str, set[str]] = {}
        for name in archives:
            self._stems.setdefault(posixpath.dirname(name), set()).add(SHARD_NUMBER.sub("", _stem(name)))

    def folder_for(self, name: str, tops: Collection[str]) -> str:
        """An archive's files lie where it does, unless that would lose what its name says: a class or a split.

        Args:
            tops: What is at its top, with a slash after each folder.
        """
        here, stem = posixpath.dirname(name), _stem(name)
        if len(tops) == 1 and stem in {*(top.rstrip("/") for top in tops), *(posixpath.splitext(t)[0] for t in tops)}:
            return here
        if here in self._apart or posixpath.join(here, stem) in self._folders:
            return posixpath.join(here, stem)
        series = SHARD_NUMBER.sub("", stem)
        split = None if "trainval" in series.lower() else split_named(series, self._stems[here])
        if split and not all(split_mentioned(top.rstrip("/")) == split for top in tops):
            return posixpath.join(here, series)
        if any(top.endswith("/") for top in tops):
            return here
        is_only_series = series != stem and len(self._stems[here]) == 1
        return here if is_only_series or not series else posixpath.join(here, series)

    def keep_apart(self, name: str, taken: str) -> str:
        """Gives a folder of its own to an archive, and to those beside it. Returns the notice that says so."""
        here = posixpath.dirname(name)
        if here in self._apart:
            raise DataError(
                f"{as_text(name)} holds {as_text(taken)}, and another file has that name too. "
                "Move the archive into a folder of its own, or leave it out with --exclude."
            )
        self._apart.add(here)
        return (
            f"Different files are named {as_text(taken)}, so each archive in {as_text(here) or 'INPUT'} "
            "was read as a folder of its own name."
        )


def _exists(path: str) -> bool:
    return storage.stat(path) is not None or storage.is_folder(path)


def _stem(path: str) -> str:
    return EXTENSION.sub("", posixpath.basename(path)) or "archive"


def _walk(top: str, skip: Callable[[str], bool]) -> Iterator[storage.Folder]:
    return storage.walk(top, lambda name: is_stray(posixpath.basename(name)) or skip(storage.join(top, name)))


def _without(paths: Collection[str], top: str, folder: storage.Folder) -> storage.Folder:
    files = [file for file in folder.files if storage.join(top, folder.name, file.name) not in paths]
    return storage.Folder(folder.name, files)


def _is_aside(name: str) -> bool:
    """Whether a file is litter, or a note such as a licence, which says nothing of how the data is laid out."""
    return any(map(is_stray, name.split("/"))) or _NOTES.fullmatch(posixpath.basename(name)) is not None


def _tops_of(members: Iterable[str]) -> set[str]:
    tops = {"".join(name.partition("/")[:2]) for name in members}
    return {top for top in tops if not _is_aside(top)}


def _first_taken(catalog: Catalog, top: str, folder: str, members: Mapping[str, Member]) -> str | None:
    """Returns a name under which the catalog has another file than the archive. The same file may come twice."""
    for own_name, member in members.items():
        name = posixpath.join(folder, own_name)
        found = catalog.find(name)
        assert found
        is_same = found.member.size == member.size
        if is_same:
            is_same = member.crc32 == (found.member.crc32 if found.archive else crc32_of(storage.join(top, name)))
        if not is_same and not _is_aside(name):
            return name
    return None
