"""Compares two datasets source by source.

The indexes show which sources differ. Only their records are read, to tell a new label from another change, and to
recognise a file that has gone to the folder of another class or split. All of it is joined in a scratch database.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import repeat
from sqlite3 import Connection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash
from numpy.typing import NDArray

from shardwright.dataset.manifest import Manifest
from shardwright.dataset.reader import Dataset
from shardwright.formats.columns import as_list, with_columns
from shardwright.formats.scratch import scratch_database
from shardwright.formats.tfrecord import crc32c
from shardwright.formats.threads import map_requests
from shardwright.schemas.encoding.content import Content
from shardwright.schemas.encoding.wire import Feature, Features, parse

CHANGES = ("added", "removed", "changed", "relabelled", "moved")
"""What can have become of a source. One that has moved may also be changed or relabelled."""

_LABEL = re.compile(r"(^|[/_.])(labels?|label/index|class|class_id|class_name)$", re.IGNORECASE)
_QUICK_RECORDS, _QUICK_BYTES = 50_000, 1 << 30
_BUCKETS = 1 << 18
_ODD = np.uint64(0x9E3779B97F4A7C15)  # Multiplying by it spreads a change in any bit upwards.

# A source has one split, but for equal rows without a key. Of those, `min` and `max` show any change.
_FIND_DIFFERING = """
    CREATE TABLE differing AS
    SELECT id AS old_id, id AS new_id,
        min(name) FILTER (WHERE NOT is_new) AS old_name, min(name) FILTER (WHERE is_new) AS new_name,
        min(split) FILTER (WHERE NOT is_new) AS old_split, max(split) FILTER (WHERE is_new) AS new_split,
        min(split) FILTER (WHERE NOT is_new) != min(split) FILTER (WHERE is_new)
            OR max(split) FILTER (WHERE NOT is_new) != max(split) FILTER (WHERE is_new) AS has_moved,
        sum(iif(is_new, crc + 1, -crc - 1)) != 0 AS has_changed
    FROM records GROUP BY id HAVING has_moved OR has_changed
"""
_FIND_WANTED = """
    CREATE TABLE wanted AS SELECT is_new, split, number, id, size FROM records WHERE id IN (
        SELECT old_id FROM differing WHERE iif(old_name IS NULL OR new_name IS NULL, :may_pair, has_changed AND :labels)
    )
"""
# A removed source and an added one are one and the same if they differ only in name, labels and split.
_PAIR = """
    CREATE TABLE sources AS SELECT is_new, id, sum(content) AS content, json_group_array(DISTINCT labels) AS labels
    FROM (SELECT * FROM contents ORDER BY is_new, id, labels) GROUP BY is_new, id;
    CREATE INDEX by_id ON sources (is_new, id);
    CREATE TABLE single AS
    SELECT *, row_number() OVER (PARTITION BY is_new, content ORDER BY coalesce(old_name, new_name)) AS place
    FROM differing JOIN sources ON id = old_id WHERE old_name IS NULL OR new_name IS NULL;
    CREATE TABLE pairs AS
    SELECT old.id AS old_id, new.id AS new_id, old.old_name, new.new_name, old.old_split, new.new_split,
        old.old_split != new.new_split AS has_moved, FALSE
    FROM single AS old JOIN single AS new USING (content, place)
    WHERE new.is_new AND NOT old.is_new AND (old.old_split != new.new_split OR old.labels != new.labels);
    DELETE FROM differing WHERE old_id IN (SELECT old_id FROM pairs UNION SELECT new_id FROM pairs);
    INSERT INTO differing SELECT * FROM pairs;
    CREATE VIEW changes AS
    SELECT coalesce(new_name, old_name) AS name, iif(old_id != new_id, old_name, NULL) AS former_name,
        old_split, new_split, old.labels AS old_labels, new.labels AS new_labels,
        old_name IS NULL AS added, new_name IS NULL AS removed, has_moved AS moved,
        old.labels != new.labels AS relabelled,
        has_changed AND old_name NOTNULL AND new_name NOTNULL AND old.labels IS new.labels AS changed
    FROM differing
    LEFT JOIN sources AS old ON old.is_new = 0 AND old.id = old_id
    LEFT JOIN sources AS new ON new.is_new = 1 AND new.id = new_id;
