"""Reads the lists that `--labels` names, and matches each row to its source."""

import posixpath
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from shardwright.formats import UsageError, storage
from shardwright.formats.names import is_image
from shardwright.formats.tables import Row, Table, heading_key, read_table, whole_number
from shardwright.transforms.inputs import matching, split_file
from shardwright.transforms.inputs.labels import Entry, Limits
from shardwright.transforms.inputs.matching import NAME_HEADINGS, Matcher
from shardwright.transforms.inputs.split_file import SPLIT_HEADINGS
from shardwright.transforms.inputs.split_names import (
    USUAL_SPLITS,
    check_split_name,
    partner_names,
    split_folders,
    split_mentioned,
    split_of,
)
from shardwright.transforms.kinds.clips.columns import Cells, find_columns, listed, read_cells
from shardwright.transforms.kinds.clips.options import ClipInputs, ClipSettings
from shardwright.transforms.kinds.clips.segment_columns import LIMIT_HEADINGS, NO_VALUE, SegmentColumns
from shardwright.transforms.kinds.clips.several_labels import one_label_per_row

_LABEL_HEADINGS = ("template", "label_name", "class_name", "label", "labels", "class", "category", "action", "activity")
_ID_HEADINGS = ("label_id", "class_id", "label_index", "class_index", "category_id", "action_id", "target")
_HEADINGS = NAME_HEADINGS + _LABEL_HEADINGS + _ID_HEADINGS + SPLIT_HEADINGS + LIMIT_HEADINGS
ONE_CLASS = "A plain clip has one class, and with --layout media-sequence it may have several."

_HMDB_LIST = re.compile(r"(.+)_test_split[0-9]+\.txt")
_HMDB_SPLITS = {"1": "train", "2": "test", "0": None}


@dataclass(frozen=True, slots=True)
class _Columns:
    name: int
    class_name: int | None
    class_id: int | None
    split: int | None
    segment: SegmentColumns
    carried: Sequence[int | None]


@dataclass(frozen=True, slots=True)
class EntryWithCells(Entry):
    """An entry, and what its row has in `--columns`."""

    cells: Cells = ()


class _NoLabelColumn(str):
    """The notice that a column which was not read may hold the labels. It is an error if nothing else gives any."""


def read_lists(
    inputs: ClipInputs, settings: ClipSettings, matcher: Matcher, has_class_folders: bool
) -> tuple[list[Entry], list[str]]:
    """Returns the entries of every `--labels [SPLIT=]FILE`, and notices about them."""
    lists = [_split_and_path(option) for option in inputs.labels]
    folders = split_folders(posixpath.dirname(path) for _, path in lists)
    is_divided = len({split_of(path, folders) for _, path in lists}) > 1  # train/labels.csv and test/labels.csv
    entries: list[Entry] = []
    notices: list[str] = []
    for split, path in lists:
        own, remarks = _read_list(path, split, inputs, settings, matcher)
        implied = split_mentioned(posixpath.basename(path)) or (split_of(path, folders) if is_divided else None)
        if implied and not any(entry.split for entry in own) and not _HMDB_LIST.fullmatch(posixpath.basename(path)):
            own = [replace(entry, split=implied, is_split_implied=True) for entry in own]
            remarks.append(f"{path} gave the split {implied} by its name. --labels SPLIT=FILE gives another.")
        entries += own
        notices += remarks
    is_labelled = has_class_folders or any(entry.class_name or entry.class_id is not None for entry in entries)
    if not is_labelled and (doubt := next((each for each in notices if isinstance(each, _NoLabelColumn)), None)):
        raise UsageError(f"{doubt} If the clips are to have no labels, pass --label-column none.")
    if not entries:
        raise UsageError(f"{lists[0][1]} puts no video in a split.")
    for place, heading in enumerate(settings.column_headings.values()):
        if not any(entry.cells[place] for entry in entries if isinstance(entry, EntryWithCells)):
            columns = read_table(lists[0][1], _HEADINGS).describe_columns()
            raise UsageError(f"--columns {heading}: {lists[0][1]} has no such column, or nothing in it. {columns}")
    return entries, notices


