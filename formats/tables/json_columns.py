"""Reads some members of a JSON list of objects as Arrow columns, a few megabytes at a time.

No Python object is made for a row, so a list of millions takes seconds. The objects must hold no other objects.
"""

import re
from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.json

from shardwright.formats import BadInput, storage
from shardwright.formats.inputs import decode_pieces, encoding_of, rejecting_unavailable

_PIECE_BYTES = 4 << 20
_BETWEEN_OBJECTS = re.compile(r'\}\s*,\s*(?=\{\s*")')  # A quote inside a string would have a backslash before it.


def read_json_columns(path: str, name: str, columns: pa.Schema) -> Iterator[pa.Table]:
    """Yields at least one table. An absent member is null. A fault raises `BadInput`, which calls the file `name`."""
    with rejecting_unavailable(name), storage.open(path) as file:
        encoding = encoding_of(name, file.read(4))
        file.seek(0)
        held = ""
        for piece in decode_pieces(name, iter(partial(file.read, _PIECE_BYTES), b""), encoding):
            if border := _BETWEEN_OBJECTS.search(piece):
                yield _parse(name, f"{held}{piece[: border.start()]}}}]", columns)
                held = f"[{piece[border.end() :]}"
            elif len(held := held + piece) > 8 * _PIECE_BYTES:
                raise BadInput("undecodable", f"{name} is not a JSON list of small objects.")
        yield _parse(name, held, columns)


def _parse(name: str, text: str, columns: pa.Schema) -> pa.Table:
    """Arrow reads only objects at the top, so the list becomes the one member of an object."""
    data = f'{{"rows": {text}}}'.encode()
    parsing = pyarrow.json.ParseOptions(pa.schema({"rows": pa.list_(pa.struct(columns))}), True, "ignore")
    try:
        parsed = pyarrow.json.read_json(pa.BufferReader(data), pyarrow.json.ReadOptions(False, len(data) + 1), parsing)
    except pa.ArrowInvalid as error:
        fault = re.sub(r"^JSON parse error: |\.? in row [0-9]+$|/rows/\[\]/", "", str(error)).rstrip(".")
        raise BadInput("undecodable", f"{name} is cut off, or is not a JSON list of such objects: {fault}.") from None
    if parsed["rows"].null_count:
        raise BadInput("undecodable", f"{name} is cut off, or is not a JSON list of such objects: it is null.")
    return pa.Table.from_struct_array(parsed["rows"].combine_chunks().flatten())