"""


@dataclass(frozen=True, slots=True)
class SourceChange:
    """Says how a source stands in each dataset. What it lacks in one of them is None.

    Attributes:
        former_source: Its name in the old dataset, where it was recognised by its contents.
        old_labels: The names of its classes, or the values of its labels. Only a relabelled source has them.
    """

    source: str
    former_source: str | None
    old_split: str | None
    new_split: str | None
    old_labels: list[Any] | None = None
    new_labels: list[Any] | None = None


class Comparison:
    """Holds what differs between an old dataset and a new one.

    Attributes:
        settings: For each of `options`, `schema` and `classes`, the old and the new value of every name that differs.
        counts: The number of sources for each of `CHANGES`, and as `left_train` those that moved out of train.
        has_read_records: Whether relabelled sources were told apart. If not, they count under the other changes.
    """

    def __init__(self, old: "_Side", new: "_Side", database: Connection, *, quickly: bool) -> None:
        self._old, self._new, self._database = old, new, database
        self.settings = {part: _differences(values, new.settings[part]) for part, values in old.settings.items()}
        database.execute("CREATE TABLE records (is_new, id, name, split, number, crc, size)")
        database.execute("CREATE TABLE contents (is_new, id, content, labels)")
        if old.manifest.in_place().splits != new.manifest.in_place().splits:
            by_name = not (old.has_hashes and new.has_hashes)
            differs = old.bucket_sums(by_name) != new.bucket_sums(by_name)
            for is_new, side in enumerate((old, new)):
                rows = side.rows(by_name, differs)
                database.executemany(f"INSERT INTO records VALUES ({is_new}, ?, ?, ?, ?, ?, ?)", rows)
        database.execute(_FIND_DIFFERING)
        self.has_read_records = self._read_differing(quickly)
        database.executescript(_PAIR)
        totals = ", ".join(f"total({each})" for each in (*CHANGES, "moved AND old_split = 'train'"))
        found = database.execute(f"SELECT {totals} FROM changes").fetchone()
        self.counts = dict(zip((*CHANGES, "left_train"), map(int, found), strict=True))

    @property
    def is_equal(self) -> bool:
        return not any([*self.counts.values(), *self.settings.values()])

    def sources(self, change: str) -> Iterator[SourceChange]:
        """Yields the sources that have one of `CHANGES`, in the order of their names."""
        columns = "name, former_name, old_split, new_split, old_labels, new_labels"
        for *placed, old, new in self._database.execute(f"SELECT {columns} FROM changes WHERE {change} ORDER BY 1"):
            labels = [self._old.name_labels(old), self._new.name_labels(new)] if change == "relabelled" else []
            yield SourceChange(*placed, *labels)

    def _read_differing(self, quickly: bool) -> bool:
        """Fills the table `contents`. Returns False where that would not be quick, and must be."""
        database, sides = self._database, (self._old, self._new)
        (may_pair,) = database.execute("SELECT max(old_name ISNULL) AND max(new_name ISNULL) FROM differing").fetchone()
        database.execute(_FIND_WANTED, {"may_pair": may_pair, "labels": any(side.may_have_labels for side in sides)})
        records, size = database.execute("SELECT count(*), total(size) FROM wanted").fetchone()
        if quickly and (records > _QUICK_RECORDS or size > _QUICK_BYTES):
            return False
        for is_new, side in enumerate(sides):
            for split, dataset in side.splits.items():
                query = "SELECT id, number FROM wanted WHERE is_new = ? AND split = ? ORDER BY number"
                described = map_requests(dataset.describe, database.execute(query, (is_new, split)), dataset.path)
                database.executemany(f"INSERT INTO contents VALUES ({is_new}, ?, ?, ?)", described)
        return True


@contextmanager
def compare(
    old_path: str, old: Manifest, new_path: str, new: Manifest, *, quickly: bool = False
) -> Iterator[Comparison]:
    """Compares the datasets in two folders. With `quickly`, it reads the differing records only if they are few."""
    with scratch_database() as database:
        yield Comparison(_Side(old_path, old), _Side(new_path, new), database, quickly=quickly)


def _differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    return {name: (old.get(name), new.get(name)) for name in sorted({*old, *new}) if old.get(name) != new.get(name)}


class _Side:
    """One of the two datasets."""

    def __init__(self, path: str, manifest: Manifest) -> None:
        self.manifest = manifest
        self.splits = {name: _Split(path, manifest, name) for name in manifest.splits}
        self.settings = {
            "options": {"kind": manifest.kind, "compression": manifest.compression, **manifest.options},
            "schema": json.loads(json.dumps(manifest.record_schema or {})),  # A new one may still hold tuples.
            "classes": manifest.classes,
        }
        self._class_names = {number: name for name, number in manifest.classes.items()}

    @property
    def has_hashes(self) -> bool:
        """An older index has neither the records' CRCs nor the rows' hashes."""
        return not any(next(split.read_index(["crc"]))["crc"].null_count for split in self.splits.values())

    @property
    def may_have_labels(self) -> bool:
        return not self.settings["schema"] or any(map(_LABEL.search, self.settings["schema"]))

    def bucket_sums(self, by_name: bool) -> NDArray[np.uint64]:
        """Adds up a hash of each record by its source's bucket. Where the sums agree, so do the sources."""
        sums = np.zeros(_BUCKETS, np.uint64)
        for split, rows in self._records(by_name):
            ids, salt = rows["id"].to_numpy(), np.uint64(xxhash.xxh3_64_intdigest(split.encode()))
            mixed = (ids ^ salt ^ rows["crc"].to_numpy()) * _ODD
            np.add.at(sums, ids % _BUCKETS, (mixed ^ (mixed >> np.uint64(32))) * _ODD)
        return sums

    def rows(self, by_name: bool, is_wanted: NDArray[np.bool_]) -> Iterator[tuple[Any, ...]]:
        """Yields a row of the table `records` for each record in the wanted buckets."""
        for split, records in self._records(by_name):
            rows = records.filter(is_wanted[records["id"].to_numpy() % _BUCKETS])
            ids, numbers = rows["id"].to_numpy().view(np.int64).tolist(), ("number", "crc", "size")
            columns = (rows[name].to_numpy().tolist() for name in numbers)
            yield from zip(ids, as_list(rows["source"]), repeat(split), *columns, strict=False)

    def _records(self, by_name: bool) -> Iterator[tuple[str, pa.Table]]:
        """Yields the index with each record's `number` and its source's `id`, which for a row may be its hash."""
        for name, split in self.splits.items():
            first, stored = 0, split.read_stored(range(len(split)))
            for rows in split.read_index(["source", "row_hash", "crc", "size"]):
                names = as_list(rows["source"].cast(pa.large_binary()))
                ids = pa.array(np.fromiter(map(xxhash.xxh3_64_intdigest, names), np.uint64))
                if rows["crc"].null_count:
                    rows = with_columns(rows, crc=pa.array([crc32c(next(stored)[1]) for _ in names], pa.uint32()))
                ids = ids if by_name else pc.coalesce(rows["row_hash"], ids)
                yield name, with_columns(rows, id=ids, number=np.arange(first, first + len(rows)))
                first += len(rows)

    def name_labels(self, stored: str) -> list[Any]:
        """Takes the distinct labels of a source's records, as the table `sources` has them."""
        values = (value for labels in json.loads(stored) for value in json.loads(labels))
        return list(dict.fromkeys(self._class_names.get(value, value) for value in values))


