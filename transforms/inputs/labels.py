"""Settles each source's class and id from what its row of a list, its folders and `--classes` say."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from shardwright.formats.errors import UsageError
from shardwright.formats.wording import list_first_few
from shardwright.transforms.inputs.classes import (
    RAISED,
    Classes,
    ClassFile,
    KeptClasses,
    StatedId,
    agreed_ids,
    class_key,
    follow_published,
    near_twins,
    number_classes,
    read_class_file,
    spellings,
)
from shardwright.transforms.inputs.folder_labels import FolderLabels
from shardwright.transforms.inputs.split_names import TRAIN, USUAL_SPLITS
from shardwright.transforms.recipe import Reject

_FROM_ZERO = f"The ids in --labels start at 0. {RAISED}"


class Limits(NamedTuple):
    """A segment's start and end. Frames count from 0, and `stop_frame` is the first that is left out."""

    start_s: float | None = None
    end_s: float | None = None
    start_frame: int | None = None
    stop_frame: int | None = None


_WHOLE = Limits()


@dataclass(frozen=True, slots=True)
class Entry:
    """What one row says.

    Attributes:
        where: The row's file and line, for messages.
        name: The file as the row names it, with forward slashes.
        source: The source that it means, or None if that is missing.
        class_id: As the file counts, from 0 or from 1.
        bare: Whether the row is from a plain list, where an id goes with the folder in the name, as in UCF101.
        is_split_implied: Whether its split comes only from the name of its list.
    """

    where: str
    name: str
    source: str | None
    class_name: str | None = None
    class_id: int | None = None
    split: str | None = None
    limits: Limits = _WHOLE
    bare: bool = False
    is_split_implied: bool = False


def from_folders(names: Iterable[str], layout: FolderLabels) -> list[Entry]:
    """An entry for each source, as if a list gave it the class of its folder."""
    return [Entry(where=name, name=name, source=name, class_name=layout.place(name).class_name) for name in names]


@dataclass(frozen=True)
class Labelling:
    """The ids of the classes, and the class of each entry in turn."""

    ids: Mapping[str, int]
    names: Sequence[str | None]
    notices: Sequence[str]


def needs_label(split: str | None, labelled_splits: Collection[str | None]) -> bool:
    """Whether a source without a class is a reject. A test set may have no labels, and so may a whole dataset."""
    is_for_training = split is None or USUAL_SPLITS.get(split.lower()) in (TRAIN, "val")
    return bool(labelled_splits) and (is_for_training or split in labelled_splits)


def without_label(name: str) -> Reject:
    return Reject(name, "no_label", "It has no class, though other sources do. Give it one, or --exclude it.")


def settle_classes(
    entries: Sequence[Entry],
    layout: FolderLabels,
    class_path: str | None,
    published: Mapping[str, int],
    beside: Collection[str] = (),
    first_label: int = 1,
) -> Labelling:
    """Takes ids from `class_path` if given. Otherwise they must agree with those that are `published`.

    Args:
        beside: The classes of the collection's other splits, which count in the numbering though they are not built.
        first_label: Where the ids start: 1, or 0 for a record in which that is a class like any other.
    """
    folders = _folder_classes(entries, layout)
    stated = list(dict.fromkeys(entry.class_name for entry in entries if entry.class_name))
    if class_path:
        file = read_class_file(class_path, {*stated, *filter(None, folders)})
        may_grow = file.is_manifest and _shifted(file.classes.ids, first_label - 1) == published
        return _counted_from(first_label, _by_file(entries, folders, file, may_grow))
    labelling = _counted_from(first_label, _by_entries(entries, folders, stated, layout, beside))
    other_first = 1 - first_label
    if other_first in published.values() and _shifted(labelling.ids, other_first - first_label) == published:
        raise UsageError(
            f"Labels were published from {other_first}, and this layout counts from {first_label}, so a model "
            "trained on this dataset would be wrong. Build into another folder, or pass --replace."
        )
    ids, notices = follow_published(labelling.ids, published), list(labelling.notices)
    if published and (new := ids.keys() - published.keys()) and isinstance(published, KeptClasses):
        notices.append(f"New classes got ids of their own ({len(new):,}): {list_first_few(new)}")
    return Labelling(ids, _respelled(labelling.names, Classes(ids)), notices)


def _shifted(ids: Mapping[str, int], by: int) -> dict[str, int]:
    return {name: number + by for name, number in ids.items()}


def _counted_from(first_label: int, labelling: Labelling) -> Labelling:
    """Classes are settled with ids from 1, whatever the record counts from."""
    if first_label == 1:
        return labelling
    notices = [notice for notice in labelling.notices if not notice.endswith(RAISED)]
    return Labelling(_shifted(labelling.ids, -1), labelling.names, notices)


def _folder_classes(entries: Sequence[Entry], layout: FolderLabels) -> list[str | None]:
    """For each entry that names no class, the folder that may: the one in its row, else the one that it lies in."""
    listed = FolderLabels(entry.name for entry in entries if not entry.class_name)
    one_listed, several_on_disk = len(listed.class_names) == 1, len(layout.class_names) > 1

    def folder_of(entry: Entry) -> str | None:
        on_disk = layout.place(entry.source).class_name if entry.source else None
        folder = listed.place(entry.name).class_name
        if folder and one_listed and entry.name.count("/") > 1:  # The rows begin with a path that leads to INPUT.
            folder = on_disk if entry.source and "/" in entry.source else entry.name.split("/")[-2]
        if on_disk and several_on_disk and not (folder and class_key(folder) == class_key(on_disk)):
            return on_disk
        return folder

    return [None if entry.class_name else folder_of(entry) for entry in entries]


