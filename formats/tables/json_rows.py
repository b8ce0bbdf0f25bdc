"""Reads JSON and JSON Lines as a table."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from shardwright.formats.errors import UsageError
from shardwright.formats.tables.delimited import Row
from shardwright.formats.tables.table import Table

KEY_HEADING = "key"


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
        raise UsageError(f"{path}: {error.object[error.start]!a} is half of a character. Mend or remove it.") from None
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
            yield {KEY_HEADING: key, **value}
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
