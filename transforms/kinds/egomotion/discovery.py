"""Recognises the recordings under INPUT by the names of their files."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field

from shardwright.formats import storage
from shardwright.formats.extras import needs_extra
from shardwright.formats.inputs import name_of
from shardwright.formats.media import is_video
from shardwright.formats.names import as_text
from shardwright.formats.poses import kitti
from shardwright.formats.poses.conventions import Conventions
from shardwright.transforms.inputs.listing import list_input, split_of, stamp_of
from shardwright.transforms.kinds.egomotion import layouts
from shardwright.transforms.kinds.egomotion.conventions import apply_conventions
from shardwright.transforms.kinds.egomotion.layouts import Found, Layout
from shardwright.transforms.recipe import Inventory, Reject, Source

_SOUGHT = (
    "recordings: comma2k19 (global_pose/), KITTI (image_2/, image_0/ or image_02/), TUM (rgb.txt), EuRoC (mav0/cam0/), "
    "ROS bags (.bag, .mcap, .db3), and videos beside a .csv or .txt of the same name"
)
_BAG_ENDS = (".bag", ".mcap", ".db3")
_TABLE_ENDS = (".csv", ".tsv", ".txt")
_VIDEO_BYTES_PER_S, _IMAGE_BYTES_PER_S = 4e6, 30e6
_LEAST_S, _DIVISIBLE_S = 0.02, 0.5

Files = Mapping[str, storage.File]


@dataclass
class _Seen:
    """A recording by its path relative to INPUT, with all the files that can change its records."""

    name: str
    layout: Layout
    files: dict[str, storage.File] = field(default_factory=dict)
    table: str = ""


def find_recordings(
    root: str, given: Conventions, skip: Callable[[str], bool], *, only_describe: bool = False
) -> Inventory[Found]:
    """`root` is a tree of recordings, one recording, or one bag or video."""
    top, folders = list_input(root, skip)
    tree = {folder.name: {file.name: file for file in folder.files} for folder in folders}
    if top == root:
        seen = list(_recognise(tree))
    else:  # INPUT is one file, and a video's table lies beside it.
        beside = {file.name: file for file in storage.files(top)}
        seen = [each for each in _loose("", beside) if each.name in tree[""]]
    if any(each.layout == layouts.BAG for each in seen):
        with needs_extra("ros", "Reading a ROS bag"):
            import rosbags  # noqa: F401

    sources, rejects = [], []
    for each in seen:
        outside = _files_outside(storage.join(top, each.name), each.layout)
        if lack := _lack_of_poses(top, each, outside):
            rejects.append(Reject(_name(top, each), "missing", lack))
        else:
            sources.append(_source(top, each, outside))
    sources, notices = apply_conventions(sources, given, top, only_describe=only_describe)
    return Inventory(sources, _SOUGHT, rejects, notices=notices)


def _recognise(tree: Mapping[str, Files]) -> Iterator[_Seen]:
    inside: defaultdict[str, set[str]] = defaultdict(set)
    for name in tree:
        while name:
            name, _, child = name.rpartition("/")
            inside[name].add(child)
    recordings = {
        name: _Seen(name, layout)
        for name in {*tree, *inside}
        if (layout := _layout(posixpath.basename(name), tree.get(name, {}), inside.get(name, ())))
    }
    for name, files in tree.items():
        owner = name
        while owner and owner not in recordings:
            owner = owner.rpartition("/")[0]
        if owner in recordings:
            recordings[owner].files |= {posixpath.join(name, file): about for file, about in files.items()}
        else:
            yield from _loose(name, files)
    yield from recordings.values()


def _layout(own_name: str, files: Collection[str], folders: Collection[str]) -> Layout | None:
    if "global_pose" in folders:
        return layouts.COMMA2K19
    if "image_02" in folders:
        return layouts.KITTI_RAW
    if "image_2" in folders or "image_0" in folders:
        return layouts.KITTI_ODOMETRY
    if "rgb.txt" in files and not any(is_video(name) and name.startswith("rgb.") for name in files):
        return layouts.TUM
    if "cam0" in folders and (own_name == "mav0" or "imu0" in folders or "state_groundtruth_estimate0" in folders):
        return layouts.EUROC
    if "metadata.yaml" in files and any(name.endswith((".db3", ".mcap", ".zstd")) for name in files):
        return layouts.BAG
    return None


def _loose(folder: str, files: Files) -> Iterator[_Seen]:
    """The bags and videos of a folder that is part of no recording."""
    by_folded_name = {name.casefold(): name for name in sorted(files, reverse=True)}
    for name, file in files.items():
        path = posixpath.join(folder, name)
        if name.endswith(_BAG_ENDS):
            yield _Seen(path, layouts.BAG, {path: file})
        elif is_video(name):
            beside = (by_folded_name.get(posixpath.splitext(name)[0].casefold() + end) for end in _TABLE_ENDS)
            video = _Seen(path, layouts.VIDEO, {path: file})
            if table := next(filter(None, beside), None):
                video.table = posixpath.join(folder, table)
                video.files[video.table] = files[table]
            yield video


def _files_outside(path: str, layout: Layout) -> Files:
    """KITTI keeps a sequence's poses, and a day's calibration, above the recording's folder."""
    paths = []
    if layout == layouts.KITTI_ODOMETRY:
        paths = [kitti.shared_poses(path)]
    elif layout == layouts.KITTI_RAW:
        paths = [storage.join(posixpath.dirname(path), name) for name in kitti.CALIBRATION_FILES]
    return {each: file for each in paths if (file := storage.stat(each))}


