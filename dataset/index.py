"""The index: a Parquet file per split, with a row per record in the order of the shards.

pyarrow is imported on use, as most of a build needs only the index's name.
"""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

from shardwright.dataset.manifest import ShardInfo

INDEX_FOLDER = "index"

ROW_GROUP = 16384
"""Rows in every row group but the last, so record n of a split is in group `n // ROW_GROUP`."""

COLUMNS = {
    "split": "string",
    "shard": "string",  # its path in the dataset
    "offset": "int64",  # where to read in the shard's file: the framed record, or the segment that holds it
    "length": "int64",  # how much to read
    "skip": "int64",  # bytes before the record once the segment is inflated; 0 without compression
    "size": "int64",  # of the serialized record itself
    "key": "string",
    "source": "string",
    "crc": "uint32",  # the CRC-32C of the serialized record, without TFRecord's mask
    "row_hash": "uint64",  # of the table row that the record was made from, if that has no key of its own; else null
}

OPTIONAL_COLUMNS = frozenset({"crc", "row_hash"})
"""An older index lacks these."""

SHARDS_DIGEST = b"shardwright.shards_sha256"
"""The key of `shards_digest` in the Parquet file's metadata. An older index lacks it."""


def index_path(split: str) -> str:
    return f"{INDEX_FOLDER}/{split}.parquet"


def shards_digest(shards: Iterable[ShardInfo]) -> bytes:
    """Hashes the `sha256` values of a split's shards in their order, which ties an index to its manifest."""
    return hashlib.sha256("".join(shard.sha256 for shard in shards).encode()).hexdigest().encode()


def write_index(file: BinaryIO, batches: Iterable[Mapping[str, Any]], shards: Iterable[ShardInfo]) -> None:
    """Writes a split's index from batches of columns, each but the last of `ROW_GROUP` rows."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema(COLUMNS, metadata={SHARDS_DIGEST: shards_digest(shards)})
    repeating = ["split", "shard", "offset", "length", "size"]
    codecs = {name: "none" if name in OPTIONAL_COLUMNS else "zstd" for name in COLUMNS}  # Hashes do not compress.
    options = {"compression": codecs, "use_dictionary": repeating, "write_statistics": False}
    with pq.ParquetWriter(file, schema, write_page_checksum=True, **options) as writer:
        for batch in batches:
            writer.write_table(pa.table(batch, schema=schema))
