"""Lists the records of all inputs in a scratch database, where they are compared, chosen and grouped by source."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.dataset.index_rows import each_row
from shardwright.formats import DataError, storage
from shardwright.formats.names import natural_key
from shardwright.formats.scratch import scratch_database
from shardwright.formats.threads import map_requests
from shardwright.schemas.encoding.wire import parse, serialize
from shardwright.transforms.hashing import hash64
from shardwright.transforms.kinds.records.copying import RecordAddress
from shardwright.transforms.kinds.records.merging import Input, Merge

_FROM_INDEX = ("key", "source", "shard", "offset", "length", "skip", "size", "crc")
_PLACE = ", ".join(f'"{column}"' for column in RecordAddress._fields)
_LEAKING = """
    SELECT source FROM records GROUP BY source HAVING min(split) != max(split) AND min(input) != max(input) LIMIT 1
"""
_SHARING_KEYS = f"""
    SELECT rowid, {_PLACE} FROM records WHERE key IN (SELECT key FROM records GROUP BY key HAVING count(*) > 1)
    ORDER BY key, input
"""
_CLASHING = """
    SELECT id, key FROM (
        SELECT id, key, row_number() OVER (PARTITION BY numbers.number ORDER BY split = 'train', input, key) AS rank
        FROM numbers JOIN records ON id = records.rowid
    ) WHERE rank > 1 ORDER BY key
