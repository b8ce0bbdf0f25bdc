"""A segment of comma2k19: a bare HEVC stream, and NumPy files without an extension that have a pose for each frame."""

import numpy as np

from shardwright.formats import storage
from shardwright.formats.arrays import parse_npy
from shardwright.formats.errors import BadInput
from shardwright.formats.images.framing import Margins, Size
from shardwright.formats.inputs import input_bytes
from shardwright.formats.poses.conventions import Conventions
from shardwright.formats.poses.recording import Clock, Recording, UsualCrop, VideoFile
from shardwright.formats.poses.trajectory import Floats, Trajectory, from_quaternions, require_finite, speeds_of

FILES = ("video.hevc", *(f"global_pose/frame_{name}" for name in ("times", "positions", "orientations", "velocities")))
"""All that is read of a segment."""

_WITHOUT_SKY_AND_BONNET = UsualCrop(Size(1164, 874), Margins(top=219, bottom=218))


def read(folder: str, given: Conventions) -> Recording:
    times_s = _array(folder, "frame_times", (-1,))
    require_finite(times_s, "time")
    count = len(times_s)
    ecef_from_camera = from_quaternions(_array(folder, "frame_orientations", (count, 4)), "wxyz")
    has_velocities = storage.stat(storage.join(folder, "global_pose", "frame_velocities"))
    speeds = speeds_of(_array(folder, "frame_velocities", (count, 3))) if has_velocities else None
    stamps_ns = np.rint(times_s * 1e9).astype(np.int64)
    trajectory = Trajectory(stamps_ns, _array(folder, "frame_positions", (count, 3)), ecef_from_camera, speeds)
    video = VideoFile(storage.join(folder, "video.hevc"))
    if not storage.stat(video.path):
        raise BadInput("missing", "It has global_pose, but no video.hevc.")
    return Recording(video, trajectory, "frd", Clock.INDEX, usual_crop=_WITHOUT_SKY_AND_BONNET)


def _array(folder: str, name: str, shape: tuple[int, ...]) -> Floats:
    data = input_bytes(storage.join(folder, "global_pose", name))
    try:
        values = parse_npy(data).astype(np.float64)
    except (ValueError, TypeError) as error:
        raise BadInput("bad_poses", f"{name} is no NumPy array of numbers: {error}") from None
    if shape == (-1,) and values.size:
        return values.reshape(-1)
    if values.shape != shape:
        raise BadInput("bad_poses", f"{name} has the shape {values.shape}, where {shape} was expected.")
    return values
