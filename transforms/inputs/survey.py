"""Accounts for every file under INPUT, whatever the kind: which were not read, and what else INPUT seems to be."""

import posixpath
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate, compress, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from shardwright.formats import DataError, UsageError, storage
from shardwright.formats.columns import tables_of
from shardwright.formats.names import as_text, is_image
from shardwright.formats.storage.archives.members import EXTENSION
from shardwright.formats.storage.store import FOLDER_STAMP
from shardwright.transforms.hashing import hash_column
from shardwright.transforms.inputs.archives import ArchiveFolders, Archives
from shardwright.transforms.inputs.listing import KeptListing
from shardwright.transforms.inputs.other_layouts import OTHER_LAYOUTS, OtherLayout
from shardwright.transforms.inputs.selection import NoInput, is_wanted
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Job, Prepared, Search, Source

NO_EXTENSION = "(none)"

_NAMES = pa.schema({"name": pa.string()})
_FILES_SAMPLED, _SAMPLE_BYTES = 8, 32 << 10


class Survey:
    """Holds the names of the files under INPUT in an Arrow column, and the hashes of the paths that a build uses.

    A kind does nothing for it, since its sources' stamps say what they read. A path that ends in `/*` stands for
    the files in a folder, `/*.image` for the images among them, and `/**` for a file or folder with all below it.

    Attributes:
        root: The path by which INPUT is read. It differs from the search's where INPUT is made of `archives`.
    """

    def __init__(self, search: Search, options: WriteOptions, folders: ArchiveFolders | None = None) -> None:
        self.archives = Archives(options.exclude, folders)
        self._options = self.archives.open_options(options)
        self.root = self.archives.open_path(search.root)
        self._list(search.skip)
        self._is_one_file = self._top != self.root
        has_archives = pc.any(pc.match_substring_regex(self._names, EXTENSION.pattern, ignore_case=True)).as_py()
        if has_archives and not self._is_one_file:
            self.root = self.archives.open_folder(self.root, search.skip)
            if self.root != self._top:
                self._options = self.archives.open_options(self._options)
                self._list(search.skip)
        self._search = replace(search, root=self.root)
        self._used = array("q")

    def _list(self, skip: Callable[[str], bool]) -> None:
        self._listing = KeptListing(self.root, skip)
        self._top = self._listing.top
        self._prefix = storage.prefix_of(self._top)
        names = ((as_text(name),) for folder in self._listing for name in folder.paths())
        self._names = pa.concat_tables([_NAMES.empty_table(), *tables_of(names, _NAMES)])["name"]

    @property
    def digest(self) -> str:
        """Changes when a file comes, goes or is renamed."""
        return xxhash.xxh3_128_hexdigest(hash_column(self._names.sort()).data)

    def prepare(self, job: Job[Any]) -> Prepared:
        """Lets the job find its sources."""
        with self.naming_other_layouts(), self._listing.reused():
            recipe, found = job.prepare(self._search, self._options)
        self._require_own_layout(found)
        return recipe, replace(found, notices=[*self.archives.notices, *found.notices])

    def _require_own_layout(self, found: Inventory[Any]) -> None:
        """Stops a kind that guessed at INPUT from building a collection of another kind."""
        if found.guessed is None:
            return
        suspects = [layout for layout in OTHER_LAYOUTS if self._is_one_file or found.guessed in layout.misread_as]
        if recognised := self._recognise(suspects):
            layout, marker = recognised
            message = _naming(layout, marker)
            if not self._is_one_file:
                glob = f"*{posixpath.splitext(marker)[1]}" if layout.contents else marker.split("/")[-2]
                message += f" To read its {found.guessed} without the rest, add --exclude '{glob}'."
            raise UsageError(message)

    @contextmanager
    def naming_other_layouts(self) -> Iterator[None]:
        """Adds what INPUT looks like to the error that it has no source, or that its one file cannot be read."""
        try:
            yield
        except DataError as error:
            is_unknown = isinstance(error, NoInput) or self._is_one_file
            if is_unknown and (recognised := self._recognise(OTHER_LAYOUTS)):
                raise DataError(f"{error} {_naming(*recognised)}") from error
            raise

    def watch(self, found: Inventory[Any]) -> Iterator[Source[Any]]:
        """Yields the sources that a build takes, and notes their files."""
        self._note(found.also_read)
        self._note(self.archives.named)
        self._note(_paths_in(self._options.model_dump().values()))
        self._note(f"{storage.join(self._top, reject.source)}/**" for reject in found.rejects)
        return map(self._note_source, found.sources)

    def count_not_read(self) -> dict[str, int]:
        """Counts the files that are neither used nor rejected by their extensions, the commonest first."""
        used, counts = np.sort(np.frombuffer(self._used, np.int64)), Counter[str]()

        def is_noted(paths: Iterable[str]) -> Any:
            hashes = np.fromiter(map(hash, paths), np.int64)
            return used.searchsorted(hashes, "right") > used.searchsorted(hashes)

        folder_is_noted = lru_cache(64)(lambda folder, end: is_noted([f"{folder}/{end}"])[0])
        tree_is_noted = lru_cache(64)(lambda folder: is_noted(f"{above}/**" for above in _ancestry(folder)).any())
        top = as_text(self._top).rstrip("/")
        for chunk in self._names.chunks:
            paths = [f"{top}/{name}" for name in chunk.to_pylist()]
            paths = list(compress(paths, ~is_noted(paths)))
            for path in compress(paths, ~is_noted(f"{path}/**" for path in paths)):
                folder = posixpath.dirname(path)
                is_frame = is_image(path) and folder_is_noted(folder, "*.image")
                if not (is_frame or folder_is_noted(folder, "*") or tree_is_noted(folder)):
                    counts[posixpath.splitext(path)[1].lower() or NO_EXTENSION] += 1
        return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))

    def _note_source(self, source: Source[Any]) -> Source[Any]:
        own = source.row.key.rpartition(":")[0] if source.row else source.name
        paths = {self._prefix + own}
        if not isinstance(source.stamp, str):
            for path, stamp in source.stamp.items():
                if not stamp.startswith(FOLDER_STAMP):
                    paths.add(path)
                else:
                    paths.add(f"{path}/*.image" if path in source.media else f"{path}/*")
        self._note(paths)
        return source

    def _note(self, paths: Iterable[str]) -> None:
        self._used.extend(map(hash, map(as_text, paths)))

    def _recognise(self, layouts: Sequence[OtherLayout]) -> tuple[OtherLayout, str] | None:
        """Returns the first layout that INPUT has, and the file that shows it."""
        for layout in layouts:
            markers = list(islice(self._matching(layout.marker), _FILES_SAMPLED))
            if markers and (not layout.beside or any(self._matching(layout.beside))):
                for marker in markers:
                    if layout.contents is None or layout.contents.search(self._sample(marker)):
                        return layout, marker
        return None

    def _matching(self, pattern: str) -> Iterator[str]:
        """Yields the names that match and that the options do not leave out, taking large strides through them."""
        names = self._names.filter(pc.match_substring_regex(self._names, pattern, ignore_case=True)).sort()
        stride = max(1, len(names) // _FILES_SAMPLED)
        for first in range(stride):
            spread = (names[place].as_py() for place in range(first, len(names), stride))
            yield from (name for name in spread if is_wanted(name, self._options))

    def _sample(self, name: str) -> bytes:
        """Returns the start and the end of a file."""
        path = storage.join(self._top, name)
        with suppress(OSError):
            start = storage.read(path, 0, _SAMPLE_BYTES)
            return start + storage.read(path, -_SAMPLE_BYTES) if len(start) == _SAMPLE_BYTES else start
        return b""


def _naming(layout: OtherLayout, marker: str) -> str:
    return f"INPUT looks like {layout.title} ({marker}). {layout.advice}"


def _ancestry(folder: str) -> Iterator[str]:
    return accumulate(folder.split("/"), "{}/{}".format)


def _paths_in(values: Iterable[Any]) -> Iterator[str]:
    """Yields each path that some options could name, as `FILE` or as `SPLIT=FILE`."""
    for value in values:
        if isinstance(value, str):
            yield from (storage.absolute(value), storage.absolute(value.partition("=")[2]))
        elif isinstance(value, list | tuple):
            yield from _paths_in(value)
