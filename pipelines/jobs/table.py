"""`shardwright build table`."""

from dataclasses import replace

from pydantic import BaseModel

from shardwright.formats.errors import UsageError
from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.kinds.table.options import ImageSettings, RowSettings
from shardwright.transforms.options import Compression, compressed_by_default, flag, option
from shardwright.transforms.recipe import Job, Prepared, Search


class TableOptions(BuildOptions, RowSettings, ImageSettings):
    limit: int | None = option(None, "Take only the first N rows or images.", ge=1)
    compression: Compression = compressed_by_default("gzip")
    compression_level: int = option(3, "From 1, the fastest, to 9, the smallest.", ge=1, le=9)


def _prepare(search: Search, options: TableOptions) -> Prepared:
    from shardwright.transforms.kinds.table.discovery import open_tables
    from shardwright.transforms.kinds.table.files import find_inputs

    tables, images = find_inputs(search.root, search.skip, options)
    if tables:
        _refuse(options, ImageSettings, f"class folders, but {tables[0].name} is a table. --exclude leaves it out")
        recipe, rows = open_tables(tables, options.only(RowSettings), options.limit, beside_images=bool(images.tables))
        return recipe, replace(rows, guessed=None if options.schema else "tables")
    from shardwright.transforms.kinds.table.class_folders import ImageRecipe, label_images
    from shardwright.transforms.kinds.table.deep_images import deep_field

    _refuse(options, RowSettings, "tables, but INPUT has only images")
    settings = options.only(ImageSettings)
    recipe = ImageRecipe(settings, deep_field((file.name, file.path) for file in images))
    return recipe, label_images(images, settings, search.published_classes)


def _refuse(options: TableOptions, idle: type[BaseModel], purpose: str) -> None:
    if given := sorted(options.model_fields_set & idle.model_fields.keys()):
        raise UsageError(f"{flag(given[0])} is for {purpose}.")


JOB = Job(TableOptions, _prepare)
