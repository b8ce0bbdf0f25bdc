"""Makes the report from the fingerprints of a whole dataset."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.dataset.audit.compare import LEAST_STRETCH
from shardwright.dataset.audit.fields import AuditedFields
from shardwright.dataset.audit.fingerprints import Fingerprints
from shardwright.dataset.audit.matches import find_matches
from shardwright.dataset.audit.report import ClassGap, DeadSource, Pair, Place, Report
from shardwright.dataset.audit.tasks import AuditTask
from shardwright.dataset.reader import Dataset
from shardwright.formats.names import natural_key

_OF_ITS_SHARE = 0.25  # A class is scarce with less than this of the records that the split's size would give it,
_OF_A_USUAL_CLASS = 0.1  # or than this of the split's median class.
_MOST_UNNAMED_CLASSES = 100  # More numbers than this, and than half the records, are a quantity and not classes.


def make_report(splits: Sequence[Dataset], fields: AuditedFields, tasks: Sequence[AuditTask], threads: int) -> Report:
    """Takes the splits in the order in which they give way in a leak, and the tasks that fingerprinted them."""
    with Fingerprints(tasks) as prints:
        leaks, conflicts = find_matches(prints, len(splits), threads)
    namer = _Namer(splits, fields, prints)
    leak_pairs, conflict_pairs = namer.pairs(leaks), namer.pairs(conflicts)
    exclude = {pair.first.source for pair in leak_pairs}
    exclude |= {place.source for pair in conflict_pairs for place in (pair.first, pair.second)}
    classes = _count_classes(splits, fields, prints, namer) if fields.label else {}
    gaps = list(_class_gaps(classes))
    tracks = prints.tracks
    picture_fields = [namer.fields[field] for field in np.unique(tracks["field"])]
    return Report(
        records=len(prints.records),
        pictures=int(tracks["frames"].sum()),
        picture_fields=picture_fields,
        label_field=fields.label,
        leaks=leak_pairs,
        conflicts=conflict_pairs,
        missing_classes=[gap for gap in gaps if not gap.records],
        scarce_classes=[gap for gap in gaps if gap.records],
        blank=namer.dead_sources(tracks["is_blank"]),
        frozen=namer.dead_sources((tracks["is_frozen"] | _repeats_one_picture(tracks)) & ~tracks["is_blank"]),
        classes=classes,
        exclude=sorted(exclude),
        notes=list(_notes(splits, bool(picture_fields))),
    )


def _notes(splits: Sequence[Dataset], has_pictures: bool) -> Iterator[str]:
    if not has_pictures:
        yield "The records hold no pictures, so none were compared. `shardwright check` finds equal records."
    elif len(splits) == 1:
        yield f"All records are in {splits[0].split}, so none can leak. Build with --splits to look for leaks."


def _repeats_one_picture(tracks: NDArray[Any]) -> NDArray[np.bool_]:
    """Marks the tracks of each record whose several fields all hold the same bytes, as a camera that hangs gives."""
    firsts = np.searchsorted(tracks["record"], tracks["record"])
    equal = np.bincount(firsts, tracks["digest"] == tracks["digest"][firsts])[firsts]
    return np.asarray((equal > 1) & (equal == np.bincount(firsts)[firsts]))


class _Namer:
    """Turns the numbers of tracks and labels into what a user knows them by."""

    def __init__(self, splits: Sequence[Dataset], fields: AuditedFields, prints: Fingerprints) -> None:
        self._splits = splits
        self._prints = prints
        self._class_names = {label: name for name, label in fields.classes.items()}
        self.fields = list(fields.pictures)

    def class_names(self, label: int) -> tuple[str, ...]:
        named: dict[Any, str] = self._class_names
        return tuple(named.get(each, str(each)) for each in self._prints.labels[label])

    def pairs(self, matches: NDArray[Any]) -> list[Pair]:
        """Returns them in the order of their sources. Tracks are in the order of the splits, so the first gives way."""
        tracks = self._prints.tracks[matches["tracks"]]
        places = self._places(matches["frames"].ravel())
        is_equal = self._prints.are_equal(matches["tracks"])
        are_clips = tracks["frames"].min(axis=1) >= LEAST_STRETCH
        kinds = np.select([is_equal, are_clips], ["equal", "overlap"], "near").tolist()
        similarities = matches["similarity"].astype(np.float64).round(3).tolist()
        pairs = map(Pair, places[::2], places[1::2], kinds, similarities)
        return sorted(pairs, key=lambda pair: (pair.first.source, pair.second.source))

    def dead_sources(self, is_dead: NDArray[np.bool_]) -> list[DeadSource]:
        sources = self._prints.records["source"]
        tracks = np.flatnonzero(is_dead)
        records, first_tracks = np.unique(self._prints.tracks["record"][tracks], return_index=True)
        dead, first_records, counts = np.unique(sources[records], return_index=True, return_counts=True)
        _, totals = np.unique(sources[np.isin(sources, dead)], return_counts=True)
        places = self._places(self._prints.first_frames[tracks[first_tracks[first_records]]])
        return sorted(map(DeadSource, places, counts.tolist(), totals.tolist()), key=lambda each: each.first.source)

    def _places(self, frames: NDArray[np.int64]) -> list[Place]:
        frames, order = np.unique(frames, return_inverse=True)
        numbers = self._prints.track_of(frames)
        tracks = self._prints.tracks[numbers]
        records = self._prints.records[tracks["record"]]
        labels = {label: self.class_names(label) for label in np.unique(records["label"]).tolist()}
        places = list(
            map(
                Place,
                self._sources(records),
                [self._splits[split].split for split in records["split"]],
                records["number"].tolist(),
                [self.fields[field] for field in tracks["field"]],
                (frames - self._prints.first_frames[numbers]).tolist(),
                [labels[label] for label in records["label"].tolist()],
            )
        )
        return [places[at] for at in order]

    def _sources(self, records: NDArray[Any]) -> Iterator[str]:
        """Yields the names of some records' sources, which are in their order, in one pass over each index."""
        for split in np.unique(records["split"]):
            numbers = records["number"][records["split"] == split]
            with closing(self._splits[split].read_index(["source"])) as groups:
                for rows in groups:
                    yield from rows["source"].take(numbers[(numbers >= 0) & (numbers < len(rows))]).to_pylist()
                    numbers = numbers - len(rows)


