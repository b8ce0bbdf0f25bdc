"""Draws a bounded sample from a dataset or from loose files, reads it once, and fills in the page."""

import itertools
import json
import os
import random
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np
from plotly.offline import get_plotlyjs
from rich.filesize import decimal

from shardwright.dataset.foreign import Paths, is_dataset, listed
from shardwright.dataset.inspection import inspect_files
from shardwright.dataset.kind import load_component
from shardwright.dataset.manifest import REJECTS, Manifest, read_manifest
from shardwright.dataset.reader import Dataset, schema_of
from shardwright.dataset.view.cards import Pick, Picture, cells
from shardwright.dataset.view.charts import ClassBalance, FieldStatistics, leaves, shorten
from shardwright.formats import DataError, UsageError, storage
from shardwright.formats.threads import map_requests
from shardwright.schemas import Raw, Schema
from shardwright.schemas.fields import Field, Repeated, Sequence, spell

_MOST_RECORDS = 2000
_MOST_DECODED_BYTES = 800_000_000  # in all; one record is held at a time
_ROWS_SHOWN = 24
_REJECT_LINES = 20_000
_REJECTS_PER_REASON = 5
_MOST_FIELDS = 100


@dataclass(frozen=True)
class Split:
    """Loose files do not say how many records and sources they hold."""

    name: str
    files: int
    bytes: int
    records: int | None = None
    sources: int | None = None


