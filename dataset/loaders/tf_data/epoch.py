"""One epoch: read, decode, apply a view's steps, batch and pad."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import tensorflow as tf

from shardwright.dataset.loaders.tf_data.decoding import decode_batch, decode_record, decodes_in_batches, plain_schema
from shardwright.dataset.loaders.tf_data.plan import Plan
from shardwright.dataset.loaders.tf_data.reading import as_written, serialized
from shardwright.dataset.loaders.training_view import TrainingView
from shardwright.schemas.schema import Schema


def epoch(plan: Plan) -> Any:
    records = serialized(plan)
    if plan.drop_remainder and plan.batch_size and plan.hosts > 1:
        records = records.take(len(plan.dataset) // plan.hosts)  # The smallest share, so that no host has a batch more.
    schema = plan.dataset.schema or plain_schema(plan.dataset[0])
    if plan.view is not None:
        records = _batched(plan, _samples(plan.view, schema, records, plan.seed))
    elif plan.batch_size and decodes_in_batches(schema):
        records = _map(records.batch(plan.batch_size, plan.drop_remainder), partial(decode_batch, schema))
    else:
        records = _batched(plan, _map(records, partial(decode_record, schema)))
    if plan.pad:
        records = _map(records, partial(_padded, plan, schema))
    options = tf.data.Options()
    if plan.hosts > 1:  # A distribution strategy must not divide a host's share again.
        options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    return records.prefetch(tf.data.AUTOTUNE).with_options(options)


def _map(records: Any, function: Callable[..., Any]) -> Any:
    return records.map(as_written(function), num_parallel_calls=tf.data.AUTOTUNE, deterministic=True)


def _samples(view: TrainingView, schema: Schema, records: Any, seed: int) -> Any:
    outputs = view.outputs
    dtypes = [tf.as_dtype(output.dtype) for output in outputs.values()]

    def apply_steps(draw: Any, *values: Any) -> list[Any]:
        sample = view.sample(dict(zip(schema.fields, values, strict=True)), int(draw) % 2**64)
        return [sample[name] for name in outputs]

    def sample_of(stored: Any, draw: Any) -> dict[str, Any]:
        record = decode_record(schema, stored)
        values = tf.numpy_function(apply_steps, [draw, *record.values()], dtypes, stateful=False)
        return {name: tf.ensure_shape(value, outputs[name].shape) for name, value in zip(outputs, values, strict=True)}

    draws = tf.data.Dataset.random(seed, rerandomize_each_iteration=True)
    return _map(tf.data.Dataset.zip((records, draws)), sample_of)


def _batched(plan: Plan, records: Any) -> Any:
    if not plan.batch_size:
        return records
    is_fixed = all(spec.shape.is_fully_defined() for spec in records.element_spec.values())
    return (records.batch if is_fixed else records.ragged_batch)(plan.batch_size, plan.drop_remainder)


def _padded(plan: Plan, schema: Schema, values: Mapping[str, Any]) -> dict[str, Any]:
    declared = schema.fields if plan.view is None else plan.view.outputs
    batch = (plan.batch_size if plan.drop_remainder else None,) if plan.batch_size else ()
    return {
        name: value.to_tensor(shape=(*batch, *declared[name].shape)) if isinstance(value, tf.RaggedTensor) else value
        for name, value in values.items()
    }
