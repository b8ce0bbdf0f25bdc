"""Pairs the images in one source's folder of masks with its frames."""

import posixpath
import re
from collections.abc import Hashable, Sequence

from shardwright.formats import storage
from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import rejecting_unavailable
from shardwright.formats.names import as_text, frame_files

_LAST_NUMBER = re.compile(r"([0-9]+)[^0-9]*$")


class MaskFolder:
    """Pairs by stem, or else by number. A video's masks count from 0 if one has that number, and otherwise from 1.

    Args:
        frame_names: The files of a folder of frames, or None for a video.
    """

    def __init__(self, path: str, frame_names: Sequence[str] | None) -> None:
        with rejecting_unavailable("The folder of masks"):
            names = [file.name for file in frame_files(storage.files(path))]
        if not names:
            raise BadInput("missing_masks", "Its folder under --masks does not exist, or holds 0 images.")
        self._path = path
        self._frame_names = frame_names
        by_stem = frame_names is not None and not set(map(_stem, names)).isdisjoint(map(_stem, frame_names))
        self._key = _stem if by_stem else _number
        self._names: dict[Hashable, str] = {}
        for name in names:
            if (key := self._key(name)) is not None and self._names.setdefault(key, name) != name:
                both = f"{as_text(self._names[key])} and {as_text(name)}"
                raise BadInput("ambiguous_masks", f"The masks {both} are for the same frame. Remove one.")
        if frame_names is not None and not by_stem:
            numbers = [number for number in map(_number, frame_names) if number is not None]
            if len(set(numbers)) < len(numbers):
                raise BadInput("ambiguous_masks", "Several frames end in the same number. Name each mask as its frame.")
        self._base = 0 if 0 in self._names else 1

    def path_of(self, number: int) -> str:
        name = self._name(number)
        if name is None:
            raise self._missing(number)
        return storage.join(self._path, name)

    def _name(self, number: int) -> str | None:
        key = number + self._base if self._frame_names is None else self._key(self._frame_names[number])
        return self._names.get(key)

    def _missing(self, number: int) -> BadInput:
        count = f"There are {len(self._names):,} masks"
        if self._frame_names is None:
            detail = f"{count}, and none for frame {number + self._base:,}, counting from {self._base}."
        else:
            detail = (
                f"{count} for {len(self._frame_names):,} frames, and none for {as_text(self._frame_names[number])}."
            )
        return BadInput("missing_masks", detail)


def _stem(name: str) -> str | int | None:
    return posixpath.splitext(name)[0]


def _number(name: str) -> str | int | None:
    match = _LAST_NUMBER.search(posixpath.splitext(name)[0])
    return int(match[1]) if match else None
