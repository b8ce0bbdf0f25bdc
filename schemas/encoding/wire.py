"""Writes Example and SequenceExample in protobuf's wire format, and reads them back.

Only reading uses the protobuf library. In writing it would copy every array into a message and then into its output.
Here a large value stays where it is, as one chunk between the short headers that give its length.
"""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.deflate import Chunk
from shardwright.formats.tfrecord import Part
from shardwright.schemas.errors import SchemaError

ListType = Literal["bytes", "float", "int64"]

MAX_RECORD_BYTES = 2**31 - 1

# Every field of these messages is length-delimited, so its tag is (number << 3) | 2.
FIELD_1, FIELD_2, FIELD_3 = b"\x0a", b"\x12", b"\x1a"
LIST_TAGS = {"bytes": FIELD_1, "float": FIELD_2, "int64": FIELD_3}
_ONE_BYTE = [bytes([number]) for number in range(0x80)]
_JOIN_BELOW = 1024
_VECTORISE_FROM = 64
_EXPECTED = "an Example or SequenceExample"


class Feature(NamedTuple):
    """A flat list: bytes or flat byte views in a list, float32 in an array, integers in either.

    A stored feature may name no type, and is then an empty list of any.
    """

    type: ListType | None
    values: Any


@dataclass(frozen=True, slots=True)
class Features:
    """A SequenceExample. An Example has the same bytes as one with no sequences."""

    context: dict[str, Feature]
    sequences: dict[str, list[Feature]]

    def single(self, name: str, list_type: ListType) -> Any:
        """Returns the only value of a feature, or None unless it holds exactly one value of this type."""
        feature = self.context.get(name)
        return feature.values[0] if feature and feature.type == list_type and len(feature.values) == 1 else None


def serialize(features: Features) -> list[Part]:
    """The record's bytes in parts, of which a streamed one is left to be made as it is written.

    Names are sorted, so equal features give equal bytes.
    """
    context: list[Part] = []
    for name in sorted(features.context):
        list_type, values = features.context[name]
        stored = _stored_values(list_type, values)
        if len(stored) != 1:
            context += _entry(name, _list(list_type, stored))
        elif (size := len(stored[0])) >= _JOIN_BELOW:
            context += _headers_of_single(name, list_type, size), stored[0]
        else:
            context.append(_headers_of_single(name, list_type, size) + cast(Chunk, stored[0]))
    chunks = _delimit(FIELD_1, context)
    if features.sequences:
        entries = (_entry(name, _steps(features.sequences[name])) for name in sorted(features.sequences))
        chunks += _delimit(FIELD_2, [chunk for entry in entries for chunk in entry])
    size = sum(map(len, chunks))
    if size > MAX_RECORD_BYTES:
        raise SchemaError(None, "a record under 2 GiB, where protobuf ends", f"{size:,} bytes")
    return chunks


def _entry(name: str, value: list[Part]) -> list[Part]:
    return _delimit(FIELD_1, [entry_key(name), *_delimit(FIELD_2, value)])


@functools.lru_cache(maxsize=1 << 14)
def _headers_of_single(name: str, list_type: ListType, size: int) -> bytes:
    """Returns all of the `_entry` of a feature that comes before its one stored value, as most features have."""
    return nested_headers([FIELD_1, LIST_TAGS[list_type], entry_key(name) + FIELD_2, FIELD_1], size)


def entry_key(name: str) -> bytes:
    """Returns the field that names a feature in its entry."""
    return FIELD_1 + varint(len(name.encode())) + name.encode()


def nested_headers(tags: Iterable[bytes], size: int) -> bytes:
    """Returns what comes before a value of this size in fields within fields, given their tags from the inside out."""
    headers = b""
    for tag in tags:
        headers = tag + varint(len(headers) + size) + headers
    return headers


def _steps(steps: Iterable[Feature]) -> list[Part]:
    chunks: list[Part] = []
    previous, encoded = None, []
    for step in steps:
        if step is not previous:
            previous, encoded = step, _delimit(FIELD_1, _list(step.type, _stored_values(*step)))
        chunks += encoded
    return chunks


def _stored_values(list_type: ListType | None, values: Any) -> Sequence[Part]:
    """Returns the values of a list of bytes as they are, and all numbers of another list packed into one value."""
    if list_type is None or not len(values):
        return ()
    if list_type == "bytes":
        return cast("Sequence[Part]", values)
    return [byte_view(np.asarray(values, "<f4")) if list_type == "float" else _varints(values)]


