"""Audits a dataset as a Beam job: tasks take the fingerprints of its records, and one last step searches them."""

import os
import tempfile
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pydantic import TypeAdapter

from shardwright.dataset.audit.fields import AuditedFields, choose_fields
from shardwright.dataset.audit.report import Report
from shardwright.dataset.audit.tasks import AuditTask, open_splits, plan_tasks
from shardwright.dataset.manifest import BUILD_FOLDER
from shardwright.dataset.reader import Dataset
from shardwright.dataset.view.files import require_page_name
from shardwright.formats import BadInput, UsageError, storage
from shardwright.formats.inputs import decode, plain_lines
from shardwright.formats.threads import usable_cores
from shardwright.pipelines.runners.options import RunnerOptions
from shardwright.pipelines.runners.task_job import TaskJob, run_job
from shardwright.transforms.options import Location, Strings, parse_options

__all__ = ["Report", "audit"]

_CLUSTER_CORES = 64


class AuditOptions(RunnerOptions):
    html: Location | None = None
    exclude_to: Location | None = None
    pictures: Strings = ()
    label: str | None = None
    scratch: Location | None = None


def audit(
    dataset: str | os.PathLike[str],
    *,
    beam_args: Sequence[str] = (),
    on_progress: Callable[[float], object] | None = None,
    **options: Any,
) -> Report:
    """Audits a dataset, as `shardwright audit` does. Findings are reported, not raised.

        report = audit("out", html="audit.html", exclude_to="leave-out.txt")

    Args:
        beam_args: Beam's own flags.
        on_progress: Is told the share of the records that were read.
        options: The command's options, named as its flags are.
    """
    settings = parse_options(AuditOptions, options)
    splits = open_splits(os.fspath(dataset))
    fields = choose_fields(splits[0], settings.pictures, settings.label)
    if settings.html is not None:
        require_page_name(settings.html)
    if settings.exclude_to is not None:
        _read_list(settings.exclude_to)  # A file that cannot be added to is refused before the work.

    scratch = _scratch_folder(splits[0].path, settings)
    is_local = settings.runner == "direct"
    tasks = plan_tasks(splits, scratch, settings.workers or (usable_cores() if is_local else _CLUSTER_CORES))
    job = TaskJob(
        name="audit",
        tasks=tasks,
        do_task=partial(_fingerprint, splits, fields),
        finish=partial(_search, splits, fields, tasks, settings.workers if is_local else None),
        preloads=("shardwright.dataset.audit.fingerprints", __name__),
    )
    places = {"DATASET": splits[0].path, "--scratch": scratch}
    found = run_job(job, settings, beam_args, scratch=scratch, places=places, on_progress=on_progress)
    report = TypeAdapter(Report).validate_json(found)

    if settings.exclude_to is not None:
        _add_to_list(settings.exclude_to, report)
    if settings.html is not None:
        from shardwright.dataset.audit.page import render_page

        storage.write(settings.html, render_page(splits, fields, report))
    return report


def _fingerprint(splits: list[Dataset], fields: AuditedFields, task: AuditTask) -> None:
    from shardwright.dataset.audit.fingerprints import fingerprint

    fingerprint(splits, fields, task)


def _search(
    splits: list[Dataset], fields: AuditedFields, tasks: list[AuditTask], threads: int | None, _: object
) -> str:
    from shardwright.dataset.audit.findings import make_report

    return TypeAdapter(Report).dump_json(make_report(splits, fields, tasks, threads or usable_cores())).decode()


def _scratch_folder(dataset: str, options: AuditOptions) -> str:
    usual = tempfile.gettempdir() if options.runner == "direct" else storage.join(dataset, BUILD_FOLDER)
    return storage.join(storage.absolute(options.scratch or usual), f"shardwright-audit-{uuid.uuid4().hex}")


def _read_list(path: str) -> list[str]:
    if storage.is_folder(path):
        raise UsageError(f"--exclude-to {path} is a folder. Give a file's name, such as leave-out.txt.")
    if storage.stat(path) is None:
        return []
    try:
        return list(filter(None, plain_lines(decode(path, storage.read(path))).split("\n")))
    except BadInput as error:
        raise UsageError(f"--exclude-to {error}") from None


def _add_to_list(path: str, report: Report) -> None:
    """The names that the list has already stay, or the next build would take those sources back."""
    names = dict.fromkeys(_read_list(path))
    for source in report.exclude:
        if "\n" in source or "\r" in source:
            report.notes.append(f"{path} cannot name {source!r}, which has a line break. Remove it from the input.")
        else:
            names[source] = None
    storage.write(path, "".join(f"{name}\n" for name in names).encode())
