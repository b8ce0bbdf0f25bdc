"""Lists INPUT, and finds the image that an annotation means, whatever the folders are called."""

import posixpath
import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from shardwright.formats import BadInput, UsageError, storage
from shardwright.formats.names import as_text, is_photo, natural_key
from shardwright.formats.storage.store import BROKEN_LINK
from shardwright.formats.wording import list_first_few
from shardwright.transforms.inputs.listing import Stamps, list_input
from shardwright.transforms.inputs.matching import path_parts
from shardwright.transforms.inputs.split_names import split_folders, split_mentioned, split_of

_MASK_FOLDER = re.compile(
    r"(.*[-_ ])?(mask|label|ann|annotation|gt|gtfine|ground.?truth|seg|segmentation|segmap|trimap)s?([-_ ].*)?"
    r"|segmentation(class|object).*"
)
_IMAGE_FOLDER = re.compile(r"(jpeg|png)?(images?|imgs?)")
_WORDS = re.compile(r"[-_. ]")
_FEW_FOLDERS = 8


class Listed(NamedTuple):
    """A file. Its `name` is relative to INPUT, or to the folder that an option names if that lies elsewhere."""

    name: str
    path: str
    file: storage.File

    @property
    def folder(self) -> str:
        return self.name.rpartition("/")[0]

    @property
    def own_name(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.own_name)[0]

    @property
    def extension(self) -> str:
        return posixpath.splitext(self.name)[1].lower()

    @property
    def stamps(self) -> Stamps:
        return {} if self.file.version == BROKEN_LINK else {self.path: self.file.stamp}


def list_files(root: str, skip: Callable[[str], bool]) -> list[Listed]:
    """Returns the files in natural order, so that nothing depends on the order in which a disk lists them."""
    top, folders = list_input(root, skip)
    names = ((posixpath.join(folder.name, file.name), file) for folder in folders for file in folder.files)
    listed = (Listed(as_text(name), storage.join(top, name), file) for name, file in names)
    return sorted(listed, key=lambda each: natural_key(each.name))


def files_named_by(flag: str, given: str, root: str, files: Sequence[Listed]) -> list[Listed]:
    """Returns the files at the path that an option gives, which need not lie in INPUT."""
    path = storage.absolute(given)
    if inside := [file for file in files if file.path == path or file.path.startswith(f"{path}/")]:
        return inside
    if not _exists(path):
        in_input = storage.join(root, *path_parts(given))
        raise UsageError(
            f"{flag} {given} does not exist." + (f" Did you mean {in_input}?" if _exists(in_input) else "")
        )
    own_name = posixpath.basename(path)
    outside = list_files(path, lambda _: False)
    return outside if storage.stat(path) else [file._replace(name=f"{own_name}/{file.name}") for file in outside]


def _exists(path: str) -> bool:
    return storage.is_folder(path) or storage.stat(path) is not None


def is_mask_folder(folder: str) -> bool:
    """Whether the innermost name that says what a folder holds is one for masks."""
    for step in reversed(folder.casefold().split("/")):
        if _IMAGE_FOLDER.fullmatch(step) or _MASK_FOLDER.fullmatch(step):
            return not _IMAGE_FOLDER.fullmatch(step)
    return False


class Images:
    """Looks images up by stem, and tells those of one stem apart by their folders."""

    def __init__(self, images: Iterable[Listed], other_folders: Iterable[str] = ()) -> None:
        """`other_folders` hold annotations. Their names help to tell which folders are splits."""
        self.all = list(images)
        self._by_stem: dict[str, dict[str, list[Listed]]] = {}
        for image in self.all:
            self._by_stem.setdefault(stem_key(image.own_name), {}).setdefault(image.folder, []).append(image)
        self._folders = sorted({image.folder for image in self.all})
        self._splits = split_folders({*self._folders, *other_folders})
        self._folders_called: dict[str, set[str]] = {}
        for folder in self._folders:
            if not is_mask_folder(folder):
                self._folders_called.setdefault(posixpath.basename(folder).casefold(), set()).add(folder)
        self.split_of = lru_cache(None)(lambda folder: split_of(f"{folder}/", self._splits))
        self._merit = lru_cache(1 << 16)(self._find_merit)
        self._best_folders = lru_cache(64)(self._find_best_folders)

    def has_stem(self, name: str) -> bool:
        return stem_key(name) in self._by_stem

    def find(self, spelled: str, folder: str, title: str = "") -> Listed | None:
        """Returns the image that a file in `folder` means, or None. Raises `BadInput` if it may mean several.

        Args:
            spelled: The image's name or path, with or without its extension.
            title: The name of the file, where that is about many images and so may hint at their folder.
        """
        *steps, name = path_parts(spelled.casefold()) or [""]
        by_folder, hints = self._by_stem.get(stem_key(name), {}), (tuple(steps), folder, title)
        near = [own for own in self._best_folders(*hints) if own in by_folder] if len(by_folder) > _FEW_FOLDERS else []
        ranked = [
            ((merit, image.own_name.casefold() == name, image.own_name == base_name(spelled)), image)
            for own in near or by_folder
            if (merit := self._merit(own, *hints))
            for image in by_folder[own]
        ]
        best = max((rank for rank, _ in ranked), default=None)
        found = [image for rank, image in ranked if rank == best]
        if len(found) > 1:
            names = list_first_few([image.name for image in found])
            raise BadInput("ambiguous", f"It could be about any of {names}. Rename or remove the others.")
        return found[0] if found else None

    def _find_best_folders(self, steps: tuple[str, ...], folder: str, title: str) -> list[str]:
        """Frames of many videos share their names, and this saves comparing all their folders for each."""
        merits = [self._find_merit(own, steps, folder, title) for own in self._folders]
        best = max(merits)
        return [own for own, merit in zip(self._folders, merits, strict=True) if merit == best]

    def _find_merit(self, candidate: str, steps: tuple[str, ...], folder: str, title: str) -> tuple[int, ...]:
        """Ranks a folder of images, by the strongest sign first. One that cannot be meant gets an empty rank."""
        own, near = path_parts(candidate.casefold()), path_parts(folder.casefold())
        splits = {self.split_of(candidate), self.split_of(folder)} - {None}
        named = steps[-1] if steps else near[-1] if near and not title else ""
        names_another = named not in own and bool(self._folders_called.get(named, set()) - {folder})
        if names_another or (len(splits) > 1 and not (steps and steps[-1] in own)):
            return ()
        return (
            count_shared_folders(own[::-1], steps[::-1]),
            candidate == folder,
            not is_mask_folder(candidate),
            len({*near, *_WORDS.split(title.casefold())}.intersection(own)),
            bool(title) and split_mentioned(title) == self.split_of(candidate),
            any(map(_IMAGE_FOLDER.fullmatch, own)),
        )


def base_name(path: str) -> str:
    return (path_parts(path) or [""])[-1]


def count_shared_folders(one: Sequence[str], other: Sequence[str]) -> int:
    """Counts the leading folders that two paths share."""
    pairs = enumerate(zip(one, other, strict=False))
    return next((count for count, (own, its) in pairs if own != its), min(len(one), len(other)))


def stem_key(name: str) -> str:
    """Only an image's extension goes, since a list may give a stem with a dot in it."""
    stem = posixpath.splitext(name)[0] if is_photo(name) else name
    return "/".join(path_parts(stem.casefold()))
