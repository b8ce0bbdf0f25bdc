"""Finds the tables and the images under INPUT."""

import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from shardwright.formats import storage
from shardwright.formats.columns import tables_of
from shardwright.formats.names import as_text, is_photo
from shardwright.formats.tables.files import EXTENSIONS
from shardwright.transforms.inputs.listing import list_input
from shardwright.transforms.inputs.selection import natural_order, select
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Source

_LISTED = pa.schema({"name": pa.binary(), "size": pa.int64(), "stamp": pa.string()})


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
        for table in self.tables:
            for name, size, stamp in zip(*(column.to_pylist() for column in table.columns), strict=True):
                name = os.fsdecode(name)
                yield InputFile(as_text(name), storage.join(self.top, name), size, stamp)


def find_inputs(root: str, skip: Callable[[str], bool], options: WriteOptions) -> tuple[list[InputFile], Listing]:
    """Returns the tables that the options select, in natural order, and all images."""
    top, folders = list_input(root, skip)
    tables: list[InputFile] = []

    def images() -> Iterator[tuple[bytes, int, str]]:
        for folder in folders:
            for file in folder.files:
                name = posixpath.join(folder.name, file.name)
                if is_photo(name):
                    yield os.fsencode(name), file.size, file.stamp
                elif top != root or name.lower().endswith(EXTENSIONS):  # A file that is named may have any extension.
                    tables.append(InputFile(as_text(name), storage.join(top, name), file.size, file.stamp))

    pictures = Listing(top, list(tables_of(images(), _LISTED)))
    if pictures.tables and not tables:
        return [], pictures
    sought = f"tables ({' '.join(EXTENSIONS)}) and class folders of images"
    found = Inventory((Source(file.name, file, file.stamp, 0) for file in chain(tables, pictures)), sought)
    taken = select(found, options.model_copy(update={"limit": None})).sources  # The limit counts rows.
    chosen = sorted((source for source in taken if not is_photo(source.name)), key=natural_order)
    return [source.spec for source in chosen], pictures
