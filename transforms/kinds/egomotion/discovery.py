"""Recognises the recordings under INPUT by their files' names, and decides which conventions apply to each."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from shardwright.formats import storage
from shardwright.formats.errors import BadInput, needs_extra
from shardwright.formats.geometry.rgbd import SEVEN_SCENES_FILE, seven_scenes_lists, seven_scenes_split
from shardwright.formats.inputs import input_text, name_of
from shardwright.formats.names import as_text, is_video
from shardwright.formats.poses.bags.copies import copy_bytes
from shardwright.formats.poses.columns import LEAST_WIDTH, Columns, OpenConvention, find_columns
from shardwright.formats.poses.conventions import Conventions, spell_axes
from shardwright.formats.poses.layouts import (
    COMMA2K19_FILES,
    KITTI_CALIBRATION_FILES,
    image_places,
    kitti_shared_poses,
    tum_vi_camchain,
)
from shardwright.formats.poses.logs import parse_log
from shardwright.formats.threads import map_requests
from shardwright.formats.wording import list_first_few
from shardwright.transforms.inputs.listing import Stamps, Tree, list_input, with_folder_splits
from shardwright.transforms.kinds.egomotion import layouts
from shardwright.transforms.kinds.egomotion.layouts import RecordingLayout, RecordingSpec
from shardwright.transforms.recipe import Inventory, Reject, Source

_SOUGHT = (
    "recordings: comma2k19 (global_pose/), KITTI (image_2/, image_0/ or image_02/), TUM (rgb.txt), "
    "EuRoC and TUM-VI (mav0/cam0/), 7-Scenes (frame-N.pose.txt), ROS bags (.bag, .mcap, .db3), "
    "and videos beside a .csv or .txt of the same name"
)
_IN_MAV0 = (layouts.EUROC, layouts.TUM_VI)
_BAG_ENDS = (".bag", ".mcap", ".db3")
_BAG_PART_ENDS = (".db3", ".mcap", ".zstd")
_TABLE_ENDS = (".csv", ".tsv", ".txt")
_VIDEO_BYTES_PER_S, _IMAGE_BYTES_PER_S = 4e6, 30e6
_LEAST_S, _DIVISIBLE_S = 0.02, 0.5

Files = Mapping[str, storage.File]

_HEAD_BYTES = 16384
_FLAGS = {"axes": "--axes", "quaternion": "--quaternion", "mount": "--mount", "clock_offset_ns": "--clock-offset"}


@dataclass
class _Seen:
    """A recording by its path relative to INPUT, with all the files that belong to it."""

    name: str
    layout: RecordingLayout
    files: dict[str, storage.File] = field(default_factory=dict)
    table: str = ""


def find_recordings(
    root: str, given: Conventions, skip: Callable[[str], bool], *, only_describe: bool = False
) -> Inventory[RecordingSpec]:
    """`root` is a tree of recordings, one recording, or one bag or video."""
    top, folders = list_input(root, skip)
    if top == root:
        tree = Tree(top, folders)
        seen = list(_recognise(tree))
    else:  # INPUT is one file, and a video's table lies beside it.
        tree = Tree(top, [storage.Folder("", storage.files(top))])
        seen = [each for each in _loose("", tree.files[""]) if each.name == posixpath.basename(root)]
    if any(each.layout == layouts.BAG for each in seen):
        with needs_extra("ros", "Reading a ROS bag"):
            import rosbags  # noqa: F401

    sources, rejects = [], []
    for each, stamps in zip(seen, map_requests(partial(_stamps, tree), seen, top), strict=True):
        if lack := _lack_of_poses(top, each, stamps):
            rejects.append(Reject(_name(top, each), "missing", lack))
        else:
            sources.append(_source(top, each, stamps))
    sources, notices = _apply_conventions(sources, given, top, only_describe=only_describe)
    disk_bytes = [size for each in seen if (size := _disk_bytes(top, each))]
    sequences = [each.spec.path for each in sources if each.spec.layout == layouts.SEVEN_SCENES]
    lists = [path for each in sequences for path in seven_scenes_lists(each).values()]
    return Inventory(
        with_folder_splits(sources), _SOUGHT, rejects, notices=notices, disk_bytes=disk_bytes, also_read=lists
    )


def _recognise(tree: Tree) -> Iterator[_Seen]:
    recordings = {
        name: _Seen(name, layout)
        for name, files in tree.files.items()
        if (layout := _layout(posixpath.basename(name), files, tree.subfolders[name]))
    }
    for name, files in tree.files.items():
        owner = name
        while owner and owner not in recordings:
            owner = owner.rpartition("/")[0]
        if owner in recordings:
            recordings[owner].files |= {posixpath.join(name, file): about for file, about in files.items()}
        else:
            yield from _loose(name, files)
    yield from recordings.values()


def _layout(own_name: str, files: Collection[str], folders: Collection[str]) -> RecordingLayout | None:
    if "global_pose" in folders:
        return layouts.COMMA2K19
    if "image_02" in folders:
        return layouts.KITTI_RAW
    if "image_2" in folders or "image_0" in folders:
        return layouts.KITTI_ODOMETRY
    if "rgb.txt" in files and not any(is_video(name) and name.startswith("rgb.") for name in files):
        return layouts.TUM
    if "cam0" in folders and "mocap0" in folders and "state_groundtruth_estimate0" not in folders:
        return layouts.TUM_VI
    if "cam0" in folders and (own_name == "mav0" or "imu0" in folders or "state_groundtruth_estimate0" in folders):
        return layouts.EUROC
    if "metadata.yaml" in files and any(name.endswith(_BAG_PART_ENDS) for name in files):
        return layouts.BAG
    if any(map(SEVEN_SCENES_FILE.fullmatch, files)):
        return layouts.SEVEN_SCENES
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


def _stamps(tree: Tree, seen: _Seen) -> Stamps:
    """Stamps what the layout's reader opens, and not the other sensors' files that a recording holds too."""
    if seen.name not in tree.files:  # It is a video with its table, or a bag in one file.
        return tree.stamps("", seen.files)
    path, files = storage.join(tree.top, seen.name), tree.files[seen.name]
    own = partial(tree.stamps, seen.name)
    match seen.layout:
        case layouts.COMMA2K19:
            return own(COMMA2K19_FILES)
        case layouts.KITTI_ODOMETRY:
            images = "image_2" if "image_2" in tree.subfolders[seen.name] else "image_0"
            poses = own(["poses.txt"]) or _stamps_outside([kitti_shared_poses(path)])
            return own([images, "times.txt", "calib.txt"]) | poses
        case layouts.KITTI_RAW:
            dates = own(["oxts/timestamps.txt"]) or own(["image_02/timestamps.txt"])
            if KITTI_CALIBRATION_FILES[0] in files:
                calibration = own(KITTI_CALIBRATION_FILES)
            else:
                day = posixpath.dirname(path)
                calibration = _stamps_outside(storage.join(day, name) for name in KITTI_CALIBRATION_FILES)
            return own(["image_02/data", "oxts/data"]) | dates | calibration
        case layouts.TUM:
            return own(["groundtruth.txt", "rgb.txt", *image_places(storage.join(path, "rgb.txt"), "s")])
        case layouts.EUROC | layouts.TUM_VI:
            places = image_places(storage.join(path, "cam0/data.csv"), "ns", under="cam0/data")
            camchain = _stamps_outside([tum_vi_camchain(path)] if seen.layout == layouts.TUM_VI else [])
            return own([str(seen.layout.poses), "cam0/sensor.yaml", "cam0/data.csv", *places]) | camchain
        case layouts.SEVEN_SCENES:
            return own(sorted(name for name in files if SEVEN_SCENES_FILE.fullmatch(name) and ".depth." not in name))
    return own(["metadata.yaml", *sorted(name for name in files if name.endswith(_BAG_PART_ENDS))])


def _stamps_outside(paths: Iterable[str]) -> Stamps:
    """KITTI and TUM-VI keep poses or calibrations above the recording and perhaps above INPUT."""
    return {path: file.stamp for path in paths if (file := storage.stat(path))}


def _lack_of_poses(top: str, seen: _Seen, stamps: Stamps) -> str | None:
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
    sequence = storage.join(top, seen.name)
    if kitti_shared_poses(sequence) in stamps:
        return None
    return f"It has no poses.txt, and there is no ../../poses/{name_of(sequence)}.txt."


def _lacking_calibration(layout: RecordingLayout, stamps: Stamps) -> str:
    def has(*names: str) -> bool:
        return any(path.endswith(names) for path in stamps)

    if layout == layouts.KITTI_RAW and not has(KITTI_CALIBRATION_FILES[0]):
        return KITTI_CALIBRATION_FILES[0]
    if layout == layouts.TUM_VI and not has("cam0/sensor.yaml", "dso/camchain.yaml"):
        return "dso/camchain.yaml"
    return ""


def _name(top: str, seen: _Seen) -> str:
    """A recording that is INPUT itself takes INPUT's name, and EuRoC's takes that of the folder around `mav0`."""
    name = seen.name
    if seen.layout in _IN_MAV0 and posixpath.basename(name) == "mav0":
        name = posixpath.dirname(name)
    return as_text(name) or name_of(top.removesuffix("/mav0"))


def _route(path: str) -> str | None:
    """The drive that a segment of comma2k19 was cut from. Windows spells the bar in its name as `_`."""
    route = name_of(posixpath.dirname(path))
    return route.replace("|", "_") if "|" in route or name_of(path).isdecimal() else None


def _disk_bytes(top: str, seen: _Seen) -> int:
    return copy_bytes(top, seen.files.values()) if seen.layout == layouts.BAG else 0


def _source(top: str, seen: _Seen, stamps: Stamps) -> Source[RecordingSpec]:
    path, name, layout = storage.join(top, seen.name), _name(top, seen), seen.layout
    bytes_per_s = _VIDEO_BYTES_PER_S if layout in (layouts.VIDEO, layouts.COMMA2K19) else _IMAGE_BYTES_PER_S
    cost_s = _LEAST_S + sum(file.size for file in seen.files.values()) / bytes_per_s
    needs_copy = _disk_bytes(top, seen) > 0
    can_seek = layout != layouts.COMMA2K19 and not needs_copy  # comma2k19's video is a bare stream.
    table = seen.table and storage.join(top, seen.table)
    return Source(
        name,
        RecordingSpec(layout, path, Conventions(), table, needs_copy, _lacking_calibration(layout, stamps)),
        stamps,
        cost_s,
        divisible=can_seek and cost_s > _DIVISIBLE_S,
        split=seven_scenes_split(path) if layout == layouts.SEVEN_SCENES else None,
        group=_route(path) if layout == layouts.COMMA2K19 else None,
    )


@dataclass(frozen=True, slots=True)
class _Header:
    """What a table's columns mean by themselves, and with the options. An error says which option it needs."""

    alone: Columns | OpenConvention | None = None
    with_options: Columns | OpenConvention | None = None

    @property
    def is_open(self) -> bool:
        return isinstance(self.alone, OpenConvention)


