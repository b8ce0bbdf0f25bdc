"""Gives classes their ids, which start at 1 and never change unnoticed.

`--classes` fixes them. It names lines with or without ids, a table, a JSON map or list, or a dataset's manifest.
"""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from shardwright.formats.documents import parse_json
from shardwright.formats.errors import UsageError
from shardwright.formats.tables import Row, Table, is_json, parse_table, read_text, whole_number

_NAME_HEADINGS = ("name", "class_name", "label_name", "class", "label", "category", "text", "classes", "labels")
_ID_HEADINGS = ("id", "class_id", "label_id", "index", "class_index", "idx", "number")
_ID_FIRST = re.compile(r"(?P<id>[0-9]+)(\s*[:,;]\s*|\.?\s+)(?P<name>.+)")
_ID_LAST = re.compile(r"(?P<name>.+?)(\s*[:,;]\s*|\s+)(?P<id>[0-9]+)")
_TITLE_LINES = 3

RAISED = "Each label is one more, since 0 means no label."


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
    """A class's id as a file gives it, and the file and line that do. It `is_counted` if only its place gives it."""

    name: str
    id: int
    where: str
    is_counted: bool = False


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


class KeptClasses(dict[str, int]):
    """The published classes as `rebuild` gives them to a kind: they keep their ids, and new ones follow."""


def follow_published(ids: Mapping[str, int], published: Mapping[str, int]) -> dict[str, int]:
    """Takes the ids that a first build would give, and returns those to use. Any class may then be spelled as before.

    A class that has gone stays among `KeptClasses`, so that its id is never given to another.
    """
    if not isinstance(published, KeptClasses):
        check_published(ids, published)
        return dict(ids)
    if any(_changed_ids(ids, published)):
        return number_classes(ids, published)
    now = Classes(ids)
    return Classes({**ids, **{name: number for name, number in published.items() if not now.find(name)}}).ids


def check_published(ids: Mapping[str, int], published: Mapping[str, int]) -> None:
    """Stops a rebuild that would give a published class another id, or a published id to another class."""
    for change in _changed_ids(ids, published):
        if isinstance(published, KeptClasses):
            advice = "Put new classes after the others in the file that fixes the ids, or give --classes again."
        else:
            advice = (
                "`shardwright rebuild` keeps its ids and adds new classes after them, and so does --classes with the "
                "dataset's own manifest.json. To discard the dataset, add --replace."
            )
        raise UsageError(f"{change}, so a model trained on this dataset would be wrong. {advice}")


def _changed_ids(ids: Mapping[str, int], published: Mapping[str, int]) -> Iterator[str]:
    classes = Classes(ids)
    for name, number in Classes(published).ids.items():
        now = classes.find(name)
        if now is not None and ids[now] != number:
            yield f"{name!r} was published with id {number} and would now get {ids[now]}"
        elif now is None and number in classes.by_id:
            yield f"Id {number} was published as {name!r} and would now mean {classes.by_id[number]!r}"


@dataclass(frozen=True)
class ClassFile:
    """The classes that a file fixes.

    Attributes:
        as_written: The file's own ids. Where it only lists names, these are their places from 0.
        is_counted: Whether it only lists names.
        from_zero: Whether the file's ids start at 0, and so are one less than those of `classes`.
    """

    path: str
    classes: Classes
    as_written: Mapping[str, int]
    from_zero: bool = False
    is_manifest: bool = False
    is_counted: bool = False
    notices: Sequence[str] = ()


def read_class_file(path: str, found: Collection[str] = ()) -> ClassFile:
    """Reads the file. The class names `found` in the data decide whether `Formula 1` is a name, or a name and an id."""
    text = read_text(path)
    if is_json(path, text) and (published := _manifest_classes(path, text)):
        return ClassFile(path, Classes(published), parse_json(text)["classes"], is_manifest=True)
    table = parse_table(path, text, _NAME_HEADINGS + _ID_HEADINGS)
    if not table.rows:
        raise UsageError(f"{path} names no classes. Write one class on each line.")
    keys = {class_key(name) for name in found}
    stated = _from_columns(table) if table.header else _from_lines(table, keys)
    ids = agreed_ids(stated, "Each class needs one id of its own.")
    notices = []
    if from_zero := min(ids.values()) == 0:
        notices.append(f"The ids in {path} start at 0. {RAISED}")
    if keys and class_key(stated[0].name) not in keys and _is_plain_list(table, stated):
        advice = "If it is a title, remove it or begin it with '# '."
        if _first_stands_apart(table, text):
            raise table.error(
                table.rows[0],
                f"{stated[0].name!r} may be a title or class 1, and every id depends on which. {advice} "
                "If it is a class, remove the blank line below it.",
            )
        notices.append(f"{stated[0].where}: {stated[0].name!r} took id 1, though no source has that class. {advice}")
    classes = Classes({name: id + from_zero for name, id in ids.items()})
    as_written = {name: id - stated[0].is_counted for name, id in ids.items()}
    return ClassFile(path, classes, as_written, from_zero, is_counted=stated[0].is_counted, notices=notices)


