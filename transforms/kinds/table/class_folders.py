"""A record for each image in a tree of class folders."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from shardwright.formats.inputs import input_bytes
from shardwright.schemas import Int, Jpeg, Schema, Text
from shardwright.transforms.inputs.labels import FolderLabels, from_folders, settle_classes
from shardwright.transforms.inputs.matching import list_first_few
from shardwright.transforms.kinds.table.media import load_image
from shardwright.transforms.kinds.table.options import ImageSettings
from shardwright.transforms.recipe import Inventory, Recipe, Record, Source

if TYPE_CHECKING:  # A child process has no need of Arrow.
    from shardwright.transforms.kinds.table.files import Listing

_IMAGE_COST_S, _BYTE_COST_S = 0.001, 2e-8


@dataclass(frozen=True, slots=True)
class LabelledImage:
    path: str
    label: int
    text: str


@dataclass(frozen=True)
class _Sources:
    """Makes the sources anew whenever they are gone through, so that none is held."""

    files: "Listing"
    layout: FolderLabels
    class_by_folder: Mapping[str, str | None]
    ids: Mapping[str, int]

    def __iter__(self) -> Iterator[Source[LabelledImage]]:
        for file in self.files:
            name = self.class_by_folder[posixpath.dirname(file.name)]
            image = LabelledImage(file.path, self.ids[name] if name else 0, name or "")
            cost_s, split = _IMAGE_COST_S + file.size * _BYTE_COST_S, self.layout.place(file.name).split
            yield Source(file.name, image, {file.path: file.stamp}, cost_s, split=split, labels=(image.label,))


def label_images(files: "Listing", settings: ImageSettings, published: Mapping[str, int]) -> Inventory[LabelledImage]:
    """Settles the classes by one image of each folder."""
    examples = dict(sorted({posixpath.dirname(file.name): file.name for file in files}.items()))
    layout = FolderLabels(examples.values())
    labelling = settle_classes(from_folders(examples.values(), layout), layout, settings.classes, published)
    classes = dict(zip(examples, labelling.names, strict=True))
    notices = [*layout.notices, *labelling.notices]
    if not all(classes.values()):
        bare = [file.name for file in files if not classes[posixpath.dirname(file.name)]]
        notices.append(f"{len(bare):,} image(s) are in no class folder, so their label is 0: {list_first_few(bare)}")
    return Inventory(_Sources(files, layout, classes, labelling.ids), "images", classes=labelling.ids, notices=notices)


class ImageRecipe(Recipe[LabelledImage, None]):
    kind = "table"
    libraries = ("opencv-python-headless", "pillow")

    def __init__(self, settings: ImageSettings) -> None:
        self._settings = settings
        self._image = Jpeg(quality=settings.quality)
        if settings.size:
            self._image = replace(self._image, height=settings.size.height, width=settings.size.width)

    @property
    def schema(self) -> Schema:
        return Schema(image=self._image, label=Int(min=0), text=Text(), filename=Text())

    @property
    def options(self) -> Mapping[str, Any]:
        return self._settings.model_dump(mode="json", exclude={"classes"}, exclude_none=True)

    def records(self, source: Source[LabelledImage], span: None) -> Iterator[Record]:
        spec = source.spec
        image = load_image(spec.path, input_bytes(spec.path), self._image, self._settings.fit)
        yield Record(source.name, {"image": image, "label": spec.label, "text": spec.text, "filename": source.name})
