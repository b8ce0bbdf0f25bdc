"""Runs users' steps on a stream of records, in a build's child processes and in a user's own pipeline alike."""

import os
import pickle
import shutil
import tempfile
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import IO, Any, Generic, Self, TypeVar

from shardwright.dataset.manifest import sha256_of
from shardwright.formats import BadInput, DataError, UsageError, heartbeat, storage
from shardwright.formats.wording import counted
from shardwright.schemas import Features, Schema, SchemaError
from shardwright.schemas.errors import describe
from shardwright.schemas.images import StoredImages
from shardwright.transforms.recipe import SEVERAL
from shardwright.transforms.steps import shipping
from shardwright.transforms.steps.declaration import Fields
from shardwright.transforms.steps.values import LazyValues, own_copy, snapshot, store
from shardwright.transforms.users_code import Module

Owner = TypeVar("Owner")

_OWN_FOLDER = os.path.dirname(__file__)
_downloads: list[IO[bytes]] = []  # Each is deleted when it is closed, so they stay open for as long as the process.


class StepFailed(DataError):
    """A user's step raised an exception, or returned what no record can be. That stops the build."""


@dataclass(frozen=True)
class DeclaredFile:
    """A file that a step reads. `contents` is its digest, or in a bucket the stamp that follows from that."""

    path: str
    contents: str

    @classmethod
    def at(cls, path: str, step: str) -> Self:
        if (file := storage.stat(path)) is None:
            raise UsageError(
                f"The step {step} declares the file {path}, and there is no such file. "
                "Put it there, or give its path as the step's parameter."
            )
        return cls(path, file.stamp if storage.is_remote(path) else sha256_of(path))

    def local_path(self, step: str) -> str:
        """Returns where a worker can open it, having made sure that it is what the work will be filed under."""
        if self.at(self.path, step) != self:
            raise DataError(f"{self.path} was changed during the build. Run the build again.")
        if not storage.is_remote(self.path):
            return self.path
        _downloads.append(copy := tempfile.NamedTemporaryFile(suffix=os.path.splitext(self.path)[1]))  # noqa: SIM115
        with storage.open(self.path) as original:
            shutil.copyfileobj(original, copy)
        copy.flush()
        return copy.name


@dataclass(frozen=True)
class Step:
    """A user's step, with all that a worker needs to run it. `adds` and `batch` are as it declared them.

    Attributes:
        identity: Changes with anything that can change its results.
        pickled: The function or class with its parameters. They can be loaded once `modules` are provided.
    """

    name: str
    identity: str
    adds: Fields
    batch: int | None
    pickled: bytes
    modules: Mapping[str, Module]
    files: Mapping[str, DeclaredFile]

    @cached_property
    def function(self) -> Callable[[Any], Any]:
        """The step as it is called. It is set up when it is first used, which may take any time."""
        with heartbeat.waiting():
            shipping.provide(self.modules)
            paths = {name: file.local_path(self.name) for name, file in self.files.items()}
            try:
                target, parameters = pickle.loads(self.pickled)
                if isinstance(target, type):
                    target, parameters, paths = target(**parameters, **paths), {}, {}
                if hasattr(target, "setup"):
                    target.setup()
            except (Exception, SystemExit) as error:
                raise StepFailed(f"The step {self.name} could not be set up.\n{users_traceback(error)}") from None
        return partial(target, **parameters, **paths)


@dataclass(frozen=True, slots=True)
class Passing(Generic[Owner]):
    """A record on its way through the steps. `owner` is whatever the caller needs to know it again."""

    key: str
    source: str
    features: Features
    owner: Owner


@dataclass(frozen=True, slots=True)
class Stopped(Generic[Owner]):
    """A record that a step has dropped, or has rejected with the error `fault`."""

    record: Passing[Owner]
    step: str
    fault: BadInput | None = None


def schema_after(steps: Iterable[Step], schema: Schema | None) -> Schema | None:
    """Returns the schema with the fields that the steps add, or None for records without a schema."""
    for step in steps:
        schema = schema and Schema({**schema.fields, **step.adds})
    return schema


def with_step_names(options: Mapping[str, Any], steps: Sequence[Step]) -> Mapping[str, Any]:
    """Adds the steps and their fields to a manifest's options. Parameters may hold secrets, and are left out."""
    names = [*options.get("apply", ()), *(step.name for step in steps)]
    fields = [*options.get("added_fields", ()), *(name for step in steps for name in step.adds)]
    listed = {"apply": names, "added_fields": list(dict.fromkeys(fields))}
    return {**options, **{key: value for key, value in listed.items() if value}}