"""
_EXACT_IN_32_BITS = 1 << 24  # Evaluations pass such numbers through floats.


class Catalogue:
    """Holds a row for each record of some `splits` of the inputs, under the key and source that it is to have."""

    def __init__(self, merged: Merge, splits: Sequence[str]) -> None:
        self._merged, self._inputs = merged, merged.inputs
        self._database = (held := ExitStack()).enter_context(scratch_database())
        weakref.finalize(self, held.close)
        self._database.create_function("natural_key", 1, natural_key, deterministic=True)
        columns = ", ".join(f'"{column}"' for column in _FROM_INDEX)
        self._database.execute(f"CREATE TABLE records (input, split, number, {columns}, new_number)")
        for number, own in enumerate(merged.inputs):
            for split in (name for name in splits if name in own.manifest.splits):
                self._database.executemany(
                    f"INSERT INTO records VALUES ({', '.join('?' * 12)})", _rows(number, own, split)
                )

    def remove_repeats(self, *, keeps_splits: bool) -> int:
        """Keeps a record that several inputs have only once, and returns how many were left out.

        Raises `DataError` for different records under one key and, if it `keeps_splits`, for a source in two.
        """
        self._database.execute("CREATE TABLE repeats (id)")
        rows = ((id, RecordAddress(*place)) for id, *place in self._database.execute(_SHARING_KEYS))
        for _, sharing in groupby(rows, lambda row: row[1].key):
            (_, first), *others = sharing
            for id, other in others:
                self._require_same(first, other)
                self._database.execute("INSERT INTO repeats VALUES (?)", [id])
        if keeps_splits:
            self._require_one_split_each()
        return self._database.execute("DELETE FROM records WHERE rowid IN repeats").rowcount

    def separate_numbers(self, field: str) -> int:
        """Reads every record, and gives a new number to each that shares its own. Returns how many those are.

        Those in train give way first, since an evaluation may look the others up in their annotation file.
        """

        def numbered(row: Sequence[Any]) -> tuple[int, bytes]:
            return row[0], parse(RecordAddress(*row[1:]).read(self._merged)).single(field, "bytes")

        database = self._database
        database.execute("CREATE TABLE numbers (id, number)")
        rows = database.execute(f"SELECT rowid, {_PLACE} FROM records")
        database.executemany("INSERT INTO numbers VALUES (?, ?)", map_requests(numbered, rows, self._inputs[0].path))
        database.execute("CREATE INDEX by_number ON numbers (number)")
        database.execute(f"CREATE TABLE clashing AS {_CLASHING}")
        limit = max(_EXACT_IN_32_BITS, 2 * self._count("records"))
        for id, key in database.execute("SELECT id, key FROM clashing"):
            number = hash64(key) % limit
            while database.execute("SELECT 1 FROM numbers WHERE number = ?", [b"%d" % number]).fetchone():
                number = (number + 1) % limit
            database.execute("INSERT INTO numbers VALUES (?, ?)", [id, b"%d" % number])
            database.execute("UPDATE records SET new_number = ? WHERE rowid = ?", [number, id])
        return self._count("clashing")

    def keep(self, is_wanted: Callable[[str, str], bool]) -> int:
        """Keeps the records whose key and source are wanted, and returns their number."""
        self._database.create_function("is_wanted", 2, is_wanted, deterministic=True)
        self._database.execute("DELETE FROM records WHERE NOT is_wanted(key, source)")
        return self._count("records")

    def keep_first(self, count: int) -> None:
        """Keeps the first records in the natural order of their keys."""
        first = "SELECT rowid FROM records ORDER BY natural_key(key) LIMIT ?"
        self._database.execute(f"DELETE FROM records WHERE rowid NOT IN ({first})", [count])

    def by_source(self) -> Iterator[tuple[str, str, tuple[RecordAddress, ...]]]:
        """Yields each source's name and split, with its records in order of time."""
        rows = self._database.execute(f"SELECT source, split, {_PLACE} FROM records ORDER BY source")
        for source, group in groupby(rows, lambda row: row[0]):
            own = list(group)
            places = [RecordAddress(*row[2:]) for row in own]
            if len(places) > 1:
                places.sort(key=lambda place: natural_key(place.key))
            yield source, own[0][1], tuple(places)

    def kept_in(self, input: int, split: str) -> NDArray[np.bool_]:
        """Marks the records of one input's split that are still listed."""
        kept = np.zeros(self._inputs[input].manifest.splits[split].records, bool)
        rows = self._database.execute("SELECT number FROM records WHERE input = ? AND split = ?", [input, split])
        kept[np.fromiter((number for (number,) in rows), np.int64)] = True
        return kept

    def _count(self, table: str) -> int:
        return int(self._database.execute(f"SELECT count(*) FROM {table}").fetchone()[0])

    def _require_same(self, first: RecordAddress, other: RecordAddress) -> None:
        """Records are read only if their checksums do not settle it, as where a class had two ids."""
        one, two = self._inputs[first.input], self._inputs[other.input]
        if first.crc is not None and (first.crc, first.size, one.identity) == (other.crc, other.size, two.identity):
            return
        payloads = first.read(self._merged), other.read(self._merged)
        if payloads[0] != payloads[1] and serialize(parse(payloads[0])) != serialize(parse(payloads[1])):
            raise DataError(
                f"{one.name} and {two.name} have different records under the key {first.key}. If those are different "
                "things with one name, add --prefix. If one is out of date, build it again or leave that source out."
            )

    def _require_one_split_each(self) -> None:
        if leak := self._database.execute(_LEAKING).fetchone():
            found = self._database.execute("SELECT split, min(input) FROM records WHERE source = ? GROUP BY 1", leak)
            places = " and in ".join(f"{split} of {self._inputs[input].name}" for split, input in found)
            raise DataError(
                f"The source {leak[0]} is in {places}, which would leak. Leave it out with --exclude, or draw all "
                "splits anew with --resplit and --splits. If those are different things with one name, add --prefix."
            )


def _rows(number: int, input: Input, split: str) -> Iterator[tuple[object, ...]]:
    info = input.manifest.splits[split]
    paths = {shard.published_path: shard.path for shard in info.shards}
    rows = each_row(storage.join(input.path, info.index.path), _FROM_INDEX, split=info)
    for place, (key, source, shard, *rest) in enumerate(rows):
        if shard not in paths:
            raise DataError(f"The index of {input.path} names the shard {shard}, which its manifest does not list.")
        yield number, split, place, input.prefix + key, input.prefix + source, paths[shard], *rest, None
