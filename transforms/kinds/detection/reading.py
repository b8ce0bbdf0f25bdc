"""Goes through the files that may hold annotations, and gives what each says of which image."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, islice
from typing import NamedTuple

from shardwright.formats import BadInput, DataError, UsageError
from shardwright.formats.annotations.box_tables import read_box_table
from shardwright.formats.annotations.json_files import read_json
from shardwright.formats.annotations.objects import Annotation, Collection
from shardwright.formats.annotations.xml_files import MOST_XML_BYTES, read_xml
from shardwright.formats.annotations.yolo import Description, has_objects, read_description, read_yolo
from shardwright.formats.inputs import input_bytes, input_text
from shardwright.formats.names import is_photo
from shardwright.formats.tables import read_text
from shardwright.formats.threads import map_requests
from shardwright.transforms.inputs.classes import StatedId
from shardwright.transforms.inputs.matching import path_parts
from shardwright.transforms.inputs.split_names import check_split_name, split_mentioned, split_named
from shardwright.transforms.kinds.detection.files import Images, Listed, base_name, count_shared_folders, stem_key
from shardwright.transforms.recipe import Reject

_NAME_LIST = re.compile(r".*\.(names|labels)|(classes|class_names|labels|names)\.txt", re.IGNORECASE)
_OTHER_COCO_TASK = re.compile(r"(captions|person_keypoints|stuff|panoptic|image_info)_.*\.json")
_OTHER_LABELS = re.compile(r"(?<![^/])(labels|Annotations)[-_. ][^/]*(?=/)")
_EXTENSIONS = (".json", ".xml", ".csv", ".tsv", ".txt")
_TEXTS_SAMPLED, _SAMPLE_BYTES = 20, 64 << 10
_MOST_TEXT_BYTES = 64 << 20


class Described(NamedTuple):
    """What one file says of an image."""

    image: Listed
    annotation: Annotation
    file: str


def read_descriptions(files: Sequence[Listed], images: Images) -> dict[Listed, Description]:
    """Reads the files that name YOLO's classes."""
    descriptions = {}
    for file in files:
        if file.extension in (".yaml", ".yml"):
            try:
                description = read_description(file.name, read_text(file.path))
            except BadInput as error:
                raise UsageError(error.detail) from None
        elif _NAME_LIST.fullmatch(file.own_name) and not images.has_stem(file.stem):
            names = [line.strip() for line in read_text(file.path).split("\n") if line.strip()]
            description = Description(dict(enumerate(names)), {}) if names else None
        else:
            continue
        if description:
            descriptions[file] = description
    return descriptions


def without_other_tasks(files: Sequence[Listed]) -> tuple[list[Listed], list[Listed]]:
    """Parts the usual annotations from those beside them, such as COCO's keypoints, or `labels-seg` beside `labels`."""
    with_instances = {file.folder for file in files if file.own_name.startswith("instances_")}
    names = {file.name for file in files}
    usual: list[Listed] = []
    aside: list[Listed] = []
    for file in files:
        other = _OTHER_LABELS.search(file.name)
        is_second = other and not split_mentioned(other[0]) and file.name.replace(other[0], other[1], 1) in names
        is_other_task = file.folder in with_instances and _OTHER_COCO_TASK.fullmatch(file.own_name)
        (aside if is_second or is_other_task else usual).append(file)
    return usual, aside


