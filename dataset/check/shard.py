"""Checks TFRecord files in several processes: checksums, values, and what a manifest and an index say of each."""

import hashlib
import math
import os
import tempfile
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import islice
from typing import IO, BinaryIO, cast

from shardwright.dataset.check.duplicates import DatasetSplit, FingerprintFile, fingerprint, fingerprint_rows
from shardwright.dataset.check.report import LISTED_PER_FILE, Fault
from shardwright.dataset.check.rows import MOST_RECORD_BYTES, Doubt, is_flat, read_sound_rows
from shardwright.dataset.check.values import Rules, check_values, labels_in
from shardwright.dataset.foreign import compression_of
from shardwright.dataset.index_rows import each_row
from shardwright.dataset.manifest import FileInfo, ShardInfo
from shardwright.formats import DataError, ShardwrightError, storage, tfrecord
from shardwright.formats.deflate import Compression, inflate
from shardwright.formats.processes.pool import Died, Pool, cancel
from shardwright.formats.threads import map_ordered
from shardwright.schemas.encoding.wire import Feature, Features, parse
from shardwright.schemas.errors import SchemaError
from shardwright.schemas.schema import Schema

_READ_BYTES = 1 << 20
BYTES_PER_PROCESS = 8 << 20
"""Less than this is checked sooner than a process starts."""

_MOST_SHARES = 8  # Each share reads the whole file, so more would only repeat that.
_SPARE_PARTS = 0.25  # A file that is a little over a worker's part is not worth a second reading.


@dataclass(frozen=True, slots=True)
class Listing:
    """What a dataset says of a shard. Its rows start at `first_row` of `index`, which is None if it is unsound."""

    info: ShardInfo
    split: str
    compression: Compression
    index: str | None
    first_row: int
    schema: Schema | None = None


@dataclass(frozen=True)
class CheckTask:
    """Checks one share of a file. Each decodes its own records, and the first also checks all else.

    Attributes:
        place: Its split, where there are others to compare its records with.
    """

    path: str
    size: int
    rules: Rules
    listing: Listing | None = None
    place: DatasetSplit | None = None
    share: int = 0
    shares: int = 1

    @cached_property
    def flat_schema(self) -> Schema | None:
        """The dataset's schema, if it is flat and is all that the records are held to."""
        schema, rules = self.listing and self.listing.schema, self.rules
        has_more_rules = rules.decoders[1:] or rules.layout or rules.classes or rules.labels is not None
        return schema if schema and not has_more_rules and is_flat(schema) else None

    @property
    def suits_bulk(self) -> bool:
        listing = self.listing
        return bool(
            listing and listing.index and self.flat_schema and self.size < MOST_RECORD_BYTES * listing.info.records
        )


@dataclass(frozen=True, slots=True)
class RawRecords:
    """The records that hold no Example: how many, and the bytes of the smallest and the largest."""

    count: int = 0
    smallest: float = math.inf
    largest: int = 0

    def __add__(self, other: "RawRecords") -> "RawRecords":
        return RawRecords(
            self.count + other.count, min(self.smallest, other.smallest), max(self.largest, other.largest)
        )


@dataclass
class Outcome:
    """`misfits` are the first few of the `misfit_count` records whose values are wrong; `faults` are the file's."""

    compression: Compression
    size: int
    records: int = 0
    misfit_count: int = 0
    misfits: list[Fault] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    not_finite: Counter[str] = field(default_factory=Counter)  # records, by the field that may hold such numbers
    has_labels: bool = False
    has_sequences: bool = False
    raw: RawRecords = field(default_factory=RawRecords)
    fingerprints: FingerprintFile | None = None


def _check_shard(scratch: str, task: CheckTask) -> Outcome:
    if task.suits_bulk:
        with suppress(Doubt):
            return _check_in_bulk(scratch, task)
    return _check_each_record(scratch, task)