def run_steps(
    steps: Sequence[Step], schema: Schema | None, records: Iterable[Passing[Owner]]
) -> Iterator[Passing[Owner] | Stopped[Owner]]:
    """Yields the records that come out of the last step, in their order, and those that did not get through."""
    results: Iterable[Passing[Owner] | Stopped[Owner]] = records
    for step in steps:
        after = schema_after([step], schema)
        results, schema = _Run(step, schema, after).over(results), after
    return iter(results)


@dataclass(frozen=True)
class _Run:
    """Runs one step, whose records have the schema `before` and are to have `after`."""

    step: Step
    before: Schema | None
    after: Schema | None

    def over(self, records: Iterable[Passing[Any] | Stopped[Any]]) -> Iterator[Passing[Any] | Stopped[Any]]:
        batch, size = [], self.step.batch or 1
        for record in records:
            if isinstance(record, Stopped):
                yield record
                continue
            batch.append(replace(record, features=own_copy(record.features)) if size > 1 else record)
            if len(batch) == size:
                yield from self._on(batch)
                batch = []
        if batch:
            yield from self._on(batch)

    def _on(self, batch: Sequence[Passing[Any]]) -> list[Passing[Any] | Stopped[Any]]:
        function, images = self.step.function, StoredImages()
        given = [LazyValues.of(record.features, self.before, images) for record in batch]
        heartbeat.beat()
        try:
            returned = function(given) if self.step.batch else [function(given[0])]
            results = [_collected(each) for each in self._one_each(_collected(returned), batch)]
        except StepFailed:
            raise
        except (Exception, SystemExit) as error:
            if len(batch) == 1 and isinstance(error, BadInput):
                return [Stopped(batch[0], self.step.name, error)]
            if len(batch) == 1:
                raise self._failed(batch[0], f"failed.\n{users_traceback(error)}") from None
            singly = [each for record in batch for each in self._on([record])]  # This finds the record at fault.
            if isinstance(error, BadInput):
                return singly
            raise self._failed(batch[0], f"failed in a batch of {len(batch)}.\n{users_traceback(error)}") from None
        pairs = zip(batch, results, strict=True)
        return [each for record, result in pairs for each in self._stored(record, result, images)]

    def _one_each(self, returned: object, batch: Sequence[Passing[Any]]) -> list[object]:
        results = list(returned) if isinstance(returned, list | tuple) else None
        if results is None or len(results) != len(batch):
            found = describe(returned) if results is None else counted(len(results), "result")
            raise self._failed(
                batch[0],
                f"returned {found} for a batch of {len(batch)}. "
                "Return a list with a result for each record, and None in the place of one to drop.",
            )
        return results

    def _stored(self, record: Passing[Any], result: Any, images: StoredImages) -> list[Passing[Any] | Stopped[Any]]:
        if isinstance(result, list | tuple):
            keyed = {f"{record.key}{SEVERAL}{number}": values for number, values in enumerate(result)}
        else:
            keyed = {} if result is None else {record.key: result}
        for values in keyed.values():
            self._require_fields(record, values)
        try:
            stored = {key: store(values, self.after, self.step.adds, images) for key, values in keyed.items()}
        except SchemaError as error:
            fault = BadInput("invalid", f"record {record.key} after the step {self.step.name}: {error}")
            return [Stopped(record, self.step.name, fault)]
        if not stored:
            return [Stopped(record, self.step.name)]
        return [Passing(key, record.source, features, record.owner) for key, features in stored.items()]

    def _require_fields(self, record: Passing[Any], values: object) -> None:
        if not isinstance(values, Mapping):
            raise self._failed(
                record, f"returned {describe(values)}. Return the record, None to drop it, or a list of records."
            )
        if self.after is None or set(values) == self.after.fields.keys():
            return
        if extra := [name for name in values if name not in self.after.fields]:
            raise self._failed(
                record, f"returned the new field {extra[0]!r}. Declare it with @step(adds={{{extra[0]!r}: ...}})."
            )
        missing = next(name for name in self.after.fields if name not in values)
        raise self._failed(record, f"returned no {missing!r}. Return the whole record, with the fields that it adds.")

    def _failed(self, record: Passing[Any], what: str) -> StepFailed:
        return StepFailed(f"On the record {record.key} of the source {record.source}, the step {self.step.name} {what}")


def _collected(result: object) -> object:
    """Returns what a step yields as a list, and any other result as it is."""
    return list(map(snapshot, result)) if isinstance(result, Iterator) else result


def users_traceback(error: BaseException) -> str:
    """Formats an exception without the frames that only lead to the user's code."""
    shown = traceback.TracebackException.from_exception(error)
    frames = [frame for frame in shown.stack if not frame.filename.startswith((_OWN_FOLDER, "<frozen"))]
    shown.stack = traceback.StackSummary.from_list([each for each in frames if each.name != "import_module"])
    return "".join(shown.format()).rstrip()
