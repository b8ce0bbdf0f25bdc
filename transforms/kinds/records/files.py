"""Copies the records of TFRecord files that have no manifest. Each record is a row, as in a table."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

import xxhash

from shardwright.dataset import foreign, inspection
from shardwright.formats import BadInput, DataError, UsageError, heartbeat, storage, tfrecord
from shardwright.formats.deflate import Compression
from shardwright.formats.images import codecs as image_codecs
from shardwright.schemas import Bytes, Features, Schema, SchemaError
from shardwright.schemas.encoding.content import DISTINCTIVE_BYTES, Content
from shardwright.schemas.encoding.wire import parse
from shardwright.transforms.hashing import record_hash
from shardwright.transforms.inputs.families import family_of
from shardwright.transforms.inputs.selection import is_wanted
from shardwright.transforms.kinds.records.batching import COPIED_BYTES_PER_S, SPAN_BYTES, SPAN_ROWS, Row, in_batches
from shardwright.transforms.kinds.records.discovery import FoundFile
from shardwright.transforms.kinds.records.options import FileSettings, RecordInputs
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Prepared, Recipe, Reject, Rows, Source

_SOURCE_FIELDS = ("filename", "image/filename", "video/filename", "clip/data_path", "episode_metadata/file_path")
_DIVIDED_FROM_BYTES = 8 << 20


@dataclass(frozen=True)
class RecordFile:
    """`limit` is the number of its records to take, unless all are."""

    path: str
    limit: int | None = None


class RecordSpan(NamedTuple):
    """So many records of a file, from the one that starts at `offset` and has the number `first`."""

    offset: int
    first: int
    records: int | None


@dataclass(frozen=True)
class Expected:
    """Says what the records are taken to be.

    Attributes:
        is_sampled: Whether `schema` is only what a sample showed. A sound record that does not fit it then stops
            the build, since the schema is at fault.
        needs_examples: Whether a record that is no Example or SequenceExample is rejected.
    """

    kind: str = "records"
    schema: Schema | None = None
    shaping: Mapping[str, Any] | None = None
    is_sampled: bool = False
    needs_examples: bool = True
    source_field: str | None = None


class FileRecipe(Recipe[RecordFile, RecordSpan]):
    kind = "records"
    libraries = ("opencv-python-headless",)

    def __init__(self, expected: Expected) -> None:
        self._expected = expected
        self._fit = inspection.ExactFit(expected.schema) if expected.schema and expected.is_sampled else None

    @property
    def dataset_kind(self) -> str:
        return self._expected.kind

    @property
    def schema(self) -> Schema | None:
        return self._expected.schema

    @property
    def options(self) -> Mapping[str, Any]:
        named = {"source_field": self._expected.source_field} if self._expected.source_field else {}
        return {**(self._expected.shaping or {}), **named}

    def divide(self, source: Source[RecordFile]) -> Sequence[RecordSpan]:
        """Cuts an uncompressed file into spans of records. A compressed file can only be read from its start."""
        runs: list[RecordSpan] = []
        with storage.open(source.spec.path) as file, suppress(tfrecord.DamagedRecord):
            if foreign.compression_of(file) != "none":
                return ()
            for number, offset in enumerate(islice(tfrecord.record_offsets(file), source.spec.limit)):
                heartbeat.beat()
                if not runs or number - runs[-1].first >= SPAN_ROWS or offset - runs[-1].offset >= SPAN_BYTES // 8:
                    runs.append(RecordSpan(offset, number, None))
            ends = [*(run.first for run in runs[1:]), source.spec.limit]
            return [run._replace(records=end and end - run.first) for run, end in zip(runs, ends, strict=False)]
        return ()

    def records(self, source: Source[RecordFile], span: RecordSpan | None) -> Iterator[Rows | Reject]:
        run = span or RecordSpan(0, 0, source.spec.limit)
        with storage.open(source.spec.path) as file:
            compression = foreign.compression_of(file)
            file.seek(run.offset)
            stored = enumerate(islice(tfrecord.read_records(file, compression), run.records), run.first)
            try:
                yield from in_batches(self._row(f"{source.name}:{number}", each.payload) for number, each in stored)
            except tfrecord.DamagedRecord as error:
                place = tfrecord.DamagedRecord(run.first + error.number, run.offset + error.offset, error.fault)
                raise BadInput("undecodable", str(place)) from None

    def _row(self, key: str, payload: bytes) -> Row | Reject:
        heartbeat.beat()
        try:
            record = parse(payload)
        except SchemaError as error:
            if self._expected.needs_examples:
                return Reject(key, "malformed", f"{error}. --plain copies such a record as it is.")
            return Row(key, payload, key, xxhash.xxh3_64_intdigest(payload), payload)
        if fault := self._fault_of(key, record):
            return Reject(key, "invalid", f"{fault}.")
        content = Content(record).digest() if len(payload) >= DISTINCTIVE_BYTES else payload
        if (source := self._source_of(record)) is None:
            return Row(key, payload, key, xxhash.xxh3_64_intdigest(content), content)
        family = family_of(source)  # A row's split follows from its hash where it has one.
        return Row(key, payload, source, family and record_hash(family.name), content)

    def _fault_of(self, key: str, record: Features) -> SchemaError | None:
        try:
            if self._fit:
                self._fit.require(record)
            elif self.schema:
                self.schema.decode_features(record)
        except SchemaError as error:
            if self._fit and not _has_broken_picture(record, str(error.field)):
                raise DataError(
                    f"The record {key} differs from those that the schema was inferred from: {error}. "
                    "Declare the fields with --schema, or copy the records without a schema with --plain."
                ) from error
            return error
        return None

    def _source_of(self, record: Features) -> str | None:
        if (name := self._expected.source_field) is None:
            return None
        if (number := record.single(name, "int64")) is not None:
            return str(number)
        return (record.single(name, "bytes") or b"").decode(errors="backslashreplace") or None


def _has_broken_picture(record: Features, name: str) -> bool:
    decoders = {"JPEG": image_codecs.decode_jpeg, "PNG": image_codecs.decode_png}
    features = [record.context[name]] if name in record.context else record.sequences.get(name, [])
    try:
        for data in (value for feature in features if feature.type == "bytes" for value in feature.values):
            if decode := decoders.get(str(image_codecs.image_format(data))):
                decode(data)
    except ValueError:
        return True
    return False


def open_files(
    files: Sequence[FoundFile], chosen: RecordInputs, settings: FileSettings, options: WriteOptions, *, has_steps: bool
) -> Prepared:
    by_split = foreign.guess_splits(file.path for file in files)
    splits = {path: split for split in chosen.chosen_splits(list(by_split)) for path in by_split[split]}
    sources = [_source(file, None if chosen.resplit else splits[file.path]) for file in files if file.path in splits]
    taken = {file.path: file.listed.size for file in files if file.path in splits and is_wanted(file.name, options)}
    if options.limit and taken:
        sources = list(_first_records([each for each in sources if each.spec.path in taken], options.limit))
    expected, notices = _expect(taken, settings, has_steps=has_steps) if taken else (Expected(), [])
    if not chosen.resplit and foreign.UNKNOWN in {source.split for source in sources}:
        notices.append(f"The names of some files show no split, so their records are in the split {foreign.UNKNOWN}.")
    empty = [source.spec.path for source in sources if _is_empty(source.spec.path, taken.get(source.spec.path))]
    found = Inventory(
        [source for source in sources if source.spec.path not in empty],
        "TFRecord files that hold records",
        notices=notices,
        also_read=empty,
        defaults={"compression": _compression(max(taken, key=taken.__getitem__))} if taken else {},
    )
    return FileRecipe(expected), found


def _source(file: FoundFile, split: str | None) -> Source[RecordFile]:
    size, stamp = file.listed.size, {file.path: file.listed.stamp}
    cost_s = 4 * size / COPIED_BYTES_PER_S
    return Source(file.name, RecordFile(file.path), stamp, cost_s, size > _DIVIDED_FROM_BYTES, split, has_rows=True)


def _is_empty(path: str, size: int | None) -> bool:
    """Scripts write a shard without records where they have too few, and nothing is wrong with that."""
    if size is None or size > 2 * tfrecord.FRAMING_BYTES:
        return False
    with suppress(DataError), closing(foreign.read_file(path)) as records:
        return next(records, None) is None
    return False


def _compression(path: str) -> Compression:
    with storage.open(path) as file:
        return foreign.compression_of(file)


def _first_records(sources: Sequence[Source[RecordFile]], limit: int) -> Iterator[Source[RecordFile]]:
    for source in sources:
        yield replace(source, spec=replace(source.spec, limit=limit))
        with suppress(DataError), closing(foreign.read_file(source.spec.path)) as records:
            limit -= sum(1 for _ in islice(records, limit))
        if not limit:
            return


def _expect(files: Mapping[str, int], settings: FileSettings, *, has_steps: bool) -> tuple[Expected, list[str]]:
    """Returns what the options or else a sample say of the records, and notices for the summary."""
    sample = inspection.sample_for_copying(files)
    fields = sample.schema.fields if sample else {}
    source_field = settings.source_field or next((name for name in _SOURCE_FIELDS if name in fields), None)
    if source_field and not fields:
        raise UsageError(f"--source-field {source_field}: no features were found in the records. Leave it out.")
    if source_field and source_field not in fields:
        raise UsageError(f"--source-field {source_field}: the records have no such feature, only {', '.join(fields)}.")
    if settings.source_field and fields[settings.source_field].shape:
        raise UsageError(f"--source-field {source_field}: that feature has several values. Name one that has one.")
    notices = [f"Records with the same {source_field} stay in one split."] if source_field else []
    if settings.schema:
        return Expected(schema=Schema.from_file(settings.schema), source_field=source_field), notices
    if settings.plain or sample is None:
        return Expected(needs_examples=has_steps, source_field=source_field), notices
    if sample.optional:
        notices.append(f"The dataset has no schema, since some records lack {', '.join(sorted(sample.optional))}.")
        return Expected(needs_examples=has_steps, source_field=source_field), notices
    expected = Expected(schema=sample.schema, is_sampled=True, source_field=source_field)
    if sample.kind and _shows_its_fields(sample.kind, sample.schema):
        expected = replace(expected, kind=sample.kind, shaping=sample.options)
    return expected, notices


def _shows_its_fields(kind: str, schema: Schema) -> bool:
    """A kind's views cannot use arrays of which a sample shows no more than their bytes."""
    layout = inspection.layout_of(kind)
    return layout is not None and not any(isinstance(schema.fields[name], Bytes) for name in layout.features)
