"""`shardwright build table`."""

from pydantic import BaseModel, Field

from shardwright.formats.errors import UsageError
from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.job import Job, Prepared, Search
from shardwright.transforms.kinds.table.options import ImageSettings, RowSettings
from shardwright.transforms.option_types import flag
from shardwright.transforms.options import Compression, compressed_by_default


class TableOptions(BuildOptions, RowSettings, ImageSettings):
    limit: int | None = Field(None, ge=1, description="Take only the first N rows or images.")
    compression: Compression = compressed_by_default("gzip")
    compression_level: int = Field(3, ge=1, le=9, description="From 1, the fastest, to 9, the smallest.")


def _prepare(search: Search, options: TableOptions) -> Prepared:
    from shardwright.transforms.kinds.table.discovery import open_tables
    from shardwright.transforms.kinds.table.files import find_inputs

    found = find_inputs(search.root, search.skip, options)
    if found.tables:
        _refuse(
            options, ImageSettings, f"class folders, but {found.tables[0].name} is a table. --exclude leaves it out"
        )
        return open_tables(found, options.only(RowSettings), options.limit)
    from shardwright.transforms.kinds.table.class_folders import ImageRecipe, label_images

    _refuse(options, RowSettings, "tables, but INPUT has only images")
    settings = options.only(ImageSettings)
    return ImageRecipe(settings), label_images(found.images, settings, search.published_classes)


def _refuse(options: TableOptions, idle: type[BaseModel], purpose: str) -> None:
    if given := sorted(options.model_fields_set & idle.model_fields.keys()):
        raise UsageError(f"{flag(given[0])} is for {purpose}.")


JOB = Job(TableOptions, _prepare)
