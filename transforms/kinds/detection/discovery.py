"""Makes a source of each image that has boxes, or that is known to have none."""

import os
import pickle
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from shardwright.formats import BadInput, UsageError
from shardwright.formats.annotations.objects import Annotation
from shardwright.formats.annotations.yolo import Description
from shardwright.formats.images.files import ImageFile
from shardwright.formats.images.framing import Framing, Size
from shardwright.formats.names import is_photo
from shardwright.formats.threads import map_requests
from shardwright.formats.wording import list_first_few
from shardwright.schemas.kinds.detection.anchors import USUAL_SIZE, Anchors, describe_fit, scaled_to_fit
from shardwright.transforms.hashing import sample_by_name
from shardwright.transforms.inputs.classes import Classes, class_key, near_twins, read_class_file
from shardwright.transforms.kinds.detection.files import Images, Listed, is_mask_folder, stem_key
from shardwright.transforms.kinds.detection.numbering import number_images, settle_labels
from shardwright.transforms.kinds.detection.options import ImageSettings, ObjectSettings
from shardwright.transforms.kinds.detection.reading import Described, Reader, read_descriptions, without_other_tasks
from shardwright.transforms.kinds.detection.recipe import AnnotatedImage, image_cost_s
from shardwright.transforms.kinds.detection.split_lists import ListedSplits, read_split_lists, stricter
from shardwright.transforms.recipe import Inventory, Reject, Source

SOUGHT = (
    "images with COCO or labelme JSON, Pascal VOC or CVAT XML, YOLO text, a CSV with the columns filename, class, "
    "xmin, ymin, xmax and ymax, or a folder of masks"
)

_MASK_COST_S = 5e-4
_SAME_WITHIN_PIXELS, _SAME_WITHIN_SHARE = 2, 0.005
_IMAGES_SAMPLED, _IMAGES_OPENED, _BOXES_SAMPLED = 500, 100, 4000


@dataclass(slots=True)
class _Entry:
    """An image, and where its annotation lies in the temporary file."""

    image: Listed
    file: str
    split: str | None
    id: int | None
    offset: int
    length: int


class _Annotations:
    """Holds one annotation for each image. They wait in a temporary file, since COCO's polygons would fill memory.

    Attributes:
        conflicts: The images of which two files say different things.
        marks: How many points, lines and tags there are, which are no objects.
    """

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - It lives as long as the sources do.
        self.entries: dict[str, _Entry] = {}
        self.conflicts: dict[str, Reject] = {}
        self.class_names: set[str] = set()
        self.has_outlines = False
        self.marks = 0

    def add(self, described: Described) -> None:
        image, annotation, file = described
        if earlier := self.entries.get(image.name):
            earlier.split = stricter(earlier.split, annotation.split)
            if not _agree(self.load(earlier), annotation):
                twice = f"{earlier.file} and {file} give it" if file != earlier.file else f"{file} lists it twice, with"
                detail = f"{twice} different objects. Choose with --annotations or --exclude, or remove one."
                self.conflicts[image.name] = Reject(image.name, "conflict", detail)
            return
        offset, length = self._file.tell(), self._file.write(pickle.dumps(annotation))
        self.entries[image.name] = _Entry(image, file, annotation.split, annotation.id, offset, length)
        self.class_names.update(each.name for each in annotation.objects)
        self.has_outlines = self.has_outlines or any(each.outline for each in annotation.objects)
        self.marks += annotation.marks

    def load(self, entry: _Entry) -> Annotation:
        self._file.flush()
        annotation: Annotation = pickle.loads(os.pread(self._file.fileno(), entry.length, entry.offset))
        return annotation