def _apply_conventions(
    sources: Sequence[Source[RecordingSpec]], given: Conventions, store: str, *, only_describe: bool
) -> tuple[list[Source[RecordingSpec]], list[str]]:
    """Returns the sources with the pose options that apply to each, and notices that describe them.

    An option that one recording needs must not turn another's targets, so each goes to those that leave most open.

    Raises `UsageError` for a table that lacks an option, unless the aim is to `only_describe`.
    """
    headers = list(map_requests(lambda source: _header(source.spec, given), sources, store))
    present = {source.spec.layout for source in sources}
    adjusted = present & {layouts.VIDEO, layouts.BAG} or present
    any_open = any(header.is_open for header in headers)
    settled, alike = [], defaultdict(list)
    for source, header in zip(sources, headers, strict=True):
        own, columns = given, header.with_options
        if not header.is_open and source.spec.layout not in adjusted:
            own, columns = Conventions(), header.alone
        elif not header.is_open and any_open:
            own, columns = replace(given, axes=None, quaternion=None), header.alone
        if source.spec.layout in _IN_MAV0 and not header.is_open and own.axes != source.spec.layout.axes:
            own = replace(own, axes=None)  # The calibration has turned the logged axes into the camera's.
        if isinstance(columns, OpenConvention) and not only_describe:
            raise columns
        settled.append(replace(source, spec=replace(source.spec, given=own)))
        alike[_describe(settled[-1].spec, columns, given)].append(source.name)
    return settled, [
        f"{len(names):,} × {described} ({list_first_few(names)})" for described, names in sorted(alike.items())
    ]


