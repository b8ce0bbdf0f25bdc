"""Keeps the sweeps of a drive or scene in one split."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from shardwright.formats.wording import list_first_few
from shardwright.transforms.kinds.lidar.spec import SweepSpec
from shardwright.transforms.recipe import Source


def group_by_drive(sources: Sequence[Source[SweepSpec]]) -> tuple[list[Source[SweepSpec]], list[str]]:
    """Returns the sources with their groups, and a notice if the input's own splits divide a drive."""
    splits = defaultdict(set)
    for source in sources:
        if source.spec.drive and source.split:
            splits[source.spec.drive].add(source.split)
    divided = {drive for drive, own in splits.items() if len(own) > 1}

    def group_of(source: Source[SweepSpec]) -> str | None:
        drive = source.spec.drive
        return f"{drive} in {source.split}" if drive in divided else drive or None

    notice = (
        f"The splits that were given divide drives, and stay as given ({len(divided):,}): {list_first_few(divided)}"
    )
    return [replace(source, group=group_of(source)) for source in sources], [notice] if divided else []
