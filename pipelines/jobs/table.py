"""`shardwright build table`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from shardwright.formats.errors import UsageError
from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.kinds.table.options import ImageSettings, RowSettings, SoundSettings
from shardwright.transforms.options import Compression, compressed_by_default, flag, option
from shardwright.transforms.recipe import Job, Prepared, Search

if TYPE_CHECKING:
    from shardwright.transforms.kinds.table.files import Listing


class TableOptions(BuildOptions, RowSettings, ImageSettings, SoundSettings):
    limit: int | None = option(None, "Take only the first N rows or files.", ge=1)
    compression: Compression = compressed_by_default("gzip")
    compression_level: int = option(
        3, "From 1, the fastest, to 9, the smallest. Records with images take 1 unless this is given.", ge=1, le=9
    )


def _prepare(search: Search, options: TableOptions) -> Prepared:
    from shardwright.schemas import Jpeg, Png
    from shardwright.schemas.fields import innermost

    recipe, found = _find_sources(search, options)
    fields = recipe.schema.fields.values() if recipe.schema else ()
    if any(isinstance(innermost(field), Jpeg | Png) for field in fields):  # A slower level cannot shrink these.
        found = replace(found, defaults={"compression_level": 1, **found.defaults})
    return recipe, found


def _find_sources(search: Search, options: TableOptions) -> Prepared:
    from shardwright.transforms.kinds.table.discovery import open_tables
    from shardwright.transforms.kinds.table.files import find_inputs
    from shardwright.transforms.kinds.table.pairing import find_paired

    is_for_tables = options.model_fields_set & RowSettings.model_fields.keys()
    if not is_for_tables and (paired := find_paired(search, options, options.only(ImageSettings), options.audio)):
        return paired
    tables, media = find_inputs(search.root, search.skip, options)
    images, sounds = media.only(sounds=False), media.only(sounds=True)
    if tables:
        purpose = f"class folders, but {tables[0].name} is a table. --exclude leaves it out"
        _refuse(options, ImageSettings.model_fields, purpose)
        if options.schema:
            _refuse(options, ["audio"], "tables without --schema. In a schema, each sound field has its rate")
        recipe, rows = open_tables(tables, options.only(RowSettings), options.limit, bool(images), options.audio)
        return recipe, replace(rows, guessed=None if options.schema else "tables")
    if sounds and (options.audio or len(sounds) > len(images)):  # The others are covers, spectrograms or the like.
        return _prepare_sounds(sounds, search, options)
    from shardwright.transforms.kinds.table.class_folders import ImageRecipe, label_images
    from shardwright.transforms.kinds.table.classification import ClassificationRecipe
    from shardwright.transforms.kinds.table.deep_images import deep_field

    _refuse(options, RowSettings.model_fields, "tables, but INPUT has only images")
    _refuse(options, ["audio"], "sound files, but INPUT has only images")
    settings = options.only(ImageSettings)
    found = label_images(images, settings, search.published_classes)
    if settings.layout:
        return ClassificationRecipe(settings), replace(found, defaults={"compression": "none"})
    return ImageRecipe(settings, deep_field((file.name, file.path) for file in images)), found


def _prepare_sounds(sounds: "Listing", search: Search, options: TableOptions) -> Prepared:
    from shardwright.transforms.kinds.table.class_folders import label_images
    from shardwright.transforms.kinds.table.sound_folders import SoundRecipe, highest_rate

    _refuse(options, RowSettings.model_fields, "tables, but INPUT has sound files and no table")
    _refuse(options, ImageSettings.model_fields.keys() - {"classes"}, "images, but INPUT has sound files")
    found = label_images(sounds, options.only(ImageSettings), search.published_classes, "sound files")
    if options.audio:
        return SoundRecipe(options.audio), found
    rate = highest_rate((file.name, file.path) for file in sounds)
    notice = f"Sound is stored at {rate:,} Hz, the highest rate in a sample of the files. --audio RATE sets another."
    return SoundRecipe(rate), replace(found, notices=[*found.notices, notice])


def _refuse(options: TableOptions, idle: Iterable[str], purpose: str) -> None:
    if given := sorted(options.model_fields_set.intersection(idle)):
        raise UsageError(f"{flag(given[0])} is for {purpose}.")


JOB = Job(TableOptions, _prepare)
