"""Finds the splits that lists give: VOC's ImageSets, Darknet's train.txt, and the paths in Ultralytics' YAML."""

import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from shardwright.formats import BadInput
from shardwright.formats.annotations.yolo import Description, has_objects
from shardwright.formats.tables import read_text
from shardwright.transforms.inputs.matching import path_parts
from shardwright.transforms.inputs.split_names import TRAIN, USUAL_SPLITS, split_named, splits_among
from shardwright.transforms.kinds.detection.files import Images, Listed, base_name
from shardwright.transforms.recipe import Reject

_LIST_EXTENSIONS = (".txt", ".lst", ".list")
_FLAGS = (" 1", " 0", " -1")  # VOC has a list for each class, in which one of these follows every id.


def stricter(one: str | None, other: str | None) -> str | None:
    """Of two splits for one image, returns the one that keeps it from being trained on, as `trainval` holds `val`."""
    return max(one, other, key=lambda split: (split is not None, split != TRAIN, split == "test"))


@dataclass
class ListedSplits:
    """What the lists say.

    Attributes:
        by_image: The split of each image that they name.
        folders_with_train_list: Their other images are in no split, and so are left out.
        read: The paths of the lists.
    """

    by_image: dict[str, str | None] = field(default_factory=dict)
    folders_with_train_list: set[str] = field(default_factory=set)
    rejects: list[Reject] = field(default_factory=list)
    read: list[str] = field(default_factory=list)

    def leaves_out(self, image: Listed) -> bool:
        return image.folder in self.folders_with_train_list and image.name not in self.by_image

    def add(self, image: Listed, split: str) -> None:
        self.by_image[image.name] = stricter(self.by_image.get(image.name), split)

    def add_list(self, file: Listed, split: str, images: Images) -> None:
        """A text that names no image at all is no list of images."""
        text = read_text(file.path)
        lines = [line for line in map(str.strip, text.split("\n")) if line and not line.startswith("#")]
        if not lines or lines[0].endswith(_FLAGS) or has_objects(text):
            return
        found = [_find(line.strip('"'), file, images) for line in lines]
        if not any(found):
            return
        self.read.append(file.path)
        for line, image in zip(lines, found, strict=True):
            if image is None:
                detail = f"{file.name} lists it, and no image, or several, have that name."
                self.rejects.append(Reject(base_name(line) or file.name, "missing", detail))
                continue
            self.add(image, split)
            if split == TRAIN:
                self.folders_with_train_list.add(image.folder)


def _find(line: str, file: Listed, images: Images) -> Listed | None:
    """An image may be followed by its mask."""
    with suppress(BadInput):
        return images.find(line, file.folder, file.stem) or images.find(line.split(" ")[0], file.folder, file.stem)
    return None


def read_split_lists(
    files: Sequence[Listed], images: Images, descriptions: Mapping[Listed, Description], task: str
) -> ListedSplits:
    """`task` is the folder of VOC's ImageSets that applies, if there are several."""
    splits = ListedSplits()
    texts = [file for file in files if file.extension in _LIST_EXTENSIONS and not images.has_stem(file.stem)]
    lists = dict(_named_for_splits(texts, task))
    folders = {image.folder for image in images.all}
    for file, description in descriptions.items():
        written = tuple(base_name(path) for paths in description.splits.values() for path in paths)
        for split, names in _places(file, description, [*folders, *(text.name for text in texts)]).items():
            lists |= {text: split for text in texts if text.name in names and text.name.endswith(written)}
            for image in images.all:
                if image.folder in names:
                    splits.add(image, split)
    for file, split in lists.items():
        splits.add_list(file, split, images)
    return splits


def _named_for_splits(texts: Sequence[Listed], task: str) -> Iterator[tuple[Listed, str]]:
    by_folder: dict[str, list[Listed]] = {}
    for file in texts:
        by_folder.setdefault(file.folder, []).append(file)
    for folder, own in by_folder.items():
        parent, name = posixpath.split(folder)
        if posixpath.basename(parent) == "ImageSets" and name != task and f"{parent}/{task}" in by_folder:
            continue
        partnered = splits_among(file.own_name for file in own)
        for file in own:
            if split := partnered.get(file.own_name) or split_named(file.own_name):
                yield file, split


def _places(file: Listed, description: Description, names: Sequence[str]) -> dict[str, set[str]]:
    """Returns the folders and lists of each split. A sample dataset names one twice, and has only a training set."""
    places = {
        USUAL_SPLITS[key]: {name for path in paths for name in _at(path, file.folder, names)}
        for key, paths in description.splits.items()
    }
    return {split: own for split, own in places.items() if split == TRAIN or own != places.get(TRAIN)}


def _at(written: str, base: str, names: Iterable[str]) -> set[str]:
    """Returns the names at or below a path from a YAML file, whose first steps may be those of its author's machine."""
    steps, paths = [step for step in path_parts(written) if step != ".."], [f"/{name}/" for name in names]
    for first in range(len(steps)):
        ending = f"/{'/'.join(steps[first:])}/"
        beside = [path for path in paths if path.startswith(f"/{base}{ending}" if base else ending)]
        # The last step alone, such as `images`, would be found in the folder of every split.
        if found := beside or [path for path in paths if ending in path and (not first or first < len(steps) - 1)]:
            return {path[1:-1] for path in found}
    return set()
