"""A host's records as they are serialized, read from several shards at once and shuffled."""

from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from typing import Any

import tensorflow as tf

from shardwright.dataset.index_rows import read_rows
from shardwright.dataset.loaders.tf_data.plan import Plan
from shardwright.dataset.reader import Dataset
from shardwright.formats import storage, tfrecord
from shardwright.formats.deflate import Compression

_BUFFER_BYTES = 256 << 20
_MOST_BUFFERED = 10_000
_MOST_READERS = 8  # Not the number of cores, as the order must be the same on every machine.
_RUN_BYTES = 64 << 10


def serialized(plan: Plan) -> Any:
    dataset, stretches = plan.dataset, plan.stretches
    counts = [stretch.count for stretch in stretches]
    record_bytes = _record_bytes(dataset)
    fitting = max(2, _BUFFER_BYTES // record_bytes)
    # Readers take turns, which keeps the stored order only where each shard has one record.
    usual_readers = min(fitting, _MOST_READERS) if plan.shuffle or max(counts) == 1 else 1
    readers = min(plan.readers or usual_readers, len(stretches))
    # Handing a record from one thread to the next costs more than reading a small one, so they travel in runs.
    run = _RUN_BYTES // record_bytes

    def read(path: Any, skip: Any, count: Any) -> Any:
        records = _shard(dataset, path)
        if sum(counts) < len(dataset):
            records = records.skip(skip).take(count)
        return records.batch(run) if run > 1 else records

    paths, skips = [stretch.path for stretch in stretches], [stretch.skip for stretch in stretches]
    shards = tf.data.Dataset.from_tensor_slices((paths, tf.constant(skips, "int64"), tf.constant(counts, "int64")))
    if plan.shuffle:
        shards = shards.shuffle(len(stretches), plan.seed)
    records = shards.interleave(as_written(read), readers, num_parallel_calls=readers, deterministic=True)
    if run > 1:
        records = records.unbatch()
    # This gives the dataset a length, and makes an error of a shard that is cut between two records.
    records = records.apply(tf.data.experimental.assert_cardinality(sum(counts)))
    if plan.shuffle:
        records = records.shuffle(plan.shuffle_buffer or min(fitting, _MOST_BUFFERED), plan.seed)
    return records


def as_written(function: Callable[..., Any]) -> Any:
    """Spares the time that AutoGraph takes, as nothing in the loader branches on a tensor."""
    return tf.autograph.experimental.do_not_convert(lambda *element: function(*element))


def _shard(dataset: Dataset, path: Any) -> Any:
    """TensorFlow reads what it can itself. It has no file system for some stores, such as S3."""
    compression = dataset.manifest.compression
    if not storage.is_remote(dataset.path) or dataset.path.partition(":")[0] in tf.io.gfile.get_registered_schemes():
        return tf.data.TFRecordDataset(path, "" if compression == "none" else compression.upper())
    payloads = partial(_payloads, compression)
    return tf.data.Dataset.from_generator(payloads, args=[path], output_signature=tf.TensorSpec((), "string"))


def _payloads(compression: Compression, path: bytes) -> Iterator[bytes]:
    with storage.open(path.decode()) as file:
        for stored in tfrecord.read_records(file, compression):
            yield stored.payload


def _record_bytes(dataset: Dataset) -> int:
    """The mean size of the first records, before compression."""
    with closing(read_rows(dataset.index, ["size"])) as groups:
        return int(next(groups)["size"].to_numpy().mean()) + tfrecord.FRAMING_BYTES
