"""Finds the sources of clips, with their labels, splits and masks, without opening a video."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from shardwright.formats import storage
from shardwright.formats.errors import UsageError
from shardwright.formats.names import VIDEO_EXTENSIONS
from shardwright.transforms.inputs.labels.entries import Entry, from_folders
from shardwright.transforms.inputs.labels.folders import Layout
from shardwright.transforms.inputs.labels.settling import Labelling, settle_classes
from shardwright.transforms.inputs.matching import Matcher, some
from shardwright.transforms.inputs.split_file import USUAL_SPLITS
from shardwright.transforms.kinds.clips.box_table import read_boxes
from shardwright.transforms.kinds.clips.inputs import ClipInputs
from shardwright.transforms.kinds.clips.label_files import read_labels
from shardwright.transforms.kinds.clips.mask_tree import find_masks
from shardwright.transforms.kinds.clips.spec import Box, Footage, Segment
from shardwright.transforms.kinds.clips.tree import Found, scan
from shardwright.transforms.recipe import Inventory, Reject, Source

# Asking whether a video can be cut costs opening it twice. That repays only for a long one, or one among few.
_DIVISIBLE_FRAMES = 500
_DIVISIBLE_BYTES_AMONG_FEW, _DIVISIBLE_BYTES = 2_000_000, 16_000_000
_FEW = 32


@dataclass(frozen=True, slots=True)
class _Labelled:
    """An entry with its class as it was settled."""

    entry: Entry
    class_name: str | None


@dataclass(frozen=True, slots=True)
class _Verdict:
    """What all the rows for one source come to."""

    split: str | None
    segments: tuple[Segment, ...]


def find_footage(
    root: str, inputs: ClipInputs, published_classes: Mapping[str, int], skip: Callable[[str], bool]
) -> Inventory[Footage]:
    """Lists the videos and folders of frames under `root`, which is absolute and may itself be either.

    Args:
        published_classes: Those of the dataset that is being rebuilt. Only `--classes` may change their ids.
        skip: Whether the folder at an absolute path is not input.
    """
    mask_root = storage.absolute(inputs.masks) if inputs.masks else None
    if mask_root == root:
        raise UsageError(f"--masks {inputs.masks} is INPUT itself. Name the folder that holds only the masks.")
    found, notices = scan(root, lambda path: path == mask_root or skip(path))
    sought = f"videos ({' '.join(sorted(VIDEO_EXTENSIONS))}) and folders of images"
    if not found:
        return Inventory((), sought, notices=notices)
    layout = Layout(found)
    matcher = Matcher(found if inputs.labels or inputs.boxes else ())

    entries: list[Entry] = []
    for option in inputs.labels:
        listed, remarks = read_labels(option, inputs, matcher)
        entries += listed
        notices += remarks
    if inputs.labels:
        sought = f"the files that --labels names, such as {entries[0].name}, among others such as {min(found)}"
    else:
        entries = from_folders(found, layout)
        notices += layout.notices
    labelling = settle_classes(entries, layout, inputs.classes, published_classes)
    notices += labelling.notices
    verdicts = _verdicts(entries, labelling, layout)
    notices += _surprises(found, verdicts, layout)

    masks = find_masks(mask_root, verdicts, lambda path: path == root or skip(path)) if mask_root else {}
    boxes: dict[str, tuple[Box, ...]] = {}
    if inputs.boxes:
        boxes, remarks = read_boxes(inputs.boxes, matcher, inputs.boxes_first_frame)
        notices += remarks
    if (inputs.masks or inputs.boxes) and (bare := verdicts.keys() - masks.keys() - boxes.keys()):
        kind = "masks" if inputs.masks else "boxes"
        notices.append(f"{len(bare):,} source(s) have no {kind}, so their masks are all 0: {some(bare)}")
    total_bytes = sum(found[name].size for name in verdicts)
    sources = [
        _source(name, found[name], verdict, masks.get(name), boxes.get(name, ()), total_bytes)
        for name, verdict in verdicts.items()
    ]
    return Inventory(sources, sought, _missing(entries), labelling.ids, notices)


def _source(
    name: str, found: Found, verdict: _Verdict, masks: Found | None, boxes: tuple[Box, ...], total_bytes: int
) -> Source[Footage]:
    footage = Footage(found.path, found.frames > 0, verdict.segments, masks.path if masks else None, boxes)
    stamps = found.stamps | masks.stamps if masks else found.stamps
    return Source(name, footage, stamps, found.cost_s, _is_divisible(found, total_bytes), verdict.split)


def _is_divisible(found: Found, total_bytes: int) -> bool:
    if found.frames:
        return found.frames > _DIVISIBLE_FRAMES
    among_few = found.size * _FEW > total_bytes
    return found.size > (_DIVISIBLE_BYTES_AMONG_FEW if among_few else _DIVISIBLE_BYTES)


def _verdicts(entries: Sequence[Entry], labelling: Labelling, layout: Layout) -> dict[str, _Verdict]:
    rows: dict[str, list[_Labelled]] = {}
    for entry, class_name in zip(entries, labelling.names, strict=True):
        if entry.source:
            rows.setdefault(entry.source, []).append(_Labelled(entry, class_name))
    return {
        name: _Verdict(_split(own) or layout.place(name).split, _segments(own, labelling.ids))
        for name, own in sorted(rows.items())
    }


def _split(rows: Sequence[_Labelled]) -> str | None:
    placed = [row.entry for row in rows if row.entry.split]
    for entry in placed:
        if entry.split != placed[0].split:
            raise UsageError(
                f"{entry.where}: {entry.source} is in {entry.split} here, and in {placed[0].split} in "
                f"{placed[0].where}. A source can be in one split only."
            )
    return placed[0].split if placed else None


def _segments(rows: Sequence[_Labelled], ids: Mapping[str, int]) -> tuple[Segment, ...]:
    """A row that only names the source, as in a list of a split's members, yields to rows that say more."""
    by_time: dict[tuple[float | None, float | None], _Labelled] = {}
    for row in [row for row in rows if _says_more(row.entry)] or rows:
        earlier = by_time.setdefault((row.entry.start_s or None, row.entry.end_s), row)
        if row.class_name != earlier.class_name:
            raise UsageError(
                f"{row.entry.where}: conflicting labels: {row.entry.source} is {row.class_name!r} here, and "
                f"{earlier.class_name!r} in {earlier.entry.where}. "
                "A clip has one class: remove a row, or give each its own start and end."
            )
    segments = (
        Segment(ids[row.class_name] if row.class_name else 0, row.class_name or "", row.entry.start_s, row.entry.end_s)
        for row in by_time.values()
    )
    return tuple(sorted(segments, key=lambda segment: (segment.start_s or 0, segment.end_s or float("inf"))))


