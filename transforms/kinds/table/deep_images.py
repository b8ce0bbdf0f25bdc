"""Tells whether class folders hold images of more than 8 bits, which a JPEG cannot keep."""

from collections.abc import Iterable
from contextlib import suppress

from shardwright.formats.errors import BadInput
from shardwright.formats.images.files import ImageFile
from shardwright.formats.names import JPEG_EXTENSIONS
from shardwright.formats.threads import map_requests
from shardwright.schemas import Png
from shardwright.transforms.hashing import sample_by_name

_SAMPLE = 16


def deep_field(names_and_paths: Iterable[tuple[str, str]]) -> Png | None:
    """Returns the field for the images if at least half of a sample are deep."""
    sample = sample_by_name(names_and_paths, _SAMPLE, lambda named: named[0])
    paths = [path for name, path in sample if not name.lower().endswith(JPEG_EXTENSIONS)]
    if not paths or 2 * len(paths) < len(sample):
        return None
    images = list(map_requests(_open, paths, paths[0]))
    readable = [image for image in images if image]
    deep_count = sum(image.is_deep for image in readable)
    if not deep_count or 2 * deep_count < len(sample) - images.count(None):
        return None
    is_grey = len(paths) == len(sample) and all(map(_is_grey, readable))
    return Png(channels=1 if is_grey else 3, dtype="uint16")


def _open(path: str) -> ImageFile | None:
    with suppress(BadInput):  # The build will reject it.
        return ImageFile(path)
    return None


def _is_grey(image: ImageFile) -> bool:
    with suppress(BadInput):
        colours = image.samples()[..., :3] if image.is_deep else image.rgb()
        return bool((colours == colours[..., :1]).all())
    return True
