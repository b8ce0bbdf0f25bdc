"""Reads every record of datasets or of anyone's TFRecord files, and says what is wrong and where."""

import posixpath
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from shardwright.dataset import foreign, inspection
from shardwright.dataset.check.duplicates import DatasetSplit, check_duplicates
from shardwright.dataset.check.listing import check_listing
from shardwright.dataset.check.report import LISTED_PER_FILE, Fault, Report
from shardwright.dataset.check.shard import CheckTask, Outcome, RawRecords, check_tasks
from shardwright.dataset.check.values import Rules
from shardwright.formats import UsageError, storage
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
    decoder = inspection.choose_decoder(kind, schema)
    rules = Rules(labels=classes, label=label)
    if kind is not None:
        rules = rules.with_kind(kind)
    rules = rules.with_schema(schema) if schema else replace(rules, decoders=(decoder,) if decoder else ())
    given, report = foreign.listed(paths), Report()
    tasks = _plan_tasks(given, rules, report)

    done, total = 0, sum(task.size for task in tasks)
    progress(0, total)
    outcomes: list[Outcome] = []
    loose: list[tuple[CheckTask, list[Outcome]]] = []
    with tempfile.TemporaryDirectory() as scratch:
        for task, shares in zip(tasks, check_tasks(tasks, workers, scratch), strict=True):
            _add_file(report, task, shares)
            outcomes += shares
            if not task.listing:
                loose.append((task, shares))
            done += task.size
            progress(done, total)
        check_duplicates([outcome.fingerprints for outcome in outcomes if outcome.fingerprints], report)

    if report.ok and not report.records:
        report.add([Fault(", ".join(given), "there are no records")])
    elif classes is not None and report.records and not any(outcome.has_labels for outcome in outcomes):
        sought = repr(label) if label else "like a label"
        report.add([Fault(", ".join(given), f"no int64 feature is named {sought}. Give its name with --label")])
    not_finite = sum((outcome.not_finite for outcome in outcomes), Counter[str]())
    for name, count in sorted(not_finite.items()):
        report.notes.append(f"Records with NaN or infinity in {name!r}, which the schema does not forbid: {count:,}.")
    report.notes += _notes_on_loose_files(loose, is_guessed=decoder is None)
    return report


def _add_file(report: Report, task: CheckTask, shares: Sequence[Outcome]) -> None:
    report.files += 1
    report.bytes += shares[0].size
    report.records += shares[0].records
    misfits = sorted((fault for share in shares for fault in share.misfits), key=lambda fault: fault.record or 0)
    report.add(misfits, LISTED_PER_FILE)
    report.fault_count += sum(share.misfit_count for share in shares) - len(misfits)
    report.add(shares[0].faults)


def _notes_on_loose_files(loose: Sequence[tuple[CheckTask, list[Outcome]]], is_guessed: bool) -> Iterator[str]:
    """What the files outside a dataset show together. `is_guessed` says that the user gave no kind or schema."""
    if is_guessed:
        for kind in sorted({str(task.rules.kind) for task, _ in loose if task.rules.decoders}):
            yield f"Recognised as {kind}, and checked as such. Give --kind table if they are something else."
    formats = {
        "SequenceExample" if any(share.has_sequences for share in shares) else "Example"
        for task, shares in loose
        if shares[0].records > sum(share.raw.count for share in shares) and not task.rules.decoders
    }
    if (raw := sum((share.raw for _, shares in loose for share in shares), RawRecords())).count:
        sizes = f"{raw.largest:,}" if raw.smallest == raw.largest else f"{raw.smallest:,} to {raw.largest:,}"
        yield (
            f"Records that hold no Example, of which only the framing and checksums were checked: {raw.count:,}, "
            f"of {sizes} bytes. Give --kind table if they should hold one."
        )
    if formats:
        yield (
            f"Read as {' and '.join(sorted(formats))} of no known kind, so sizes and missing features "
            "were not checked. Give --kind or --schema for more."
        )
    if empty := [task.path for task, shares in loose if not (shares[0].records or shares[0].faults)]:
        yield f"No records in {empty[0]}" + (f" and {len(empty) - 1:,} more." if empty[1:] else ".")
    compressions = {shares[0].compression: task.path for task, shares in loose if shares[0].records}
    if len(compressions) > 1:
        examples = ", ".join(f"{name} ({path})" for name, path in compressions.items())
        yield f"These files differ in compression, so they cannot be read together: {examples}."


def _plan_tasks(paths: Sequence[str], rules: Rules, report: Report) -> list[CheckTask]:
    """A task for each file, however often it is named. What a dataset's listing shows goes into the report."""
    tasks: dict[str, CheckTask] = {}
    for path in dict.fromkeys(paths):
        if foreign.is_dataset(path):
            tasks |= _by_file(check_listing(path, rules, report))
        else:
            for file, size in foreign.find_files(path).items():
                tasks.setdefault(storage.absolute(file), CheckTask(file, size, rules))
    loose = _with_guessed_places([task for task in tasks.values() if not task.listing], report)
    tasks |= _by_file(loose if rules.decoders else _with_sampled_rules(loose, rules))
    return list(tasks.values())


def _by_file(tasks: Iterable[CheckTask]) -> dict[str, CheckTask]:
    return {storage.absolute(task.path): task for task in tasks}


def _with_guessed_places(loose: list[CheckTask], report: Report) -> list[CheckTask]:
    splits = foreign.guess_splits(task.path for task in loose)
    unknown = splits.pop(foreign.UNKNOWN, [])
    if len(splits) < 2:
        return loose
    if unknown:
        report.notes.append(f"Files that name no split, such as {unknown[0]}, were compared with none.")
    places = {file: DatasetSplit(None, split) for split, files in splits.items() for file in files}
    return [replace(task, place=places.get(task.path)) for task in loose]


def _with_sampled_rules(loose: list[CheckTask], rules: Rules) -> list[CheckTask]:
    """Each folder is sampled alone, as it may hold another kind of record than the next."""
    folders: dict[str, list[CheckTask]] = defaultdict(list)
    for task in loose:
        folders[posixpath.dirname(storage.absolute(task.path))].append(task)
    tasks = []
    for own in folders.values():
        sample = inspection.sample_files({task.path: task.size for task in own})
        if sample:
            sampled = rules.with_sample(sample, recognise=rules.kind is None)
        else:
            sampled = replace(rules, allows_raw=rules.kind is None)
        tasks += [replace(task, rules=sampled) for task in own]
    return tasks
