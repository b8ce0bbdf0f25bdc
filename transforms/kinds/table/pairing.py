"""Finds the files that pair up by stem, such as `a.jpg`, `a.txt` and `a.json`, and makes a source of each stem."""

import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from shardwright.formats import UsageError, storage
from shardwright.formats.columns import tables_of
from shardwright.formats.names import JPEG_EXTENSIONS, as_text, is_photo, is_sound
from shardwright.formats.storage.archives.members import is_archive
from shardwright.formats.tables.files import EXTENSIONS
from shardwright.transforms.inputs.archives import SHARD_NUMBER
from shardwright.transforms.inputs.folder_labels import FolderLabels
from shardwright.transforms.inputs.listing import list_input
from shardwright.transforms.inputs.selection import is_wanted
from shardwright.transforms.kinds.table.class_folders import LabelledImage, label_images
from shardwright.transforms.kinds.table.files import InputFile, Listing
from shardwright.transforms.kinds.table.options import ImageSettings
from shardwright.transforms.kinds.table.paired import IMAGE, SOUND, TEXT_SUFFIXES, Paired, PairedRecipe, infer_fields
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Prepared, Reject, Search, Source

_StemCutter = Callable[[str], tuple[str, str, str]]

_MOST_FIELDS = 64
_FILE_COST_S, _BYTE_COST_S = 0.001, 2e-8
# What cameras and photo editors keep beside a picture. It is no data, and often says where the picture was taken.
_CAMERA_FILES = re.compile(
    r"\.(xmp|aae|thm|pp3|dop|dng|cr2|cr3|nef|arw|raf|orf|rw2|(heic|jpe?g)\.(sup[^.]*\.)?json)$", re.I
)
_SHARD_TABLE = re.compile(r"[0-9]{5,}\.parquet")  # img2dataset lists each shard's downloads in one.
_LISTED = pa.schema({"names": pa.list_(pa.binary()), "sizes": pa.list_(pa.int64()), "stamps": pa.list_(pa.string())})


def _at_last_dot(name: str) -> tuple[str, str, str]:
    return name.rpartition(".")


def _at_first_dot(name: str) -> tuple[str, str, str]:
    return name.partition(".")


@dataclass(frozen=True)
class _Pairing:
    """Says how names are cut into stem and suffix, and which suffixes are fields. The first names the source."""

    cut: _StemCutter
    suffixes: Sequence[str]
    files: int


@dataclass(frozen=True)
class _Stems:
    """Holds the files of each stem in Arrow columns, in the order of the fields."""

    top: str
    tables: Sequence[pa.Table]

    def __iter__(self) -> Iterator[list[InputFile]]:
        for table in self.tables:
            for names, sizes, stamps in zip(*(column.to_pylist() for column in table.columns), strict=True):
                files = zip(map(os.fsdecode, names), sizes, stamps, strict=True)
                yield [InputFile(as_text(name), storage.join(self.top, name), *rest) for name, *rest in files]

    def main_files(self) -> Listing:
        columns = ([pc.list_element(column, 0) for column in table.columns] for table in self.tables)
        return Listing(self.top, [pa.table(each, ["name", "size", "stamp"]) for each in columns])


