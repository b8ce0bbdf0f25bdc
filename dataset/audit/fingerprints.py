"""Reduces records to what an audit compares, and keeps that in storage between the tasks and the search.

A track is the pictures of one field of one record: a single photo, or the frames of a clip. Records, tracks and
frames are each numbered through the whole dataset, in the order of the tasks.
"""

import bisect
import io
import itertools
import json
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardwright.dataset.audit import thumbnails
from shardwright.dataset.audit.fields import AuditedFields, Frame, Label
from shardwright.dataset.audit.tasks import AuditTask
from shardwright.dataset.audit.thumbnails import DIMENSIONS, THUMBNAIL
from shardwright.dataset.reader import Dataset
from shardwright.formats import DataError, storage
from shardwright.schemas import SchemaError
from shardwright.schemas.encoding.wire import parse

RECORD = np.dtype([("source", np.uint64), ("label", np.int32), ("split", np.int16), ("number", np.int64)])
"""`source` is a hash of the name, `label` a place in a list of labels, and `number` the record's place in its split."""

TRACK = np.dtype(
    [
        *(("record", np.int64), ("field", np.int16), ("frames", np.int32)),
        *(("digest", np.uint64), ("is_blank", np.bool_), ("is_frozen", np.bool_)),
    ]
)

_DESCRIBED_AT_ONCE = 64  # More would not fit the processor's cache.


def fingerprint(splits: Sequence[Dataset], fields: AuditedFields, task: AuditTask) -> None:
    """Stores a thumbnail and a vector for each frame of a task, and tables of its records and tracks."""
    dataset = splits[task.split]
    labels: dict[Label, int] = {}
    records: list[tuple[Any, ...]] = []
    tracks: list[tuple[Any, ...]] = []
    with storage.create(f"{task.stem}.thumbnails") as file:
        writer = _FrameWriter(file)
        for number, (row, payload) in zip(task.numbers, dataset.read_stored(task.numbers), strict=True):
            try:
                record = parse(payload)
                for field, name in enumerate(fields.pictures):
                    if frames := fields.frames_of(record, name):
                        made = thumbnails.make_thumbnails(frames)
                        writer.add(made)
                        is_frozen = thumbnails.are_frozen(made)
                        tracks.append((len(records), field, len(frames), _digest(frames), False, is_frozen))
            except (ValueError, SchemaError) as error:
                raise DataError(
                    f"The record of {row['source']} in {dataset.split} is damaged: {error}. "
                    "`shardwright check` lists all such records. Leave them out, and build again."
                ) from error
            label = labels.setdefault(fields.label_of(record), len(labels))
            records.append((xxhash.xxh3_64_intdigest(row["source"].encode()), label, task.split, number))
        vectors, is_blank = writer.finish()
    table = np.array(tracks, TRACK)
    table["is_blank"] = np.logical_and.reduceat(is_blank, _starts(table["frames"]))
    with storage.create(f"{task.stem}.vectors") as file:
        file.write(vectors.tobytes())
    packed = io.BytesIO()
    np.savez(packed, records=np.array(records, RECORD), tracks=table, labels=_as_array(json.dumps(list(labels))))
    storage.write(f"{task.stem}.tables", packed.getvalue())