def _check_in_bulk(scratch: str, task: CheckTask) -> Outcome:
    listing, schema = cast(Listing, task.listing), cast(Schema, task.flat_schema)
    outcome = Outcome(listing.compression, listing.info.bytes)
    with ExitStack() as stack:
        file = stack.enter_context(storage.open(task.path))
        fingerprints = _open_fingerprints(scratch, task, outcome, stack)
        place = str(listing.index), listing.first_row, listing.split
        for rows in read_sound_rows(file, listing.info, listing.compression, *place, schema):
            if fingerprints:
                fingerprints.write(fingerprint_rows(rows, outcome.records))
            outcome.records += len(rows.payloads)
            outcome.not_finite += rows.not_finite
    return outcome


def _open_fingerprints(scratch: str, task: CheckTask, outcome: Outcome, stack: ExitStack) -> IO[bytes] | None:
    if not task.place:
        return None
    fingerprints = stack.enter_context(tempfile.NamedTemporaryFile(dir=scratch, delete=False))  # noqa: SIM115
    outcome.fingerprints = FingerprintFile(fingerprints.name, task.path, task.place)
    return fingerprints


def _check_each_record(scratch: str, task: CheckTask) -> Outcome:
    listing = task.listing if task.share == 0 else None
    with ExitStack() as stack:
        file = stack.enter_context(storage.open(task.path))
        size = file.seek(0, os.SEEK_END)  # The listed size of an object with a Content-Encoding is smaller.
        file.seek(0)
        outcome = Outcome(task.listing.compression if task.listing else compression_of(file), size)
        hashing = _Hashing(file)
        index = _IndexRows(task.path, listing, stack) if listing and listing.index else None
        fingerprints = _open_fingerprints(scratch, task, outcome, stack)
        was_read_whole = True
        try:
            for stored in tfrecord.read_records(cast(BinaryIO, hashing) if listing else file, outcome.compression):
                if index and (disagreement := index.compare(stored)):
                    outcome.faults.append(Fault(task.path, disagreement, outcome.records, stored.offset))
                    index = None  # The rows after it would only repeat the news.
                if outcome.records % task.shares == task.share:
                    _check_record(task, stored, outcome, fingerprints)
                outcome.records += 1
        except tfrecord.DamagedRecord as error:
            was_read_whole = False
            hint = "" if error.number or task.listing else "; is this a TFRecord file?"
            message = error.fault if error.fault.endswith("?") else error.fault + hint
            outcome.faults.append(Fault(task.path, message, error.number, error.offset))
        if listing:
            if was_read_whole and outcome.records != listing.info.records:
                counts = f"it has {outcome.records:,} records, and the manifest says {listing.info.records:,}"
                outcome.faults.append(Fault(task.path, counts))
            if difference := differs(size, hashing.finish(), listing.info):
                outcome.faults.append(Fault(task.path, difference))
    return outcome


def differs(size: int, sha256: str, listed: FileInfo) -> str | None:
    """Says how a file differs from the one that the manifest lists, if it does."""
    if size != listed.bytes:
        return f"it has {size:,} bytes, and the manifest says {listed.bytes:,}"
    return None if sha256 == listed.sha256 else "its SHA-256 is not the one in the manifest"


def _features_of(payload: bytes, rules: Rules, outcome: Outcome) -> Features:
    """Takes a raw record for a single bytes feature, so that it is compared across splits like any other."""
    try:
        return parse(payload)
    except SchemaError:
        if not rules.allows_raw:
            raise
    outcome.raw += RawRecords(1, len(payload), len(payload))
    return Features({"record": Feature("bytes", [payload])}, {})


def _check_record(task: CheckTask, stored: tfrecord.Stored, outcome: Outcome, fingerprints: IO[bytes] | None) -> None:
    try:
        features = _features_of(stored.payload, task.rules, outcome)
        if fingerprints:
            fingerprints.write(
                fingerprint(features, outcome.records, stored.offset, bool(task.rules.layout), bool(task.flat_schema))
            )
        outcome.has_sequences |= bool(features.sequences)
        if task.rules.labels is not None and not outcome.has_labels:
            outcome.has_labels = any(labels_in(features, task.rules))
        if not_finite := check_values(features, task.rules):
            outcome.not_finite.update(not_finite)
    except SchemaError as error:
        outcome.misfit_count += 1
        if len(outcome.misfits) < LISTED_PER_FILE:
            outcome.misfits.append(Fault(task.path, str(error), outcome.records, stored.offset, error.field))


