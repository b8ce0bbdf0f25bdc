"""JSON Lines. Python parses each line, as Arrow would fail a whole block on one and read some texts as times."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa

from shardwright.formats.errors import BadInput
from shardwright.formats.inputs import name_of
from shardwright.formats.tables.json_rows import flatten
from shardwright.formats.tables.rows import Batch, Column, RowFile, Span
from shardwright.formats.tables.text_file import TextFile


@dataclass(frozen=True)
class JsonLinesFile(RowFile):
    text: TextFile

    lists_columns = False

    @classmethod
    def open(cls, text: TextFile, head: str) -> Self:
        if not (first := _parse(head, 1)) or head.lstrip().startswith("[\n"):
            raise BadInput("invalid", f"{name_of(text.path)} is not JSON Lines. Write one object on each line.")
        return cls(tuple(first.columns), "", text)

    def spans(self, most_rows: int) -> Iterator[Span]:
        return self.text.spans(most_rows)

    def batches(self, span: Span | None = None) -> Iterator[Batch]:
        for where, block in self.text.blocks(span):
            yield _parse(self.text.decode(where, block), where.first)


def _parse(text: str, first: int) -> Batch:
    numbers, rows, contents, faults = [], [], [], []
    decode = json.JSONDecoder().raw_decode
    for number, line in enumerate(map(str.strip, text.split("\n")), first):
        if not line:
            continue
        try:
            row, end = decode(line)
            if end < len(line) or not isinstance(row, dict):
                raise ValueError("a line must be one object, in { }")
            if "\\ud" in line or "\\uD" in line:
                json.dumps(row, ensure_ascii=False).encode()  # refuses half of a surrogate pair
            rows.append(dict(flatten(row)) if line.find("{", 1) > 0 else row)
        except (ValueError, RecursionError) as error:
            fault = f"{error.msg} at character {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            faults.append((number, f"not valid JSON Lines: {fault}"))
        else:
            numbers.append(number)
            contents.append(line)
    columns = {name: _column([row.get(name) for row in rows]) for name in dict.fromkeys(chain.from_iterable(rows))}
    return Batch(np.array(numbers, np.int64), columns, pa.array(contents, pa.string()), faults)


def _column(values: list[Any]) -> Column:
    """An array only where that changes no value, so that no row depends on its neighbours."""
    types = set(map(type, values)) - {type(None)}
    if types == {list}:
        types = set(map(type, chain.from_iterable(filter(None, values))))
    if len(types) == 1 and types <= {bool, int, float, str}:
        with suppress(OverflowError, pa.ArrowInvalid):
            return pa.array(values)
    return values
