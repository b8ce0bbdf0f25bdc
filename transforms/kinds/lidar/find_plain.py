"""Finds the clouds in plain folders, and their boxes: in one table, or in a file for each cloud."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from shardwright.formats import BadInput, UsageError, storage
from shardwright.formats.inputs import input_text
from shardwright.formats.names import as_text
from shardwright.formats.pointclouds import clouds
from shardwright.formats.pointclouds.boxes import BOX_HEADINGS, Box3D, BoxColumns, parse_own_boxes
from shardwright.formats.pointclouds.clouds import CLOUD_EXTENSIONS, Channels, without_cloud_extension
from shardwright.formats.tables import Row, Table, parse_table, read_text
from shardwright.formats.threads import map_requests
from shardwright.formats.wording import list_first_few
from shardwright.transforms.inputs.families import family_of
from shardwright.transforms.inputs.listing import Tree
from shardwright.transforms.inputs.matching import Matcher
from shardwright.transforms.inputs.selection import is_wanted
from shardwright.transforms.inputs.split_file import split_in
from shardwright.transforms.inputs.split_names import split_folders, split_named, split_of
from shardwright.transforms.kinds.lidar.drives import group_by_drive
from shardwright.transforms.kinds.lidar.image_sets import frame_id, read_image_sets
from shardwright.transforms.kinds.lidar.numbering import ClassRules, Numbering
from shardwright.transforms.kinds.lidar.options import LidarSettings
from shardwright.transforms.kinds.lidar.spec import COST_S, Contents, PlainCloud, SweepSpec, labels_of
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Reject, Source

_SOUGHT = f"KITTI's velodyne/ and calib/ folders, nuScenes' tables, and clouds ({' '.join(CLOUD_EXTENSIONS)})"
_TABLE_EXTENSIONS = (".csv", ".tsv", ".json", ".jsonl")
_TABLE_NAME = re.compile(r"box|label|annotation", re.IGNORECASE)
_LABEL_FOLDERS = ("labels", "label", "annotations", "boxes")
_FILE = ("file", "filename", "path", "file_path", "cloud", "point_cloud", "pcd", "source", "frame", "frame_id", "sweep")
_DRIVE = ("drive", "drive_id", "scene", "scene_id", "scene_name", "sequence", "sequence_id", "log", "log_id")
_NUSCENES_LOG = re.compile(r"([^/]+)__LIDAR_\w+__[0-9]+\.")
_FILES_SAMPLED = 9


@dataclass
class _Cloud:
    """What is known of a cloud. `boxes` is None until something labels it."""

    split: str | None = None
    drive: str | None = None
    boxes: list[Box3D] | None = None
    fault: BadInput | None = None


@dataclass
class _Found:
    """The clouds by their paths under INPUT, with those that are named and missing."""

    clouds: dict[str, _Cloud]
    also_read: list[str] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)

    def note_missing(self, name: str, where: str) -> None:
        self.clouds.setdefault(
            name, _Cloud(fault=BadInput("missing", f"{where} names it, and there is no such cloud."))
        )


def find(
    tree: Tree, settings: LidarSettings, rules: ClassRules, options: WriteOptions
) -> tuple[Contents, Inventory[SweepSpec]]:
    files = sorted(posixpath.join(folder, name) for folder, names in tree.files.items() for name in names)
    names = [name for name in files if clouds.is_cloud(name)]
    splits = split_folders(map(posixpath.dirname, names))
    found = _Found({name: _Cloud(split_of(name, splits)) for name in names})
    if names:
        if not settings.boxes:
            _read_own_files(tree, found)
        if not found.also_read:
            for path in _tables(tree, files, settings.boxes, options):
                _read_table(tree, path, found, names, is_named=bool(settings.boxes))
        _read_lists(tree, found, names)
        _group_by_folder({name: found.clouds[name] for name in names})

    boxes = [box for cloud in found.clouds.values() for box in cloud.boxes or ()]
    numbering = rules.number(box.name for box in boxes)
    channels, notices = _channels(tree, [name for name in names if is_wanted(name, options)], settings)
    labelled = {cloud.split for cloud in found.clouds.values() if cloud.boxes is not None}
    sources, rejects = [], []
    for name, cloud in found.clouds.items():
        if cloud.boxes is None and labelled and not (cloud.split == "test" and "test" not in labelled):
            advice = "If it shows no object, give it an empty label file, or a row with only its name."
            cloud.fault = cloud.fault or BadInput("no_label", f"It has no boxes, though other clouds do. {advice}")
        if cloud.fault:
            labels = labels_of([numbering.classes[box.name] for box in cloud.boxes or ()])
            rejects.append(Reject(as_text(name), cloud.fault.reason, cloud.fault.detail, labels))
        else:
            sources.append(_source(tree, name, cloud, numbering))
    contents = Contents(channels, rules.targets, any(box.difficulty is not None for box in boxes))
    sources, divided = group_by_drive(sources)
    notices += [*found.notices, *numbering.notices, *divided]
    return contents, Inventory(sources, _SOUGHT, rejects, numbering.ids, notices, also_read=found.also_read)


def _source(tree: Tree, name: str, cloud: _Cloud, numbering: Numbering) -> Source[SweepSpec]:
    path, boxes = storage.join(tree.top, name), cloud.boxes or []
    classes = tuple(numbering.classes[box.name] for box in boxes)
    values = None if cloud.boxes is None else tuple(box.values for box in boxes)
    difficulty = tuple(-1 if box.difficulty is None else box.difficulty for box in boxes)
    spec = PlainCloud(path, values, classes, difficulty, as_text(cloud.drive or ""))
    return Source(as_text(name), spec, tree.stamps("", [name]), COST_S, split=cloud.split, labels=labels_of(classes))


def _read_own_files(tree: Tree, found: _Found) -> None:
    """Reads each cloud's own file of boxes, where it has one."""
    own = {name: file for name in found.clouds if (file := _own_file(tree, name))}

    def read(file: str) -> list[Box3D] | BadInput:
        folder, name = posixpath.split(file)
        try:
            text = input_text(storage.join(tree.top, file)) if tree.files[folder][name].size else ""
            return parse_own_boxes(as_text(file), text)
        except BadInput as error:
            return error

    for name, result in zip(own, map_requests(read, own.values(), tree.top), strict=True):
        cloud = found.clouds[name]
        cloud.boxes, cloud.fault = ([], result) if isinstance(result, BadInput) else (result, None)
    found.also_read += [storage.join(tree.top, file) for file in own.values()]
    if own and all(found.clouds[name].fault for name in own):
        found.notices.append("If the files with the clouds' names hold no boxes, give --boxes FILE or --boxes none.")


