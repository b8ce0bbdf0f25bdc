"""Measures what a trial's shards are too small to show: how fast shards are written, and how well they compress."""

import hashlib
import math
import time
from collections.abc import Sequence

from shardwright.dataset.manifest import read_manifest
from shardwright.dataset.reader import open_dataset
from shardwright.formats import storage
from shardwright.formats.deflate import deflate
from shardwright.formats.tfrecord import Framed
from shardwright.transforms.engine.encoder import SEGMENT_BYTES
from shardwright.transforms.engine.state import Run
from shardwright.transforms.options import DEFAULT_SHARD_BYTES

_STORED_BYTES, _DEFLATED_BYTES = 16 << 20, 4 << 20
_FEW_SEGMENTS = 4


def seconds_to_write(sample: Run, size: float, cores: int) -> float:
    """Returns the time for so many bytes of shards like the sample's, in the store that holds it."""
    deflating_s = 0.0
    if records := _small_records(sample, _DEFLATED_BYTES):  # Larger ones are compressed as they are decoded.
        began = time.perf_counter()
        deflating_s = size / _deflated_bytes(sample, records) * (time.perf_counter() - began)

    probe, path = bytes(max(1, min(int(size), _STORED_BYTES))), sample.folder.path("probe")
    began = time.perf_counter()
    storage.write(path, probe, durable=True)
    hashlib.sha256(storage.read(path))
    storing_s = size / len(probe) * (time.perf_counter() - began)
    storage.delete(path)
    return deflating_s / cores + storing_s / min(cores, max(1, math.ceil(size / DEFAULT_SHARD_BYTES)))


def gain_of_full_segments(sample: Run, growth: float) -> float:
    """Returns the factor by which the sample's records shrink in a dataset that has `growth` times as many.

    The first record of a segment pays for what all of them share, and a small sample does not fill its segments.
    """
    splits = read_manifest(sample.output).splits.values()
    records, count = _small_records(sample, _FEW_SEGMENTS * SEGMENT_BYTES), sum(split.records for split in splits)
    if growth == 1 or count < 2 or len(records) < count:
        return 1
    first = _deflated_bytes(sample, records[:1])
    further = (_deflated_bytes(sample, records) - first) / (count - 1)
    in_a_segment = min(count * growth / len(splits), SEGMENT_BYTES * count / sum(map(len, records)))
    each = further + (first - further) / max(1, in_a_segment)
    return min(1, each * count / sum(split.bytes for split in splits))


def _small_records(sample: Run, most_bytes: int) -> list[bytes]:
    """Returns the sample's first records with their framing, as long as they are of those that share segments."""
    records, size = list[bytes](), 0
    for name in read_manifest(sample.output).splits if sample.options.compression != "none" else ():
        split = open_dataset(sample.output, name)
        for _, payload in split.read_stored(range(len(split))):
            if len(payload) >= SEGMENT_BYTES or size >= most_bytes:
                return records
            records.append(b"".join(Framed([payload])))
            size += len(records[-1])
    return records


def _deflated_bytes(sample: Run, records: Sequence[bytes]) -> int:
    return len(deflate([b"".join(records)], sample.options.compression, sample.options.compression_level).data)