def _header(found: RecordingSpec, given: Conventions) -> _Header:
    if found.lacks:
        question = OpenConvention(
            as_text(found.path),
            f"has no {found.lacks}, so its poses are the IMU's and not the camera's. Add the calibration files, or "
            "give the IMU's --axes (flu in KITTI), with --mount if the camera is elsewhere.",
        )
        return _Header(question, None if given.axes else question)
    if found.layout not in (layouts.VIDEO, layouts.TUM):
        return _Header()
    table = found.table or storage.join(found.path, "groundtruth.txt")

    def columns(conventions: Conventions) -> Columns | OpenConvention:
        try:
            return find_columns(log, conventions, in_tum_layout=found.layout == layouts.TUM)
        except OpenConvention as error:
            return error

    try:
        log = parse_log(as_text(table), input_text(table, _HEAD_BYTES), LEAST_WIDTH)
        return _Header(columns(Conventions()), columns(given))
    except BadInput:
        return _Header()  # The build meets the same fault, and lists it.


def _describe(found: RecordingSpec, columns: Columns | OpenConvention | None, given: Conventions) -> str:
    layout, own = found.layout, found.given
    if isinstance(columns, OpenConvention):
        return f"{layout.title} that cannot be built yet: it {columns.question}"
    rotation = f"the IMU's poses, as there is no {found.lacks}" if found.lacks else layout.rotation
    if columns:
        are_angles = columns.order in ("degrees", "radians")
        rotation = f"roll, pitch and yaw in {columns.order}" if are_angles else f"quaternions {' '.join(columns.order)}"
    parts = [f"{layout.title}: axes {spell_axes(own.axes or layout.axes)}", rotation]
    if own.mount:
        parts.append("the camera at --mount")
    if own.clock_offset_ns and layout in (layouts.VIDEO, layouts.BAG, layouts.TUM, *_IN_MAV0):
        parts.append("frames shifted by --clock-offset")
    if not columns or columns.order != own.quaternion:
        own = replace(own, quaternion=None)
    if unused := [flag for name, flag in _FLAGS.items() if getattr(given, name) != getattr(own, name)]:
        parts.append(f"not changed by {' or '.join(unused)}")
    return "; ".join(parts)
