"""Runs a recipe and the steps, and writes the records to a scratch file, from which they become a part.

This runs in a child process, which imports Arrow only for a recipe that yields `Rows`.
"""

import math
import pickle
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import IO, TYPE_CHECKING, Any, NamedTuple, Self

import cloudpickle

from shardwright.formats import BadInput, heartbeat, storage
from shardwright.formats.inputs import reading_ahead
from shardwright.formats.names import is_photo
from shardwright.formats.storage.store import size_in
from shardwright.schemas import SchemaError
from shardwright.schemas.encoding.wire import parse
from shardwright.transforms.engine.encoder import Encoder, row_hashes_of
from shardwright.transforms.engine.identity import contents_id, require_unchanged
from shardwright.transforms.recipe import Indivisible, Recipe, Record, Reject, Rows, Serialized, Source
from shardwright.transforms.steps.running import Passing, Step, run_steps

if TYPE_CHECKING:
    import pyarrow as pa

    from shardwright.formats.storage.archives.mount import Mount

_Made = Record | Serialized | Rows

PickledSource = tuple[bytes, int | None]
"""Pairs a pickled source with the hash of its description, which is None for every span but the first."""

_AT_ONCE = 64
_SMALL_BYTES = 1 << 20
_BUFFER_BYTES = 64 << 10


class Note(NamedTuple):
    """Holds a reject, a tally or a dropped record.

    A reject has a `reason`. A dropped record has a `key`, and `detail` names the step. A tally has neither.
    `source` is None for the source that is being read.
    """

    source: str | None
    reason: str | None
    detail: str
    times: int = 1
    key: str | None = None


