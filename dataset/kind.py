"""Declares a kind of record, and finds the installed kinds through their entry points.

Every layer asks here for the part of a kind that it needs, so none of them lists the kinds or imports them by name.
"""

import pkgutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from typing import Any, Literal

from shardwright.formats.errors import ShardwrightError, UsageError

ENTRY_POINT_GROUP = "shardwright.kinds"

_Component = Literal["job", "layout", "training", "picture", "statistics", "attachments", "demo", "labels", "tfds"]


@dataclass(frozen=True, kw_only=True)
class Kind:
    """A kind of record. The entry point that leads to it gives it its name.

    Each part is the object itself, or `"module:name"` for one that is imported only when it is used.

    Attributes:
        description: One sentence for `shardwright build --help`.
        job: The `Job`: the options, with the default compression, and the discovery and the recipe with its schema.
        layout: A `RecordLayout`, which recognises and checks such records in files that have no manifest.
        training: A subclass of `Steps`, which `open_view` applies to each record.
        picture: A `Picture`, which draws a record for `shardwright view`.
        statistics: A function that takes a dataset's schema, and names the `Float` fields that the manifest describes.
        attachments: A function that takes a dataset's manifest, and returns more files for it as bytes by name.
        demo: A function that writes sample inputs into a folder, and returns INPUT followed by any flags.
        labels: The fields that can hold the ids of the manifest's classes. A merge renumbers them.
        tfds: A function that takes a dataset's schema, and returns the `tfds.Node` that describes its records to TFDS.
        group: A text field. Sources that have the same text there, unless it is empty, belong in one split.
        unique: A text field with a whole number that no two records may share. A merge gives new ones where they clash.
    """

    description: str
    job: object
    layout: object = None
    training: object = None
    picture: object = None
    statistics: object = None
    attachments: object = None
    demo: object = None
    labels: tuple[str, ...] = ("label",)
    tfds: object = None
    group: str | None = None
    unique: str | None = None


class BrokenKind(ShardwrightError):
    """A kind is installed, but its code cannot be loaded."""


def kind_names() -> list[str]:
    """Lists the installed kinds without importing any of them."""
    return sorted(metadata.entry_points(group=ENTRY_POINT_GROUP).names)


def find_kind(name: str) -> Kind:
    """Returns the declaration of an installed kind."""
    entry = _entry_point(name)
    if entry is None:
        raise UsageError(f"There is no kind {name!r}. Choose from {', '.join(kind_names())}.")
    with _loading(entry):
        kind = entry.load()
        if not isinstance(kind, Kind):
            raise TypeError(f"its entry point leads to an object of type {type(kind).__name__}, not Kind")
    return kind


def load_component(name: str, part: _Component, expected: type) -> Any:
    """Returns one part of a kind, or None if the kind has no such part or is not installed.

    Raises `BrokenKind` if the part cannot be imported, or is not of the `expected` type.
    """
    entry = _entry_point(name)
    if entry is None:
        return None
    declared = getattr(find_kind(name), part)
    with _loading(entry):
        loaded = pkgutil.resolve_name(declared) if isinstance(declared, str) else declared
        if loaded is not None and not isinstance(loaded, expected):
            raise TypeError(f"its {part} is of type {type(loaded).__name__}, not {expected.__name__}")
    return loaded


@cache
def _entry_point(name: str) -> metadata.EntryPoint | None:
    """Looks among Shardwright's own first. No package can then take their names, and a build need not read them all."""
    own = metadata.distribution("shardwright").entry_points.select(group=ENTRY_POINT_GROUP, name=name)
    return next(iter(own or metadata.entry_points(group=ENTRY_POINT_GROUP, name=name)), None)


@contextmanager
def _loading(entry: metadata.EntryPoint) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Importing another package can raise anything.
        package = entry.dist.name if entry.dist else entry.module
        raise BrokenKind(
            f"The kind {entry.name!r} cannot be loaded ({type(error).__name__}: {error}). "
            f"Repair or uninstall the package {package}."
        ) from error