class Reader:
    """Reads annotations, and notes on the way all else that their files say.

    Attributes:
        stated: The ids that the files give their classes, raised by one where they start at 0.
        read: The paths of the files that held annotations.
        folders_omitting_empty: Folders of images in a format that has no entry for an image without objects.
        folders_fully_annotated: Those in a format in which every image has a file.
        unpaired: The stems of annotations that found no one image. An image with such a stem may have objects.
    """

    def __init__(
        self,
        images: Images,
        descriptions: Mapping[Listed, Description],
        default: Description | None,
        *,
        with_outlines: bool,
    ) -> None:
        """`default` names YOLO's classes where INPUT does not."""
        self._images, self._descriptions, self._default = images, descriptions, default
        self._with_outlines = with_outlines
        self.stated: list[StatedId] = []
        self.rejects: list[Reject] = []
        self.notices: list[str] = []
        self.read: list[str] = []
        self.folders_omitting_empty: set[str] = set()
        self.unpaired: set[str] = set()
        self.folders_fully_annotated: set[str] = set()

    def described(self, files: Sequence[Listed]) -> Iterator[Described]:
        """Yields what each file says of each image, taking the richer formats first."""
        wanted = [file for file in files if file.extension in _EXTENSIONS and file not in self._descriptions]
        wanted.sort(key=lambda file: (_EXTENSIONS.index(file.extension), file.folder))
        for (extension, folder), group in groupby(wanted, lambda file: (file.extension, file.folder)):
            own = list(group)
            if extension == ".txt":
                yield from self._from_texts(folder, own)
                continue
            for file, contents in _each(own, self._read_file):
                if isinstance(contents, Collection):
                    yield from self._from_collection(file, contents)
                elif contents:
                    yield from self._from_own_file(file, contents, self.folders_fully_annotated)

    def _read_file(self, file: Listed) -> Collection | Annotation | None:
        is_of_one = self._images.has_stem(file.stem)
        if not (file.file.size or is_of_one or split_mentioned(file.own_name)):
            return None
        try:
            if file.extension == ".json":
                return read_json(file.name, input_bytes(file.path), with_outlines=self._with_outlines)
            if file.extension == ".xml":
                data = input_bytes(file.path, min(file.file.size, MOST_XML_BYTES) + 1)
                return read_xml(file.name, data, with_outlines=self._with_outlines)
            return read_box_table(file.name, file.path)
        except BadInput as error:
            if is_of_one:
                return Annotation("", fault=error.detail)
            raise DataError(f"{error.detail} To build without it, add --exclude '{file.name}'.") from None

    def _from_collection(self, file: Listed, collection: Collection) -> Iterator[Described]:
        self.read.append(file.path)
        self._state(file, collection.classes)
        self.rejects += [Reject(file.name, "no_image", stray) for stray in collection.strays]
        split_of_file = split_mentioned(file.own_name)
        for annotation in collection.annotations:
            if image := self._find(file, [annotation.image], file.stem):
                # A table of one split says nothing of the other images in a folder that all splits share.
                if collection.omits_empty and split_of_file in (None, self._images.split_of(image.folder)):
                    self.folders_omitting_empty.add(image.folder)
                split = _split_called(file, annotation.split) or split_of_file
                yield Described(image, replace(annotation, split=split or self._split_of(image, file)), file.name)

    def _from_own_file(self, file: Listed, annotation: Annotation, folders: set[str]) -> Iterator[Described]:
        """Its own name counts for more than the one inside it, which renaming the files leaves as it was."""
        self.read.append(file.path)
        inner = base_name(annotation.image)
        own = file.stem if is_photo(file.stem) or not is_photo(inner) else f"{file.stem}.{inner.rpartition('.')[2]}"
        if image := self._find(file, [own, annotation.image]):
            folders.add(image.folder)
            yield Described(image, replace(annotation, split=self._split_of(image, file)), file.name)

    def _from_texts(self, folder: str, files: Sequence[Listed]) -> Iterator[Described]:
        paired = [file for file in files if self._images.has_stem(file.stem)]
        written = islice((file for file in paired or files if file.file.size), _TEXTS_SAMPLED)
        starts = [start for start in map(_start_of, written) if start.strip()]
        if not (any(map(has_objects, starts)) if starts else paired):
            return
        description = self._description_for(folder)

        def read(file: Listed) -> Annotation | None:
            if not (self._images.has_stem(file.stem) or has_objects(_start_of(file))):
                return None
            try:
                if file.file.size > _MOST_TEXT_BYTES:
                    raise BadInput("too_large", "it is over 64 MiB.")
                text = input_text(file.path) if file.file.size or not file.stamps else ""
                return read_yolo(text, description, with_outlines=self._with_outlines)
            except BadInput as error:
                return Annotation("", fault=error.detail)

        numbers: set[str] = set()
        for file, annotation in _each(files, read):
            if isinstance(annotation, Annotation):
                numbers.update(() if description else (each.name for each in annotation.objects))
                yield from self._from_own_file(file, annotation, self.folders_omitting_empty)
        self.stated += [StatedId(name, int(name) + 1, folder or "INPUT") for name in sorted(numbers)]
        if numbers:
            self._notice("No file names YOLO's classes, so each is called by its number. --classes gives them names.")

    def _description_for(self, folder: str) -> Description | None:
        """Returns the nearest. Several datasets in one INPUT may each number their classes in their own way."""

        def nearness(file: Listed) -> tuple[int, bool]:
            shared = count_shared_folders(path_parts(folder), path_parts(file.folder))
            return shared, shared == len(path_parts(file.folder))

        best = max(map(nearness, self._descriptions), default=None)
        nearest = [file for file in self._descriptions if nearness(file) == best]
        if not nearest:
            return self._default
        for other in nearest[1:]:
            if self._descriptions[other].names != self._descriptions[nearest[0]].names:
                raise UsageError(
                    f"{nearest[0].name} and {other.name} name different classes for the labels in {folder or 'INPUT'}. "
                    "Leave the wrong one out with --exclude."
                )
        chosen = max(nearest, key=lambda file: self._descriptions[file].has_keypoints)
        self.read += [file.path for file in nearest]
        self.stated += [StatedId(name, id + 1, chosen.name) for id, name in self._descriptions[chosen].names.items()]
        return self._descriptions[chosen]

    def _state(self, file: Listed, classes: Sequence[tuple[str, int]]) -> None:
        shift = max(0, 1 - min((id for _, id in classes), default=1))
        self.stated += [StatedId(name, id + shift, file.name) for name, id in classes]
        if shift:
            self._notice(f"The class ids start at {1 - shift}. Each label is {shift} more, since 0 is the background.")

    def _notice(self, notice: str) -> None:
        if notice not in self.notices:
            self.notices.append(notice)

    def _split_of(self, image: Listed, file: Listed) -> str | None:
        return self._images.split_of(image.folder) or self._images.split_of(file.folder)

    def _find(self, file: Listed, spellings: Sequence[str], title: str = "") -> Listed | None:
        """Returns the image by the first of its spellings that finds one, or lists a reject."""
        name = "/".join(path_parts(spellings[0])[-2:]) if title else ""
        try:
            for spelled in filter(None, spellings):
                if image := self._images.find(spelled, file.folder, title):
                    return image
            fault = f"{file.name} describes this image, which is" if title else "Its image is"
            raise BadInput("missing", f"{fault} not in INPUT.")
        except BadInput as error:
            self.rejects.append(Reject(name or file.name, error.reason, error.detail))
            self.unpaired.add(stem_key(base_name(spellings[0])))
            return None


def _each(
    files: Sequence[Listed], read: Callable[[Listed], Collection | Annotation | None]
) -> Iterator[tuple[Listed, Collection | Annotation | None]]:
    """Small files are fetched many at a time. A large one waits until the one before it is done with."""
    for is_small, run in groupby(files, lambda file: file.file.size <= _SAMPLE_BYTES):
        own = list(run)
        yield from zip(own, map_requests(read, own, own[0].path) if is_small else map(read, own), strict=True)


def _start_of(file: Listed) -> str:
    with suppress(BadInput):
        return input_text(file.path, _SAMPLE_BYTES)
    return ""


def _split_called(file: Listed, name: str | None) -> str | None:
    """CVAT calls the subset of a task that has none `default`."""
    if not name or name == "default":
        return None
    try:
        return split_named(name) or check_split_name(name)
    except ValueError as error:
        raise UsageError(f"{file.name}: {error}") from None