def _by_entries(
    entries: Sequence[Entry],
    folders: Sequence[str | None],
    stated: Sequence[str],
    layout: FolderLabels,
    beside: Collection[str],
) -> Labelling:
    numbered = [(entry, folder) for entry, folder in zip(entries, folders, strict=True) if entry.class_id is not None]
    if stated:  # Where a table names the classes, a folder such as `part_1` is none.
        known = Classes(number_classes(stated))
        folders = [folder and known.find(folder) for folder in folders]
    elif not _folders_fit_ids(numbered):
        folders = [None] * len(entries)
    names = [entry.class_name or folder for entry, folder in zip(entries, folders, strict=True)]
    used = Classes(number_classes(dict.fromkeys(filter(None, names))))
    notices = list(_spelling_notices(set(filter(None, names)), used))
    names = _respelled(names, used)

    name_of = {entry.class_id: name for entry, name in zip(entries, names, strict=True) if name}
    for place, entry in enumerate(entries):
        if entry.class_id is not None and not names[place]:
            names[place] = name_of.get(entry.class_id, str(entry.class_id))
    fixed = agreed_ids(
        (
            StatedId(name, entry.class_id, entry.where)
            for entry, name in zip(entries, names, strict=True)
            if name and entry.class_id is not None
        ),
        "Correct the list or, if its folders are not classes, pass --classes.",
    )
    if 0 in fixed.values():
        fixed = {name: number + 1 for name, number in fixed.items()}
        notices.append(_FROM_ZERO)

    # Unlisted class folders count too, so that lists of different parts of one collection agree.
    on_disk = {class_key(name) for name in layout.class_names}
    are_classes = [class_key(name) in on_disk for name in used.ids]
    unlisted = layout.class_names if (all(are_classes) if stated else any(are_classes)) else []
    ids = number_classes([*used.ids, *unlisted, *(beside if any(map(used.find, beside)) else ())])
    if not fixed and (absent := ids.keys() - number_classes([*used.ids, *unlisted]).keys()):
        notices.append(f"Classes that only the other splits have keep their ids: {list_first_few(absent)}")
    if not fixed.items() <= ids.items():
        ids = number_classes(used.ids, fixed)
        if added := ids.keys() - fixed.keys():
            notices.append(
                f"No list gives an id to {list_first_few(added)}, so they follow the highest. --classes fixes ids."
            )
    return Labelling(ids, names, notices)


def _respelled(names: Sequence[str | None], classes: Classes) -> list[str | None]:
    spelled = {name: classes.find(name) for name in set(names) if name}
    return [spelled[name] if name else None for name in names]


def _spelling_notices(names: Iterable[str], classes: Classes) -> Iterator[str]:
    # A name that differs only in its Unicode form looks the same, and so needs no notice.
    if merged := [name for name in names if classes.find(name) not in (name, *spellings([name]))]:
        yield f"Read as other spellings of a class, differing in case or '_': {list_first_few(merged)}"
    if twins := near_twins(classes.ids):
        yield f"These are separate classes. If they should be one, correct the spelling: {list_first_few(twins)}"


def _folders_fit_ids(numbered: Sequence[tuple[Entry, str | None]]) -> bool:
    """Says whether the folders agree with the class ids that the rows give.

    In a plain list of paths they must, and a conflict is an error. Elsewhere folders may be mere batches.
    """
    if any(entry.bare and "/" in entry.name for entry, _ in numbered):
        return True
    pairs = {(folder, entry.class_id) for entry, folder in numbered if folder}
    return len(pairs) == len({folder for folder, _ in pairs}) == len({number for _, number in pairs})


def _by_file(entries: Sequence[Entry], folders: Sequence[str | None], file: ClassFile, may_grow: bool) -> Labelling:
    classes, notices = file.classes, list(file.notices)
    any_named = any(entry.class_name for entry in entries)
    names: list[str | None] = []
    for entry, folder in zip(entries, folders, strict=True):
        is_class = folder and (classes.find(folder) or (entry.class_id is None and not any_named))
        names.append(entry.class_name or (folder if is_class else None))
    if unknown := [name for name in dict.fromkeys(names) if name and not classes.find(name)]:
        if not may_grow:
            raise UsageError(
                f"{entries[names.index(unknown[0])].where}: the class {unknown[0]!r} is not in {file.path}, which "
                f"lacks {len(unknown):,} in all. Add them there, or correct the spelling."
            )
        classes = Classes(number_classes(unknown, classes.ids))
        notices.append(f"New classes got ids after the published ones ({len(unknown):,}): {list_first_few(unknown)}")
    names = _respelled(names, classes)

    numbers = {entry.class_id for entry in entries if entry.class_id is not None}
    numbers_are_names = all(str(number) in classes.ids for number in numbers)
    shift = int(file.from_zero or 0 in numbers)
    if shift and not file.from_zero:
        notices.append(_FROM_ZERO)
    for place, entry in enumerate(entries):
        if entry.class_id is None:
            continue
        meant = str(entry.class_id) if numbers_are_names else classes.by_id.get(entry.class_id + shift)
        if name := names[place]:
            if name != meant and classes.ids[name] != entry.class_id + shift:
                raise UsageError(
                    f"{entry.where}: conflicting class ids: {name!r} is {entry.class_id} here, "
                    f"but {classes.ids[name] - shift} by {file.path}. Correct one of them."
                )
        elif meant is None:
            raise UsageError(
                f"{entry.where}: {file.path} has no class with id {entry.class_id}. Add it, or correct the id."
            )
        else:
            names[place] = meant
    return Labelling(classes.ids, names, notices)
