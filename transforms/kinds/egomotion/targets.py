"""The motion of a camera as seen from itself."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shardwright.formats.poses.trajectory import Floats, Posed, Trajectory
from shardwright.schemas.kinds.egomotion import ORIENTATIONS, POSITIONS

_VEHICLE_SPEED = 1.5  # Metres a second. Hand-held cameras and indoor drones are slower, and go any way.
_VEHICLE_STRAIGHTNESS = 0.95
_VEHICLE_SHARE = 0.25  # Of the time, which it spends at that speed.
_BASELINE_FRAMES = 10
_COS_45 = 0.5**0.5


def window_targets(poses: Trajectory, windows: NDArray[np.intp]) -> dict[str, NDArray[Any]]:
    """The fields of a record that follow from poses, with a row for each row of four poses in `windows`."""
    assert poses.speeds is not None
    first, *later = windows.T
    targets: dict[str, NDArray[Any]] = {"speed": poses.speeds[first], "stamps_ns": poses.stamps_ns[windows]}
    for position, orientation, end in zip(POSITIONS, ORIENTATIONS, later, strict=True):
        targets[position], targets[orientation] = relative_motion(poses, first, end)
    return targets


def relative_motion(poses: Trajectory, start: NDArray[np.intp], end: NDArray[np.intp]) -> tuple[Floats, Floats]:
    """Positions `R₁ᵀ (pₖ − p₁)`, and roll, pitch and yaw of `R₁ᵀ Rₖ = Rz(yaw) Ry(pitch) Rx(roll)`."""
    camera_from_world = poses.rotations[start].inv()
    with warnings.catch_warnings(action="ignore"):  # At a pitch of 90°, any split of roll and yaw is right.
        angles = (camera_from_world * poses.rotations[end]).as_euler("xyz")
    return camera_from_world.apply(poses.positions[end] - poses.positions[start]), angles


def odd_direction(posed: Posed) -> str | None:
    """Which way a recording that moves like a vehicle mostly goes in its own frame, if that is not forward.

    Whether it is vehicle-like follows from its positions alone, which no wrong convention changes.
    """
    poses, stretches = posed.poses, posed.stretches
    assert poses.speeds is not None
    reach = min(_BASELINE_FRAMES, len(poses) // 2)
    start = np.arange(len(poses) - reach)
    start = start[(stretches[start] >= 0) & (stretches[start] == stretches[start + reach])]
    fast = start[poses.speeds[start] > _VEHICLE_SPEED]
    if not reach or len(fast) <= _VEHICLE_SHARE * len(start):
        return None
    travelled = np.concatenate([[0], np.linalg.norm(np.diff(poses.positions, axis=0), axis=1).cumsum()])
    moves, _ = relative_motion(poses, fast, fast + reach)
    distance = np.linalg.norm(moves, axis=1).sum()
    if distance <= _VEHICLE_STRAIGHTNESS * (travelled[fast + reach] - travelled[fast]).sum():
        return None
    forward = moves[:, 0].sum() / distance
    if forward > _COS_45:
        return None
    if forward < -_COS_45:
        return "backwards"
    sideways, vertical = abs(moves[:, 1:]).sum(axis=0)
    return "sideways" if sideways >= vertical else "up or down"
