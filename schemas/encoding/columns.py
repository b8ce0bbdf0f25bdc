"""Serializes many records at once, a column at a time, into the very bytes that `Schema.encode` gives.

A column first becomes *entries*: for each record, the field's name and feature as they stand in the record.
"""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shardwright.formats.columns import starts_of
from shardwright.formats.tfrecord import expand
from shardwright.schemas import Bytes, Field, Float, Int, Raw, Schema, Sequence, Text
from shardwright.schemas.encoding.wire import (
    FIELD_1,
    FIELD_2,
    LIST_TAGS,
    Features,
    entry_key,
    nested_headers,
    serialize,
    varint_groups,
)

BINARY = pa.large_binary()
_Plain = Int | Float | Text | Bytes | Raw
_NOTHING, _NO_CONTEXT = pa.scalar(b"", BINARY), pa.scalar(FIELD_1 + b"\0", BINARY)


def entries_of(name: str | list[str], field: Field | Sequence, values: pa.Array) -> pa.Array:
    """The entries of plain values and flat lists. Null marks a value that `entry_of` must encode or refuse.

    With several names, the values are those of as many columns, one after the other.
    """
    is_other_raw = isinstance(field, Raw) and field.dtype != "float64"
    if is_other_raw or not (isinstance(field, _Plain) and len(field.shape) < 2 and len(values)):
        return pa.nulls(len(values), BINARY)
    is_list = isinstance(values, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)
    if is_list and field.shape:
        encoded = _lists(field, values)
    else:
        encoded = _scalars(field, values) if field.shape in ((), (None,)) else None
    if encoded is None:
        return pa.nulls(len(values), BINARY)
    # Numbers are packed in one field. Each text is a field of its own, which `_lists` has made of them already.
    tags = [*([] if is_list and isinstance(field, Text | Bytes) else [FIELD_1]), LIST_TAGS[field.list_type]]
    if isinstance(name, str):
        return _nested([encoded], [*tags, entry_key(name) + FIELD_2, FIELD_1])
    keys = pa.array(map(entry_key, name), BINARY).take(np.arange(len(name)).repeat(len(values) // len(name)))
    return _nested([keys, _nested([encoded], [*tags, FIELD_2])], [FIELD_1])


def entry_of(name: str, field: Field | Sequence, value: Any) -> bytes:
    """The entry of any one value. Raises `Mismatch`."""
    if isinstance(field, Sequence):
        record = b"".join(expand(serialize(Features({}, {name: field.encode(value)}))))[2:]  # after the empty context
    else:
        record = b"".join(expand(serialize(Features({name: field.encode(value)}, {}))))
    return record[next(at for at in range(1, len(record)) if record[at] < 0x80) + 1 :]


def records_of(schema: Schema, entries: Mapping[str, pa.Array]) -> pa.Array:
    """Puts the entries of all fields together. A record that lacks one is null."""
    names = sorted(schema.fields)
    context = [entries[name] for name in names if not isinstance(schema.fields[name], Sequence)]
    sequences = [entries[name] for name in names if isinstance(schema.fields[name], Sequence)]
    if not sequences:
        return _nested(context, [FIELD_1])
    return _join(_nested(context, [FIELD_1]) if context else _NO_CONTEXT, _nested(sequences, [FIELD_2]))


def _scalars(field: _Plain, values: pa.Array) -> pa.Array | None:
    kind = values.type
    if isinstance(field, Text | Bytes):
        wanted = (pa.string(), pa.large_string()) if isinstance(field, Text) else (pa.binary(), BINARY)
        return values.cast(BINARY) if kind in wanted else None
    if pa.types.is_boolean(kind):
        values = values.cast(pa.int8())
    elif not (pa.types.is_integer(kind) or (isinstance(field, Float | Raw) and kind in (pa.float32(), pa.float64()))):
        return None
    numbers, good = values.fill_null(0).to_numpy(), values.is_valid().to_numpy(zero_copy_only=False)
    domain = field.domain
    if isinstance(field, Int):
        return _varints(numbers, good & (numbers >= domain.low) & (numbers <= domain.high))
    with np.errstate(over="ignore"):
        numbers = numbers.astype(domain.dtype)
    good = good & np.isfinite(numbers) & (numbers >= domain.low) & (numbers <= domain.high)
    stored = numbers.astype("<f8" if isinstance(field, Raw) else "<f4")
    return _binary(stored.itemsize * np.arange(len(numbers) + 1), stored, good)


def _lists(field: _Plain, values: pa.Array) -> pa.Array | None:
    if not len(items := values.flatten()) or (encoded := _scalars(field, items)) is None:
        return None
    encoded = _nested([encoded], [FIELD_1]) if isinstance(field, Text | Bytes) else encoded
    counts = pc.list_value_length(values).fill_null(0).to_numpy()
    lists = pa.LargeListArray.from_arrays(starts_of(counts), encoded)
    good = counts > 0 if field.shape == (None,) else counts == field.shape[0]
    return pc.if_else(good, pc.binary_join(lists, _NOTHING), None)


def _nested(columns: list[pa.Array], tags: list[bytes]) -> pa.Array:
    """Joins each row's values and puts them in fields within fields, given their tags from the inside out."""
    # A header follows from the size alone, and there are few sizes.
    sizes = reduce(pc.add, map(pc.binary_length, columns)).dictionary_encode()
    headers = [nested_headers(tags, size) for size in sizes.dictionary.to_pylist()]
    return _join(pa.array(headers, BINARY).take(sizes.indices), *columns)


def _join(*columns: pa.Array) -> pa.Array:
    return pc.binary_join_element_wise(*columns, _NOTHING)


def _varints(numbers: NDArray[Any], good: NDArray[np.bool_]) -> pa.Array:
    if numbers.astype(np.int64).view(np.uint64).max() < 0x80:
        return _binary(np.arange(len(numbers) + 1), numbers.astype(np.uint8), good)
    groups, needed = varint_groups(numbers)
    return _binary(starts_of(reduce(np.add, needed.view(np.uint8).T)), groups[needed], good)


def _binary(edges: NDArray[Any], data: NDArray[Any], good: NDArray[np.bool_]) -> pa.Array:
    valid = pa.py_buffer(np.packbits(good, bitorder="little"))
    buffers = [valid, pa.py_buffer(edges.astype(np.int64, copy=False)), pa.py_buffer(data)]
    return pa.Array.from_buffers(BINARY, len(edges) - 1, buffers)