def _says_more(entry: Entry) -> bool:
    return bool(entry.class_name) or (entry.class_id, entry.start_s, entry.end_s) != (None, None, None)


def _missing(entries: Iterable[Entry]) -> list[Reject]:
    # The detail is published, so it names neither the list's path nor a line that an edit would move.
    names = {entry.name for entry in entries if entry.source is None}
    return [Reject(name, "missing", "named by --labels, but not found in the input") for name in sorted(names)]


def _surprises(found: Mapping[str, Found], verdicts: Mapping[str, _Verdict], layout: Layout) -> Iterator[str]:
    if unlisted := found.keys() - verdicts.keys():
        yield f"Skipped {len(unlisted):,} source(s) that no list names: {some(unlisted)}"
    if unlabelled := [name for name, verdict in verdicts.items() if not all(s.label for s in verdict.segments)]:
        yield (
            f"{len(unlabelled):,} source(s) have no label, so theirs is 0: {some(unlabelled)}. "
            "Labels come from class folders or from --labels."
        )
    if 0 < len(unplaced := [name for name, verdict in verdicts.items() if not verdict.split]) < len(verdicts):
        yield f"{len(unplaced):,} source(s) are in no split, unlike the others, and count as train: {some(unplaced)}"
    if moved := [
        name
        for name, verdict in verdicts.items()
        if verdict.split and layout.place(name).split not in (None, USUAL_SPLITS.get(verdict.split, verdict.split))
    ]:
        yield f"--labels puts {len(moved):,} source(s) in another split than their folder does: {some(moved)}"
