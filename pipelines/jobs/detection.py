"""`shardwright build detection`."""

from typing import Self

from pydantic import model_validator

from shardwright.formats import UsageError, storage
from shardwright.pipelines.options import BuildOptions
from shardwright.transforms.kinds.detection.options import DetectionInputs, ImageSettings, ObjectSettings
from shardwright.transforms.options import flag
from shardwright.transforms.recipe import Job, Prepared, Search


class DetectionOptions(BuildOptions, ObjectSettings, ImageSettings, DetectionInputs):
    read_by_workers = ("cache", "semantic_masks")

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.targets and not self.size:
            raise ValueError("--targets needs --size, since the anchors depend on it. RetinaNet's usual one is 640.")
        if self.min_level > self.max_level:
            raise ValueError(f"--min-level {self.min_level} is above --max-level {self.max_level}.")
        if self.unmatched_threshold > self.match_threshold:
            raise ValueError(f"--unmatched-threshold must not be above --match-threshold, {self.match_threshold:g}.")
        return self

    @property
    def for_objects(self) -> list[str]:
        """The flags that were given, and that apply only to boxes."""
        given = (name for name in ("annotations", *ObjectSettings.model_fields) if name in self.model_fields_set)
        return [flag(name) for name in given if getattr(self, name) != type(self).model_fields[name].default]


def _prepare(search: Search, options: DetectionOptions) -> Prepared:
    from shardwright.formats.names import is_photo
    from shardwright.transforms.inputs.selection import is_wanted
    from shardwright.transforms.kinds.detection.discovery import find_objects
    from shardwright.transforms.kinds.detection.files import files_named_by, list_files
    from shardwright.transforms.kinds.detection.recipe import MaskRecipe, ObjectRecipe
    from shardwright.transforms.kinds.detection.semantic import find_masks, usual_masks

    root, published, stored = search.root, search.published_classes, options.only(ImageSettings)
    if storage.stat(root):
        raise UsageError("INPUT must be the folder that holds the images. Name one annotation file with --annotations.")
    # An image that is left out must still be found, or its annotation would be a reject. --include is for images alone.
    excluding = options.model_copy(update={"include": ()})
    files = [file for file in list_files(root, search.skip) if is_photo(file.name) or is_wanted(file.name, excluding)]
    if options.semantic_masks:
        masks = files_named_by("--semantic-masks", options.semantic_masks, root, files)
    else:
        settings = options.only(ObjectSettings)
        chosen = files_named_by("--annotations", options.annotations, root, files) if options.annotations else None
        if found := find_objects(files, chosen, options.classes, published, stored, settings):
            return ObjectRecipe(stored, settings), found
        masks = usual_masks(files)
    masks = [mask for mask in masks if is_photo(mask.name)]
    if masks and options.for_objects:
        raise UsageError(
            f"{options.for_objects[0]} is for boxes, and this builds masks of classes: {masks[0].name}, ..."
        )
    pairs, is_binary = find_masks(files, masks, options.classes, published)
    return MaskRecipe(stored, pairs.classes.values(), is_binary=is_binary), pairs


JOB = Job(DetectionOptions, _prepare)
