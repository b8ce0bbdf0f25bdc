"""The layouts whose frames and poses have clocks of their own: TUM RGB-D, EuRoC, and a video beside a table."""

import numpy as np

from shardwright.formats import storage
from shardwright.formats.documents import PastLimit, parse_yaml
from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Intrinsics
from shardwright.formats.inputs import input_text
from shardwright.formats.poses.conventions import Conventions, TimeUnit
from shardwright.formats.poses.recording import Clock, ImageFiles, Recording, VideoFile
from shardwright.formats.poses.table import LEAST_WIDTH, find_columns, read_poses, require_euroc_order
from shardwright.formats.poses.text import read_log
from shardwright.formats.poses.trajectory import (
    Floats,
    Stamps,
    Trajectory,
    from_matrices,
    from_quaternions,
    speeds_of,
)

_EUROC_POSE_VALUES = 11  # The biases of the IMU follow.


def read_video(video: str, table: str, given: Conventions) -> Recording:
    return Recording(VideoFile(video), *read_table(table, given), Clock.VIDEO)


def read_tum(folder: str, given: Conventions) -> Recording:
    trajectory, axes = read_table(storage.join(folder, "groundtruth.txt"), given)
    stamps_ns, names = read_image_list(storage.join(folder, "rgb.txt"), "s")
    return Recording(ImageFiles.of(folder, names), trajectory, axes, stamps_ns)


def read_euroc(folder: str, given: Conventions) -> Recording:
    """`folder` is the one called `mav0`."""
    log = read_log(storage.join(folder, "state_groundtruth_estimate0", "data.csv"), 8)
    require_euroc_order(log)
    columns = range(1, _EUROC_POSE_VALUES if log.width >= _EUROC_POSE_VALUES else 8)
    pose_stamps_ns, values = log.read("a EuRoC state", log.width, columns, time=0, unit="ns")
    body = Trajectory(pose_stamps_ns, values[:, :3], from_quaternions(values[:, 3:7], "wxyz"), speeds_of(values[:, 7:]))
    body_from_camera, intrinsics = _sensor(storage.join(folder, "cam0", "sensor.yaml"))
    offsets, rotations = from_matrices(body_from_camera[None], "camera's mount T_BS")
    stamps_ns, names = read_image_list(storage.join(folder, "cam0", "data.csv"), "ns")
    frames = ImageFiles.of(storage.join(folder, "cam0", "data"), names)
    return Recording(frames, body.carrying(offsets[0], rotations[0]), "rdf", stamps_ns, intrinsics)


def read_table(path: str, given: Conventions) -> tuple[Trajectory, str]:
    """The poses, and the axes that they are in."""
    log = read_log(path, LEAST_WIDTH)
    columns = find_columns(log, given)
    return read_poses(log, columns), columns.axes


def read_image_list(path: str, unit: TimeUnit) -> tuple[Stamps, list[str]]:
    """Lines of a time and a file's path."""
    log = read_log(path, 2)
    stamps, names = [], []
    for number, cells in log.rows():
        name = " ".join(cells[1:]).replace("\\", "/").removeprefix("./")
        if not name or name.startswith("/") or ".." in name.split("/"):
            raise log.fault(number, "a time and the path of an image inside the recording were expected.")
        stamps.append(log.stamp_ns(number, cells[0], unit))
        names.append(name)
    return np.array(stamps), names


def _sensor(path: str) -> tuple[Floats, Intrinsics | None]:
    # OpenCV writes a first line and tags that are not YAML.
    text = input_text(path, 1 << 16).replace("%YAML:1.0", "").replace("!!opencv-matrix", "")
    try:
        sensor = parse_yaml(text)
        intrinsics = Intrinsics(*map(float, sensor["intrinsics"])) if "intrinsics" in sensor else None
        return np.array([float(value) for value in sensor["T_BS"]["data"]]).reshape(4, 4), intrinsics
    except PastLimit as error:
        raise BadInput("too_large", f"sensor.yaml {error}.") from None
    except (LookupError, TypeError, ValueError, OverflowError):
        raise BadInput(
            "bad_calibration", "sensor.yaml must be YAML with 16 numbers in T_BS's data, and 4 in any intrinsics."
        ) from None
