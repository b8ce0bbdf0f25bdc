"""A host's records as they are serialized, read from several shards at once and shuffled."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from typing import Any

import tensorflow as tf

from shardwright.dataset.loaders.tf_data.plan import Plan, Stretch
from shardwright.dataset.manifest import MANIFEST, OPEN_AGAIN
from shardwright.dataset.reader import Dataset
from shardwright.formats import storage, tfrecord

_BUFFER_BYTES = 256 << 20
_MOST_BUFFERED = 10_000
_MOST_READERS = 8  # Not the number of cores, as the order must be the same on every machine.
_RUN_BYTES = 64 << 10


def serialized(plan: Plan) -> Any:
    dataset, stretches = plan.dataset, plan.stretches
    counts = [len(stretch.numbers) for stretch in stretches]
    record_bytes = _record_bytes(dataset)
    fitting = max(2, _BUFFER_BYTES // record_bytes)
    # Readers take turns, which keeps the stored order only where each shard has one record.
    usual_readers = min(fitting, _MOST_READERS) if plan.shuffle or max(counts) == 1 else 1
    readers = min(plan.readers or usual_readers, len(stretches))
    # Handing a record from one thread to the next costs more than reading a small one, so they travel in runs.
    run = _RUN_BYTES // record_bytes

    scheme = dataset.path.partition(":")[0]
    is_native = not storage.is_remote(dataset.path) or scheme in tf.io.gfile.get_registered_schemes()
    records_of = _read_by_tensorflow(dataset, stretches) if is_native else _read_in_python(dataset, stretches)

    def read(number: Any) -> Any:
        return records_of(number).batch(run) if run > 1 else records_of(number)

    shards = tf.data.Dataset.range(len(stretches))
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


def _read_by_tensorflow(dataset: Dataset, stretches: Sequence[Stretch]) -> Callable[[Any], Any]:
    """Returns a function from a stretch's number to its records.

    The shards are verified now. Whenever one is opened, the manifest and the shard's first CRC must still be the same.
    Those checks are TensorFlow's own operations, so that the pipeline can be sent to a `tf.data` service.
    """
    shards = [stretch.shard for stretch in stretches]
    manifest_path = storage.join(dataset.path, MANIFEST)
    manifest = storage.read(manifest_path)
    dataset.verifier.require_manifest()
    dataset.verifier.require(dataset.split, shards)
    firsts = [dataset.verifier.first_row(dataset.split, shard) for shard in shards]
    paths = tf.constant([storage.join(dataset.path, shard.path) for shard in shards])
    skips = tf.constant([stretch.skip for stretch in stretches], "int64")
    counts = tf.constant([len(stretch.numbers) for stretch in stretches], "int64")
    footer_offsets = tf.constant([tfrecord.HEADER_BYTES + first["size"] for first in firsts], "int64")
    has_crcs = firsts[0]["crc"] is not None
    footers = tf.constant([tfrecord.footer_for(first["crc"]) for first in firsts] if has_crcs else [])
    compression = dataset.manifest.compression.upper().removeprefix("NONE")
    is_share = sum(len(stretch.numbers) for stretch in stretches) < len(dataset)

    def records_of(number: Any) -> Any:
        is_same = tf.io.read_file(manifest_path) == manifest
        if has_crcs:
            is_same &= _four_bytes(paths[number], footer_offsets[number], compression) == footers[number]
        fault = tf.strings.join([paths[number], f" or its manifest has changed. {OPEN_AGAIN}"])
        with tf.control_dependencies([tf.debugging.Assert(is_same, [fault])]):
            records = tf.data.TFRecordDataset(tf.identity(paths[number]), compression)
        return records.skip(skips[number]).take(counts[number]) if is_share else records

    return records_of


def _four_bytes(path: Any, offset: Any, compression: str) -> Any:
    """Reads them from a file as it is after decompression."""
    single = tf.data.FixedLengthRecordDataset(path, 1, header_bytes=offset, compression_type=compression)
    return tf.strings.reduce_join(single.batch(4).take(1).get_single_element())


def _read_in_python(dataset: Dataset, stretches: Sequence[Stretch]) -> Callable[[Any], Any]:
    """Does the same for a store that TensorFlow has no file system for, such as S3."""

    def payloads(number: int) -> Iterator[bytes]:
        return (payload for _, payload in dataset.read_stored(stretches[number].numbers))

    return lambda number: tf.data.Dataset.from_generator(
        payloads, args=[number], output_signature=tf.TensorSpec((), "string")
    )


def _record_bytes(dataset: Dataset) -> int:
    """The mean size of the first records, before compression."""
    with closing(dataset.read_index(["size"])) as groups:
        return int(next(groups)["size"].to_numpy().mean()) + tfrecord.FRAMING_BYTES
