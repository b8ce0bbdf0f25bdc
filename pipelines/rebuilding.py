"""Building where a dataset is already: what is kept of a build, how it is repeated, and when another one stops."""

import re
import shlex
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow.compute as pc
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from shardwright.dataset.index_rows import read_rows
from shardwright.dataset.manifest import Manifest
from shardwright.formats import DataError, UsageError, storage
from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.engine.state import BuildFolder, Request, published
from shardwright.transforms.engine.state.requests import last_request
from shardwright.transforms.hashing import hash_column, record_hash
from shardwright.transforms.options import DEFAULT_SHARD_BYTES, WAYS_TO_CUT, flag
from shardwright.transforms.recipe import Inventory, job_of

_FOR_ONE_RUN = {"dry_run", "trial", "replace", "take_over"}
_SHAPE_NOTHING = {*_FOR_ONE_RUN, "workers", "runner", "detach", "shared_disk", "cache", "stall_timeout", "max_rejects"}
_NAMES_A_PATH = re.compile(r"FILE|DIR|DATASET|INPUT")
_STEP_IN_FILE = re.compile(r"(.+\.py)(:\w+(?:\(.*\))?)", re.DOTALL)
_PLAIN_VALUES = (bool, int, float, type(None))


def describe_request(
    kind: str | None, root: str, settings: BuildOptions, given: Collection[str], beam_args: Sequence[str]
) -> Request:
    """Returns what is kept of a build. Its paths hold in any working directory, and what may be secret is left out."""
    fields = type(settings).model_fields
    values = settings.model_dump(mode="json", include=set(given) - _FOR_ONE_RUN - {"apply"})
    options = {name: _anchored(value, fields[name]) for name, value in values.items() if value not in (None, [])}
    withheld = []
    if steps := list(map(_step_to_keep, settings.apply)):
        if None in steps:
            withheld.append("apply")
        else:
            options["apply"] = steps
    return Request(kind=kind, input=root, options=options, withheld=tuple(withheld), has_beam_args=bool(beam_args))


def _anchored(value: Any, field: FieldInfo) -> Any:
    """Makes an option's paths absolute. It has paths if its metavar says so, as `FILE` and `[SPLIT=]FILE` do."""
    metavar = str(field.json_schema_extra["metavar"]) if isinstance(field.json_schema_extra, dict) else ""
    if isinstance(value, list):
        return [_anchored(each, field) for each in value]
    if not (isinstance(value, str) and _NAMES_A_PATH.search(metavar)):
        return value
    if not all(map(_NAMES_A_PATH.search, metavar.split("|"))) and not storage.stat(storage.absolute(value)):
        return value  # It is the NAME of `NAME|FILE`.
    prefix, equals, path = value.partition("=")
    if "=" in metavar and equals and "/" not in prefix and not storage.stat(storage.absolute(value)):
        return f"{prefix}={storage.absolute(path)}"
    return storage.absolute(value)


def _step_to_keep(step: Any) -> Any:
    """Returns None for a function, and for a step with a parameter that is text, which may be a password."""
    parameters = dict(step) if isinstance(step, Mapping) else {"step": step}
    name = parameters.pop("step", None)
    if not isinstance(name, str) or re.search(r"""\(.*["']""", name, re.DOTALL):
        return None
    if not all(isinstance(value, _PLAIN_VALUES) for value in parameters.values()):
        return None
    if in_file := _STEP_IN_FILE.fullmatch(name.strip()):
        name = storage.absolute(in_file[1]) + in_file[2]
    return {"step": name, **parameters} if parameters else name


def request_to_repeat(folder: BuildFolder) -> Request:
    """Returns the last build's request. If there is none, it raises `UsageError` with the command to run."""
    if request := last_request(folder):
        return request
    if not (dataset := published.manifest(folder)):
        raise UsageError(f"Nothing was built in {folder.output}, so there is nothing to repeat. Use shardwright build.")
    stated = _unusual_options(dataset, job_of(dataset.kind).options)
    command = ["shardwright", "build", dataset.kind, "INPUT", shlex.quote(folder.output), *as_flags(stated)]
    raise UsageError(
        f"{folder.output} has no record of its last build, as an earlier Shardwright or a Beam pipeline wrote it. "
        f"Build it once more, and rebuild works from then on:\n  {' '.join(command)}\n"
        "The manifest does not list options that name files, nor --synthesize. Add those that it had."
    )


def repeated_options(request: Request, overrides: Mapping[str, Any], beam_args: Sequence[str]) -> dict[str, Any]:
    """Returns the request's options with the overrides, of which None takes an option away."""
    for name in request.withheld:
        if name not in overrides:
            raise UsageError(
                f"The last build had {flag(name)} with a function, or with text, a list or a mapping for a parameter. "
                f"That is not kept, as it may be secret. Give {flag(name)} again, or --without {name}."
            )
    if request.has_beam_args and not beam_args and "runner" not in overrides:
        raise UsageError(
            "The last build had Beam's options, which are not kept as they may hold secrets. Give them again after a "
            "bare --, or give --runner direct."
        )
    dropped = {name for name, value in overrides.items() if value is None}
    if (overrides.keys() - dropped) & WAYS_TO_CUT:
        dropped |= WAYS_TO_CUT - overrides.keys()
    if "runner" in overrides:
        dropped |= {"detach", "shared_disk"} - overrides.keys()
    return {name: value for name, value in {**request.options, **overrides}.items() if name not in dropped}


