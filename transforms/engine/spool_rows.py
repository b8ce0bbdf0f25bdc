"""Spools records that come in columns, without a Python step for each where they are small."""

from collections.abc import Sequence
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardwright.formats import tfrecord
from shardwright.transforms.engine.spool import SEGMENT_BYTES, Encoder, SpooledRecord
from shardwright.transforms.engine.stretches import joined, listed
from shardwright.transforms.hashing import record_hashes
from shardwright.transforms.recipe import Rows

SPOOLED_COLUMNS = pa.schema(
    [
        ("key", pa.string()),
        ("key_hash", pa.uint64()),
        ("row_source", pa.string()),
        ("group_hash", pa.uint64()),
        ("length", pa.int64()),
        ("size", pa.int64()),
        ("checksum", pa.uint32()),
        ("crc", pa.uint32()),
    ]
)
"""The attributes of `SpooledRecord`."""


def spool_rows(encoder: Encoder, file: IO[bytes], rows: Rows) -> pa.RecordBatch:
    """Writes the records, and gives what `Encoder.write` does for each."""
    sizes = pc.binary_length(rows.payloads).to_numpy() + tfrecord.FRAMING_BYTES
    if sizes.max() >= SEGMENT_BYTES:
        pairs = zip(listed(rows.keys), listed(rows.payloads), strict=True)
        stored = as_batch([encoder.write(file, key, [payload]) for key, payload in pairs])
        columns = dict(zip(stored.column_names, stored.columns, strict=True))
    else:
        framed = tfrecord.frame_column(rows.payloads)
        file.write(joined(framed))
        columns = {
            "key": rows.keys,
            "key_hash": _hashes(rows.keys),
            "length": sizes,
            "size": sizes,
            "checksum": np.zeros(len(sizes), np.uint32),
            "crc": np.array(tfrecord.crc32c_of_each(listed(framed)), np.uint32),
        }
    sources = pa.concat_arrays([rows.sources])  # A slice would be pickled with all that it was cut from.
    return pa.record_batch(columns | {"row_source": sources, "group_hash": _hashes(rows.groups)}, SPOOLED_COLUMNS)


def as_batch(records: Sequence[SpooledRecord]) -> pa.RecordBatch:
    columns = {name: [getattr(record, name) for record in records] for name in SPOOLED_COLUMNS.names}
    return pa.record_batch(columns, SPOOLED_COLUMNS)


def _hashes(texts: pa.Array) -> pa.Array:
    return pa.array(record_hashes(listed(texts.cast(pa.large_binary()))))
