"""Gives classes their ids, which start at 1 and never change unnoticed."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from shardwright.formats.errors import UsageError


def class_key(name: str) -> str:
    """What the spellings of one class share: lists, folders and file systems disagree on case, accents and `_`."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().replace("_", " ").split())


class Classes:
    """Class names with their ids, found by any spelling or by id."""

    def __init__(self, ids: Mapping[str, int]) -> None:
        self.ids = dict(sorted(ids.items(), key=lambda item: item[1]))
        self.by_id = {number: name for name, number in self.ids.items()}
        self._by_key = {class_key(name): name for name in reversed(self.ids)}

    def find(self, name: str) -> str | None:
        """The class's own spelling of the name."""
        return name if name in self.ids else self._by_key.get(class_key(name))


@dataclass(frozen=True, slots=True)
class StatedId:
    """A class's id as a file gives it, and the file and line that do."""

    name: str
    id: int
    where: str


def spellings(names: Iterable[str]) -> list[str]:
    """One name for each class, sorted without regard to case. The first spelling met is kept."""
    kept: dict[str, str] = {}
    for name in names:
        kept.setdefault(class_key(name), unicodedata.normalize("NFC", name))
    return sorted(kept.values(), key=str.casefold)


def near_twins(names: Iterable[str]) -> list[str]:
    """Classes with the same letters and digits as another. They stay apart, since `C` and `C#` may well differ."""
    by_letters: dict[str, list[str]] = {}
    for name in names:
        if letters := "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold())):
            by_letters.setdefault(letters, []).append(name)
    return [" and ".join(map(repr, twins)) for twins in by_letters.values() if len(twins) > 1]


def number_classes(names: Iterable[str], fixed: Mapping[str, int] | None = None) -> dict[str, int]:
    """Numbers the classes in sorted order, from 1 or after those whose ids are fixed."""
    known = Classes(fixed or {})
    new = (name for name in spellings(names) if known.find(name) is None)
    return known.ids | {name: number for number, name in enumerate(new, max(known.by_id, default=0) + 1)}


def agreed_ids(statements: Iterable[StatedId], advice: str) -> dict[str, int]:
    """The ids that were stated, provided that no class has two and no two share one."""
    by_name: dict[str, StatedId] = {}
    by_id: dict[int, StatedId] = {}
    for stated in statements:
        for earlier in (by_name.setdefault(stated.name, stated), by_id.setdefault(stated.id, stated)):
            if (earlier.name, earlier.id) != (stated.name, stated.id):
                raise UsageError(
                    f"{stated.where}: conflicting class ids: {stated.name!r} is {stated.id} here, "
                    f"but {earlier.name!r} is {earlier.id} in {earlier.where}. {advice}"
                )
    return {name: stated.id for name, stated in by_name.items()}


def check_published(ids: Mapping[str, int], published: Mapping[str, int]) -> None:
    """Stops a rebuild that would give a published class another id, or a published id to another class."""
    classes = Classes(ids)
    for name, number in Classes(published).ids.items():
        now = classes.find(name)
        if now is not None and ids[now] != number:
            change = f"{name!r} was published with id {number} and would now get {ids[now]}"
        elif now is None and number in classes.by_id:
            change = f"Id {number} was published as {name!r} and would now mean {classes.by_id[number]!r}"
        else:
            continue
        raise UsageError(
            f"{change}, so a model trained on this dataset would be wrong. Pass --classes with the dataset's own "
            "manifest.json to keep its ids and add new classes after them, or with a list of the ids that you want."
        )