def _list(list_type: ListType | None, stored: Sequence[Part]) -> list[Part]:
    if list_type is None:
        return []
    body: list[Part] = []
    for value in stored:
        body += _delimit(FIELD_1, [value])
    return _delimit(LIST_TAGS[list_type], body)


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
    if len(numbers) == 1:
        return varint(int(numbers[0]))
    if len(numbers) < _VECTORISE_FROM:
        return b"".join([varint(int(number)) for number in numbers])
    groups, needed = varint_groups(numbers)
    return byte_view(groups[needed])


def varint_groups(numbers: list[int] | NDArray[Any]) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Returns a row per number with a column per group of 7 bits, and which of those groups are to be written."""
    rest = np.array(numbers, np.int64).view(np.uint64)
    width = len(varint(int(rest.max())))
    groups = np.empty((len(rest), width), np.uint8)
    needed = np.ones(groups.shape, bool)
    for column in range(width):
        groups[:, column] = rest.astype(np.uint8) & 0x7F
        rest >>= 7
        if column + 1 < width:
            needed[:, column + 1] = more = rest != 0
            groups[:, column] |= more.view(np.uint8) << 7
    return groups, needed


def parse(data: bytes | memoryview) -> Features:
    """The features of either kind of record. Any other bytes raise a `SchemaError`."""
    from google.protobuf.message import DecodeError

    try:
        record = _record_class().FromString(data)
    except DecodeError:
        raise SchemaError(None, _EXPECTED, f"{len(data):,} bytes that are no such protobuf message") from None
    context, sequences = record.context.feature, record.feature_lists.feature_list
    if not (context or sequences):
        record.DiscardUnknownFields()
        if record.ByteSize() < len(data):  # Such as a serialized tensor.
            raise SchemaError(None, _EXPECTED, f"{len(data):,} bytes of some other protobuf message")
    return Features(
        {name: _parsed(context[name]) for name in sorted(context)},
        {name: [_parsed(step) for step in sequences[name].feature] for name in sorted(sequences)},
    )


def _parsed(message: Any) -> Feature:
    match message.WhichOneof("kind"):
        case "bytes_list":
            return Feature("bytes", message.bytes_list.value[:])
        case "float_list":
            return Feature("float", np.array(message.float_list.value[:], np.float32))
        case "int64_list":
            return Feature("int64", np.array(message.int64_list.value[:], np.int64))
    return Feature(None, [])


@functools.cache
def _record_class() -> Any:
    """SequenceExample, declared in a pool of its own so that it cannot clash with TensorFlow's."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="record.proto", syntax="proto3")

    def add_map(owner: str, name: str, entry_name: str, value_type: str) -> None:
        message = file.message_type.add(name=owner)
        message.field.add(name=name, number=1, label=field.LABEL_REPEATED, type_name=entry_name)
        entry = message.nested_type.add(name=entry_name, options={"map_entry": True})
        entry.field.add(name="key", number=1, type=field.TYPE_STRING)
        entry.field.add(name="value", number=2, type_name=value_type)

    feature = file.message_type.add(name="Feature", oneof_decl=[{"name": "kind"}])
    lists = {"Bytes": field.TYPE_BYTES, "Float": field.TYPE_FLOAT, "Int64": field.TYPE_INT64}
    for number, (name, value_type) in enumerate(lists.items(), 1):
        values = file.message_type.add(name=f"{name}List")
        values.field.add(name="value", number=1, label=field.LABEL_REPEATED, type=value_type)
        feature.field.add(name=f"{name.lower()}_list", number=number, type_name=values.name, oneof_index=0)
    steps = file.message_type.add(name="FeatureList")
    steps.field.add(name="feature", number=1, label=field.LABEL_REPEATED, type_name="Feature")
    add_map("Features", "feature", "FeatureEntry", "Feature")
    add_map("FeatureLists", "feature_list", "FeatureListEntry", "FeatureList")
    record = file.message_type.add(name="SequenceExample")
    record.field.add(name="context", number=1, type_name="Features")
    record.field.add(name="feature_lists", number=2, type_name="FeatureLists")

    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(record.name))