@dataclass(slots=True)
class Outcome:
    """What became of a source or a span.

    Attributes:
        records: Those that came one by one, with the columns of `commit.SPOOLED`. Their order counts from 0.
        rows: Those that came in columns, which are the same without `order`.
        contents_id: That of the source, and 0 in every span but the first.
        made: How many records the recipe gave, whatever the steps made of them.
        length: Of them all, in the scratch file.
        stands_until_s: A build with a longer `--stall-timeout` tries again. With 0, every build does.
        is_indivisible: Whether it is a span that found that its source must be read whole.
    """

    records: list[tuple[Any, ...]] = field(default_factory=list)
    rows: list["pa.Table"] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    contents_id: int = 0
    made: int = 0
    length: int = 0
    failed: bool = False
    stands_until_s: float = math.inf
    is_indivisible: bool = False

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the values without their names, since one is sent for each small source."""
        return Outcome, _values_of(self)

    @property
    def count(self) -> int:
        return len(self.records) + sum(map(len, self.rows))

    def reject(self, reason: str, detail: str, stands_until_s: float = math.inf) -> Self:
        """Rejects the source, and forgets all that it gave. The first reason stands."""
        if not self.failed:
            self.records, self.rows, self.made, self.length = [], [], 0, 0
            self.notes, self.failed, self.stands_until_s = [Note(None, reason, detail)], True, stands_until_s
        return self


_values_of = attrgetter(*Outcome.__match_args__)


@dataclass(frozen=True)
class Maker:
    """What a child process is given once: a recipe, the user's steps, and the way to store the records.

    Attributes:
        mounts: The archives that sources lie in. A process can read them because it holds these.
    """

    recipe: Recipe[Any, Any]
    encoder: Encoder
    steps: Sequence[Step] = ()
    mounts: Sequence["Mount"] = ()

    @property
    def takes_batches(self) -> bool:
        return any(step.batch for step in self.steps)


def find_spans(maker: Maker, source: bytes) -> list[bytes]:
    try:
        return list(map(cloudpickle.dumps, maker.recipe.divide(pickle.loads(source))))
    except (BadInput, FileNotFoundError, PermissionError):
        return []  # Reading it whole meets the same fault, and reports it.


class _Owner(NamedTuple):
    """Says whose a record is. `row_hash` is that of a row of a source that `has_rows`."""

    source: Source[Any]
    outcome: Outcome
    row_hash: int | None = None


def identify_contents(_: Maker, source: bytes, description: int | None) -> int:
    """Returns the `contents_id` of a source that could not be spooled, and makes sure that it has not changed."""
    stamp = pickle.loads(source).stamp
    found = 0 if description is None else contents_id(description, stamp)
    require_unchanged([stamp])
    return found


def spool(
    maker: Maker, sources: Sequence[PickledSource], span: bytes | None, descriptor: int, offset: int
) -> list[Outcome]:
    """Writes the records of some sources, or of a span of one, to an open file from `offset` on.

    They pass through the steps as one stream, so that a batch can hold records of several sources.
    """
    outcomes = [Outcome() for _ in sources]
    made = _decoded_ahead(_read_all(maker.recipe, sources, outcomes, span))
    current = Outcome()
    with open(descriptor, "wb", _BUFFER_BYTES, closefd=False) as file:
        file.seek(offset)
        for owner, record in _after_steps(maker, made) if maker.steps else made:
            if owner.outcome is not current:
                if current.failed:  # Some of its records may have been written.
                    file.seek(offset)
                offset, current = offset + current.length, owner.outcome
            if not current.failed:
                _write(maker.encoder, file, owner, record)
    return outcomes


def _read_all(
    recipe: Recipe[Any, Any], sources: Sequence[PickledSource], outcomes: Sequence[Outcome], span: bytes | None
) -> Iterator[tuple[_Owner, _Made]]:
    """Yields the records of the sources, whose small photos it fetches a batch at a time.

    Each batch is checked after it has been read, to find any source that changed meanwhile.
    """
    for start in range(0, len(sources), _AT_ONCE):
        batch = sources[start : start + _AT_ONCE]
        owners = [_Owner(pickle.loads(each), outcomes[number]) for number, (each, _) in enumerate(batch, start)]
        with reading_ahead([path for owner in owners if (path := _small_photo(owner.source))]) as photos:
            for owner in owners:
                for made in _read(recipe, owner, span):
                    yield owner, made
            for (_, description), (source, outcome, _) in zip(batch, owners, strict=True):
                if description is not None:
                    outcome.contents_id = contents_id(description, source.stamp, photos)
        require_unchanged([owner.source.stamp for owner in owners])


def _small_photo(source: Source[Any]) -> str | None:
    """Returns the path of the source's photo, if it has just one. An archive reads ahead by itself."""
    if len(media := source.main_media) != 1:
        return None
    ((path, stamp),) = media.items()
    is_wanted = is_photo(path) and size_in(stamp) <= _SMALL_BYTES and not storage.is_in_archive(path)
    return path if is_wanted else None


def _decoded_ahead(made: Iterable[tuple[_Owner, _Made]]) -> Iterator[tuple[_Owner, _Made]]:
    """Lets the recipe run ahead by some records, and yields them in the same order.

    Small images take a quarter less time if many are decoded before any is encoded.
    A record waits for at most one more of its own source, so which fault is found first does not depend on the others.
    """
    waiting: list[tuple[_Owner, _Made]] = []
    for owner, record in made:
        is_second = bool(waiting) and waiting[-1][0] is owner
        if len(waiting) >= _AT_ONCE:
            yield from waiting
            waiting = []
        if not is_second and isinstance(record, Record) and _may_wait(record.values):
            waiting.append((owner, Record(record.key, dict(record.values))))
        else:
            yield from [*waiting, (owner, record)]
            waiting = []
    yield from waiting


def _may_wait(values: object) -> bool:
    """Says whether a record's values are small, and hold nothing that the recipe could still change."""
    return isinstance(values, dict) and all(map(_is_small_and_fixed, values.values()))


def _is_small_and_fixed(value: object) -> bool:
    if isinstance(value, (str, bytes)):
        return len(value) <= _SMALL_BYTES
    return isinstance(value, (int, float))


