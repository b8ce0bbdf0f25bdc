"""Pairs sources with their folders in the `--masks` tree."""

from collections.abc import Callable, Collection

from shardwright.formats import storage
from shardwright.formats.errors import UsageError
from shardwright.formats.names import as_text
from shardwright.transforms.inputs.listing import folders_in
from shardwright.transforms.inputs.matching import AmbiguousName, Matcher, some, without_extension
from shardwright.transforms.kinds.clips.tree import Found, image_folder


def find_masks(top: str, sources: Collection[str], skip: Callable[[str], bool]) -> dict[str, Found]:
    """The mask folder of each source that has one: `Diving/v1` or `Diving/v1.avi` for `Diving/v1.avi`."""
    if not storage.is_folder(top):
        raise UsageError(f"--masks {top}: no such folder.")
    folders = {as_text(folder.name): found for folder in folders_in(top, skip) if (found := image_folder(top, folder))}
    if len(sources) == 1 and list(folders) == [""]:
        return dict.fromkeys(sources, folders[""])
    matcher = Matcher(folders)
    owners: dict[str, list[str]] = {}
    for source in sources:
        try:
            if folder := matcher.find(source, by_id=False):
                owners.setdefault(folder, []).append(source)
        except AmbiguousName as error:
            raise UsageError(f"--masks {top}: {error} Name the folder that mirrors INPUT.") from None
    if sources and not owners:
        expected = without_extension(min(sources))
        raise UsageError(
            f"--masks {top} has masks for no source. It should mirror INPUT, with images in folders such as "
            f"{expected}/, but has {f'them in {some(folders)}' if folders else 'none'}."
        )
    masks = {}  # Where several sources fit a folder, it belongs to the one whose path it mirrors.
    for folder, claims in owners.items():
        mirrored = [source for source in claims if folder in (source, without_extension(source))] or claims
        if len(mirrored) > 1:
            raise UsageError(
                f"--masks {top}: {folder} could belong to any of {some(mirrored)}. Give each a folder of its full name."
            )
        masks[mirrored[0]] = folders[folder]
    return masks