def _agree(one: Annotation, other: Annotation) -> bool:
    """Whether two exports hold the same objects, as a folder of XML and the CSV that was made from it do."""
    if len(one.objects) != len(other.objects):
        return False
    size = one.size or other.size
    first, second = (np.reshape([each.box for each in own.objects], (-1, 4)) for own in (one, other))
    names = [np.array([class_key(each.name) for each in own.objects], object) for own in (one, other)]
    if one.is_relative != other.is_relative:
        if size is None:
            return sorted(names[0]) == sorted(names[1])
        first, second = (boxes * (size * 2 if own.is_relative else 1) for boxes, own in ((first, one), (second, other)))
    slack = _SAME_WITHIN_SHARE if one.is_relative and other.is_relative else _SAME_WITHIN_PIXELS
    is_matched = np.zeros(len(second), bool)
    for box, name in zip(first, names[0], strict=True):
        matches = (abs(second - box) <= slack).all(axis=1) & (names[1] == name)
        if not matches.any():
            return False
        is_matched |= matches
    return bool(is_matched.all())


@dataclass(frozen=True)
class _Sources:
    """Makes the sources anew whenever they are gone through, so that none is held."""

    annotations: _Annotations
    entries: Sequence[_Entry]
    classes: Classes
    numbers: Mapping[str, int]

    def __iter__(self) -> Iterator[Source[AnnotatedImage]]:
        spelled = {name: self.classes.find(name) or name for name in self.annotations.class_names}
        for entry in self.entries:
            image, annotation = entry.image, self.annotations.load(entry)
            objects = tuple(
                each if spelled[each.name] == each.name else each._replace(name=spelled[each.name])
                for each in annotation.objects
            )
            labels = tuple(self.classes.ids[each.name] for each in objects)
            number = self.numbers[image.name]
            spec = AnnotatedImage(image.path, number, objects, labels, annotation.size, annotation.is_relative)
            cost_s = image_cost_s(image.file.size) + _MASK_COST_S * sum(bool(each.outline) for each in objects)
            yield Source(image.name, spec, image.stamps, cost_s, split=entry.split, labels=tuple(sorted({*labels})))


def find_objects(
    files: Sequence[Listed],
    chosen: Sequence[Listed] | None,
    class_path: str | None,
    published: Mapping[str, int],
    stored: ImageSettings,
    settings: ObjectSettings,
) -> Inventory[AnnotatedImage] | None:
    """Finds the annotated images, or None if INPUT has no boxes. `chosen` are the files that `--annotations` names."""
    others = [file for file in files if not is_photo(file.name)]
    candidates, aside = without_other_tasks(others) if chosen is None else (chosen, [])
    images = Images((file for file in files if is_photo(file.name)), {file.folder for file in candidates})
    descriptions = read_descriptions(list(dict.fromkeys([*others, *candidates])), images)
    in_order = read_class_file(class_path).classes.ids.items() if class_path else ()
    default = Description({id - 1: name for name, id in in_order}, {}) if in_order else None
    reader = Reader(images, descriptions, default, with_outlines=settings.instance_masks)
    annotations, faulty = _Annotations(), {}
    for described in reader.described(candidates):
        if fault := described.annotation.fault:
            name, file = described.image.name, described.file
            faulty[name] = Reject(name, "malformed", fault if fault.startswith(file) else f"{file}: {fault}")
        else:
            annotations.add(described)
    if not reader.read or not (annotations.entries or reader.rejects or faulty):
        return None
    if settings.instance_masks and annotations.class_names and not annotations.has_outlines:
        way_out = "Leave it out"
        if aside:
            way_out = f"Name those that do with --annotations, such as {aside[0].folder or aside[0].name} in INPUT"
        raise UsageError(f"--instance-masks needs polygons or RLE, and the annotations have only boxes. {way_out}.")

    lists = read_split_lists(others, images, descriptions, "Main")
    rejected = annotations.conflicts | faulty
    notices = [*reader.notices, *_account_for_the_rest(images, reader, lists, annotations, rejected)]
    entries = [entry for name, entry in annotations.entries.items() if name not in rejected]
    entries = [entry for entry in entries if not lists.leaves_out(entry.image)]
    for entry in entries:
        entry.split = lists.by_image.get(entry.image.name) or entry.split

    fixed = read_class_file(class_path, annotations.class_names) if class_path else None
    classes = settle_labels(annotations.class_names, reader.stated, fixed, published)
    if twins := near_twins(classes.ids):
        notices.append(f"Classes that differ only in punctuation stay apart: {list_first_few(twins)}.")
    if annotations.marks:
        notices.append(f"Points, lines and tags are not objects, so they are not stored ({annotations.marks:,}).")
    if aside:
        skipped = list_first_few([file.name for file in aside])
        notices.append(f"Other annotations were skipped ({skipped}). Choose them with --annotations.")
    notices += _describe_anchors(annotations, entries, stored, settings)
    splits = {entry.image.name: entry.split for entry in entries}
    numbers = number_images({entry.image.name: entry.id for entry in entries}, splits)
    rejects = [*rejected.values(), *reader.rejects, *lists.rejects]
    sources = _Sources(annotations, entries, classes, numbers)
    return Inventory(sources, SOUGHT, rejects, classes.ids, notices, also_read=[*reader.read, *lists.read])


