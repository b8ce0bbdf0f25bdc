"""Finds records with equal content in two splits, by hashes that wait on disk so that memory stays flat."""

import hashlib
import struct
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.dataset.check.report import LISTED_PER_FILE, Fault, Report
from shardwright.schemas.encoding.features import Feature, Features

ROWS_IN_MEMORY = 250_000
DISTINCTIVE_BYTES = 256
"""Two records with this much content are not equal by chance."""

_PACKED = struct.Struct("<16sqq?")
_SPILLED = np.dtype([("hash", "S16"), ("record", "<i8"), ("offset", "<i8"), ("distinctive", "?")])
_ROW = np.dtype([*_SPILLED.descr, ("file", "<i4")])
_BYTES_OF_A_NUMBER = {"float": 4, "int64": 1}  # Most integers are small.

_Rows = NDArray[Any]


@dataclass(frozen=True, slots=True)
class Place:
    """A file is compared with the other splits of its dataset. Files outside any dataset count as one more."""

    dataset: str | None
    split: str


@dataclass(frozen=True, slots=True)
class Spill:
    """The scratch file that holds the fingerprints of records of `file`."""

    path: str
    file: str
    place: Place


def fingerprint(features: Features, record: int, offset: int, is_built_in: bool) -> bytes:
    """A row of a spill. `filename` says where a record came from, so it is left out if the rest tells records apart."""
    digest = hashlib.sha256()
    size = 0
    context = {name: [feature] for name, feature in features.context.items() if name != "filename"}
    for section in (context, features.sequences):
        digest.update(b"%d:" % len(section))
        for name in sorted(section):
            digest.update(b"%a%d:" % (name, len(section[name])))
            size += sum(_hash_list(digest, feature) for feature in section[name])
    distinctive = is_built_in or size >= DISTINCTIVE_BYTES
    if not distinctive and "filename" in features.context:
        _hash_list(digest, features.context["filename"])
    return _PACKED.pack(digest.digest(), record, offset, distinctive)


def _hash_list(digest: Any, feature: Feature) -> int:
    if not (count := len(feature.values)):
        digest.update(b"empty")
        return 0
    digest.update(b"%a%d:" % (feature.type, count))
    if feature.type != "bytes":
        digest.update(feature.values.tobytes())
        return count * _BYTES_OF_A_NUMBER[str(feature.type)]
    for value in feature.values:
        digest.update(b"%d:" % len(value))
        digest.update(value)
    return sum(map(len, feature.values))


def check_twins(spills: Sequence[Spill], report: Report) -> None:
    """Adds a fault for each record that an earlier split holds too, or a note where small ones may match by nature.

    That is where they have keys of their own, or repeat within their splits about as often as across them.
    """
    for dataset in dict.fromkeys(spill.place.dataset for spill in spills):
        found = _Comparison([spill for spill in spills if spill.place.dataset == dataset])
        by_nature = dataset is not None or 2 * found.small_repeats >= found.small_shared
        for twins in [found.large] if by_nature else [found.large, found.small]:
            report.add(map(found.fault, twins.first))
            report.fault_count += twins.count - len(twins.first)
        if by_nature and found.small.count:
            report.notes.append(
                "Small records that equal one of another split, as rows with few distinct values do: "
                f"{found.small.count:,}. The first is {found.fault(found.small.first[0])}."
            )


@dataclass(frozen=True, order=True)
class _Twin:
    """A record, and the first that it equals. Files are numbered in the order of their splits."""

    file: int
    record: int
    offset: int
    original_file: int
    original_record: int


@dataclass
class _Twins:
    """Records that equal one of an earlier split: their count, and the first few."""

    count: int = 0
    first: list[_Twin] = field(default_factory=list)

    def add(self, rows: _Rows, originals: _Rows) -> None:
        self.count += len(rows)
        earliest = _in_order(rows)[:LISTED_PER_FILE]
        for row, original in zip(rows[earliest], originals[earliest], strict=True):
            self.first.append(_Twin(*row[["file", "record", "offset"]].item(), *original[["file", "record"]].item()))
        self.first = sorted(self.first)[:LISTED_PER_FILE]


