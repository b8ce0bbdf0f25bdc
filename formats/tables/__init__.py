"""People's lists and tables, however they were saved: text with any separator, JSON or JSON Lines."""

import re
from collections.abc import Iterable

from shardwright.formats import storage
from shardwright.formats.errors import UsageError
from shardwright.formats.inputs import decode_text
from shardwright.formats.tables.json_rows import parse_json
from shardwright.formats.tables.lists import parse_delimited
from shardwright.formats.tables.numbers import whole_number
from shardwright.formats.tables.table import Row, Table, heading_key

__all__ = ["Row", "Table", "heading_key", "is_json", "parse_table", "read_table", "read_text", "whole_number"]

_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{"])')
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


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
    return parse_delimited(path, text, frozenset(map(heading_key, headings)))


def is_json(path: str, text: str) -> bool:
    return path.lower().endswith((".json", ".jsonl", ".ndjson")) or _JSON_START.match(text) is not None


def read_text(path: str) -> str:
    r"""Reads UTF-8, UTF-16 or UTF-32, and ends every line with `\n`."""
    try:
        data = storage.read(storage.absolute(path))
    except (FileNotFoundError, NotADirectoryError):
        raise UsageError(f"{path}: no such file.") from None
    except IsADirectoryError:
        raise UsageError(f"{path} is a folder. Name the file in it.") from None
    except PermissionError:
        raise UsageError(f"{path}: no permission to read it.") from None
    if data.startswith(_WORKBOOK_STARTS):
        raise UsageError(f'{path} is a workbook or an archive, not text. Save the table as "CSV UTF-8".')
    try:
        return decode_text(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UsageError(
            f"{path}, line {line}: not {error.encoding.upper()} text, and a wrong guess at its encoding would garble "
            'names. Save it as UTF-8 (in Excel, "CSV UTF-8").'
        ) from None
