"""The fourth stage: merges a shard's records from the parts into a staged file, and notes where each one went."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.dataset.index import ROW_GROUP
from shardwright.dataset.manifest import ShardInfo, sha256_of
from shardwright.formats import storage
from shardwright.formats.columns import Integers, in_batches, join_bytes, starts_of, with_columns
from shardwright.formats.deflate import Chunk, Envelope, Segment, deflate
from shardwright.formats.processes.pool import raise_if_cancelled
from shardwright.formats.tfrecord import FRAMING_BYTES
from shardwright.formats.threads import map_ordered
from shardwright.transforms.engine.encoder import SEGMENT_BYTES
from shardwright.transforms.engine.parts import REPEAT, as_blocks, create_part, read_blocks, read_footer
from shardwright.transforms.engine.plan_shards import ShardPlan
from shardwright.transforms.engine.state import STAGED, Run
from shardwright.transforms.engine.statistics import noting_vectors
from shardwright.transforms.hashing import digest
from shardwright.transforms.options import WriteOptions

MERGE_BYTES = 2 << 20
"""About this much is read, sorted and compressed at a time. A shard's bytes do not depend on it."""

_MOST_THREADS = 4  # One writer cannot keep up with more.


@dataclass(frozen=True)
class Shard:
    """The element that stands for a staged shard. `rows` is the path of a part with its rows for the index."""

    plan: ShardPlan
    info: ShardInfo
    rows: str


def write_shard(run: Run, described: Mapping[str, int], plan: ShardPlan, cores: int = 1) -> Shard:
    """Stages a shard, unless an earlier attempt has. `described` are the fields with statistics. Raises `Damaged`."""
    name = f"{STAGED}/{plan.fingerprint}.shard"
    path = storage.join(run.output, name)
    rows_path = storage.join(run.output, STAGED, f"{digest(plan.fingerprint, described)}.rows")
    footer = read_footer(rows_path)
    if footer and (staged := storage.stat(path)) and sha256_of(path) == footer.about["sha256"]:
        size, sha256 = staged.size, footer.about["sha256"]
    else:
        with create_part(rows_path) as rows_part, storage.create(path, durable=True) as file:
            records = noting_vectors(own_records(plan), described, run.options.compression, rows_part)
            packed = map_ordered(partial(_pack, run.options), in_whole_segments(records), min(cores, _MOST_THREADS))
            shard = _ShardFile(file, Envelope(run.options.compression))
            for rows in in_batches(shard.write(run, packed), ROW_GROUP):
                rows_part.add("index", rows)
            size, sha256 = shard.written, shard.hash.hexdigest()
            rows_part.about["sha256"] = sha256
        run.note_done(plan.fingerprint)
    info = ShardInfo(path=name, final_path=plan.name, bytes=size, sha256=sha256, records=plan.records)
    return Shard(plan, info, rows_path)


