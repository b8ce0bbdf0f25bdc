"""Finds the source that a row of someone's list means, and where its name ends in a list without a header."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from shardwright.formats.names import is_image, is_video
from shardwright.formats.tables import Row, Table, whole_number
from shardwright.formats.tables.delimited import split_words
from shardwright.formats.wording import list_first_few

NAME_HEADINGS = (
    *("source", "path", "file_path", "video_path", "clip_path", "relative_path", "file", "file_name", "video_file"),
    *("video", "video_name", "clip", "clip_name", "youtube_id", "video_id", "clip_id", "sequence", "name", "id", "key"),
)
_TRIMMED = re.compile(r"(.+)_[0-9]{6}_[0-9]{6}")
_FORMULA_ERRORS = frozenset({"#NAME?", "#REF!", "#VALUE!"})

_SPACE = re.compile(r"\s+")
_QUOTED = re.compile(r'"([^"]+)"\s+(.+)')
_TITLE_LINES = 5


class AmbiguousName(ValueError):
    """A name fits more than one source. The message leaves the way out to the caller."""


def path_parts(name: str) -> list[str]:
    """The steps of a path as any system spells it."""
    steps = unicodedata.normalize("NFC", name).replace("\\", "/").split("/")
    return [step for step in steps if step not in ("", ".")]


def without_extension(name: str) -> str:
    """Only a video's extension goes, so that a frame folder called `take.2` keeps its name."""
    return name.rpartition(".")[0] if is_video(name) else name


def trimmed_suffix(start_s: float, end_s: float) -> str:
    """How Kinetics' downloaders mark a file that they have cut."""
    return f"_{int(start_s):06}_{int(end_s):06}"


class Matcher:
    """Looks up sources by path, by the end of a path, by stem or by id, each in constant time.

    >>> Matcher(["Diving/v1.avi", "Golf/v1.avi"]).find("/data/ucf/diving/v1")
    'Diving/v1.avi'
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._by_ending: dict[str, list[str]] = {}
        self._by_id: dict[str, list[str]] = {}
        for name in self._names:
            steps = _folded(name)
            for first in range(len(steps)):
                self._by_ending.setdefault("/".join(steps[first:]), []).append(name)
            if steps and (trimmed := _TRIMMED.fullmatch(steps[-1])):
                self._by_id.setdefault(trimmed[1], []).append(name)
            elif steps and steps[-1].isdecimal() and steps[-1].startswith("0"):  # A spreadsheet saves 007 as 7.
                self._by_id.setdefault(steps[-1].lstrip("0") or "0", []).append(name)

    def find(self, name: str, *, by_id: bool = True) -> str | None:
        """The one source that the name means, or None. Raises `AmbiguousName` where it could mean several."""
        if name in self._names:
            return name
        if is_image(name) and len(steps := path_parts(name)) > 1:  # A frame stands for its folder.
            name = "/".join(steps[:-1])
        steps = _folded(name)
        found = self._by_ending.get("/".join(steps)) or self._at_the_end_of(steps)
        if not found and by_id:
            found = self._by_id.get("/".join(steps), [])
        if len(found) > 1:
            found = _closest(name, found)
        if len(found) > 1:
            raise AmbiguousName(f"{name!r} could mean any of {list_first_few(found)}.")
        return found[0] if found else None

    def find_row(self, table: Table, row: Row, name: str, *, by_id: bool = True) -> str | None:
        """Like `find`, with errors that give the file and line."""
        if not name:
            raise table.error(row, "the row names no file. Fill in the name or remove the row.")
        if name in _FORMULA_ERRORS:
            raise table.error(
                row, f"{name} is what a spreadsheet leaves of an id that begins with '-'. Import that column as text."
            )
        try:
            return self.find(name, by_id=by_id)
        except AmbiguousName as error:
            raise table.error(row, f"{error} Give more of its path, or a narrower INPUT.") from None

    def knows(self, name: str) -> bool:
        try:
            return self.find(name) is not None
        except AmbiguousName:
            return True

    def _at_the_end_of(self, steps: list[str]) -> list[str]:
        """The sources whose whole path ends these steps, since a list's paths may begin above INPUT."""
        for first in range(1, len(steps)):
            ending = steps[first:]
            if found := [source for source in self._by_ending.get("/".join(ending), ()) if _folded(source) == ending]:
                return found
        return []


def _folded(name: str) -> list[str]:
    return path_parts(without_extension(name).casefold())