class Guard:
    """Stops a `build` that would replace the published dataset by something else than its next version.

    Args:
        dataset: The one to guard, if there is one.
        given: The options that the build states, whose values it may change freely.
    """

    def __init__(
        self,
        dataset: Manifest | None,
        folder: BuildFolder,
        request: Request,
        settings: BuildOptions,
        given: Mapping[str, Any],
    ) -> None:
        self._folder, self._request, self._settings, self._given = folder, request, settings, given
        self._dataset = dataset
        self._last = last_request(folder) if self._dataset else None

    def check_request(self) -> None:
        """Compares the kind and the options, before INPUT is listed."""
        if self._dataset is None:
            return
        last, kind = self._last, self._request.kind
        self._require_kind(last.kind if last else self._dataset.kind, kind)
        differences = []
        if last:
            now = self._settings.model_dump(mode="json", exclude={"apply"})
            differences += self._left_out({**last.options, **dict.fromkeys(last.withheld, "...")}, now)
        if self._settings.limit and "limit" not in self._dataset.options:
            differences.append(f"adds --limit {self._settings.limit}")
        self._stop_for(differences)

    def check_sources(self, kind: str, shaping: Mapping[str, Any], found: Inventory[Any]) -> None:
        """Compares what was found in INPUT. `shaping` are the options that the recipe gives the manifest."""
        if self._dataset is None:
            return
        self._require_kind(self._dataset.kind, kind)
        differences = []
        if self._last is None:
            now = {**shaping, **self._settings.for_manifest(), "compression": self._settings.compression}
            now |= found.defaults
            differences += self._left_out(_unusual_options(self._dataset, type(self._settings)), now)
        if not self._is_related(self._dataset, found):
            built_from = f" ({self._last.input})" if self._last else ""
            differences.append(f"reads {self._request.input}, which is not the input of that dataset{built_from}")
        self._stop_for(differences)

    def _require_kind(self, before: str | None, now: str | None) -> None:
        if before and now and before != now:
            self._stop_for([f"is of the kind {now}, and that dataset of the kind {before}"])

    def _left_out(self, before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
        unstated = before.keys() - self._given.keys() - _SHAPE_NOTHING
        lost = {name: value for name, value in before.items() if name in unstated and value != now.get(name)}
        lost = {name: value for name, value in lost.items() if not self._is_ruled_out(name, value)}
        return [f"leaves out {each}" for each in as_flags(lost)]

    def _is_ruled_out(self, name: str, value: Any) -> bool:
        """Whether an option that is given takes its place, as `--shards` does that of `--shard-size`."""
        try:
            type(self._settings).model_validate({**self._given, name: value})
        except ValidationError:
            return True
        return False

    def _is_related(self, dataset: Manifest, found: Inventory[Any]) -> bool:
        """An input at another path is the same one if it has at least half of the published sources."""
        if self._last and self._last.input == self._request.input:
            return True
        if found.settled:  # The names of synthetic samples say nothing, so it is related only if it has moved.
            return not (self._last and (storage.is_folder(self._last.input) or storage.stat(self._last.input)))
        names = (source.row.key.rpartition(":")[0] if source.row else source.name for source in found.sources)
        present = np.unique(np.fromiter(map(record_hash, names), np.uint64))
        kept = records = 0
        with suppress(DataError):  # A damaged dataset must not stop its own repair.
            for split in dataset.splits.values():
                for rows in read_rows(storage.join(self._folder.output, split.index.path), ["source", "key"]):
                    files = pc.replace_substring_regex(rows["key"], ":[0-9]+(~[0-9]+)*$", "")  # That of a row.
                    is_kept = np.isin(hash_column(rows["source"]), present) | np.isin(hash_column(files), present)
                    kept, records = kept + int(is_kept.sum()), records + len(rows)
        return 2 * kept >= records

    def _stop_for(self, differences: Sequence[str]) -> None:
        if not differences:
            return
        output = self._folder.output
        lines = [f"{output} holds a dataset, and this build would replace it by a different one. It"]
        lines += [f"  {difference}" for difference in differences]
        if self._last:
            lines.append(
                f"To repeat the last build, run `shardwright rebuild {shlex.quote(output)}` with any options to change."
            )
        else:
            lines.append("To keep the dataset as it is, give what it was built with. `shardwright rebuild` shows that.")
        raise UsageError("\n".join([*lines, "To discard the dataset, add --replace."]))


def _unusual_options(dataset: Manifest, model: type[BuildOptions]) -> dict[str, Any]:
    """Returns the options that a manifest shows to differ from their defaults."""
    defaults = model.model_construct().model_dump(mode="json") | {"shard_size": DEFAULT_SHARD_BYTES}
    stated = {**dataset.options, "compression": dataset.compression}
    return {name: value for name, value in stated.items() if name in defaults and value not in (None, defaults[name])}


def as_flags(options: Mapping[str, Any]) -> Iterator[str]:
    """Yields each option as it would be typed."""
    for name, value in options.items():
        if isinstance(value, bool):
            yield flag(name if value else f"no_{name}")
        else:
            yield from (f"{flag(name)} {shlex.quote(each)}" for each in _as_typed(value))


def _as_typed(value: Any) -> Iterable[str]:
    if isinstance(value, Mapping):
        return [",".join(f"{name}={each}" for name, each in value.items())]
    if not isinstance(value, list):
        return [str(value)]
    if all(isinstance(each, _PLAIN_VALUES) for each in value):
        return [",".join(map(str, value))]
    return [typed for each in value for typed in _as_typed(each)]
