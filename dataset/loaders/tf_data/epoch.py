"""Makes one host's epoch: it reads several shards at once, shuffles, decodes, applies a view, batches and pads."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import tensorflow as tf

from shardwright.dataset.loaders.tf_data.decoding import decode_batch, decode_record, decodes_in_batches, plain_schema
from shardwright.dataset.loaders.training_view import TrainingView
from shardwright.dataset.manifest import MANIFEST, OPEN_AGAIN
from shardwright.dataset.reader import Dataset, ShardRange
from shardwright.formats import storage, tfrecord
from shardwright.schemas.schema import Schema

_BUFFER_BYTES = 256 << 20
_MOST_BUFFERED = 10_000
_MOST_READERS = 8  # Not the number of cores, as the order must be the same on every machine.
_RUN_BYTES = 64 << 10


def serialized(
    dataset: Dataset, share: range, shuffle: bool, seed: int, buffer: int | None, readers: int | None
) -> Any:
    """Reads the records with these numbers as they are stored, from several shards at once."""
    ranges = list(dataset.by_shard(share))
    counts = [len(each.numbers) for each in ranges]
    record_bytes = _record_bytes(dataset)
    fitting = max(2, _BUFFER_BYTES // record_bytes)
    # Readers take turns, which keeps the stored order only where each shard has one record.
    usual_readers = min(fitting, _MOST_READERS) if shuffle or max(counts) == 1 else 1
    readers = min(readers or usual_readers, len(ranges))
    # Handing a record from one thread to the next costs more than reading a small one, so they travel in runs.
    run = _RUN_BYTES // record_bytes

    is_native = _tensorflow_can_read(dataset, ranges[0])
    records_of = _read_by_tensorflow(dataset, ranges) if is_native else _read_in_python(dataset, ranges)

    def read(number: Any) -> Any:
        return records_of(number).batch(run) if run > 1 else records_of(number)

    shards = tf.data.Dataset.range(len(ranges))
    if shuffle:
        shards = shards.shuffle(len(ranges), seed)
    records = shards.interleave(_as_written(read), readers, num_parallel_calls=readers, deterministic=True)
    if run > 1:
        records = records.unbatch()
    # This gives the dataset a length, and makes an error of a shard that is cut between two records.
    records = records.apply(tf.data.experimental.assert_cardinality(sum(counts)))
    if shuffle:
        records = records.shuffle(buffer or min(fitting, _MOST_BUFFERED), seed)
    return records


def decoded(
    records: Any,
    dataset: Dataset,
    view: TrainingView | None,
    seed: int,
    batch_size: int | None,
    drop_remainder: bool,
    pad: bool,
) -> Any:
    """Turns serialized records into values or a view's samples, in batches where a size is given."""
    schema = dataset.schema or plain_schema(dataset[0])
    if view is None and batch_size and decodes_in_batches(schema):
        records = _map(records.batch(batch_size, drop_remainder), partial(decode_batch, schema))
    else:
        if view is None:
            records = _map(records, partial(decode_record, schema))
        else:
            records = _samples(view, schema, records, seed)
        if batch_size:
            is_fixed = all(spec.shape.is_fully_defined() for spec in records.element_spec.values())
            records = (records.batch if is_fixed else records.ragged_batch)(batch_size, drop_remainder)
    if pad:
        batch = (batch_size if drop_remainder else None,) if batch_size else ()
        records = _map(records, partial(_padded, schema.fields if view is None else view.outputs, batch))
    return records


def prefetched(records: Any, *, is_share: bool) -> Any:
    options = tf.data.Options()
    if is_share:  # A distribution strategy must not divide a host's share again.
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return records.prefetch(tf.data.AUTOTUNE).with_options(options)


def _map(records: Any, function: Callable[..., Any]) -> Any:
    return records.map(_as_written(function), num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)


