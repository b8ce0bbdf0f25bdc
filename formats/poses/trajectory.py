"""A camera's path through space: the checks that every log's numbers pass, and the pose at each frame."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shardwright.formats.errors import BadInput
from shardwright.formats.poses.conventions import QuaternionOrder, axes_in_frd

if TYPE_CHECKING:  # SciPy takes a third of a second to import, and merely finding recordings does not need it.
    from scipy.spatial.transform import Rotation

Floats = NDArray[np.float64]
Stamps = NDArray[np.int64]

_TOLERANCE = 0.01  # Logs round to as few as three decimals.
_LARGEST = 1e37  # Anything larger could be infinite in a record's float32.

_GAP_INTERVALS = 2.5
_SHORTEST_GAP_NS, _LONGEST_GAP_NS = 100_000_000, 2_500_000_000


@dataclass(frozen=True)
class Trajectory:
    """The poses of a moving frame.

    Attributes:
        positions: In the world, in metres. Earth-centred ones need all of float64.
        rotations: Turn the moving frame's axes into the world's.
        speeds: In metres a second, where the log has velocities.
    """

    stamps_ns: Stamps
    positions: Floats
    rotations: "Rotation"
    speeds: Floats | None = None

    def __post_init__(self) -> None:
        require_finite(self.positions, "position")
        if self.speeds is not None:
            require_finite(self.speeds, "velocity")

    def __len__(self) -> int:
        return len(self.stamps_ns)

    def __getitem__(self, which: slice | NDArray[np.intp]) -> Self:
        speeds = None if self.speeds is None else self.speeds[which]
        return type(self)(self.stamps_ns[which], self.positions[which], self.rotations[which], speeds)

    def carrying(self, offset: ArrayLike, body_from_camera: "Rotation") -> Self:
        """The path of a camera that is fixed to this body. Logged speeds stay the body's."""
        positions = self.positions + self.rotations.apply(np.array(offset, np.float64))
        return replace(self, positions=positions, rotations=self.rotations * body_from_camera)

    def in_frd(self, axes: str) -> Self:
        """The same path with the moving frame's axes forward, right and down, where they were `axes`."""
        return replace(self, rotations=self.rotations * rotation_of(axes_in_frd(axes)))


def require_finite(values: Floats, what: str) -> None:
    wrong = np.flatnonzero(~(abs(values) < _LARGEST).reshape(len(values), -1).all(axis=1))
    if len(wrong):
        raise BadInput("not_finite", f"The {what} of {_which(wrong, len(values))} is {_spell(values[wrong[0]])}.")


def speeds_of(velocities: Floats) -> Floats | None:
    """None where all are 0, as drivers that measure no velocity leave them."""
    return np.hypot.reduce(abs(velocities), axis=1) if velocities.any() else None