def _own_file(tree: Tree, cloud: str) -> str | None:
    """It has the cloud's name, and lies beside it, or where one of the cloud's folders is replaced by `labels`."""
    *steps, stem = without_cloud_extension(cloud).split("/")
    replaced = [[*steps[:at], label, *steps[at + 1 :]] for at in range(len(steps)) for label in _LABEL_FOLDERS]
    for folder in map("/".join, [*replaced[::-1], *([*steps, label] for label in _LABEL_FOLDERS), steps]):
        for extension in (".txt", *_TABLE_EXTENSIONS) if folder in tree.files else ():
            if stem + extension in tree.files[folder]:
                return posixpath.join(folder, stem + extension)
    return None


def _tables(tree: Tree, files: Sequence[str], given: str | None, options: WriteOptions) -> list[str]:
    """Returns the table that is given, or those whose names speak of boxes, or else all that no option names."""
    if given:
        return [] if given.lower() == "none" else [storage.absolute(given)]
    named = {storage.absolute(value) for value in options.model_dump().values() if isinstance(value, str)}
    exclusions = options.model_copy(update={"include": ()})
    paths = [storage.join(tree.top, name) for name in files if is_wanted(name, exclusions)]
    tables = [path for path in paths if path.lower().endswith(_TABLE_EXTENSIONS) and path not in named]
    return [path for path in tables if _TABLE_NAME.search(posixpath.basename(path))] or tables


