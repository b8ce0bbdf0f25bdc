"""Finds the frames of KITTI's object layout: velodyne/ID.bin beside calib/ID.txt, label_2/ID.txt and image_2/ID.png."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from shardwright.formats import BadInput, UsageError, storage
from shardwright.formats.names import as_text, is_image
from shardwright.formats.pointclouds.clouds import XYZI, Channels, is_cloud, require_reader, without_cloud_extension
from shardwright.formats.pointclouds.kitti import parse_drives, read_class_names
from shardwright.formats.tables import read_text
from shardwright.formats.threads import map_requests
from shardwright.transforms.inputs.classes import class_key
from shardwright.transforms.inputs.listing import Tree
from shardwright.transforms.inputs.split_names import split_folders, split_of
from shardwright.transforms.kinds.lidar.drives import group_by_drive
from shardwright.transforms.kinds.lidar.image_sets import frame_id, read_image_sets
from shardwright.transforms.kinds.lidar.numbering import ClassRules, Numbering
from shardwright.transforms.kinds.lidar.options import LidarSettings
from shardwright.transforms.kinds.lidar.spec import COST_S, Contents, KittiFrame, SweepSpec, labels_of
from shardwright.transforms.options import WriteOptions
from shardwright.transforms.recipe import Inventory, Reject, Source

_USUAL_CLASSES = ("Car", "Pedestrian", "Cyclist")
_DRIVE_FILES = ("train_rand.txt", "train_mapping.txt")
_FRAMES_IN_KITTI = 7481


@dataclass(frozen=True)
class _Frame:
    """A frame's files by their paths under INPUT. Any of them may be missing."""

    cloud: str
    calibration: str
    label_file: str | None
    image: str
    split: str | None


def folders_of_frames(tree: Tree) -> list[str]:
    """Returns the folders, such as `training`, that have this layout."""
    return [
        folder
        for folder, inside in sorted(tree.subfolders.items())
        if {"calib", "label_2"} & set(inside) and _clouds_folder(tree, folder)
    ]


def find(
    tree: Tree, folders: Sequence[str], settings: LidarSettings, rules: ClassRules, options: WriteOptions
) -> tuple[Contents, Inventory[SweepSpec]]:
    splits = split_folders(folders)
    own_splits = {folder: split_of(f"{folder}/", splits) for folder in folders}
    frames: list[_Frame] = []
    also_read: list[str] = []
    for folder, split in own_splits.items():
        image_sets = read_image_sets(tree, folder)
        listed = {} if split == "test" else image_sets.splits(has_own_test_folder="test" in own_splits.values())
        shares_lists = sum(other != "test" for other in own_splits.values()) > 1
        frames += _frames_in(tree, folder, split, listed, expects_all=not shares_lists)
        also_read += image_sets.paths

    paths = [frame.label_file and storage.join(tree.top, frame.label_file) for frame in frames]
    names = list(map_requests(_class_names, paths, tree.top))
    written = {name for own in names for name in own}
    is_kitti = not written or set(map(class_key, written)) & set(map(class_key, _USUAL_CLASSES))
    numbering = rules.number(written, _USUAL_CLASSES if is_kitti else ())

    drives, drive_files = _read_drives(tree)
    needs_image = settings.camera or not settings.all_points
    found = [
        _source(tree, frame, own, numbering, drives, needs_image=needs_image)
        for frame, own in zip(frames, names, strict=True)
    ]
    sources, divided = group_by_drive([each for each in found if isinstance(each, Source)])
    notices = [*numbering.notices, *(divided if drives else _without_drives(frames, options))]
    rejects = [each for each in found if isinstance(each, Reject)]
    channels = settings.stated_channels or Channels(XYZI)
    contents = Contents(
        channels, rules.targets, has_difficulty=True, has_camera=settings.camera, in_view_only=not settings.all_points
    )
    return contents, Inventory(sources, "", rejects, numbering.ids, notices, also_read=[*also_read, *drive_files])


def _clouds_folder(tree: Tree, folder: str) -> str | None:
    for name in ("velodyne", "velodyne_reduced"):
        if any(map(is_cloud, tree.files.get(path := posixpath.join(folder, name), ()))):
            return path
    return None


