"""KITTI's odometry sequences and raw drives. Both have a pose for each frame."""

import posixpath

import numpy as np
from numpy.typing import ArrayLike

from shardwright.formats import storage
from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Intrinsics
from shardwright.formats.inputs import input_text, name_of
from shardwright.formats.names import is_stray, natural_key
from shardwright.formats.poses.conventions import Conventions, axes_in_frd
from shardwright.formats.poses.recording import Clock, ImageFiles, Recording
from shardwright.formats.poses.text import read_log
from shardwright.formats.poses.trajectory import (
    Floats,
    Stamps,
    Trajectory,
    from_matrices,
    from_roll_pitch_yaw,
    require_finite,
    rotation_of,
    speeds_of,
)
from shardwright.formats.tables.delimited import LINES, split_rows
from shardwright.formats.video.folder import frame_names

CALIBRATION_FILES = ("calib_imu_to_velo.txt", "calib_velo_to_cam.txt", "calib_cam_to_cam.txt")

_PERIOD_NS = 100_000_000
_EARTH_RADIUS_M = 6_378_137
_OXTS_VALUES = 30


def shared_poses(folder: str) -> str:
    """Where the download puts the poses of `sequences/NN`."""
    return storage.join(posixpath.dirname(posixpath.dirname(folder)), "poses", f"{posixpath.basename(folder)}.txt")


def read_odometry(folder: str, given: Conventions) -> Recording:
    own_poses = storage.join(folder, "poses.txt")
    log = read_log(own_poses if storage.stat(own_poses) else shared_poses(folder))
    _, rows = log.read("a KITTI pose", 12, range(12))
    stamps_ns = np.arange(len(rows)) * _PERIOD_NS
    if storage.stat(times := storage.join(folder, "times.txt")):
        stamps_ns, _ = read_log(times).read("a line of times", 1, (), time=0)
        _require_equal(len(stamps_ns), "times", len(rows), "poses")
    camera = "2" if storage.is_folder(storage.join(folder, "image_2")) else "0"
    images, calibration = storage.join(folder, f"image_{camera}"), storage.join(folder, "calib.txt")
    intrinsics = _intrinsics(_matrix(calibration, f"P{camera}", 3, 4)) if storage.stat(calibration) else None
    trajectory = Trajectory(stamps_ns, *from_matrices(rows.reshape(-1, 3, 4)))
    return Recording(ImageFiles.of(images, frame_names(images)), trajectory, "rdf", Clock.INDEX, intrinsics)


def read_raw(folder: str, given: Conventions) -> Recording:
    images = storage.join(folder, "image_02", "data")
    frames = ImageFiles.of(images, frame_names(images))
    packets = _oxts(storage.join(folder, "oxts", "data"))
    _require_equal(len(frames.names), "frames", len(packets), "OXTS files")
    imu = _imu_path(_dates(folder, len(packets)), packets)
    places = (folder, posixpath.dirname(folder))
    calibrated = next((place for place in places if storage.stat(storage.join(place, CALIBRATION_FILES[0]))), None)
    if calibrated is None:
        remark = "KITTI drives have no calibration files, so their targets are the IMU's motion and not the camera's"
        return Recording(frames, imu, "flu", Clock.INDEX, remarks=(remark,))
    camera, intrinsics = _camera_on(imu, calibrated)
    return Recording(frames, camera, "flu", Clock.INDEX, intrinsics)


def _imu_path(stamps_ns: Stamps, packets: Floats) -> Trajectory:
    """In the Mercator projection of KITTI's own development kit: east, north, up."""
    (latitude, longitude), altitude = np.radians(packets[:, :2].T), packets[:, 2]
    scale = _EARTH_RADIUS_M * np.cos(latitude[0])
    east, north = scale * np.unwrap(longitude), scale * np.log(np.tan(np.pi / 4 + latitude / 2))
    positions = np.column_stack([east, north, altitude])
    return Trajectory(stamps_ns, positions, from_roll_pitch_yaw(packets[:, 3:6]), speeds_of(packets[:, 8:11]))


def _camera_on(imu: Trajectory, folder: str) -> tuple[Trajectory, Intrinsics]:
    """The path of camera 2, by the calibration files in `folder`."""
    to_lidar, to_camera, cameras = (storage.join(folder, name) for name in CALIBRATION_FILES)
    projection = _matrix(cameras, "P_rect_02", 3, 4)
    intrinsics = _intrinsics(projection)
    if not (intrinsics.fx > 0 and intrinsics.fy > 0):
        raise BadInput("bad_calibration", f"P_rect_02 in {name_of(cameras)} has no positive focal length.")
    if np.linalg.matrix_rank(projection[:, :3]) < 3:
        raise BadInput("bad_calibration", f"P_rect_02 in {name_of(cameras)} is singular, so it is no camera's.")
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
    names = [file.name for file in storage.files(folder) if file.name.endswith(".txt") and not is_stray(file.name)]
    if not names:
        raise BadInput("missing", "It has no files in oxts/data.")
    logs = (read_log(storage.join(folder, name)) for name in sorted(names, key=natural_key))
    packets = np.array([log.read("an OXTS packet", _OXTS_VALUES, range(_OXTS_VALUES))[1][0, :11] for log in logs])
    require_finite(packets, "OXTS packet")
    return packets


def _dates(folder: str, count: int) -> Stamps:
    """The poses' own times, as speeds and gaps are theirs."""
    paths = (storage.join(folder, sensor, "timestamps.txt") for sensor in ("oxts", "image_02"))
    if (path := next(filter(storage.stat, paths), None)) is None:
        return np.arange(count) * _PERIOD_NS
    lines = [row.line for row in split_rows(input_text(path), LINES)]
    _require_equal(len(lines), "timestamps", count, "OXTS files")
    try:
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


def _require_equal(count: int, things: str, other_count: int, others: str) -> None:
    if count != other_count:
        raise BadInput("count_mismatch", f"It has {count:,} {things} and {other_count:,} {others}, paired by index.")
