"""Posed RGB-D frames, as TUM, Redwood, ScanNet and 7-Scenes lay them out.

Poses take right, down and forward into the world, in metres.
"""

import posixpath
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from shardwright.formats import BadInput, storage
from shardwright.formats.documents import parse_json
from shardwright.formats.images.framing import Intrinsics, Size
from shardwright.formats.inputs import input_names, input_text, name_of
from shardwright.formats.names import IMAGE_EXTENSIONS, as_text, natural_key
from shardwright.formats.poses.conventions import Conventions
from shardwright.formats.poses.layouts import read_each, read_image_list, read_table
from shardwright.formats.poses.logs import read_log
from shardwright.formats.poses.recording import Clock, ImageFiles, Recording
from shardwright.formats.poses.screening import logged_path, too_many_bad
from shardwright.formats.poses.trajectory import (
    Floats,
    are_finite,
    are_rigid,
    from_matrices,
    pair_by_time,
    pose_matrices,
)

RgbdLayout = Literal["tum", "redwood", "scannet", "7scenes"]

UNITS_PER_METRE: dict[RgbdLayout, float] = {"tum": 5000, "redwood": 1000, "scannet": 1000, "7scenes": 1000}
SEVEN_SCENES_FILE = re.compile(r"(?P<stem>frame-[0-9]+)\.(?P<end>color\.(?:png|jpg)|depth\.png|pose\.txt)")

SEVEN_SCENES_CAMERA, SEVEN_SCENES_SIZE = Intrinsics(585, 585, 320, 240), Size(640, 480)
"""The depth camera with which its authors made the poses."""

_KINECT_FPS = 30
_COLOUR_ENDS = tuple(IMAGE_EXTENSIONS)
_USUAL_LOG = "trajectory.log"
_MOST_APART_NS = 20_000_000  # Of a colour image and its depth, as in TUM's own tools.

_LOG_ENTRY = (3, 4, 4, 4, 4)  # Values on each line: the frame's numbers, then a matrix.
_LARGEST_CAMERA_FILE = 1 << 16


def layout_of(files: Collection[str], folders: Collection[str]) -> RgbdLayout | None:
    """Given the names directly in a folder. A scene that lacks its poses is recognised, so that it gets a reject."""
    if "rgb.txt" in files and "depth.txt" in files:
        return "tum"
    if "depth" in folders and ("color" in folders or "image" in folders):
        return "scannet" if "pose" in folders else "redwood"
    return "7scenes" if any(map(SEVEN_SCENES_FILE.fullmatch, files)) else None


@dataclass(frozen=True, slots=True)
class Frame:
    """The two images by their paths inside the scene's folder."""

    colour: str
    depth: str
    world_from_camera: Floats


@dataclass(frozen=True)
class Capture:
    """The frames of one scene.

    Attributes:
        skipped: The frames that are left out for want of a pose, or of a depth close in time.
        camera: That of the depth images, where the files have one.
        size: The size of image that `camera` describes, where the files say.
        colour_camera: That of the colour images, where it is another.
    """

    frames: Sequence[Frame]
    skipped: int = 0
    camera: Intrinsics | None = None
    size: Size | None = None
    colour_camera: Intrinsics | None = None


def read_capture(folder: str, layout: RgbdLayout, pose_log: str | None = None) -> Capture:
    """Opens no image. `pose_log` chooses among the logs of a Redwood folder."""
    match layout:
        case "tum":
            return _tum(folder)
        case "redwood":
            return _redwood(folder, pose_log)
        case "scannet":
            return _scannet(folder)
        case "7scenes":
            return _seven_scenes(folder)


def _tum(folder: str) -> Capture:
    """Each colour image takes the nearest depth, and the pose at that depth's time."""
    colour_ns, colours = read_image_list(storage.join(folder, "rgb.txt"), "s")
    depth_ns, depths = read_image_list(storage.join(folder, "depth.txt"), "s")
    log = read_table(storage.join(folder, "groundtruth.txt"), Conventions(), in_tum_layout=True)
    order = depth_ns.argsort(kind="stable")
    midpoints_ns = depth_ns[order][:-1] + np.diff(depth_ns[order]) // 2
    nearest = order[midpoints_ns.searchsorted(colour_ns)]
    try:
        posed = pair_by_time(depth_ns[nearest], log, 0, None)
    except BadInput as error:  # Scenes have no such option.
        raise BadInput(error.reason, error.detail.partition(" Add --clock-offset")[0]) from None
    poses = pose_matrices(posed.poses.positions, posed.poses.rotations)
    usable = np.flatnonzero((posed.stretches >= 0) & (abs(depth_ns[nearest] - colour_ns) <= _MOST_APART_NS))
    return Capture([Frame(colours[k], depths[nearest[k]], poses[k]) for k in usable], len(colours) - len(usable))


