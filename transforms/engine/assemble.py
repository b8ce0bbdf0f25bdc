"""Assemble: copy one shard's records from the parts to a staged file, and note where each one went."""

from collections.abc import Sequence
from contextlib import closing, suppress
from functools import partial

import numpy as np
import pyarrow as pa

from shardwright.formats import storage
from shardwright.formats.deflate import Chunk, Compression, Envelope, Segment, deflate, inflate
from shardwright.formats.tfrecord import FRAMING_BYTES, HEADER_BYTES, crc32c_of_each
from shardwright.formats.threads import map_ordered
from shardwright.transforms.engine import sandbox, status
from shardwright.transforms.engine.fetching import fetch
from shardwright.transforms.engine.parts import DamagedPart
from shardwright.transforms.engine.run import Run
from shardwright.transforms.engine.shard_plan import ShardPlan, read_rows
from shardwright.transforms.engine.spool import SEGMENT_BYTES
from shardwright.transforms.engine.staging import INDEX_ROWS, HashingFile, StagedShard
from shardwright.transforms.engine.stretches import starts_of
from shardwright.transforms.engine.windows import Window, windows

_LOCAL_WINDOW_BYTES, _REMOTE_WINDOW_BYTES = 4 << 20, 64 << 20  # A remote read costs far more.
_MOST_THREADS = 4  # Each holds a window, and one writer cannot keep up with more.


def assemble(run: Run, plan: ShardPlan, cores: int = 1) -> None:
    """Leaves no receipt where a part turns out damaged, which Publish notices."""
    staged = StagedShard(run, plan)
    if status.is_over(run) or staged.receipt():
        return
    window_bytes = _REMOTE_WINDOW_BYTES if storage.is_remote(run.shelf) else _LOCAL_WINDOW_BYTES
    with suppress(DamagedPart), closing(read_rows(run, plan)) as rows, staged.create() as (file, index):
        envelope = Envelope(run.options.compression)
        file.write(envelope.header)
        packed = map_ordered(partial(_pack, run), windows(rows, window_bytes), min(cores, _MOST_THREADS))
        for window, segments in packed:
            sandbox.raise_if_cancelled(run.id)
            index.write_table(_index_rows(window, segments, file.written, run.options.compression))
            _write(file, envelope, segments, are_runs=len(segments) < len(window.rows))
        file.write(envelope.trailer)
        status.note_done(run, plan.fingerprint, status.Done())


def _pack(run: Run, window: Window) -> tuple[Window, list[Segment]]:
    """The window's segments as the shard holds them."""
    compression, first_rows = run.options.compression, window.rows.take(window.edges[:-1])

    def segment(data: Chunk, size: int, checksum: int) -> Segment:
        if compression == "none":
            return Segment(data, len(data), 0)
        if size >= SEGMENT_BYTES:  # Build deflated it.
            return Segment(data, size, checksum)
        return deflate([data], compression, run.options.compression_level)

    stored = fetch(run.shelf, window)
    return window, list(map(segment, stored, first_rows["size"].to_pylist(), first_rows["checksum"].to_pylist()))


def _index_rows(window: Window, segments: Sequence[Segment], start: int, compression: Compression) -> pa.Table:
    """For segments that are written from `start` on."""
    rows, counts = window.rows, np.diff(window.edges)
    framed = rows["size"].to_numpy()
    before = starts_of(framed)[:-1]
    if compression == "none":
        offsets, lengths, skips = before, framed, np.zeros_like(framed)
    else:
        stored = np.array([len(segment.data) for segment in segments])
        offsets, lengths = starts_of(stored)[:-1].repeat(counts), stored.repeat(counts)
        skips = before - before[window.edges[:-1]].repeat(counts)
    columns = [start + offsets, lengths, skips, framed - FRAMING_BYTES, rows["key"], rows["source"]]
    plain = memoryview(b"".join(s.data if compression == "none" else inflate(s.data) for s in segments))
    crcs = crc32c_of_each(plain[at + HEADER_BYTES : at + size - 4] for at, size in zip(before, framed, strict=True))
    return pa.table([*columns, crcs, pa.nulls(len(crcs), pa.uint64())], schema=INDEX_ROWS)


def _write(file: HashingFile, envelope: Envelope, segments: Sequence[Segment], *, are_runs: bool) -> None:
    for segment in segments:
        envelope.add(segment)
    chunks = [segment.data for segment in segments]
    # Runs are short and so are joined, since every call has to win back the GIL from the threads that pack.
    for chunk in [b"".join(chunks)] if are_runs else chunks:
        file.write(chunk)
