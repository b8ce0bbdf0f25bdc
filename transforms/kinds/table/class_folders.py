"""A record for each image in a tree of class folders."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from shardwright.formats.inputs import input_bytes
from shardwright.schemas import Int, Jpeg, Schema, Text
from shardwright.transforms.inputs.labels.entries import from_folders
from shardwright.transforms.inputs.labels.folders import Layout
from shardwright.transforms.inputs.labels.settling import settle_classes
from shardwright.transforms.inputs.matching import some
from shardwright.transforms.kinds.table.media import load_image
from shardwright.transforms.kinds.table.settings import ImageSettings
from shardwright.transforms.recipe import Inventory, Recipe, Record, Source

_IMAGE_COST_S, _BYTE_COST_S = 0.001, 2e-8


@dataclass(frozen=True, slots=True)
class LabelledImage:
    path: str
    label: int
    text: str


def label_images(
    files: Sequence[Source[tuple[str, int]]], settings: ImageSettings, published: Mapping[str, int]
) -> Inventory[LabelledImage]:
    """Takes files with their paths and sizes."""
    layout = Layout(file.name for file in files)
    entries = from_folders((file.name for file in files), layout)
    labelling = settle_classes(entries, layout, settings.classes, published)
    sources = [
        Source(
            file.name,
            LabelledImage(file.spec[0], labelling.ids[name] if name else 0, name or ""),
            file.stamp,
            _IMAGE_COST_S + file.spec[1] * _BYTE_COST_S,
            split=layout.place(file.name).split,
        )
        for file, name in zip(files, labelling.names, strict=True)
    ]
    notices = [*layout.notices, *labelling.notices]
    if bare := [source.name for source in sources if not source.spec.label]:
        notices.append(f"{len(bare):,} image(s) are in no class folder, so their label is 0: {some(bare)}")
    return Inventory(sources, "images", classes=labelling.ids, notices=notices)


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