def rotation_of(matrix: ArrayLike) -> "Rotation":
    """For matrices that are known to be rotations."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_matrix(matrix)


def from_quaternions(quaternions: Floats, order: QuaternionOrder) -> "Rotation":
    from scipy.spatial.transform import Rotation

    require_finite(quaternions, "quaternion")
    norms = np.hypot.reduce(quaternions, axis=1)
    if len(wrong := np.flatnonzero(abs(norms - 1) > _TOLERANCE)):
        first = wrong[0]
        raise BadInput(
            "bad_rotation",
            f"The quaternion of {_which(wrong, len(norms))} is {_spell(quaternions[first])}, "
            f"whose length is {norms[first]:.4g} and not 1.",
        )
    return Rotation.from_quat(quaternions, scalar_first=order == "wxyz")


def from_matrices(matrices: Floats, what: str = "pose") -> tuple[Floats, "Rotation"]:
    """The translations and rotations of matrices of 3×4 or 4×4."""
    require_finite(matrices, "matrix")
    turns = matrices[:, :3, :3]
    errors, signs = abs(turns @ turns.transpose(0, 2, 1) - np.eye(3)).max(axis=(1, 2)), np.linalg.det(turns)
    if len(wrong := np.flatnonzero((errors > _TOLERANCE) | (signs < 0))):
        raise BadInput(
            "bad_rotation",
            f"The matrix of {_which(wrong, len(turns), what)} is no rotation: its determinant is "
            f"{signs[wrong[0]]:.4g}, and its rows are {errors[wrong[0]]:.4g} from orthonormal.",
        )
    return matrices[:, :3, 3], rotation_of(turns)


def pose_matrices(positions: Floats, rotations: "Rotation") -> Floats:
    matrices = np.tile(np.eye(4), (len(positions), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = rotations.as_matrix(), positions
    return matrices


def from_roll_pitch_yaw(angles: Floats, *, degrees: bool = False) -> "Rotation":
    """R = Rz(yaw) Ry(pitch) Rx(roll)."""
    from scipy.spatial.transform import Rotation

    require_finite(angles, "orientation")
    return Rotation.from_euler("xyz", angles, degrees=degrees)


def _which(wrong: NDArray[np.intp], total: int, what: str = "pose") -> str:
    others = f" (and {len(wrong) - 1:,} more)" if len(wrong) > 1 else ""
    return f"{what} {wrong[0] + 1:,} of {total:,}{others}" if total > 1 else f"the {what}"


def _spell(values: Floats) -> str:
    return "(" + ", ".join(f"{value:.6g}" for value in np.ravel(values)) + ")"


@dataclass(frozen=True)
class Posed:
    """The frames of a recording with their poses, and the stretches in which no frame or pose is lacking.

    Attributes:
        poses: One for each frame, all with a speed. Those of frames in no stretch mean nothing.
        stretches: For each frame, a number that it shares with its neighbours unless a gap lies between. It is -1
            for a frame without a pose.
    """

    poses: Trajectory
    stretches: NDArray[np.intp]


def require_paired(count: int, things: str, other_count: int, others: str) -> None:
    if count != other_count:
        raise BadInput("count_mismatch", f"It has {count:,} {things} and {other_count:,} {others}, paired by index.")


def pair_by_index(frames: int, poses: Trajectory, max_gap_s: float | None) -> Posed:
    require_paired(frames, "frames", len(poses), "poses")
    return _with_speeds(poses, np.concatenate([[0], _gaps(poses.stamps_ns, max_gap_s).cumsum()]))


def pair_by_time(
    stamps_ns: Stamps, log: Trajectory, offset_ns: int | Literal["start"], max_gap_s: float | None
) -> Posed:
    """Interpolates positions along straight lines and rotations along great circles, and never extrapolates."""
    from scipy.spatial.transform import Rotation

    log = _advancing(log)
    logged = log.stamps_ns
    stamps_ns = stamps_ns + (logged[0] - stamps_ns[0] if offset_ns == "start" else offset_ns)
    inside = (logged[0] <= stamps_ns) & (stamps_ns <= logged[-1])
    if not inside.any():
        raise BadInput(
            "no_overlap",
            f"The frames run from {_seconds(stamps_ns.min())} to {_seconds(stamps_ns.max())} s, and the poses from "
            f"{_seconds(logged[0])} to {_seconds(logged[-1])} s. Add --clock-offset start to put the first frame on "
            "the first pose, or give the offset in seconds.",
        )
    before = np.maximum(logged.searchsorted(stamps_ns, "right") - 1, 0)
    after = np.minimum(logged.searchsorted(stamps_ns, "left"), len(log) - 1)  # The same, for a frame on a pose.
    share = np.where(inside, (stamps_ns - logged[before]) / np.maximum(logged[after] - logged[before], 1), 0)

    def between(values: Floats) -> Floats:
        return np.asarray(values[before] + ((values[after] - values[before]).T * share).T)

    turns = (log.rotations[before].inv() * log.rotations[after]).as_rotvec()  # The short way, whatever the signs.
    rotations = log.rotations[before] * Rotation.from_rotvec(turns * share[:, None])
    poses = Trajectory(
        stamps_ns, between(log.positions), rotations, None if log.speeds is None else between(log.speeds)
    )

    logged_stretch = np.concatenate([[0], _gaps(logged, max_gap_s).cumsum()])
    stretch = np.where(inside & (logged_stretch[before] == logged_stretch[after]), logged_stretch[before], -1)
    breaks = _gaps(stamps_ns, max_gap_s) | (np.diff(stretch) != 0)
    return _with_speeds(poses, np.where(stretch < 0, -1, np.concatenate([[0], breaks.cumsum()])))


def _advancing(log: Trajectory) -> Trajectory:
    """Keeps the first of poses with the same stamp."""
    steps = np.diff(log.stamps_ns)
    if len(back := np.flatnonzero(steps < 0)):
        earlier, later = map(_seconds, log.stamps_ns[back[0] : back[0] + 2])
        raise BadInput("bad_timestamps", f"Time runs backwards at pose {back[0] + 2:,}, from {earlier} to {later} s.")
    return log[np.flatnonzero(np.concatenate([[True], steps > 0]))]


def _gaps(stamps_ns: Stamps, max_gap_s: float | None) -> NDArray[np.bool_]:
    steps = np.diff(stamps_ns)
    usual_ns = np.median(steps[steps > 0]) if (steps > 0).any() else 0
    longest_ns = max_gap_s * 1e9 if max_gap_s else np.clip(_GAP_INTERVALS * usual_ns, _SHORTEST_GAP_NS, _LONGEST_GAP_NS)
    return np.asarray((steps <= 0) | (steps > round(longest_ns)))


def _with_speeds(poses: Trajectory, stretches: NDArray[np.intp]) -> Posed:
    """Where none are logged, they come from the parabola through three neighbouring frames of a stretch."""
    if poses.speeds is not None:
        return Posed(poses, stretches)
    speeds = np.zeros(len(poses))
    for frames in np.split(np.arange(len(poses)), np.flatnonzero(np.diff(stretches)) + 1):
        if len(frames) > 2 and stretches[frames[0]] >= 0:
            times_s = (poses.stamps_ns[frames] - poses.stamps_ns[frames[0]]) / 1e9
            path = poses.positions[frames] - poses.positions[frames[0]]
            speeds[frames] = np.linalg.norm(np.gradient(path, times_s, axis=0, edge_order=2), axis=1)
    return Posed(replace(poses, speeds=speeds), stretches)


def _seconds(stamp_ns: int) -> str:
    return f"{stamp_ns / 1e9:.3f}"