class _Split(Dataset):
    """Gives a record's features as they are stored, since decoding its pictures would tell nothing more."""

    def decode(self, payload: bytes | memoryview) -> dict[str, Any]:
        return {"features": parse(payload)}

    def describe(self, wanted: tuple[int, int]) -> tuple[int, int, str]:
        """Takes a source's id and a record's number. Returns that id, a hash of all but the labels, and those."""
        source_id, number = wanted
        features: Features = self[number]["features"]
        context = {name: [feature] for name, feature in features.context.items()}
        labels = [
            value
            for name, steps in (context | features.sequences).items()
            if _LABEL.search(name)
            for value in _plain_values(steps)
        ]
        rest = Features(
            {name: feature for name, feature in features.context.items() if not self._is_label(name, feature)},
            {name: steps for name, steps in features.sequences.items() if not _LABEL.search(name)},
        )
        content = int.from_bytes(Content(rest).digest()[:5])  # So short that SQLite can add up those of a source.
        return source_id, content, json.dumps(labels)

    def _is_label(self, name: str, feature: Feature) -> bool:
        """A feature that spells out the class is one too."""
        if _LABEL.search(name):
            return True
        is_short_text = feature.type == "bytes" and all(len(value) < 1000 for value in feature.values)
        return is_short_text and all(value in self.manifest.classes for value in _plain_values([feature]))


def _plain_values(features: list[Feature]) -> Iterator[Any]:
    for feature in features:
        if feature.type == "bytes":
            yield from (bytes(value).decode(errors="backslashreplace") for value in feature.values)
        else:
            yield from np.asarray(feature.values).tolist()