def _as_array(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(text.encode(), np.uint8)


def _digest(frames: list[Frame]) -> int:
    hashed = xxhash.xxh3_64()
    for frame in frames:
        hashed.update(frame if isinstance(frame, bytes) else frame.tobytes())
    return hashed.intdigest()


def _starts(counts: NDArray[Any]) -> NDArray[np.int64]:
    return np.asarray(np.cumsum(counts, dtype=np.int64) - counts)


class _FrameWriter:
    """Writes thumbnails, and describes them in batches. A blank one gets a vector of zeros."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._waiting = bytearray()
        self._vectors = [np.empty((0, DIMENSIONS), np.int8)]
        self._is_blank = [np.empty(0, np.bool_)]

    def add(self, made: NDArray[np.void]) -> None:
        self._waiting += made.tobytes()
        if len(self._waiting) >= _DESCRIBED_AT_ONCE * THUMBNAIL.itemsize:
            self._flush()

    def finish(self) -> tuple[NDArray[np.int8], NDArray[np.bool_]]:
        """Returns the vector of each frame, and whether it is blank."""
        self._flush()
        return np.concatenate(self._vectors), np.concatenate(self._is_blank)

    def _flush(self) -> None:
        made, self._waiting = np.frombuffer(self._waiting, THUMBNAIL), bytearray()
        self._file.write(made.tobytes())
        for start in range(0, len(made), _DESCRIBED_AT_ONCE):
            batch = made[start : start + _DESCRIBED_AT_ONCE]
            self._is_blank.append(is_blank := thumbnails.are_blank(batch))
            self._vectors.append(thumbnails.describe(batch["luma"]) * ~is_blank[:, None])


@dataclass(frozen=True)
class Batch:
    """The frames of one task that are not blank: their numbers, their tracks and their vectors."""

    frames: NDArray[np.int64]
    tracks: NDArray[np.int64]
    vectors: NDArray[np.int8]


class Fingerprints(ExitStack):
    """Reads the results of all tasks. Only the tables are held in memory. As a context manager, it removes its copies.

    Attributes:
        labels: Each distinct label. The first is the empty one.
        first_frames: The number of each track's first frame.
    """

    def __init__(self, tasks: Sequence[AuditTask]) -> None:
        super().__init__()
        self._tasks = tasks
        labels: dict[Label, int] = {(): 0}
        records, tracks, first_record = [], [], 0
        for task in tasks:
            with np.load(io.BytesIO(storage.read(f"{task.stem}.tables"))) as stored:
                records.append(stored["records"])
                tracks.append(stored["tracks"])
                own_labels = json.loads(stored["labels"].tobytes())
            places = np.array([labels.setdefault(tuple(label), len(labels)) for label in own_labels])
            records[-1]["label"] = places[records[-1]["label"]]
            tracks[-1]["record"] += first_record
            first_record += len(records[-1])
        self.labels = list(labels)
        self.records = np.concatenate(records)
        self.tracks = np.concatenate(tracks)
        self.first_frames = _starts(self.tracks["frames"])
        self._task_starts = [0, *itertools.accumulate(int(own["frames"].sum()) for own in tracks)]
        self._stems = [self._local_copy(task.stem) for task in tasks]

    def of_tracks(self, column: str) -> NDArray[Any]:
        """Returns a column of the records' table, with a value for each track."""
        return np.asarray(self.records[column][self.tracks["record"]])

    def are_equal(self, pairs: NDArray[np.int64]) -> NDArray[np.bool_]:
        """Says of each pair of tracks whether they hold the same bytes."""
        first, second = self.tracks["digest"][pairs.T]
        return np.asarray(first == second)

    def track_of(self, frames: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.searchsorted(self.first_frames, frames, side="right") - 1

    def batches(self, split: int) -> Iterator[Batch]:
        for task, stem, start in zip(self._tasks, self._stems, self._task_starts, strict=False):
            if task.split == split:
                vectors = np.frombuffer(storage.read(f"{stem}.vectors"), np.int8).reshape(-1, DIMENSIONS)
                if len(rows := np.flatnonzero(vectors.any(axis=1))):
                    yield Batch(start + rows, self.track_of(start + rows), vectors[rows])

    def read_thumbnails(self, first_frame: int, count: int = 1) -> NDArray[np.void]:
        """Returns those of consecutive frames of one track."""
        task = bisect.bisect_right(self._task_starts, first_frame) - 1
        offset = (first_frame - self._task_starts[task]) * THUMBNAIL.itemsize
        stored = storage.read(f"{self._stems[task]}.thumbnails", offset, count * THUMBNAIL.itemsize)
        return np.frombuffer(stored, THUMBNAIL)

    def _local_copy(self, stem: str) -> str:
        """The search reads these files many times and in small pieces, which would be slow in a bucket."""
        if not storage.is_remote(stem):
            return stem
        copy = storage.join(self.enter_context(tempfile.TemporaryDirectory(prefix="shardwright-")), "task")
        for ending in (".thumbnails", ".vectors"):
            with storage.open(stem + ending) as remote, storage.create(copy + ending) as local:
                shutil.copyfileobj(remote, local)
        return copy
