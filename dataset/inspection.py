"""Infers the kind and the schema of TFRecord files that have no manifest, from a sample of their records."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from shardwright.dataset.foreign import LocatedRecord, Paths, files_of, find_files, guess_splits, listed, read_file
from shardwright.dataset.kind import BrokenKind, find_kind, kind_names, load_component
from shardwright.formats import DataError, UsageError, storage
from shardwright.schemas import Field, Float, Int, Schema
from shardwright.schemas.encoding.plain import plain_values
from shardwright.schemas.encoding.wire import Features, parse
from shardwright.schemas.errors import Mismatch, SchemaError
from shardwright.schemas.inference import Survey
from shardwright.schemas.layout import Decoder, RecordLayout, Sizes

SAMPLE_FILES = 16
SAMPLE_RECORDS = 2000
SAMPLE_BYTES = 32 << 20
_MEASURED_RECORDS = 16
_COPYING_SCALE = 8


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
        """Yields the first records of a split, or of all files, parsed but not decoded."""
        files = self.files if split is None else files_of(self.splits, split)
        return itertools.islice((found.features() for path in files for found in read_file(path)), limit)

    def decode_all(self, features: Features) -> dict[str, Any]:
        """Decodes a record. A value that does not fit the schema is returned as it is stored, for inspection."""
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


def sample_files(files: Mapping[str, int], scale: int = 1) -> Foreign | None:
    """As `inspect_files`, for files that are found already. It passes over damage, which is `check`'s to report.

    Args:
        scale: How many times the usual number of files, records and bytes to look at.
    """
    splits = guess_splits(files)
    chosen = _spread([[path for path in own if files[path]] for own in splits.values()], SAMPLE_FILES * scale)
    layouts, survey, read_bytes = _installed_layouts(), Survey(), 0
    kinds_by_file: dict[str, set[str | None]] = defaultdict(set)
    sizes_by_kind: dict[str, list[Sizes]] = {}
    for path in chosen:
        for found in _start_of(path, share=scale / len(chosen)):
            with suppress(SchemaError):
                features = parse(found.payload)
                survey.add(features)
                kinds_by_file[path].add(kind := _kind_of(features, layouts))
                if kind is not None:
                    measured = sizes_by_kind.setdefault(kind, [])
                    if len(measured) < _MEASURED_RECORDS and (sizes := layouts[kind].sizes_of(features)):
                        measured.append(sizes)
                read_bytes += len(found.payload)
        if read_bytes > 2 * scale * SAMPLE_BYTES:  # Each file gives one record at least, however large.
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


def sample_for_copying(files: Mapping[str, int]) -> Foreign | None:
    """As `sample_files`, for a schema that all records are to fit. The sample is larger, and NaN is allowed."""
    if (sample := sample_files(files, _COPYING_SCALE)) is None:
        return None
    return replace(sample, schema=Schema({name: _with_any_float(own) for name, own in sample.schema.fields.items()}))


def _with_any_float(declared: Any) -> Any:
    if not isinstance(declared, Field):
        return replace(declared, of=_with_any_float(declared.of))
    return replace(declared, finite=False) if type(declared) is Float else declared


class ExactFit:
    """Holds records to a sampled schema: they must have sound values for its fields, and no other feature."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        # Any single number fits these, which is many times quicker to see than to decode.
        any_number = (Int(), Float(finite=False))
        self._numbers = {
            name: each.list_type for name, own in schema.fields.items() for each in any_number if each == own
        }
        others = {name: own for name, own in schema.fields.items() if name not in self._numbers}
        self._others = Schema(others) if others else None

    def require(self, record: Features) -> None:
        """Raises `SchemaError` for a record that does not fit."""
        has_numbers = all(record.single(name, list_type) is not None for name, list_type in self._numbers.items())
        if to_decode := self._others if has_numbers else self._schema:
            to_decode.decode_features(record)
        if len(record.context) + len(record.sequences) > len(self._schema.fields):
            names = [*record.context, *record.sequences]
            extra = next(name for name in names if name not in self._schema.fields or names.count(name) > 1)
            raise SchemaError(extra, "no such feature", "one")


def _spread(groups: Sequence[Sequence[str]], count: int) -> list[str]:
    """So many files from all over each group, the groups taking turns."""
    each = count // max(len(groups), 1)
    picked = [own[:: math.ceil(len(own) / each)] for own in groups if own]
    return [path for turn in itertools.zip_longest(*picked) for path in turn if path]


def _start_of(path: str, share: float) -> Iterator[LocatedRecord]:
    """A file's share of the sample, as far as the file is sound."""
    with closing(read_file(path)) as records, suppress(DataError):
        for found in itertools.islice(records, max(int(SAMPLE_RECORDS * share), 1)):
            yield found
            if found.offset + len(found.payload) > SAMPLE_BYTES * share:
                return


def layout_of(kind: str) -> RecordLayout | None:
    """Returns None for a kind that takes any record, or that is not installed."""
    layout: RecordLayout | None = load_component(kind, "layout", RecordLayout)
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
