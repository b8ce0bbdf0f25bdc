"""The step of `WriteDataset` that validates elements and commits them as parts."""

import hashlib
import tempfile
import uuid
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from shardwright.formats import tfrecord
from shardwright.formats.names import as_text
from shardwright.schemas import SchemaError
from shardwright.transforms.engine.commit import commit
from shardwright.transforms.engine.parts import Entry
from shardwright.transforms.engine.run import Run
from shardwright.transforms.engine.spool import Encoder, Spooled
from shardwright.transforms.hashing import hash64, record_hash
from shardwright.transforms.inputs.listing import split_of
from shardwright.transforms.recipe import Reject

PartName = tuple[str, str]
"""A part's identity and its split. It is a plain tuple, since every runner can code those."""

_PART_BYTES = 32 << 20
_PART_RECORDS = 100_000


@dataclass
class _OpenPart:
    file: IO[bytes] = field(default_factory=tempfile.TemporaryFile)
    spooled: Spooled = field(default_factory=Spooled)


class SpoolParts(beam.DoFn):  # type: ignore[misc]
    """Commits parts and names them. Beam passes on only the names from bundles that succeed, so none counts twice.

    All names have the key 0, so that grouping them waits for every part.
    """

    def __init__(self, run: Run) -> None:
        self._run = run
        self._encoder = Encoder(run.recipe, run.options.compression, run.options.compression_level)

    def start_bundle(self) -> None:
        self._open: defaultdict[str, _OpenPart] = defaultdict(_OpenPart)

    def process(self, element: Any) -> Iterator[tuple[int, PartName]]:
        is_pair = isinstance(element, tuple) and len(element) == 2
        name, values = element if is_pair else (None, element)
        source = None if name is None else as_text(str(name))
        split = getattr(name, "own_split", None) or (source and split_of(source)) or "train"
        part = self._open[split]
        if isinstance(values, Reject):
            part.spooled.rejects.append((values.source, values.reason, values.detail))
        else:
            self._add(part, source, getattr(name, "group", None), values)
        if part.file.tell() >= _PART_BYTES or part.spooled.records + len(part.spooled.rejects) >= _PART_RECORDS:
            yield self._commit(split)

    def finish_bundle(self) -> Iterator[Any]:
        for split in list(self._open):
            yield GlobalWindows.windowed_value(self._commit(split))

    def _add(self, part: _OpenPart, source: str | None, group: str | None, values: Any) -> None:
        try:
            payload = self._encoder.encode(values)
        except SchemaError as error:
            part.spooled.rejects.append((source or f"{hash64(ascii(values)):016x}", "invalid", str(error)))
            return
        # A key made of the record's bytes is the same however the runner bundles the records.
        contents = hashlib.blake2b(digest_size=8)
        for chunk in tfrecord.expand(payload):
            contents.update(chunk)
        mark = contents.hexdigest()
        stored = self._encoder.write(part.file, f"{source}#{mark}" if source else mark, payload)
        group_hash = record_hash(group or source or mark)
        part.spooled.singles.append(stored._replace(row_source=source or mark, group_hash=group_hash))

    def _commit(self, split: str) -> tuple[int, PartName]:
        part, identity = self._open.pop(split), uuid.uuid4().hex
        records, rejects = part.spooled.records, tuple(part.spooled.rejects)
        with part.file as file:
            file.flush()
            entry = Entry(source=identity, identity=identity, index=0, count=1, records=records, rejects=rejects)
            commit(self._run, file.fileno(), [entry], [part.spooled], [split])
        return 0, (identity, split)
