"""Finds records with equal content in two splits, by hashes that wait on disk so that memory stays flat."""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from shardwright.dataset.check.repeats import repeated_hashes
from shardwright.dataset.check.report import LISTED_PER_FILE, Fault, Report
from shardwright.dataset.check.rows import SoundRows
from shardwright.formats.columns import Positions, as_list
from shardwright.formats.scratch import scratch_database
from shardwright.formats.tfrecord import expand
from shardwright.schemas.encoding.content import DISTINCTIVE_BYTES, ORIGIN, Content
from shardwright.schemas.encoding.wire import Features, serialize

_ROW = np.dtype([("hash", "V16"), ("record", np.int64), ("offset", np.int64), ("distinctive", np.bool_)])
_ROWS_AT_ONCE = 16384

# Files are numbered in the order of their splits, so the least `place` of a hash is its original.
_RECORDS_PER_FILE = 1 << 40
_FIND_REPEATS = """
    CREATE TABLE repeats AS
    SELECT hash, place, offset, distinctive, original, split > first_split AS crosses
    FROM records JOIN (
        SELECT hash, min(place) AS original, min(split) AS first_split FROM records GROUP BY hash HAVING count(*) > 1
    ) USING (hash)
    WHERE place > original
"""


@dataclass(frozen=True, slots=True)
class DatasetSplit:
    """A file is compared with the other splits of its dataset. Files outside any dataset count as one more."""

    dataset: str | None
    split: str


@dataclass(frozen=True, slots=True)
class FingerprintFile:
    """The scratch file in which a worker hands over the fingerprints of records of `file`."""

    path: str
    file: str
    place: DatasetSplit


def fingerprint(features: Features, record: int, offset: int, is_built_in: bool, is_flat: bool) -> bytes:
    """Returns a row of a `FingerprintFile`. `filename` is left out of the hash if the rest tells records apart.

    Where the schema `is_flat`, the hash is that of `fingerprint_rows`, as other shards may be checked in bulk.
    """
    content = Content(features)
    distinctive = is_built_in or content.is_distinctive
    if not distinctive and ORIGIN in features.context:
        content.add(ORIGIN, features.context[ORIGIN])
    digest = xxhash.xxh3_128_digest(b"".join(expand(serialize(features)))) if is_flat else content.digest()
    return np.array((digest, record, offset, distinctive), _ROW).tobytes()


def fingerprint_rows(rows: SoundRows, first_record: int) -> bytes:
    spilled = np.empty(len(rows.payloads), _ROW)
    spilled["hash"] = np.frombuffer(b"".join(map(xxhash.xxh3_128_digest, as_list(rows.payloads))), _ROW["hash"])
    spilled["record"] = first_record + np.arange(len(spilled))
    spilled["offset"] = rows.offsets
    spilled["distinctive"] = rows.content_bytes >= DISTINCTIVE_BYTES
    return spilled.tobytes()


def check_duplicates(files: Sequence[FingerprintFile], report: Report) -> None:
    """Adds a fault for each record that an earlier split holds too, or a note where small ones may match by nature.

    That is where they have keys of their own, or repeat within their splits about as often as across them.
    """
    for dataset in dict.fromkeys(each.place.dataset for each in files):
        with scratch_database() as database:
            found = _Comparison(
                database,
                [each for each in files if each.place.dataset == dataset],
            )
            by_nature = dataset is not None or found.small_ones_repeat_by_nature()
            for distinctive in [True] if by_nature else [True, False]:
                report.add(listed := found.first_faults(distinctive=distinctive))
                report.fault_count += found.count(distinctive=distinctive) - len(listed)
            if by_nature and (small := found.count(distinctive=False)):
                report.notes.append(
                    "Small records that equal one of another split, as rows with few distinct values do: "
                    f"{small:,}. The first is {found.first_faults(distinctive=False)[0]}."
                )


class _Comparison:
    """The records that repeat an earlier one among some splits, with `train` as the earliest."""

    def __init__(self, database: sqlite3.Connection, files: Sequence[FingerprintFile]) -> None:
        self._database = database
        self._split_of = {each.file: each.place.split for each in files}
        splits = sorted(set(self._split_of.values()), key=lambda split: (split != "train", split))
        self._files = sorted(self._split_of, key=lambda file: splits.index(self._split_of[file]))
        first_places = {file: number * _RECORDS_PER_FILE for number, file in enumerate(self._files)}
        database.execute("CREATE TABLE records (split, hash, place, offset, distinctive)")
        # Few records repeat, and only those need the database.
        repeated = Positions(repeated_hashes(_short_hashes(rows) for each in files for rows in _rows_of(each)))
        for each in files:
            values = f"{splits.index(each.place.split)}, ?, {first_places[each.file]} + ?, ?, ?"
            for rows in _rows_of(each):
                wanted = rows[repeated.of(_short_hashes(rows)) >= 0]
                database.executemany(f"INSERT INTO records VALUES ({values})", wanted.tolist())
        database.execute(_FIND_REPEATS)

    def count(self, *, distinctive: bool, crosses: bool = True) -> int:
        """Counts the records whose original is in an earlier split or, without `crosses`, in their own."""
        query = "SELECT count(*) FROM repeats WHERE distinctive = ? AND crosses = ?"
        return int(self._database.execute(query, (distinctive, crosses)).fetchone()[0])

    def small_ones_repeat_by_nature(self) -> bool:
        query = "SELECT count(DISTINCT hash) FROM repeats WHERE crosses AND NOT distinctive"
        shared: int = self._database.execute(query).fetchone()[0]
        return 2 * self.count(distinctive=False, crosses=False) >= shared

    def first_faults(self, *, distinctive: bool) -> list[Fault]:
        query = "SELECT place, offset, original FROM repeats WHERE distinctive = ? AND crosses ORDER BY place LIMIT ?"
        return [self._fault(*row) for row in self._database.execute(query, (distinctive, LISTED_PER_FILE))]

    def _fault(self, place: int, offset: int, original: int) -> Fault:
        file, record = divmod(place, _RECORDS_PER_FILE)
        original_file, original_record = divmod(original, _RECORDS_PER_FILE)
        own, other = self._files[file], self._files[original_file]
        message = (
            f"it is in split {self._split_of[own]!r}, and identical to record {original_record} of {other} "
            f"in split {self._split_of[other]!r}"
        )
        return Fault(own, message, record, offset)


def _rows_of(fingerprints: FingerprintFile) -> Iterator[NDArray[Any]]:
    with open(fingerprints.path, "rb") as file:
        while data := file.read(_ROWS_AT_ONCE * _ROW.itemsize):
            yield np.frombuffer(data, _ROW)


def _short_hashes(rows: NDArray[Any]) -> NDArray[np.uint64]:
    return np.frombuffer(rows["hash"].tobytes(), np.uint64)[::2]