def classes_in_partner_lists(inputs: ClipInputs, settings: ClipSettings, own: Collection[str]) -> set[str]:
    """Returns the classes of lists such as `train.csv` beside a given `test.csv`, so that separate builds agree."""
    if not own:
        return set()
    given = {path for _, path in map(_split_and_path, inputs.labels)}
    partners = {
        storage.join(posixpath.dirname(path), name)
        for path in given
        for name in partner_names(posixpath.basename(path))
    }
    classes: set[str] = set()
    for path in sorted(partners - given):
        with suppress(UsageError):  # It is absent, or no list of this sort.
            entries, _ = _read_list(path, None, inputs, settings, Matcher(()))
            names = {entry.class_name for entry in entries if entry.class_name}
            if not names.isdisjoint(own):
                classes |= names
    return classes


def _read_list(
    path: str, split: str | None, inputs: ClipInputs, settings: ClipSettings, matcher: Matcher
) -> tuple[list[Entry], list[str]]:
    chosen = (inputs.name_column, inputs.label_column, inputs.split_column, inputs.start_column, inputs.end_column)
    named = (*chosen, *settings.column_headings.values())
    headings = (*_HEADINGS, *(name for name in named if name and not name.isdecimal() and name != "none"))
    table = read_table(path, headings)
    titles: list[Row] = []
    if name_first := inputs.name_column in (None, "1"):
        table, titles = matching.divide_lines(table, matcher)
    if not name_first or any(name and name.isdecimal() and int(name) > 2 for name in chosen):
        table = matching.divide_words(table, name_first)
    if not table.rows:
        raise UsageError(f"{path} names no videos.")
    if not any(chosen) and (hmdb := _HMDB_LIST.fullmatch(posixpath.basename(path))) and _has_hmdb_codes(table.rows):
        return list(_hmdb_entries(table, hmdb[1], split, matcher)), []
    columns = _columns(table, inputs, settings)
    if settings.is_media_sequence:
        ids = None if inputs.label_column else table.column(_ID_HEADINGS)
        of_labels = [column for column in {columns.class_name, columns.class_id, ids} if column is not None]
        table = one_label_per_row(table, of_labels, inputs.label_separator)
        columns = _columns(table, inputs, settings)  # Only now does it show whether the labels are ids.
    if split and columns.split is not None and len({row.cell(columns.split).lower() for row in table.rows}) > 1:
        raise UsageError(
            f"{path} has its own splits, which {split}= would merge. Leave that out, or pass --split-column none."
        )
    notices = [f"{table.where(row)}: read {row.line or row.cell(0)!r} as a title." for row in titles]
    notices += _column_notices(table, columns, inputs)
    return [_entry(table, row, columns, split, matcher) for row in table.rows], notices


def _has_hmdb_codes(rows: Sequence[Row]) -> bool:
    return all(len(row.cells) == 2 and row.cells[1] in _HMDB_SPLITS for row in rows)


def _hmdb_entries(table: Table, class_name: str, only: str | None, matcher: Matcher) -> Iterator[Entry]:
    """HMDB51 has a list for each class, in which 1 means train, 2 means test, and 0 leaves the video out."""
    if only:
        raise UsageError(f"{table.path} has its own splits, which {only}= would merge. Leave that out.")
    for row in table.rows:
        if split := _HMDB_SPLITS[row.cells[1]]:
            name = row.cells[0]
            source = matcher.find_row(table, row, f"{class_name}/{name}") or matcher.find_row(table, row, name)
            yield Entry(table.where(row), name, source, class_name, split=split)


def _split_and_path(option: str) -> tuple[str | None, str]:
    split, equals, path = option.partition("=")
    if not equals or "/" in split or storage.stat(storage.absolute(option)):
        return None, option
    try:
        return check_split_name(split), path
    except ValueError as error:
        raise UsageError(f"--labels {option}: {error}") from None


def _columns(table: Table, inputs: ClipInputs, settings: ClipSettings) -> _Columns:
    name = table.column(NAME_HEADINGS, inputs.name_column)
    label = table.column(_LABEL_HEADINGS, inputs.label_column)
    split = table.column(SPLIT_HEADINGS, inputs.split_column)
    segment = SegmentColumns(table, inputs.start_column, inputs.end_column)
    carried = find_columns(table, settings.column_headings.values())
    if not table.header:
        name = name or 0
        if inputs.label_column is None:
            label, split = _unheaded_columns(table, {name, split, *segment.places, *carried}, split)
    if name is None:
        raise UsageError(
            f"{table.path}: no column names the videos. {table.describe_columns()} Choose one with --name-column."
        )
    class_name, class_id = _name_and_id_columns(table, label, is_chosen=inputs.label_column is not None)
    return _Columns(name, class_name, class_id, split, segment, carried)


