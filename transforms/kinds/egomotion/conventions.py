"""Decides which recordings of a mixed tree the options for conventions are meant for, and says so."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from shardwright.formats import storage
from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import input_text
from shardwright.formats.names import as_text
from shardwright.formats.poses.conventions import Conventions, spell_axes
from shardwright.formats.poses.table import LEAST_WIDTH, Columns, OpenConvention, find_columns
from shardwright.formats.poses.text import parse_log
from shardwright.formats.threads import map_requests
from shardwright.transforms.inputs.matching import some
from shardwright.transforms.kinds.egomotion import layouts
from shardwright.transforms.kinds.egomotion.layouts import Found
from shardwright.transforms.recipe import Source

_HEAD_BYTES = 16384
_FLAGS = {"axes": "--axes", "quaternion": "--quaternion", "mount": "--mount", "clock_offset_ns": "--clock-offset"}


@dataclass(frozen=True, slots=True)
class _Header:
    """What a table's columns mean by themselves, and with the options. An error says which option it needs."""

    alone: Columns | OpenConvention | None = None
    with_options: Columns | OpenConvention | None = None

    @property
    def is_open(self) -> bool:
        return isinstance(self.alone, OpenConvention)


def apply_conventions(
    sources: Sequence[Source[Found]], given: Conventions, store: str, *, only_describe: bool
) -> tuple[list[Source[Found]], list[str]]:
    """An option that one recording needs must not turn another's targets, so each goes to those that leave most open.

    Raises `UsageError` for a table that lacks an option, unless the aim is to `only_describe`.
    """
    headers = list(map_requests(lambda source: _header(source.spec, given), sources, store))
    present = {source.spec.layout for source in sources}
    adjusted = present & {layouts.VIDEO, layouts.BAG} or present
    any_open = any(header.is_open for header in headers)
    settled, alike = [], defaultdict(list)
    for source, header in zip(sources, headers, strict=True):
        own, columns = given, header.with_options
        if not header.is_open and source.spec.layout not in adjusted:
            own, columns = Conventions(), header.alone
        elif not header.is_open and any_open:
            own, columns = replace(given, axes=None, quaternion=None), header.alone
        if isinstance(columns, OpenConvention) and not only_describe:
            raise columns
        settled.append(replace(source, spec=replace(source.spec, given=own)))
        alike[_describe(settled[-1].spec, columns, given)].append(source.name)
    return settled, [f"{len(names):,} × {described} ({some(names)})" for described, names in sorted(alike.items())]


def _header(found: Found, given: Conventions) -> _Header:
    if found.layout not in (layouts.VIDEO, layouts.TUM):
        return _Header()
    table = found.table or storage.join(found.path, "groundtruth.txt")

    def columns(conventions: Conventions) -> Columns | OpenConvention:
        try:
            return find_columns(log, conventions)
        except OpenConvention as error:
            return error

    try:
        log = parse_log(as_text(table), input_text(table, _HEAD_BYTES), LEAST_WIDTH)
        return _Header(columns(Conventions()), columns(given))
    except BadInput:
        return _Header()  # The build meets the same fault, and lists it.


def _describe(found: Found, columns: Columns | OpenConvention | None, given: Conventions) -> str:
    layout, own = found.layout, found.given
    if isinstance(columns, OpenConvention):
        return f"{layout.title} that cannot be built yet: it {columns.question}"
    rotation = layout.rotation
    if columns:
        are_angles = columns.order in ("degrees", "radians")
        rotation = f"roll, pitch and yaw in {columns.order}" if are_angles else f"quaternions {' '.join(columns.order)}"
    parts = [f"{layout.title}: axes {spell_axes(own.axes or layout.axes)}", rotation]
    if own.mount:
        parts.append("the camera at --mount")
    if own.clock_offset_ns and layout in (layouts.VIDEO, layouts.BAG, layouts.TUM, layouts.EUROC):
        parts.append("frames shifted by --clock-offset")
    if not columns or columns.order != own.quaternion:
        own = replace(own, quaternion=None)
    if unused := [flag for name, flag in _FLAGS.items() if getattr(given, name) != getattr(own, name)]:
        parts.append(f"not changed by {' or '.join(unused)}")
    return "; ".join(parts)
