"""Reads Example and SequenceExample with the protobuf library, which is imported on first use."""

import functools
from typing import Any

import numpy as np

from shardwright.schemas.encoding.features import Feature, Features
from shardwright.schemas.errors import SchemaError

_EXPECTED = "an Example or SequenceExample"


def parse(data: bytes | memoryview) -> Features:
    """The features of either kind of record. Any other bytes raise a `SchemaError`."""
    from google.protobuf.message import DecodeError

    try:
        record = _record_class().FromString(data)
    except DecodeError:
        raise SchemaError(None, _EXPECTED, f"{len(data):,} bytes that are no such protobuf message") from None
    if len(data) and not record.ListFields():
        raise SchemaError(None, _EXPECTED, f"{len(data):,} bytes of some other protobuf message")
    context, sequences = record.context.feature, record.feature_lists.feature_list
    return Features(
        {name: _feature(context[name]) for name in sorted(context)},
        {name: [_feature(step) for step in sequences[name].feature] for name in sorted(sequences)},
    )


def _feature(message: Any) -> Feature:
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