def find_paired(search: Search, options: WriteOptions, settings: ImageSettings, rate: int | None) -> Prepared | None:
    """Returns None where INPUT has tables, or where its files do not pair up. `rate` is that of `--audio`."""
    exclusion = WriteOptions(exclude=options.exclude)
    top, _ = list_input(search.root, search.skip)

    def folders() -> Iterator[storage.Folder]:
        for folder in list_input(search.root, search.skip)[1]:
            files = folder.files
            if options.exclude:
                files = [
                    file for file in files if is_wanted(as_text(posixpath.join(folder.name, file.name)), exclusion)
                ]
            yield storage.Folder(folder.name, files)

    pairing = _find_pairing(folders(), options)
    if pairing is None:
        return None
    rejects: list[Reject] = []
    stems = _Stems(top, list(tables_of(_complete_stems(folders(), pairing, rejects), _LISTED)))
    mains = stems.main_files()
    class_names = FolderLabels(file.name for file in mains).class_names
    if class_names and all(map(_is_lone_format, pairing.suffixes)):
        return None  # Class folders that hold 1.jpg and 1.png hold two pictures, and 1.wav may have a cover.
    has_classes = not all(map(SHARD_NUMBER.search, class_names))
    if settings.classes and not has_classes:
        raise UsageError("--classes is for class folders, and these files lie in none. A .cls file's number is kept.")
    labelled = label_images(mains, settings, search.published_classes) if has_classes else _unlabelled(mains)
    fields = infer_fields(pairing.suffixes, ([file.path for file in files] for files in stems), top, settings, rate)
    recipe = PairedRecipe(fields, settings, has_classes=has_classes)
    notice = f"Files of one stem are one record, with the fields {', '.join(recipe.schema.fields)}."
    sources: Iterable[Source[Any]] = _Sources(labelled.sources, stems)
    return recipe, replace(
        labelled,
        sources=sources,
        sought="files that pair up by stem",
        rejects=[*rejects, *labelled.rejects],
        notices=[notice, *labelled.notices],
    )


def _find_pairing(folders: Iterable[storage.Folder], options: WriteOptions) -> _Pairing | None:
    """WebDataset's stems end at the first dot, and names such as `cat.1.jpg` at the last. The better fit wins."""
    kinds_of_stem: dict[_StemCutter, Counter[frozenset[str]]] = {_at_last_dot: Counter(), _at_first_dot: Counter()}
    for folder in folders:
        tables = (file.name for file in folder.files if file.name.lower().endswith(EXTENSIONS))
        names = (as_text(posixpath.join(folder.name, name)) for name in tables if not _SHARD_TABLE.fullmatch(name))
        if any(is_wanted(name, options) for name in names):
            return None
        if _has_only_plain_pictures(folder):  # Most have, and a build of many small images waits for this.
            for counts in kinds_of_stem.values():
                counts[frozenset([IMAGE])] += len(folder.files)
            continue
        for cut, counts in kinds_of_stem.items():
            for _, own in _by_stem(folder.files, cut):
                if len(own) <= _MOST_FIELDS and (len(own) > 1 or "." not in next(iter(own))):
                    counts[frozenset(own)] += 1
    pairings = [pairing for cut, counts in kinds_of_stem.items() if (pairing := _usual_suffixes(cut, counts))]
    return max(pairings, key=lambda pairing: pairing.files, default=None)


def _has_only_plain_pictures(folder: storage.Folder) -> bool:
    suffixes = {_at_first_dot(file.name)[2] for file in folder.files}
    return len(suffixes) == 1 and all("." not in suffix and _is_photo_suffix(suffix) for suffix in suffixes)


def _usual_suffixes(cut: _StemCutter, kinds_of_stem: Mapping[frozenset[str], int]) -> _Pairing | None:
    """The main suffix is a common one, of a picture if possible. The others are those that most of its stems have."""
    overall = _count_suffixes(kinds_of_stem.items())
    most = max(overall.values(), default=0)
    main = min((suffix for suffix, count in overall.items() if 2 * count > most), key=_precedence, default=None)
    beside = _count_suffixes((suffixes, count) for suffixes, count in kinds_of_stem.items() if main in suffixes)
    usual = sorted((suffix for suffix, count in beside.items() if 2 * count > overall[main or ""]), key=_precedence)
    if len(usual) < 2 or all(suffix.partition(".")[0].isdecimal() for suffix in usual):  # as for cat.1.jpg, cat.2.jpg
        return None
    return _Pairing(cut, sorted(usual, key=lambda suffix: suffix != main), sum(beside[suffix] for suffix in usual))