def _redwood(folder: str, log: str | None) -> Capture:
    names = _names(folder)
    logs = [name for name in names if name.lower().endswith(".log")]
    log = log or (logs[0] if len(logs) == 1 else _USUAL_LOG)
    if log not in names:
        others = f"Choose among {as_text(', '.join(logs))} with --pose-log." if logs else "It needs a .log or pose/."
        raise BadInput("no_poses", f"It has no {name_of(log)}. {others}")
    poses = read_redwood_log(storage.join(folder, log))
    colours, depths = _colours(folder), _inside(folder, "depth", (".png",))
    if not len(colours) == len(depths) == len(poses):
        raise BadInput(
            "count_mismatch",
            f"It has {len(colours):,} colour images, {len(depths):,} depths and {len(poses):,} poses in "
            f"{as_text(log)}, which are paired in order.",
        )
    files = (storage.join(folder, name) for name in names if name.lower().endswith(".json"))
    cameras = {name_of(path): found for path in files if (found := read_open3d_camera(path))}
    if len(set(cameras.values())) > 1:
        raise BadInput("bad_calibration", f"{' and '.join(cameras)} give different cameras. Keep one.")
    camera, size = next(iter(cameras.values()), (None, None))
    return replace(_posed_frames(colours, depths, poses), camera=camera, size=size)


def _scannet(folder: str) -> Capture:
    def by_stem(names: Sequence[str]) -> dict[str, str]:
        return {posixpath.splitext(posixpath.basename(name))[0]: name for name in names}

    colours, depths, poses = _colours(folder), _inside(folder, "depth", (".png",)), _inside(folder, "pose", (".txt",))
    return replace(
        _paired_by_stem(folder, by_stem(colours), by_stem(depths), by_stem(poses)),
        camera=read_matrix_camera(storage.join(folder, "intrinsic", "intrinsic_depth.txt")),
        colour_camera=read_matrix_camera(storage.join(folder, "intrinsic", "intrinsic_color.txt")),
    )


def _seven_scenes(folder: str) -> Capture:
    camera = next(filter(None, map(read_matrix_camera, seven_scenes_cameras(folder))), None)
    return replace(_paired_by_stem(folder, *_seven_scenes_files(folder)), camera=camera)


def _seven_scenes_files(folder: str) -> list[dict[str, str]]:
    """The colour images, the depth images and the poses, each by their stems."""
    matches = [match for name in _names(folder) if (match := SEVEN_SCENES_FILE.fullmatch(name))]
    parts = ("color", "depth", "pose")
    return [{match["stem"]: match.string for match in matches if match["end"].startswith(part)} for part in parts]


def seven_scenes_cameras(folder: str) -> list[str]:
    """Where other sets in this layout, such as 3DMatch, describe their camera."""
    return [storage.join(place, "camera-intrinsics.txt") for place in (folder, posixpath.dirname(folder))]


def seven_scenes_lists(folder: str) -> dict[str, str]:
    """Where each split's sequences are listed."""
    return {split: storage.join(posixpath.dirname(folder), f"{split.title()}Split.txt") for split in ("test", "train")}


def seven_scenes_split(folder: str) -> str | None:
    """The split of `seq-03`, where a list beside that folder has the line `sequence3`."""
    if own := re.fullmatch(r"seq-0*([0-9]+)", posixpath.basename(folder)):
        for split, path in seven_scenes_lists(folder).items():
            if (file := storage.stat(path)) and file.size and f"sequence{own[1]}" in input_text(path).split():
                return split
    return None


