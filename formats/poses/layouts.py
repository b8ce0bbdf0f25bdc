"""Reads each layout of files as a `Recording`.

In TUM RGB-D, EuRoC, TUM-VI and a video beside a table, frames and poses have clocks of their own. comma2k19 and
KITTI have a pose for each frame.
"""

import posixpath
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shardwright.formats import BadInput, storage
from shardwright.formats.arrays import parse_npy
from shardwright.formats.documents import PastLimit, parse_yaml
from shardwright.formats.images.framing import Intrinsics
from shardwright.formats.inputs import input_bytes, input_names, input_text, name_of
from shardwright.formats.names import is_stray
from shardwright.formats.poses.columns import LEAST_WIDTH, find_columns, read_poses, require_euroc_order
from shardwright.formats.poses.conventions import Conventions, TimeUnit, axes_in_frd
from shardwright.formats.poses.logs import read_log
from shardwright.formats.poses.recording import Clock, ImageFiles, Recording, VideoFile
from shardwright.formats.poses.screening import NO_TIME, logged_path, too_many_bad
from shardwright.formats.poses.trajectory import (
    Floats,
    Stamps,
    Trajectory,
    are_finite,
    from_matrices,
    require_paired,
    rotation_of,
    speeds_of,
)
from shardwright.formats.tables.delimited import LINES, split_rows
from shardwright.formats.video.reel import frame_names

_EUROC_POSE_VALUES = 11  # The biases of the IMU follow.

COMMA2K19_FILES = (
    "video.hevc",
    *(f"global_pose/frame_{name}" for name in ("times", "positions", "orientations", "velocities")),
)
"""All that is read of a segment."""

KITTI_CALIBRATION_FILES = ("calib_imu_to_velo.txt", "calib_velo_to_cam.txt", "calib_cam_to_cam.txt")

_LATEST_S = 2**62 / 1e9
_KITTI_PERIOD_NS = 100_000_000
_EARTH_RADIUS_M = 6_378_137
_OXTS_VALUES = 30


def read_tum(folder: str, given: Conventions) -> Recording:
    trajectory = read_table(storage.join(folder, "groundtruth.txt"), given, in_tum_layout=True)
    stamps_ns, names = read_image_list(storage.join(folder, "rgb.txt"), "s")
    return Recording(ImageFiles.of(folder, names), trajectory, stamps_ns)


def read_euroc(folder: str) -> Recording:
    """`folder` is the one called `mav0`."""
    return _with_sensor(_read_mav0(folder, "state_groundtruth_estimate0"), folder)


def read_tum_vi(folder: str) -> Recording:
    """`folder` is the one called `mav0`. Without a calibration, the path is the IMU's."""
    recording = _read_mav0(folder, "mocap0")
    if storage.stat(storage.join(folder, "cam0", "sensor.yaml")):
        return _with_sensor(recording, folder)
    if not storage.stat(camchain := tum_vi_camchain(folder)):
        return recording
    camera_from_imu, intrinsics = _calibration(camchain, "cam0's T_cam_imu", _in_camchain)
    (shift,), turns = from_matrices(camera_from_imu[None], "camera's mount T_cam_imu")
    imu_from_camera = turns[0].inv()
    camera = recording.trajectory.carrying(-imu_from_camera.apply(shift), imu_from_camera)
    return replace(recording, trajectory=camera, intrinsics=intrinsics)


def tum_vi_camchain(folder: str) -> str:
    """Where the download puts the calibration of a `mav0`."""
    return storage.join(posixpath.dirname(folder), "dso", "camchain.yaml")


def _read_mav0(folder: str, poses: str) -> Recording:
    """Gives the frames of `cam0`, with the body's path from the folder `poses`."""
    log = read_log(storage.join(folder, poses, "data.csv"), 8)
    require_euroc_order(log)
    velocity = range(8, _EUROC_POSE_VALUES) if log.width >= _EUROC_POSE_VALUES else ()
    pose_stamps_ns, values = log.read("a EuRoC state", log.width, range(1, 8), 0, "ns", velocity)
    body = logged_path(pose_stamps_ns, values[:, :3], values[:, 3:7], "wxyz", speeds_of(values[:, 7:]))
    stamps_ns, names = read_image_list(storage.join(folder, "cam0", "data.csv"), "ns")
    return Recording(ImageFiles.of(storage.join(folder, "cam0", "data"), names), body, stamps_ns)


