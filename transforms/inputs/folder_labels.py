"""Reads the split and the class of a source from the folders that it lies in."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from shardwright.formats import StorageError, storage
from shardwright.formats.names import as_text, is_stray
from shardwright.formats.wording import list_first_few
from shardwright.transforms.inputs.classes import class_key
from shardwright.transforms.inputs.split_names import TRAIN, partner_names, split_folders

_Steps = tuple[str, ...]

CONTAINERS = re.compile(r"videos?|clips|data|dataset|(raw)?frames|images?|imgs?|photos|unknown|unlabell?ed", re.I)
"""The names of folders that only hold things, unless they stand among classes."""

_OPPOSITES = frozenset({"invalid", "control"})  # Beside these, `valid` and `test` are classes.


@dataclass(frozen=True, slots=True)
class Place:
    split: str | None = None
    class_name: str | None = None


class FolderLabels:
    """Reads paths as `[wrapper/][split/]class/.../source`, or as `class/split/source`.

    All paths are judged together, since `train` is a class where its neighbours are `bus` and `car`.
    """

    def __init__(self, names: Iterable[str]) -> None:
        paths = {name.rpartition("/")[0] for name in names}
        folders = {path: tuple(path.split("/")) if path else () for path in paths}
        self._inside: defaultdict[_Steps, set[str]] = defaultdict(set)
        for steps in folders.values():
            for depth, step in enumerate(steps):
                self._inside[steps[:depth]].add(step)
        named = {tuple(path.split("/")): split for path, split in split_folders(paths).items()}
        splits = {steps: split for steps, split in named.items() if self._is_split(steps, named)}
        tops = {path: _outermost(steps, splits) for path, steps in folders.items()}

        self.notices: list[str] = []
        classes = self._classes(folders, tops)
        self._places = {path: Place(splits.get(tops[path]), classes[path]) for path in folders}
        if renamed := {top[-1]: splits[top] for top in tops.values() if top and top[-1].lower() != splits[top]}:
            readings = [f"{name}/ as {split}" for name, split in renamed.items()]
            self.notices.append(f"Read as splits: {list_first_few(readings)}")

    def place(self, name: str) -> Place:
        return self._places[name.rpartition("/")[0]]

    @property
    def class_names(self) -> list[str]:
        return sorted({place.class_name for place in self._places.values() if place.class_name})

    def _is_split(self, steps: _Steps, named: Mapping[_Steps, str]) -> bool:
        beside = [(*steps[:-1], name) for name in self._inside[steps[:-1]]]
        others = [each for each in beside if each not in named]
        if not others or len({named[each] for each in beside if each in named}) > 1:
            return True
        if steps in self._inside and not any(each in self._inside for each in others):
            return True
        return named[steps] != TRAIN and not any(each[-1].lower() in _OPPOSITES for each in others)

    def _classes(self, folders: Mapping[str, _Steps], tops: Mapping[str, _Steps]) -> dict[str, str | None]:
        """The classes lie inside the split folders if anything does, and otherwise around them."""
        within = {path: self._meaningful(folders[path], len(top)) for path, top in tops.items() if top}
        if all(steps in ((), (TRAIN,)) for steps in within.values()) and not self._has_classes_outside(tops):
            within = {}  # An archive left train/train/.
        if not any(within.values()):
            around = {path: self._meaningful(tops[path][:-1] if tops[path] else folders[path], 0) for path in folders}
            return self._first_steps(around)
        classes = self._first_steps(within)
        known = {class_key(name) for name in classes.values() if name}
        shared = len(posixpath.commonprefix([top[:-1] for top in tops.values() if top]))
        outside = {path: self._meaningful(folders[path], shared) for path, top in tops.items() if not top}
        if any(class_key(steps[0]) in known for steps in outside.values() if steps):
            return classes | {path: steps[0] if steps else None for path, steps in outside.items()}
        # A folder such as extra/ or unlabelled/ stands beside the splits, and is no class.
        for path, steps in outside.items():
            classes[path] = next((step for step in steps if class_key(step) in known), None)
        return classes

    @staticmethod
    def _has_classes_outside(tops: Mapping[str, _Steps]) -> bool:
        return any(path and not top for path, top in tops.items())

    def _meaningful(self, steps: _Steps, start: int) -> _Steps:
        """Returns the steps from `start` on, beginning at the first that could be a class."""
        if "JPEGImages" in steps:  # DAVIS's JPEGImages/480p names no class.
            return ()
        for depth in range(start, len(steps)):
            is_alone = len(self._inside[steps[:depth]]) == 1
            is_repeat = depth > 0 and steps[depth] == steps[depth - 1] and steps[depth:] != (TRAIN,)
            is_container = CONTAINERS.fullmatch(steps[depth]) and (is_alone or depth + 1 < len(steps))
            if not (is_container or (is_repeat and is_alone)):
                return steps[depth:]
        return ()

    def _first_steps(self, folders: Mapping[str, _Steps]) -> dict[str, str | None]:
        if wrapper := _wrapper(set(folders.values())):
            self.notices.append(f"{'/'.join(wrapper)}/ holds every source, so the folders in it were read as the top.")
        return {path: steps[len(wrapper)] if steps else None for path, steps in folders.items()}


def _outermost(steps: _Steps, splits: Collection[_Steps]) -> _Steps:
    return next((steps[:depth] for depth in range(1, len(steps) + 1) if steps[:depth] in splits), ())


def _wrapper(folders: Collection[_Steps]) -> _Steps:
    """The folders that an archive puts around everything. One class would say nothing, so they are none."""
    depth = 0
    while len(folders) > 1 and all(len(steps) > depth + 1 for steps in folders):
        if len({steps[depth] for steps in folders}) > 1:
            break
        depth += 1
    return next(iter(folders), ())[:depth]


def classes_beside(root: str, own: Iterable[str]) -> list[str]:
    """Returns the class folders of all splits of a collection, if `root` is one of them, such as `photos/test`.

    Separate builds of the splits then give each class one id.
    """
    parent, name = posixpath.split(root)
    keys = set(map(class_key, own))
    found = []
    for partner in partner_names(name) if keys else ():
        if posixpath.basename(parent) == name:  # An archive left test/test/.
            folder = storage.join(posixpath.dirname(parent), partner)
        else:
            folder = storage.join(parent, partner)
        if not keys.isdisjoint(map(class_key, classes := _class_folders(folder))):
            found.append(classes)
    return sorted({name for classes in found for name in classes}) if len(found) > 1 else []


def _class_folders(split_folder: str) -> list[str]:
    names: list[str] = []

    def is_skipped(path: str) -> bool:
        name = posixpath.basename(path)
        if path == posixpath.basename(split_folder) != TRAIN or CONTAINERS.fullmatch(path):
            return False
        if not is_stray(name):
            names.append(as_text(name))
        return True

    with suppress(PermissionError, StorageError):  # It lies outside INPUT, where the user may have no access.
        for _ in storage.walk(split_folder, is_skipped):
            pass
    return names