def _name_and_id_columns(table: Table, label: int | None, is_chosen: bool) -> tuple[int | None, int | None]:
    """Goes by what the cells hold, since `label` heads names in some tables and ids in others, and so does `target`."""
    class_id = None if is_chosen else table.column(_ID_HEADINGS)
    if class_id is not None:
        if _holds_ids(table, class_id):
            return label, class_id
        label = class_id if label is None else label
    if label is None or not _holds_ids(table, label):
        return label, None
    others = () if is_chosen else (table.column([heading]) for heading in _LABEL_HEADINGS)
    return next((column for column in others if column is not None and not _holds_ids(table, column)), None), label


def _unheaded_columns(table: Table, taken: set[int | None], split: int | None) -> tuple[int | None, int | None]:
    """Beside the name, a list may have a label and a split. More than that needs a header or options."""
    if is_image(table.rows[0].cell(0)):  # DAVIS 2016 pairs each frame with its mask.
        return None, split
    widest = max(table.rows, key=lambda row: len(row.cells))
    free = [column for column in range(len(widest.cells)) if column not in taken]
    if split is None:
        split = next((c for c in free if all(row.cell(c).lower() in USUAL_SPLITS for row in table.rows)), None)
    free = [column for column in free if column != split]
    if len(free) > 1:
        raise table.error(
            widest,
            f"{len(widest.cells)} values, and no known header says which is the label. Add a header such as "
            "video,label,start,end, or choose columns by heading or number: --name-column 1 --label-column 3.",
        )
    return (free[0] if free else None), split


def _holds_ids(table: Table, column: int) -> bool:
    return all(row.cell(column) in NO_VALUE or whole_number(row.cell(column)) is not None for row in table.rows)


def _column_notices(table: Table, columns: _Columns, inputs: ClipInputs) -> Iterator[str]:
    read = (
        columns.name,
        columns.class_name,
        columns.class_id,
        columns.split,
        *columns.segment.places,
        *columns.carried,
    )
    unread = [heading for column, heading in enumerate(table.header) if heading and column not in read]
    if unread and columns.class_name is None and columns.class_id is None and inputs.label_column is None:
        yield _NoLabelColumn(
            f"{table.path} has no label column. If one of {', '.join(unread)} is it, pass --label-column."
        )


def _entry(table: Table, row: Row, columns: _Columns, split: str | None, matcher: Matcher) -> Entry:
    name = row.cell(columns.name)
    limits = columns.segment.limits(row)
    if name and limits.start_s is not None and limits.end_s is not None:
        suffix = matching.trimmed_suffix(limits.start_s, limits.end_s)
        source = matcher.find_row(table, row, name + suffix)
        # A file that was cut to other times is not this row's.
        source = source or matcher.find_row(table, row, name, by_id=name.isdecimal())
        if source and matching.without_extension(source).endswith(suffix):
            limits = Limits()
    else:
        source = matcher.find_row(table, row, name)
    if split is None and columns.split is not None:
        split = split_file.split_in(table, row, columns.split)
        split = USUAL_SPLITS.get(split, split)
    steps = matching.path_parts(name)
    if is_image(name) and len(steps) > 1:
        steps.pop()
    number = row.cell(columns.class_id)
    class_id = None if number in NO_VALUE else whole_number(number)
    if class_id is not None and class_id < 0:
        raise table.error(row, f"the class id is {class_id}. Ids start at 0 or 1, and -1 means no label.")
    class_name = _class_name(table, row, columns.class_name)
    return EntryWithCells(
        where=table.where(row),
        name="/".join(steps),
        source=source,
        class_name=class_name,
        class_id=class_id,
        split=split,
        limits=limits,
        bare=not table.header,
        cells=read_cells(table, row, columns.carried),
    )


def _class_name(table: Table, row: Row, column: int | None) -> str | None:
    name = row.cell(column)
    if column is None or name in NO_VALUE:
        return None
    if listed(name):
        raise table.error(row, f"the label is a list, {name}. {ONE_CLASS}")
    if table.header and heading_key(table.header[column]) == "template":  # Something-Something
        return name.replace("[", "").replace("]", "")
    return name