def _count_classes(
    splits: Sequence[Dataset], fields: AuditedFields, prints: Fingerprints, namer: _Namer
) -> dict[str, dict[str, int]]:
    """Counts the records of each class in each split of the manifest, also in one that has none."""
    counts = {split: Counter[str]() for split in splits[0].manifest.splits}
    for at, dataset in enumerate(splits):
        records = np.bincount(prints.records["label"][prints.records["split"] == at])
        for label in np.flatnonzero(records).tolist():
            counts[dataset.split].update(dict.fromkeys(namer.class_names(label), int(records[label])))
    found = set[str]().union(*counts.values())
    if not (fields.classes or 1 < len(found) <= max(_MOST_UNNAMED_CLASSES, len(prints.records) / 2)):
        return {}
    names = [*fields.classes, *sorted(found.difference(fields.classes), key=natural_key)]
    return {name: {split: own[name] for split, own in counts.items()} for name in names}


def _class_gaps(classes: dict[str, dict[str, int]]) -> Iterator[ClassGap]:
    """Yields the classes that are missing or scarce. A split without any label, as a test set may be, has none."""
    sizes = sum(map(Counter, classes.values()), Counter[str]())
    for split, size in sizes.items():
        usual = statistics.median(counts[split] for counts in classes.values())
        for name, counts in classes.items():
            share = sum(counts.values()) * size / sizes.total()
            if not counts[split] or counts[split] < _OF_ITS_SHARE * share:
                yield ClassGap(name, split, counts[split], round(share))
            elif counts[split] < _OF_A_USUAL_CLASS * usual:
                yield ClassGap(name, split, counts[split], round(usual))
