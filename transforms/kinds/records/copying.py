"""Copies the records of datasets.

The records of a named source, such as a video, are fetched through the index, so that it is a source like any other.
Rows are too many and too small for that, and are read a shard at a time.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from shardwright.dataset.manifest import OPEN_AGAIN
from shardwright.dataset.reader import Dataset
from shardwright.formats import DataError, storage, tfrecord
from shardwright.formats.deflate import inflate
from shardwright.schemas import Schema, Text
from shardwright.schemas.encoding.content import ORIGIN, Content
from shardwright.schemas.encoding.wire import parse, serialize
from shardwright.transforms.engine.parts import REPEAT
from shardwright.transforms.kinds.records.batching import SPAN_BYTES, SPAN_ROWS, Row, in_batches
from shardwright.transforms.kinds.records.merging import Merge
from shardwright.transforms.recipe import Recipe, Rows, Serialized, Source

_REPEAT_NUMBER = re.compile(f"{REPEAT}[0-9]+$")  # The new dataset numbers the repeats of a key itself.


class RecordAddress(NamedTuple):
    """A record's key, the number of its input, and its row of that one's index.

    Attributes:
        new_number: What it is to hold in the kind's `unique` field, if another record has its own number.
    """

    key: str
    input: int
    shard: str
    offset: int
    length: int
    skip: int
    size: int
    crc: int | None
    new_number: int | None

    def read(self, merged: Merge) -> bytes:
        """Returns the record as the merged dataset is to have it."""
        own = merged.inputs[self.input]
        path = storage.join(own.path, self.shard)
        try:
            stored = storage.read(path, self.offset, self.length)
            segment = memoryview(stored if own.manifest.compression == "none" else inflate(stored))
            payload = bytes(tfrecord.unframe(segment[self.skip :]))
            if self.crc not in (None, tfrecord.crc32c(payload)):
                raise ValueError("it is not the record that the index lists")
        except FileNotFoundError:
            raise DataError(f"{path} is missing. {OPEN_AGAIN}") from None
        except ValueError as error:
            raise DataError(f"{path}, the record {self.key}: {str(error).rstrip('.?')}. {OPEN_AGAIN}") from error
        payload = own.renumbered(payload)
        if self.new_number is None:
            return payload
        record = parse(payload)
        record.context[str(merged.unique_field)] = Text().encode(str(self.new_number))
        return b"".join(tfrecord.expand(serialize(record)))


@dataclass(frozen=True)
class Scattered:
    """The records of a named source. Its stamp stands for them, so its work is reused wherever they come to lie."""

    places: tuple[RecordAddress, ...] = field(repr=False)


@dataclass(frozen=True)
class ShardRows:
    """The rows of one shard, by their `numbers` in the split. `wanted` has a bit for each, unless all are wanted."""

    input: int = field(repr=False)
    split: str
    numbers: range
    size: int
    wanted: NDArray[np.uint8] | None = field(default=None, repr=False)


class CopyRecipe(Recipe[Scattered | ShardRows, range]):
    """A span is a range of a source's places, or of a shard's rows."""

    kind = "records"

    def __init__(self, merged: Merge) -> None:
        self._merged = merged

    @property
    def dataset_kind(self) -> str:
        return self._merged.kind

    @property
    def schema(self) -> Schema | None:
        return self._merged.schema

    @property
    def options(self) -> Mapping[str, Any]:
        return self._merged.shaping

    def divide(self, source: Source[Scattered | ShardRows]) -> Sequence[range]:
        spec = source.spec
        if isinstance(spec, Scattered):
            count, size = len(spec.places), sum(place.size for place in spec.places)
        else:
            count, size = len(spec.numbers), spec.size
        each = max(1, min(SPAN_ROWS, count * SPAN_BYTES // max(size, 1)))
        return [range(start, min(start + each, count)) for start in range(0, count, each)]

    def records(self, source: Source[Scattered | ShardRows], span: range | None) -> Iterator[Serialized | Rows]:
        spec, own = source.spec, slice(span.start, span.stop) if span else slice(None)
        if isinstance(spec, ShardRows):
            yield from in_batches(self._rows(spec, own))
            return
        for place in spec.places[own]:
            yield Serialized(_REPEAT_NUMBER.sub("", place.key), place.read(self._merged))

    def _rows(self, shard: ShardRows, own: slice) -> Iterator[Row]:
        input, schema = self._merged.inputs[shard.input], self.schema
        wanted = np.ones(len(shard.numbers), bool) if shard.wanted is None else np.unpackbits(shard.wanted)
        stored = Dataset(input.path, input.manifest, shard.split).read_stored(shard.numbers[own])
        has_origin = schema is not None and ORIGIN in schema.fields
        for (names, payload), is_wanted in zip(stored, wanted[own].tolist(), strict=False):
            if is_wanted:
                key, source = input.prefix + _REPEAT_NUMBER.sub("", names["key"]), input.prefix + names["source"]
                payload = input.renumbered(payload)
                content = Content(parse(payload)).digest() if has_origin else payload
                yield Row(key, payload, source, names["row_hash"], content)
