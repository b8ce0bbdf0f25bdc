"""The TensorFlow operations that turn serialized records into the values that their schema declares."""

import math
from typing import Any

import numpy as np
import tensorflow as tf

from shardwright.schemas import Bytes, Float, Int, Jpeg, Png, Raw, Schema, Sequence
from shardwright.schemas.fields import Field, Repeated, Shape
from shardwright.schemas.sparse import Sparse

_LIST_DTYPES = {"bytes": tf.string, "float": tf.float32, "int64": tf.int64}
_MOST_UNROLLED = 64  # Steps. A graph of an operation for each runs faster than a loop, and takes longer to build.
_SIGNED = {"uint32": "int32", "uint64": "int64"}  # What decode_raw reads in place of those that it lacks.


def plain_schema(record: dict[str, Any]) -> Schema:
    """Flat lists of any length, with the types that a record of plain values has."""
    numbers = {"i": Int((None,)), "f": Float((None,), finite=False)}
    return Schema(
        {
            name: numbers[values.dtype.kind] if isinstance(values, np.ndarray) else Bytes((None,))
            for name, values in record.items()
        }
    )


def decodes_in_batches(schema: Schema) -> bool:
    """Whether `decode_batch` applies, which is many times faster for small records."""
    return all(
        not isinstance(field, Sequence | Repeated | Jpeg | Png | Sparse)
        and (None not in field.shape or field.stored_shape[:1] == (None,))
        for field in schema.fields.values()
    )


def decode_batch(schema: Schema, serialized: Any) -> dict[str, Any]:
    parsed = tf.io.parse_example(serialized, parsing_spec(schema)["features"])
    return {name: _array(field, parsed[name], (serialized.shape[0],)) for name, field in schema.fields.items()}


def decode_record(schema: Schema, serialized: Any) -> dict[str, Any]:
    if schema.is_sequence:
        context, sequences = tf.io.parse_single_sequence_example(serialized, **parsing_spec(schema))
        parsed = context | sequences
    else:
        parsed = tf.io.parse_single_example(serialized, **parsing_spec(schema))
    return {
        name: _steps(field, parsed[name]) if isinstance(field, Sequence) else _value(field, parsed[name])
        for name, field in schema.fields.items()
    }


def parsing_spec(schema: Schema) -> dict[str, Any]:
    context, sequences = {}, {}
    for name, field in schema.fields.items():
        if isinstance(field, Sequence):
            sequences[name] = _feature_spec(field.of, tf.io.FixedLenSequenceFeature)
        else:
            context[name] = _feature_spec(field, tf.io.FixedLenFeature)
    return {"context_features": context, "sequence_features": sequences} if sequences else {"features": context}


def _feature_spec(field: Field, fixed: Any) -> Any:
    dtype = _LIST_DTYPES[field.list_type]
    if None in field.stored_shape:
        return tf.io.RaggedFeature(dtype, row_splits_dtype=tf.int64)  # As TensorFlow's other ragged operations give.
    return fixed(field.stored_shape, dtype)


def _value(field: Field, stored: Any) -> Any:
    if isinstance(field, Repeated):
        return _steps(Sequence(field.of, field.length), stored)
    if isinstance(field, Jpeg):
        # TensorFlow's default method is less exact, and differs from open_dataset's pixels by several levels.
        pixels = tf.io.decode_jpeg(stored, field.channels or 0, dct_method="INTEGER_ACCURATE")
    elif isinstance(field, Png):
        pixels = tf.io.decode_png(stored, field.channels or 0, tf.as_dtype(field.dtype))
    elif isinstance(field, Sparse):
        return _dense(field, stored)
    else:
        return _array(field, stored, ())
    return tf.ensure_shape(pixels, field.shape)


def _dense(field: Sparse, stored: Any) -> Any:
    shape, indices, rows, fill = (_array(part, stored[at], ()) for at, part in enumerate(field.parts))
    row = rows.shape[1:]
    filled = tf.reshape(tf.fill(shape, fill), (-1, *row))
    scattered = tf.tensor_scatter_nd_update(filled, indices[:, None], rows)
    return tf.ensure_shape(tf.reshape(scattered, shape), field.shape)


def _array(field: Field | Sequence, stored: Any, leading: Shape) -> Any:
    """Decodes numbers or strings, for any `leading` dimensions at once."""
    shape = (*leading, *field.shape)
    if isinstance(field, Raw):
        dtype = str(field.dtype)
        stored = tf.io.decode_raw(stored, _SIGNED.get(dtype, dtype))
        stored = tf.bitcast(stored, dtype) if dtype in _SIGNED else stored
    elif isinstance(field, Int | Float):
        stored = tf.cast(stored, field.dtype)
    if isinstance(stored, tf.RaggedTensor):
        row = [size for size in field.shape if size is not None]
        values = tf.reshape(stored.values, (-1, *row))
        return tf.RaggedTensor.from_row_splits(values, stored.row_splits // math.prod(row), validate=False)
    if tuple(stored.shape) == shape:
        return stored
    return tf.reshape(stored, [-1 if size is None else size for size in shape])


def _steps(sequence: Sequence, stored: Any) -> Any:
    field = sequence.of
    if None in field.shape:
        return _ragged_steps(field, stored)
    stored = tf.ensure_shape(stored, (sequence.length, *field.stored_shape))
    if not isinstance(field, Jpeg | Png | Sparse):
        return _array(field, stored, (sequence.length,))
    if sequence.length and sequence.length <= _MOST_UNROLLED:
        return tf.stack([_value(field, step) for step in tf.unstack(stored)])
    signature = tf.TensorSpec(field.shape, field.dtype)
    return tf.map_fn(lambda step: _value(field, step), stored, fn_output_signature=signature)


def _ragged_steps(field: Field, stored: Any) -> Any:
    ragged_rank = max(axis for axis, size in enumerate(field.shape) if size is None)

    def decode(step: Any) -> Any:
        value = _value(field, step)
        return tf.RaggedTensor.from_tensor(value, ragged_rank=ragged_rank) if ragged_rank else value

    steps = tf.map_fn(decode, stored, fn_output_signature=tf.RaggedTensorSpec(field.shape, field.dtype, ragged_rank))
    # Without any step, map_fn's values lack their inner dimensions. The placeholder hides the shape that it claims.
    values = tf.raw_ops.PlaceholderWithDefault(input=steps.flat_values, shape=None)
    return steps.with_flat_values(tf.reshape(values, (-1, *field.shape[ragged_rank + 1 :])))
