"""Finds the prepared samples under INPUT, or draws samples from the photos and objects there."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import cast

from shardwright.formats import BadInput, DataError, UsageError, storage
from shardwright.formats.images.framing import Size
from shardwright.formats.inputs import input_text
from shardwright.formats.names import IMAGE_EXTENSIONS, JPEG_EXTENSIONS, as_text, is_photo, natural_key
from shardwright.formats.tables.delimited import LINES, split_rows
from shardwright.schemas.kinds.magnification import FRAMES, frame_names
from shardwright.transforms.inputs.drawn import random_for
from shardwright.transforms.inputs.listing import (
    Stamps,
    file_stamps,
    find_files,
    folders_in,
    split_of,
    with_folder_splits,
)
from shardwright.transforms.inputs.pools import Pools, divide_pool
from shardwright.transforms.inputs.selection import natural_order
from shardwright.transforms.inputs.splits import draw_split
from shardwright.transforms.kinds.magnification.options import FrameSettings, SynthesisSettings
from shardwright.transforms.kinds.magnification.recipe import ImageAndMask, PackingRecipe, PreparedSample, Synthetic
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Reject, Source

_SOUGHT = "images in folders called frameA, frameB and amplified. To make samples from photos, add --synthesize N"
_SIZES_POLLED = 25
_DONORS = 2  # The photos that a sample's shapes are cut from. Each costs as much to decode as several shapes to make.
_SYNTHESIS_COST_S = 0.05

_META = "meta"
_PARTS = {name.lower(): name for name in (*FRAMES, _META)}
_FACTOR_LIST = "train_mf.txt"
_PREPARED_COST_S = 0.025

Parts = Mapping[str, storage.Folder]
"""The folders of one set of samples, by the frame that they hold or as `meta`."""

_MASK_FOLDERS = ("segmentationobject", "segmentationclass", "masks", "mask", "annotations")  # The best first.
_IMAGE_FOLDERS = ("jpegimages", "images")
_MASK_END = re.compile(r"[-_.]mask$", re.IGNORECASE)


def find_samples(
    root: str, skip: Callable[[str], bool], settings: FrameSettings
) -> tuple[PackingRecipe, Inventory[PreparedSample]]:
    """INPUT may hold several sets of samples. If one has frameC, all must."""
    sets = _sample_sets(folders_in(root, skip))
    has_frame_c = settings.frame_c and any("frameC" in parts for parts in sets.values())
    frames = frame_names(frame_c=has_frame_c)
    found = [each for parent, parts in sets.items() for each in _pair_files(root, parent, parts, frames)]
    sources = [each for each in found if isinstance(each, Source)]
    rejects = [each for each in found if isinstance(each, Reject)]
    factor_lists = [storage.join(root, parent, _FACTOR_LIST) for parent, parts in sets.items() if _META not in parts]
    samples = Inventory(with_folder_splits(sources), _SOUGHT, rejects, also_read=factor_lists)
    return PackingRecipe(settings, frames, settings.size or _usual_size(sources)), samples


def draw_samples(
    root: str,
    object_folder: str | None,
    skip: Callable[[str], bool],
    count: int,
    settings: SynthesisSettings,
    options: WriteOptions,
) -> Inventory[Synthetic]:
    """Draws the photos and objects of `count` samples, each from those of its split."""
    object_root = storage.absolute(object_folder) if object_folder else None
    images = _list_images(root, lambda path: path == object_root or skip(path))
    unmasked = [image for image in images if _mask_rank(image.name) is None]
    photos = divide_pool(Inventory(unmasked, f"photos ({' '.join(sorted(IMAGE_EXTENSIONS))})"), options)
    object_images = _list_images(object_root, skip) if object_root else []
    objects = _find_objects(object_root, object_images, photos, options.seed) if object_root else None
    listed = {path: stamp for image in images + object_images for path, stamp in cast(Stamps, image.stamp).items()}
    made: Counter[str] = Counter()
    sources = []
    for number, split in photos.samples(count):
        random = random_for(options.seed, "files", number)
        group = settings.groups[made[split] % len(settings.groups)]  # In turn, so that every split has equal shares.
        made[split] += 1
        object_count = 0 if group == "background" else int(random.integers(*settings.object_count, endpoint=True))
        donors = _DONORS if object_count and not objects else 0
        own_photos = photos.draw(split, 1 + donors, random)
        own_objects = objects.draw(split, object_count, random) if objects else None
        sample = Synthetic(options.seed, number, group, own_photos, object_count, own_objects)
        drawn = own_photos.files + (own_objects.files if own_objects else ())
        stamps = {path: listed[path] for _, picture in drawn for path in picture.paths if path in listed}
        sources.append(Source(f"sample-{number:06}", sample, stamps, _SYNTHESIS_COST_S, split=split))
    notices = [*photos.notices, *(objects.notices if objects else ())]
    return Inventory(sources, "", photos.rejects, notices=notices, settled=True)


def _usual_size(sources: Sequence[Source[PreparedSample]]) -> Size:
    """The commonest among the first samples, so that one odd file at the start does not reject all the others."""
    from shardwright.formats.images.files import ImageFile

    def sizes() -> Iterator[Size]:
        for source in sources:
            with suppress(BadInput):
                yield ImageFile(source.spec.frames[0]).size

    polled = Counter(islice(sizes(), _SIZES_POLLED))
    return polled.most_common(1)[0][0] if polled else Size(1, 1)  # Then no sample will give a record.


def _sample_sets(folders: Iterable[storage.Folder]) -> dict[str, Parts]:
    """Finds each folder that has `frameA` or one of its partners, in natural order."""
    sets: defaultdict[str, dict[str, storage.Folder]] = defaultdict(dict)
    for folder in folders:
        parent, name = posixpath.split(folder.name)
        if part := _PARTS.get(name.lower()):
            sets[parent][part] = folder
    return {parent: sets[parent] for parent in sorted(sets, key=natural_key)}


def _pair_files(
    root: str, parent: str, parts: Parts, frames: Sequence[str]
) -> Iterator[Source[PreparedSample] | Reject]:
    """Yields the samples of the set at `parent` under `root`. A stem that any frame has is a sample, or a reject."""
    files = _by_part_and_stem(parts)
    stems = sorted({stem for part, stem in files if part != _META}, key=natural_key)
    has_meta = _META in parts
    factors = _read_factor_list(storage.join(root, parent, _FACTOR_LIST), stems) if stems and not has_meta else []
    needed = [*frames, _META] if has_meta else frames
    for number, stem in enumerate(stems):
        name = as_text(posixpath.join(parent, stem))
        if lacking := [f"{part}/" for part in needed if (part, stem) not in files]:
            yield Reject(name, "missing", f"It has no file in {' or '.join(lacking)}.")
        elif doubled := [part for part in needed if len(files[part, stem]) > 1]:
            yield Reject(name, "ambiguous", f"It has several files in {doubled[0]}/. Keep one.")
        else:
            paths = tuple(storage.join(root, parts[part].name, files[part, stem][0].name) for part in needed)
            sample = PreparedSample(paths[:-1], meta=paths[-1]) if has_meta else PreparedSample(paths, factors[number])
            stamps: Stamps = {}
            for part, path in zip(needed, paths, strict=True):
                stamps |= file_stamps(path, files[part, stem][0])
            yield Source(name, sample, stamps, _PREPARED_COST_S)


def _by_part_and_stem(parts: Parts) -> dict[tuple[str, str], list[storage.File]]:
    files = defaultdict(list)
    for part, folder in parts.items():
        for file in folder.files:
            belongs = file.name.lower().endswith(".json") if part == _META else is_photo(file.name)
            if belongs:
                files[part, posixpath.splitext(file.name)[0]].append(file)
    return files


def _read_factor_list(path: str, stems: Sequence[str]) -> list[str]:
    """Returns a line for each stem, still as text, so that a bad one rejects only its own sample."""
    try:
        text = input_text(path)
    except BadInput as error:
        raise DataError(f"The samples in {posixpath.dirname(path)} have no factors: no meta/, and {error}") from None
    lines = [row.line for row in split_rows(text, LINES) if not row.line.startswith("#")]
    if lines and lines[0][0].isalpha() and lines[0].lower() not in ("nan", "inf"):  # It is a heading.
        del lines[0]
    if len(lines) != len(stems):
        raise DataError(
            f"{path} has {len(lines):,} factors for {len(stems):,} samples, so every pairing is in doubt. "
            "It needs a line for each stem, in the order of their numbers."
        )
    if _names_its_rows(lines, stems):
        raise DataError(
            f"{path} has a stem or a row number before each factor, which would read as a decimal comma. "
            "Keep only the factors, with decimal points."
        )
    return lines


def _names_its_rows(lines: Sequence[str], stems: Sequence[str]) -> bool:
    before_commas = [line.partition(",")[0] for line in lines if "," in line]
    row_numbers = [[str(first + row) for row in range(len(lines))] for first in (0, 1)]
    return len(lines) > 1 and (sorted(before_commas) == sorted(stems) or before_commas in row_numbers)


def _list_images(root: str, skip: Callable[[str], bool]) -> list[Source[ImageAndMask]]:
    ends = [""] if storage.stat(root) else list(IMAGE_EXTENSIONS)  # A file that is named alone may have any extension.
    files = find_files(root, ends, skip).sources
    return [Source(file.name, ImageAndMask(file.spec), file.stamp, 0, split=file.split) for file in files]


def _find_objects(
    root: str, images: Iterable[Source[ImageAndMask]], photos: Pools[ImageAndMask], seed: int
) -> Pools[ImageAndMask]:
    """Finds the objects for each split. One that is cut from a photo of the same name shares that photo's split."""
    objects = _with_masks({image.name: image.spec.path for image in sorted(images, key=natural_order)})
    usable = {name: each for name, each in objects.items() if each.mask or not name.lower().endswith(JPEG_EXTENSIONS)}
    if not usable:
        raise UsageError(f"--objects {root} holds no image with an alpha channel, or with a mask beside it.")
    photo_splits = {posixpath.basename(each.name): split for split, pool in photos.by_split.items() for each in pool}
    by_split = defaultdict(list)
    for name, picture in usable.items():
        split = photo_splits.get(posixpath.basename(name)) or split_of(name)
        if split is None or split not in photos.shares:
            split = draw_split(name, photos.shares, seed)
        by_split[split].append(Source(f"--objects/{name}", picture, {}, 0))
    if empty := [split for split in photos.shares if split not in by_split]:
        raise DataError(
            f"None of the objects in {root} falls into the split {empty[0]}. Add more, or try another --seed."
        )
    unused = len(objects) - len(usable)
    notices = [f"{unused:,} JPEGs under --objects have no mask, and are not used."] if unused else []
    return Pools(by_split, photos.shares, notices)


