"""Gives classes their labels, and images the numbers by which an evaluation tells them apart."""

from collections.abc import Collection, Mapping, Sequence

from shardwright.formats import UsageError
from shardwright.formats.wording import list_first_few
from shardwright.transforms.hashing import hash64
from shardwright.transforms.inputs.classes import (
    Classes,
    ClassFile,
    StatedId,
    agreed_ids,
    follow_published,
    number_classes,
)

_EXACT_IN_32_BITS = 1 << 24  # Model Garden may pass an image's id through a float32.
_KEEPS_ID_FIRST = {"val": 0, "test": 1}


def settle_labels(
    used: Collection[str], stated: Sequence[StatedId], fixed: ClassFile | None, published: Mapping[str, int]
) -> Classes:
    """Gives every class its id.

    `--classes` has the last word, and the annotations' own ids the next. Other classes are numbered after those.
    """
    if fixed:
        unknown = [name for name in used if fixed.classes.find(name) is None]
        if unknown and not (fixed.is_manifest and fixed.classes.ids == published):
            raise UsageError(
                f"{fixed.path} lacks classes that the annotations use: {list_first_few(unknown)}. Add them."
            )
        return Classes(number_classes(unknown, fixed.classes.ids))
    ids = agreed_ids(stated, "List the classes in a file for --classes, which numbers them by their names.")
    if not ids and all(name.isascii() and name.isdecimal() and name == str(int(name[:9])) for name in used):
        ids = {name: int(name) + ("0" in used) for name in used}
    return Classes(follow_published(number_classes(sorted(used), ids), published))


def number_images(own_ids: Mapping[str, int | None], splits: Mapping[str, str | None]) -> dict[str, int]:
    """Returns a number for each image that no other has.

    An image keeps its own id, since an evaluation may look it up in the annotation file. Where the files of several
    splits each count from 0, `val` keeps its ids. Any other image gets a hash of its name, which stays as data grows.
    """
    numbers: dict[str, int] = {}
    taken: set[int] = set()
    for name in sorted(own_ids, key=lambda name: (_KEEPS_ID_FIRST.get(splits[name] or "", 2), name)):
        if (own := own_ids[name]) is not None and own not in taken:
            taken.add(numbers.setdefault(name, own))
    limit = max(_EXACT_IN_32_BITS, 1 << (2 * len(own_ids)).bit_length())
    for name in sorted(own_ids.keys() - numbers.keys()):
        number = hash64(name) % limit
        while number in taken:
            number = (number + 1) % limit
        taken.add(numbers.setdefault(name, number))
    return numbers
