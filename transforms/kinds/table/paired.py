"""A record of the files that share a stem, with a field for each suffix."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from shardwright.formats import BadInput, storage
from shardwright.formats.documents import parse_json
from shardwright.formats.images.codecs import png_header
from shardwright.formats.images.files import ImageFile
from shardwright.formats.inputs import decode, input_bytes, name_of, plain_lines, rejecting_unavailable
from shardwright.formats.names import JPEG_EXTENSIONS, as_text, is_photo, is_sound
from shardwright.formats.threads import map_requests
from shardwright.schemas import Bytes, Int, Jpeg, Png, Raw, Schema, Sound, Text
from shardwright.schemas.fields import Field
from shardwright.transforms.hashing import sample_by_name
from shardwright.transforms.kinds.table.class_folders import ImageRecipe, LabelledImage
from shardwright.transforms.kinds.table.deep_images import deep_field
from shardwright.transforms.kinds.table.media import load, load_image
from shardwright.transforms.kinds.table.options import ImageSettings
from shardwright.transforms.kinds.table.sound_folders import highest_rate
from shardwright.transforms.recipe import Recipe, Record, Source, Tally

IMAGE = "/image"
"""Stands for the suffix of a stem's picture, in any format. No file can have it."""
SOUND = "/sound"
"""Stands for that of its sound file."""

_NUMBER_SUFFIXES = ("cls", "cls2", "class", "index", "inx", "id")
TEXT_SUFFIXES = ("txt", "text", "caption", "transcript", "lab", "json", *_NUMBER_SUFFIXES)

_PICTURE_FIELDS = ("image", "image_range")
_OWN_FIELDS = (*_PICTURE_FIELDS, "audio", "label", "text", "filename")
_SAMPLE = 16


@dataclass(frozen=True, slots=True)
class Paired:
    """The files of one stem in the order of their fields, and the class of their folder."""

    paths: tuple[str, ...]
    label: int
    text: str


def infer_fields(
    suffixes: Sequence[str], stems: Iterable[Sequence[str]], top: str, settings: ImageSettings, rate: int | None
) -> dict[str, Field | None]:
    """Returns the field of each suffix, by a sample of the stems' paths.

    `IMAGE` has one only if its images are deep.
    """
    named = ((as_text(paths[0].removeprefix(top)), paths) for paths in stems)
    sample = sample_by_name(named, _SAMPLE, lambda each: each[0])
    fields: dict[str, Field | None] = {}
    for place, suffix in enumerate(suffixes):
        paths, extension = [own[place] for _, own in sample], f".{suffix.rpartition('.')[2]}"
        if suffix == IMAGE:
            fields[suffix] = deep_field((name, own[place]) for name, own in sample)
        elif suffix == SOUND or is_sound(f"a{extension}"):
            fields[suffix] = Sound(rate=rate or highest_rate((name, own[place]) for name, own in sample))
        elif is_photo(f"a{extension}"):
            field = Jpeg(quality=settings.quality) if extension in JPEG_EXTENSIONS else _usual_png(paths)
            size = settings.size
            fields[suffix] = replace(field, height=size.height, width=size.width) if size else field
        elif extension == ".npy":
            fields[suffix] = _usual_array(paths)
        elif extension[1:] in TEXT_SUFFIXES:
            fields[suffix] = Int() if extension[1:] in _NUMBER_SUFFIXES else Text()
        else:
            fields[suffix] = Bytes()
    return fields


def _png_for(path: str, data: bytes) -> Png:
    """A mask or a depth image has one channel, which keeps its values and is resized without blending."""
    image = ImageFile(path, data)
    if image.is_deep:
        return Png(channels=1 if image.samples().shape[2] == 1 else None, dtype="uint16")
    is_grey = False
    with suppress(ValueError):  # It is no PNG, or a damaged one.
        is_grey = png_header(data).channels == 1
    return Png(channels=1 if is_grey or image.palette_indices() is not None else None)