def _with_sensor(recording: Recording, folder: str) -> Recording:
    body_from_camera, intrinsics = _calibration(storage.join(folder, "cam0", "sensor.yaml"), "T_BS's data", _in_sensor)
    offsets, rotations = from_matrices(body_from_camera[None], "camera's mount T_BS")
    return replace(recording, trajectory=recording.trajectory.carrying(offsets[0], rotations[0]), intrinsics=intrinsics)


def read_table(path: str, given: Conventions, *, in_tum_layout: bool = False) -> Trajectory:
    """Reads a table's poses, in its own axes."""
    log = read_log(path, LEAST_WIDTH)
    return read_poses(log, find_columns(log, given, in_tum_layout=in_tum_layout))


def read_image_list(path: str, unit: TimeUnit) -> tuple[Stamps, list[str]]:
    """Reads a list that gives a time and an image's path on each line."""
    log = read_log(path, 2)
    stamps, names = [], []
    for number, cells in log.rows():
        name = " ".join(cells[1:]).replace("\\", "/").removeprefix("./")
        if not name or name.startswith("/") or ".." in name.split("/"):
            raise log.fault(number, "a time and the path of an image inside the recording were expected.")
        stamps.append(log.stamp_ns(number, cells[0], unit))
        names.append(name)
    return np.array(stamps), names


def image_places(path: str, unit: TimeUnit, under: str = "") -> list[str]:
    """Returns the folders that a list names. An image that is hidden, or in no folder, stands for itself.

    Args:
        under: The folder of the recording that the list's paths start from.
    """
    try:
        names = [posixpath.join(under, name) for name in read_image_list(path, unit)[1]]
    except BadInput:  # The recipe meets the same fault, and reports it.
        return []
    hidden = {name for name in names if any(map(is_stray, name.split("/")))}
    return sorted(hidden | {posixpath.dirname(name) or name for name in names if name not in hidden})


def _in_sensor(stated: Any) -> tuple[Any, Any]:
    return stated["T_BS"]["data"], stated.get("intrinsics")


def _in_camchain(stated: Any) -> tuple[Any, Any]:
    camera = stated["cam0"]
    matrix = [value for row in camera["T_cam_imu"] for value in row]
    return matrix, camera.get("intrinsics") if camera.get("camera_model") == "pinhole" else None


def _calibration(path: str, key: str, find: Callable[[Any], tuple[Any, Any]]) -> tuple[Floats, Intrinsics | None]:
    """Reads a mount and any intrinsics. `find` takes their numbers from the parsed file, where the first is `key`."""
    # OpenCV writes a first line and tags that are not YAML.
    text = input_text(path, 1 << 16).replace("%YAML:1.0", "").replace("!!opencv-matrix", "")
    try:
        matrix, lens = find(parse_yaml(text))
        intrinsics = None if lens is None else Intrinsics(*map(float, lens))
        return np.array([float(value) for value in matrix]).reshape(4, 4), intrinsics
    except PastLimit as error:
        raise BadInput("too_large", f"{name_of(path)} {error}.") from None
    except (LookupError, TypeError, ValueError, OverflowError):
        raise BadInput(
            "bad_calibration", f"{name_of(path)} must be YAML with 16 numbers in {key}, and 4 in any intrinsics."
        ) from None


def read_comma2k19(folder: str) -> Recording:
    """Reads a segment: a bare HEVC stream, and NumPy files without an extension that have a pose for each frame."""
    times_s = _global_pose(folder, "frame_times", (-1,))
    count = len(times_s)
    ecef_from_camera = _global_pose(folder, "frame_orientations", (count, 4))
    has_velocities = storage.stat(storage.join(folder, "global_pose", "frame_velocities"))
    speeds = speeds_of(_global_pose(folder, "frame_velocities", (count, 3))) if has_velocities else None
    is_time = abs(times_s) < _LATEST_S
    stamps_ns = np.where(is_time, np.rint(np.where(is_time, times_s, 0) * 1e9).astype(np.int64), NO_TIME)
    positions = _global_pose(folder, "frame_positions", (count, 3))
    trajectory = logged_path(stamps_ns, positions, ecef_from_camera, "wxyz", speeds)
    video = VideoFile(storage.join(folder, "video.hevc"))
    if not storage.stat(video.path):
        raise BadInput("missing", "It has global_pose, but no video.hevc.")
    return Recording(video, trajectory, Clock.INDEX)