class _Hashing:
    """Hashes a file as it is read, so that it is read once."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._hash = hashlib.sha256()

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        self._hash.update(data)
        return data

    def finish(self) -> str:
        while self.read(_READ_BYTES):
            pass
        return self._hash.hexdigest()


class _IndexRows:
    """Follows a shard's rows of the index while its records are read in order."""

    _COLUMNS = ("split", "shard", "size", "offset", "length", "skip", "crc")

    def __init__(self, path: str, listing: Listing, stack: ExitStack) -> None:
        self._listing = listing
        self._file = stack.enter_context(storage.open(path))
        self._rows = stack.enter_context(closing(each_row(str(listing.index), self._COLUMNS, listing.first_row)))
        self._held = range(0)  # The bytes of the file that `_segment` is inflated from.
        self._segment = b""

    def compare(self, stored: tfrecord.Stored) -> str | None:
        """Says how the next row fails to lead to this record, if it does."""
        try:
            row = next(self._rows, None)
        except DataError as error:
            return str(error)
        if row is None:
            return "the index has no row for it"
        listing, size = self._listing, len(stored.payload)
        *_, offset, length, skip, crc = row
        place = (offset, length, skip)
        if listing.compression == "none":
            place = (stored.offset, size + tfrecord.FRAMING_BYTES, 0)
        true_crc = None if crc is None else tfrecord.crc32c(stored.payload)  # An older index has none.
        truth = (listing.split, listing.info.published_path, size, *place, true_crc)
        if row != truth:
            for column, given, true in zip(self._COLUMNS, row, truth, strict=True):
                if given != true:
                    return f"the index gives its {column} as {given!r}, but it is {true!r}"
        if listing.compression != "none" and not self._leads_to(stored.payload, offset, length, skip):
            return f"the index's offset {offset}, length {length} and skip {skip} do not lead to it"
        return None

    def _leads_to(self, payload: bytes, offset: int, length: int, skip: int) -> bool:
        if min(offset, skip) < 0 or length <= 0 or offset + length > self._listing.info.bytes:
            return False
        if range(offset, offset + length) != self._held:
            self._file.seek(offset)
            try:
                self._segment = inflate(self._file.read(length))
            except ValueError:
                return False
            self._held = range(offset, offset + length)
        whole = skip + len(payload) + tfrecord.FRAMING_BYTES <= len(self._segment)
        return whole and self._segment.startswith(payload, skip + tfrecord.HEADER_BYTES)


def check_tasks(tasks: Sequence[CheckTask], workers: int, scratch: str) -> Iterator[list[Outcome]]:
    """Yields the outcomes of each task's shares, in the order of the tasks. Fingerprints go to `scratch`."""
    total = sum(task.size for task in tasks)
    workers = max(1, min(workers, total // BYTES_PER_PROCESS))
    shares = [_shares(task, parts=task.size * workers / max(total, 1)) for task in tasks]
    workers = min(workers, max(1, sum(map(len, shares))))
    with closing(_run([share for own in shares for share in own], workers, scratch)) as outcomes:
        for own in shares:
            yield list(islice(outcomes, len(own)))


def _shares(task: CheckTask, parts: float) -> list[CheckTask]:
    """Shares out a file that is more than one worker's part of the whole. Remote ones would be fetched again."""
    count = 1 if storage.is_remote(task.path) or task.suits_bulk else min(_MOST_SHARES, math.ceil(parts - _SPARE_PARTS))
    return [replace(task, share=share, shares=count) for share in range(count)] if count > 1 else [task]


def _run(tasks: Sequence[CheckTask], workers: int, scratch: str) -> Generator[Outcome, None, None]:
    if workers == 1:
        yield from map(partial(_check_shard, scratch), tasks)
        return
    children = Pool(scratch)

    def check_in_child(task: CheckTask) -> Outcome:
        with children.lease() as child:
            return child.call(_check_shard, task)

    try:
        yield from map_ordered(check_in_child, tasks, workers, ahead=len(tasks), on_exit=partial(cancel, children.id))
    except Died as error:
        raise ShardwrightError("A checking process died, perhaps for lack of memory. Try fewer --workers.") from error