def _is_plain_list(table: Table, stated: Sequence[StatedId]) -> bool:
    return not table.header and stated[0].name == table.rows[0].line


def _first_stands_apart(table: Table, text: str) -> bool:
    """Whether a blank line follows the first row, and not the second."""
    lines = text.split("\n")
    return len(table.rows) > 2 and [bool(lines[row.number].strip(" \t,;")) for row in table.rows[:2]] == [False, True]


def _manifest_classes(path: str, text: str) -> dict[str, int] | None:
    with suppress(ValueError):  # The table reader says what is wrong.
        document = parse_json(text)
        if isinstance(document, dict) and ("format_version" in document or isinstance(document.get("classes"), dict)):
            ids, first = document.get("classes"), 0 if document.get("first_label") == 0 else 1
            if not (isinstance(ids, dict) and ids and all(type(n) is int and n >= first for n in ids.values())):
                raise UsageError(f"{path} is a manifest without classes, or with ids that do not start at {first}.")
            "".join(ids).encode()  # refuses half of a surrogate pair
            return {name: number + 1 - first for name, number in ids.items()}
    return None


def _from_columns(table: Table) -> list[StatedId]:
    id_column = table.column(_ID_HEADINGS)
    numeric = [
        column
        for column in range(len(table.header))
        if all(whole_number(row.cell(column)) is not None for row in table.rows)
    ]
    named = [column for heading in _NAME_HEADINGS if (column := table.column([heading])) is not None]
    named += [0, 1] if len(table.header) == 2 else []
    name_column = min((column for column in named if column != id_column), key=numeric.__contains__, default=None)
    if name_column is None:
        raise UsageError(f"{table.path} needs a column 'name', and perhaps 'id'. {table.describe_columns()}")
    if id_column is None:
        id_column = next((column for column in named if column in numeric and column != name_column), None)
    if id_column is None:
        return _counted(table, (row.cell(name_column) for row in table.rows))
    return [_stated(table, row, row.cell(name_column), row.cell(id_column)) for row in table.rows]


def _counted(table: Table, names: Iterable[str]) -> list[StatedId]:
    """Numbers the rows' names from 1."""
    numbered = enumerate(zip(table.rows, names, strict=True), 1)
    return [replace(_stated(table, row, name, str(place)), is_counted=True) for place, (row, name) in numbered]


def _from_lines(table: Table, found: set[str]) -> list[StatedId]:
    readings = [reading for pattern in (_ID_FIRST, _ID_LAST) if (reading := _with_ids(table, pattern))]
    if all(row.line or len(row.cells) == 1 for row in table.rows):
        names = (row.cells[0] if len(row.cells) == 1 else row.line for row in table.rows)
        readings.append(_counted(table, names))
    elif not readings:
        raise UsageError(f'{table.path} should map each class to a whole number, as in {{"Diving": 26}}.')

    def merit(reading: list[StatedId]) -> tuple[int, bool]:
        keys = {class_key(stated.name) for stated in reading}
        sound = len(keys) == len({stated.id for stated in reading})
        # Line numbers never conflict, so that says nothing in favour of reading whole lines as names.
        return len(keys & found), sound and not _is_plain_list(table, reading)

    best = max(readings, key=merit)
    if len(readings) == 1 and not merit(best)[0] and best[0].name == table.rows[0].line:
        for pattern in (_ID_FIRST, _ID_LAST):
            odd = [row for row in table.rows if not _match(row, pattern)]
            if 2 * len(odd) < len(table.rows):
                raise table.error(
                    odd[0], f"{odd[0].line!r} has no id, though most lines have one. Give it one, or remove it."
                )
    return best


def _with_ids(table: Table, pattern: re.Pattern[str]) -> list[StatedId]:
    """Every row read by the pattern, below at most a short title. Empty if a row does not fit."""
    matches = [_match(row, pattern) for row in table.rows]
    first = next((place for place, match in enumerate(matches) if match), len(matches))
    if first > min(_TITLE_LINES, len(matches) - first - 1) or not all(matches[first:]):
        return []
    return [_stated(table, row, *match) for row, match in zip(table.rows, matches, strict=True) if match]


def _match(row: Row, pattern: re.Pattern[str]) -> tuple[str, str] | None:
    if len(row.cells) == 2:
        number, name = row.cells if pattern is _ID_FIRST else reversed(row.cells)
        if whole_number(number) is not None:
            return name, number
    match = pattern.fullmatch(row.line)
    return (match["name"].strip('"'), match["id"]) if match else None


def _stated(table: Table, row: Row, name: str, number: str) -> StatedId:
    whole = whole_number(number)
    if not name or whole is None or whole < 0:
        raise table.error(row, f"expected a class name and an id of 0 or more, found {name!r} and {number!r}.")
    return StatedId(name, whole, table.where(row))
