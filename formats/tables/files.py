"""Tables of any size, read in batches: text with a separator, JSON Lines and Parquet."""

from collections.abc import Collection

from shardwright.formats.inputs import input_bytes
from shardwright.formats.tables import is_json
from shardwright.formats.tables.delimited_file import DelimitedFile
from shardwright.formats.tables.json_lines import JsonLinesFile
from shardwright.formats.tables.layout import HEAD_BYTES
from shardwright.formats.tables.parquet import ParquetFile
from shardwright.formats.tables.rows import RowFile
from shardwright.formats.tables.text_file import TextFile

EXTENSIONS = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".pq")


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
    text, head = TextFile.open(path, start, encoding)
    return JsonLinesFile.open(text, head) if is_json(path, head) else DelimitedFile.open(text, head, headings, decimal)
