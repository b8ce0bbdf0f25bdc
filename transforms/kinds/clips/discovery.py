"""Finds the sources of clips, with their labels, splits and masks, without opening a video."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from shardwright.formats import UsageError, storage
from shardwright.formats.names import VIDEO_EXTENSIONS
from shardwright.formats.wording import list_first_few
from shardwright.schemas import Field
from shardwright.transforms.inputs.folder_labels import FolderLabels, classes_beside
from shardwright.transforms.inputs.labels import (
    Entry,
    Labelling,
    Limits,
    from_folders,
    needs_label,
    settle_classes,
    without_label,
)
from shardwright.transforms.inputs.matching import Matcher, without_extension
from shardwright.transforms.inputs.other_layouts import Guess
from shardwright.transforms.inputs.split_names import TRAIN, USUAL_SPLITS
from shardwright.transforms.kinds.clips.annotations import (
    ONE_CLASS,
    EntryWithCells,
    classes_in_partner_lists,
    read_lists,
)
from shardwright.transforms.kinds.clips.box_table import read_boxes
from shardwright.transforms.kinds.clips.columns import CarriedColumns, Cells
from shardwright.transforms.kinds.clips.footage import Box, Footage, Segment
from shardwright.transforms.kinds.clips.listing import find_mask_folders, list_footage
from shardwright.transforms.kinds.clips.options import ClipInputs, ClipSettings
from shardwright.transforms.recipe import Inventory, Reject, Source

_Segments = tuple[Segment, ...]
_Labelled = tuple[Entry, str | None]
"""An entry, and its class as it was settled."""


@dataclass(frozen=True)
class FoundFootage(Inventory[Footage]):
    """`columns` are the fields of `--columns`, by their names."""

    columns: Mapping[str, Field] = field(default_factory=dict)


def find_footage(
    root: str,
    inputs: ClipInputs,
    published_classes: Mapping[str, int],
    skip: Callable[[str], bool],
    settings: ClipSettings | None = None,
) -> FoundFootage:
    """Lists the videos and folders of frames under `root`, which is absolute and may itself be either.

    Args:
        published_classes: Those of the dataset that is being rebuilt. Only `--classes` may change their ids.
        skip: Whether the folder at an absolute path is not input.
        settings: They say where labels start, whether a clip may have several, and which columns it carries.
    """
    settings = settings or ClipSettings()
    if settings.columns and not inputs.labels:
        raise UsageError("--columns names columns of a label table. Give that with --labels.")
    if inputs.label_separator and not settings.is_media_sequence:
        raise UsageError(f"--label-separator divides several labels. {ONE_CLASS}")
    mask_root = storage.absolute(inputs.masks) if inputs.masks else None
    if mask_root == root:
        raise UsageError(f"--masks {inputs.masks} is INPUT itself. Name the folder that holds only the masks.")
    found, notices = list_footage(root, lambda path: path == mask_root or skip(path))
    sought = f"videos ({' '.join(sorted(VIDEO_EXTENSIONS))}) and folders of images"
    if not found:
        return FoundFootage((), sought, notices=notices)
    layout = FolderLabels(found)
    matcher = Matcher(found if inputs.labels or inputs.boxes else ())

    if inputs.labels:
        entries, remarks = read_lists(inputs, settings, matcher, has_class_folders=bool(layout.class_names))
        notices += remarks
        sought = f"the files that --labels names, such as {entries[0].name}, among others such as {min(found)}"
    else:
        entries = from_folders(found, layout)
        notices += layout.notices
    beside: set[str] = set()
    if not inputs.classes:
        stated = {entry.class_name for entry in entries if entry.class_name}
        beside = {*classes_beside(root, layout.class_names), *classes_in_partner_lists(inputs, settings, stated)}
    labelling = settle_classes(entries, layout, inputs.classes, published_classes, sorted(beside), settings.first_label)
    notices += labelling.notices
    rows: defaultdict[str, list[_Labelled]] = defaultdict(list)
    for entry, class_name in zip(entries, labelling.names, strict=True):
        if entry.source:
            rows[entry.source].append((entry, class_name))
    splits = {name: _split(rows[name], layout.place(name).split) for name in sorted(rows)}
    timed = {name: _by_time(rows[name]) for name in splits}
    columns = CarriedColumns(list(settings.column_headings), [_cells(each) for own in timed.values() for each in own])
    join = partial(_segment, ids=labelling.ids, columns=columns, several=settings.is_media_sequence)
    segments = {name: tuple(sorted(map(join, own), key=_in_order)) for name, own in timed.items()}
    unlabelled = _lacking_labels(splits, segments)
    kept = {name: own for name, own in segments.items() if name not in unlabelled}
    notices += _surprises(found, splits, kept, layout, settings)
    splits = {name: split for name, split in splits.items() if name not in unlabelled}

    masks = find_mask_folders(mask_root, splits, lambda path: path == root or skip(path)) if mask_root else {}
    boxes: dict[str, tuple[Box, ...]] = {}
    if inputs.boxes:
        boxes, remarks = read_boxes(inputs.boxes, matcher, inputs.boxes_first_frame)
        notices += remarks
    bare = splits.keys() - masks.keys() - boxes.keys() if inputs.masks or inputs.boxes else set()
    splits = {name: split for name, split in splits.items() if name not in bare}
    total_bytes = sum(found[name].size for name in rows)
    sources = []
    for name, split in splits.items():
        files, mask = found[name], masks.get(name)
        mask_path = mask.path if mask else None
        footage = Footage(files.path, files.frames > 0, segments[name], mask_path, boxes.get(name, ()))
        stamps = files.stamps | mask.stamps if mask else files.stamps
        is_divisible, labels = files.is_divisible(total_bytes), _label_ids(segments[name])
        sources.append(
            Source(name, footage, stamps, files.cost_s, is_divisible, split, media=(files.path,), labels=labels)
        )
    rejects = [*_missing(entries, labelling), *map(without_label, sorted(unlabelled))]
    rejects += (_without_masks(name, segments[name], inputs) for name in sorted(bare))
    is_guessed = not (inputs.labels or inputs.masks or inputs.boxes)
    guessed: Guess | None = "folders" if is_guessed else None
    return FoundFootage(sources, sought, rejects, labelling.ids, notices, guessed=guessed, columns=columns.fields)


def _split(rows: Sequence[_Labelled], of_folder: str | None) -> str | None:
    """Returns a source's split, from its rows or else its folder.

    A list that is merely called `train`, as one of all labels often is, yields to any other word on the split.
    """
    named = [entry for entry, _ in rows if entry.split]
    placed = [entry for entry in named if not (entry.is_split_implied and entry.split == TRAIN)]
    for entry in placed:
        if entry.split != placed[0].split:
            raise UsageError(
                f"{entry.where}: {entry.source} is in {entry.split} here, and in {placed[0].split} in "
                f"{placed[0].where}. A source can be in one split only."
            )
    return placed[0].split if placed else of_folder or (TRAIN if named else None)


def _lacking_labels(splits: Mapping[str, str | None], segments: Mapping[str, _Segments]) -> set[str]:
    labelled = {splits[name] for name, own in segments.items() if any(segment.text for segment in own)}
    bare = (name for name, own in segments.items() if not all(segment.text for segment in own))
    return {name for name in bare if needs_label(splits[name], labelled)}


def _by_time(rows: Sequence[_Labelled]) -> list[list[_Labelled]]:
    """Gives the rows of each segment. One that only names the source, as a list of a split's members does, yields."""

    def says_more(entry: Entry) -> bool:
        has_cells = isinstance(entry, EntryWithCells) and any(entry.cells)
        return bool(entry.class_name) or entry.class_id is not None or entry.limits != Limits() or has_cells

    by_time: defaultdict[tuple[float | None, ...], list[_Labelled]] = defaultdict(list)
    for entry, name in [(entry, name) for entry, name in rows if says_more(entry)] or rows:
        by_time[tuple(limit or None for limit in entry.limits)].append((entry, name))
    return list(by_time.values())


