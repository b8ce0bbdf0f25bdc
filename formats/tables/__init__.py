"""Tables, however they were saved. `read_table` holds a list whole, and `files.open_rows` reads any size in batches."""

import re
from collections.abc import Iterable

from shardwright.formats import storage
from shardwright.formats.errors import BadInput, UsageError
from shardwright.formats.inputs import rejecting_unavailable
from shardwright.formats.tables.delimited import Row, split_rows, width_fault
from shardwright.formats.tables.json_rows import parse_json
from shardwright.formats.tables.layout import COMMENT, HEAD_BYTES, find_layout, heading_key, line_after
from shardwright.formats.tables.numbers import whole_number
from shardwright.formats.tables.table import Table
from shardwright.formats.text import decode, plain_lines

__all__ = ["Row", "Table", "heading_key", "is_json", "parse_table", "read_table", "read_text", "whole_number"]

_JSON_START = re.compile(r'\s*(\{\s*["}]|\[\s*[\[\]{"])')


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
    separator, header = find_layout(text[:HEAD_BYTES], headings)
    first, names = (line_after(header), header.cells) if header else (1, ())
    body = COMMENT.sub("", "".join(text.split("\n", first - 1)[first - 1 :]))
    table = Table(path, names, [row for row in split_rows(body, separator, first) if row.cells != names], separator)
    for row in table.rows:
        if row.fault or (header and len(row.cells) > len(names)):
            raise table.error(row, f"{row.fault or width_fault(row, len(names), separator)}.")
    return table


def is_json(path: str, text: str) -> bool:
    return path.lower().endswith((".json", ".jsonl", ".ndjson")) or _JSON_START.match(text) is not None


def read_text(path: str) -> str:
    r"""Reads a file that an option names, with `\n` at the end of every line."""
    try:
        with rejecting_unavailable(path):
            return plain_lines(decode(path, storage.read(storage.absolute(path))))
    except BadInput as error:
        raise UsageError(error.detail) from None