def _account_for_the_rest(
    images: Images, reader: Reader, lists: ListedSplits, annotations: _Annotations, rejected: dict[str, Reject]
) -> Iterator[str]:
    """Settles each image that no annotation describes, by the format of its folder, and says what was done."""
    empty, unlisted, unread = [], [], []
    for image in images.all:
        if lists.leaves_out(image):
            unlisted.append(image.name)
        elif image.name in annotations.entries or image.name in rejected:
            continue
        elif image.folder in reader.folders_omitting_empty and stem_key(image.own_name) not in reader.unpaired:
            annotations.add(Described(image, Annotation("", split=images.split_of(image.folder)), ""))
            empty.append(image.name)
        elif image.folder in reader.folders_fully_annotated or image.folder in reader.folders_omitting_empty:
            detail = "It has no annotation, though other images in its folder do. Give it one, or --exclude it."
            rejected[image.name] = Reject(image.name, "no_annotation", detail)
        elif not is_mask_folder(image.folder):
            unread.append(image.name)
    yield from _notice_of("Images without a label file or a row are stored with no objects", empty)
    yield from _notice_of("Images that no list of a split names are left out", unlisted)
    yield from _notice_of("Images that no annotation describes are left out", unread)


def _notice_of(what: str, names: Sequence[str]) -> list[str]:
    return [f"{what} ({len(names):,}): {list_first_few(names)}"] if names else []


def _describe_anchors(
    annotations: _Annotations, entries: Sequence[_Entry], stored: ImageSettings, settings: ObjectSettings
) -> list[str]:
    """Matches anchors with the boxes of a sample, which is smaller where images must be opened for their sizes."""
    sample = sample_by_name(entries, _IMAGES_SAMPLED, lambda entry: entry.image.name)
    loaded = [(entry.image, annotations.load(entry)) for entry in sample]
    if any(annotation.objects and not annotation.size for _, annotation in loaded):
        loaded = loaded[:_IMAGES_OPENED]
    scaled = map_requests(lambda each: _boxes_as_fed(*each, stored), loaded, sample[0].image.path if sample else "")
    boxes = np.array([box for own in scaled for box in own], np.float32)
    if not len(boxes):
        return []
    is_sample = len(loaded) < len(entries) or len(boxes) > _BOXES_SAMPLED
    anchors = Anchors.from_options(settings.model_dump())
    return [describe_fit(anchors, stored.size or USUAL_SIZE, boxes[:_BOXES_SAMPLED], is_sample=is_sample)]


def _boxes_as_fed(image: Listed, annotation: Annotation, stored: ImageSettings) -> Iterable[Sequence[float]]:
    """Returns `[ymin, xmin, ymax, xmax]` of an image's boxes, in the pixels of a model's input."""
    size = annotation.size
    if annotation.objects and not size:
        with suppress(BadInput):  # The build will reject it.
            size = ImageFile(image.path).size
    if not size or min(size) < 1:
        return []
    target = Framing(stored.size, stored.fit).place(size).target if stored.size else None
    fed, offset = (target.size, target[:2]) if target else (scaled_to_fit(size, USUAL_SIZE), (0, 0))
    boxes = np.reshape([each.box for each in annotation.objects if not each.is_crowd], (-1, 2, 2))
    boxes = np.clip(boxes / (Size(1, 1) if annotation.is_relative else size), 0, 1) * fed + offset
    return list(boxes[(boxes[:, 1] - boxes[:, 0] > 0.01).all(axis=1), :, ::-1].reshape(-1, 4))