def _frames_in(
    tree: Tree, folder: str, split: str | None, listed: Mapping[str, tuple[str, str]], *, expects_all: bool
) -> Iterator[_Frame]:
    """Yields a frame for each cloud, and for each label file or listed id whose cloud is missing."""
    clouds = _clouds_folder(tree, folder) or ""
    calibrations, labels, images = (posixpath.join(folder, name) for name in ("calib", "label_2", "image_2"))
    names = sorted(filter(is_cloud, tree.files[clouds]))
    for extension in {posixpath.splitext(name)[1] for name in names}:
        require_reader(extension)
    expected = [name.removesuffix(".txt") for name in tree.files.get(labels, ()) if name.endswith(".txt")]
    expected += [written for _, written in listed.values()] if expects_all else []
    present = set(map(frame_id, names))
    names += {frame_id(stem): f"{stem}.bin" for stem in expected if frame_id(stem) not in present}.values()
    pictures = {posixpath.splitext(name)[0]: name for name in sorted(tree.files.get(images, ())) if is_image(name)}
    # A frame that the lists leave out follows its drive, and not its folder.
    splits = {name: listed.get(frame_id(name), (None,))[0] if listed else split for name in names}
    labelled = {splits[name] for name in names if f"{without_cloud_extension(name)}.txt" in tree.files.get(labels, ())}
    for name in names:
        stem = without_cloud_extension(name)
        may_lack_labels = splits[name] == "test" or not (labelled or split or listed)
        is_labelled = splits[name] in labelled or not may_lack_labels
        yield _Frame(
            cloud=f"{clouds}/{name}",
            calibration=f"{calibrations}/{stem}.txt",
            label_file=f"{labels}/{stem}.txt" if is_labelled else None,
            image=f"{images}/{pictures.get(stem, f'{stem}.png')}",
            split=splits[name],
        )


def _class_names(label_file: str | None) -> set[str]:
    with suppress(BadInput):  # The recipe meets the same fault, and reports it.
        return read_class_names(label_file) if label_file else set()
    return set()


def _source(
    tree: Tree, frame: _Frame, names: set[str], numbering: Numbering, drives: Mapping[str, str], *, needs_image: bool
) -> Source[SweepSpec] | Reject:
    name, image = as_text(frame.cloud), frame.image if needs_image else None
    classes = tuple((written, numbering.classes[written]) for written in sorted(names))
    labels = labels_of([own for _, own in classes])
    needs = {
        frame.cloud: ("missing", "A label file or a list names it."),
        frame.calibration: ("no_calibration", "Boxes and the camera's view depend on it."),
        frame.label_file: ("no_label", "A frame without objects needs an empty file."),
        image: ("missing", "Its size decides what the camera sees. Without --camera, --all-points needs no image."),
    }
    stamps = tree.stamps("", filter(None, needs))
    for path, (reason, remark) in needs.items():
        if path and storage.join(tree.top, path) not in stamps:
            return Reject(name, reason, f"{as_text(path)} does not exist. {remark}", labels)
    cloud, calibration = storage.join(tree.top, frame.cloud), storage.join(tree.top, frame.calibration)
    label_file, image = (path and storage.join(tree.top, path) for path in (frame.label_file, image))
    drive = drives.get(frame_id(posixpath.basename(frame.cloud)), "") if frame.label_file else ""
    spec = KittiFrame(cloud, calibration, label_file, image, classes, drive)
    return Source(name, spec, stamps, COST_S, split=frame.split, media=(cloud,), labels=labels)


def _read_drives(tree: Tree) -> tuple[dict[str, str], list[str]]:
    """Returns the drive of each training frame by its id, and the files that say so, if INPUT has them."""
    for folder, files in sorted(tree.files.items()):
        if all(name in files for name in _DRIVE_FILES):
            paths = [storage.join(tree.top, folder, name) for name in _DRIVE_FILES]
            try:
                return {str(frame): drive for frame, drive in enumerate(parse_drives(*map(read_text, paths)))}, paths
            except ValueError as error:
                raise UsageError(f"{storage.join(tree.top, folder)}: {error}.") from None
    return {}, []


def _without_drives(frames: Sequence[_Frame], options: WriteOptions) -> list[str]:
    """KITTI's own frames were shuffled out of drives, so to divide them one by one would leak. Others may not be."""
    if not options.splits or options.group_by:
        return []
    way_out = "Put the development kit's mapping/ folder under INPUT"
    if sum(frame.label_file is not None for frame in frames) == _FRAMES_IN_KITTI:
        raise UsageError(
            f"KITTI's frames do not say which drive they come from, so --splits would put neighbours in two splits. "
            f"{way_out}, or use the lists of ImageSets/ without --splits."
        )
    return [f"Nothing names the frames' drives, so --splits draws each frame alone. {way_out}, or give --group-by."]
