"""Exports a dataset for other loaders, as a Beam job with a task for each shard."""

import os
import posixpath
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from shardwright.dataset.export.folder import ExportFolder, ShardTask
from shardwright.dataset.export.target import Contents, Target
from shardwright.dataset.export.tfds import ArrayRecord, Tfds
from shardwright.dataset.export.webdataset import WebDataset
from shardwright.dataset.kind import load_component
from shardwright.dataset.manifest import Manifest, read_manifest
from shardwright.dataset.reader import Dataset
from shardwright.formats import UsageError, storage
from shardwright.pipelines.runners.options import RunnerOptions
from shardwright.pipelines.runners.task_job import TaskJob, run_job
from shardwright.schemas import tfds
from shardwright.transforms.engine.versions import CODE, version_of
from shardwright.transforms.hashing import digest
from shardwright.transforms.options import parse_options

FORMATS = ("tfds", "array_record", "webdataset")


@dataclass(frozen=True)
class ExportedSplit:
    records: int
    shards: int
    bytes: int


@dataclass(frozen=True)
class Exported:
    """What an export has written. `to` is its format."""

    output: str
    to: str
    records: int
    bytes: int
    splits: dict[str, ExportedSplit]


def export_dataset(
    dataset: str | os.PathLike[str],
    output: str | os.PathLike[str],
    to: str,
    *,
    beam_args: Sequence[str] = (),
    on_progress: Callable[[float], object] | None = None,
    **options: Any,
) -> Exported:
    """Writes a dataset's records in another format, as `shardwright export` does.

        export_dataset("clips", "clips_tfds", "tfds")

    Args:
        to: `tfds`, `array_record` or `webdataset`.
        beam_args: Beam's own flags.
        on_progress: Is told the share of the shards that are done.
        options: `workers`, `runner` and `shared_disk`, as in a build.
    """
    settings = parse_options(RunnerOptions, options)
    path, folder = storage.absolute(dataset), ExportFolder(storage.absolute(output))
    job = plan_export(path, folder, to)
    places = {"DATASET": path, "OUTPUT": folder.output}
    scratch = folder.path("runs", uuid.uuid4().hex)
    counts = run_job(job, settings, beam_args, scratch=scratch, places=places, on_progress=on_progress)
    storage.delete_tree(folder.path("runs"))
    done = {name: ExportedSplit(**own) for name, own in counts.items()}
    records, size = sum(split.records for split in done.values()), sum(split.bytes for split in done.values())
    return Exported(folder.output, to, records, size, done)


def plan_export(path: str, folder: ExportFolder, to: str) -> TaskJob:
    """Raises what would stop the export of the dataset at `path`, and writes nothing."""
    if to not in FORMATS:
        raise UsageError(f"--to {to}: there is no such format. Choose from {', '.join(FORMATS)}.")
    manifest = read_manifest(path)
    folder.require_replaceable()
    target = _target(to, path, manifest, folder.output)
    target.describe(dict.fromkeys(manifest.splits, ()))  # What cannot be described is refused before any work.
    splits = {name: Dataset(path, manifest, name) for name in manifest.splits}
    tasks = [task for split in splits.values() for task in _tasks(split, target)]
    return TaskJob("export", tasks, partial(folder.stage, target, splits), partial(folder.publish, target, tasks))


def _target(to: str, path: str, manifest: Manifest, output: str) -> Target:
    contents = Contents.of(path, manifest)
    if to == "webdataset":
        return WebDataset(contents)
    describe = load_component(manifest.kind, "tfds", Callable)  # type: ignore[arg-type]
    own_features = describe(contents.schema) if describe else None
    return (Tfds if to == "tfds" else ArrayRecord)(contents, *_name_and_version(output), own_features)


def _name_and_version(output: str) -> tuple[str, str]:
    """`tfds.load` looks for a dataset in the folder ROOT/NAME/VERSION."""
    parent, last = posixpath.split(output)
    if re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+", last):
        return tfds.dataset_name(posixpath.basename(parent)), last
    return tfds.dataset_name(last), tfds.VERSION


def _tasks(split: Dataset, target: Target) -> Iterator[ShardTask]:
    index = split.manifest.splits[split.split].index.sha256 if isinstance(target, WebDataset) else None
    for number, (shard, numbers, _) in enumerate(split.by_shard(range(len(split)))):
        name = f"{split.split}-{number:05}-of-{len(split.shards):05}.{target.suffix}"
        yield ShardTask(name, split.split, numbers, digest(version_of(CODE), target, shard.sha256, index, name))
