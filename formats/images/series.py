"""What the frames of one source share, so that a level or a ground does not jump from one frame to the next."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from numpy.typing import NDArray

from shardwright.formats import BadInput, storage
from shardwright.formats.images.files import ImageFile
from shardwright.formats.images.levels import Levels, levels_for_8_bits
from shardwright.formats.images.transparency import BLACK, ground_for
from shardwright.formats.names import natural_key

_NUMBER = re.compile("[0-9]+")


class Series:
    """Some image files. They are read for its sake only once a frame has more than 8 bits, or transparency."""

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths = paths

    @cached_property
    def levels(self) -> Levels:
        return levels_for_8_bits(self._deep_colours())

    @cached_property
    def ground(self) -> int:
        """The one that suits the first frame with an outline."""
        for path in self._paths:
            with suppress(BadInput):  # A damaged frame is reported where it is used.
                if (ground := ground_for(ImageFile(path).rgba())) is not None:
                    return ground
        return BLACK

    def _deep_colours(self) -> Iterator[NDArray[Any]]:
        for path in self._paths:
            with suppress(BadInput):
                if (image := ImageFile(path)).is_deep:
                    yield image.samples()[..., :3]


class FolderSeries:
    """The files beside `first` whose names differ from its own only in their numbers. They are listed on first use."""

    def __init__(self, first: str) -> None:
        self._first = first

    @property
    def levels(self) -> Levels:
        return self._series.levels

    @property
    def ground(self) -> int:
        return self._series.ground

    @cached_property
    def _series(self) -> Series:
        folder, name = posixpath.split(self._first)
        pattern = _NUMBER.sub("0", name)
        files = [file for file in storage.files(folder) if _NUMBER.sub("0", file.name) == pattern]
        files.sort(key=lambda file: natural_key(file.name))
        return _remembered(folder, tuple((file.name, file.stamp) for file in files))


@lru_cache(maxsize=2)  # Each span of a long folder asks anew.
def _remembered(folder: str, names_and_stamps: tuple[tuple[str, str], ...]) -> Series:
    return Series([storage.join(folder, name) for name, _ in names_and_stamps])
