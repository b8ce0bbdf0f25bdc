"""What a page is about, and the bounded sample of records that it is drawn from."""

import itertools
import json
import os
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shardwright.dataset.foreign import inspect_files
from shardwright.dataset.foreign.finding import is_dataset
from shardwright.dataset.kind import load_part
from shardwright.dataset.manifest import REJECTS, Manifest, read_manifest
from shardwright.dataset.reader import Dataset
from shardwright.dataset.view.cards import Pick, Picture
from shardwright.formats import storage
from shardwright.formats.errors import DataError, UsageError
from shardwright.schemas.schema import Schema

_MOST_RECORDS = 2000
_MOST_DECODED_BYTES = 800_000_000  # in all; one record is held at a time
_ROWS_SHOWN = 24
_REJECT_LINES = 20_000
_REJECTS_PER_REASON = 5


@dataclass(frozen=True)
class Split:
    """Loose files do not say how many records and sources they hold."""

    name: str
    files: int
    bytes: int
    records: int | None = None
    sources: int | None = None


@dataclass(frozen=True)
class Reason:
    name: str
    count: int
    examples: list[dict[str, Any]]


@dataclass(frozen=True)
class Subject:
    """A dataset, or files that stand for one.

    Attributes:
        kind: None for loose files that are recognised as none.
        picture: How the kind draws a record. Without one, records are shown as rows.
        planned: How many records `picks` gives at most.
        rejects: None for loose files, of whose making nothing is known.
    """

    name: str
    kind: str | None
    picture: Picture | None
    schema: Schema | None
    options: Mapping[str, Any]
    splits: list[Split]
    planned: int
    picks: Iterator[Pick]
    classes: Mapping[str, int] = field(default_factory=dict)
    rejects: list[Reason] | None = None


def open_subject(paths: Sequence[str], records: int | None, shown: int | None, seed: int) -> Subject:
    """`records` is how many to read, and `shown` how many of those get a card. None means a usual number."""
    folders = [path for path in paths if is_dataset(path)]
    if folders and len(paths) > 1:
        raise UsageError(f"{folders[0]} is a dataset, and a page shows one. Give it alone.")
    return _dataset(paths[0], records, shown, seed) if folders else _loose_files(paths, records, shown)


def spread(total: int, count: int, seed: str) -> list[int]:
    """One seeded number from each of `count` equal stretches of `range(total)`."""
    count = min(count, total)
    draw = random.Random(seed).randrange
    return [draw(total * at // count, total * (at + 1) // count) for at in range(count)]


def _dataset(path: str, records: int | None, shown: int | None, seed: int) -> Subject:
    manifest = read_manifest(path)
    datasets = [Dataset(path, manifest, name) for name, split in manifest.splits.items() if split.records]
    if not datasets:
        raise DataError(f"{path} has no records to show.")
    budget, total = records or _affordable(datasets[0][0]), sum(map(len, datasets))
    places = [
        (dataset, number)
        for dataset in datasets
        for number in spread(len(dataset), max(1, budget * len(dataset) // total), f"{seed} {dataset.split}")
    ]
    picture = load_part(manifest.kind, "picture", Picture)
    carded = set(spread(len(places), shown or _usually_shown(picture), str(seed)))
    return Subject(
        name=os.path.basename(storage.absolute(path).rstrip("/")),
        kind=manifest.kind,
        picture=picture,
        schema=datasets[0].schema,
        options=manifest.options,
        splits=[Split(name, len(s.shards), s.bytes, s.records, s.sources) for name, s in manifest.splits.items()],
        planned=len(places),
        picks=(
            Pick(dataset.split, dataset[n], at in carded, dataset.origin(n).key if at in carded else "", dataset)
            for at, (dataset, n) in enumerate(places)
        ),
        classes=manifest.classes,
        rejects=_reasons(storage.join(path, REJECTS), manifest),
    )


def _loose_files(paths: Sequence[str], records: int | None, shown: int | None) -> Subject:
    found = inspect_files(paths)
    first = next(iter(found.records(1)), None)
    if first is None:
        raise DataError(f"{', '.join(paths)}: there are no records to show.")
    picture = load_part(found.kind, "picture", Picture) if found.kind else None
    # A kind's card needs sound values. In other records, a NaN or a size that the sample did not show is worth seeing.
    decode = found.decode if found.kind else found.decode_all
    each = max(1, (records or _affordable(first)) // len(found.splits))
    cards = max(1, (shown or _usually_shown(picture)) // len(found.splits))
    return Subject(
        name=", ".join(os.path.basename(path.rstrip("/")) for path in paths[:3]) + (", …" if paths[3:] else ""),
        kind=found.kind,
        picture=picture,
        schema=found.schema,
        options=found.options,
        splits=[Split(name, len(own), sum(found.files[file] for file in own)) for name, own in found.splits.items()],
        planned=each * len(found.splits),
        picks=(
            Pick(split, values, at < cards, f"Sample {at + 1}")
            for split in found.splits
            for at, values in enumerate(map(decode, found.features(each, split)))
        ),
    )


def _usually_shown(picture: Picture | None) -> int:
    return picture.samples if picture else _ROWS_SHOWN


def _affordable(record: Mapping[str, Any]) -> int:
    return max(1, min(_MOST_RECORDS, _MOST_DECODED_BYTES // max(1, _weight(list(record.values())))))


def _weight(value: Any) -> int:
    if isinstance(value, list):
        return sum(map(_weight, value))
    return len(value) if isinstance(value, str | bytes) else int(np.asarray(value).nbytes)


def _reasons(path: str, manifest: Manifest) -> list[Reason]:
    counts = manifest.rejects
    examples: dict[str, list[dict[str, Any]]] = {reason: [] for reason in counts}
    if counts and not manifest.is_interim:
        try:
            with storage.open(path) as file:
                for reject in map(json.loads, itertools.islice(file, _REJECT_LINES)):
                    if len(own := examples[reject["reason"]]) < _REJECTS_PER_REASON:
                        own.append(reject)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            raise DataError(f"{path} is missing or damaged. Copy the whole dataset, or build it again.") from None
    return [Reason(name, counts[name], examples[name]) for name in sorted(counts, key=lambda name: -counts[name])]
