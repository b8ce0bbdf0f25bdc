"""Finds the photos and the objects that samples are made from, and pairs objects with their masks."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from shardwright.formats import storage
from shardwright.formats.errors import DataError, UsageError
from shardwright.formats.names import IMAGE_EXTENSIONS, as_text, is_image, natural_key
from shardwright.transforms.inputs.listing import Stamps, file_stamps, list_input, split_of
from shardwright.transforms.inputs.pools import Pools
from shardwright.transforms.inputs.splits import draw_split
from shardwright.transforms.kinds.magnification.spec import Picture
from shardwright.transforms.recipe import Inventory, Source

_MASK_FOLDERS = ("segmentationobject", "segmentationclass", "masks", "mask", "annotations")  # The best first.
_IMAGE_FOLDERS = ("jpegimages", "images")
_MASK_END = re.compile(r"[-_.]mask$", re.IGNORECASE)
_WITHOUT_ALPHA = (".jpg", ".jpeg")


class Images:
    """The image files under a folder, by their names."""

    def __init__(self, root: str, skip: Callable[[str], bool]) -> None:
        self.root = root
        self.pictures: dict[str, Picture] = {}
        self._stamps: Stamps = {}
        top, folders = list_input(root, skip)
        for folder in folders:
            for file in folder.files:
                if is_image(file.name) or top != root:  # A file that is named alone needs no known extension.
                    name = posixpath.join(folder.name, file.name)
                    path = storage.join(top, name)
                    self.pictures[as_text(name)] = Picture(path)
                    self._stamps |= file_stamps(path, file)

    def stamps(self, pictures: Iterable[Picture]) -> Stamps:
        return {path: self._stamps[path] for picture in pictures for path in picture.paths if path in self._stamps}


def find_photos(images: Images) -> Inventory[Picture]:
    """Every image that is no mask."""
    photos = [
        Source(name, picture, images.stamps([picture]), 0, split=split_of(name))
        for name, picture in images.pictures.items()
        if _mask_rank(name) is None
    ]
    return Inventory(photos, f"photos ({' '.join(sorted(IMAGE_EXTENSIONS))})")


def find_objects(images: Images, photos: Pools[Picture], seed: int) -> Pools[Picture]:
    """The objects for each split of the photos. One that is cut from a photo of the same name shares its split."""
    objects = _with_masks(dict(sorted(images.pictures.items(), key=lambda item: natural_key(item[0]))))
    usable = {name: each for name, each in objects.items() if each.mask or not name.lower().endswith(_WITHOUT_ALPHA)}
    if not usable:
        raise UsageError(f"--objects {images.root} holds no image with an alpha channel, or with a mask beside it.")
    photo_splits = {posixpath.basename(each.name): split for split, pool in photos.by_split.items() for each in pool}
    by_split = defaultdict(list)
    for name, picture in usable.items():
        split = photo_splits.get(posixpath.basename(name)) or split_of(name)
        if split is None or split not in photos.shares:
            split = draw_split(name, photos.shares, seed)
        by_split[split].append(Source(f"--objects/{name}", picture, images.stamps([picture]), 0))
    if empty := [split for split in photos.shares if split not in by_split]:
        raise DataError(
            f"None of the objects in {images.root} falls into the split {empty[0]}. Add more, or try another --seed."
        )
    unused = len(objects) - len(usable)
    notices = [f"{unused:,} JPEGs under --objects have no mask, and are not used."] if unused else []
    return Pools(by_split, photos.shares, notices)


def _with_masks(images: Mapping[str, Picture]) -> dict[str, Picture]:
    """The images that are no masks, each with its best mask. A PNG beside a JPEG of the same stem is its mask."""
    jpeg_stems = {posixpath.splitext(name)[0] for name in images if name.lower().endswith(_WITHOUT_ALPHA)}
    ranks = {name: rank for name in images if (rank := _mask_rank(name)) is not None}
    ranks |= {name: 0 for name in images if name.lower().endswith(".png") and name[:-4] in jpeg_stems}
    masks: dict[str, Picture] = {}
    for name in sorted(ranks, key=lambda name: (ranks[name], name)):
        masks.setdefault(_pairing_key(name), images[name])

    def with_mask(name: str) -> Picture:
        image, mask = images[name], masks.get(_pairing_key(name))
        return Picture(image.path, mask.path) if mask else image

    return {name: with_mask(name) for name in images if name not in ranks}


def _mask_rank(name: str) -> int | None:
    """Lower for a better kind of mask, and None for an image that is no mask."""
    folders = name.lower().split("/")[:-1]
    ranks = [rank for rank, folder in enumerate(_MASK_FOLDERS, 1) if folder in folders]
    return 0 if _MASK_END.search(posixpath.splitext(name)[0]) else min(ranks, default=None)


def _pairing_key(name: str) -> str:
    """What an image and its mask have in common."""
    steps = _MASK_END.sub("", posixpath.splitext(name)[0]).split("/")
    return "/".join(step for step in steps if step.lower() not in (*_MASK_FOLDERS, *_IMAGE_FOLDERS))