def _read_table(tree: Tree, path: str, found: _Found, names: Sequence[str], *, is_named: bool) -> None:
    """Reads a table whose rows name their clouds. One that was found speaks of the clouds below it, if any are."""
    own_name = path.removeprefix(f"{tree.top}/") if path.startswith(f"{tree.top}/") else posixpath.basename(path)
    try:
        table = parse_table(as_text(own_name), read_text(path), [*BOX_HEADINGS, *_FILE])
        columns = BoxColumns(table)
        if (file_column := table.column([*_FILE, "sample", "scan", "name", "id"])) in (None, columns.class_column):
            raise UsageError(
                f"{table.path} needs a column `file` that names each box's cloud. {table.describe_columns()}"
            )
    except UsageError as error:
        advice = "" if is_named else " If it is not the table of boxes, give --boxes FILE or --boxes none."
        raise UsageError(f"{error}{advice}") from None
    if not table.rows:
        raise UsageError(f"{table.path} has a header and no rows. To build without boxes, give --boxes none.")
    found.also_read.append(path)
    near = [name for name in names if name.startswith(posixpath.join(posixpath.dirname(own_name), ""))]
    by_stem = defaultdict(list)
    for name in names if is_named else near or names:
        by_stem[without_cloud_extension(as_text(name))].append(name)
    matcher, drive_column, split_column = Matcher(by_stem), table.column(_DRIVE), table.column(["split", "subset"])
    for row in table.rows:
        written, drive = row.cell(file_column), row.cell(drive_column)
        stem = without_cloud_extension(written)
        within_drive = f"{drive}/{stem}" if drive and stem and matcher.knows(f"{drive}/{stem}") else stem
        matched = by_stem.get(matcher.find_row(table, row, within_drive) or "", [])
        if not matched:
            found.note_missing(written, table.where(row))
        for name in matched:
            _add_row(found.clouds[name], table, row, columns, drive, split_column)


def _add_row(cloud: _Cloud, table: Table, row: Row, columns: BoxColumns, drive: str, split_column: int | None) -> None:
    if row.cell(split_column) and split_column is not None:
        split = split_named(row.cell(split_column)) or split_in(table, row, split_column)
        if cloud.split not in (None, split) and cloud.boxes is not None:
            raise table.error(row, f"the cloud is in {split} here, and in {cloud.split} in an earlier row.")
        cloud.split = split
    cloud.drive, cloud.boxes = drive or cloud.drive, cloud.boxes or []
    try:
        cloud.boxes += filter(None, [columns.box(row)])
    except BadInput as error:
        cloud.fault = cloud.fault or error


def _read_lists(tree: Tree, found: _Found, names: Iterable[str]) -> None:
    """Applies the lists of `ImageSets/` to the clouds that have no split yet."""
    by_folder = defaultdict(list)
    for name in names:
        by_folder[posixpath.dirname(name)].append(name)
    for folder, own in by_folder.items():
        image_sets = read_image_sets(tree, folder)
        found.also_read += image_sets.paths
        listed = dict(image_sets.splits(has_own_test_folder=False))
        for name in own:
            cloud = found.clouds[name]
            cloud.split = cloud.split or listed.get(frame_id(posixpath.basename(name)), (None,))[0]
        if len(by_folder) == 1:
            present = {frame_id(posixpath.basename(name)) for name in own}
            for key in sorted(listed.keys() - present):
                found.note_missing(posixpath.join(folder, listed[key][1]), "ImageSets")


def _group_by_folder(found: Mapping[str, _Cloud]) -> None:
    """Where the clouds of a split lie in several folders, each folder is a drive, unless a column or name says so."""
    folders = Counter(split for split, _ in {(cloud.split, posixpath.dirname(name)) for name, cloud in found.items()})
    for name, cloud in found.items():
        log = _NUSCENES_LOG.search(name)
        folder = posixpath.dirname(name) if folders[cloud.split] > 1 else None
        family = family_of(name)
        cloud.drive = cloud.drive or (log and log[1]) or (family and family.name) or folder or None


def _channels(tree: Tree, names: Sequence[str], settings: LidarSettings) -> tuple[Channels, list[str]]:
    """Returns the channels that most of a few files have, and a notice of fields that are left out."""
    for extension in {posixpath.splitext(name)[1] for name in names}:
        clouds.require_reader(extension)
    if settings.stated_channels:
        return settings.stated_channels, []
    votes, others = Counter[tuple[str, ...]](), set[str]()
    for name in names[:: len(names) // _FILES_SAMPLED or 1]:
        with suppress(BadInput):  # The recipe meets the same fault, and reports it.
            own, unused = clouds.find_channels(storage.join(tree.top, name))
            votes[own] += 1
            others.update(unused)
    # Of equally common ones the usual four win, and then the longest, so that no intensity is dropped unnoticed.
    chosen = max(votes, key=lambda own: (votes[own], own == clouds.XYZI, len(own)), default=clouds.XYZI)
    if "intensity" not in chosen and any("intensity" in own for own in votes):
        others.add("intensity")
    notice = f"The clouds' other fields are not stored ({list_first_few(others)}). --channels chooses them."
    return Channels(chosen), [notice] if others else []
