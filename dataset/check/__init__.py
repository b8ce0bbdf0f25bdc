"""Reads every record of datasets or of anyone's TFRecord files, and says what is wrong and where."""

import os
import posixpath
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from shardwright.dataset import foreign
from shardwright.dataset.check.listing import check_listing
from shardwright.dataset.check.report import LISTED_PER_FILE, Fault, Report
from shardwright.dataset.check.shard import Outcome, Task, check_tasks
from shardwright.dataset.check.twins import Place, Spill, check_twins
from shardwright.dataset.check.values import Rules
from shardwright.formats import UsageError, storage
from shardwright.formats.deflate import Compression
from shardwright.schemas.schema import Schema


def check_paths(
    paths: foreign.Paths,
    *,
    kind: str | None = None,
    schema: Schema | None = None,
    classes: int | range | None = None,
    label: str | None = None,
    workers: int = 1,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> Report:
    """Checks datasets, and TFRecord files given by name, folder or pattern. Faults are reported, not raised.

    Args:
        kind: An installed kind that the records must be. A dataset is held to its own schema as well.
        schema: The same, for any schema.
        classes: The range of labels, or their count: from 0, and for clips from 1.
        label: The feature that `classes` applies to. By default, those whose names end in `label` or `labels`.
        workers: How many processes may be used. Above 1, a script needs an `if __name__ == "__main__"` guard.
        progress: Is told the bytes that are done and the bytes in all, after each file.

    >>> check_paths("clips").ok
    True
    >>> print(check_paths("clips/train-*", kind="egomotion").faults[0].field)
    frame_one
    """
    if label is not None and classes is None:
        raise UsageError("--label names the feature that --classes applies to. Give --classes too.")
    decoder = foreign.choose_decoder(kind, schema)
    rules = Rules(labels=classes, label=label)
    if kind is not None:
        rules = rules.with_kind(kind)
    rules = rules.with_schema(schema) if schema else replace(rules, decoders=(decoder,) if decoder else ())
    given, report, seen = foreign.listed(paths), Report(), _Seen()
    tasks = _plan_tasks(given, rules, report)

    total = sum(task.size for task in tasks)
    progress(0, total)
    with tempfile.TemporaryDirectory() as scratch:
        tasks = [replace(task, scratch=os.path.join(scratch, str(number))) for number, task in enumerate(tasks)]
        for task, lanes in zip(tasks, check_tasks(tasks, workers), strict=True):
            _add_file(report, task, lanes)
            seen.add(task, lanes)
            progress(report.bytes, total)
        check_twins(seen.spills, report)

    if report.ok and not report.records:
        report.add([Fault(", ".join(given), "there are no records")])
    elif classes is not None and report.records and not seen.has_labels:
        sought = repr(label) if label else "like a label"
        report.add([Fault(", ".join(given), f"no int64 feature is named {sought}. Give its name with --label")])
    report.notes += seen.notes(is_guessed=decoder is None)
    return report


def _add_file(report: Report, task: Task, lanes: Sequence[Outcome]) -> None:
    report.files += 1
    report.bytes += task.size
    report.records += lanes[0].records
    misfits = sorted((fault for lane in lanes for fault in lane.misfits), key=lambda fault: fault.record or 0)
    report.add(misfits, LISTED_PER_FILE)
    report.fault_count += sum(lane.misfit_count for lane in lanes) - len(misfits)
    report.add(lanes[0].faults)


@dataclass
class _Seen:
    """What the files show together, beyond their faults. The last four are about files outside a dataset."""

    spills: list[Spill] = field(default_factory=list)
    not_finite: Counter[str] = field(default_factory=Counter)
    has_labels: bool = False
    kinds: set[str] = field(default_factory=set)
    formats: set[str] = field(default_factory=set)
    empty: list[str] = field(default_factory=list)
    compressions: dict[Compression, str] = field(default_factory=dict)

    def add(self, task: Task, lanes: Sequence[Outcome]) -> None:
        for lane in lanes:
            self.spills += [lane.spill] if lane.spill else []
            self.not_finite += lane.not_finite
            self.has_labels |= lane.has_labels
        if task.listing:
            return
        whole = lanes[0]
        if task.rules.decoders:
            self.kinds.add(str(task.rules.kind))
        elif whole.records:
            self.formats.add("SequenceExample" if any(lane.has_sequences for lane in lanes) else "Example")
        if whole.records:
            self.compressions[whole.compression] = task.path
        elif not whole.faults:
            self.empty.append(task.path)

    def notes(self, is_guessed: bool) -> Iterator[str]:
        """`is_guessed` says that the user gave neither a kind nor a schema."""
        for name, count in sorted(self.not_finite.items()):
            yield f"Records with NaN or infinity in {name!r}, which the schema does not forbid: {count:,}."
        if is_guessed:
            for kind in sorted(self.kinds):
                yield f"Recognised as {kind}, and checked as such. Give --kind table if they are something else."
        if self.formats:
            yield (
                f"Read as {' and '.join(sorted(self.formats))} of no known kind, so sizes and missing features "
                "were not checked. Give --kind or --schema for more."
            )
        if self.empty:
            yield f"No records in {self.empty[0]}" + (f" and {len(self.empty) - 1:,} more." if self.empty[1:] else ".")
        if len(self.compressions) > 1:
            examples = ", ".join(f"{name} ({path})" for name, path in self.compressions.items())
            yield f"One reader takes one compression, and these files differ: {examples}."


def _plan_tasks(paths: Sequence[str], rules: Rules, report: Report) -> list[Task]:
    """A task for each file, however often it is named. What a dataset's listing shows goes into the report."""
    tasks: dict[str, Task] = {}
    for path in dict.fromkeys(paths):
        if foreign.is_dataset(path):
            tasks |= _by_file(check_listing(path, rules, report))
        else:
            for file, size in foreign.find_files(path).items():
                tasks.setdefault(storage.absolute(file), Task(file, size, rules))
    loose = _with_guessed_places([task for task in tasks.values() if not task.listing], report)
    tasks |= _by_file(loose if rules.decoders else _with_sampled_rules(loose, rules))
    return list(tasks.values())


def _by_file(tasks: Iterable[Task]) -> dict[str, Task]:
    return {storage.absolute(task.path): task for task in tasks}


def _with_guessed_places(loose: list[Task], report: Report) -> list[Task]:
    splits = foreign.guess_splits(task.path for task in loose)
    unknown = splits.pop(foreign.UNKNOWN, [])
    if len(splits) < 2:
        return loose
    if unknown:
        report.notes.append(f"Files that name no split, such as {unknown[0]}, were compared with none.")
    places = {file: Place(None, split) for split, files in splits.items() for file in files}
    return [replace(task, place=places.get(task.path)) for task in loose]


def _with_sampled_rules(loose: list[Task], rules: Rules) -> list[Task]:
    """Each folder is sampled alone, as it may hold another kind of record than the next."""
    folders: dict[str, list[Task]] = defaultdict(list)
    for task in loose:
        folders[posixpath.dirname(storage.absolute(task.path))].append(task)
    tasks = []
    for own in folders.values():
        sample = foreign.sample_files({task.path: task.size for task in own})
        sampled = rules.with_sample(sample, recognise=rules.kind is None) if sample else rules
        tasks += [replace(task, rules=sampled) for task in own]
    return tasks
