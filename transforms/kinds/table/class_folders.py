"""A record for each image in a tree of class folders."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from shardwright.formats import storage
from shardwright.formats.inputs import input_bytes
from shardwright.formats.tables import read_table
from shardwright.formats.tables.delimited import split_words
from shardwright.schemas import Float, Int, Jpeg, Png, Schema, Text
from shardwright.transforms.hashing import digest
from shardwright.transforms.inputs.classes import Classes
from shardwright.transforms.inputs.folder_labels import FolderLabels, classes_beside
from shardwright.transforms.inputs.labels import from_folders, needs_label, settle_classes, without_label
from shardwright.transforms.inputs.matching import path_parts
from shardwright.transforms.kinds.table.media import load_deep_image, load_image, tally_lost_bits
from shardwright.transforms.kinds.table.options import ImageSettings
from shardwright.transforms.recipe import Digested, Inventory, Recipe, Record, Source, Tally

if TYPE_CHECKING:  # A child process has no need of Arrow.
    from shardwright.transforms.kinds.table.files import Listing

_IMAGE_COST_S, _BYTE_COST_S = 0.001, 2e-8
_LIST_NAME = re.compile(r"(?!\.).*(annotation|label|truth).*\.txt", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class LabelledImage:
    path: str
    label: int
    text: str


@dataclass(frozen=True)
class _Sources(Digested):
    """Makes the sources anew whenever they are gone through, so that none is held.

    Attributes:
        listed: For a folder that gives no class, those that a list gives its images, by their own names.
    """

    files: "Listing"
    layout: FolderLabels
    class_by_folder: Mapping[str, str | None]
    listed: Mapping[str, Mapping[str, str]]
    ids: Mapping[str, int]
    labelled_splits: frozenset[str | None]
    no_label: int

    def __iter__(self) -> Iterator[Source[LabelledImage]]:
        for file in self.files:
            name, split = self.class_of(file.name), self.layout.place(file.name).split
            if name or not needs_label(split, self.labelled_splits):
                image = LabelledImage(file.path, self.ids[name] if name else self.no_label, name or "")
                cost_s = _IMAGE_COST_S + file.size * _BYTE_COST_S
                yield Source(file.name, image, {file.path: file.stamp}, cost_s, split=split, labels=(image.label,))

    @property
    def digest(self) -> str:
        """Returns a hash of the files, and of all that gives them their classes and splits."""
        places = [self.layout.place(f"{folder}/") for folder in self.class_by_folder]
        splits = sorted(map(str, self.labelled_splits))
        return digest(self.files.digest, places, self.class_by_folder, self.listed, self.ids, splits, self.no_label)

    def class_of(self, path: str) -> str | None:
        folder, _, name = path.rpartition("/")
        return self.class_by_folder[folder] or self.listed[folder].get(name)


def label_images(
    files: "Listing", settings: ImageSettings, published: Mapping[str, int], noun: str = "images"
) -> Inventory[LabelledImage]:
    """Settles the classes by one file of each folder. `noun` is what messages call the files."""
    examples = dict(sorted({file.name.rpartition("/")[0]: file.name for file in files}.items()))
    layout = FolderLabels(examples.values())
    beside = [] if settings.classes else classes_beside(files.top, layout.class_names)
    entries, first_label = from_folders(examples.values(), layout), 0 if settings.layout else 1
    labelling = settle_classes(entries, layout, settings.classes, published, beside, first_label)
    classes = dict(zip(examples, labelling.names, strict=True))
    bare = [folder for folder, name in classes.items() if not name]
    lists = {folder: _lists_for(files.top, folder) if labelling.ids else [] for folder in bare}
    listed = {folder: _read_lists(paths, Classes(labelling.ids)) for folder, paths in lists.items()}
    labelled = (layout.place(examples[folder]).split for folder, name in classes.items() if name or listed[folder])
    sources = _Sources(files, layout, classes, listed, labelling.ids, frozenset(labelled), first_label - 1)

    notices, rejects, unlabelled = [*layout.notices, *labelling.notices], [], 0
    without_class = (file for file in files if not sources.class_of(file.name)) if bare else ()
    for file in without_class:
        if needs_label(layout.place(file.name).split, sources.labelled_splits):
            rejects.append(without_label(file.name))
        else:
            unlabelled += 1
    if unlabelled:
        notices.append(
            f"{noun.capitalize()} in a split without classes have the label {sources.no_label} ({unlabelled:,})."
        )
    read = [path for folder, paths in lists.items() if listed[folder] for path in paths]
    return Inventory(sources, noun, rejects, labelling.ids, notices, also_read=read, guessed="folders")


def _lists_for(top: str, folder: str) -> list[str]:
    """Finds lists such as Tiny ImageNet's `val/val_annotations.txt`, in a folder of images or just above it."""
    places = {storage.join(top, folder), storage.join(top, posixpath.dirname(folder))}
    files = ((place, file.name) for place in places for file in storage.files(place))
    return sorted(storage.join(place, name) for place, name in files if _LIST_NAME.fullmatch(name))


def _read_lists(paths: Iterable[str], classes: Classes) -> dict[str, str]:
    """Takes the rows that begin with a file and one of the classes."""
    listed: dict[str, str] = {}
    for table in map(read_table, paths):
        for row in table.rows:
            cells = row.cells if len(row.cells) > 1 else split_words(row.cell(0))
            if len(cells) < 2 or not (steps := path_parts(cells[0])) or not (name := classes.find(cells[1])):
                continue
            if (earlier := listed.setdefault(steps[-1], name)) != name:
                raise table.error(row, f"{steps[-1]} is {name!r} here, and {earlier!r} before. Remove one of the rows.")
    return listed


class ImageRecipe(Recipe[LabelledImage, None]):
    kind = "table"
    libraries = ("av", "opencv-python-headless", "pillow", "pillow-heif")
    preloads = ("cv2",)

    def __init__(self, settings: ImageSettings, deep_field: Png | None = None) -> None:
        """`deep_field` takes the place of a JPEG, for images of more than 8 bits."""
        self._settings = settings
        self._image: Jpeg | Png = deep_field or Jpeg(quality=settings.quality)
        if settings.size:
            self._image = replace(self._image, height=settings.size.height, width=settings.size.width)

    @property
    def schema(self) -> Schema:
        levels = {"image_range": Float((2,))} if isinstance(self._image, Png) else {}
        return Schema({"image": self._image, **levels}, label=Int(min=0), text=Text(), filename=Text())

    @property
    def options(self) -> Mapping[str, Any]:
        return self._settings.model_dump(mode="json", exclude={"classes"}, exclude_none=True)

    def records(self, source: Source[LabelledImage], span: None) -> Iterator[Record | Tally]:
        spec = source.spec
        data, fit = input_bytes(spec.path), self._settings.fit
        values: dict[str, Any] = {"label": spec.label, "text": spec.text, "filename": source.name}
        if isinstance(self._image, Png):
            values["image"], values["image_range"] = load_deep_image(spec.path, data, self._image, fit)
        else:
            values["image"] = load_image(spec.path, data, self._image, fit)
            yield from tally_lost_bits(spec.path, data)
        yield Record(source.name, values)
