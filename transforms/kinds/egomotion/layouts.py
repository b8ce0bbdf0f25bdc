"""The layouts of recording, and the one way to read any of them."""

from dataclasses import dataclass, replace

import numpy as np

from shardwright.formats.errors import BadInput
from shardwright.formats.geometry.rgbd import read_seven_scenes_recording
from shardwright.formats.poses import layouts
from shardwright.formats.poses.conventions import Conventions
from shardwright.formats.poses.recording import Clock, Recording, VideoFile
from shardwright.formats.poses.screening import require_true_speeds
from shardwright.formats.poses.trajectory import from_roll_pitch_yaw


@dataclass(frozen=True, slots=True)
class RecordingLayout:
    """A way of keeping frames and poses in files.

    Attributes:
        axes: Those of its poses, unless `--axes` gives others.
        rotation: How it writes one, for the summary.
        poses: Their file or folder inside a recording, in a layout that is also used for recordings without any.
    """

    title: str
    axes: str
    rotation: str
    poses: str | None = None


COMMA2K19 = RecordingLayout("comma2k19", "frd", "quaternions w x y z")
KITTI_ODOMETRY = RecordingLayout("KITTI odometry", "rdf", "3×4 matrices", "poses.txt")
KITTI_RAW = RecordingLayout(
    "KITTI raw", "flu", "roll, pitch and yaw, with the camera's mount from the calibration", "oxts/data"
)
TUM = RecordingLayout("TUM RGB-D", "rdf", "quaternions x y z w", "groundtruth.txt")
EUROC = RecordingLayout(
    "EuRoC",
    "rdf",
    "quaternions w x y z, with the camera's mount from sensor.yaml",
    "state_groundtruth_estimate0/data.csv",
)
TUM_VI = RecordingLayout(
    "TUM-VI", "rdf", "quaternions w x y z, with the camera's mount from the calibration", "mocap0/data.csv"
)
SEVEN_SCENES = RecordingLayout("7-Scenes", "rdf", "4×4 matrices")
BAG = RecordingLayout("ROS bag", "flu", "quaternions x y z w")
VIDEO = RecordingLayout("video with a pose table", "rdf", "quaternions x y z w")


@dataclass(frozen=True, slots=True)
class RecordingSpec:
    """A recording at an absolute path, with the options that apply to it.

    Attributes:
        table: A video's pose table.
        needs_copy: Whether it is a bag that is fetched or unpacked to be read, which one worker then does once.
        lacks: The calibration that would place the camera on the logged body, where it is absent.
    """

    layout: RecordingLayout
    path: str
    given: Conventions
    table: str = ""
    needs_copy: bool = False
    lacks: str = ""


def read_recording(found: RecordingSpec) -> Recording:
    """Its trajectory is the camera's, with axes forward, right and down. Some of its poses may be lost."""
    recording, given = _read(found), found.given
    if not len(recording.trajectory):
        raise BadInput("missing", "It has no poses.")
    require_true_speeds(recording.trajectory)
    trajectory = recording.trajectory.in_frd(given.axes or found.layout.axes)
    if given.mount:
        body_from_camera = from_roll_pitch_yaw(np.array([given.mount[3:]]), degrees=True)[0]
        trajectory = trajectory.carrying(given.mount[:3], body_from_camera)
    return replace(recording, trajectory=trajectory)


def _read(found: RecordingSpec) -> Recording:
    if found.layout == VIDEO:
        return Recording(VideoFile(found.path), layouts.read_table(found.table, found.given), Clock.VIDEO)
    if found.layout == TUM:
        return layouts.read_tum(found.path, found.given)
    if found.layout == BAG:
        from shardwright.formats.poses.bags.reader import read_bag

        return read_bag(found.path, found.given)
    readers = {
        COMMA2K19: layouts.read_comma2k19,
        KITTI_ODOMETRY: layouts.read_kitti_odometry,
        KITTI_RAW: layouts.read_kitti_raw,
        EUROC: layouts.read_euroc,
        TUM_VI: layouts.read_tum_vi,
        SEVEN_SCENES: read_seven_scenes_recording,
    }
    return readers[found.layout](found.path)