def _cells(rows: Sequence[_Labelled]) -> list[Cells]:
    return [entry.cells for entry, _ in rows if isinstance(entry, EntryWithCells)]


def _segment(rows: Sequence[_Labelled], ids: Mapping[str, int], columns: CarriedColumns, several: bool) -> Segment:
    """Joins the rows of one segment. Only a record that takes `several` labels may get more than one from them."""
    named = [(entry, name) for entry, name in rows if name]
    for entry, name in named:
        earlier, earlier_name = named[0]
        if name != earlier_name and not several:
            raise UsageError(
                f"{entry.where}: conflicting labels: {entry.source} is {name!r} here, and {earlier_name!r} in "
                f"{earlier.where}. Remove a row, or give each its own start and end. {ONE_CLASS}"
            )
    labels = sorted({(name, ids[name]) for _, name in named}, key=lambda each: each[1])
    text, label = labels[0] if labels else ("", 0)
    return Segment(label, text, *rows[0][0].limits, tuple(labels[1:]), columns.of(_cells(rows)))


def _label_ids(segments: _Segments) -> tuple[int, ...]:
    return tuple(label for segment in segments for label in segment.labels.values())


def _in_order(segment: Segment) -> tuple[float, float]:
    return segment.start_s or segment.start_frame or 0, segment.end_s or segment.stop_frame or float("inf")


def _without_masks(name: str, segments: _Segments, inputs: ClipInputs) -> Reject:
    labels = _label_ids(segments)
    if inputs.masks:
        return Reject(name, "missing_masks", f"--masks has no images in a folder {without_extension(name)}/.", labels)
    return Reject(
        name, "missing_boxes", "--boxes has no row for it. If it has no foreground, add an empty box.", labels
    )


def _missing(entries: Iterable[Entry], labelling: Labelling) -> list[Reject]:
    # The detail is published, so it names neither the list's path nor a line that an edit would move.
    detail = "named by --labels, but not found in the input"
    labels: defaultdict[str, tuple[int, ...]] = defaultdict(tuple)
    for entry, class_name in zip(entries, labelling.names, strict=True):
        if entry.source is None:
            labels[entry.name] += (labelling.ids[class_name],) if class_name else ()
    return [Reject(name, "missing", detail, labels[name]) for name in sorted(labels)]


def _surprises(
    found: Iterable[str],
    splits: Mapping[str, str | None],
    segments: Mapping[str, _Segments],
    layout: FolderLabels,
    settings: ClipSettings,
) -> Iterator[str]:
    if unlisted := [name for name in found if name not in splits]:
        yield f"Sources that no list names were left out ({len(unlisted):,}): {list_first_few(unlisted)}"
    if unlabelled := [name for name, own in segments.items() if not all(segment.text for segment in own)]:
        none = "no labels" if settings.is_media_sequence else "the label 0"
        yield (
            f"Sources in a split without classes have {none} ({len(unlabelled):,}). "
            "Labels come from class folders or from --labels."
        )
    usual = {name: USUAL_SPLITS.get(split, split) for name, split in splits.items() if split}
    if moved := [name for name, split in usual.items() if layout.place(name).split not in (None, split)]:
        yield f"--labels overrides the split of these sources' folders ({len(moved):,}): {list_first_few(moved)}"