def _samples(view: TrainingView, schema: Schema, records: Any, seed: int) -> Any:
    outputs = view.outputs
    dtypes = [tf.as_dtype(output.dtype) for output in outputs.values()]

    def apply_steps(draw: Any, *values: Any) -> list[Any]:
        sample = view.sample(dict(zip(schema.fields, values, strict=True)), int(draw) % 2**64)
        return [sample[name] for name in outputs]

    def sample_of(stored: Any, draw: Any) -> dict[str, Any]:
        record = decode_record(schema, stored)
        dense = [value.to_tensor() if isinstance(value, tf.RaggedTensor) else value for value in record.values()]
        values = tf.numpy_function(apply_steps, [draw, *dense], dtypes, stateful=False)
        return {name: tf.ensure_shape(value, outputs[name].shape) for name, value in zip(outputs, values, strict=True)}

    draws = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
    return _map(tf.data.Dataset.zip((records, draws)), sample_of)


def _padded(declared: Mapping[str, Any], batch: tuple[int | None, ...], values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value.to_tensor(shape=(*batch, *declared[name].shape)) if isinstance(value, tf.RaggedTensor) else value
        for name, value in values.items()
    }


def _as_written(function: Callable[..., Any]) -> Any:
    """Spares the time that AutoGraph takes, as nothing in the loader branches on a tensor."""
    return tf.autograph.experimental.do_not_convert(lambda *element: function(*element))


def _tensorflow_can_read(dataset: Dataset, first: ShardRange) -> bool:
    """TensorFlow reads by ranges, which an object with a `Content-Encoding` does not allow."""
    if not storage.is_remote(dataset.path):
        return True
    if dataset.path.partition(":")[0] not in tf.io.gfile.get_registered_schemes():
        return False
    return not any(storage.is_encoded(storage.join(dataset.path, name)) for name in (MANIFEST, first.shard.path))


def _read_by_tensorflow(dataset: Dataset, ranges: Sequence[ShardRange]) -> Callable[[Any], Any]:
    """Returns a function from a range's number to its records.

    The shards are verified now. Whenever one is opened, the manifest and the shard's first CRC must still be the same.
    Those checks are TensorFlow's own operations, so that the pipeline can be sent to a `tf.data` service.
    """
    shards = [each.shard for each in ranges]
    manifest_path = storage.join(dataset.path, MANIFEST)
    manifest = storage.read(manifest_path)
    dataset.verifier.require_manifest()
    dataset.verifier.require(dataset.split, shards)
    firsts = [dataset.verifier.first_row(dataset.split, shard) for shard in shards]
    paths = tf.constant([storage.join(dataset.path, shard.path) for shard in shards])
    skips = tf.constant([each.skip for each in ranges], "int64")
    counts = tf.constant([len(each.numbers) for each in ranges], "int64")
    footer_offsets = tf.constant([tfrecord.HEADER_BYTES + first["size"] for first in firsts], "int64")
    has_crcs = firsts[0]["crc"] is not None
    footers = tf.constant([tfrecord.footer_for(first["crc"]) for first in firsts] if has_crcs else [])
    compression = dataset.manifest.compression.upper().removeprefix("NONE")
    is_share = sum(len(each.numbers) for each in ranges) < len(dataset)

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


def _read_in_python(dataset: Dataset, ranges: Sequence[ShardRange]) -> Callable[[Any], Any]:
    """Does the same for a store that TensorFlow has no file system for, such as S3."""

    def payloads(number: int) -> Iterator[bytes]:
        return (payload for _, payload in dataset.read_stored(ranges[number].numbers))

    return lambda number: tf.data.Dataset.from_generator(
        payloads, args=[number], output_signature=tf.TensorSpec((), "string")
    )


def _record_bytes(dataset: Dataset) -> int:
    """The mean size of the first records, before compression."""
    with closing(dataset.read_index(["size"])) as groups:
        return int(next(groups)["size"].to_numpy().mean()) + tfrecord.FRAMING_BYTES
