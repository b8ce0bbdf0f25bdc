"""What a row of a list, or a source's place among folders, says about that source."""

from collections.abc import Iterable
from dataclasses import dataclass

from shardwright.transforms.inputs.labels.folders import Layout


@dataclass(frozen=True, slots=True)
class Entry:
    """What one row says.

    Attributes:
        where: The row's file and line, for messages.
        name: The file as the row names it, with forward slashes.
        source: The source that it means, or None if that is missing.
        class_id: As the file counts, from 0 or from 1.
        bare: Whether the row is from a plain list, where an id goes with the folder in the name, as in UCF101.
    """

    where: str
    name: str
    source: str | None
    class_name: str | None = None
    class_id: int | None = None
    split: str | None = None
    start_s: float | None = None
    end_s: float | None = None
    bare: bool = False


def from_folders(names: Iterable[str], layout: Layout) -> list[Entry]:
    """An entry for each source, as if a list gave it the class of its folder."""
    return [Entry(where=name, name=name, source=name, class_name=layout.place(name).class_name) for name in names]