def _global_pose(folder: str, name: str, shape: tuple[int, ...]) -> Floats:
    data = input_bytes(storage.join(folder, "global_pose", name))
    try:
        values = parse_npy(data).astype(np.float64)
    except (ValueError, TypeError) as error:
        raise BadInput("bad_poses", f"{name} is not a NumPy array of numbers: {error}") from None
    if shape == (-1,) and values.size:
        return values.reshape(-1)
    if values.shape != shape:
        raise BadInput("bad_poses", f"{name} has the shape {values.shape}, where {shape} was expected.")
    return values


def kitti_shared_poses(folder: str) -> str:
    """Where the download puts the poses of `sequences/NN`."""
    return storage.join(posixpath.dirname(posixpath.dirname(folder)), "poses", f"{posixpath.basename(folder)}.txt")


def read_kitti_odometry(folder: str) -> Recording:
    own_poses = storage.join(folder, "poses.txt")
    log = read_log(own_poses if storage.stat(own_poses) else kitti_shared_poses(folder))
    _, rows = log.read("a KITTI pose", 12, range(12))
    stamps_ns = np.arange(len(rows)) * _KITTI_PERIOD_NS
    if storage.stat(times := storage.join(folder, "times.txt")):
        stamps_ns, _ = read_log(times).read("a line of times", 1, (), time=0)
        require_paired(len(stamps_ns), "times", len(rows), "poses")
    camera = "2" if storage.is_folder(storage.join(folder, "image_2")) else "0"
    images, calibration = storage.join(folder, f"image_{camera}"), storage.join(folder, "calib.txt")
    intrinsics = _intrinsics(_matrix(calibration, f"P{camera}", 3, 4)) if storage.stat(calibration) else None
    matrices = rows.reshape(-1, 3, 4)
    trajectory = logged_path(stamps_ns, matrices[:, :, 3], matrices, "matrix")
    return Recording(ImageFiles.of(images, frame_names(images)), trajectory, Clock.INDEX, intrinsics)


def read_kitti_raw(folder: str) -> Recording:
    images = storage.join(folder, "image_02", "data")
    frames = ImageFiles.of(images, frame_names(images))
    packets = _oxts(storage.join(folder, "oxts", "data"))
    require_paired(len(frames.names), "frames", len(packets), "OXTS files")
    imu = _imu_path(_dates(folder, len(packets)), packets)
    places = (folder, posixpath.dirname(folder))
    calibrated = next(
        (place for place in places if storage.stat(storage.join(place, KITTI_CALIBRATION_FILES[0]))), None
    )
    if calibrated is None:
        return Recording(frames, imu, Clock.INDEX)
    camera, intrinsics = _camera_on(imu, calibrated)
    return Recording(frames, camera, Clock.INDEX, intrinsics)


def _imu_path(stamps_ns: Stamps, packets: Floats) -> Trajectory:
    """Returns the IMU's path as east, north and up, in the Mercator projection of KITTI's development kit."""
    (latitude, longitude), altitude = np.radians(packets[:, :2].T), packets[:, 2]
    has_fix = are_finite(packets[:, :2]) & packets[:, :2].any(axis=1)
    first = has_fix.argmax()
    scale = _EARTH_RADIUS_M * np.cos(latitude[first])
    longitude[has_fix] = np.unwrap(longitude[has_fix])
    with np.errstate(all="ignore"):
        positions = np.column_stack([scale * longitude, scale * np.log(np.tan(np.pi / 4 + latitude / 2)), altitude])
    return logged_path(stamps_ns, positions, packets[:, 3:6], "radians", speeds_of(packets[:, 8:11]))


