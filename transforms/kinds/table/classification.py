"""Class folders as the record that Model Garden's image classifiers read."""

from collections.abc import Iterator, Mapping
from typing import Any

from shardwright.formats.inputs import input_bytes
from shardwright.schemas import Int, Jpeg, Schema, Text
from shardwright.transforms.kinds.table.class_folders import ImageRecipe, LabelledImage
from shardwright.transforms.kinds.table.media import load_image, tally_lost_bits
from shardwright.transforms.kinds.table.options import ImageSettings
from shardwright.transforms.recipe import Recipe, Record, Source, Tally

_IMAGE, _LABEL, _TEXT, _FILENAME = "image/encoded", "image/class/label", "image/class/text", "image/filename"


class ClassificationRecipe(Recipe[LabelledImage, None]):
    """Makes Model Garden's classification record.

    Every image is a JPEG, since its decoder fails on a PNG. Labels start at 0, and -1 stands for none.
    """

    kind = "table"
    libraries, preloads = ImageRecipe.libraries, ImageRecipe.preloads

    def __init__(self, settings: ImageSettings) -> None:
        self._settings = settings
        width, height = settings.size or (None, None)
        self._image = Jpeg(height, width, quality=settings.quality)

    @property
    def schema(self) -> Schema:
        return Schema({_IMAGE: self._image, _LABEL: Int(min=-1), _TEXT: Text(), _FILENAME: Text()})

    @property
    def options(self) -> Mapping[str, Any]:
        return self._settings.model_dump(mode="json", exclude={"classes"}, exclude_none=True) | {"first_label": 0}

    def records(self, source: Source[LabelledImage], span: None) -> Iterator[Record | Tally]:
        spec = source.spec
        data = input_bytes(spec.path)
        image = load_image(spec.path, data, self._image, self._settings.fit)
        yield from tally_lost_bits(spec.path, data)
        yield Record(source.name, {_IMAGE: image, _LABEL: spec.label, _TEXT: spec.text, _FILENAME: source.name})
