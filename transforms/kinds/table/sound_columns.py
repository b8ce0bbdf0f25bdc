"""Finds the columns of a table that name or hold sound files, so that `--audio` needs no schema."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from shardwright.formats import BadInput, UsageError, storage
from shardwright.formats.names import is_sound
from shardwright.formats.tables.rows import cells_of
from shardwright.transforms.kinds.table.table import Table, locate, resolve

_ROWS_TRIED = 20
_USUAL_FOLDERS = ("", "audio/", "clips/", "wavs/", "wav/", "../audio/")
_EMBEDDED = "audio.bytes"  # As Hugging Face's Parquet files have it.


def with_sound(declared: Mapping[str, Any], tables: Sequence[Table], rate: int) -> dict[str, Any]:
    """Adds the field `audio` to a declaration, or `COLUMN_audio` for each of several columns."""
    found = dict(sound_columns(declared, tables))
    if not found:
        raise UsageError(
            "--audio: no column holds the names of sound files with their extensions. "
            "Declare one in --schema, as in audio: {type: sound, rate: 16000, column: id, path: wavs}."
        )
    fields = {name: field for name, field in declared.items() if name != _EMBEDDED}
    is_plain = len(found) == 1 and ("audio" in found or "audio" not in declared)
    for column, folder in found.items():
        field = {"type": "sound", "rate": rate, "column": column, **({"path": folder} if folder else {})}
        fields["audio" if is_plain else f"{column}_audio"] = field
    return fields


def sound_columns(declared: Mapping[str, Any], tables: Sequence[Table]) -> Iterator[tuple[str, str]]:
    """Yields each such column, with the folder that its paths start from. The first rows that can be read decide."""
    for table in tables:
        with suppress(BadInput):
            if (batch := next(filter(len, table.batches()), None)) is None:
                continue
            for name, field in declared.items():
                if field["type"] == "bytes" and name == _EMBEDDED:
                    yield name, ""
                elif field["type"] == "text" and _EMBEDDED not in declared:
                    cells = [cell for cell in cells_of(table.column(batch, name)[:_ROWS_TRIED]) if cell]
                    if cells and all(isinstance(cell, str) and is_sound(cell) for cell in cells):
                        yield name, next((each for each in _USUAL_FOLDERS if _holds_any(table, each, cells)), "")
            return


def _holds_any(table: Table, folder: str, cells: Sequence[str]) -> bool:
    top = resolve(posixpath.dirname(table.path), folder)
    for cell in cells:
        with suppress(BadInput):
            if storage.stat(locate(top, cell)):
                return True
    return False