def _camera_on(imu: Trajectory, folder: str) -> tuple[Trajectory, Intrinsics]:
    """The path of camera 2, by the calibration files in `folder`."""
    to_lidar, to_camera, cameras = (storage.join(folder, name) for name in KITTI_CALIBRATION_FILES)
    projection = _matrix(cameras, "P_rect_02", 3, 4)
    intrinsics = _intrinsics(projection)
    if not (intrinsics.fx > 0 and intrinsics.fy > 0):
        raise BadInput("bad_calibration", f"P_rect_02 in {name_of(cameras)} has no positive focal length.")
    if np.linalg.matrix_rank(projection[:, :3]) < 3:
        raise BadInput("bad_calibration", f"P_rect_02 in {name_of(cameras)} is singular, so it is not a camera matrix.")
    # The projection's last column is how far camera 2 is from camera 0.
    second_from_first = _rigid(
        _matrix(cameras, "R_rect_00", 3, 3), np.linalg.solve(projection[:, :3], projection[:, 3])
    )
    first_from_lidar, lidar_from_imu = (
        _rigid(_matrix(path, "R", 3, 3), _matrix(path, "T", 1, 3)[0]) for path in (to_camera, to_lidar)
    )
    shift, camera_from_imu = from_matrices((second_from_first @ first_from_lidar @ lidar_from_imu)[None], "calibration")
    imu_from_camera = camera_from_imu[0].inv()
    # The camera gets the IMU's kind of axes, so that --axes means the same with and without calibration.
    camera_from_flu = rotation_of(np.array(axes_in_frd("rdf")) @ np.array(axes_in_frd("flu")).T)
    return imu.carrying(-imu_from_camera.apply(shift[0]), imu_from_camera * camera_from_flu), intrinsics


def _oxts(folder: str) -> Floats:
    names = [name for name in input_names(folder) if name.endswith(".txt")]
    if not names:
        raise BadInput("missing", "It has no files in oxts/data.")

    def packet(name: str) -> Floats:
        _, rows = read_log(storage.join(folder, name)).read("an OXTS packet", _OXTS_VALUES, range(_OXTS_VALUES))
        return np.asarray(rows[0])

    return read_each(names, packet, (_OXTS_VALUES,))


def read_each(names: Sequence[str], read: Callable[[str], Floats], shape: tuple[int, ...]) -> Floats:
    """Reads a file for each pose. One that is damaged gives NaN, unless too many are."""
    values, faults = np.full((len(names), *shape), np.nan), []
    for row, name in enumerate(names):
        try:
            values[row] = read(name)
        except BadInput as fault:
            if fault.reason in ("missing", "unreadable"):  # This may pass, and the loss would be cached for good.
                raise
            faults.append(fault)
    if too_many_bad(len(faults), len(names)):
        raise faults[0]
    return values


def _dates(folder: str, count: int) -> Stamps:
    """Returns the time of each OXTS packet. It falls back on the camera's times, and then on 10 Hz."""
    paths = (storage.join(folder, sensor, "timestamps.txt") for sensor in ("oxts", "image_02"))
    if (path := next(filter(storage.stat, paths), None)) is None:
        return np.arange(count) * _KITTI_PERIOD_NS
    lines = [row.line for row in split_rows(input_text(path), LINES)]
    require_paired(len(lines), "timestamps", count, "OXTS files")
    try:
        with warnings.catch_warnings(action="ignore"):  # NumPy applies a time zone, and warns that it keeps none.
            return np.array(lines, "datetime64[ns]").astype(np.int64)
    except ValueError as error:
        raise BadInput("bad_poses", f"timestamps.txt: {error}") from None


def _matrix(path: str, key: str, rows: int, columns: int) -> Floats:
    lines = (line.partition(":") for line in input_text(path).split("\n"))
    try:
        values = np.array(next((text for name, _, text in lines if name.strip() == key), "").split(), np.float64)
        if np.isfinite(values).all():
            return values.reshape(rows, columns)
    except ValueError:
        pass
    raise BadInput("bad_calibration", f"{name_of(path)} has no line `{key}:` with {rows * columns} numbers.")


def _rigid(rotation: Floats, translation: ArrayLike) -> Floats:
    return np.block([[rotation, np.reshape(translation, (3, 1))], [np.zeros(3), 1]])


def _intrinsics(projection: Floats) -> Intrinsics:
    return Intrinsics(*projection[[0, 1, 0, 1], [0, 1, 2, 2]].tolist())
