"""Tables of any size, read in batches: text with a separator, JSON Lines and Parquet."""

from collections.abc import Collection

from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import input_bytes, name_of
from shardwright.formats.tables import is_json
from shardwright.formats.tables.delimited import DelimitedFile
from shardwright.formats.tables.json_lines import JsonLinesFile
from shardwright.formats.tables.parquet import ParquetFile
from shardwright.formats.tables.rows import RowFile
from shardwright.formats.tables.text import HEAD_BYTES, TextFile

EXTENSIONS = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".pq")
_PACKED_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b")


def open_rows(
    path: str, headings: Collection[str] = (), encoding: str | None = None, decimal: str | None = None
) -> RowFile:
    """Looks at the start of a file. Raises `BadInput` where it is no table.

    Args:
        headings: The columns that the caller expects, which help to tell the header from a title.
    """
    start = input_bytes(path, HEAD_BYTES)
    if start.startswith(b"PAR1") or path.lower().endswith((".parquet", ".pq")):
        return ParquetFile.open(path)
    if start.startswith(_PACKED_STARTS):
        raise BadInput("undecodable", f'{name_of(path)} is a workbook or an archive. Unpack it, or save "CSV UTF-8".')
    text, head = TextFile.open(path, start, encoding)
    return JsonLinesFile.open(text, head) if is_json(path, head) else DelimitedFile.open(text, head, headings, decimal)