def _count_suffixes(kinds_of_stem: Iterable[tuple[frozenset[str], int]]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for suffixes, count in kinds_of_stem:
        counts.update(dict.fromkeys(suffixes, count))
    return counts


def _precedence(suffix: str) -> tuple[bool, bool, bool, str]:
    return suffix != IMAGE, not _is_photo_suffix(suffix), suffix.rpartition(".")[2] in TEXT_SUFFIXES, suffix


def _is_photo_suffix(suffix: str) -> bool:
    return suffix == IMAGE or is_photo(f"a.{suffix}")


def _is_lone_format(suffix: str) -> bool:
    return suffix == SOUND or ("." not in suffix and (_is_photo_suffix(suffix) or is_sound(f"a.{suffix}")))


def _by_stem(files: Iterable[storage.File], cut: _StemCutter) -> Iterator[tuple[str, dict[str, storage.File]]]:
    """Yields each stem's files by their suffixes. `IMAGE` and `SOUND` stand for those of any format."""
    stems: defaultdict[str, dict[str, storage.File]] = defaultdict(dict)
    for file in sorted(files, key=lambda file: file.name):
        stem, dot, suffix = cut(file.name)
        if dot and not (
            file.name.lower().endswith(EXTENSIONS) or is_archive(file.name) or _CAMERA_FILES.search(file.name)
        ):
            stems[stem].setdefault(suffix.lower(), file)
    for stem, own in stems.items():
        if pictures := [suffix for suffix in own if "." not in suffix and _is_photo_suffix(suffix)]:
            own[IMAGE] = own.pop(min(pictures, key=lambda suffix: f".{suffix}" not in JPEG_EXTENSIONS))
        if sounds := [suffix for suffix in own if "." not in suffix and is_sound(f"a.{suffix}")]:
            own[SOUND] = own.pop(sounds[0])
        yield stem, own


def _complete_stems(
    folders: Iterable[storage.Folder], pairing: _Pairing, rejects: list[Reject]
) -> Iterator[tuple[list[bytes], list[int], list[str]]]:
    """Yields a row of `_LISTED` for each stem that has every field. One with only its main file is a reject."""
    for folder in folders:
        for stem, own in _by_stem(folder.files, pairing.cut):
            if pairing.suffixes[0] not in own:
                continue
            if lacking := next((suffix for suffix in pairing.suffixes if suffix not in own), None):
                name = as_text(posixpath.join(folder.name, own[pairing.suffixes[0]].name))
                rejects.append(Reject(name, "missing", as_text(_describe_lack(stem, lacking))))
                continue
            files = [own[suffix] for suffix in pairing.suffixes]
            names = [os.fsencode(posixpath.join(folder.name, file.name)) for file in files]
            yield names, [file.size for file in files], [file.stamp for file in files]
    rejects.sort()


def _describe_lack(stem: str, suffix: str) -> str:
    if suffix == SOUND:
        return f"{stem} has no sound file, though most other stems have. Add one."
    return (
        f"{stem}.{suffix} does not exist, though most other stems have such a file. "
        f"Add it, or leave that field out with --exclude '*.{suffix}'."
    )


def _unlabelled(mains: Listing) -> Inventory[LabelledImage]:
    return Inventory(_Unlabelled(mains, FolderLabels(file.name for file in mains)), "", guessed="folders")


@dataclass(frozen=True)
class _Unlabelled:
    """Gives the main files the splits of their folders, where those name no classes."""

    mains: Listing
    layout: FolderLabels

    def __iter__(self) -> Iterator[Source[LabelledImage]]:
        for file in self.mains:
            yield Source(file.name, LabelledImage(file.path, 0, ""), "", 0, split=self.layout.place(file.name).split)


@dataclass(frozen=True)
class _Sources:
    """Adds its other files to the source of each main file. Both come in one order, but a stem may have no source."""

    mains: Iterable[Source[LabelledImage]]
    stems: _Stems

    def __iter__(self) -> Iterator[Source[Paired]]:
        stems = iter(self.stems)
        for main in self.mains:
            files = next(files for files in stems if files[0].path == main.spec.path)
            yield Source(
                main.name,
                Paired(tuple(file.path for file in files), main.spec.label, main.spec.text),
                {file.path: file.stamp for file in files},
                sum(_FILE_COST_S + file.size * _BYTE_COST_S for file in files),
                split=main.split,
                media=(main.spec.path,),
                labels=main.labels,
            )