def _usual_png(paths: Sequence[str]) -> Png:
    def field_of(path: str) -> Png | None:
        with suppress(BadInput):  # The build will reject it.
            return _png_for(path, input_bytes(path))
        return None

    fields = Counter(filter(None, map_requests(field_of, paths, paths[0]))) if paths else None
    return fields.most_common(1)[0][0] if fields else Png(channels=None)


def _usual_array(paths: Sequence[str]) -> Raw | Bytes:
    """Arrays that no one field can hold stay `.npy` files."""
    arrays = []
    for path in paths:
        with suppress(BadInput):
            array = load(path, Int(), "stretch")
            arrays.append((array.dtype.name, array.shape))
    if len({(dtype, len(shape)) for dtype, shape in arrays}) == 1:
        axes = zip(*(shape for _, shape in arrays), strict=True)
        with suppress(ValueError):
            return Raw(arrays[0][0], tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in axes), finite=False)
    return Bytes()


class PairedRecipe(Recipe[Paired, None]):
    """Its picture, class and name are stored as those of class folders are."""

    kind = "table"
    libraries = (*ImageRecipe.libraries, "numpy")

    def __init__(self, fields: Mapping[str, Field | None], settings: ImageSettings, *, has_classes: bool) -> None:
        deep = fields.get(IMAGE)
        self._images = ImageRecipe(settings, deep if isinstance(deep, Png) else None)
        self._has_image, self._has_classes, self._fit = IMAGE in fields, has_classes, settings.fit
        self._others: dict[str, Field] = {}
        for suffix, field in fields.items():
            name = "audio" if suffix == SOUND else re.sub(r"\W", "_", as_text(suffix))
            while suffix != SOUND and (name in _OWN_FIELDS or name in self._others):
                name += "_file"
            if field and suffix != IMAGE:
                self._others[name] = field

    @property
    def schema(self) -> Schema:
        own = self._images.schema.fields
        picture = {name: own[name] for name in _PICTURE_FIELDS if self._has_image and name in own}
        classes = {name: own[name] for name in ("label", "text") if self._has_classes}
        return Schema({**picture, **self._others, **classes}, filename=Text())

    @property
    def options(self) -> Mapping[str, Any]:
        return self._images.options

    def records(self, source: Source[Paired], span: None) -> Iterator[Record | Tally]:
        spec = source.spec
        values: dict[str, Any] = {"filename": source.name}
        if self._has_image:
            for made in self._images.records(Source(source.name, LabelledImage(spec.paths[0], 0, ""), "", 0), None):
                if isinstance(made, Tally):
                    yield made
                else:
                    values |= {name: made.values[name] for name in _PICTURE_FIELDS if name in made.values}
        if self._has_classes:
            values |= {"label": spec.label, "text": spec.text}
        for (name, field), path in zip(self._others.items(), spec.paths[self._has_image :], strict=True):
            values[name] = self._load(path, field)
        yield Record(source.name, values)

    def _load(self, path: str, field: Field) -> Any:
        if isinstance(field, Text | Int):
            return _text_or_number(path, field)
        if isinstance(field, Png):
            data = input_bytes(path)
            if (own := _png_for(path, data)).dtype != field.dtype or (field.channels and not own.channels):
                raise BadInput(
                    "invalid", f"{name_of(path)} has other channels or bits than most files of its field. Convert it."
                )
            return load_image(path, data, field, self._fit)
        value = load(path, field, self._fit)
        if isinstance(field, Raw) and value.dtype.name != field.dtype:
            raise BadInput("invalid", f"{name_of(path)} holds {value.dtype.name}, and most others {field.dtype}.")
        return value


def _text_or_number(path: str, field: Text | Int) -> str | int:
    name = name_of(path)
    with rejecting_unavailable(name):  # A caption may be empty.
        text = plain_lines(decode(name, storage.read_whole(path))).strip()
    if isinstance(field, Int):
        if not re.fullmatch(r"-?[0-9]{1,18}", text):
            raise BadInput("invalid", f"{name} holds {text[:40]!r}, and must hold one whole number.")
        return int(text)
    if name.lower().endswith(".json"):
        try:
            parse_json(text)
        except ValueError as error:
            raise BadInput("malformed", f"{name} is not valid JSON: {error}") from None
    return text