def _merge_blocks(blocks: pa.Table) -> Iterator[pa.Table]:
    """Yields the records of some blocks in order. The blocks have a `path`, and are sorted by their first places.

    Every record before the first place of the next block has been read, so only those after it are held back.
    """
    firsts = blocks["first"].to_numpy()
    paths = (os.fsdecode(path) for batch in blocks.to_batches(ROW_GROUP) for path in batch["path"].to_pylist())
    held: list[pa.Table] = []
    held_bytes, merge_at = 0, MERGE_BYTES
    for count, records in enumerate(read_blocks(zip(paths, as_blocks(blocks), strict=True)), 1):
        held.append(records)
        held_bytes += records.get_total_buffer_size()
        if held_bytes >= merge_at or count == len(blocks):
            merged = _sorted(pa.concat_tables(held))
            ready = len(merged) if count == len(blocks) else merged["place"].to_numpy().searchsorted(firsts[count])
            yield merged[:ready]
            held = [merged[ready:]]
            held_bytes = held[0].nbytes
            merge_at = held_bytes + max(held_bytes // 2, MERGE_BYTES)


def _sorted(records: pa.Table) -> pa.Table:
    places = records["place"].to_numpy()
    if (places[1:] > places[:-1]).all():  # Large records come one to a block, and so need no copying.
        return records
    order = np.argsort(places, kind="stable")
    if (np.diff(places[order]) == 0).any():
        ties = pa.table([places, pc.binary_length(records["data"]), records["crc"], records["key"]], list("abcd"))
        order = pc.sort_indices(ties, [(name, "ascending") for name in ties.column_names])
    return records.take(order)


def own_records(plan: ShardPlan) -> Iterator[pa.Table]:
    """Yields the shard's records. Its first and last blocks may hold some of its neighbours' too."""
    skip, left = plan.start.skip, plan.records
    for merged in _merge_blocks(plan.blocks.load()):
        records = _with_unique_keys(merged[merged["place"].to_numpy().searchsorted(np.uint64(plan.start.place)) :])
        own = records.slice(min(skip, len(records)), left)
        skip, left = max(0, skip - len(records)), left - len(own)
        if own:
            yield own


def _with_unique_keys(records: pa.Table) -> pa.Table:
    """Numbers the repeats of a key, as in `key~repeat2`. They have one place, so they are neighbours."""
    if not (np.diff(records["place"].to_numpy()) == 0).any():
        return records
    keys = records["key"].to_pylist()
    unique, repeat = keys[:1], 1
    for previous, key in pairwise(keys):
        repeat = repeat + 1 if key == previous else 1
        unique.append(f"{key}{REPEAT}{repeat}" if repeat > 1 else key)
    return with_columns(records, key=pa.array(unique))


def in_whole_segments(tables: Iterable[pa.Table]) -> Iterator[tuple[pa.Table, Integers]]:
    """Yields records with the row at which each of their segments starts, and then the number of rows."""
    open_segment = None
    for table in tables:
        records = table if open_segment is None else pa.concat_tables([open_segment, table])
        starts = _segment_starts(records["size"].to_numpy())
        open_segment = records[starts[-1] :]  # The next records may add to it.
        if len(starts) > 1:
            yield records[: starts[-1]], starts
    if open_segment is not None:
        yield open_segment, np.array([0, len(open_segment)])


def _segment_starts(sizes: Integers) -> Integers:
    """A large record is a segment of its own. Small ones form runs, which a large one also ends."""
    before = starts_of(sizes)
    large = np.append(np.flatnonzero(sizes >= SEGMENT_BYTES), len(sizes))
    starts, start = [], 0
    while start < len(sizes):
        starts.append(start)
        full, next_large = before.searchsorted(before[start] + SEGMENT_BYTES), large[large.searchsorted(start)]
        start = max(start + 1, int(min(full, next_large)))
    return np.array(starts)


def _pack(options: WriteOptions, cut: tuple[pa.Table, Integers]) -> tuple[pa.Table, list[Segment]]:
    """Returns the records' rows for the index, with offsets that count from 0, and the bytes to write."""
    records, edges = cut
    sizes = records["size"].to_numpy().copy()  # A view would hold on to the block with the records' data.
    before = starts_of(sizes)[:-1]
    if options.compression == "none":
        segments = [Segment(join_bytes(chunk), 0, 0) for chunk in records["data"].chunks if len(chunk)]
        offsets, lengths, skips = before, sizes, 0 * sizes
    else:
        segments = list(_segments(records, edges, options))
        stored, counts = np.array([len(segment.data) for segment in segments]), np.diff(edges)
        offsets, lengths = starts_of(stored)[:-1].repeat(counts), stored.repeat(counts)
        skips = before - before[edges[:-1]].repeat(counts)
    rows = records.drop_columns(["data", "place"]).take(np.arange(len(records)))  # A copy lets go of the blocks.
    return with_columns(rows, offset=offsets, length=lengths, skip=skips, size=sizes - FRAMING_BYTES), segments


def _segments(records: pa.Table, edges: Integers, options: WriteOptions) -> Iterator[Segment]:
    """Yields the segment from each edge to the next. A large record was deflated when it was made."""
    sizes, checksums, data = records["size"].to_numpy(), records["checksum"].to_numpy(), records["data"]
    for start, stop in pairwise(edges.tolist()):
        chunks = [join_bytes(chunk) for chunk in data[start:stop].chunks if len(chunk)]
        joined = chunks[0] if len(chunks) == 1 else b"".join(chunks)  # Where the chunks end must not shape the bytes.
        if sizes[start] >= SEGMENT_BYTES:
            yield Segment(joined, int(sizes[start]), int(checksums[start]))
        else:
            yield deflate([joined], options.compression, options.compression_level)


class _ShardFile:
    """Writes a shard's segments between its header and its trailer, and counts and hashes all that."""

    def __init__(self, file: BinaryIO, envelope: Envelope) -> None:
        self._file = file
        self._envelope = envelope
        self.hash = hashlib.sha256()
        self.written = 0

    def write(self, run: Run, packed: Iterable[tuple[pa.Table, list[Segment]]]) -> Iterator[pa.Table]:
        """Yields the rows for the index as it goes."""
        self._write(self._envelope.header)
        for rows, segments in packed:
            raise_if_cancelled(run.id)
            yield with_columns(rows, offset=pc.add(rows["offset"], self.written))
            for segment in segments:
                self._envelope.add(segment)
            chunks = [segment.data for segment in segments]
            # Runs are short and so are joined, since every call has to win back the GIL from the threads that pack.
            for chunk in [b"".join(chunks)] if len(segments) < len(rows) else chunks:
                self._write(chunk)
        self._write(self._envelope.trailer)

    def _write(self, data: Chunk) -> None:
        self._file.write(data)
        self.hash.update(data)
        self.written += len(data)
