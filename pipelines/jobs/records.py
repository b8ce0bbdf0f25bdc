"""`shardwright build records`."""

from pydantic import BaseModel

from shardwright.formats.errors import UsageError
from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.kinds.records.options import FileSettings, MergeSettings, RecordInputs
from shardwright.transforms.options import Compression, flag, option
from shardwright.transforms.recipe import Job, Prepared, Search


class RecordOptions(BuildOptions, RecordInputs, MergeSettings, FileSettings):
    read_by_workers = ("cache", "more_inputs")

    compression: Compression = option("none", "The compression of the shards. Unless it is given, it is INPUT's.")


def _prepare(search: Search, options: RecordOptions) -> Prepared:
    from shardwright.transforms.kinds.records.discovery import find_inputs

    found = find_inputs([search.root, *options.more_inputs], search.skip)
    if found.datasets:
        from shardwright.transforms.kinds.records.datasets import open_datasets
        from shardwright.transforms.kinds.records.merging import merge

        _refuse(options, FileSettings, "TFRecord files without a manifest, but INPUT is a dataset")
        merged = merge(found.datasets, search.published_classes, with_prefixes=options.prefix)
        return open_datasets(merged, options.only(RecordInputs), options, needs_labels=options.stratify)
    from shardwright.transforms.kinds.records.files import open_files

    _refuse(options, MergeSettings, "datasets, but INPUT has only TFRecord files")
    chosen, settings = options.only(RecordInputs), options.only(FileSettings)
    return open_files(found.files, chosen, settings, options, has_steps=bool(options.apply))


def _refuse(options: RecordOptions, idle: type[BaseModel], purpose: str) -> None:
    if given := sorted(options.model_fields_set & idle.model_fields.keys()):
        raise UsageError(f"{flag(given[0])} is for {purpose}.")


JOB = Job(RecordOptions, _prepare)
