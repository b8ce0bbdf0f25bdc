"""Commits records as a part. Decoded records, reused ones and the elements of a PCollection all come this way."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.formats.columns import Integers, in_batches, split_bytes, starts_of, table_of, with_columns
from shardwright.formats.names import as_unicode
from shardwright.transforms.engine.encoder import Written
from shardwright.transforms.engine.parts import NOTES, RECORDS, Part, PartWriter, create_part
from shardwright.transforms.engine.spool import Note
from shardwright.transforms.hashing import hash_column, shuffled
from shardwright.transforms.inputs.splits import Splitter
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import SEVERAL

SPOOLED = pa.schema(
    ("length", pa.int64()) if name == "length" else RECORDS.field(name)
    for name in (*Written._fields, "source", "row_hash", "order")
)
"""Records that lie end to end in a scratch file, where each takes `length` bytes. The rest is as in a part."""

ORDER_BITS = 36
"""An unshuffled record's place has its order within its source in so many bits, and its source's number above."""

_NOTES_PER_BLOCK = 10_000
_BLOCKS_PER_PART = 64  # A shard reads whole blocks, so it reads little in vain if a part has many.
_LEAST_BLOCK_BYTES, _MOST_BLOCK_BYTES = 16 << 10, 256 << 10
_READ_AT_ONCE_BYTES = 48 << 20
_SMALL_RECORD_BYTES = 8 << 10


def place_records(records: pa.Table, owners: pa.Table, splitter: Splitter, options: WriteOptions) -> pa.Table:
    """Gives `SPOOLED` records their names, splits and places. `owners` has the row of the source of each."""
    records, owners = records.combine_chunks(), owners.combine_chunks()
    is_row = owners["has_rows"].combine_chunks()
    keys = current_keys(records["key"], owners["key"]).combine_chunks()
    sources = pc.if_else(is_row, records["source"], owners["name"]).combine_chunks()
    row_hashes = pc.if_else(is_row, records["row_hash"], owners["row_hash"]).combine_chunks()
    splits = owners["split"].combine_chunks()
    if is_row.true_count:
        splits = pc.if_else(is_row, splitter.of_rows(sources, row_hashes, splits), splits)
    if options.shuffle:
        places = shuffled(hash_column(keys), options.seed)
    else:
        row_numbers = pc.extract_regex(keys, f"(?P<number>[0-9]{{1,10}})(?:{SEVERAL}[0-9]+)*$")
        order = pc.coalesce(records["order"], pc.struct_field(row_numbers, 0).cast(pa.int64()), 0).to_numpy()
        places = (owners["number"].to_numpy().astype(np.uint64) << np.uint64(ORDER_BITS)) + order.astype(np.uint64)
    named = {"key": keys, "source": sources, "row_hash": row_hashes, "source_id": owners["source_id"]}
    return with_columns(records, **named, split=splits, place=places)


def current_keys(keys: pa.ChunkedArray, row_keys: pa.ChunkedArray) -> pa.ChunkedArray:
    """A source that is a row has the key of the line where it stands now, with any numbers that steps have added."""
    if row_keys.null_count == len(row_keys):
        return keys
    numbers = pc.struct_field(pc.extract_regex(keys, f"(?P<numbers>(?:{SEVERAL}[0-9]+)*)$"), 0)
    return pc.coalesce(pc.binary_join_element_wise(row_keys, numbers, ""), keys)


def notes_table(notes: Iterable[tuple[int, Note]]) -> pa.Table:
    """Takes each note with the id of its source."""
    rows = (
        (id, source and as_unicode(source), reason, as_unicode(detail), times, key)
        for id, (source, reason, detail, times, key) in notes
    )
    return table_of(rows, NOTES)


def commit_part(
    path: str,
    records: pa.Table | None,
    scratch: int,
    notes: Iterable[pa.Table] = (),
    entries: pa.Table | None = None,
    about: Callable[[], dict[str, str]] = dict,
) -> Part:
    """Writes a part with its records in the order of the shards, so that each shard needs one range of it.

    Args:
        records: As `place_records` gives them.
        scratch: The descriptor of the file that holds them.
        about: Gives the footer's facts, once all else is written.
    """
    rejects = 0
    with create_part(path) as part:
        if records:
            add_blocks(part, _in_blocks(records, scratch))
        for block in in_batches(notes, _NOTES_PER_BLOCK):
            part.add("notes", block)
            rejects += len(block) - block["reason"].null_count
        part.entries, part.about = entries or part.entries, about()
    return Part(path, len(records or ()), rejects, pc.sum(records["length"]).as_py() if records else 0)


def add_blocks(part: PartWriter, blocks: Iterable[tuple[str, pa.Table]]) -> None:
    """Writes all of a part's records, and then the lists that let `PlanShards` do without reading them.

    Each block is given with its split, and is sorted by place.
    """
    places, lengths, contents = [], [], []
    for number, (split, rows) in enumerate(blocks):
        places.append(own := rows["place"].to_numpy().copy())  # A copy lets go of the block that holds the data.
        lengths.append(sizes := pc.binary_length(rows["data"]).to_numpy())
        part.add("records", rows, split, *map(int, (own[0], own[-1], sizes.sum(), sizes.max())))
        if len(distinctive := np.flatnonzero(rows["content"].to_numpy())):
            listed = rows.select(["content", "source"]).take(distinctive)
            contents.append(with_columns(listed, block=np.full(len(listed), number, np.int32)))
    if any(len(own) > 1 for own in places):  # The footer has all there is to know of a block with one record.
        part.add("places", pa.table({"place": np.hstack(places), "length": np.hstack(lengths).astype(np.uint32)}))
    if contents:
        part.add("contents", pa.concat_tables(contents).combine_chunks())


def _in_blocks(records: pa.Table, scratch: int) -> Iterator[tuple[str, pa.Table]]:
    splits = records["split"].combine_chunks().dictionary_encode()
    split_numbers, lengths = splits.indices.to_numpy(), records["length"].to_numpy()
    order = np.argsort(records["place"].to_numpy())
    order = order[np.argsort(split_numbers[order].astype(np.int16), kind="stable")]
    rows = records.select(RECORDS.names[:-1]).take(order).cast(RECORDS.remove(len(RECORDS) - 1))
    blocks = list(pairwise(_block_edges(lengths[order], split_numbers[order])))
    for (start, stop), data in zip(blocks, _read_spooled(scratch, lengths, order, blocks), strict=True):
        yield splits[order[start]].as_py(), rows[start:stop].append_column("data", [data])


def _block_edges(lengths: Integers, split_numbers: Integers) -> list[int]:
    """Returns the record that each block starts with, and then their number. A block holds records of one split."""
    before = starts_of(lengths)
    most_bytes = np.clip(before[-1] // _BLOCKS_PER_PART, _LEAST_BLOCK_BYTES, _MOST_BLOCK_BYTES)
    edges = [0]
    while (start := edges[-1]) < len(lengths):
        full = before.searchsorted(before[start] + most_bytes, "right") - 1
        split_end = split_numbers.searchsorted(split_numbers[start], "right")
        edges.append(max(start + 1, int(min(full, split_end))))
    return edges


def _read_spooled(
    scratch: int, lengths: Integers, order: Integers, blocks: Sequence[tuple[int, int]]
) -> Iterator[pa.Array]:
    """Yields the data of each block. Small records are read all at once, which saves a call for each."""
    starts = starts_of(lengths)
    if starts[-1] < min(_READ_AT_ONCE_BYTES, _SMALL_RECORD_BYTES * len(lengths)):
        spooled = split_bytes(os.pread(scratch, starts[-1], 0), lengths)
        yield from (spooled.take(order[start:stop]) for start, stop in blocks)
        return
    for start, stop in blocks:
        own = order[start:stop]
        data = b"".join([os.pread(scratch, length, at) for at, length in zip(starts[own], lengths[own], strict=True)])
        yield split_bytes(data, lengths[own])