@dataclass(frozen=True)
class Subject:
    """A dataset, or files that stand for one.

    Attributes:
        kind: None for loose files that are recognised as none.
        picture: How the kind draws a record. Without one, records are shown as rows.
        planned: How many records `picks` gives at most.
        rejects: Each reason's `name`, `count` and `examples`. None for loose files, of whose making nothing is known.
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
    rejects: list[dict[str, Any]] | None = None


def spread(total: int, count: int, seed: str) -> list[int]:
    """One seeded number from each of `count` equal stretches of `range(total)`."""
    count = min(count, total)
    draw = random.Random(seed).randrange
    return [draw(total * at // count, total * (at + 1) // count) for at in range(count)]


def _dataset(path: str, records: int | None, shown: int | None, seed: int) -> Subject:
    """`records` is how many to read, and `shown` how many of those get a card. None means a usual number."""
    manifest = read_manifest(path)
    picture = load_component(manifest.kind, "picture", Picture)
    undecoded = picture.undecoded(manifest) if picture and picture.undecoded else ()
    datasets = [Dataset(path, manifest, name, None, undecoded) for name, own in manifest.splits.items() if own.records]
    if not datasets:
        raise DataError(f"{path} has no records to show.")
    budget, total = records or _affordable(datasets[0][0]), sum(map(len, datasets))
    places = [
        (dataset, number)
        for dataset in datasets
        for number in spread(len(dataset), max(1, budget * len(dataset) // total), f"{seed} {dataset.split}")
    ]
    carded = set(spread(len(places), shown or _usually_shown(picture), str(seed)))
    return Subject(
        name=os.path.basename(storage.absolute(path).rstrip("/")),
        kind=manifest.kind,
        picture=picture,
        schema=schema_of(path, manifest),
        options=manifest.options,
        splits=[Split(name, len(s.shards), s.bytes, s.records, s.sources) for name, s in manifest.splits.items()],
        planned=len(places),
        picks=_picks(path, places, carded),
        classes=manifest.classes,
        rejects=_reasons(storage.join(path, REJECTS), manifest),
    )


def _picks(path: str, places: list[tuple[Dataset, int]], carded: set[int]) -> Iterator[Pick]:
    """Reads the records at some places, of which those with the positions `carded` are shown."""
    keys = dict(
        zip(carded, map_requests(lambda at: places[at][0].origin(places[at][1]).key, carded, path), strict=True)
    )
    records = (
        (dataset, values)
        for dataset, own in itertools.groupby(places, lambda place: place[0])
        for values in dataset.take(number for _, number in own)
    )
    for at, (dataset, values) in enumerate(records):
        yield Pick(dataset.split, values, at in carded, keys.get(at, ""), dataset)


def _loose_files(paths: list[str], records: int | None, shown: int | None) -> Subject:
    found = inspect_files(paths)
    picture = load_component(found.kind, "picture", Picture) if found.kind else None
    # A kind's card needs sound values. In other records, a NaN or a size that the sample did not show is worth seeing.
    decode = found.decode if found.kind else found.decode_all
    each = max(1, (records or _affordable(next(found.records(1)))) // len(found.splits))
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
    values = leaves(list(record.values()))
    size = sum(len(value) if isinstance(value, str | bytes) else np.asarray(value).nbytes for value in values)
    return max(1, min(_MOST_RECORDS, _MOST_DECODED_BYTES // max(1, size)))


def _reasons(path: str, manifest: Manifest) -> list[dict[str, Any]]:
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
    return [{"name": name, "count": count, "examples": examples[name]} for name, count in Counter(counts).most_common()]


def render_page(paths: Paths, *, records: int | None = None, samples: int | None = None, seed: int = 0) -> bytes:
    """The page about one dataset, or about anyone's TFRecord files. Equal arguments give equal bytes.

    Args:
        records: How many to read for the charts. By default, as many as take a few seconds.
        samples: How many of those to show.

    >>> b"<h1>clips</h1>" in render_page("clips")
    True
    """
    given = listed(paths)
    folders = [path for path in given if is_dataset(path)]
    if folders and len(given) > 1:
        raise UsageError(f"{folders[0]} is a dataset, and a page shows one. Give it alone.")
    subject = _dataset(given[0], records, samples, seed) if folders else _loose_files(given, records, samples)
    assets = files(__package__)
    page = _template(assets.joinpath("page.html").read_text("utf-8")).render(
        subject=subject,
        total=sum(split.records or 0 for split in subject.splits),
        seed=seed,
        style=assets.joinpath("page.css").read_text("utf-8") + (subject.picture.css if subject.picture else ""),
        scripts=[get_plotlyjs(), assets.joinpath("page.js").read_text("utf-8")],
        **_findings(subject),
    )
    return page.encode(errors="backslashreplace")  # A file's name need not be valid Unicode.


def _findings(subject: Subject) -> dict[str, Any]:
    """Reads the sample a record at a time, and returns what the template says of it."""
    declared = subject.schema.fields if subject.schema else {}
    statistics: dict[str, FieldStatistics] = {}
    balance = ClassBalance(subject.classes)
    make_overview = subject.picture.overview if subject.picture else None
    overview = make_overview(subject.options, subject.classes) if make_overview else None
    read: Counter[str] = Counter()
    # A kind's card cannot know the fields that the user has added.
    extras = [*subject.options.get("columns", ()), *subject.options.get("added_fields", ())] if subject.picture else []
    samples, has_more_fields = [], False
    for pick in subject.picks:
        read[pick.split] += 1
        balance.add(pick.split, pick.values)
        if overview:
            overview.add(pick)
        for name, value in pick.values.items():
            if name not in statistics and len(statistics) < _MOST_FIELDS:
                is_sequence = isinstance(declared.get(name), Sequence)
                statistics[name] = FieldStatistics(subject.planned, is_sequence=is_sequence)
            if name in statistics:
                statistics[name].add(value)
            else:
                has_more_fields = True
        if pick.shown:
            charted = {name: value for name, value in pick.values.items() if name in statistics}
            content = subject.picture.card(pick, subject.options) if subject.picture else cells(charted, declared)
            beside = cells({name: pick.values[name] for name in extras if name in pick.values}, declared)
            samples.append({"split": pick.split, "key": pick.key, "content": content, "beside": beside})
    fields = [
        {"name": name, "type": _spelled(declared.get(name)), "records": each.records, "distributions": each.describe()}
        for name, each in statistics.items()
    ]
    return {
        "read": read,
        "balance": balance.describe(),
        "overview": overview.describe() if overview else (),
        "fields": fields,
        "has_more_fields": has_more_fields,
        "samples": samples,
    }


def _template(source: str) -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(size=decimal, shorten=shorten, grouped="{:,}".format)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.from_string(source)


def _spelled(field: Field | Sequence | None) -> str:
    if field is None:
        return ""
    if isinstance(field, Sequence):
        return f"sequence of {_spelled(field.of)}"
    if isinstance(field, Repeated):
        return f"list of {_spelled(field.of)}"
    name = f"raw {field.dtype}" if isinstance(field, Raw) else type(field).__name__.lower()
    return f"{name} {spell(field.shape)}" if field.shape else name