def _closest(name: str, sources: Sequence[str]) -> list[str]:
    """Case and extension decide only among sources that would otherwise be the same."""
    wanted = "/" + "/".join(path_parts(name))
    spelled = {source: "/" + "/".join(path_parts(source)) for source in sources}
    tests = (  # From the strictest on.
        lambda path: path == wanted and (is_video(path) or path.count("/") > 1),
        lambda path: is_video(path) and path.endswith(wanted),
        lambda path: is_video(path) and path.casefold().endswith(wanted.casefold()),
        lambda path: without_extension(path).endswith(without_extension(wanted)),
    )
    for test in tests:
        if closer := [source for source, path in spelled.items() if test(path)]:
            return closer
    return list(sources)


def divide_lines(table: Table, matcher: Matcher, values: Collection[str] = ()) -> tuple[Table, list[Row]]:
    """Gives each row a name as its first cell, and what follows the name as the others.

    Args:
        values: Words in lower case that are no part of a name where they end a line whose source is missing.

    Returns:
        The table, and the lines at its top that are a title or an unknown header rather than rows.
    """
    if table.header:
        return table, []
    rows = [_divide(row, matcher) if row.line else row for row in table.rows]
    endings = {*values, *(row.cells[1].lower() for row in rows if len(row.cells) == 2 and matcher.knows(row.cells[0]))}
    rows = [_cut_ending(row, endings, matcher) for row in rows]
    first = next((place for place, row in enumerate(rows[: _TITLE_LINES + 1]) if matcher.knows(row.cell(0))), 0)
    titles = _titles(rows[:first], rows[first:], endings) if first else []
    return replace(table, rows=[row for row in rows[:first] if row not in titles] + rows[first:]), titles


def divide_words(table: Table, name_first: bool) -> Table:
    """Makes a cell of each word, for one who has chosen columns by number in a list that only has spaces."""
    if table.header or table.separator:
        return table

    def divided(row: Row) -> Row:
        kept = row.cells[:1] if name_first else ()
        rest = " ".join(row.cells[len(kept) :])
        return replace(row, cells=(*kept, *split_words(rest)))

    return replace(table, rows=[divided(row) if row.line else row for row in table.rows])


def _titles(top: Sequence[Row], rest: Sequence[Row], endings: Collection[str]) -> list[Row]:
    """The lines above the first known source that are unlike the rest. The others name sources that are missing."""
    shapes = {_shape(row) for row in rest}
    words = {ending for ending in endings if whole_number(ending) is None}  # A title may well end in a number.
    return [
        row
        for row in top
        if _shape(row) not in shapes and not is_video(row.cell(0)) and row.cell(1).lower() not in words
    ]


def _cut_ending(row: Row, endings: Collection[str], matcher: Matcher) -> Row:
    """Divides the line of a missing source before a value that other lines end in."""
    if row.line and len(row.cells) == 1 and not matcher.knows(line := row.cells[0]):
        for space in _SPACE.finditer(line):
            if line[space.end() :].lower() in endings:
                return _with_name(row, line[: space.start()], line[space.end() :])
    return row


def _shape(row: Row) -> tuple[int, bool, bool]:
    return len(row.cells), is_video(row.cell(0)), " " in row.cell(0)


def _divide(row: Row, matcher: Matcher) -> Row:
    """A name ends at a closing quote, else at an extension, else where it fits a source, else before a last number."""
    if len(row.cells) > 1 and (is_video(row.cells[0]) or matcher.knows(row.cells[0])):
        return row
    line = row.line if len(row.cells) > 1 else row.cells[0]
    if quoted := _QUOTED.fullmatch(line):
        return _with_name(row, quoted[1], quoted[2])
    cuts = [(line[: space.start()], line[space.end() :]) for space in _SPACE.finditer(line)]
    if not cuts and len(row.cells) == 1:
        return row
    for name, rest in cuts:
        if is_video(name) or is_image(name):
            return _with_name(row, name, rest)
    for name, rest in [(line, ""), *reversed(cuts)]:
        if matcher.knows(name):
            return _with_name(row, name, rest)
    if len(row.cells) == 1 and whole_number(cuts[-1][1]) is not None:
        return _with_name(row, *cuts[-1])
    return row


def _with_name(row: Row, name: str, rest: str) -> Row:
    """The rest is one cell, such as `playing guitar`, unless it is all numbers."""
    words = rest.split()
    if all(whole_number(word) is not None for word in words):
        return replace(row, cells=(name, *words))
    return replace(row, cells=(name, rest.strip('"') if len(split_words(rest)) == 1 else rest))
