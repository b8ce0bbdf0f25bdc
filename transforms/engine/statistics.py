"""Gives each split the statistics of the fields that its kind names in `Kind.statistics`.

The numbers are taken from the records as they are written to a shard, and wait beside its rows of the index. They are
therefore those of the published records, whatever made, changed, reused or dropped some on the way.
"""

import math
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack

import pyarrow as pa

from shardwright.dataset.kind import load_component
from shardwright.dataset.manifest import Manifest, Statistics
from shardwright.dataset.statistics import Vectors
from shardwright.formats import tfrecord
from shardwright.formats.deflate import Compression, inflate
from shardwright.schemas import Schema
from shardwright.schemas.encoding.wire import Features, parse
from shardwright.transforms.engine.encoder import SEGMENT_BYTES
from shardwright.transforms.engine.parts import PartWriter, require_footer


def described_fields(manifest: Manifest) -> dict[str, int]:
    """Returns the width of the vectors in each field that is to have statistics."""
    choose = load_component(manifest.kind, "statistics", Callable)  # type: ignore[arg-type]
    if choose is None or manifest.record_schema is None:
        return {}
    schema = Schema.from_json(manifest.record_schema)
    return {name: math.prod(filter(None, schema.fields[name].shape)) for name in choose(schema)}


def noting_vectors(
    tables: Iterable[pa.Table], fields: Mapping[str, int], compression: Compression, part: PartWriter
) -> Iterator[pa.Table]:
    """Passes a shard's records on, and adds the values of some of their fields to a part."""
    for records in tables:
        if fields:
            parsed = list(_parsed(records, compression))
            columns = {name: [record.context[name].values for record in parsed] for name in fields}
            part.add("vectors", pa.table(columns, pa.schema(dict.fromkeys(fields, pa.list_(pa.float32())))))
        yield records


def _parsed(records: pa.Table, compression: Compression) -> Iterator[Features]:
    for size, data in zip(records["size"].to_pylist(), records["data"], strict=True):
        stored = memoryview(data.as_buffer()).cast("B")
        framed = memoryview(inflate(stored)) if compression != "none" and size >= SEGMENT_BYTES else stored
        yield parse(framed[tfrecord.HEADER_BYTES : size - 4])


def describe_split(parts: Iterable[str], fields: Mapping[str, int]) -> dict[str, Statistics]:
    """Takes the parts that `noting_vectors` has added to, in the order of their shards."""
    if not fields:
        return {}
    with ExitStack() as files:
        by_field = {
            name: Vectors(width, files.enter_context(tempfile.TemporaryFile())) for name, width in fields.items()
        }
        for rows in (rows for path in parts for rows in require_footer(path).read("vectors")):
            for name, vectors in by_field.items():
                vectors.add(rows[name].combine_chunks().flatten().to_numpy())
        return {name: vectors.describe() for name, vectors in by_field.items() if vectors.count}