def _with_masks(images: Mapping[str, str]) -> dict[str, ImageAndMask]:
    """The images that are no masks, each with its best mask. A PNG beside a JPEG of the same stem is its mask."""
    jpeg_stems = {posixpath.splitext(name)[0] for name in images if name.lower().endswith(JPEG_EXTENSIONS)}
    ranks = {name: rank for name in images if (rank := _mask_rank(name)) is not None}
    ranks |= {name: 0 for name in images if name.lower().endswith(".png") and name[:-4] in jpeg_stems}
    masks: dict[str, str] = {}
    for name in sorted(ranks, key=lambda name: (ranks[name], name)):
        masks.setdefault(_pairing_key(name), images[name])
    return {
        name: ImageAndMask(path, masks.get(_pairing_key(name))) for name, path in images.items() if name not in ranks
    }


def _mask_rank(name: str) -> int | None:
    """Lower for a better kind of mask, and None for an image that is no mask."""
    folders = name.lower().split("/")[:-1]
    ranks = [rank for rank, folder in enumerate(_MASK_FOLDERS, 1) if folder in folders]
    return 0 if _MASK_END.search(posixpath.splitext(name)[0]) else min(ranks, default=None)


def _pairing_key(name: str) -> str:
    """What an image and its mask have in common."""
    steps = _MASK_END.sub("", posixpath.splitext(name)[0]).split("/")
    return "/".join(step for step in steps if step.lower() not in (*_MASK_FOLDERS, *_IMAGE_FOLDERS))
