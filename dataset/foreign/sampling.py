"""Works out from a sample of records what no manifest says of some files: their kind, schema and splits."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import Any

from shardwright.dataset.foreign.files import (
    DamagedFile,
    LocatedRecord,
    Paths,
    files_of,
    find_files,
    guess_splits,
    listed,
    read_file,
)
from shardwright.dataset.kind import BrokenKind, find_kind, kind_names, load_part
from shardwright.formats import storage
from shardwright.formats.errors import DataError, UsageError
from shardwright.schemas.encoding.plain import plain_values
from shardwright.schemas.encoding.wire import Features, parse
from shardwright.schemas.errors import Mismatch, SchemaError
from shardwright.schemas.fields import Field
from shardwright.schemas.inference import Survey
from shardwright.schemas.layout import Decoder, RecordLayout, Sizes
from shardwright.schemas.schema import Schema

SAMPLE_FILES = 16
SAMPLE_RECORDS = 2000
SAMPLE_BYTES = 32 << 20
_MEASURED_RECORDS = 16


@dataclass(frozen=True)
class Foreign:
    """What a manifest would say, as far as a sample shows it.

    Attributes:
        files: Each path with its size.
        kind: The installed kind that the records are, if any.
        splits: The files of each split, guessed from their names.
        optional: The fields that some records lack.
        untyped: The fields whose lists were all empty and named no type.
    """

    files: dict[str, int]
    kind: str | None
    schema: Schema
    splits: dict[str, list[str]]
    options: dict[str, Any] = field(default_factory=dict)
    optional: frozenset[str] = frozenset()
    untyped: frozenset[str] = frozenset()

    def records(self, limit: int, split: str | None = None) -> Iterator[dict[str, Any]]:
        """The first records of a split, or of all files, decoded. A damaged one raises `DataError`.

        A value that a record lacks, or that does not fit the schema, is left out, so those given all fit it.
        """
        return map(self.decode, self.features(limit, split))

    def features(self, limit: int, split: str | None = None) -> Iterator[Features]:
        """As `records`, but only parsed."""
        files = self.files if split is None else files_of(self.splits, split)
        return itertools.islice((found.features() for path in files for found in read_file(path)), limit)

    def decode_all(self, features: Features) -> dict[str, Any]:
        """A value that does not fit the schema stays as it is stored, as that is when one wants to see it."""
        return plain_values(features) | self.decode(features)

    def decode(self, features: Features) -> dict[str, Any]:
        values = {}
        for name, declared in self.schema.fields.items():
            stored: Any = (features.context if isinstance(declared, Field) else features.sequences).get(name)
            if stored is not None:
                with suppress(Mismatch):
                    values[name] = declared.decode(stored)
        return values


def inspect_files(paths: Paths) -> Foreign:
    """Samples the files that names, folders or patterns give. Raises `DataError` if no record can be read.

    >>> found = inspect_files("clips/*.tfrecord")
    >>> found.kind, found.options
    ('clips', {'size': '16x12', 'frames': 2})
    """
    paths = listed(paths)
    found = {storage.absolute(file): (file, size) for path in paths for file, size in find_files(path).items()}
    files = dict(found.values())
    if foreign := sample_files(files):
        return foreign
    for path in files:
        for first in itertools.islice(read_file(path), 1):
            first.features()  # Raises what is wrong with it.
    raise DataError(f"{', '.join(paths)}: there are no records with features.")


def sample_files(files: Mapping[str, int]) -> Foreign | None:
    """As `inspect_files`, for files that are found already. It passes over damage, which is `check`'s to report."""
    splits = guess_splits(files)
    chosen = _spread([[path for path in own if files[path]] for own in splits.values()])
    layouts, survey, read_bytes = _installed_layouts(), Survey(), 0
    kinds_by_file: dict[str, set[str | None]] = defaultdict(set)
    sizes_by_kind: dict[str, list[Sizes]] = {}
    for path in chosen:
        for found in _start_of(path, shares=len(chosen)):
            with suppress(SchemaError):
                features = parse(found.payload)
                survey.add(features)
                kinds_by_file[path].add(kind := _kind_of(features, layouts))
                if kind is not None:
                    measured = sizes_by_kind.setdefault(kind, [])
                    if len(measured) < _MEASURED_RECORDS and (sizes := layouts[kind].sizes_of(features)):
                        measured.append(sizes)
                read_bytes += len(found.payload)
        if read_bytes > 2 * SAMPLE_BYTES:  # Each file gives one record at least, however large.
            break
    if not (fields := survey.fields()):
        return None
    # Files of several kinds, or of none, may share a folder, and are then held to none.
    kind = next((kind for kind in sizes_by_kind if all(kind in own for own in kinds_by_file.values())), None)
    measured = sizes_by_kind[kind] if kind else []
    usual = max(measured, key=measured.count, default=Sizes())
    for name, declared in usual.fields.items():
        seen = fields.get(name)
        # Another tool's extra feature may share its name with one of ours, and not its type.
        if isinstance(seen, Field) and isinstance(declared, Field) and seen.list_type == declared.list_type:
            fields[name] = declared
    return Foreign(dict(files), kind, Schema(fields), splits, usual.options, survey.optional(), survey.untyped())


def _spread(groups: Sequence[Sequence[str]]) -> list[str]:
    """A few files from all over each group, the groups taking turns."""
    each = SAMPLE_FILES // max(len(groups), 1)
    picked = [own[:: math.ceil(len(own) / each)] for own in groups if own]
    return [path for turn in itertools.zip_longest(*picked) for path in turn if path]


def _start_of(path: str, shares: int) -> Iterator[LocatedRecord]:
    """A file's share of the sample, as far as the file is sound."""
    with closing(read_file(path)) as records, suppress(DamagedFile):
        for found in itertools.islice(records, max(SAMPLE_RECORDS // shares, 1)):
            yield found
            if found.offset + len(found.payload) > SAMPLE_BYTES // shares:
                return


def layout_of(kind: str) -> RecordLayout | None:
    """Returns None for a kind that takes any record, or that is not installed."""
    layout: RecordLayout | None = load_part(kind, "layout", RecordLayout)
    return layout


def choose_decoder(kind: str | None, schema: Schema | None) -> Decoder | None:
    """Returns the decoder for whichever of the two the user gave."""
    if kind is None:
        return schema.decode_features if schema else None
    if schema:
        raise UsageError("Give --kind or --schema, not both.")
    find_kind(kind)
    layout = layout_of(kind)
    return layout.decode if layout else None


def _installed_layouts() -> dict[str, RecordLayout]:
    layouts = {}
    for kind in kind_names():
        with suppress(BrokenKind):  # It is reported wherever that kind is asked for.
            if layout := layout_of(kind):
                layouts[kind] = layout
    return layouts


def _kind_of(record: Features, layouts: Mapping[str, RecordLayout]) -> str | None:
    """Where one kind's features are among another's, the record is of the kind that asks for more."""
    matching = [kind for kind, layout in layouts.items() if layout.matches(record)]
    return max(matching, key=lambda kind: len(layouts[kind].features), default=None)
