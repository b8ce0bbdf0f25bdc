"""Pairs the files of prepared samples by their stems."""

import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from shardwright.formats import storage
from shardwright.formats.names import as_text, is_image, natural_key
from shardwright.schemas.kinds.magnification import FRAMES
from shardwright.transforms.inputs.listing import Stamps, file_stamps, split_of
from shardwright.transforms.kinds.magnification.factors import read_factor_list
from shardwright.transforms.kinds.magnification.spec import Prepared
from shardwright.transforms.recipe import Reject, Source

_META = "meta"
_PARTS = {name.lower(): name for name in (*FRAMES, _META)}
_FACTOR_LIST = "train_mf.txt"
_COST_S = 0.025

Parts = Mapping[str, storage.Folder]
"""The folders of one set of samples, by the frame that they hold or as `meta`."""


def sample_sets(folders: Iterable[storage.Folder]) -> dict[str, Parts]:
    """Each folder that has `frameA` or one of its partners, in natural order."""
    sets: defaultdict[str, dict[str, storage.Folder]] = defaultdict(dict)
    for folder in folders:
        parent, name = posixpath.split(folder.name)
        if part := _PARTS.get(name.lower()):
            sets[parent][part] = folder
    return {parent: sets[parent] for parent in sorted(sets, key=natural_key)}


def pair_files(root: str, parent: str, parts: Parts, frames: Sequence[str]) -> Iterator[Source[Prepared] | Reject]:
    """The samples of the set at `parent` under `root`. A stem that any frame has is a sample, or a reject."""
    files = _by_part_and_stem(parts)
    stems = sorted({stem for part, stem in files if part != _META}, key=natural_key)
    has_meta = _META in parts
    factors = read_factor_list(storage.join(root, parent, _FACTOR_LIST), stems) if stems and not has_meta else []
    needed = [*frames, _META] if has_meta else frames
    for number, stem in enumerate(stems):
        name = as_text(posixpath.join(parent, stem))
        if lacking := [f"{part}/" for part in needed if (part, stem) not in files]:
            yield Reject(name, "missing", f"It has no file in {' or '.join(lacking)}.")
        elif doubled := [part for part in needed if len(files[part, stem]) > 1]:
            yield Reject(name, "ambiguous", f"It has several files in {doubled[0]}/. Keep one.")
        else:
            paths = tuple(storage.join(root, parts[part].name, files[part, stem][0].name) for part in needed)
            sample = Prepared(paths[:-1], meta=paths[-1]) if has_meta else Prepared(paths, factors[number])
            stamps: Stamps = {}
            for part, path in zip(needed, paths, strict=True):
                stamps |= file_stamps(path, files[part, stem][0])
            yield Source(name, sample, stamps, _COST_S, split=split_of(name))


def _by_part_and_stem(parts: Parts) -> dict[tuple[str, str], list[storage.File]]:
    files = defaultdict(list)
    for part, folder in parts.items():
        for file in folder.files:
            belongs = file.name.lower().endswith(".json") if part == _META else is_image(file.name)
            if belongs:
                files[part, posixpath.splitext(file.name)[0]].append(file)
    return files
