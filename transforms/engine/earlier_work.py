"""Finds the sources whose records exist already, in a cache or in the published shards."""

import pickle
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.dataset.index import ROW_GROUP
from shardwright.dataset.manifest import Manifest, sha256_of
from shardwright.formats import storage
from shardwright.formats.columns import Integers, Positions
from shardwright.formats.threads import map_ordered, map_requests, usable_cores
from shardwright.transforms.engine import parts
from shardwright.transforms.engine.identity import DESCRIPTION_BITS, contents_id
from shardwright.transforms.engine.parts import Footer, Part
from shardwright.transforms.engine.sources import SourceTable
from shardwright.transforms.engine.state import published
from shardwright.transforms.engine.state.run import BuildFolder, Run
from shardwright.transforms.engine.state.stored import Damaged, ValueFile
from shardwright.transforms.engine.tasks import CopyPart, CopyShard, KeepPart, PublishedShard, Task

_COPIED_BYTES_PER_S = 300e6


class EarlierWork:
    """Chooses one place to take each finished source from. It reads footers, and the files of sources that moved.

    Attributes:
        is_done: For each source, whether nothing of it has to be decoded.
        finished_spans: By a source's number, the index and count of each of its spans that is done.
    """

    def __init__(self, run: Run, sources: SourceTable, cache_dir: str, recipe_id: str) -> None:
        self._run = run
        self._sources = sources
        self.is_done = np.zeros(len(sources.rows), bool)
        self.finished_spans: defaultdict[int, set[tuple[int, int]]] = defaultdict(set)
        self._taken: list[tuple[Footer, Integers]] = []

        names = sorted(file.name for file in storage.files(cache_dir) if file.name.endswith(parts.SUFFIX))
        footers = list(filter(None, map_requests(parts.read_footer, (f"{cache_dir}/{n}" for n in names), cache_dir)))
        dataset = published.manifest(run.folder)
        self._published = parts.read_footer(published.footer_path(run.folder, dataset)) if dataset else None
        self._shards: list[PublishedShard] = []
        if dataset and self._published and self._published.about["recipe"] == recipe_id:
            footers.append(self._published)
            self._shards = list(_published_shards(run.folder, dataset, self._published))
        if footers:
            self._choose(list(zip(footers, self._match(footers), strict=True)))

    def tasks(self, values: ValueFile) -> Iterator[Task]:
        """Yields the tasks that bring this work into the build."""
        for place, (footer, numbers) in enumerate(self._taken):
            name, size = f"reuse{place}", pc.sum(footer.blocks["bytes"]).as_py() or 0
            if self._is_usable_as_it_is(footer, numbers):
                yield KeepPart(name, 0, Part(footer.path))
                continue
            stored = values.add(numbers)
            yield CopyPart(name, size / _COPIED_BYTES_PER_S, footer.path, stored)
            for number, shard in enumerate(self._shards if footer is self._published else ()):
                if shard.is_sound:
                    yield CopyShard(f"shard{number}", shard.info.bytes / _COPIED_BYTES_PER_S, shard, stored)

    def _match(self, footers: Sequence[Footer]) -> list[Integers]:
        """Returns for each footer the number of the source of each entry, or -1 where that work is of no use."""
        entries = pa.concat_tables(footer.entries for footer in footers)
        ids, own_ids = entries["source_id"].to_numpy(), self._sources.rows["source_id"].to_numpy()
        numbers = Positions(own_ids).of(ids)
        hint = np.uint64(DESCRIPTION_BITS)
        maybe_moved = np.flatnonzero(~np.isin(own_ids, ids) & np.isin(own_ids & hint, ids[numbers < 0] & hint))
        if len(maybe_moved):
            contents = np.fromiter(map_ordered(self._contents_id, map(int, maybe_moved), usable_cores()), np.uint64)
            found = Positions(contents).of(entries["contents_id"].to_numpy())
            # Only a source's first span has the id of its contents, so the others follow by its old source id.
            by_old_id = Positions(ids[found >= 0]).of(ids)
            moved = np.append(maybe_moved[found[found >= 0]], -1)[by_old_id]
            numbers = np.where(numbers < 0, moved, numbers)
        numbers[entries["stands_until_s"].to_numpy() < self._run.options.stall_timeout] = -1
        return np.split(numbers.astype(np.int32), np.cumsum([len(footer.entries) for footer in footers])[:-1])

    def _contents_id(self, number: int) -> int:
        description = self._sources.rows["description"][number].as_py()
        return contents_id(description, pickle.loads(self._sources.pickle_of(number)).stamp)

    def _choose(self, matched: Sequence[tuple[Footer, Integers]]) -> None:
        def preference(candidate: tuple[Footer, Integers]) -> tuple[bool, bool, bool]:
            footer = candidate[0]
            return footer.span is not None, not self._is_usable_as_it_is(*candidate), footer is not self._published

        for footer, numbers in sorted(matched, key=preference):
            if footer is self._published:
                numbers[self._entries_in_damaged_shards(footer)] = -1
            numbers[self.is_done[numbers]] = -1
            if not (numbers >= 0).any():
                continue
            if (span := footer.span) is None:
                self.is_done[numbers[numbers >= 0]] = True
            elif span in (finished := self.finished_spans[int(numbers[0])]):
                continue
            else:
                finished.add(span)
                self.is_done[numbers] = sum(count == span[1] for _, count in finished) == span[1]
            self._taken.append((footer, numbers))

    def _is_usable_as_it_is(self, footer: Footer, numbers: Integers) -> bool:
        if footer is self._published or (numbers < 0).any():
            return False
        own = self._sources.rows.select(["source_id", "label"])
        return bool(own.take(numbers).equals(footer.entries.select(own.column_names)))

    def _entries_in_damaged_shards(self, footer: Footer) -> Integers | slice:
        entries = [np.empty(0, np.int64)]
        try:
            for shard in self._shards:
                if not shard.is_sound:
                    entries += [np.unique(rows["entry"].to_numpy()) for rows in shard.read_owners()]
        except Damaged:
            return slice(None)
        return np.concatenate(entries)


def _published_shards(folder: BuildFolder, dataset: Manifest, footer: Footer) -> Iterator[PublishedShard]:
    owners = list(parts.as_blocks(footer.blocks_of("owners")))
    files = [file for split in dataset.splits.values() for file in (*split.shards, split.index)]
    damaged = published.damaged_files(folder, files)
    for name, split in dataset.splits.items():
        index, blocks = storage.join(folder.output, split.index.path), [each for each in owners if each.split == name]
        has_index = split.index.path not in damaged and sha256_of(index) == split.index.sha256
        first = 0
        for shard in split.shards:
            own = tuple(blocks[first // ROW_GROUP : (first + shard.records - 1) // ROW_GROUP + 1])
            yield PublishedShard(shard, index, first, footer.path, own, has_index and shard.path not in damaged)
            first += shard.records