def read_seven_scenes_recording(folder: str) -> Recording:
    """Gives the colour frames with their poses. Times follow from the frames' numbers."""
    colours, _, poses = _seven_scenes_files(folder)
    if not (posed := [stem for stem in colours if stem in poses]):
        raise BadInput("missing", "It has no frame-N.color.png with a frame-N.pose.txt.")
    by_stem = dict(zip(posed, _read_poses(folder, [poses[stem] for stem in posed]), strict=True))
    matrices = np.array([by_stem.get(stem, np.full((4, 4), np.nan)) for stem in colours])
    stamps_ns = np.array([int(stem.removeprefix("frame-")[-9:]) * 10**9 // _KINECT_FPS for stem in colours])
    trajectory = logged_path(stamps_ns, matrices[:, :3, 3], matrices, "matrix")
    return Recording(ImageFiles.of(folder, list(colours.values())), trajectory, Clock.INDEX)


def _paired_by_stem(
    folder: str, colours: Mapping[str, str], depths: Mapping[str, str], poses: Mapping[str, str]
) -> Capture:
    if lacking := (colours.keys() ^ depths.keys()) | (colours.keys() - poses.keys()):
        raise BadInput(
            "count_mismatch",
            f"It has {len(colours):,} colour images, {len(depths):,} depths and {len(poses):,} poses. "
            f"Frame {as_text(min(lacking, key=natural_key))} lacks one of the three.",
        )
    matrices = _read_poses(folder, [poses[stem] for stem in colours])
    return _posed_frames(list(colours.values()), [depths[stem] for stem in colours], matrices)


def _posed_frames(colours: Sequence[str], depths: Sequence[str], poses: Floats) -> Capture:
    frames = [Frame(colours[k], depths[k], poses[k]) for k in np.flatnonzero(are_finite(poses)).tolist()]
    return Capture(frames, skipped=len(colours) - len(frames))


def _colours(folder: str) -> list[str]:
    return _inside(folder, "color" if storage.is_folder(storage.join(folder, "color")) else "image", _COLOUR_ENDS)


def _inside(folder: str, part: str, ends: tuple[str, ...]) -> list[str]:
    return [f"{part}/{name}" for name in _names(storage.join(folder, part)) if name.lower().endswith(ends)]


def _names(folder: str) -> list[str]:
    return input_names(folder, f"The folder {name_of(folder)}")


def read_redwood_log(path: str) -> Floats:
    log = read_log(path, _LOG_ENTRY[0])
    # Redwood has tabs between frame numbers and spaces in the matrices.
    rows = [(number, " ".join(cells).split()) for number, cells in log.rows()]
    values = []
    for place, (number, cells) in enumerate(rows):
        if len(cells) != (width := _LOG_ENTRY[place % len(_LOG_ENTRY)]):
            raise log.fault(number, f"{len(cells)} values where a Redwood log has {width}. Is a line lacking?")
        if width == 4:
            values += log.numbers(number, cells)
    if lines := len(rows) % len(_LOG_ENTRY):
        raise log.fault(rows[-1][0], f"the last pose has {lines} of its {len(_LOG_ENTRY)} lines. Is it cut short?")
    return _rigid(np.reshape(values, (-1, 4, 4)), log.name)


def _read_poses(folder: str, names: Sequence[str]) -> Floats:
    return read_each(names, lambda name: _rigid(_matrix(storage.join(folder, name), 4)[None], as_text(name))[0], (4, 4))


def read_matrix_camera(path: str) -> Intrinsics | None:
    """None where there is no such file."""
    return _camera(_matrix(path), name_of(path)) if storage.stat(path) else None


def read_open3d_camera(path: str) -> tuple[Intrinsics, Size] | None:
    """None for a file about something else."""
    if not (storage.stat(path) and storage.size(path)):
        return None
    if '"intrinsic_matrix"' not in (text := input_text(path, _LARGEST_CAMERA_FILE)):
        return None
    try:
        stated = parse_json(text)
        matrix = np.array(stated["intrinsic_matrix"], float).reshape(3, 3).T
        size = Size(int(stated["width"]), int(stated["height"]))
    except (LookupError, TypeError, ValueError, OverflowError):
        raise BadInput(
            "bad_calibration", f"{name_of(path)} must be JSON with a width, a height and 9 numbers in intrinsic_matrix."
        ) from None
    return _camera(matrix, f"{name_of(path)}, read column by column,"), size


def _rigid(matrices: Floats, name: str) -> Floats:
    """Gives NaN for a matrix that is not finite, as marks lost tracking, and for the odd one that is no pose."""
    tracked = are_finite(matrices)
    ends_well = abs(matrices[:, 3] - (0, 0, 0, 1)).max(axis=1) <= 1e-3
    good = tracked & ends_well & are_rigid(matrices)
    if too_many_bad(int((tracked & ~good).sum()), int(tracked.sum())):
        if len(wrong := np.flatnonzero(tracked & ~ends_well)):
            row = " ".join(f"{value:.6g}" for value in matrices[wrong[0], 3])
            raise BadInput(
                "bad_poses", f"{name}: matrix {wrong[0] + 1:,} ends in {row}, not 0 0 0 1. Is it transposed?"
            )
        try:
            from_matrices(matrices[tracked])
        except BadInput as error:
            raise BadInput(error.reason, f"{name}: {error}") from None
    poses = np.full(matrices.shape, np.nan)
    if good.any():
        poses[good] = pose_matrices(*from_matrices(matrices[good]))
    return poses


def _matrix(path: str, side: int | None = None) -> Floats:
    log = read_log(path, 3)
    side = side or log.width
    _, matrix = log.read("a row of the matrix", side, range(side))
    if len(matrix) != side:
        raise BadInput("bad_poses", f"{log.name} has {len(matrix):,} rows, where the matrix has {side}.")
    return matrix


def _camera(matrix: Floats, name: str) -> Intrinsics:
    (fx, _, cx), (_, fy, cy), last = rows = matrix[:3, :3].tolist()
    if not (np.isfinite(matrix).all() and fx > 0 and fy > 0 and last == [0, 0, 1]):
        raise BadInput(
            "bad_calibration", f"{name} is {rows}, not [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] with fx, fy > 0."
        )
    return Intrinsics(fx, fy, cx, cy)
