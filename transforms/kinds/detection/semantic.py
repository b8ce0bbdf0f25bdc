"""Pairs images with their masks of classes, and finds out what the masks' values mean."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from shardwright.formats import BadInput, UsageError
from shardwright.formats.images.files import ImageFile
from shardwright.formats.names import is_photo
from shardwright.formats.tables import read_table, read_text, whole_number
from shardwright.formats.threads import map_requests
from shardwright.formats.wording import list_first_few
from shardwright.schemas.kinds.detection.records import VOID
from shardwright.transforms.hashing import sample_by_name
from shardwright.transforms.inputs.classes import check_published, read_class_file
from shardwright.transforms.kinds.detection.discovery import SOUGHT
from shardwright.transforms.kinds.detection.files import Images, Listed, is_mask_folder
from shardwright.transforms.kinds.detection.numbering import number_images
from shardwright.transforms.kinds.detection.recipe import MaskedImage, image_cost_s
from shardwright.transforms.kinds.detection.split_lists import read_split_lists
from shardwright.transforms.recipe import Inventory, Reject, Source

_ENDING = re.compile(r"[-_.](masks?|labels?|seg|segmentation|gt)$", re.IGNORECASE)
_CLASS_FILE = re.compile(r"(classes|class_names|labels|labelmap)\.txt|_classes\.csv", re.IGNORECASE)
_NOT_CLASSES = re.compile(r"SegmentationObject|Visualization")  # VOC's instances, and labelme's previews.
_COLOURS = re.compile(r"(.+):[0-9]+,[0-9]+,[0-9]+:.*")
_VOID_NAME = re.compile(r"void|ignore|unlabel|unknown|border|boundary", re.IGNORECASE)
_MASKS_SAMPLED = 32
_PIXEL_VALUE = "pixel value"


def usual_masks(files: Sequence[Listed]) -> list[Listed]:
    """Returns the pictures that their folder, or a name such as `a_mask.png`, shows to be masks."""
    photos = [file for file in files if is_photo(file.name) and not _NOT_CLASSES.search(file.folder)]
    return [file for file in photos if is_mask_folder(file.folder) or _ENDING.search(file.stem)]


def find_masks(
    files: Sequence[Listed], masks: Sequence[Listed], class_path: str | None, published: Mapping[str, int]
) -> tuple[Inventory[MaskedImage], bool]:
    """Pairs images with masks. Also returns whether those are white on black, so that white is class 1, not void."""
    mask_paths = {mask.path for mask in masks}
    photos = (file for file in files if is_photo(file.name) and file.path not in mask_paths)
    images = Images((file for file in photos if not _NOT_CLASSES.search(file.folder)), {mask.folder for mask in masks})
    pairs, rejects = _pair(images, masks)
    lists = read_split_lists([file for file in files if not is_photo(file.name)], images, {}, "Segmentation")
    with_masks, rejected = {image.folder for image in pairs}, {reject.source for reject in rejects}
    for image in images.all:
        if image.folder in with_masks and not (image in pairs or image.name in rejected or lists.leaves_out(image)):
            detail = "It has no mask, though others in its folder do. Give it one, or --exclude it."
            rejects.append(Reject(image.name, "no_mask", detail))
    notices = []
    if unlisted := [image.name for image in pairs if lists.leaves_out(image)]:
        notices.append(
            f"Images that no list of a split names are left out ({len(unlisted):,}): {list_first_few(unlisted)}"
        )
    pairs = {image: mask for image, mask in pairs.items() if not lists.leaves_out(image)}

    class_path = class_path or next((file.path for file in files if _CLASS_FILE.fullmatch(file.own_name)), None)
    classes = _read_classes(class_path) if class_path else {}
    check_published(classes, published if classes else {})
    if is_binary := len(classes) <= 2 and _are_white_on_black(list(pairs.values())):
        notices.append("The masks are white on black. White is stored as the class 1.")
    splits = {
        image.name: lists.by_image.get(image.name) or images.split_of(image.folder) or images.split_of(mask.folder)
        for image, mask in pairs.items()
    }
    numbers = number_images(dict.fromkeys(splits), splits)
    sources = [
        Source(
            image.name,
            MaskedImage(image.path, numbers[image.name], mask.path),
            image.stamps | mask.stamps,
            2 * image_cost_s(image.file.size),
            split=splits[image.name],
            media=(image.path,),
        )
        for image, mask in pairs.items()
    ]
    read = [*lists.read, *filter(None, [class_path])]
    return Inventory(sources, SOUGHT, [*rejects, *lists.rejects], classes, notices, also_read=read), is_binary


def _pair(images: Images, masks: Sequence[Listed]) -> tuple[dict[Listed, Listed], list[Reject]]:
    by_image: dict[Listed, list[Listed]] = {}
    rejects = []
    for mask in masks:
        try:
            image = images.find(mask.stem, mask.folder) or images.find(_ENDING.sub("", mask.stem), mask.folder)
            if image is None:
                raise BadInput("missing", "The image of this mask is not in INPUT.")
            by_image.setdefault(image, []).append(mask)
        except BadInput as error:
            rejects.append(Reject(mask.name, error.reason, error.detail))
    for image, own in by_image.items():
        if len(own) > 1:
            detail = f"{own[0].name} and {own[1].name} are both its mask. Choose a folder with --semantic-masks."
            rejects.append(Reject(image.name, "conflict", detail))
    return {image: own[0] for image, own in by_image.items() if len(own) == 1}, rejects


def _are_white_on_black(masks: Sequence[Listed]) -> bool:
    """Judges by a sample. A mask outside it that has other levels is then rejected."""
    sample = sample_by_name(masks, _MASKS_SAMPLED, lambda mask: mask.name)
    looks = {look for look in map_requests(_look_at, sample, sample[0].path if sample else "") if look}
    return looks == {"white"}


def _look_at(mask: Listed) -> str | None:
    """Says whether a mask is white on black or has other levels. A blank or damaged one tells nothing."""
    with suppress(BadInput):
        image = ImageFile(mask.path)
        if not image.is_white_on_black():
            return "other"
        return "white" if image.mask().any() else None
    return None


def _read_classes(path: str) -> dict[str, int]:
    """A class's id is its value in the masks, so the first line of a plain list is 0."""
    lines = [line for line in map(str.strip, read_text(path).split("\n")) if line and not line.startswith("#")]
    if lines and lines[0].casefold().startswith(_PIXEL_VALUE):  # Roboflow's table
        table = read_table(path, [_PIXEL_VALUE, "class"])
        ids = {row.cell(1): id for row in table.rows if (id := whole_number(row.cell(0))) is not None}
    elif lines and all(map(_COLOURS.fullmatch, lines)):  # CVAT's labelmap.txt
        ids = {line.rsplit(":", 3)[0]: id for id, line in enumerate(lines)}
    else:
        file = read_class_file(path)
        ids = dict(file.as_written)
        if file.is_counted and ids.get("__ignore__") == 0:  # labelme gives that no id.
            ids = {name: id - 1 for name, id in ids.items() if id}
    if max(ids.values(), default=0) > VOID:
        raise UsageError(f"{path} has ids above {VOID}, which a mask of 8 bits cannot hold. Renumber them.")
    for name, id in ids.items():
        if id == VOID and len(ids) > 2 and not _VOID_NAME.search(name):
            raise UsageError(
                f"{path} gives {name!r} the id {VOID}, which training ignores. "
                "Give it a lower id in the masks, or remove it from the file if it is to be ignored."
            )
    return {name: id for name, id in ids.items() if id != VOID}
