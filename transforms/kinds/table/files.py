"""Finds the tables, the images and the sound files under INPUT."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from shardwright.formats import storage
from shardwright.formats.columns import as_list, tables_of
from shardwright.formats.names import as_text, is_photo, is_sound
from shardwright.formats.tables.files import EXTENSIONS
from shardwright.transforms.hashing import digest, hash_column
from shardwright.transforms.inputs.listing import list_input
from shardwright.transforms.inputs.selection import natural_order, select
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Source

_LISTED = pa.schema({"name": pa.binary(), "size": pa.int64(), "stamp": pa.string(), "is_sound": pa.bool_()})


class InputFile(NamedTuple):
    """A file, with the name that it has as a source."""

    name: str
    path: str
    size: int
    stamp: str


@dataclass(frozen=True)
class Listing:
    """Holds the files under a folder in Arrow columns, as there may be millions of images."""

    top: str
    tables: Sequence[pa.Table]

    def __iter__(self) -> Iterator[InputFile]:
        prefix = storage.prefix_of(self.top)
        for table in self.tables:
            names = map(os.fsdecode, as_list(table["name"]))
            for name, size, stamp in zip(names, table["size"].to_pylist(), as_list(table["stamp"]), strict=True):
                yield InputFile(as_text(name), prefix + name, size, stamp)

    def __len__(self) -> int:
        return sum(map(len, self.tables))

    @property
    def digest(self) -> str:
        """Changes when any of the files does, but not with the order in which they were listed."""
        stamped = (
            pc.binary_join_element_wise(table["name"], table["stamp"].cast(pa.binary()), b"\0") for table in self.tables
        )
        return digest(self.top, sum(int(hash_column(each).sum()) for each in stamped) % 2**64)

    def only(self, *, sounds: bool) -> "Listing":
        """Returns the sound files, or else the images."""
        return Listing(self.top, [table.filter(pc.equal(table["is_sound"], sounds)) for table in self.tables])


def find_inputs(root: str, skip: Callable[[str], bool], options: WriteOptions) -> tuple[list[InputFile], Listing]:
    """Returns the tables that the options select, in natural order, and all images and sound files."""
    top, folders = list_input(root, skip)
    tables: list[InputFile] = []

    def media_files() -> Iterator[tuple[bytes, int, str, bool]]:
        for folder in folders:
            for name, file in zip(folder.paths(), folder.files, strict=True):
                if is_photo(file.name):
                    yield os.fsencode(name), file.size, file.stamp, False
                elif is_sound(file.name):
                    yield os.fsencode(name), file.size, file.stamp, True
                elif top != root or name.lower().endswith(EXTENSIONS):  # A file that is named may have any extension.
                    tables.append(InputFile(as_text(name), storage.join(top, name), file.size, file.stamp))

    media = Listing(top, list(tables_of(media_files(), _LISTED)))
    if media and not tables:
        return [], media
    sought = f"tables ({' '.join(EXTENSIONS)}) and class folders of images or sound files"
    found = Inventory((Source(file.name, file, file.stamp, 0) for file in chain(tables, media)), sought)
    taken = select(found, options.model_copy(update={"limit": None})).sources  # The limit counts rows.
    chosen = sorted((source for source in taken if not _is_media(source.name)), key=natural_order)
    return [source.spec for source in chosen], media


def _is_media(name: str) -> bool:
    return is_photo(name) or is_sound(name)
