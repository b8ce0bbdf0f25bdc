"""Makes sources of the records of one or more datasets."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from shardwright.dataset.labels import label_fields
from shardwright.dataset.reader import Dataset
from shardwright.formats import DataError, UsageError
from shardwright.schemas import Int
from shardwright.schemas.encoding.wire import parse
from shardwright.transforms.hashing import digest
from shardwright.transforms.inputs.selection import is_wanted
from shardwright.transforms.inputs.splits import in_usual_order
from shardwright.transforms.kinds.records.batching import COPIED_BYTES_PER_S, SECONDS_PER_ROW, SPAN_BYTES, SPAN_ROWS
from shardwright.transforms.kinds.records.catalogue import Catalogue
from shardwright.transforms.kinds.records.copying import CopyRecipe, RecordAddress, Scattered, ShardRows
from shardwright.transforms.kinds.records.merging import Input, Merge
from shardwright.transforms.kinds.records.options import RecordInputs
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Prepared, Source

_ROW_NUMBER = r":[0-9]+(~\w+)*$"
_SYNTHETIC = re.compile(r"(sample|scene)-[0-9]{6}")  # as `--synthesize` names its sources
_SECONDS_PER_FETCH = 5e-4


class _Split(NamedTuple):
    """One split of the input that has this `number`."""

    number: int
    input: Input
    records: Dataset


def open_datasets(merged: Merge, chosen: RecordInputs, options: WriteOptions, *, needs_labels: bool) -> Prepared:
    """Returns the recipe and sources that copy datasets. With `needs_labels`, it reads each source's first record."""
    inputs, notices = merged.inputs, list(merged.notices)
    names = chosen.chosen_splits(list(in_usual_order({name for each in inputs for name in each.manifest.splits})))
    splits = [
        _Split(number, own, Dataset(own.path, own.manifest, name))
        for number, own in enumerate(inputs)
        for name in names
        if name in own.manifest.splits
    ]
    for split in splits:
        split.records.verifier.require(split.records.split, split.records.shards)
        if options.splits and _SYNTHETIC.fullmatch(split.records.origin(0).source):
            raise UsageError(
                f"The samples of {split.input.name} are synthetic, and those of one split share the files that they "
                "were made from, so --splits would leak. Give --splits to the build that makes them."
            )
    are_rows = all(_holds_rows(split.records) for split in splits)
    chooses = bool(options.include or options.exclude or options.limit)
    catalogue = Catalogue(merged, names) if len(inputs) > 1 or chooses or not are_rows else None
    if catalogue and chooses and not catalogue.keep(_chooser(options, are_rows=are_rows)):
        raise DataError(
            "--include and --exclude leave no record. They are matched against the names of sources, "
            f"such as {splits[0].input.prefix}{splits[0].records.origin(0).source}."
        )
    if catalogue and len(inputs) > 1:
        if repeats := catalogue.remove_repeats(keeps_splits=not chosen.resplit):
            notices.append(f"Records that an earlier dataset has too were left out: {repeats:,}.")
        if not are_rows and merged.unique_field and (clashes := catalogue.separate_numbers(merged.unique_field)):
            notices.append(f"Records that shared their {merged.unique_field} got a new one: {clashes:,}.")
    if catalogue and are_rows and options.limit:  # The engine takes the first named sources itself.
        catalogue.keep_first(options.limit)
    sources: Iterable[Source[Any]]
    if catalogue and not are_rows:
        group = merged.group_field if options.splits or options.split_file else None
        labels = label_fields(merged.kind, merged.schema) if needs_labels and merged.schema else {}
        counted = tuple(name for name, field in labels.items() if isinstance(field, Int))
        sources = _NamedSources(catalogue, merged, chosen.resplit, group, counted)
    else:
        sources = [source for split in splits for source in _shards(split, catalogue, resplit=chosen.resplit)]
    found: Inventory[Any] = Inventory(
        sources, "records", classes=merged.classes, notices=notices, is_chosen=are_rows, defaults=merged.defaults
    )
    return CopyRecipe(merged), found


def _holds_rows(split: Dataset) -> bool:
    """Each row counts as a source, and its key ends in its number."""
    if split.manifest.splits[split.split].sources != len(split):
        return False
    with closing(split.read_index(["key"])) as groups:
        return bool(pc.all(pc.match_substring_regex(next(groups)["key"], _ROW_NUMBER)).as_py())


def _chooser(options: WriteOptions, *, are_rows: bool) -> Callable[[str, str], bool]:
    """A row goes by its own name and by that of its file."""
    including, excluding = WriteOptions(include=options.include), WriteOptions(exclude=options.exclude)

    def chooses(key: str, source: str) -> bool:
        names = (source, re.sub(_ROW_NUMBER, "", key)) if are_rows else (source,)
        return any(is_wanted(name, including) for name in names) and all(is_wanted(name, excluding) for name in names)

    return chooses


@dataclass(frozen=True)
class _NamedSources:
    """`group` and `labels` name the fields of a source's first record that its split depends on, if any."""

    catalogue: Catalogue
    merged: Merge
    resplit: bool
    group: str | None
    labels: tuple[str, ...]

    def __iter__(self) -> Iterator[Source[Scattered]]:
        identities = [digest(each.identity) for each in self.merged.inputs]
        for name, split, places in self.catalogue.by_source():
            stamp = digest([(place.key, identities[place.input], self._contents(place)) for place in places])
            size = sum(place.size for place in places)
            cost_s = size / COPIED_BYTES_PER_S + len(places) * _SECONDS_PER_FETCH
            source = Source(name, Scattered(places), stamp, cost_s, size > SPAN_BYTES, None if self.resplit else split)
            yield self._with_ties(source) if self.group or self.labels else source

    def _contents(self, place: RecordAddress) -> tuple[object, ...]:
        if place.crc is not None:
            return place.size, place.crc, place.new_number
        return place, self.merged.inputs[place.input].manifest.files  # An older index has no checksums.

    def _with_ties(self, source: Source[Scattered]) -> Source[Scattered]:
        record = parse(source.spec.places[0].read(self.merged))
        ids = {int(id) for name in self.labels for id in record.context[name].values}
        text = self.group and record.single(self.group, "bytes")
        return replace(
            source,
            group=f"{text.decode()} {source.split or ''}" if text else None,  # INPUT's splits may divide a group.
            labels=tuple(sorted(ids.intersection(self.merged.classes.values()))),
        )


def _shards(split: _Split, catalogue: Catalogue | None, *, resplit: bool) -> Iterator[Source[ShardRows]]:
    number, input, records = split
    kept = catalogue.kept_in(number, records.split) if catalogue else None
    index = input.manifest.splits[records.split].index.sha256
    for shard, numbers, _ in records.by_shard(range(len(records))):
        wanted = None if kept is None else np.packbits(kept[numbers.start : numbers.stop])
        if wanted is None or wanted.any():
            yield Source(
                name=f"{input.name}/{shard.published_path}",
                spec=ShardRows(number, records.split, numbers, shard.bytes, wanted),
                stamp=digest(shard.sha256, index, input.identity, None if wanted is None else wanted.tobytes()),
                cost_s=shard.bytes / COPIED_BYTES_PER_S + len(numbers) * SECONDS_PER_ROW,
                divisible=len(numbers) > SPAN_ROWS or shard.bytes > SPAN_BYTES,
                split=None if resplit else records.split,
                has_rows=True,
            )