class _Comparison:
    """The twins among some splits, with `train` as the earliest.

    Attributes:
        small_repeats: Small records that equal an earlier one of their own split.
        small_shared: Distinct small records that are in two splits.
    """

    def __init__(self, spills: Sequence[Spill]) -> None:
        self._split_of = {spill.file: spill.place.split for spill in spills}
        splits = sorted(set(self._split_of.values()), key=lambda split: (split != "train", split))
        self._files = sorted(self._split_of, key=lambda file: splits.index(self._split_of[file]))
        self._split_numbers = np.array([splits.index(self._split_of[file]) for file in self._files])
        self.large, self.small = _Twins(), _Twins()
        self.small_repeats = self.small_shared = 0
        for share in _shares(spills, {file: number for number, file in enumerate(self._files)}):
            self._compare(share)

    def _compare(self, share: Path) -> None:
        firsts = _first_of_each_hash(share)
        is_shared = np.zeros(len(firsts), bool)
        for rows in _chunks(share, _ROW):
            places = np.searchsorted(firsts["hash"], rows["hash"])
            originals, is_large = firsts[places], rows["distinctive"]
            crosses = self._split_numbers[rows["file"]] != self._split_numbers[originals["file"]]
            self.large.add(rows[crosses & is_large], originals[crosses & is_large])
            self.small.add(rows[crosses & ~is_large], originals[crosses & ~is_large])
            is_shared[places[crosses & ~is_large]] = True
            self.small_repeats += int((~crosses & ~is_large).sum())
        self.small_repeats -= int((~firsts["distinctive"]).sum())  # Each was counted as a repeat of itself.
        self.small_shared += int(is_shared.sum())

    def fault(self, twin: _Twin) -> Fault:
        own, other = self._files[twin.file], self._files[twin.original_file]
        message = (
            f"it is in split {self._split_of[own]!r}, and identical to record {twin.original_record} of {other} "
            f"in split {self._split_of[other]!r}"
        )
        return Fault(own, message, twin.record, twin.offset)


def _in_order(rows: _Rows) -> NDArray[np.intp]:
    return np.lexsort((rows["record"], rows["file"]))


def _first_of_each_hash(share: Path) -> _Rows:
    """Sorted by hash."""
    firsts = np.empty(0, _ROW)
    for rows in _chunks(share, _ROW):
        both = np.concatenate([firsts, rows])
        both = both[_in_order(both)]
        firsts = both[np.unique(both["hash"], return_index=True)[1]]
    return firsts


def _shares(spills: Sequence[Spill], file_numbers: Mapping[str, int]) -> Iterator[Path]:
    """Deals the rows out to files by their hashes, so that the distinct hashes of each fit in memory."""
    count = sum(Path(spill.path).stat().st_size for spill in spills) // _SPILLED.itemsize // ROWS_IN_MEMORY + 1
    with tempfile.TemporaryDirectory() as scratch:
        for spill in spills:
            for spilled in _chunks(Path(spill.path), _SPILLED):
                rows = np.empty(len(spilled), _ROW)
                rows[list(_SPILLED.names or ())] = spilled
                rows["file"] = file_numbers[spill.file]
                shares = spilled["hash"].copy().view("<u4")[::4] % count  # by the first four bytes of each
                for share in np.unique(shares):
                    with Path(scratch, str(share)).open("ab") as file:
                        file.write(rows[shares == share].tobytes())
        yield from sorted(Path(scratch).iterdir())


def _chunks(path: Path, dtype: np.dtype[Any]) -> Iterator[_Rows]:
    with path.open("rb") as file:
        while data := file.read(ROWS_IN_MEMORY * dtype.itemsize):
            yield np.frombuffer(data, dtype)
