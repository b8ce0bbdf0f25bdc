"""Writes Example and SequenceExample in protobuf's wire format.

The protobuf library would copy every array into a message and then into its output. Here a large value stays where
it is, as one chunk between the short headers that give its length.
"""

from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.tfrecord import Part, expand
from shardwright.schemas.encoding.features import Feature, Features
from shardwright.schemas.errors import SchemaError

Chunk = bytes | memoryview

MAX_RECORD_BYTES = 2**31 - 1

# Every field of these messages is length-delimited, so its tag is (number << 3) | 2.
_FIELD_1, _FIELD_2, _FIELD_3 = b"\x0a", b"\x12", b"\x1a"
_LIST_TAGS = {"bytes": _FIELD_1, "float": _FIELD_2, "int64": _FIELD_3}
_ONE_BYTE = [bytes([number]) for number in range(0x80)]
_JOIN_BELOW = 1024
_VECTORISE_FROM = 64


def serialize(features: Features) -> list[Chunk]:
    """The record's bytes in chunks. Names are sorted, so equal features give equal bytes."""
    return list(expand(serialize_lazily(features)))


def serialize_lazily(features: Features) -> list[Part]:
    """As `serialize`, but a streamed value is left to be made as it is written."""
    chunks = _map(_FIELD_1, {name: _feature(feature) for name, feature in features.context.items()})
    if features.sequences:
        chunks += _map(_FIELD_2, {name: _steps(steps) for name, steps in features.sequences.items()})
    size = sum(map(len, chunks))
    if size > MAX_RECORD_BYTES:
        raise SchemaError(None, "a record under 2 GiB, where protobuf ends", f"{size:,} bytes")
    return chunks


def _map(tag: bytes, entries: Mapping[str, list[Part]]) -> list[Part]:
    chunks: list[Part] = []
    for name in sorted(entries):
        chunks += _delimit(_FIELD_1, _delimit(_FIELD_1, [name.encode()]) + _delimit(_FIELD_2, entries[name]))
    return _delimit(tag, chunks)


def _steps(steps: Iterable[Feature]) -> list[Part]:
    chunks: list[Part] = []
    previous, encoded = None, []
    for step in steps:
        if step is not previous:
            previous, encoded = step, _delimit(_FIELD_1, _feature(step))
        chunks += encoded
    return chunks


def _feature(feature: Feature) -> list[Part]:
    list_type, values = feature
    if list_type is None:
        return []
    body: list[Part] = []
    if list_type == "bytes":
        for value in values:
            body += _delimit(_FIELD_1, [value])
    elif len(values):
        packed = byte_view(np.asarray(values, "<f4")) if list_type == "float" else _varints(values)
        body = _delimit(_FIELD_1, [packed])
    return _delimit(_LIST_TAGS[list_type], body)


def _delimit(tag: bytes, body: list[Part]) -> list[Part]:
    size = sum(map(len, body))
    header = tag + varint(size)
    if size >= _JOIN_BELOW:
        return [header, *body]
    return [header + b"".join(cast("list[Chunk]", body))]  # No streamed value is this short.


def byte_view(array: NDArray[Any]) -> memoryview:
    """An array's bytes in C order. They are copied only where it does not lie in that order."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def varint(number: int) -> bytes:
    if 0 <= number < 0x80:
        return _ONE_BYTE[number]
    if 0 <= number < 0x4000:
        return bytes((number & 0x7F | 0x80, number >> 7))
    number &= 2**64 - 1  # A negative number is written as its two's complement.
    groups = bytearray()
    while number >= 0x80:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    groups.append(number)
    return bytes(groups)


def _varints(numbers: list[int] | NDArray[Any]) -> Chunk:
    if len(numbers) < _VECTORISE_FROM:
        return b"".join([varint(int(number)) for number in numbers])
    rest = np.array(numbers, np.int64).view(np.uint64)
    # A row per number and a column per group of 7 bits, from which the groups that are not needed are dropped.
    width = len(varint(int(rest.max())))
    groups = np.empty((len(rest), width), np.uint8)
    needed = np.ones(groups.shape, bool)
    for column in range(width):
        groups[:, column] = rest.astype(np.uint8) & 0x7F
        rest >>= 7
        if column + 1 < width:
            needed[:, column + 1] = more = rest != 0
            groups[:, column] |= more.view(np.uint8) << 7
    return byte_view(groups[needed])
