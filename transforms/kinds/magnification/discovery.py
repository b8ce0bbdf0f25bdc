"""Finds the prepared samples under INPUT, or draws samples from the photos there."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from shardwright.formats import storage
from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Size
from shardwright.schemas.kinds.magnification import frame_names
from shardwright.transforms.inputs.drawn import random_for
from shardwright.transforms.inputs.listing import folders_in
from shardwright.transforms.inputs.pools import divide_pool
from shardwright.transforms.kinds.magnification.picture_folders import Images, find_objects, find_photos
from shardwright.transforms.kinds.magnification.sample_folders import pair_files, sample_sets
from shardwright.transforms.kinds.magnification.settings import FrameSettings, SynthesisSettings
from shardwright.transforms.kinds.magnification.spec import Prepared, SampleShape, Synthetic
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Reject, Source

_SOUGHT = "images in folders called frameA, frameB and amplified. To make samples from photos, add --synthesize N"
_SIZES_POLLED = 25
_DONORS = 2  # The photos that a sample's shapes are cut from. Each costs as much to decode as several shapes to make.
_SYNTHESIS_COST_S = 0.05


def find_samples(
    root: str, skip: Callable[[str], bool], settings: FrameSettings
) -> tuple[SampleShape, Inventory[Prepared]]:
    """INPUT may hold several sets of samples. If one has frameC, all must."""
    sets = sample_sets(folders_in(root, skip))
    has_frame_c = settings.frame_c and any("frameC" in parts for parts in sets.values())
    frames = frame_names(frame_c=has_frame_c)
    found = [each for parent, parts in sets.items() for each in pair_files(root, parent, parts, frames)]
    sources = [each for each in found if isinstance(each, Source)]
    rejects = [each for each in found if isinstance(each, Reject)]
    return SampleShape(frames, settings.size or _usual_size(sources)), Inventory(sources, _SOUGHT, rejects)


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
    photo_files = Images(root, lambda path: path == object_root or skip(path))
    photos = divide_pool(find_photos(photo_files), options)
    object_files = Images(object_root, skip) if object_root else None
    objects = find_objects(object_files, photos, options.seed) if object_files else None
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
        stamps = photo_files.stamps(picture for _, picture in own_photos.files)
        if object_files and own_objects:
            stamps |= object_files.stamps(picture for _, picture in own_objects.files)
        sources.append(Source(f"sample-{number:06}", sample, stamps, _SYNTHESIS_COST_S, split=split))
    return Inventory(sources, "", notices=[*photos.notices, *(objects.notices if objects else ())], settled=True)


def _usual_size(sources: Sequence[Source[Prepared]]) -> Size:
    """The commonest among the first samples, so that one odd file at the start does not reject all the others."""
    from shardwright.formats.images.files import ImageFile

    def sizes() -> Iterator[Size]:
        for source in sources:
            with suppress(BadInput):
                yield ImageFile(source.spec.frames[0]).size

    polled = Counter(islice(sizes(), _SIZES_POLLED))
    return polled.most_common(1)[0][0] if polled else Size(1, 1)  # Then no sample will give a record.
