"""Reads a table whole, from delimited text, JSON or JSON Lines, with errors that point into it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from shardwright.formats import BadInput, UsageError, storage
from shardwright.formats.inputs import decode, plain_lines, rejecting_unavailable
from shardwright.formats.tables import delimited, numbers
from shardwright.formats.tables.delimited import Row

_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{"])')


@dataclass(frozen=True)
class Table:
    """A file's rows.

    Attributes:
        header: Empty where the file has none.
        separator: What divides cells. Empty for JSON and for a list of plain lines.
        unit: What `Row.number` counts.
    """

    path: str
    header: tuple[str, ...]
    rows: Sequence[Row]
    separator: str = ""
    unit: str = "line"

    def where(self, row: Row) -> str:
        return f"{self.path}, {self.unit} {row.number}"

    def error(self, row: Row, fault: str) -> UsageError:
        return UsageError(f"{self.where(row)}: {fault}")

    def describe_columns(self) -> str:
        return f"Its columns are: {', '.join(self.header)}." if self.header else "It has no header."

    def column(self, headings: Iterable[str], chosen: str | None = None) -> int | None:
        """Finds the first of `headings` that the table has, unless the user has `chosen` a column.

        A choice is a heading, a number from 1, or `none`.
        """
        keys = [delimited.heading_key(heading) for heading in self.header]
        for heading in headings if chosen is None else [chosen]:
            if self.header.count(heading) == 1 and chosen is not None:
                return self.header.index(heading)
            if keys.count(key := delimited.heading_key(heading)) > 1:
                raise UsageError(f"{self.path} has more than one column called {heading!r}. Rename the others.")
            if key in keys:
                return keys.index(key)
        if chosen is None or chosen.casefold() == "none":
            return None
        width = len(self.header) or max((len(row.cells) for row in self.rows), default=0)
        if chosen.isdecimal() and 1 <= int(chosen) <= width:
            return int(chosen) - 1
        raise UsageError(f"{self.path} has no column {chosen!r}. {self.describe_columns()}")

    def number(self, row: Row, column: int, parse: Callable[[str, str | None], float] = numbers.parse_number) -> float:
        try:
            return parse(row.cell(column), self._decimal_mark)
        except ValueError as error:
            heading = self.header[column] if self.header else f"column {column + 1}"
            raise self.error(row, f"{heading} is {row.cell(column)!r}, which {error}.") from None

    def seconds(self, row: Row, column: int) -> float:
        return self.number(row, column, numbers.parse_seconds)

    @cached_property
    def _decimal_mark(self) -> str | None:
        return numbers.find_decimal_mark((cell for row in self.rows for cell in row.cells), self.separator)


def read_table(path: str, headings: Iterable[str] = ()) -> Table:
    """Reads a file that an option names. Whatever is wrong with it is a `UsageError`.

    Args:
        headings: Those that the caller understands. The header is the line that has them, and what stands above it
            is a title. Without such a line the table has no header.
    """
    return parse_table(path, read_text(path), headings)


def parse_table(path: str, text: str, headings: Iterable[str] = ()) -> Table:
    if is_json(path, text):
        return parse_json(path, text)
    separator, header = delimited.find_layout(text[: delimited.HEAD_BYTES], headings)
    first, names = (delimited.line_after(header), header.cells) if header else (1, ())
    body = delimited.COMMENT.sub("", "".join(text.split("\n", first - 1)[first - 1 :]))
    rows = [row for row in delimited.split_rows(body, separator, first) if row.cells != names]
    table = Table(path, names, rows, separator)
    for row in table.rows:
        if row.fault or (header and len(row.cells) > len(names)):
            raise table.error(row, f"{row.fault or delimited.width_fault(row, len(names), separator)}.")
    return table


def is_json(path: str, text: str) -> bool:
    return path.lower().endswith((".json", ".jsonl", ".ndjson")) or _JSON_START.match(text) is not None


def read_text(path: str) -> str:
    r"""Reads a file that an option names, with `\n` at the end of every line."""
    try:
        with rejecting_unavailable(path):
            return plain_lines(decode(path, storage.read_whole(storage.absolute(path))))
    except BadInput as error:
        raise UsageError(error.detail) from None


def parse_json(path: str, text: str) -> Table:
    """Takes a list of objects, lists or names; one of them per line; or an object with an entry per row."""
    decoder = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None, object_pairs_hook=_object)
    line = 0
    try:
        text = text.rstrip()
        first, end = decoder.raw_decode(text, len(text) - len(text.lstrip()))
        if end == len(text) and not path.lower().endswith((".jsonl", ".ndjson")):
            return _table(path, enumerate(_items(first), 1), "item")
        items = []
        for line, document in enumerate(text.split("\n")):
            if document.strip():
                items.append((line + 1, decoder.decode(document.strip())))
        return _table(path, items, "line")
    except json.JSONDecodeError as error:
        raise UsageError(f"{path}, line {line + error.lineno}: not valid JSON: {error.msg}.") from None
    except RecursionError:
        raise UsageError(f"{path} is nested too deeply to be a table.") from None
    except UnicodeEncodeError as error:
        raise UsageError(f"{path}: {error.object[error.start]!a} is half of a character. Fix or remove it.") from None
    except ValueError as error:
        raise UsageError(f"{path}: {error}") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if members[key] != value:
                raise ValueError(f"{key!r} is given twice, with different values. Remove one.")
    return members


def _items(document: Any) -> Iterator[Any]:
    if isinstance(document, list):
        yield from document
        return
    if not isinstance(document, dict):
        raise ValueError("holds a single value, where a list or an object is needed.")
    tables = [value for value in document.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
    if len(tables) > 1:
        raise ValueError(f"holds several tables ({', '.join(list(document)[:5])}). Save each in a file of its own.")
    if tables:
        yield from tables[0]
        return
    for key, value in document.items():
        if isinstance(value, dict):
            yield {"key": key, **value}
        elif isinstance(value, list):  # {"train": ["a", "b"]}
            yield from ([member, key] for member in value)
        else:
            yield [key, value]


def _table(path: str, items: Iterable[tuple[int, Any]], unit: str) -> Table:
    header: dict[str, None] = {}
    rows = []
    for number, item in items:
        json.dumps(item, ensure_ascii=False).encode()  # refuses half of a surrogate pair
        if isinstance(item, dict):
            members = dict(flatten(item))
            header.update(dict.fromkeys(members))
            cells = tuple(_text(members.get(heading)) for heading in header)
        else:
            cells = tuple(map(_text, item if isinstance(item, list) else [item]))
        if any(cells):
            rows.append(Row(number, cells))
    return Table(path, tuple(header), rows, unit=unit)


def flatten(members: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Gives the members of nested objects names such as `image.width`."""
    for key, value in members.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{inner}", leaf) for inner, leaf in flatten(value))
        else:
            yield key, value


def _text(value: Any) -> str:
    if isinstance(value, list) and len(value) < 2:
        return _text(value[0]) if value else ""
    if isinstance(value, str):
        return value.strip()
    return "" if value is None else json.dumps(value, ensure_ascii=False)
