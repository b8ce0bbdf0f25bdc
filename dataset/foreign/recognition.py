"""Tells which installed kind some records are, from the names of their features or from the user's `--kind`."""

from collections import defaultdict
from contextlib import suppress

from shardwright.dataset.kind import BrokenKind, find_kind, kind_names, load_part
from shardwright.formats.errors import UsageError
from shardwright.schemas.encoding.features import Features
from shardwright.schemas.layout import Decoder, RecordLayout, Sizes
from shardwright.schemas.schema import Schema

_MEASURED_RECORDS = 16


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


class Recogniser:
    """Notes the kinds of sampled records, with the sizes of the first few of each."""

    def __init__(self) -> None:
        self._layouts: dict[str, RecordLayout] = {}
        for kind in kind_names():
            with suppress(BrokenKind):  # It is reported wherever that kind is asked for.
                if layout := layout_of(kind):
                    self._layouts[kind] = layout
        self._by_file: dict[str, set[str | None]] = defaultdict(set)
        self._sizes: dict[str, list[Sizes]] = {}

    def add(self, file: str, features: Features) -> None:
        matching = [kind for kind, layout in self._layouts.items() if layout.matches(features)]
        # Where one kind's features are among another's, the record is of the kind that asks for more.
        kind = max(matching, key=lambda kind: len(self._layouts[kind].features), default=None)
        self._by_file[file].add(kind)
        if kind is not None:
            measured = self._sizes.setdefault(kind, [])
            if len(measured) < _MEASURED_RECORDS and (sizes := self._layouts[kind].sizes_of(features)):
                measured.append(sizes)

    def kind_of_every_file(self) -> str | None:
        """Files of several kinds, or of none, may share a folder, and are then held to none."""
        return next((kind for kind in self._sizes if all(kind in own for own in self._by_file.values())), None)

    def usual_sizes(self, kind: str | None) -> Sizes:
        measured = self._sizes[kind] if kind else []
        return max(measured, key=measured.count, default=Sizes())