def _read(recipe: Recipe[Any, Any], owner: _Owner, span: bytes | None) -> Iterator[_Made]:
    """Yields the source's records, and notes all else in its outcome. It stops once the source is rejected."""
    source, outcome = owner.source, owner.outcome
    heartbeat.beat()
    try:
        for made in recipe.records(source, pickle.loads(span) if span else None):
            heartbeat.beat()
            if isinstance(made, _Made):
                if isinstance(made, Rows) != source.has_rows:
                    raise TypeError("a recipe yields Rows for a source that has_rows, and Records for any other")
                outcome.made += len(made.keys) if isinstance(made, Rows) else 1
                yield made
                if outcome.failed:
                    return
            elif isinstance(made, Reject):
                outcome.notes.append(Note(made.source, made.reason, made.detail))
            elif made.count:
                outcome.notes.append(Note(None, None, made.what, made.count))
    except BadInput as error:  # A file that could not be reached may come within reach without changing.
        unreached = isinstance(error.__cause__ or error.__context__, FileNotFoundError | PermissionError)
        outcome.reject(error.reason, error.detail, 0 if unreached else math.inf)
    except FileNotFoundError:
        outcome.reject("missing", "a file of this source was not there when it was read", 0)
    except PermissionError:
        outcome.reject("unreadable", "there is no permission to read a file of this source", 0)
    except Indivisible as error:
        if span is None:
            raise TypeError("only a span can raise Indivisible") from error
        outcome.is_indivisible = True


def _after_steps(maker: Maker, made: Iterable[tuple[_Owner, _Made]]) -> Iterator[tuple[_Owner, Passing[_Owner]]]:
    """Yields the records that the steps return, and notes the others in their outcomes."""
    before = Encoder(maker.recipe.schema)
    records = (each for owner, own in made if not owner.outcome.failed for each in _one_by_one(before, owner, own))
    for result in run_steps(maker.steps, before.schema, records):
        if isinstance(result, Passing):
            yield result.owner, result
            continue
        record, fault, (source, outcome, _) = result.record, result.fault, result.record.owner
        row = record.source if source.has_rows else None
        if outcome.failed:
            continue
        if fault is None:
            outcome.notes.append(Note(row, None, result.step, key=record.key))
        elif row is None:
            outcome.reject(fault.reason, fault.detail)
        else:  # A row is a source of its own.
            outcome.notes.append(Note(row, fault.reason, fault.detail))
            outcome.made -= 1


def _one_by_one(encoder: Encoder, owner: _Owner, made: _Made) -> Iterator[Passing[_Owner]]:
    if isinstance(made, Serialized):
        yield Passing(made.key, owner.source.name, parse(made.payload), owner)
        return
    if isinstance(made, Record):
        try:
            features = encoder.features(made.values)
        except SchemaError as error:
            _reject_invalid(owner, made.key, error)
        else:
            yield Passing(made.key, owner.source.name, features, owner)
        return
    hashes = row_hashes_of(made).to_pylist()
    columns = made.keys.to_pylist(), made.sources.to_pylist(), made.payloads.to_pylist(), hashes
    for key, source, payload, row_hash in zip(*columns, strict=True):
        yield Passing(key, source, parse(payload), owner._replace(row_hash=row_hash))


def _write(encoder: Encoder, file: IO[bytes], owner: _Owner, made: _Made | Passing[_Owner]) -> None:
    if isinstance(made, Rows):
        owner.outcome.rows.append(rows := encoder.write_rows(file, made))
        owner.outcome.length += int(rows["length"].to_numpy().sum())
        return
    try:
        if isinstance(made, Record):
            encoded = encoder.encode(made.values)
        elif isinstance(made, Serialized):
            encoded = encoder.encode_serialized(made.payload)
        else:
            encoded = encoder.encode_features(made.features)
        written = encoder.write(file, made.key, encoded)
    except SchemaError as error:
        _reject_invalid(owner, made.key, error)
        return
    owner.outcome.length += written.length
    records = owner.outcome.records
    if isinstance(made, Passing) and owner.source.has_rows:
        records.append((*written, made.source, owner.row_hash, None))
    else:
        records.append((*written, None, None, len(records)))


def _reject_invalid(owner: _Owner, key: str, error: SchemaError) -> None:
    owner.outcome.reject("invalid", f"{error}." if owner.source.row else f"record {key}: {error}")