def _lack_of_poses(top: str, seen: _Seen, outside: Files) -> str | None:
    """Says what is lacking, so that a dry run can already tell."""
    if seen.layout == layouts.VIDEO and not seen.table:
        return f"There is no pose table beside it: {name_of(posixpath.splitext(seen.name)[0])}.csv or .txt."
    if seen.layout.poses is None:
        return None
    poses = posixpath.join(seen.name, seen.layout.poses)
    if poses in seen.files or any(name.startswith(f"{poses}/") for name in seen.files):
        return None
    if seen.layout != layouts.KITTI_ODOMETRY:
        return f"It has no poses: there is no {seen.layout.poses}."
    sequence = name_of(storage.join(top, seen.name))
    return None if outside else f"It has no poses.txt, and there is no ../../poses/{sequence}.txt."


def _name(top: str, seen: _Seen) -> str:
    """A recording that is INPUT itself takes INPUT's name, and EuRoC's takes that of the folder around `mav0`."""
    name = seen.name
    if seen.layout == layouts.EUROC and posixpath.basename(name) == "mav0":
        name = posixpath.dirname(name)
    return as_text(name) or name_of(top.removesuffix("/mav0"))


def _route(path: str) -> str | None:
    """The drive that a segment of comma2k19 was cut from. Windows spells the bar in its name as `_`."""
    route = name_of(posixpath.dirname(path))
    return route.replace("|", "_") if "|" in route or name_of(path).isdecimal() else None


def _source(top: str, seen: _Seen, outside: Files) -> Source[Found]:
    path, name, layout = storage.join(top, seen.name), _name(top, seen), seen.layout
    bytes_per_s = _VIDEO_BYTES_PER_S if layout in (layouts.VIDEO, layouts.COMMA2K19) else _IMAGE_BYTES_PER_S
    cost_s = _LEAST_S + sum(file.size for file in seen.files.values()) / bytes_per_s
    # A bare stream cannot seek, and a remote bag is downloaded whole.
    can_seek = layout != layouts.COMMA2K19 and not (layout == layouts.BAG and storage.is_remote(top))
    return Source(
        name,
        Found(layout, path, Conventions(), seen.table and storage.join(top, seen.table)),
        stamp_of([*seen.files.items(), *outside.items()]),
        cost_s,
        divisible=can_seek and cost_s > _DIVISIBLE_S,
        split=split_of(name),
        group=_route(path) if layout == layouts.COMMA2K19 else None,
    )
